"""LV wall thickness in the 17 segments of the American Heart Association's model."""

import dataclasses
from typing import Any

import numpy as np
from scipy import ndimage

from tf_cardio.imaging.labels import MYOCARDIUM, RV_CAVITY
from tf_cardio.imaging.volume import Volume
from tf_cardio.measuring.stack_profile import StackProfile

_WALLS = ("anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral")
SEGMENT_NAMES = (
    *(f"basal {wall}" for wall in _WALLS),
    *(f"mid {wall}" for wall in _WALLS),
    *(f"apical {wall}" for wall in ("anterior", "septal", "inferior", "lateral")),
    "apex",
)
# From base to apex. Each ring's first segment is centred on the anterior wall, and the next ones
# follow through the septum.
SEGMENTS_PER_RING = (6, 6, 4)

_RAYS = 72
_RAY_STEP_MM = 0.5
_FINE_SLICE_SPACING_MM = 3.0


@dataclasses.dataclass(frozen=True)
class Orientation:
    """(2,) unit vectors in the slices' plane, from the LV's centre towards two of its walls."""

    septum: np.ndarray
    anterior: np.ndarray


def find_orientation(labels: Volume, profile: StackProfile) -> Orientation | None:
    """Orients (x, y, slices, frames) labels by the RV at ED; None without an RV."""
    frame = profile.ed_frame
    slices = [index for index in profile.lv_slices(frame) if profile.is_ringed[index, frame]]
    # Each slice's RV pixels as seen from the LV's centre, in complex millimetres.
    rv_pixels = [
        (
            np.argwhere(labels.array[:, :, index, frame] == RV_CAVITY) * labels.spacing_mm[:2]
            - profile.centre_mm[index, frame]
        )
        @ [1, 1j]
        for index in slices
        if profile.rv_mm2[index, frame]
    ]
    if not rv_pixels:
        return None
    middle = rv_pixels[len(rv_pixels) // 2]
    insertions = np.percentile(np.angle(middle / middle.mean()), [1, 99])
    angle = np.angle(middle.mean()) + insertions.mean()
    across = np.array([-np.sin(angle), np.cos(angle)])

    directions = labels.affine[:3, :3] / labels.spacing_mm
    if np.abs(directions[:, 2]).max() < 0.999:
        # Oblique slices have a scanner's own affine, in which the anterior wall faces the head.
        is_anterior = directions[2, :2] @ across > 0
    else:
        # A nominal affine has no handedness. The RV swings to the inferior side towards the apex.
        swing = np.angle(np.array([pixels.mean() for pixels in rv_pixels]) / middle.mean())
        is_anterior = swing @ np.linspace(-1, 1, len(swing)) < 0
    return Orientation(np.array([np.cos(angle), np.sin(angle)]), across if is_anterior else -across)


def wall_thickness_mm(
    labels: Volume, profile: StackProfile, orientation: Orientation | None
) -> np.ndarray:
    """(17,) mean thickness at ED, along rays in the slices' plane; NaN where not measured.

    Without an orientation, every segment has the mean of its ring. The apex is measured along the
    stack, which takes thin slices.
    """
    thickness = np.full(len(SEGMENT_NAMES), np.nan)
    frame = profile.ed_frame
    slices = [index for index in profile.lv_slices(frame) if profile.is_ringed[index, frame]]
    if len(slices) < len(SEGMENTS_PER_RING):
        return thickness

    axes = orientation or Orientation(*np.eye(2))
    turns = (np.arange(_RAYS) + 0.5) / _RAYS
    rays = np.outer(axes.anterior, np.cos(2 * np.pi * turns))
    rays += np.outer(axes.septum, np.sin(2 * np.pi * turns))
    first = 0
    for third, count in zip(np.array_split(slices, 3), SEGMENTS_PER_RING, strict=True):
        lengths = np.array([_wall_along_rays(labels, profile, index, rays) for index in third])
        segment_of_ray = np.round(turns * count).astype(int) % count
        for segment in range(count):
            chosen = lengths[:, segment_of_ray == segment] if orientation else lengths
            # A ray through the outflow tract meets no wall, and says nothing of its thickness.
            if chosen.any():
                thickness[first + segment] = chosen[chosen > 0].mean()
        first += count
    thickness[-1] = _apex_mm(labels, profile, last_cavity=slices[-1])
    return thickness


def rows(thickness_mm: np.ndarray, is_oriented: bool) -> list[dict[str, Any]]:
    """A row for each segment. Unless `is_oriented`, only the rings' thicknesses are known."""
    rings = np.split(np.ma.masked_invalid(thickness_mm), np.cumsum(SEGMENTS_PER_RING))
    cells = [(mm, ring.mean()) for ring in rings for mm in ring.tolist()]
    return [
        {
            "segment": number,
            "segment_name": name,
            "wall_thickness_mm": mm if is_oriented or name == "apex" else None,
            "ring_thickness_mm": None if ring_mm is np.ma.masked else float(ring_mm),
        }
        for number, (name, (mm, ring_mm)) in enumerate(zip(SEGMENT_NAMES, cells, strict=True), 1)
    ]


def _wall_along_rays(
    labels: Volume, profile: StackProfile, index: int, rays: np.ndarray
) -> np.ndarray:
    """(rays,) millimetres of wall that (2, rays) directions cross in one slice."""
    frame = profile.ed_frame
    reach_mm = 2 * np.sqrt(profile.lv_mm2[index, frame] / np.pi)
    points_mm = rays[..., None] * np.arange(0, reach_mm, _RAY_STEP_MM)
    points_mm += profile.centre_mm[index, frame, :, None, None]
    wall = (labels.array[:, :, index, frame] == MYOCARDIUM).astype(np.float32)
    samples = ndimage.map_coordinates(wall, points_mm / labels.spacing_mm[:2, None, None], order=1)
    return samples.sum(axis=1) * _RAY_STEP_MM


def _apex_mm(labels: Volume, profile: StackProfile, last_cavity: int) -> float:
    frame, order = profile.ed_frame, profile.base_to_apex
    if profile.slice_spacing_mm > _FINE_SLICE_SPACING_MM or profile.lv_mm2[order[-1], frame]:
        return np.nan
    x, y = np.round(profile.centre_mm[last_cavity, frame] / labels.spacing_mm[:2]).astype(int)
    beyond = order[np.flatnonzero(order == last_cavity)[0] :]
    wall_slices = np.count_nonzero(labels.array[x, y, beyond, frame] == MYOCARDIUM)
    return float(wall_slices * profile.slice_spacing_mm) or np.nan
