"""Which form a layer takes: the stock one, for cuDNN, or its rewriting for a CPU."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

_assumed: list[bool] = []


def on_gpu() -> bool:
    """Whether what is traced or run now will run on a GPU."""
    if _assumed:
        return _assumed[-1]
    if tf.distribute.has_strategy():
        return any("GPU" in name for name in tf.distribute.get_strategy().extended.worker_devices)
    return bool(tf.config.get_visible_devices("GPU"))


@contextlib.contextmanager
def assuming(is_gpu: bool) -> Iterator[None]:
    """Sets the answer of `on_gpu`, in every thread. Both forms are right on any device."""
    _assumed.append(is_gpu)
    try:
        yield
    finally:
        _assumed.pop()
