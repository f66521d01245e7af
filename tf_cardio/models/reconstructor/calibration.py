"""Calibrating a reconstructor's intervals on hearts that it did not train on."""

import collections
import functools
from collections.abc import Sequence

import numpy as np

from tf_cardio.core.progress import tracked
from tf_cardio.datasets import shapes
from tf_cardio.datasets.case import Case
from tf_cardio.models.reconstructor.acquisition import PROTOCOLS
from tf_cardio.models.reconstructor.evaluation import Truth
from tf_cardio.models.reconstructor.interface import Reconstructor
from tf_cardio.models.reconstructor.intervals import KINDS, SIZES, Factors

CUTS = 30


def calibrate(reconstructor: Reconstructor, groups: Sequence[Sequence[Case]]) -> Factors:
    """Each of `groups` counts the same: it is cut `CUTS` times for each kind of planes."""
    cases = [
        group[index]
        for group in filter(None, groups)
        for index in np.linspace(0, len(group) - 1, CUTS).round().astype(int)
    ]
    truth_of = functools.lru_cache(1)(lambda case: Truth(shapes.fine_labels(case)))
    errors = collections.defaultdict(list)
    for seed, case in enumerate(tracked(cases, "Calibrating")):
        for kind in KINDS:
            rng = np.random.default_rng(seed)
            metrics, _ = truth_of(case).score(reconstructor, PROTOCOLS[kind], rng)
            for size in SIZES:
                if error := metrics.get(f"{size}_error_margins"):
                    errors[kind, size].append(error)
    return {
        kind: {size: round(float(np.quantile(errors[kind, size] or 1, 0.9)), 2) for size in SIZES}
        for kind in KINDS
    }
