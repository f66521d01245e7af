"""Where the ventricle lies and which planes are its slices, from the planes alone."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tf_cardio.core.errors import CardioError
from tf_cardio.imaging.labels import LV_CAVITY
from tf_cardio.imaging.plane import Plane, unit
from tf_cardio.models.reconstructor.contours import CAVITY, OUTER, Contours

PARALLEL = np.cos(np.radians(8))
# A plane whose normal is within 45° of the long axis is a short-axis slice.
SHORT_AXIS = np.cos(np.radians(45))
# A long-axis view is open over this share of its cavity's outline, or this much longer than wide.
OPEN_SHARE = 0.04
ELONGATION = 1.2
OPENING_VOTE = 2.5
SURE_VOTE = 0.1


@dataclasses.dataclass(frozen=True)
class Layout:
    """
    Attributes:
        pose: (4, 4) rigid, to patient space from a frame with its origin in the cavity and z
            toward the base. x points at the RV if `sees_rv`.
        is_sure: False if the base could be at the other end.
        is_slice: (planes,) whether each is a short-axis slice rather than a long-axis view.
        is_telling: (planes,) False for an empty plane that is no evidence of where the heart ends.
        gap_mm: Between neighbouring slices, or 0 if there is a long-axis view.
    """

    pose: np.ndarray
    sees_rv: bool
    is_sure: bool
    is_slice: np.ndarray
    is_telling: np.ndarray
    gap_mm: float


def find_layout(planes: Sequence[Plane], contours: Contours, like: Layout | None) -> Layout:
    """`like` is that of another frame of the cine, whose axes are kept."""
    cavities = [p.points_mm(np.array(np.nonzero(p.labels == LV_CAVITY))) for p in planes]
    areas = np.array([c.shape[1] * p.pixel_mm**2 for c, p in zip(cavities, planes, strict=True)])
    if not areas.any():
        raise CardioError("No plane has an LV cavity; check the labels.")
    centres = np.array([c.mean(1) if c.size else np.zeros(3) for c in cavities])
    origin = areas @ centres / areas.sum()
    normals = np.array([plane.normal for plane in planes])
    z, is_sure = (like.pose[:3, 2], True) if like else _long_axis(planes, contours, normals, areas)

    toward_rv = contours.points_mm[:, contours.touches_rv & ~contours.is_open] - origin[:, None]
    across = toward_rv.sum(1) - z * (z @ toward_rv.sum(1))
    sees_rv = bool(toward_rv.shape[1] > 4 and np.linalg.norm(across) > 5 * toward_rv.shape[1])
    if like:
        across, sees_rv = like.pose[:3, 0], sees_rv and like.sees_rv
    elif not sees_rv:
        steps = planes[int(areas.argmax())].steps_mm.T
        across = max((step - z * (z @ step) for step in steps), key=lambda s: round(s @ s, 3))
    pose = np.eye(4)
    pose[:3] = np.column_stack([unit(across), np.cross(z, unit(across)), z, origin])

    is_slice = np.abs(normals @ z) > SHORT_AXIS
    is_seen = np.bincount(contours.plane, minlength=len(planes)) > 0
    heights = np.einsum("ij,ij->i", [p.origin_mm - origin for p in planes], normals)
    heights = heights * np.sign(normals @ z)
    seen = np.sort(heights[is_slice & is_seen])
    # An empty slice between labelled ones, or an empty view, was left out by its observer.
    is_beyond = is_slice & ((heights < seen.min(initial=0)) | (heights > seen.max(initial=0)))
    gap_mm = 0.0 if (is_seen & ~is_slice).any() else float(np.ptp(seen) / max(len(seen) - 1, 1))
    return Layout(pose, sees_rv, is_sure, is_slice, is_seen | is_beyond, gap_mm)


def _long_axis(
    planes: Sequence[Plane], contours: Contours, normals: np.ndarray, areas: np.ndarray
) -> tuple[np.ndarray, bool]:
    """(3,) from apex to base, and whether the two ends are clearly told apart."""
    own_axes = np.array([_axis_in_plane(contours, index) for index in range(len(planes))])
    lengths = np.linalg.norm(own_axes, axis=1)
    is_parallel = (np.abs(normals @ normals.T) > PARALLEL) & (areas > 0)
    stack = is_parallel[is_parallel.sum(1).argmax()]
    is_open = np.bincount(contours.plane, contours.is_open, len(planes)) > 2
    if stack.sum() >= 3 and is_open[stack].mean() < 0.7:
        normal = normals[stack][0]
        vote = (own_axes @ normal)[is_open & ~stack].sum()
        if abs(vote) > 20:
            return normal * np.sign(vote), True
        vote = _base_vote(contours, normal, np.abs(normals @ normal) > PARALLEL)
        return np.copysign(1, vote) * normal, abs(vote) > SURE_VOTE
    if not lengths.any():
        raise CardioError(
            "One or two short-axis slices don't tell where a ventricle ends; "
            "give three or more, or add a long-axis view."
        )
    longest = own_axes[(lengths * (1 + is_open)).argmax()]
    agrees = own_axes @ longest > SHORT_AXIS * lengths * np.linalg.norm(longest)
    return unit(lengths[agrees] @ own_axes[agrees]), bool(is_open[agrees].any())


def _base_vote(contours: Contours, normal: np.ndarray, in_stack: np.ndarray) -> float:
    """Positive if `normal` points to the end that is wider and more open."""
    slices = []
    for index in np.intersect1d(np.flatnonzero(in_stack), contours.plane):
        here = (contours.plane == index) & (contours.surface == OUTER)
        points = contours.points_mm[:, here]
        # By its width, not its area, so that a crescent of basal wall counts in full.
        width = np.linalg.eigvalsh(np.cov(points, ddof=0))[-1]
        slices.append((normal @ points[:, 0], width, contours.is_open[here].mean()))
    heights, widths, openness = np.transpose(slices)
    widths, heights = widths / widths.max(), heights - heights.mean()
    # A thin apical wall may have gaps too, but the slice is small.
    votes = widths + OPENING_VOTE * np.minimum(openness, 0.3) * np.sqrt(widths)
    return float(votes @ heights / np.abs(heights).sum())


def _axis_in_plane(contours: Contours, index: int) -> np.ndarray:
    """(3,) from the apex to the base of a long-axis view. Zero for a round, closed outline."""
    here = contours.plane == index
    outer = contours.points_mm[:, here & (contours.surface == OUTER)]
    cavity = here & (contours.surface == CAVITY)
    if cavity.sum() < 8:
        return np.zeros(3)
    centre = outer.mean(1, keepdims=True)
    opening = contours.points_mm[:, cavity & contours.is_open]
    if opening.shape[1] > OPEN_SHARE * cavity.sum():
        valve = np.median(opening, axis=1, keepdims=True)
        distances = np.linalg.norm(outer - valve, axis=0)
        apex = outer[:, distances > 0.93 * distances.max()].mean(1, keepdims=True)
        return unit(centre - apex)[:, 0] * distances.max()
    variances, axes = np.linalg.eigh(np.cov(outer))
    if variances[2] < ELONGATION**2 * variances[1]:
        return np.zeros(3)
    along, across = axes[:, :0:-1].T @ (outer - centre)
    return axes[:, 2] * np.ptp(along) * np.sign(along @ across**2)
