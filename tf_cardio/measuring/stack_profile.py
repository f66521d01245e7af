"""The size and place of each structure in every slice and frame of a short-axis label stack."""

import dataclasses

import numpy as np

from tf_cardio.imaging import axes
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.imaging.volume import Volume

# A basal slice is open at the outflow tract, so a ring need not be whole.
_RINGED_FRACTION = 0.75


@dataclasses.dataclass(frozen=True)
class StackProfile:
    """Arrays are (slices, frames) unless stated, with the slices in their stored order.

    Attributes:
        enclosure: the fraction of the LV cavity's outline that touches wall; 0 without a cavity.
        centre_mm: (slices, frames, 2) in-plane centre of cavity and wall; NaN without either.
        slice_spacing_mm: measured along the slices' normal.
        step_mm: (3,) from one slice to the next, in RAS+.
    """

    cavity_mm2: np.ndarray
    wall_mm2: np.ndarray
    rv_mm2: np.ndarray
    enclosure: np.ndarray
    centre_mm: np.ndarray
    slice_spacing_mm: float
    step_mm: np.ndarray

    @property
    def is_single_slice(self) -> bool:
        return len(self.cavity_mm2) == 1

    @property
    def lv_mm2(self) -> np.ndarray:
        """The area inside the epicardium."""
        return self.cavity_mm2 + self.wall_mm2

    @property
    def is_ringed(self) -> np.ndarray:
        return self.enclosure >= _RINGED_FRACTION

    @property
    def shows_heart(self) -> np.ndarray:
        """(frames,) whether wall surrounds most of the frame's cavity."""
        return 2 * (self.cavity_mm2 * self.is_ringed).sum(axis=0) > self.cavity_mm2.sum(axis=0)

    @property
    def ed_frame(self) -> int:
        """The frame with the largest cavity, among those that show a heart."""
        return int(np.where(self.shows_heart, self.cavity_mm2.sum(axis=0), -1).argmax())

    @property
    def es_frame(self) -> int:
        """The frame with the smallest cavity, among those that show a heart."""
        return int(np.where(self.shows_heart, self.cavity_mm2.sum(axis=0), np.inf).argmin())

    @property
    def base_to_apex(self) -> np.ndarray:
        """Every slice index, starting from the end at which the ventricles are wider."""
        return axes.base_to_apex((self.lv_mm2 + self.rv_mm2).max(axis=1), self.step_mm)

    def lv_slices(self, frame: int) -> np.ndarray:
        """The indices from the LV's most basal slice to its most apical, gaps included."""
        order = self.base_to_apex
        seen = np.flatnonzero(self.lv_mm2[order, frame])
        return order[seen[0] : seen[-1] + 1]

    def volume_ml(self, area_mm2: np.ndarray) -> np.ndarray:
        """(frames,) summation of discs over (slices, frames) areas."""
        return area_mm2.sum(axis=0) * self.slice_spacing_mm / 1000


def profile_stack(labels: Volume) -> StackProfile:
    """Profiles (x, y, slices, frames) labels."""
    box = heart_box(labels.array)
    # Contiguous slices make the counts below several times faster.
    array = np.ascontiguousarray(labels.array[box].transpose(2, 3, 0, 1))
    cavity, wall = array == LV_CAVITY, array == MYOCARDIUM
    pixel_mm2 = float(np.linalg.norm(np.cross(labels.affine[:3, 0], labels.affine[:3, 1])))
    corner = np.array([box[0].start, box[1].start])
    return StackProfile(
        cavity_mm2=_count(cavity) * pixel_mm2,
        wall_mm2=_count(wall) * pixel_mm2,
        rv_mm2=_count(array == RV_CAVITY) * pixel_mm2,
        enclosure=_enclosure(cavity, wall),
        centre_mm=(corner + _centre(cavity | wall)) * labels.spacing_mm[:2],
        slice_spacing_mm=labels.voxel_ml * 1000 / pixel_mm2,
        step_mm=labels.affine[:3, 2],
    )


def heart_box(labels: np.ndarray) -> tuple[slice, slice]:
    """The x and y ranges that hold every label of (x, y, ...) labels; one pixel if it has none."""
    footprint = labels.max(axis=tuple(range(2, labels.ndim)))
    x, y = np.nonzero(footprint) if footprint.any() else (np.zeros(1, int),) * 2
    return slice(x.min(), x.max() + 1), slice(y.min(), y.max() + 1)


def _count(masks: np.ndarray) -> np.ndarray:
    """(slices, frames) pixels in (slices, frames, x, y) masks."""
    return np.array([[np.count_nonzero(mask) for mask in frames] for frames in masks])


def _centre(masks: np.ndarray) -> np.ndarray:
    along_x, along_y = masks.sum(axis=3, dtype=np.uint16), masks.sum(axis=2, dtype=np.uint16)
    moments = [counts @ np.arange(counts.shape[-1]) for counts in (along_x, along_y)]
    with np.errstate(invalid="ignore"):
        return np.stack(moments, axis=-1) / along_x.sum(axis=-1, keepdims=True)


def _enclosure(cavity: np.ndarray, wall: np.ndarray) -> np.ndarray:
    outline = 4 * _count(cavity)
    walled = np.zeros_like(outline)
    for near, far in (np.s_[..., 1:, :], np.s_[..., :-1, :]), (np.s_[..., 1:], np.s_[..., :-1]):
        outline -= 2 * _count(cavity[near] & cavity[far])
        walled += _count(cavity[near] & wall[far]) + _count(wall[near] & cavity[far])
    return walled / np.maximum(outline, 1)
