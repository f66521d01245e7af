"""The training loop of every model."""

import contextlib
import itertools
import math
import signal
import time
from collections.abc import Callable

import keras
import tensorflow as tf

from tf_cardio.core.errors import CardioError
from tf_cardio.core.progress import Progress, say
from tf_cardio.core.storage import Place
from tf_cardio.training import finished, model_folder, turns
from tf_cardio.training.checkpoints import Checkpoints
from tf_cardio.training.interruption import Interrupted, deferred_signals
from tf_cardio.training.model_folder import Record
from tf_cardio.training.monitor import Monitor
from tf_cardio.training.optimizer import new_optimizer
from tf_cardio.training.pipeline import distributed_batches
from tf_cardio.training.strategy import is_chief, total_over_replicas
from tf_cardio.training.task import Stage, Task


def new_model(task: Task, precision: str, config: dict | None = None) -> keras.Model:
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision)
    try:
        keras.utils.set_random_seed(task.settings.seed)
        model = task.new_model(config)
        model.build(None)
        return model
    finally:
        keras.config.set_dtype_policy(previous)


def step_function(
    strategy: tf.distribute.Strategy, stage: Stage, optimizer: keras.optimizers.Optimizer
) -> Callable:
    """One update. Returns each term over the global batch, and how many replicas would stop."""

    def replica_step(batch: dict[str, tf.Tensor], stop: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.GradientTape() as tape:
            terms = stage.losses(batch)
            loss = optimizer.scale_loss(terms["loss"])
        optimizer.apply(tape.gradient(loss, stage.variables), stage.variables)
        examples = tf.cast(tf.shape(next(iter(batch.values())))[0], tf.float32)
        return {**terms, "examples": examples, "stop": tf.identity(stop)}

    @tf.function(autograph=False)
    def step(batches: tf.distribute.DistributedIterator, stop: tf.Tensor) -> dict[str, tf.Tensor]:
        parts = strategy.run(replica_step, (next(batches), stop))
        return {name: strategy.reduce("SUM", part, None) for name, part in parts.items()}

    return step


class Trainer:
    """Trains `task` in `folder`, from its newest whole checkpoint."""

    def __init__(
        self, task: Task, strategy: tf.distribute.Strategy, folder: Place, record: Record
    ) -> None:
        self.task, self.strategy, self.folder, self.record = task, strategy, folder, record
        self.settings = settings = task.settings
        origin = model_folder.locate(settings.init_from) if settings.init_from else folder
        stored = model_folder.stored_config(folder) or model_folder.stored_config(origin)
        self.config = stored or record.architecture
        with strategy.scope():
            self.model = new_model(task, settings.precision, self.config)
            self.stages = task.stages(self.model)
            lengths = (int(stage.share * record.planned_steps) for stage in self.stages[:-1])
            self.starts = [0, *itertools.accumulate(lengths)]
            self.ends = [*self.starts[1:], settings.steps]
            self.optimizers = [
                new_optimizer(settings, stage, end - start)
                for stage, start, end in zip(self.stages, self.starts, self.ends, strict=True)
            ]
        state = [v for owner in (self.model, *self.optimizers) for v in owner.variables]
        self.checkpoints = Checkpoints(folder / "checkpoints", state)
        self.saved_step = self.checkpoints.restore()
        if settings.init_from and self.saved_step is None:
            self.model.set_weights(model_folder.load_model(origin).get_weights())
        self.saved_at = time.monotonic()
        self.step = self.saved_step or 0
        self.monitor: Monitor | None = None

    def run(self) -> None:
        self._check_start()
        if self.step == self.settings.steps:
            say(finished.notice(self.folder, self.settings))
            return
        with deferred_signals() as signals, contextlib.ExitStack() as cleanup:
            if is_chief(self.strategy):
                self.require_turn = turns.take_over(self.folder)
                model_folder.write_record(self.folder, self.record)
                twin = new_model(self.task, "float32", self.config)
                self.monitor = Monitor(self.task, twin, self.folder, self.step, self.require_turn)
                cleanup.callback(self.monitor.close)
                self._save()
                if self.settings.init_from and not self.monitor.history:
                    # The starting weights stay the best until training beats them.
                    self.monitor.validate(0, self.model.get_weights())
            progress = Progress("Training", self.settings.steps, self.step, not self.monitor)
            cleanup.callback(progress.close)
            batches = iter(
                distributed_batches(self.task, self.strategy, self.step, self.settings.steps)
            )
            for stage, optimizer, end in zip(self.stages, self.optimizers, self.ends, strict=True):
                take_step = step_function(self.strategy, stage, optimizer)
                while self.step < end:
                    tensors = take_step(batches, tf.constant(float(bool(signals))))
                    terms = {name: float(value) for name, value in tensors.items()}
                    self.step += 1
                    should_stop = terms.pop("stop") > 0
                    self._after_step(terms, should_stop)
                    progress.advance(f"loss {terms['loss']:.4f}")
                    if should_stop:
                        raise Interrupted(self.step, [*signals, signal.SIGTERM][0])
            # No worker leaves, taking the cluster down, while the chief still writes.
            total_over_replicas(self.strategy, 0)
            if signals:
                raise Interrupted(self.step, signals[0])

    def _check_start(self) -> None:
        total = total_over_replicas(self.strategy, self.step)
        if total != self.step * self.strategy.num_replicas_in_sync:
            raise CardioError("The workers see different checkpoints; share one --model_dir.")
        least = max(self.step, self.starts[-1] + 1)
        if self.settings.steps < least:
            raise CardioError(
                f"{self.folder} holds a longer run; give --steps={least} or more, or a new folder."
            )
        if self.saved_step is None and (self.folder / model_folder.BEST_MODEL).exists():
            raise CardioError(
                f"{self.folder} has a model but no checkpoint to carry on from; use a new folder."
            )
        if 0 < self.step < self.settings.steps:
            say(f"Carrying on from step {self.step}.")

    def _after_step(self, terms: dict[str, float], should_stop: bool) -> None:
        self._require(math.isfinite(terms["loss"]))
        if self.monitor is None:
            return
        self.monitor.record_step(self.step, terms)
        is_due = self.step % self.settings.validate_every == 0 or self.step == self.settings.steps
        # Before the last stage, the parts that make a prediction are not all trained.
        if is_due and self.step > self.starts[-1]:
            self._require(self.checkpoints.is_finite())
            self.monitor.validate(self.step, self.model.get_weights())
        minutes = (time.monotonic() - self.saved_at) / 60
        if is_due or should_stop or minutes >= self.settings.checkpoint_minutes:
            self._save()

    def _save(self) -> None:
        if self.saved_step == self.step:
            return
        self._require(self.checkpoints.is_finite())
        self.require_turn()
        self.checkpoints.save(self.step)
        self.saved_step, self.saved_at = self.step, time.monotonic()

    def _require(self, is_finite: bool) -> None:
        if not is_finite:
            raise CardioError(
                f"Training gave NaN or infinity at step {self.step}, and the last good checkpoint "
                "is kept; try a lower --learning_rate in a new --model_dir."
            )
