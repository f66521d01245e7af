"""Contour-length strain: how much shorter the LV's endocardium is than at ED.

It compares the lengths of whole contours. It follows no tissue, and is not feature tracking.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from tf_cardio.imaging.labels import LV_CAVITY
from tf_cardio.imaging.volume import Volume
from tf_cardio.measuring.measurements import FrameMeasurements, VentricularFunction
from tf_cardio.measuring.stack_profile import StackProfile, heart_box

_CLOSED_ENCLOSURE = 0.95
_FEWEST_SLICES = 2
# Of a stack of thin slices, so many are enough.
_MOST_SLICES = 12


def strain_percent(length_mm: np.ndarray, ed: int) -> np.ndarray:
    return 100 * (length_mm / length_mm[ed] - 1)


def with_circumferential(
    function: VentricularFunction,
    frames: Sequence[FrameMeasurements],
    stack: Volume,
    profile: StackProfile,
) -> tuple[VentricularFunction, list[FrameMeasurements]]:
    """Adds the strain of the slices whose wall closes around a cavity in every measured frame."""
    measured = [frame.frame for frame in frames if frame.lv_volume_ml]
    is_closed = (profile.enclosure[:, measured] >= _CLOSED_ENCLOSURE).all(axis=1)
    slices = np.flatnonzero(is_closed)
    if not measured or len(slices) < _FEWEST_SLICES:
        return function, list(frames)
    slices = slices[:: -(-len(slices) // _MOST_SLICES)]
    cavity = stack.array[:, :, slices] == LV_CAVITY
    lengths_mm = _perimeters_mm(cavity[heart_box(cavity)], stack.spacing_mm[:2]).sum(axis=0)
    strain = strain_percent(lengths_mm, function.ed_frame).tolist()
    return dataclasses.replace(function, lv_gcs_percent=min(strain[i] for i in measured)), [
        dataclasses.replace(frame, lv_circumferential_strain_percent=strain[frame.frame])
        if frame.frame in measured
        else frame
        for frame in frames
    ]


def _perimeters_mm(masks: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """(slices, frames) for (x, y, slices, frames): the integral of a blurred mask's gradient."""
    padded = np.pad(masks.T, [(0, 0), (0, 0), (4, 4), (4, 4)]).astype(np.float32)
    smooth = ndimage.gaussian_filter(padded, (0, 0, 1, 1), truncate=3)
    along_y, along_x = np.gradient(smooth, *pixel_mm[::-1].tolist(), axis=(2, 3))
    return np.sqrt(along_x**2 + along_y**2).sum(axis=(2, 3), dtype=float).T * pixel_mm.prod()
