"""How far a view's LV lies from the stack's, along the lines where the two cross."""

import numpy as np

from tf_cardio.imaging.distance import signed_distance_mm
from tf_cardio.imaging.labels import LV_CAVITY
from tf_cardio.imaging.volume import Volume
from tf_cardio.models.long_axis.stack_axis import lv_mask, lv_slices

# Breath-holds commonly differ by 2 or 3 mm.
MOST_DISAGREEMENT_MM = 5.0
_MOST_FRAMES = 6
_STEP_MM = 0.5


def disagreement_mm(view: Volume, stack: Volume) -> float:
    """The root mean square distance from the stack's LV borders to the view's.

    It is the median over frames spread through the beat, and infinite where the two share no LV.

    Args:
        view: Labels (x, y, 1, frames).
        stack: Labels (x, y, slices, frames), of the same frames.
    """
    count = stack.array.shape[3]
    frames = np.linspace(0, count, min(count, _MOST_FRAMES), endpoint=False).astype(int)
    pairs = ([v.with_array(v.array[..., frame]) for v in (view, stack)] for frame in frames)
    return float(np.median([_frame_mm(*pair) for pair in pairs]))


def _frame_mm(view: Volume, stack: Volume) -> float:
    to_stack = np.linalg.inv(stack.affine) @ view.affine
    # The basal slice is left out, since that is what the views are there to settle.
    lines = [_crossing(view, to_stack[2], index) for index in lv_slices(stack)[1:]]
    seen = [stack.at(view.affine[:3, :2] @ line + view.affine[:3, 3:]) for line in lines]
    distances_mm = []
    for region in (lv_mask, lambda labels: labels == LV_CAVITY):
        if not (mask := region(view.array[:, :, 0])).any():
            return np.inf
        field = Volume(signed_distance_mm(mask, view.spacing_mm[:2])[..., None], np.eye(4))
        for line, labels in zip(lines, seen, strict=True):
            if len(inside := np.flatnonzero(region(labels))):
                ends = np.pad(line[:, inside[[0, -1]]], ((0, 1), (0, 0)))
                distances_mm += list(field.at(ends, order=1))
    return float(np.sqrt(np.mean(np.square(distances_mm)))) if distances_mm else np.inf


def _crossing(view: Volume, to_slice: np.ndarray, index: int) -> np.ndarray:
    """(2, n), the view's pixel indices along a slice. `to_slice` (4,) gives a voxel's slice."""
    slope, shape = to_slice[:2], np.array(view.array.shape[:2])
    if np.linalg.norm(slope) < 1e-6:
        return np.zeros((2, 0))
    centre = shape / 2 + slope * (index - to_slice[3] - slope @ shape / 2) / (slope @ slope)
    along = slope[::-1] * (1, -1) / np.linalg.norm(slope)
    reach = np.linalg.norm(shape) / 2
    line = centre + np.outer(np.arange(-reach, reach, _STEP_MM / view.spacing_mm[0]), along)
    return line[((line >= 0) & (line <= shape - 1)).all(1)].T
