"""Which view a plane is: by where it cuts the stack's heart, or else by the chambers in it."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from tf_cardio.imaging.labels import BACKGROUND, LEFT_ATRIUM, LV_CAVITY, RIGHT_ATRIUM, RV_CAVITY
from tf_cardio.imaging.plane import unit
from tf_cardio.imaging.volume import Volume
from tf_cardio.models.long_axis.stack_axis import StackAxis, fullest_frame, stack_axis
from tf_cardio.models.long_axis.valves import valve_ends

# About the LV's axis, from the middle of the RV toward the anterior wall, as in whole hearts.
USUAL_DEGREES = {"2ch": 95, "3ch": 38, "4ch": -12}
MOST_DEGREES = 40
# A long-axis view passes this near to the LV's axis, at the base and at the apex.
MOST_OFFSET_MM = 20
_DEGREES_PER_MM = 1.5
_REPEAT_DEGREES = 22
# The aortic valve leaves more of the cavity's rim bare than this.
_OUTFLOW_MM = 14


def name_views(planes: Sequence[Volume], stack: Volume) -> dict[str, int]:
    """The index of the plane that best fits each kind of view. Of repeats, the later one wins.

    Args:
        planes: (x, y, 1, ...). Only their places count.
        stack: Labels (x, y, slices, frames) in the same patient space.
    """
    if not planes or (axis := stack_axis(stack)) is None:
        return {}
    misfits = np.array([_misfits(plane, axis) for plane in planes])
    misfits -= 0.1 * np.arange(len(planes))[:, None]
    named: dict[str, int] = {}
    # The best fits choose first. A plane that lies by one already named is a repeat of it.
    for index, kind in sorted(np.argwhere(np.isfinite(misfits)), key=lambda at: misfits[tuple(at)]):
        cosines = [abs(_normal(planes[index]) @ _normal(planes[i])) for i in named.values()]
        if max(cosines, default=0) < np.cos(np.radians(_REPEAT_DEGREES)):
            named.setdefault(list(USUAL_DEGREES)[kind], int(index))
    return dict(sorted(named.items()))


def degrees_from_rv(plane: Volume, axis: StackAxis) -> float:
    """The plane's turn about the LV's axis, as in `USUAL_DEGREES`."""
    along = np.cross(_normal(plane), axis.to_base)
    turn = np.arctan2(along @ np.cross(axis.to_base, axis.to_rv), along @ axis.to_rv)
    return float((np.degrees(turn) + 45) % 180 - 45)


def _normal(plane: Volume) -> np.ndarray:
    return unit(np.cross(*plane.affine[:3, :2].T))


def _misfits(plane: Volume, axis: StackAxis) -> np.ndarray:
    """In degrees, for each kind of view; infinite for a kind that it can't be."""
    ends_mm = np.array([axis.apex_mm, axis.base_mm]) - plane.affine[:3, 3]
    offset_mm = np.abs(ends_mm @ _normal(plane)).max()
    middle = np.linalg.pinv(plane.affine[:3, :2]) @ ends_mm.mean(0)
    is_in_field = np.all((middle > 0) & (middle < plane.array.shape[:2]))
    turns = np.abs(
        (degrees_from_rv(plane, axis) - np.array([*USUAL_DEGREES.values()]) + 90) % 180 - 90
    )
    is_along = abs(_normal(plane) @ axis.to_base) < 0.5
    fits = (turns <= MOST_DEGREES) & (offset_mm <= MOST_OFFSET_MM) & is_in_field & is_along
    return np.where(fits, turns + _DEGREES_PER_MM * offset_mm, np.inf)


def name_from_labels(labels: Volume) -> str | None:
    """Of (x, y, 1, frames). None if the LV meets no left atrium."""
    image = fullest_frame(labels).array[:, :, 0]
    if valve_ends(image, LV_CAVITY, LEFT_ATRIUM) is None:
        return None
    cavity = image == LV_CAVITY
    # Over all frames, since the atrium is smallest, and most easily missed, in that one.
    lv_pixels = np.count_nonzero(labels.array == LV_CAVITY)
    rv, atrium = (np.sum(labels.array == k) / lv_pixels for k in (RV_CAVITY, RIGHT_ATRIUM))
    bare = cavity & ndimage.binary_dilation(image == BACKGROUND)
    has_outflow = bare.sum() * labels.spacing_mm[:2].mean() > _OUTFLOW_MM
    if rv > 0.05 and atrium > (0.2 if has_outflow else 0.08):
        return "4ch"
    return "3ch" if rv > (0.03 if has_outflow else 0.2) else "2ch"
