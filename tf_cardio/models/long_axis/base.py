"""Which of a stack's basal slices are ventricle, by where the views show the valves."""

from collections.abc import Sequence

import numpy as np

from tf_cardio.imaging.labels import BACKGROUND, LV_CAVITY, RV_CAVITY
from tf_cardio.imaging.volume import Volume
from tf_cardio.models.long_axis.stack_axis import StackAxis, lv_mask, stack_axis
from tf_cardio.models.long_axis.valves import VALVES, valve_ends

# A slice this far beyond a valve is atrium. Nearer, it may still cut the valve, which is
# oblique, or another breath-hold could explain it.
BEYOND_MM = 4.0
# One this far short of the mitral valve is ventricle through all of its thickness.
WITHIN_MM = 8.0
# An RV whose centre is further from the tricuspid valve's may be the outflow tract.
_INFLOW_MM = 20.0


def settle_base(stack: Volume, views: Sequence[Volume]) -> Volume:
    """Drops the slices that lie beyond the valves, and fills in an LV slice that was missed.

    Slices are kept or dropped whole, as readers do. A missed one takes the next slice's outline.

    Args:
        stack: Labels (x, y, slices, frames).
        views: Labels (x, y, 1, frames) of the same frames, which agree with the stack.
    """
    if (axis := stack_axis(stack)) is None:
        return stack
    settled, middle_mm = stack.array.copy(order="K"), (axis.apex_mm + axis.base_mm) / 2
    for frame in range(settled.shape[3]):
        heart = stack.with_array(settled[..., frame])
        for chambers, settle in zip(VALVES, (_settle_lv, _settle_rv), strict=True):
            valve_mm = _valve_mm(views, frame, *chambers)
            # With a valve in its apical half, the stack or the view was read upside down.
            if valve_mm is not None and (valve_mm - middle_mm) @ axis.to_base > 0:
                settle(heart, axis, valve_mm)
    return stack.with_array(settled)


def _valve_mm(views: Sequence[Volume], frame: int, *chambers: int) -> np.ndarray | None:
    """(3,), the middle of the valve between two chambers, over the views that show it."""
    middles = [
        view.affine[:3, :2] @ ends.mean(0) + view.affine[:3, 3]
        for view in views
        if (ends := valve_ends(view.array[:, :, 0, frame], *chambers)) is not None
    ]
    return np.median(middles, 0) if middles else None


def _heights_mm(heart: Volume, axis: StackAxis, valve_mm: np.ndarray) -> np.ndarray:
    """(slices,), how far beyond the valve each slice lies."""
    to_slice = np.linalg.inv(heart.affine)[2]
    places = np.arange(heart.array.shape[2]) - to_slice @ (*valve_mm, 1)
    return places * np.sign(to_slice[:3] @ axis.to_base) / np.linalg.norm(to_slice[:3])


def _settle_lv(heart: Volume, axis: StackAxis, mitral_mm: np.ndarray) -> None:
    labels, heights_mm = heart.array, _heights_mm(heart, axis, mitral_mm)
    lv = lv_mask(labels)
    labels[lv & (heights_mm > BEYOND_MM)] = BACKGROUND
    within = [index for index in np.argsort(-heights_mm) if heights_mm[index] < -WITHIN_MM]
    if len(within) > 1 and not (labels[:, :, within[0]] == LV_CAVITY).any():
        missed, below = within[:2]
        np.copyto(labels[:, :, missed], labels[:, :, below], where=lv[:, :, below])


def _settle_rv(heart: Volume, axis: StackAxis, tricuspid_mm: np.ndarray) -> None:
    heights_mm = _heights_mm(heart, axis, tricuspid_mm)
    for index in np.flatnonzero(heights_mm > BEYOND_MM):
        if len(pixels := np.argwhere(heart.array[:, :, index] == RV_CAVITY)):
            offset_mm = heart.affine[:3] @ (*pixels.mean(0), index, 1) - tricuspid_mm
            if offset_mm @ offset_mm - heights_mm[index] ** 2 < _INFLOW_MM**2:
                heart.array[(*pixels.T, index)] = BACKGROUND
