"""The LV's long axis in a labelled short-axis stack, and the side on which its RV lies."""

from typing import NamedTuple

import numpy as np

from tf_cardio.imaging.axes import base_to_apex
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.imaging.plane import unit
from tf_cardio.imaging.volume import Volume

# The patient's right and front, for labels without an RV.
_USUAL_RV = np.array([1.0, 1.0, 0.1])


class StackAxis(NamedTuple):
    """Each is (3,), in patient space. The ends lie in the first and last slices with an LV."""

    apex_mm: np.ndarray
    base_mm: np.ndarray
    to_rv: np.ndarray

    @property
    def to_base(self) -> np.ndarray:
        return unit(self.base_mm - self.apex_mm)


def lv_mask(labels: np.ndarray) -> np.ndarray:
    return (labels == LV_CAVITY) | (labels == MYOCARDIUM)


def lv_slices(heart: Volume) -> np.ndarray:
    """The indices of the slices of labels (x, y, slices) that show the LV, from base to apex."""
    areas = lv_mask(heart.array).sum((0, 1))
    order = base_to_apex(areas, heart.affine[:3, 2])
    return order[areas[order] > 0]


def fullest_frame(labels: Volume) -> Volume:
    """Of (x, y, slices, frames), the frame with the largest LV cavity."""
    sizes = [np.count_nonzero(frame == LV_CAVITY) for frame in labels.array.T]
    return labels.with_array(labels.array[..., np.argmax(sizes)])


def stack_axis(stack: Volume) -> StackAxis | None:
    """Of labels (x, y, slices, frames). None if under three slices show the LV.

    It goes slice by slice, since `heart_pose` can be 30° out where slices are far apart.
    """
    heart = fullest_frame(stack)
    if len(slices := lv_slices(heart)) < 3:
        return None
    lv, places = lv_mask(heart.array), np.arange(heart.array.shape[2])
    centres_mm = [heart.points_mm(lv & (places == index)).mean(0) for index in slices]
    # The basal slice may hold only a crescent, and its RV runs into the outflow tract.
    weights = np.where(slices == slices[0], 0.3, 1)
    step_mm, first_mm = np.polyfit(slices, centres_mm, 1, w=weights)
    apex_mm, base_mm = first_mm + np.outer(slices[[-1, 0]], step_mm)
    is_middle = np.isin(places, slices[max(1, len(slices) // 4) :])
    rv_mm = heart.points_mm((heart.array == RV_CAVITY) & is_middle)
    to_rv, axis = rv_mm.mean(0) - base_mm if len(rv_mm) else _USUAL_RV, unit(step_mm)
    return StackAxis(apex_mm, base_mm, unit(to_rv - axis * (to_rv @ axis)))
