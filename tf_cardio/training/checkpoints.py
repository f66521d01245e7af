"""Saving and restoring the whole state of a run."""

import contextlib
import errno
import re
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from tf_cardio.core import storage
from tf_cardio.core.errors import CardioError
from tf_cardio.core.progress import say
from tf_cardio.core.storage import Place

KEPT = 2
# All that TensorFlow writes, whole or on the way.
_NAME = re.compile(r"ckpt-(\d+)(_temp|\.index|\.data-\d{5}-of-\d{5})(\.tempstate\d+)?")
# These say nothing about the checkpoint, which must not be given up for them.
_OUT_OF_REACH = (
    tf.errors.AbortedError,
    tf.errors.DeadlineExceededError,
    tf.errors.PermissionDeniedError,
    tf.errors.UnauthenticatedError,
    tf.errors.UnavailableError,
)


class Checkpoints:
    """`tf.train` checkpoints of `variables`, named `ckpt-<step>`."""

    def __init__(self, folder: Place, variables: Sequence[keras.Variable]) -> None:
        self._folder = folder
        self._variables = [variable.value for variable in variables]
        self._checkpoint = tf.train.Checkpoint(variables=self._variables)
        self._newest_whole = -1

    def _files(self) -> list[re.Match]:
        names = (path.name for path in storage.children(self._folder))
        return [match for name in names if (match := _NAME.fullmatch(name))]

    def _steps(self) -> list[int]:
        """Newest first. TensorFlow writes the index last, and checks every byte when it reads."""
        return sorted((int(m[1]) for m in self._files() if m[0].endswith(".index")), reverse=True)

    def restore(self) -> int | None:
        """Loads the newest whole checkpoint and returns its step, or None if there is none."""
        steps, self._newest_whole = self._steps(), -1
        # A run that was cut short in its very first save has lost nothing.
        fresh = [variable.numpy() for variable in self._variables] if steps == [0] else None
        for step in steps:
            try:
                self._checkpoint.read(str(self._folder / f"ckpt-{step}")).assert_consumed()
                self._newest_whole = step
                return step
            except _OUT_OF_REACH as error:
                raise OSError(errno.EIO, error.message, str(self._folder)) from None
            except (tf.errors.OpError, RuntimeError, IndexError, AssertionError, ValueError):
                say(f"The checkpoint of step {step} is damaged.")
        if fresh is not None:
            for variable, value in zip(self._variables, fresh, strict=True):
                variable.assign(value)
        elif steps:
            raise CardioError(
                f"No checkpoint in {self._folder} is whole; restore one, or use a new --model_dir."
            )
        return None

    def is_finite(self) -> bool:
        return all(np.isfinite(variable.numpy()).all() for variable in self._variables)

    def save(self, step: int) -> None:
        # A damaged one must not be written over, nor be kept in place of a whole one.
        self._tidy()
        try:
            self._checkpoint.write(str(self._folder / f"ckpt-{step}"))
        except tf.errors.OpError as error:
            cause = error.message.rpartition(";")[2].partition("[")[0].strip()
            with contextlib.suppress(OSError):
                self._tidy()
            raise CardioError(
                f"Step {step} could not be saved in {self._folder} ({cause}); check the space "
                "and the rights, then run the same command to carry on from the last one."
            ) from None
        self._newest_whole = step
        self._tidy()

    def _tidy(self) -> None:
        """Removes old checkpoints, damaged ones, and what a failed or killed save left behind."""
        steps = [step for step in self._steps() if step <= self._newest_whole][:KEPT]
        for match in sorted(self._files(), key=lambda match: match[2] != ".index"):
            if int(match[1]) not in steps or match[2] == "_temp" or match[3]:
                storage.remove(self._folder / match[0])
