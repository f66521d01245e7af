"""What every long-axis view obeys, and the network's labels may not."""

import numpy as np
from scipy import ndimage

from tf_cardio.imaging.label_meaning import largest_piece
from tf_cardio.imaging.labels import (
    BACKGROUND,
    LEFT_ATRIUM,
    LV_CAVITY,
    MYOCARDIUM,
    RIGHT_ATRIUM,
    RV_CAVITY,
)
from tf_cardio.models.long_axis.box import AORTA
from tf_cardio.models.long_axis.valves import with_straight_valves

# The wall ends this many pixels short of a valve, or fewer.
_BARE_PIXELS = 6


def in_one_piece(labels: np.ndarray) -> np.ndarray:
    """An image (x, y) with each chamber whole, straight valves, and no gap in the LV's wall."""
    wall, tidy = labels == MYOCARDIUM, np.zeros(labels.shape, np.uint8)
    cavity = largest_piece(labels == LV_CAVITY)
    tidy[ndimage.binary_fill_holes(largest_piece(wall | cavity))] = MYOCARDIUM
    for label in (AORTA, RIGHT_ATRIUM, RV_CAVITY, LEFT_ATRIUM, LV_CAVITY):
        tidy[ndimage.binary_fill_holes(largest_piece(labels == label))] = label
    tidy = with_straight_valves(tidy)
    by_valve = ndimage.maximum_filter(np.isin(tidy, (LEFT_ATRIUM, AORTA)), 2 * _BARE_PIXELS + 1)
    rim = ndimage.binary_dilation(tidy == LV_CAVITY) & np.isin(tidy, (BACKGROUND, RV_CAVITY))
    tidy[rim & ~by_valve] = MYOCARDIUM
    return tidy
