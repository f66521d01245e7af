"""Watching a run: summaries, validation, and the choice of the best model."""

import collections
import time
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from tf_cardio.core import own_files
from tf_cardio.core.progress import say
from tf_cardio.core.storage import Place
from tf_cardio.training import model_folder
from tf_cardio.training.task import Task

STEPS_PER_SUMMARY = 50


class Monitor:
    """Lives on the chief alone. `plain_model` is a float32 twin outside the strategy."""

    def __init__(
        self,
        task: Task,
        plain_model: keras.Model,
        folder: Place,
        step: int,
        require_turn: Callable[[], None],
    ) -> None:
        own_files.require_free(folder, model_folder.TRAINED)
        self._task, self._model, self._folder = task, plain_model, folder
        self._require_turn = require_turn
        self.history = [row for row in model_folder.read_history(folder) if row["step"] <= step]
        self._writer = tf.summary.create_file_writer(str(folder / "tensorboard"))
        self._window: dict[str, list[float]] = collections.defaultdict(list)
        self._window_start = time.monotonic()
        self._latest: dict[str, float] = {}

    def record_step(self, step: int, terms: dict[str, float]) -> None:
        for name, value in terms.items():
            self._window[name].append(value)
        if step % STEPS_PER_SUMMARY == 0:
            self._summarise(step)

    def _summarise(self, step: int) -> None:
        if not self._window:
            return
        rate = sum(self._window.pop("examples")) / (time.monotonic() - self._window_start)
        self._latest = {name: float(np.mean(values)) for name, values in self._window.items()}
        self._latest["examples_per_second"] = rate
        with self._writer.as_default(step):
            for name, value in self._latest.items():
                tf.summary.scalar(f"train/{name}", value)
        self._window.clear()
        self._window_start = time.monotonic()

    def validate(self, step: int, weights: list[np.ndarray]) -> None:
        self._summarise(step)
        self._model.set_weights(weights)
        result = self._task.validate(self._model)
        with self._writer.as_default(step):
            for name, value in result.scalars.items():
                tf.summary.scalar(f"validation/{name}", value)
            tf.summary.image("validation/picture", result.picture[None])
        self._writer.flush()
        # Rounded as in the file, so that a resumed run makes the same choice.
        scores = {f"validation_{name}": round(value, 6) for name, value in result.scalars.items()}
        dice = scores["validation_dice"]
        is_best = all(dice >= row["validation_dice"] for row in self.history)
        self.history.append({"step": step, **self._latest, **scores})
        self._require_turn()
        model_folder.save_model(self._model, self._folder, is_best, self.history)
        say(f"Step {step}: validation Dice {dice:.4f}" + (", the best so far" if is_best else ""))
        self._window_start = time.monotonic()

    def close(self) -> None:
        self._writer.close()
