"""How far each ventricle reaches at the base, decided for all frames together.

The network sees three slices of one frame, and often hesitates over the basal one. Each frame gets
a threshold τ on the network's log-odds in such slices, chosen to minimise

    what the pixels that τ overturns cost in log-odds, per slice's worth of them
    + (log mass − the mean over frames)² / 2σ²     the wall's mass hardly changes
    + (volume − that of the frames around)² / 2σ²   the valve moves smoothly

Part of the change in mass that remains is put down to the epicardium of the other slices.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_cardio.models.segmenter import steadying
from tf_cardio.models.segmenter.anatomy import basal_half

THRESHOLDS, THRESHOLD_STEP = np.linspace(-8, 8, 65, retstep=True, dtype=np.float32)
# A slice is unsure if a change of log-odds this large, up or down, changes its area by a third.
UNSURE_LOG_ODDS = 3.0
MASS_SIGMA = 0.07
VOLUME_SIGMA = 0.012
ROUNDS = 8
# On validation subjects this costs no Dice, and all of it costs the wall 0.001.
EPICARDIUM_SHARE = 0.6
EPICARDIUM_LOG_ODDS = 2.0
# The cubic through a frame's four neighbours. Unlike their mean, it doesn't fill in ES.
_FROM_NEIGHBOURS = np.array([-1, 4, 0, 4, -1], np.float32) / 6
_SURE, _EVEN, _POSSIBLE = np.searchsorted(THRESHOLDS, (UNSURE_LOG_ODDS, 0, -UNSURE_LOG_ODDS))
# Of thresholds that do equally well, the one nearest to 0.
_TIE_BREAK = 1e-6 * np.abs(THRESHOLDS)


class Reach(NamedTuple):
    """
    Attributes:
        thresholds: (frames, slices), to take from the ventricle's log-odds.
        doubt: (frames,) pixels of cavity at the base that could as well be in as out.
    """

    thresholds: tf.Tensor
    doubt: tf.Tensor


def count_above(logits: tf.Tensor) -> tf.Tensor:
    """The pixels of cavity, wall and RV whose log-odds pass each of THRESHOLDS.

    (slices, 4, H, W) to (3, slices, thresholds).
    """
    background, cavity, wall, rv = tf.unstack(logits, 4, axis=1)
    lv, slices, bins = tf.maximum(cavity, wall), tf.shape(logits)[0], len(THRESHOLDS) + 1
    # A threshold trades a ventricle's pixels with the background's, never with the other's.
    structure = tf.where(lv > rv, tf.cast(cavity <= wall, tf.int32), 2)
    passed = tf.math.ceil((tf.maximum(lv, rv) - background - THRESHOLDS[0]) / float(THRESHOLD_STEP))
    rows = structure * slices + tf.range(slices)[:, None, None]
    places = rows * bins + tf.cast(tf.clip_by_value(passed, 0, bins - 1), tf.int32)
    counts = tf.math.unsorted_segment_sum(tf.ones_like(lv), places, 3 * slices * bins)
    return tf.cumsum(tf.reshape(counts, (3, -1, bins))[..., 1:], axis=2, reverse=True)


def find_reach(counts: tf.Tensor, is_cine: tf.Tensor) -> tuple[Reach, Reach]:
    """Of the LV and of the RV, from each frame's `count_above`: (frames, 3, slices, thresholds).

    Args:
        is_cine: Whether the frames follow one another closely.
    """
    cavity, wall, rv = tf.unstack(counts, 3, axis=1)
    is_basal = basal_half(tf.reduce_max((cavity + wall + rv)[..., _EVEN], 0))
    return _decide(cavity, wall, is_basal, is_cine), _decide(rv, 0 * rv, is_basal, is_cine)


@tf.function(autograph=False)
def _decide(cavity: tf.Tensor, wall: tf.Tensor, is_basal: tf.Tensor, is_cine: tf.Tensor) -> Reach:
    """One ventricle's reach. Counts are (frames, slices, thresholds), and the RV's wall is zero."""
    area, frames = cavity + wall, tf.range(tf.shape(cavity)[0])
    is_unsure = is_basal & (area[..., _SURE] <= 2 / 3 * area[..., _POSSIBLE])
    volume, mass = (
        tf.reduce_sum(tf.where(is_unsure[..., None], part, part[..., _EVEN, None]), 1)
        for part in (cavity, wall)
    )
    total = volume + mass
    between = (total[:, :-1] - total[:, 1:]) * (THRESHOLDS[1:] + THRESHOLDS[:-1]) / 2
    overturned = tf.pad(tf.cumsum(between, 1), ((0, 0), (1, 0))) / _largest(area)
    log_mass, share = tf.math.log1p(mass), volume / _largest(volume)
    neighbours = steadying.around(frames, tf.size(frames))

    def take_turn(turn: tf.Tensor, chosen: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        usual_mass = _usual(_at(log_mass, chosen))
        usual_share = tf.linalg.matvec(tf.gather(_at(share, chosen), neighbours), _FROM_NEIGHBOURS)
        cost = overturned + _TIE_BREAK + ((log_mass - usual_mass) / MASS_SIGMA) ** 2 / 2
        cost += tf.where(is_cine, ((share - usual_share[:, None]) / VOLUME_SIGMA) ** 2 / 2, 0)
        # Neighbours that moved at once would overshoot each other.
        return turn + 1, tf.where(frames % 3 == turn % 3, tf.argmin(cost, 1, tf.int32), chosen)

    start = 0, tf.zeros_like(frames) + _EVEN
    _, chosen = tf.while_loop(lambda turn, _: turn < 3 * ROUNDS, take_turn, start)
    sure_mass = tf.reduce_sum(tf.where(is_unsure[..., None], 0.0, wall), 1)
    basal_mass = _at(mass, chosen) - sure_mass[:, _EVEN]
    elsewhere = _epicardium(tf.math.log1p(sure_mass + basal_mass[:, None]))
    thresholds = tf.gather(THRESHOLDS, tf.where(is_unsure, chosen[:, None], elsewhere[:, None]))
    return Reach(thresholds, volume[:, _POSSIBLE] - volume[:, _SURE])


def _epicardium(log_mass: tf.Tensor) -> tf.Tensor:
    """(frames,) indices of the thresholds that move `log_mass` (frames, thresholds) to its mean."""
    now = log_mass[:, _EVEN]
    goal = now + EPICARDIUM_SHARE * (_usual(now) - now)
    limit = np.where(np.abs(THRESHOLDS) <= EPICARDIUM_LOG_ODDS, _TIE_BREAK, np.inf)
    return tf.argmin(tf.abs(log_mass - goal[:, None]) + limit, 1, tf.int32)


def _usual(log_mass: tf.Tensor) -> tf.Tensor:
    """The mean of (frames,), without frames in which most of the wall is lost."""
    return tf.reduce_mean(log_mass[log_mass > tf.reduce_max(log_mass) - np.log(2)])


def _largest(counts: tf.Tensor) -> tf.Tensor:
    return tf.maximum(tf.reduce_max(counts[..., _EVEN]), 1)


def _at(values: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
    return tf.gather(values, chosen, batch_dims=1)
