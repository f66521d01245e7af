"""Whether the volumes in 3D are those of the stack's discs."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tf_cardio.core.errors import Flag, Place
from tf_cardio.imaging.labels import LV_CAVITY, RV_CAVITY
from tf_cardio.imaging.plane import Plane
from tf_cardio.models.reconstructor.layout import SHORT_AXIS

MOST_DIFFERENCE = 0.15
# Fewer slices than this, beside a long-axis view, are not meant to cover the ventricle.
LEAST_SLICES = 4
_NAMES = {LV_CAVITY: "LV", RV_CAVITY: "RV"}


def differences(
    planes: Sequence[Plane], long_axis: np.ndarray, frame: int, found_ml: Mapping[int, float | None]
) -> Iterator[Flag]:
    """`found_ml` has the volume in 3D of each cavity, by its label."""
    slices = [plane for plane in planes if abs(plane.normal @ long_axis) > SHORT_AXIS]
    labelled = sum(plane.ventricle.any() for plane in slices)
    if labelled < min(LEAST_SLICES, sum(plane.ventricle.any() for plane in planes)):
        return
    heights = np.array([slices[0].normal @ plane.origin_mm for plane in slices])
    thickness_mm = np.gradient(np.sort(heights))[heights.argsort().argsort()]
    for label, volume_ml in found_ml.items():
        areas = [np.count_nonzero(plane.labels == label) * plane.pixel_mm**2 for plane in slices]
        discs_ml = areas @ thickness_mm / 1000
        if volume_ml and discs_ml and abs(volume_ml / discs_ml - 1) > MOST_DIFFERENCE:
            reason = (
                f"In frame {frame} the {_NAMES[label]} holds {volume_ml:.0f} ml in 3D, "
                f"and {discs_ml:.0f} ml in the stack."
            )
            yield Flag("differs_from_stack", reason, (Place(frame=frame),))
