"""The paper's three regions: Ω₁ cavities, Ω₂ myocardium, Ω₃ background."""

from typing import Any

import numpy as np

CAVITIES, MYOCARDIUM, BACKGROUND = range(3)
STRUCTURES = {"cavities": CAVITIES, "myocardium": MYOCARDIUM}

# The region of each label value: background, LV cavity, LV wall, RV cavity, RV wall.
_BOTH = np.array([BACKGROUND, CAVITIES, MYOCARDIUM, CAVITIES, MYOCARDIUM], np.int32)
REGION_OF_LABEL = {
    "biventricular": _BOTH,
    "derived_rv_wall": _BOTH,
    "lv": np.array([BACKGROUND, CAVITIES, MYOCARDIUM, BACKGROUND, BACKGROUND], np.int32),
}


def regions_of(labels: np.ndarray, problem: str) -> np.ndarray:
    """Labels of any shape as region indices. `problem` is a value of --regions."""
    return REGION_OF_LABEL[problem][labels]


def as_labels(regions: Any) -> Any:
    """Label values put the background first: 0, then cavities 1 and myocardium 2."""
    return (regions + 1) % 3
