"""Finding the heart anywhere in the field of view, at any rotation."""

from collections.abc import Callable

import tensorflow as tf

from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.models.segmenter import heart_box
from tf_cardio.models.segmenter.heart_box import COARSE_PIXEL_MM, HeartPose
from tf_cardio.models.segmenter.sampler import pixels

WIDEST_FIELD_MM = 1000
PEAK_SIGMA_MM = 16.0
LV_RADIUS_MM = 50.0
RV_RADIUS_MM = 85.0
# A fifth of a small adult's cavity and wall in one slice.
LEAST_LV_MM2 = 200.0


def find_heart(
    image: tf.Tensor, spacing_mm: tf.Tensor, probabilities: Callable[[tf.Tensor], tf.Tensor]
) -> tuple[HeartPose, tf.Tensor]:
    """The pose of the heart in normalised `image` (frames, slices, H, W), and whether it has one.

    Args:
        probabilities: The locator network, from (batch, h, w, 3) to (4, batch, h, w).
    """
    extent_mm = tf.cast(tf.shape(image)[2:], tf.float32) * spacing_mm[:2]
    shape = 16 * tf.cast(tf.math.ceil(extent_mm / COARSE_PIXEL_MM / 16), tf.int32)
    rows, columns = (_coarsening(tf.shape(image)[2 + i], spacing_mm[i], shape[i]) for i in (0, 1))
    chosen = tf.range(0, tf.shape(image)[1], heart_box.neighbour_reach(spacing_mm[2]))
    # The heart stays where it is through the cycle, so two frames find it for all.
    frames = tf.shape(image)[0]
    stacks = (
        tf.matmul(rows @ tf.gather(image[frame], chosen), columns, transpose_b=True)
        for frame in (0, frames // 2)
    )
    first, second = (heart_box.with_neighbours(stack, 1) for stack in stacks)
    P = probabilities(tf.concat([first, second[: tf.shape(second)[0] * (frames - 1)]], 0))
    lv, rv = (
        tf.reduce_sum(tf.where(p > 0.3, p, 0), 0)
        for p in (P[LV_CAVITY] + P[MYOCARDIUM], P[RV_CAVITY])
    )
    places_mm = pixels(shape) * COARSE_PIXEL_MM
    blurred = _gaussian(shape[0]) @ lv @ _gaussian(shape[1])
    distance_mm = tf.norm(places_mm - places_mm[tf.argmax(tf.reshape(blurred, [-1]))], axis=1)
    lv, rv = (
        tf.where(distance_mm < radius_mm, tf.reshape(amount, [-1]), 0)[:, None]
        for amount, radius_mm in ((lv, LV_RADIUS_MM), (rv, RV_RADIUS_MM))
    )
    lv_mm = tf.math.divide_no_nan(tf.reduce_sum(lv * places_mm, 0), tf.reduce_sum(lv))
    # Without an RV, the small term decides.
    toward_rv = tf.reduce_sum(rv * (places_mm - lv_mm), 0) + tf.constant([1e-3, 0])
    has_heart = tf.reduce_sum(lv) * COARSE_PIXEL_MM**2 >= LEAST_LV_MM2
    return HeartPose(lv_mm, tf.math.l2_normalize(toward_rv)), has_heart


def _coarsening(size: tf.Tensor, pixel_mm: tf.Tensor, coarse_size: tf.Tensor) -> tf.Tensor:
    """The (coarse_size, size) matrix that resamples one axis linearly, with zeros beyond it.

    It samples twice as finely and averages, as training does, whose first sample gives the label.
    """
    places = tf.cast(tf.range(2 * coarse_size), tf.float32) * (COARSE_PIXEL_MM / 2) / pixel_mm
    weights = tf.nn.relu(1 - tf.abs(places[:, None] - tf.cast(tf.range(size), tf.float32)))
    return tf.reduce_mean(tf.reshape(weights, (coarse_size, 2, size)), 1)


def _gaussian(size: tf.Tensor) -> tf.Tensor:
    """The (size, size) matrix that blurs along one axis."""
    places = tf.cast(tf.range(size), tf.float32) * (COARSE_PIXEL_MM / PEAK_SIGMA_MM)
    return tf.exp(-tf.minimum(tf.square(places - places[:, None]) / 2, 30))
