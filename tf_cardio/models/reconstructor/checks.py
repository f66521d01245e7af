"""Whether planes can be of one heart, and reasons to look at a reconstruction."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tf_cardio.core.errors import CardioError, Flag, Place
from tf_cardio.imaging import rays
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM
from tf_cardio.imaging.metrics import dice
from tf_cardio.imaging.plane import Plane, unit
from tf_cardio.models.reconstructor.contours import OUTER
from tf_cardio.models.reconstructor.fit import Fit, Observation
from tf_cardio.models.reconstructor.layout import PARALLEL, SHORT_AXIS

FURTHEST_APART_MM = 100
POSSIBLE_WIDTH_MM = (20, 160)
POSSIBLE_LENGTH_PER_WIDTH = (0.55, 3.5)
MOST_SLICE_SHIFT_MM = 40
MOST_VIEW_SHIFT_MM = 20
# The first raises a flag, and the second a refusal.
MISMATCH_MM = (2.5, 4.0)
APEX_WIDTH_SHARE = 0.7
_NOT_ONE_HEART = "they can't be one heart at one phase. Check the files and their affines."


class MisfitError(CardioError):
    """The plane called `name` is not of the same heart and phase as the others."""

    def __init__(self, name: str, finding: str) -> None:
        super().__init__(f"{finding}: {_NOT_ONE_HEART}")
        self.name, self.finding = name, finding


def check_placement(planes: Sequence[Plane]) -> None:
    seen = [plane for plane in planes if plane.ventricle.any()]
    centres = [p.points_mm(np.array(np.nonzero(p.ventricle))).mean(1) for p in seen]
    for (a, at), (b, to) in itertools.combinations(zip(seen, centres, strict=True), 2):
        apart = np.linalg.norm(at - to)
        is_parallel = abs(a.normal @ b.normal) > PARALLEL
        if apart > FURTHEST_APART_MM * (1.6 if is_parallel else 1):
            raise MisfitError(b.name, f"{a.name} and {b.name} lie {apart:.0f} mm apart")
        if is_parallel and abs(a.normal @ (at - to)) < 1:
            points = a.points_mm(np.indices(a.labels.shape).reshape(2, -1))
            if dice(a.labels.ravel() == MYOCARDIUM, b.labels_at(points) == MYOCARDIUM) < 0.8:
                raise CardioError(
                    f"{a.name} and {b.name} are one plane with different labels; give each "
                    "phase a folder of its own, and each view its true affine."
                )


def check_extent(seen: Observation) -> None:
    x, y, z = seen.contours.points_mm[:, seen.contours.surface == OUTER]
    width, length = 2 * np.percentile(np.hypot(x, y), 85), np.ptp(z) + seen.layout.gap_mm
    if not POSSIBLE_WIDTH_MM[0] < width < POSSIBLE_WIDTH_MM[1]:
        raise CardioError(
            f"The ventricle is {width:.0f} mm wide; check the labels and the spacing."
        )
    if not POSSIBLE_LENGTH_PER_WIDTH[0] < length / width < POSSIBLE_LENGTH_PER_WIDTH[1]:
        raise CardioError(
            f"The labels are {length:.0f} mm long and {width:.0f} mm wide, which is no whole "
            "ventricle; check the spacing, or add slices or a long-axis view."
        )


def review(fit: Fit) -> Iterator[Flag]:
    """Yields flags, or raises CardioError."""
    planes, layout = fit.seen.planes, fit.seen.layout
    limits = np.where(layout.is_slice, MOST_SLICE_SHIFT_MM, MOST_VIEW_SHIFT_MM)
    lengths = np.linalg.norm(fit.shifts_mm, axis=1)
    if lengths[index := (lengths / limits).argmax()] > limits[index]:
        name = planes[index].name
        raise MisfitError(name, f"{name} is {lengths[index]:.0f} mm out of line with the others")
    mismatch, name = max(_mismatches(fit.seen), default=(0, ""))
    text = f"The outlines of {name} and the planes that it crosses differ by {mismatch:.1f} mm"
    if mismatch > MISMATCH_MM[1]:
        raise MisfitError(name, text)
    if mismatch > MISMATCH_MM[0]:
        yield Flag("planes_disagree", f"{text}.", (Place(plane=name),))
    shown = [plane for plane in planes if plane.ventricle.any()]
    if not layout.gap_mm and all(abs(p.normal @ shown[0].normal) > PARALLEL for p in shown):
        reason = f"{shown[0].name} is the only plane: the volumes may be wrong by a third or more."
        yield Flag("one_view", reason, (Place(plane=shown[0].name),))
    if layout.gap_mm:
        slices = sorted((p for p in planes if p.ventricle.any()), key=lambda p: p.height_mm)
        areas = [p.ventricle.sum() * p.pixel_mm**2 for p in slices]
        if areas[0] > APEX_WIDTH_SHARE**2 * max(areas):
            reason = "The most apical slice is wide: the LV may be cut short."
            yield Flag("apex_not_covered", reason, (Place(plane=slices[0].name),))


def _mismatches(seen: Observation) -> Iterator[tuple[float, str]]:
    """For each long-axis view: the median gap in mm between its outlines and those it crosses."""
    along = np.arange(-rays.LONGEST_MM, rays.LONGEST_MM, 0.5)
    planes = [plane for plane in seen.planes if (plane.labels == LV_CAVITY).any()]
    for view in (plane for plane in planes if abs(plane.normal[2]) <= SHORT_AXIS):
        gaps = []
        for other in (plane for plane in planes if abs(plane.normal @ view.normal) < 0.95):
            direction = unit(np.cross(view.normal, other.normal))
            heights = [plane.normal @ plane.origin_mm for plane in (view, other)]
            start = np.linalg.solve([view.normal, other.normal, direction], [*heights, 0])
            line = start[:, None] + direction[:, None] * along
            a, b = (plane.labels_at(line) for plane in (view, other))
            if (a == LV_CAVITY).any() or (b == LV_CAVITY).any():
                parts = ((LV_CAVITY,), (LV_CAVITY, MYOCARDIUM))
                gaps.append(sum((np.isin(a, p) ^ np.isin(b, p)).sum() for p in parts) * 0.5 / 4)
        if gaps:
            yield float(np.median(gaps)), view.name
