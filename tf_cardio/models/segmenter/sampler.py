"""Reading slices on a turned and scaled grid, inside a TensorFlow graph."""

import tensorflow as tf


def pixels(shape: tf.Tensor) -> tf.Tensor:
    """(h × w, 2) float32 indices of every pixel of `shape`."""
    rows, columns = tf.meshgrid(tf.range(shape[0]), tf.range(shape[1]), indexing="ij")
    return tf.cast(_pairs(rows, columns), tf.float32)


def _pairs(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """(n, 2) from two tensors of n values. Stacking on a last axis copies them one at a time."""
    return tf.transpose(tf.reshape(tf.stack([first, second]), (2, -1)))


def _either_side(places: tf.Tensor, size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The indices (2, n) below and above `places` (n,), and their weights: 0 beyond the axis."""
    sides = tf.stack([tf.floor(places), tf.floor(places) + 1])
    inside = tf.clip_by_value(sides, 0, tf.cast(size, tf.float32) - 1)
    weights = (1 - tf.abs(sides - places)) * tf.cast(inside == sides, tf.float32)
    return tf.cast(inside, tf.int32), weights


class Sampler:
    """Bilinear, with zeros beyond the slices. One sparse matrix serves every slice and frame.

    Args:
        positions: (h × w, 2) fractional indices into slices of `source` (H, W).
        shape: (h, w).
    """

    def __init__(self, positions: tf.Tensor, source: tf.Tensor, shape: tf.Tensor) -> None:
        (rows, row_weights), (columns, column_weights) = (
            _either_side(places, source[axis])
            for axis, places in enumerate(tf.unstack(tf.transpose(positions), 2))
        )
        sources = rows[:, None] * source[1] + columns
        targets = tf.broadcast_to(tf.range(tf.shape(positions)[0]), tf.shape(sources))
        self._shape = shape
        self._matrix = tf.SparseTensor(
            tf.cast(_pairs(targets, sources), tf.int64),
            tf.reshape(row_weights[:, None] * column_weights, [-1]),
            tf.cast([shape[0] * shape[1], source[0] * source[1]], tf.int64),
        )

    def __call__(self, slices: tf.Tensor) -> tf.Tensor:
        """(n, H, W) to (n, h, w)."""
        count = tf.shape(slices)[0]
        columns = tf.transpose(tf.reshape(slices, (count, -1)))
        sampled = tf.sparse.sparse_dense_matmul(self._matrix, columns)
        return tf.reshape(tf.transpose(sampled), (count, self._shape[0], self._shape[1]))
