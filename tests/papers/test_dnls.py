import keras
import numpy as np
import pytest
from scipy import ndimage
from skimage.segmentation import find_boundaries

from tf_cardio.datasets import stacks
from tf_cardio.experiments.dnls.ventricles import split_ventricles
from tf_cardio.imaging.metrics import dice
from tf_cardio.models.segmenter.confidence import expected_dice
from tf_cardio.papers.dnls import crf
from tf_cardio.papers.dnls import eq4_to_6_losses as losses
from tf_cardio.papers.dnls.fig3_network import DNLSNetwork
from tf_cardio.papers.dnls.regions import regions_of
from tf_cardio.papers.dnls.vanilla import VanillaCNN


def test_network_has_the_layers_of_fig_3():
    network = DNLSNetwork()
    logits = network(np.zeros((1, 160, 160, 1), np.float32))
    assert logits["regions"].shape == (1, 160, 160, 3)
    assert logits["edges"].shape == (1, 160, 160)
    c1_to_c13 = [block.convolution for scale in network.trunk.scales for block in scale]
    assert [c.filters for c in c1_to_c13] == [16] * 2 + [32] * 2 + [64] * 3 + [128] * 3 + [256] * 3
    assert [n for n, c in enumerate(c1_to_c13, 1) if c.stride == 2] == [3, 5, 8, 11]
    assert [(u.kernel_size, u.stride) for u in network.up] == [(3, 2), (7, 4), (15, 8), (31, 16)]
    assert network.c15.convolution.kernel.shape == (3, 3, 160, 64)
    assert network.c17.kernel.shape == (1, 1, 64, 4)


def test_vanilla_cnn_has_no_edge_output():
    assert set(VanillaCNN()(np.zeros((1, 32, 32, 1), np.float32))) == {"regions"}


def test_edge_labels_are_the_label_transitions():
    R = np.random.default_rng(0).integers(0, 3, (2, 4, 5)).repeat(3, 1).repeat(3, 2)
    np.testing.assert_array_equal(losses.edge_labels(R), [find_boundaries(r) for r in R])


def test_losses_by_hand():
    R = np.array([[[0, 0, 0, 0, 0, 0, 1, 1]]])
    regions = np.log(np.full((1, 1, 8, 3), (0.5, 0.3, 0.2), "f"))
    L_R = -(6 * np.log(0.5) + 2 * np.log(0.3)) / 8
    # Two of eight pixels are on the boundary, so β = 3/4. They are given 0.6, and the others 0.2.
    edges = np.log(np.float32([[[1 / 4] * 5 + [3 / 2] * 2 + [1 / 4]]]))
    L_E = -(0.75 * 2 * np.log(0.6) + 0.25 * 6 * np.log(0.8)) / 8
    terms = losses.objective(R, {"regions": regions, "edges": edges}, alpha=2)
    assert float(terms["region_loss"]) == pytest.approx(L_R)
    assert float(terms["edge_loss"]) == pytest.approx(L_E)
    assert float(terms["loss"]) == pytest.approx(L_R + 2 * L_E)


def test_batch_without_edges_has_no_edge_loss():
    assert losses.edge_loss(keras.ops.zeros((1, 4, 4)), keras.ops.ones((1, 4, 4))) == 0


def test_regions_of_each_problem():
    assert regions_of(np.arange(5), "biventricular").tolist() == [2, 0, 1, 0, 1]
    assert regions_of(np.arange(5), "lv").tolist() == [2, 0, 1, 2, 2]


def disc(shape, spacing_mm, radius_mm):
    offsets = (np.indices(shape).T - (np.array(shape) - 1) / 2) * spacing_mm[:2]
    return (radius_mm > np.linalg.norm(offsets, axis=-1).T).astype(np.uint8)


def test_network_grid_has_pixels_of_one_and_a_half_mm_and_maps_back():
    spacing_mm = np.array([1.0, 2.0, 8.0])
    mask = disc((200, 90), spacing_mm, 30)
    there = stacks.to_network_grid(mask.shape, spacing_mm).labels(mask)
    assert there.shape == (160, 160)
    assert there.sum() * 1.5**2 == pytest.approx(np.pi * 30**2, rel=0.02)
    assert dice(stacks.from_network_grid(mask.shape, spacing_mm).labels(there) > 0, mask > 0) > 0.99


def test_normalisation_ignores_scale_and_outliers():
    image = np.linspace(0, 1, 10001)
    image[-1] = 1e9
    found = stacks.normalise(500 * image + 7).clip(0, 1)
    np.testing.assert_allclose(found, ((image - 0.01) / 0.98).clip(0, 1), atol=1e-5)


def test_augmentation_moves_image_and_labels_together():
    spacing_mm = np.array([1.5, 1.5, 8])
    labels = disc((200, 200), spacing_mm, 30)
    centres, areas, gains = [], [], []
    for rng in np.random.default_rng(0).spawn(20):
        image, moved = stacks.augment_slice(labels * 0.5, labels, spacing_mm, 160, rng)
        assert dice(image > image.max() / 2, moved > 0) > 0.99
        centres.append(ndimage.center_of_mass(moved))
        areas.append(moved.sum() / labels.sum())
        gains.append(2 * image.max())
    assert np.ptp(centres) > 10
    assert 0.69 < min(areas) < 0.9 < 1.1 < max(areas) < 1.45
    assert 0.79 < min(gains) < 0.9 < 1.1 < max(gains) < 1.26


def test_crf_snaps_an_unsure_outline_to_the_image():
    truth = disc((40, 40), np.ones(2), 10) > 0
    guess = np.where(np.roll(truth, 2, 0), 0.6, 0.4)
    P = np.stack([guess, 1 - guess], -1)[None].astype(np.float32)
    refined = crf.refine(truth[None].astype(np.float32), P, crf.CrfParameters(0.3, 2, 6, 0.1))
    assert dice(refined[0].argmax(-1) == 0, truth) > 0.99 > dice(guess > 0.5, truth)


def test_expected_dice_by_hand():
    P = np.float32([[[[0.2, 0.8], [0.6, 0.4]]]])
    assert float(expected_dice(np.moveaxis(P, -1, 0), 0)[0]) == pytest.approx(
        2 * 0.8 / (1 + 0.8 + 0.4)
    )


def test_one_region_of_cavities_splits_into_lv_and_rv():
    from tf_cardio.phantom import scans

    stack = scans.short_axis_scan(scans.generate_heart(1, "healthy"))[1]
    truth = np.moveaxis(stack.array, 2, 0)
    found = split_ventricles(np.isin(truth, (1, 3)), np.isin(truth, (2, 4)), stack.spacing_mm[:2])
    assert [dice(found == label, truth == label) > 0.9 for label in (1, 2, 3)] == [True] * 3
