"""Which part of a stack or a view to show, which way up, and how bright."""

import dataclasses
import math

import numpy as np

from tf_cardio.imaging.volume import Volume
from tf_cardio.measuring.segments import Orientation
from tf_cardio.measuring.stack_profile import StackProfile, heart_box

_MOST_SLICES = 24
_MARGIN = 1.2
# An RV that the labels miss must still be in the picture.
_LEAST_SIDE_MM = 130.0
_MOST_PIXELS_ACROSS = 320
# For each label, where there is no scan to draw on.
_GREYS = np.array([0, 200, 70, 140, 170, 110], np.uint8)


@dataclasses.dataclass(frozen=True)
class StackView:
    """A square around the heart, with the septum on the left and the anterior wall on top, as in
    the 17-segment plot, if they are known.

    Attributes:
        box: The pixels that hold the square, at any angle.
        to_view: (3, 3), from (x, y) in `box`, at the pixels' corners, to mm right of and below the
            square's middle.
    """

    box: tuple[slice, slice]
    to_view: np.ndarray
    side_mm: float

    @classmethod
    def around(
        cls, labels: Volume, orientation: Orientation | None, least_side_mm: float = _LEAST_SIDE_MM
    ) -> "StackView":
        """For labels (x, y, slices, frames)."""
        x, y = heart_box(labels.array)
        pixel_mm = labels.spacing_mm[:2]
        footprint = np.argwhere(labels.array[x, y].max(axis=(2, 3))) + np.array([x.start, y.start])
        axes = -np.array([orientation.septum, orientation.anterior]) if orientation else np.eye(2)
        in_view = (footprint + 0.5) * pixel_mm @ axes.T
        side_mm = max(float(np.ptp(in_view, axis=0).max()) * _MARGIN, least_side_mm)
        centre_mm = (in_view.min(axis=0) + in_view.max(axis=0)) / 2 @ axes

        reach = side_mm / math.sqrt(2) / pixel_mm + 2
        start = np.maximum(centre_mm / pixel_mm - reach, 0).astype(int)
        stop = (centre_mm / pixel_mm + reach).astype(int)
        to_view = np.eye(3)
        to_view[:2] = np.column_stack([axes * pixel_mm, axes @ (start * pixel_mm - centre_mm)])
        return cls((slice(start[0], stop[0]), slice(start[1], stop[1])), to_view, side_mm)

    def shown(self, labels: Volume, scan: Volume | None) -> tuple[np.ndarray, ...]:
        """Grey values and labels, uint8 (slices, frames, rows, columns), and their `to_view`."""
        inside = labels.array[*self.box]
        grey = self._grey(scan) if scan else _GREYS[inside]
        step = -(-max(inside.shape[:2]) // _MOST_PIXELS_ACROSS)
        kept = slice(step // 2, None, step)
        images = (each[kept, kept].transpose(2, 3, 1, 0) for each in (grey, inside))
        return *images, self.to_view[:2] * [step, step, 1]

    def _grey(self, scan: Volume) -> np.ndarray:
        """uint8 (x, y, slices, frames) within `box`, with one window for all."""
        images = scan.array[*self.box]
        # The middle half is the heart, which fat at the edges must not darken.
        middle = tuple(slice(n // 4, n - n // 4, 3) for n in images.shape[:2])
        low, high = np.percentile(images[*middle, :, :: images.shape[3] // 3 or 1], [0.5, 99.8])
        grey = np.empty(images.shape, np.uint8, "F")
        for frame in range(images.shape[3]):
            shifted = images[..., frame] - np.float32(low)
            grey[..., frame] = (shifted * np.float32(255 / (high - low or 1))).clip(0, 255)
        return grey


def listed_slices(profile: StackProfile) -> np.ndarray:
    """Counted from the base, with a slice to spare at each end, where a miss would show."""
    area = (profile.lv_mm2 + profile.rv_mm2)[profile.base_to_apex].sum(axis=1)
    seen = np.flatnonzero(area)
    first, last = max(seen[0] - 1, 0), min(seen[-1] + 1, len(area) - 1)
    return np.linspace(first, last, min(last - first + 1, _MOST_SLICES)).round().astype(int)
