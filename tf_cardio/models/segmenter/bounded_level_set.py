"""The recommended nested level set: two levels, and a bound on |∇φ| that closes the wall.

φ is 0 on the endocardium and 1 on the epicardium. Where φ rises by less than 1 from a pixel to
its neighbours, no cavity pixel (φ ≤ 0) can touch the outside (φ > 1).
"""

import tensorflow as tf

from tf_cardio.imaging.labels import BACKGROUND, LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.papers.dnls.eq7_features import region_features
from tf_cardio.papers.dnls.eq8_descent import velocity

LEVELS = (0.0, 1.0)
MAX_RISE = 0.95
EPSILON = 0.25
TIME_STEP = 0.02
LAMBDA = 1.0
ITERATIONS = 2


def evolve(P: tf.Tensor, g: tf.Tensor, iterations: int = ITERATIONS) -> tf.Tensor:
    """φ (slices, H, W) from the probabilities of the four labels (4, slices, H, W), and g.

    φ⁰ passes through both of the network's contours, so a few steps of eq. 8 are enough.
    """
    cavity, outside = P[LV_CAVITY], P[BACKGROUND] + P[RV_CAVITY]
    f = region_features([cavity, P[MYOCARDIUM], outside])
    return tf.while_loop(
        lambda i, phi: i < iterations,
        lambda i, phi: (i + 1, phi + TIME_STEP * velocity(phi, f, g, LEVELS, LAMBDA, EPSILON)),
        (0, 0.5 + outside - cavity),
    )[1]


def bound(phi: tf.Tensor) -> tf.Tensor:
    """Limits the rise of φ from the cavity to its eight neighbours, completing the wall outward."""
    inside = tf.pad(phi <= LEVELS[0], ((0, 0), (1, 1), (1, 1)))
    rows = inside[:, :-2] | inside[:, 1:-1] | inside[:, 2:]
    rim = rows[..., :-2] | rows[..., 1:-1] | rows[..., 2:]
    return tf.where(rim, tf.minimum(phi, LEVELS[0] + MAX_RISE), phi)


def labels_from(phi: tf.Tensor, is_rv: tf.Tensor) -> tf.Tensor:
    """uint8 labels. The RV has no labelled wall to nest in, so it is a part of the outside."""
    outside = tf.where(is_rv, RV_CAVITY, BACKGROUND)
    ventricle = tf.where(phi <= LEVELS[0], LV_CAVITY, MYOCARDIUM)
    return tf.cast(tf.where(phi <= LEVELS[1], ventricle, outside), tf.uint8)
