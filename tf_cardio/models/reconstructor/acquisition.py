"""Planes cut from a ventricle, as a scanner would place them.

Everything is in the ventricle's own frame: z from apex to base, and x toward the RV.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from tf_cardio.imaging.labels import RV_CAVITY
from tf_cardio.imaging.plane import Labeller, Plane, cut, unit
from tf_cardio.models.reconstructor.varied_heart import VariedHeart, wave_field, waves

_MARGIN_MM = 8


@dataclasses.dataclass(frozen=True)
class Protocol:
    """
    Attributes:
        views_degrees: The long-axis views, by their angle about z. 0 is a four-chamber view.
        gap_mm: Between the slices of a short-axis stack; 0 for no stack.
        slices: Without a stack, the heights of single short-axis slices, from apex 0 to base 1.
        stack_shift_mm, view_shift_mm: σ of each plane's shift along each of its two axes.
        tilt_degrees, offset_mm: σ of the errors in planning the planes.
    """

    views_degrees: tuple[float, ...] = ()
    gap_mm: float = 0
    slices: tuple[float, ...] = ()
    pixel_mm: float = 1.25
    stack_shift_mm: float = 0
    view_shift_mm: float = 0
    tilt_degrees: float = 0
    offset_mm: float = 0


# What a reconstruction is scored on.
PROTOCOLS = {
    "one_view": Protocol((0,)),
    "three_views": Protocol((0, 90), slices=(0.55,)),
    "stack": Protocol(gap_mm=10, stack_shift_mm=2),
    "stack_and_views": Protocol((0, 90), gap_mm=10, stack_shift_mm=2),
}


def acquire(
    new_labeller: Callable[[], Labeller],
    extent_mm: tuple[np.ndarray, float, float],
    protocol: Protocol,
    rng: np.random.Generator,
) -> tuple[list[Plane], np.ndarray]:
    """The planes, views first, and the shift (planes, 3) that displaced each one.

    Args:
        new_labeller: Called for each plane.
        extent_mm: Points (3, n) on the outside of the heart, and the heights of the LV's two ends.
    """
    outline, apex, base = extent_mm

    def tilt() -> np.ndarray:
        return Rotation.from_rotvec(rng.normal(0, protocol.tilt_degrees, 3), True).as_matrix()

    placements = []
    for degrees in np.radians(protocol.views_degrees):
        axes = tilt() @ [[np.cos(degrees), 0], [np.sin(degrees), 0], [0, 1]]
        centre = np.cross(*axes.T) * rng.normal(0, protocol.offset_mm)
        placements.append((centre, axes, protocol.view_shift_mm))
    heights = apex + np.array(protocol.slices) * (base - apex)
    if gap := protocol.gap_mm:
        heights = np.arange(apex - gap * rng.uniform(0.5, 1.5), base + 2 * gap, gap)
    turn = tilt() @ Rotation.from_rotvec([0, 0, rng.uniform(0, 7)]).as_matrix()
    placements += [(h * turn[:, 2], turn[:, :2], protocol.stack_shift_mm) for h in heights]
    planes, shifts = [], []
    for centre, axes, sigma in placements:
        offsets = outline - centre[:, None]
        off_plane = np.abs(np.cross(*axes.T) @ offsets)
        near = axes.T @ offsets[:, off_plane < off_plane.min() + 14]
        centre = centre + axes @ ((near.min(1) + near.max(1)) / 2 + rng.uniform(-1, 1, 2))
        reach = tuple(np.ptp(near, axis=1) / 2 + _MARGIN_MM)
        shifts.append(axes @ rng.normal(0, sigma, 2))
        plane = cut(new_labeller(), centre, axes, protocol.pixel_mm, reach)
        planes.append(plane.shifted(shifts[-1]))
    return planes, np.array(shifts)


def random_protocol(rng: np.random.Generator) -> Protocol:
    kind = rng.choice(["view", "views", "stack", "both"], p=[0.07, 0.3, 0.28, 0.35])
    first = rng.normal(0, 18) if rng.random() < 0.7 else rng.uniform(0, 180)
    angles = [(0,), (0, 90), (0, rng.uniform(45, 135)), first + rng.normal((0, 60, 120), 8)]
    choice = 0 if kind == "view" else rng.choice(4, p=[0.15, 0.45, 0.15, 0.25])
    views = () if kind == "stack" else tuple(first + np.array(angles[choice]))
    slices = [(rng.normal(0.55, 0.05),), (), tuple(rng.normal((0.3, 0.55, 0.8), 0.03))]
    is_ideal = rng.random() < 0.3
    gap_mm = rng.choice([10, rng.uniform(5, 12), rng.uniform(12, 19)], p=[0.5, 0.35, 0.15])
    has_stack = kind in ("stack", "both")
    is_shifted = rng.random() < (0.85 if has_stack else 0.4)
    return Protocol(
        views_degrees=views,
        gap_mm=gap_mm if has_stack else 0,
        slices=slices[rng.choice(3, p=[0.65, 0.2, 0.15])] if kind == "views" else (),
        pixel_mm=rng.uniform(1.15, 1.5) if rng.random() < 0.6 else rng.uniform(1.5, 2.1),
        stack_shift_mm=is_shifted * rng.uniform(0.5, 3.2),
        view_shift_mm=(is_shifted and rng.random() < 0.5) * rng.uniform(0, 2.5),
        tilt_degrees=1.5 if is_ideal else rng.uniform(2, 6),
        offset_mm=0.5 if is_ideal else rng.uniform(1, rng.choice([3, 3, 7])),
    )


def random_planes(heart: VariedHeart, rng: np.random.Generator) -> tuple[list[Plane], np.ndarray]:
    """Planes with an observer's errors, and where (3,) the long-axis views put the ventricle."""
    protocol = random_protocol(rng)
    error_mm = rng.uniform(0, 1.3) * (rng.random() < 0.4)
    voxel_mm = np.array([1.25, 1.25, 2], np.float32)[:, None, None] * (rng.random() < 0.35)

    def labels_at(fields: list, off_plane_mm: float, points: np.ndarray) -> np.ndarray:
        # A breath-hold also moves the heart through the plane, which no shift can undo.
        normal = unit(np.cross(*(points[:, [0, 1], [1, 0]].T - points[:, 0, 0])))
        points = points + off_plane_mm * normal[:, None, None]
        if voxel_mm.any():  # As if cut from a label map with these voxels.
            points = np.rint(points / voxel_mm) * voxel_mm
        if not error_mm:
            return heart.labels_at(points)
        errors = [
            k * error_mm * wave_field(f, points) for k, f in zip((1, 1, 2), fields, strict=True)
        ]
        return heart.labels_at(points, np.stack(errors))

    def new_labeller() -> Labeller:
        fields = [waves(rng, 4, 70) for _ in range(3)]
        return functools.partial(labels_at, fields, rng.normal(0, 1.2 * error_mm))

    planes, shifts = acquire(new_labeller, heart.extent_mm, protocol, rng)
    count = len(protocol.views_degrees)
    views, slices = planes[:count], planes[count:]
    if protocol.gap_mm:
        slices = _as_labelled(slices, rng)
    # The RV may be labelled nowhere, in the slices alone, or only in the views that show it well.
    draw = rng.random()
    slices = list(map(_without_rv, slices)) if draw < 0.08 else slices
    least_mm2 = np.inf if draw < 0.18 else 300 * (draw < 0.7)
    views = [_without_rv(v) if _rv_mm2(v) < least_mm2 else v for v in views]
    if not views:
        return slices, np.zeros(3)
    axes = np.concatenate([view.steps_mm.T / view.pixel_mm for view in views])
    seen = (axes * shifts[:count].repeat(2, 0)).sum(1)
    return views + slices, np.linalg.lstsq(axes, seen, rcond=0.2)[0]


def _as_labelled(stack: list[Plane], rng: np.random.Generator) -> list[Plane]:
    """A stack may end with the ventricle or short of it, and its end slices may go unlabelled."""
    for _ in range(2):
        stack = stack[::-1]
        seen = [i for i, plane in enumerate(stack) if plane.ventricle.any()]
        if len(seen) < 5:
            continue
        draw, last = rng.random(), seen[-1]
        is_small = stack[last].ventricle.sum() < 0.6 * stack[last - 1].ventricle.sum()
        if draw < 0.25:
            stack = stack[: last + (draw > 0.03)]
        elif draw < 0.37 and is_small:
            stack[last] = dataclasses.replace(stack[last], labels=0 * stack[last].labels)
    # Observers often take the RV's last piece for the atrium or the artery.
    if (seen := [i for i, plane in enumerate(stack) if _rv_mm2(plane)]) and rng.random() < 0.15:
        stack[seen[-1]] = _without_rv(stack[seen[-1]])
    return stack


def _rv_mm2(plane: Plane) -> float:
    return np.count_nonzero(plane.labels == RV_CAVITY) * plane.pixel_mm**2


def _without_rv(plane: Plane) -> Plane:
    return dataclasses.replace(plane, labels=plane.labels * plane.ventricle)
