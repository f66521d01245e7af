"""Sums over the global batch, so that any number of replicas computes the same function."""

from typing import Any, TypeAlias

import keras
from keras import ops

# A tensor of whichever backend Keras runs on.
Tensor: TypeAlias = Any


def replica_count() -> int:
    if keras.backend.backend() != "tensorflow":
        return 1
    import tensorflow as tf

    return tf.distribute.get_strategy().num_replicas_in_sync


def sum_over_replicas(value: Tensor) -> Tensor:
    if replica_count() == 1:
        return value
    import tensorflow as tf

    return tf.distribute.get_replica_context().all_reduce("SUM", value)


def share_of_mean(values: Tensor) -> Tensor:
    """This replica's part of the mean over the global batch: the replicas' parts add up to it."""
    return ops.sum(values) / sum_over_replicas(ops.cast(ops.size(values), "float32"))
