"""The right ventricle on the left ventricle's rays.

It wraps around the septum, so a ray from the LV's cavity crosses it once. Its maps are
(3, ROWS, COLUMNS) in mm: where each ray enters it, where it leaves it, and `rim`, which is positive
on the rays that meet it at all and passes smoothly through 0 at its edge.
"""

import numpy as np
from scipy import ndimage

from tf_cardio.imaging import rays
from tf_cardio.imaging.distance import signed_distance_mm
from tf_cardio.imaging.labels import RV_CAVITY
from tf_cardio.imaging.volume import Volume

# The network looks at each ray in steps, from the LV's outer surface outward.
STEP_MM = 4.0
DEPTHS_MM = STEP_MM * np.arange(20, dtype=np.float32)
# The columns that it looks at, on either side of x.
SIDE = np.cos(rays.AZIMUTH) > -0.4
_VOXEL_MM = 2.0
_FAR_MM = 10.0


def steps_mm(outer_mm: np.ndarray) -> np.ndarray:
    """(3, ROWS, SIDE, depths), the points that are looked at beyond radii (ROWS, COLUMNS)."""
    return rays.DIRECTIONS[:, :, SIDE, None] * (outer_mm[:, SIDE, None] + DEPTHS_MM)


def on_all_rays(values: np.ndarray) -> np.ndarray:
    """(ROWS, SIDE, k) to (ROWS, COLUMNS, k), with zeros on the far side."""
    whole = np.zeros((rays.ROWS, rays.COLUMNS, values.shape[-1]), values.dtype)
    whole[:, SIDE] = values
    return whole


def outside_mm(distance_mm: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """Negative in the RV, for points on rays with these (3, ...) maps."""
    near, far, rim = maps
    return np.maximum(np.maximum(near - distance_mm, distance_mm - far), -2 * rim)


def closed_up(gap_mm: np.ndarray, touching_mm: float) -> np.ndarray:
    """The gap between wall and RV, with none left below `touching_mm`, and all from twice that."""
    return gap_mm - touching_mm * (2 - gap_mm / touching_mm).clip(0, 1)


def maps_of(labels: Volume, pose: np.ndarray, smoothing_mm: float) -> np.ndarray:
    """Of a 3D label map, about the rigid `pose` (4, 4), smoothed along the map's third axis."""
    mask = labels.array == RV_CAVITY
    if not mask.any():
        return np.full((3, rays.ROWS, rays.COLUMNS), -_FAR_MM, np.float32)
    (box,) = ndimage.find_objects(mask.view(np.uint8))
    margin = np.ceil(_FAR_MM / labels.spacing_mm).astype(int)
    affine = np.linalg.inv(pose) @ labels.affine
    affine[:3, 3] += affine[:3, :3] @ ([side.start for side in box] - margin)
    depth = _FAR_MM - signed_distance_mm(
        np.pad(mask[box], np.c_[margin, margin]), labels.spacing_mm
    )
    sigmas = np.array([1, 1, smoothing_mm]) / labels.spacing_mm
    field = Volume(ndimage.gaussian_filter(depth.clip(0), sigmas), affine)
    along = np.arange(0, 1.25 * rays.LONGEST_MM, _VOXEL_MM, dtype=np.float32)
    depth = field.at(rays.DIRECTIONS[..., None] * along, order=1) - _FAR_MM
    inside, rim = (0.5 + depth / _VOXEL_MM).clip(0, 1), depth.max(-1)
    # A ray that misses takes the place where it comes nearest, so that the maps are continuous.
    weights = inside + 1e-3 * np.exp(depth - rim[..., None])
    middle, half = weights @ along / weights.sum(-1), inside.sum(-1) * _VOXEL_MM / 2
    is_lost = rim < 1 - _FAR_MM
    nearest = ndimage.distance_transform_edt(is_lost, return_distances=False, return_indices=True)
    middle = middle[tuple(nearest)]
    return np.stack([middle - half, middle + half, rim], dtype=np.float32)
