"""Reading slices on a turned and scaled grid, inside a TensorFlow graph."""

import tensorflow as tf


def pixels(shape: tf.Tensor) -> tf.Tensor:
    """(h × w, 2) float32 indices of every pixel of `shape`."""
    rows, columns = tf.meshgrid(tf.range(shape[0]), tf.range(shape[1]), indexing="ij")
    return tf.cast(tf.reshape(tf.stack([rows, columns], -1), (-1, 2)), tf.float32)


class Sampler:
    """Bilinear, with zeros beyond the slices. One sparse matrix serves every slice and frame.

    Args:
        positions: (h × w, 2) fractional indices into slices of `source` (H, W).
        shape: (h, w).
    """

    def __init__(self, positions: tf.Tensor, source: tf.Tensor, shape: tf.Tensor) -> None:
        corners = tf.floor(positions) + tf.constant([[0.0, 0], [0, 1], [1, 0], [1, 1]])[:, None]
        weights = 1 - tf.abs(corners - positions)
        inside = tf.clip_by_value(corners, 0, tf.cast(source, tf.float32) - 1)
        weights = tf.unstack(weights * tf.cast(inside == corners, tf.float32), 2, axis=2)
        rows, columns = tf.unstack(tf.cast(inside, tf.int32), 2, axis=2)
        sources = rows * source[1] + columns
        targets = tf.broadcast_to(tf.range(tf.shape(positions)[0]), tf.shape(sources))
        self._shape = shape
        self._matrix = tf.SparseTensor(
            tf.cast(tf.reshape(tf.stack([targets, sources], -1), (-1, 2)), tf.int64),
            tf.reshape(weights[0] * weights[1], [-1]),
            tf.cast([shape[0] * shape[1], source[0] * source[1]], tf.int64),
        )

    def __call__(self, slices: tf.Tensor) -> tf.Tensor:
        """(n, H, W) to (n, h, w)."""
        count = tf.shape(slices)[0]
        columns = tf.transpose(tf.reshape(slices, (count, -1)))
        sampled = tf.sparse.sparse_dense_matmul(self._matrix, columns)
        return tf.reshape(tf.transpose(sampled), (count, self._shape[0], self._shape[1]))
