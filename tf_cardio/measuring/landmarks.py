"""The valves, the apex and the chambers' lengths in one frame of a long-axis view.

Points are in mm along the image's two axes. A value that the labels don't show is NaN.
"""

import dataclasses

import numpy as np
from scipy import ndimage, spatial

from tf_cardio.imaging.label_meaning import largest_piece
from tf_cardio.imaging.labels import LEFT_ATRIUM, LV_CAVITY, MYOCARDIUM, RIGHT_ATRIUM, RV_CAVITY
from tf_cardio.imaging.plane import unit
from tf_cardio.io.view_files import WIDEST_GAP_MM

_SMOOTHING_PIXELS = 1.0
_VALVE_MM = 2.0
# A corner is the mean of the outline within about this of its tip, which steadies it.
_CORNER_MM = 0.5
_SMALLEST_CHAMBER_MM2 = 50.0
_LEAST_ELONGATION = 1.1
_NOWHERE = np.full(2, np.nan)


@dataclasses.dataclass(frozen=True)
class Landmarks:
    """
    Attributes:
        mitral: (2, 2), the LV cavity's two basal corners, where the valve hinges.
        apex: The point of the endocardium that is furthest from the valve's middle.
        tricuspid: The end of the border of RV and right atrium that is away from the LV.
        endocardium_mm: From one corner through the apex to the other.
        la_length_mm: From the valve's middle, through the atrium's centre, to its far wall.
    """

    mitral: np.ndarray = dataclasses.field(default_factory=lambda: np.full((2, 2), np.nan))
    apex: np.ndarray = dataclasses.field(default_factory=_NOWHERE.copy)
    tricuspid: np.ndarray = dataclasses.field(default_factory=_NOWHERE.copy)
    endocardium_mm: float = np.nan
    la_area_mm2: float = np.nan
    la_length_mm: float = np.nan
    ra_area_mm2: float = np.nan
    ra_length_mm: float = np.nan


@dataclasses.dataclass(frozen=True)
class _Chamber:
    """`outline` is (n, 2), in order and closed. `is_whole` unless the image's edge cuts it."""

    outline: np.ndarray
    centre: np.ndarray
    area_mm2: float
    is_whole: bool

    def facing(self, other: "_Chamber | None") -> np.ndarray:
        """(n, 2), the part of the outline that is the valve to `other`; empty if they are apart."""
        if other is None:
            return self.outline[:0]
        gaps = spatial.KDTree(other.outline).query(self.outline)[0]
        return self.outline[gaps < min(gaps.min() + _VALVE_MM, WIDEST_GAP_MM)]


def find_landmarks(labels: np.ndarray, pixel_mm: np.ndarray) -> Landmarks:
    """For labels (x, y), with pixels of (2,) mm."""
    lv, rv, la, ra = (
        _chamber(labels == label, pixel_mm)
        for label in (LV_CAVITY, RV_CAVITY, LEFT_ATRIUM, RIGHT_ATRIUM)
    )
    if lv is None or not lv.is_whole:
        return Landmarks()
    opening = lv.facing(la)
    if not len(opening):
        la, opening = None, _without_wall(lv.outline, labels, pixel_mm)
    if not len(opening):
        return Landmarks()
    to_base = unit(opening.mean(0) - _furthest(lv.outline, opening.mean(0)))
    across = np.array([-to_base[1], to_base[0]])
    mitral = np.array([_corner(lv.outline, to_base + side * across) for side in (1, -1)])
    apex = _furthest(lv.outline, mitral.mean(0))
    ends = _NOWHERE, _NOWHERE
    if rv and len(valve := rv.facing(ra)):
        outward = across * np.sign(across @ (rv.centre - lv.centre))
        ends = _corner(valve, outward), _corner(valve, -outward)
    else:
        ra = None
    return Landmarks(
        mitral,
        apex,
        ends[0],
        _length_through(lv.outline, mitral, apex),
        *_area_and_length(la, mitral.mean(0)),
        *_area_and_length(ra, np.mean(ends, axis=0)),
    )


def is_long_axis(labels: np.ndarray, pixel_mm: np.ndarray) -> bool:
    """Whether the LV in labels (x, y) opens at a valve, and is clearly longer than it is wide."""
    found = find_landmarks(labels, pixel_mm)
    if np.isnan(found.endocardium_mm):
        return False
    points = np.argwhere(labels == LV_CAVITY) * pixel_mm
    axis = unit(found.apex - found.mitral.mean(0))
    length, width = (points @ np.array([axis, [-axis[1], axis[0]]]).T).std(axis=0)
    return bool(length > _LEAST_ELONGATION * width)


def _chamber(mask: np.ndarray, pixel_mm: np.ndarray) -> _Chamber | None:
    from skimage.measure import find_contours  # Slow to import, and only views need it.

    if not mask.any():
        return None
    (box,) = ndimage.find_objects(mask.astype(np.uint8))
    piece = ndimage.binary_fill_holes(largest_piece(mask[box]))
    corner = np.array([side.start for side in box])
    pixels = np.argwhere(piece) + corner
    smooth = ndimage.gaussian_filter(np.pad(piece, 4).astype(np.float32), _SMOOTHING_PIXELS)
    outlines, area_mm2 = find_contours(smooth, 0.5), len(pixels) * float(pixel_mm.prod())
    if not outlines or area_mm2 < _SMALLEST_CHAMBER_MM2:
        return None
    outline = (max(outlines, key=len) + corner - 4) * pixel_mm
    is_whole = pixels.min() > 0 and (pixels.max(0) + 1 < mask.shape).all()
    return _Chamber(outline, pixels.mean(0) * pixel_mm, area_mm2, bool(is_whole))


def _without_wall(outline: np.ndarray, labels: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """The longest stretch of the cavity's outline that no wall lines. Empty if that is most."""
    wall = spatial.KDTree(np.argwhere(labels == MYOCARDIUM) * pixel_mm)
    is_open = wall.query(outline)[0] > 2 * pixel_mm.max()
    if is_open.mean() > 0.5:
        return outline[:0]
    start = is_open.argmin()
    return np.roll(outline, -start, axis=0)[largest_piece(np.roll(is_open, -start))]


def _furthest(points: np.ndarray, origin: np.ndarray) -> np.ndarray:
    return _softly_largest(points, np.linalg.norm(points - origin, axis=1))


def _corner(points: np.ndarray, direction: np.ndarray) -> np.ndarray:
    return _softly_largest(points, points @ unit(direction))


def _softly_largest(points: np.ndarray, reach_mm: np.ndarray) -> np.ndarray:
    return np.average(points, axis=0, weights=np.exp((reach_mm - reach_mm.max()) / _CORNER_MM))


def _length_through(outline: np.ndarray, ends: np.ndarray, middle: np.ndarray) -> float:
    """Of a closed outline, between two points beside it, by the way that passes a third."""
    along = np.append(0, np.linalg.norm(np.diff(outline, axis=0), axis=1).cumsum())
    first, last, passed = along[spatial.KDTree(outline).query([*ends, middle])[1]]
    direct = abs(last - first)
    return float(direct if min(first, last) < passed < max(first, last) else along[-1] - direct)


def _area_and_length(atrium: _Chamber | None, valve: np.ndarray) -> tuple[float, float]:
    if atrium is None or not atrium.is_whole:
        return np.nan, np.nan
    axis = unit(atrium.centre - valve)
    along, aside = ((atrium.outline - valve) @ np.array([axis, [-axis[1], axis[0]]]).T).T
    crossings = np.flatnonzero(aside[:-1] * aside[1:] <= 0)
    return atrium.area_mm2, float(along[crossings].max())
