"""One order of a scan's axes, told from its pixels, so that it doesn't matter how it was saved.

The networks work in any order, but outline each a little differently.
"""

from typing import NamedTuple

import tensorflow as tf


class StorageOrder(NamedTuple):
    """The way from (frames, slices, H, W) as stored to the order that the networks are given.

    Attributes:
        flips: (3,) whether to reverse the slices, the rows and the columns. They come first.
        plane: (2,) the order of rows and columns, [0, 1] or [1, 0].
    """

    flips: tf.Tensor
    plane: tf.Tensor

    @classmethod
    def of(cls, stack: tf.Tensor) -> "StorageOrder":
        """From one frame (slices, H, W). Brighter ends go first, and the more uneven axis."""
        plane = tf.reduce_mean(stack, 0)
        profiles = tf.reduce_mean(stack, (1, 2)), tf.reduce_mean(plane, 1), tf.reduce_mean(plane, 0)
        slopes = tf.stack([tf.reduce_mean(p * tf.linspace(-1.0, 1, tf.size(p))) for p in profiles])
        return cls(slopes > 0, tf.where(tf.abs(slopes[1]) >= tf.abs(slopes[2]), [0, 1], [1, 0]))

    def apply(self, image: tf.Tensor, spacing_mm: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """`spacing_mm` is along H, W and the slices."""
        spacing_mm = tf.gather(spacing_mm, tf.concat([self.plane, [2]], 0))
        return self._swapped(self._flipped(image)), spacing_mm

    def restore(
        self, window: tf.Tensor, corner: tf.Tensor, shape: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """A window (frames, slices, h, w) of slices of the stored `shape`, and its first pixel."""
        window, corner = self._flipped(self._swapped(window)), tf.gather(corner, self.plane)
        return window, tf.where(self.flips[1:], shape - corner - tf.shape(window)[2:], corner)

    def restore_slices(self, values: tf.Tensor) -> tf.Tensor:
        """Of (frames, slices)."""
        return tf.where(self.flips[0], tf.reverse(values, [1]), values)

    def _flipped(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reverse(x, tf.where(self.flips)[:, 0] + 1)

    def _swapped(self, x: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.transpose(x, tf.concat([[0, 1], self.plane + 2], 0)), [None] * 4)
