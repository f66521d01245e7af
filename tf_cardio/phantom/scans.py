"""Generated hearts: seeded anatomy, exact labels and MR-like images.

    heart = generate_heart(seed=0, group="healthy")
    truth = label_volume(heart)
    image, labels = short_axis_scan(heart)

Everything is a function of the heart, and all of one heart's volumes share a patient space.
"""

import numpy as np

from tf_cardio.core.errors import CardioError
from tf_cardio.imaging.volume import Volume
from tf_cardio.phantom.heart import POPULATIONS, Heart
from tf_cardio.phantom.heart import generate_heart as generate_heart
from tf_cardio.phantom.motion import contraction_curve, envelope, shape_at
from tf_cardio.phantom.scanner import VIEW_DEGREES, Scanner
from tf_cardio.phantom.shape import Points, surfaces

GROUPS = tuple(POPULATIONS)

_MARGIN_MM = 4.0
# Rows evaluated at a time, so that the intermediate arrays stay in the processor's cache.
_CHUNK_ROWS = 12


def label_volume(heart: Heart, contraction: float = 0.0, voxel_mm: float = 1.25) -> Volume:
    """The true anatomy, free of breath-hold shifts.

    Args:
        contraction: 0 is end-diastole and 1 end-systole. The grid is the same for all.
        voxel_mm: The side of a cubic voxel.

    Returns:
        uint8 (x, y, z) labels around the ventricles. x points to the septum, y to the anterior
        wall and z from apex to base; the affine holds the oblique pose.
    """
    if not voxel_mm > 0:
        raise CardioError(f"The voxel size is {voxel_mm} mm; use more than 0.")
    shape = shape_at(heart, float(contraction))
    ventricles = envelope(heart)
    margin_mm = _MARGIN_MM + voxel_mm
    low, high = ventricles.min(axis=0) - margin_mm, ventricles.max(axis=0) + margin_mm
    x, y, z = (
        np.arange(start, stop, voxel_mm, dtype=np.float64).astype(np.float32)
        for start, stop in zip(low.tolist(), high.tolist(), strict=True)
    )
    chunks = [
        surfaces(shape, Points(rows[:, None, None], y[:, None], z)).labels()
        for rows in np.split(x, range(_CHUNK_ROWS, len(x), _CHUNK_ROWS))
    ]
    to_heart = np.diag([voxel_mm, voxel_mm, voxel_mm, 1.0])
    to_heart[:3, 3] = low
    return Volume(np.concatenate(chunks), heart.to_patient @ to_heart)


def short_axis_scan(heart: Heart, contraction: float = 0.0) -> tuple[Volume, Volume]:
    """A float32 image and its uint8 labels, (x, y, slices), on one grid for every contraction.

    Slices run from above the base to below the apex. Image and labels share each slice's
    breath-hold shift, of up to 4 mm along each axis, from where `label_volume` has the heart.
    Intensities are in arbitrary units that vary between subjects.
    """
    scanner = Scanner(heart)
    image, labels = map(np.ascontiguousarray, scanner.acquire(float(contraction)))
    return Volume(image, scanner.affine), Volume(labels, scanner.affine)


def short_axis_cine(heart: Heart, frames: int) -> tuple[Volume, Volume]:
    """`short_axis_scan` through one cycle, as (x, y, slices, frames).

    Frame 0 is end-diastole and, given two frames or more, one frame is exactly end-systole.
    """
    return _cine(heart, Scanner(heart), frames)


def long_axis_cine(heart: Heart, view: str, frames: int) -> tuple[Volume, Volume]:
    """Like `short_axis_cine` for "2ch", "3ch" or "4ch". Labels 4 and 5 are the atria here."""
    if view not in VIEW_DEGREES:
        raise CardioError(f"Unknown view {view!r}; use {', '.join(VIEW_DEGREES)}.")
    return _cine(heart, Scanner(heart, view), frames)


def _cine(heart: Heart, scanner: Scanner, frames: int) -> tuple[Volume, Volume]:
    if frames < 1:
        raise CardioError(f"A cine of {frames} frames was asked for; use 1 or more.")
    acquired = [scanner.acquire(c) for c in contraction_curve(heart, frames).tolist()]
    image, labels = (np.stack(arrays, axis=-1) for arrays in zip(*acquired, strict=True))
    return Volume(image, scanner.affine), Volume(labels, scanner.affine)
