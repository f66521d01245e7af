"""NIfTI in and out."""

from pathlib import Path

import nibabel as nib
import numpy as np

from tf_cardio import files
from tf_cardio.errors import CardioError
from tf_cardio.imaging.volume import Volume


def read_nifti(path: Path) -> Volume:
    """Reads a 3D or 4D file in its stored axis order, with an affine in millimetres."""
    try:
        image = nib.Nifti1Image.from_image(nib.load(path))
        array = np.asanyarray(image.dataobj)
    except Exception as error:
        raise CardioError(f"{path} is damaged ({error}); copy or download it again.") from error
    affine = image.affine.copy()
    lengths = np.linalg.norm(affine[:3, :3], axis=0)
    if np.allclose(lengths, 1):
        affine[:3, :3] *= image.header.get_zooms()[:3]
    return Volume(array[..., 0] if array.shape[3:] == (1,) else array, affine)


def write_nifti(path: Path, volume: Volume) -> None:
    with files.replacing(path) as temporary:
        nib.save(nib.Nifti1Image(volume.array, volume.affine), temporary)
