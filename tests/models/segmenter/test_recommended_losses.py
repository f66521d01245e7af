import numpy as np
import pytest
from scipy.special import softmax

from tf_cardio.models.segmenter.losses import objective

RNG = np.random.default_rng(0)
PLANES = RNG.normal(size=(6, 2, 8, 8)).astype(np.float32)
LABELS = RNG.integers(0, 4, (2, 8, 8), np.int32)
FIRST = np.float32([1, 0])[:, None, None]


def cross_entropy(P):
    return -np.log(np.take_along_axis(P, LABELS[None], 0)[0])


def test_omission_applies_to_experts_alone_and_anatomy_to_undisputed_slices():
    terms = objective(LABELS, PLANES, 0.5, is_by_expert=FIRST, is_undisputed=1 - FIRST)
    logits = PLANES[:4].copy()
    logits[0, 0] += PLANES[5, 0]
    P = softmax(logits, axis=0)
    dice = [
        (2 * P[v][v == LABELS].sum() + 1) / (P[v].sum() + (v == LABELS).sum() + 1)
        for v in (1, 2, 3)
    ]
    expected = {
        "region_loss": cross_entropy(P).mean(),
        "dice_loss": 1 - np.mean(dice),
        "anatomy_loss": cross_entropy(softmax(PLANES[:4], axis=0))[1].mean() / 2,
    }
    expected["loss"] = sum(expected.values()) + 0.5 * float(terms["edge_loss"])
    assert {name: float(terms[name]) for name in expected} == pytest.approx(expected, rel=1e-5)
