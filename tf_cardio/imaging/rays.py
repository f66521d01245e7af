"""A ventricle as distances along rays from a point in its cavity.

Radii are (2, ROWS, COLUMNS) in mm: where each ray leaves the cavity, and where it leaves the wall.
The two are equal in the valves' opening. Rows run from the base (+z) to the apex, columns about z.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage, spatial

from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM
from tf_cardio.imaging.volume import Volume

ROWS, COLUMNS = 64, 48
LONGEST_MM = 128.0
POLAR = ((np.arange(ROWS) + 0.5) * np.pi / ROWS).astype(np.float32)
AZIMUTH = (np.arange(COLUMNS) * 2 * np.pi / COLUMNS).astype(np.float32)
SOLID_ANGLE = (np.sin(POLAR)[:, None] * np.full(COLUMNS, 2 * np.pi**2 / ROWS / COLUMNS)).astype(
    np.float32
)


def directions(polar: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    """Unit vectors (3, len(polar), len(azimuth))."""
    across, along = np.sin(polar)[:, None], np.cos(polar)[:, None]
    return np.stack(np.broadcast_arrays(across * np.cos(azimuth), across * np.sin(azimuth), along))


DIRECTIONS = directions(POLAR, AZIMUTH)


def spherical(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points (3, ...) to their distance, polar angle and azimuth."""
    x, y, z = points
    across = x * x + y * y
    return np.sqrt(across + z * z), np.arctan2(np.sqrt(across), z), np.arctan2(y, x)


def corners(polar: np.ndarray, azimuth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The flat index in a `padded` map of each direction's first corner, and the two fractions."""
    row = polar * np.float32(ROWS / np.pi) + np.float32(0.5)
    column = azimuth * np.float32(COLUMNS / (2 * np.pi))
    top, left = np.floor(row), np.floor(column)
    index = top * (COLUMNS + 1) + np.where(left < 0, left + COLUMNS, left)
    return index.astype(np.intp), row - top, column - left


def padded(maps: np.ndarray) -> np.ndarray:
    """Maps (k, ROWS, COLUMNS), continued over the poles and around the axis: (k, flat)."""
    opposite = np.roll(maps[:, [0, -1]], COLUMNS // 2, axis=2)
    maps = np.concatenate([opposite[:, :1], maps, opposite[:, 1:]], axis=1)
    return np.concatenate([maps, maps[..., :1]], axis=2).reshape(len(maps), -1)


def look_up(maps: np.ndarray, polar: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    """Maps (k, ROWS, COLUMNS), interpolated in any directions: (k, ...)."""
    index, down, right = corners(polar, azimuth)
    flat = padded(maps)
    a, b, c, d = (flat[:, step:].take(index, axis=1) for step in (0, 1, COLUMNS + 1, COLUMNS + 2))
    a += right * (b - a)
    c += right * (d - c)
    return a + down * (c - a)


def enclosed_ml(radii: np.ndarray, total: Callable = np.sum) -> np.ndarray:
    """(..., ROWS, COLUMNS) to (...). For tensors, give their `total`."""
    return total(radii * radii * radii * SOLID_ANGLE, (-2, -1)) / 3000


def wall_dice(a: np.ndarray, b: np.ndarray) -> float:
    """Between the walls of two ventricles on the same rays."""
    inner = np.maximum(a[0], b[0])
    shared = np.stack([inner, np.maximum(np.minimum(a[1], b[1]), inner)])
    overlap, first, second = (np.diff(enclosed_ml(radii))[0] for radii in (shared, a, b))
    return float(2 * overlap / (first + second))


def radii_of(labels: Volume, pose: np.ndarray) -> np.ndarray:
    """The radii of a 3D label map, about the origin and axes of the rigid `pose` (4, 4)."""
    local = Volume(labels.array, np.linalg.inv(pose) @ labels.affine)
    cavity = labels.array == LV_CAVITY
    whole = cavity | (labels.array == MYOCARDIUM)
    extent = np.linalg.norm(local.points_mm(whole), axis=1)
    step_mm = 0.8
    distances = np.arange(step_mm / 2, extent.max() + 3, step_mm, dtype=np.float32)
    radii = []
    for mask in (cavity, whole):
        smooth = ndimage.gaussian_filter(mask.astype(np.float32), 0.7)
        inside = local.with_array(smooth).at(DIRECTIONS[..., None] * distances, order=1)
        # Sharpened, so that a ray that grazes the surface gathers no length from its blur.
        radii.append(step_mm * (4 * inside - 1.5).clip(0, 1).sum(-1))
    return np.maximum(np.stack(radii), 1).astype(np.float32)


def reach_mm(triangles_mm: np.ndarray, towards: np.ndarray, candidates: int = 24) -> np.ndarray:
    """(n,): where rays along the unit vectors `towards` (n, 3) meet triangles (m, 3, 3).

    The triangles surround the origin, and each ray meets one. Of the `candidates` that are nearest
    in direction, it takes the one that it passes most squarely through.
    """
    triangles_mm = triangles_mm[np.abs(np.linalg.det(triangles_mm)) > 1e-6]
    centres = triangles_mm.mean(1)
    tree = spatial.KDTree(centres / np.linalg.norm(centres, axis=1, keepdims=True))
    near = tree.query(towards, candidates)[1]
    weights = np.einsum("ni,nkij->nkj", towards, np.linalg.inv(triangles_mm)[near])
    totals = weights.sum(2)
    best = (weights.min(2) / np.abs(totals)).argmax(1)
    return 1 / totals[np.arange(len(best)), best]
