"""A long-axis view's scan or labels as (x, y, 1, frames), however its file has them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy import ndimage

from tf_cardio.core.errors import CardioError, Flag
from tf_cardio.imaging import axes, label_meaning
from tf_cardio.imaging.labels import LEFT_ATRIUM, LV_CAVITY, MYOCARDIUM, RIGHT_ATRIUM, RV_CAVITY
from tf_cardio.imaging.volume import Volume
from tf_cardio.imaging.voxel_grid import axis_as_frames, with_frames
from tf_cardio.io import nifti

LABEL_VALUES = {
    "lv": LV_CAVITY,
    "wall": MYOCARDIUM,
    "rv": RV_CAVITY,
    "la": LEFT_ATRIUM,
    "ra": RIGHT_ATRIUM,
}
# Some label maps leave a gap, or a thin wall, between a ventricle and its atrium.
WIDEST_GAP_MM = 8.0


def place_of(path: Path) -> Volume:
    """A blank (x, y, 1, 1) that lies where the file's first image does."""
    image = nifti.open_image(path)
    blank = np.broadcast_to(False, (*(*image.shape, 1)[:3], 1))
    view = axes.slices_last(Volume(blank, nifti.affine_mm(image)))
    return view.with_array(view.array[:, :, :1])


def unusable(title: str) -> Flag:
    return Flag("view_unusable", f"{title} can't be read as one long-axis view, and is left out.")


def as_view(volume: Volume, name: str) -> Volume:
    """Several images along a spatial axis are taken for frames."""
    view = axes.slices_last(with_frames(volume))
    if min(view.array.shape[2:]) > 1:
        raise CardioError(f"{name} has several slices; save a view as (x, y, 1, frames).")
    return axis_as_frames(view, 2) if view.array.shape[2] > 1 else view


def in_own_values(labels: Volume, name: str) -> Volume:
    """For a file of ours that an editor may have saved as another type."""
    array = np.rint(labels.array) if labels.array.dtype.kind == "f" else labels.array
    if not 0 <= array.min() <= array.max() <= RIGHT_ATRIUM:
        raise CardioError(
            f"{name} has values outside 0 to {RIGHT_ATRIUM}; save it with the values that it had, "
            "or move it away to have the view labelled again."
        )
    return labels.with_array(array.astype(np.uint8, copy=False))


def renumber(view: Volume, name: str, meanings: Mapping[int, int]) -> Volume:
    """Anyone's labels in the package's values. An atrium is what lies at its ventricle's base.

    Args:
        meanings: From the ventricles' stored values to labels; if empty, the anatomy tells them.
    """
    found = label_meaning.indexed(view.array, name)
    if found is None:
        raise label_meaning.not_labels(name)
    values, indices = found
    image = indices[:, :, 0, np.count_nonzero(indices, axis=(0, 1, 2)).argmax()]
    table = np.array([meanings.get(value, 0) for value in values], np.uint8)
    if not meanings and image.any():
        for index, label in label_meaning.identify(image[None], name).items():
            table[index] = label
    table[table > RV_CAVITY] = 0
    if not (table[image] == LV_CAVITY).any():
        raise label_meaning.no_cavity(name)
    ventricle = np.isin(table[image], (LV_CAVITY, MYOCARDIUM))
    for cavity, atrium in ((LV_CAVITY, LEFT_ATRIUM), (RV_CAVITY, RIGHT_ATRIUM)):
        if cavity in table[image]:
            gap_mm = ndimage.distance_transform_edt(table[image] != cavity, view.spacing_mm[:2])
            beside = [
                index
                for index in np.unique(image[gap_mm < WIDEST_GAP_MM])
                if index
                and not table[index]
                and not label_meaning.lies_within(image[None] == index, ventricle[None])
            ]
            # The aorta or the other atrium may be as near, but along a shorter line.
            border = np.bincount(image[gap_mm < WIDEST_GAP_MM])
            if beside:
                table[max(beside, key=lambda i: (values[i] == atrium, border[i]))] = atrium
    return view.with_array(table[indices])
