import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from tf_cardio.imaging.axes import base_to_apex
from tf_cardio.models.segmenter import anatomy, pieces
from tf_cardio.models.segmenter.sampler import Sampler

X, Y = np.indices((96, 96)) - 48
RADIUS = np.hypot(X, Y)


def ventricle(radii):
    return np.array([2 * (r + 4 > RADIUS) - (r > RADIUS) for r in radii])


def masks(labels):
    return [tf.constant(np.isin(labels, values)) for values in (1, (1, 2), 3)]


def in_one_piece(labels):
    return anatomy.in_one_piece(*masks(labels), pieces.largest_by_scipy).numpy()


def lv_strays(labels):
    _, lv, rv = masks(labels)
    return (lv & ~anatomy.without_strays(lv, rv, pieces.largest_by_scipy)[0]).numpy()


def blobs(seed):
    noise = np.random.default_rng(seed).normal(size=(4, 6, 40, 41))
    return ndimage.gaussian_filter(noise, (0, 0, 3, 3)).argmax(0)


def test_only_a_wide_gap_at_the_base_stays_open():
    labels = ventricle([16, 16, 15, 13, 10, 6])
    for index in (0, 3, 5):
        labels[index, :40][labels[index, :40] == 2] = 0
    labels[1, 48, :48][labels[1, 48, :48] == 2] = 0
    for direction in (1, -1):
        is_open = anatomy.truly_open(*masks(labels[::direction])[:2]).numpy()
        assert is_open[::direction].tolist() == [True] + [False] * 5


def test_strays_are_what_lies_apart():
    labels = ventricle([12, 12, 10])
    labels[1, :3, :3] = 2
    np.testing.assert_array_equal(np.argwhere(lv_strays(labels)).max(0), (1, 2, 2))


def test_one_spoilt_slice_is_bridged_only_inside_the_ventricle():
    labels = ventricle([12] * 7)
    labels[[1, 4]] = 0
    assert np.flatnonzero(lv_strays(labels).any((1, 2))).tolist() == [0]


def test_each_slice_is_left_in_one_piece_without_holes():
    clean = np.select([RADIUS < 15, RADIUS < 24, np.hypot(X - 32, Y) < 12], [1, 2, 3]).astype("u1")
    spoilt = clean.copy()
    spoilt[48, 48], spoilt[48, 68], spoilt[48, 28], spoilt[82, 48], spoilt[5:8, 5:8] = 2, 0, 1, 0, 3
    mended = in_one_piece(np.stack([0 * clean, spoilt, clean]))
    np.testing.assert_array_equal(mended, [0 * clean, clean, clean])
    assert not in_one_piece(0 * mended).any()


@pytest.mark.parametrize("seed", range(5))
def test_any_labels_end_with_one_piece_of_each(seed):
    for labels in in_one_piece(blobs(seed)):
        assert all(ndimage.label(labels == value)[1] <= 1 for value in (1, 2, 3))
        np.testing.assert_array_equal(ndimage.binary_fill_holes(labels == 1), labels == 1)


@pytest.mark.parametrize("is_in_plane", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_tensorflow_finds_the_piece_that_scipy_does(seed, is_in_plane):
    mask = tf.constant((blobs(seed) == 1) & (np.arange(6) != seed)[:, None, None])
    ours, scipys = (find(mask, is_in_plane) for find in (pieces.largest, pieces.largest_by_scipy))
    assert 0 < np.count_nonzero(ours) < np.count_nonzero(mask)
    np.testing.assert_array_equal(ours, scipys)


@pytest.mark.parametrize("seed", range(8))
def test_the_graph_puts_the_base_where_the_measurements_do(seed):
    areas = np.float32(np.pad(np.random.default_rng(seed).uniform(1, 9, 6), (2, 1)))
    order = base_to_apex(areas)
    expected = order[: np.flatnonzero(areas[order])[3]]
    assert set(np.flatnonzero(anatomy.basal_half(tf.constant(areas)))) == set(expected)


def test_the_sampler_is_scipys_linear_interpolation():
    rng = np.random.default_rng(0)
    slices, positions = rng.random((3, 9, 7), np.float32), np.float32(rng.uniform(-2, 11, (40, 2)))
    expected = [
        ndimage.map_coordinates(s, positions.T, order=1, mode="grid-constant") for s in slices
    ]
    found = Sampler(tf.constant(positions), (9, 7), (5, 8))(slices)
    np.testing.assert_allclose(found, np.reshape(expected, (3, 5, 8)), atol=1e-5)
