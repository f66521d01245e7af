"""Whether a long-axis view's labels move as a heart does."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import ndimage

from tf_cardio.core.errors import Flag, Place
from tf_cardio.measuring.landmarks import Landmarks
from tf_cardio.measuring.measurements import VentricularFunction

DOUBTFUL = "doubtful_view"
_LEAST_FRAMES = 12
# In a beat each curve rises once and falls once. It may turn back by this share of its range, and
# by what whole pixels cause.
_MOST_TURNING_BACK = 0.3
_SLACK_MM, _SLACK_MM2 = 3.0, 150.0
# Beyond any healthy heart's.
_LARGEST = {
    "la_ef_percent": ("The left atrium's emptying fraction", 80, "%"),
    "ra_ef_percent": ("The right atrium's emptying fraction", 80, "%"),
    "mapse_mm": ("MAPSE", 28, " mm"),
    "tapse_mm": ("TAPSE", 40, " mm"),
}


def cycle_flags(
    name: str,
    cycle: Sequence[Landmarks],
    is_labelled: np.ndarray,
    descents_mm: Mapping[str, np.ndarray],
) -> Iterator[Flag]:
    """Arrays are (frames,). `descents_mm` are by their columns."""
    curves = {f"{key.split('_')[0]} valve": (mm, _SLACK_MM) for key, mm in descents_mm.items()}
    if name != "3ch":
        for side in ("left", "right")[: 1 + (name == "4ch")]:
            areas = [getattr(frame, f"{side[0]}a_area_mm2") for frame in cycle]
            curves[f"{side} atrium"] = np.array(areas), _SLACK_MM2
    for part, (curve, slack) in curves.items():
        lost = np.flatnonzero(np.isnan(curve) & is_labelled)
        if 0 < len(lost) < is_labelled.sum():
            reason = f"In {name} the {part} is lost in some frames."
            yield Flag(DOUBTFUL, reason, (Place(frame=int(lost[0]), plane=name),))
        elif len(curve) >= _LEAST_FRAMES and _turns_back(curve, slack):
            jump = abs(curve - ndimage.median_filter(curve, 7, mode="wrap"))
            reason = f"In {name} the {part} moves to and fro."
            yield Flag(DOUBTFUL, reason, (Place(frame=int(jump.argmax()), plane=name),))


def range_flags(function: VentricularFunction) -> Iterator[Flag]:
    for column, (title, largest, unit) in _LARGEST.items():
        if (value := getattr(function, column) or 0) > largest:
            yield Flag(DOUBTFUL, f"{title} is {value:.0f}{unit}.", (Place(plane="4ch"),))


def _turns_back(curve: np.ndarray, slack: float) -> bool:
    path, span = abs(curve - np.roll(curve, 1)).sum(), np.ptp(curve)
    return bool(path / 2 - span > _MOST_TURNING_BACK * span + slack)
