"""Signed distances."""

import numpy as np
from scipy import ndimage


def signed_distance_mm(mask: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """float32 distance to the outline of a 2D or 3D mask that is not empty, negative inside.

    Whatever lies beyond the array is outside.
    """
    outside = ndimage.distance_transform_edt(~mask, spacing_mm)
    inside = ndimage.distance_transform_edt(np.pad(mask, 1), spacing_mm)[
        (slice(1, -1),) * mask.ndim
    ]
    # The outline runs between the centres of the voxels on its two sides.
    half = min(spacing_mm) / 2
    return np.where(mask, half - inside, outside - half).astype(np.float32)
