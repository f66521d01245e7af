"""The factors that make a network's intervals cover nine cases in ten, by the kind of planes."""

import json

import numpy as np

from tf_cardio.core.errors import CardioError
from tf_cardio.core.storage import Place
from tf_cardio.models.reconstructor.fit import Observation
from tf_cardio.models.reconstructor.stack_check import LEAST_SLICES
from tf_cardio.training.model_folder import INTERVALS

SIZES = ("volume", "mass", "rv_volume")
# A real single view is further off than any that we cut, so its intervals are never narrowed.
KINDS = ("three_views", "stack", "stack_and_views")

# For some of `KINDS`, the factor on the σ of each of `SIZES`.
Factors = dict[str, dict[str, float]]


def read_factors(folder: Place) -> Factors:
    """Empty for a model that was not calibrated."""
    path = folder / INTERVALS
    if not path.is_file():
        return {}
    try:
        stored = json.loads(path.read_bytes())
        return {kind: {size: float(stored[kind][size]) for size in SIZES} for kind in KINDS}
    except (ValueError, KeyError, TypeError):
        raise CardioError(f"{path} is damaged; delete it, and run `train` again.") from None


def factors_for(seen: Observation, factors: Factors) -> np.ndarray:
    """(3,), as in `SIZES`: those of the protocol that these planes are most like."""
    is_slice = seen.layout.is_slice[np.unique(seen.contours.plane)]
    if not factors or len(is_slice) == 1:
        return np.ones(len(SIZES))
    has_stack = is_slice.sum() >= LEAST_SLICES
    kind = "stack" if is_slice.all() else "stack_and_views" if has_stack else "three_views"
    return np.array([factors[kind][size] for size in SIZES])
