"""The recommended model's two views of a stack: coarse whole slices, and the heart's box."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.layers.replicas import Tensor
from tf_cardio.models.segmenter.sampler import Sampler, pixels

BOX_SIZE = 128
BOX_PIXEL_MM = 1.35
COARSE_PIXEL_MM = 4.0
# The box's centre lies this far from the LV's, toward the RV.
CENTRE_OFFSET_MM = 14.0
NEIGHBOUR_MM = 9.0
_WINDOW_MARGIN_MM = 10.0


class HeartPose(NamedTuple):
    """The LV's centre, in mm from a slice's first pixel, and the unit vector toward the RV.

    Both are float32 (2,). The box's first axis points at the RV.
    """

    lv_mm: Tensor
    toward_rv: Tensor

    @classmethod
    def from_labels(cls, labels: np.ndarray, pixel_mm: np.ndarray) -> "HeartPose":
        labels = np.ascontiguousarray(labels)
        masks = (labels == LV_CAVITY) | (labels == MYOCARDIUM), labels == RV_CAVITY
        places = np.indices(labels.shape[1:]) * pixel_mm[:2, None, None]
        lv_mm, rv_mm = ((places * m.sum(0)).sum((1, 2)) / max(m.sum(), 1) for m in masks)
        toward_rv = rv_mm - lv_mm if masks[1].any() else np.array([1, 0])
        return cls(np.float32(lv_mm), np.float32(toward_rv / np.linalg.norm(toward_rv)))

    @property
    def centre_mm(self) -> Tensor:
        return self.lv_mm + CENTRE_OFFSET_MM * self.toward_rv

    def box_sampler(self, shape: Tensor, pixel_mm: Tensor) -> Sampler:
        """From slices of `shape`, with pixels of float32 `pixel_mm` (2,), to the box."""
        box = (BOX_SIZE, BOX_SIZE)
        return Sampler(self._in_scan_mm(pixels(box)) / pixel_mm, shape, box)

    def scan_sampler(
        self, shape: Tensor, pixel_mm: Tensor, box_pixels: Tensor
    ) -> tuple[Tensor, Sampler]:
        """The corner of a slice's window around `box_pixels` (n, 2), and the way back to it."""
        wanted_mm = self._in_scan_mm(box_pixels)
        low = (tf.reduce_min(wanted_mm, 0) - _WINDOW_MARGIN_MM) / pixel_mm
        high = (tf.reduce_max(wanted_mm, 0) + _WINDOW_MARGIN_MM) / pixel_mm
        first = tf.clip_by_value(tf.cast(low, tf.int32), 0, shape - 1)
        size = tf.clip_by_value(tf.cast(tf.math.ceil(high), tf.int32), first + 1, shape) - first
        offsets_mm = (pixels(size) + tf.cast(first, tf.float32)) * pixel_mm - self.centre_mm
        positions = _turned(offsets_mm, self.toward_rv * (1, -1)) / BOX_PIXEL_MM
        return first, Sampler(positions + (BOX_SIZE - 1) / 2, (BOX_SIZE, BOX_SIZE), size)

    def _in_scan_mm(self, box_pixels: Tensor) -> Tensor:
        offsets_mm = (box_pixels - (BOX_SIZE - 1) / 2) * BOX_PIXEL_MM
        return _turned(offsets_mm, self.toward_rv) + self.centre_mm


def _turned(points: Tensor, direction: Tensor) -> Tensor:
    """(n, 2), turned as the first axis turns to `direction`. A GPU would round a matrix product."""
    x, y = tf.unstack(points, 2, axis=1)
    cos, sin = direction[0], direction[1]
    return tf.stack([cos * x - sin * y, sin * x + cos * y], 1)


def with_neighbours(slices: Tensor, reach: Tensor) -> Tensor:
    """(slices, H, W) to (slices, H, W, 3). An end slice stands in for a missing one."""
    count = tf.shape(slices)[0]
    here = tf.range(count)[:, None]
    sides = here + reach * tf.range(-1, 2)
    sides = tf.where((sides >= 0) & (sides < count), sides, here)
    return tf.transpose(tf.gather(slices, sides), (0, 2, 3, 1))


def neighbour_reach(slice_spacing_mm: Tensor) -> Tensor:
    """How many slices away a neighbour is."""
    return tf.maximum(1, tf.cast(tf.round(NEIGHBOUR_MM / slice_spacing_mm), tf.int32))


def standardise(boxes: Tensor) -> Tensor:
    """Gives each slice of (..., H, W) a mean of 0 and a standard deviation of about 1."""
    mean, variance = tf.nn.moments(boxes, (-2, -1), keepdims=True)
    return (boxes - mean) / (tf.sqrt(variance) + 0.01)
