"""The one type for scans and label maps."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Volume:
    """An array placed in patient space.

    Attributes:
        array: (x, y, z) or, for a cine, (x, y, z, frames).
        affine: (4, 4), from voxel indices to RAS+ millimetres.
    """

    array: np.ndarray
    affine: np.ndarray

    @property
    def spacing_mm(self) -> np.ndarray:
        """(3,) distance between neighbouring voxels along each axis."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_ml(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3]))) / 1000

    def with_array(self, array: np.ndarray) -> "Volume":
        return dataclasses.replace(self, array=array)
