"""What every heart obeys and a network that sees three slices may not.

Masks and labels are of one frame, (slices, H, W).
"""

import functools
import operator

import tensorflow as tf

from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.models.segmenter.pieces import Largest, beside

# A basal slice stays open if the network leaves this share of its cavity's rim without a wall.
OPEN_RIM_SHARE = 0.1


def without_strays(lv: tf.Tensor, rv: tf.Tensor, largest: Largest) -> tuple[tf.Tensor, tf.Tensor]:
    """The LV with its wall, and the RV, without what lies apart from them."""
    # The LV crosses each slice once.
    return largest(_main_body(lv, largest), True), _main_body(rv, largest)


def in_one_piece(cavity: tf.Tensor, lv: tf.Tensor, rv: tf.Tensor, largest: Largest) -> tf.Tensor:
    """uint8 labels with one cavity, wall and RV in each slice, and no holes."""

    def filled(mask: tf.Tensor) -> tf.Tensor:
        return ~largest(~tf.pad(mask, ((0, 0), (1, 1), (1, 1))), True)[:, 1:-1, 1:-1]

    cavity = filled(largest(cavity, True))
    wall = largest(filled(lv) & ~cavity, True)
    lv = cavity | wall
    rv = filled(largest(rv & ~lv, True)) & ~lv
    parts = {LV_CAVITY: cavity, MYOCARDIUM: wall, RV_CAVITY: rv}
    return sum(tf.cast(mask, tf.uint8) * value for value, mask in parts.items())


def _main_body(mask: tf.Tensor, largest: Largest) -> tf.Tensor:
    """The largest piece. A shift between breath-holds parts nothing, nor does one spoilt slice.

    A lone slice beyond a gap is no part of it: that is an atrium or a vessel.
    """
    cells = _any(beside(_any(beside(mask[:, ::2, ::2], 1)), 2))
    far_below, below, _, above, far_above = beside(cells, 0, reach=2)
    body = largest(cells | far_below & below & above & far_above, False)
    for axis in (2, 1):
        body = tf.gather(body, tf.range(tf.shape(mask)[axis]) // 2, axis=axis)
    return mask & body


def _any(masks: list[tf.Tensor]) -> tf.Tensor:
    return functools.reduce(operator.or_, masks)


def _count(mask: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(mask, tf.float32), (1, 2))


def _total_from_base(flags: tf.Tensor, areas: tf.Tensor) -> tf.Tensor:
    """The running count of `flags` (slices,), from the end at which `areas` are wider."""
    places = tf.cast(tf.range(tf.size(areas)), tf.float32)
    seen = places[areas > 0]
    middle = (tf.reduce_min(seen) + tf.reduce_max(seen)) / 2
    is_apex_first = tf.reduce_sum((places - middle) * areas) > 0
    ones = tf.cast(flags, tf.int32)
    return tf.where(is_apex_first, tf.cumsum(ones, reverse=True), tf.cumsum(ones))


def basal_half(areas: tf.Tensor) -> tf.Tensor:
    """(slices,) which lie between the stack's basal end and the middle of the heart's `areas`."""
    passed = _total_from_base(areas > 0, areas)
    return (passed <= tf.reduce_max(passed) // 2) & tf.reduce_any(areas > 0)


def truly_open(cavity: tf.Tensor, lv: tf.Tensor) -> tf.Tensor:
    """(slices,) which cut the outflow tract, where there is no wall."""
    rim, areas = _any(beside(cavity, 1) + beside(cavity, 2)) & ~cavity, _count(lv)
    is_closed = _count(rim & ~lv) < OPEN_RIM_SHARE * _count(rim)
    return basal_half(areas) & (_total_from_base(is_closed, areas) == 0)
