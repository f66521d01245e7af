"""Where a ventricle meets its atrium in a labelled view."""

import numpy as np
from scipy import ndimage

from tf_cardio.imaging.labels import LEFT_ATRIUM, LV_CAVITY, RIGHT_ATRIUM, RV_CAVITY

# Each ventricle, and its atrium.
VALVES = ((LV_CAVITY, LEFT_ATRIUM), (RV_CAVITY, RIGHT_ATRIUM))


def valve_ends(labels: np.ndarray, ventricle: int, atrium: int) -> np.ndarray | None:
    """(2, 2), the pixel indices of each end of the border between two labels of an image (x, y).

    The ends lie on the straight line that fits the border best. None if the two don't meet.
    """
    first, second = labels == ventricle, labels == atrium
    border = first & ndimage.maximum_filter(second, 3) | second & ndimage.maximum_filter(first, 3)
    if len(points := np.argwhere(border)) < 6:
        return None
    centre = points.mean(0)
    along = np.linalg.eigh(np.cov(points.T))[1][:, -1]
    places = (points - centre) @ along
    return centre + np.outer([places.min(), places.max()], along)


def with_straight_valves(labels: np.ndarray) -> np.ndarray:
    """Parts each ventricle of an image (x, y) from its atrium by a straight line, as readers do."""
    labels = labels.copy()
    for ventricle, atrium in VALVES:
        if (ends := valve_ends(labels, ventricle, atrium)) is None:
            continue
        pixels = np.argwhere((labels == ventricle) | (labels == atrium))
        offsets, width = pixels - ends.mean(0), ends[1] - ends[0]
        heights = offsets @ (width[::-1] * (1, -1))
        heights *= np.sign(heights[labels[tuple(pixels.T)] == atrium].mean())
        is_near = np.linalg.norm(offsets, axis=1) <= np.linalg.norm(width) / 2
        labels[tuple(pixels[is_near].T)] = np.where(heights[is_near] > 0, atrium, ventricle)
    return labels
