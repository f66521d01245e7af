"""Logits drawn from closed forms, in place of a network."""

import numpy as np
import pytest
import tensorflow as tf

from tf_cardio.models.segmenter import steadying, valve_plane

X, Y = np.indices((96, 96)) - 48
RADIUS = np.hypot(X, Y)


def frame(basal_log_odds, thicker=0):
    """An atrial slice, a basal one with the given log-odds at its centre, and five sure rings."""
    planes = np.zeros((7, 4, 96, 96), np.float32)
    for index, outer in enumerate((30, 30, 30, 28, 26, 22, 14)):
        ventricle = 3 * (outer + thicker - RADIUS)
        if index < 2:
            ventricle = np.minimum(ventricle, (-20, basal_log_odds)[index] + X / 30)
        inside = 3 * (outer - 6 - RADIUS)
        planes[index, 1:3] = ventricle + np.minimum(inside, 0), ventricle - np.maximum(inside, 0)
    planes[:, 3] = -50
    return planes


def steadied(frames):
    count = len(frames)
    return np.array([steadying.steadied(frames.__getitem__, i, count) for i in range(count)])


def ventricles(frames, is_cine):
    lv, _ = valve_plane.find_reach(tf.stack(list(map(valve_plane.count_above, frames))), is_cine)
    return np.array(frames)[:, :, 1:3].max(2) > lv.thresholds.numpy()[..., None, None], lv


def decided(log_odds, is_cine, direction=1):
    """The share of the basal slice that each frame keeps, and the LV's reach."""
    frames = [frame(value)[::direction] for value in log_odds]
    kept, lv = ventricles(steadied(frames) if is_cine else frames, is_cine)
    areas = kept.sum((2, 3))[:, ::direction]
    assert not areas[:, 0].any()
    np.testing.assert_allclose(areas[:, 2:], areas[[0] * len(areas), 2:], rtol=0.21)
    return areas[:, 1] / areas[:, 2], lv


@pytest.mark.parametrize("direction", [1, -1])
def test_a_doubted_basal_slice_is_kept_if_the_mass_needs_it(direction):
    shares, lv = decided([9, -0.5], False, direction)
    assert shares[0] == pytest.approx(1, abs=0.05)
    assert shares[1] > 0.55 > 0.25 > (frame(-0.5)[1, 1:3].max(0) > 0).sum() / (RADIUS < 30).sum()
    assert lv.doubt[0] == 0
    assert float(lv.doubt[1]) == pytest.approx(np.pi * 24**2, rel=0.05)


def test_a_slice_that_the_network_is_sure_of_stays_as_it_is():
    assert decided([9, -12], False)[0] == pytest.approx([1, 0], abs=0.05)


def test_a_slice_that_flickers_in_one_frame_is_kept():
    shares, _ = decided([3] * 7 + [-4] + [3] * 8, True)
    assert shares.min() > 0.65
    assert np.abs(np.diff(shares, 2)).max() / 2 < 0.2


def test_the_epicardium_takes_back_part_of_a_change_in_mass():
    frames = [
        frame(9),
        frame(9, thicker=0.6),
        0 * frame(9) - np.float32([0, 9, 9, 9])[:, None, None],
    ]
    is_wall = np.array(frames)[:, :, 2] >= np.array(frames)[:, :, 1]
    before = ((np.array(frames)[:, :, 2] > 0) & is_wall).sum((1, 2, 3))
    after = (ventricles(frames, False)[0] & is_wall).sum((1, 2, 3))
    assert np.log(after[1] / after[0]) == pytest.approx(
        0.4 * np.log(before[1] / before[0]), abs=0.015
    )
    # A frame without a heart neither gains one nor thins the others.
    assert after[2] == 0
    assert after.sum() == pytest.approx(before.sum(), rel=0.01)


def test_steadying_keeps_a_cubic_and_averages_two_alternating_looks():
    t = np.arange(16, dtype=np.float32)
    cubic = 0.01 * t**3 + (t - 6) ** 2
    np.testing.assert_allclose(
        steadied(tf.constant(cubic + (-1) ** t))[2:-2], cubic[2:-2], atol=1e-4
    )
    assert not steadied(tf.constant((-1) ** t)).any()
