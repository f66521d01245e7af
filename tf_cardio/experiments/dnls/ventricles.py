"""The paper's one region of cavities as an LV and an RV, which `segment` needs apart."""

import numpy as np
from scipy import ndimage

from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.models.segmenter.pieces import IN_PLANE


def split_ventricles(cavities: np.ndarray, wall: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """Labels for one frame (slices, H, W) of a model that gives both cavities one region.

    The LV is the cavity whose wall is thickest, followed along its axis. The RV's free wall,
    real or made by the level set, becomes background so that it doesn't count as LV mass.
    """
    labels = np.where(cavities, RV_CAVITY, 0).astype(np.uint8)
    pieces, count = ndimage.label(cavities, IN_PLANE)
    rim = cavities & ~ndimage.binary_erosion(cavities, IN_PLANE)
    wall_nearby = ndimage.uniform_filter(wall.astype(np.float32), (1, 15, 15))[rim]
    enclosure = np.bincount(pieces[rim], wall_nearby, count + 1) / np.bincount(
        pieces[rim], minlength=count + 1
    ).clip(1)
    scores = enclosure[pieces]
    votes = (scores * (scores == scores.max((1, 2), keepdims=True))).sum(0)
    axis = votes >= 0.7 * votes.max()
    for index, slice_pieces in enumerate(pieces):
        if not len(overlap := np.bincount(slice_pieces[axis])[1:]):
            continue
        lv = slice_pieces == 1 + overlap.argmax()
        distance_mm = ndimage.distance_transform_edt(~lv, pixel_mm)
        outline = wall[index] & ~ndimage.binary_erosion(wall[index] | lv)
        # The outline's nearest third belongs to the LV even when the RV has a wall.
        thickness_mm = np.percentile(distance_mm[outline], 30) if outline.any() else 0
        labels[index][wall[index] & (distance_mm <= 1.6 * thickness_mm)] = MYOCARDIUM
        labels[index][lv] = LV_CAVITY
    return labels
