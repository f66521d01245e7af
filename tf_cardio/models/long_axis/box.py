"""The square around the heart that the network sees, with the apex at the top."""

from typing import NamedTuple

import numpy as np

from tf_cardio.imaging.labels import RIGHT_ATRIUM
from tf_cardio.imaging.resampling import centred_grid, rotation_2d, transform

SIZE = 160
# For a heart of the usual length. Others are scaled to it.
PIXEL_MM = 1.25
# From the mitral valve to the apex of the cavity, and to the middle of the box.
LV_PIXELS, VALVE_ROWS = 68, 14
# The network also knows the aorta, so as not to take it for an atrium.
AORTA = RIGHT_ATRIUM + 1
LABEL_COUNT = AORTA + 1
# Training views are kept upright in a larger square, with room to turn and shift the box.
SCENE_SIZE = 192


class Box(NamedTuple):
    """
    Attributes:
        centre: (2,) in the image's pixels.
        steps: (2, 2), whose columns go from one pixel of the box to the next, in those pixels.
    """

    centre: np.ndarray
    steps: np.ndarray

    @classmethod
    def along(cls, centre: np.ndarray, to_base: np.ndarray, zoom: float) -> "Box":
        """With its rows running along `to_base` (2,), each `zoom` pixels from the last."""
        return cls(centre, zoom * rotation_2d(np.arctan2(to_base[1], to_base[0])))

    def positions(self, size: int = SIZE) -> np.ndarray:
        """(2, size, size), where its pixels lie in the image."""
        return transform(self.steps, centred_grid((size, size)), self.centre)

    def places(self, pixels: np.ndarray, size: int = SIZE) -> np.ndarray:
        """Where the image's `pixels` (2, h, w) lie in the box."""
        inverse = np.linalg.inv(self.steps)
        return transform(inverse, pixels, (size - 1) / 2 - inverse @ self.centre)
