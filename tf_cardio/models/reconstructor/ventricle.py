"""One frame's reconstruction in patient space, and its voxels."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from scipy import ndimage, spatial

from tf_cardio.imaging import rays
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.imaging.volume import Volume
from tf_cardio.models.reconstructor import rv_rays
from tf_cardio.models.reconstructor.posterior import Posterior, wall_probability

# Past this many σ from both surfaces, the confidence is 0 to three decimals.
_REACH_SIGMAS = 3.5
_MARGIN_MM = 3.0
_POINTS_AT_ONCE = 50_000
_TOUCHING_MM = 0.7
_LEAST_RV_ML = 1.0


@dataclasses.dataclass(frozen=True)
class Grid:
    """Cubic voxels along the patient's axes."""

    corner_mm: np.ndarray
    shape: tuple[int, ...]
    voxel_mm: float

    @classmethod
    def around(cls, ventricles: Sequence["Ventricle"], voxel_mm: float) -> "Grid":
        bounds = np.array([ventricle.bounds_mm for ventricle in ventricles])
        low, high = np.floor(bounds[:, 0].min(0)), bounds[:, 1].max(0)
        return cls(low, tuple(np.ceil((high - low) / voxel_mm).astype(int) + 1), voxel_mm)

    @property
    def affine(self) -> np.ndarray:
        affine = np.diag([*[self.voxel_mm] * 3, 1.0])
        affine[:3, 3] = self.corner_mm
        return affine


@dataclasses.dataclass(frozen=True)
class Fields:
    """At some points: the first three are negative inside, and `confidence` is of the wall."""

    cavity: np.ndarray
    wall: np.ndarray
    rv: np.ndarray
    confidence: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        blood = np.where(self.cavity < 0, np.uint8(LV_CAVITY), (self.rv < 0) * np.uint8(RV_CAVITY))
        return np.where(self.wall < 0, np.uint8(MYOCARDIUM), blood)


@dataclasses.dataclass(frozen=True)
class RightVentricle:
    """`maps` are as `rv_rays` has them, and `sigma_ml` is that of its volume."""

    maps: np.ndarray
    sigma_ml: float

    @classmethod
    def of(cls, maps: np.ndarray, sigma_ml: float, lv_radii: np.ndarray) -> "RightVentricle | None":
        """In one piece; None if there is next to nothing of it."""
        near, far, rim = maps
        start = np.maximum(near, lv_radii.max(0))
        volumes_ml = (rim > 0) * (far**3 - start**3).clip(0) * rays.SOLID_ANGLE / 3000
        half = rays.COLUMNS // 2
        pieces = np.roll(ndimage.label(np.roll(volumes_ml > 0, half, 1))[0], -half, 1)
        sizes_ml = np.bincount(pieces.ravel(), volumes_ml.ravel())
        if sizes_ml.max() < _LEAST_RV_ML:
            return None
        is_near = ndimage.maximum_filter(pieces == sizes_ml.argmax(), 3, mode=("nearest", "wrap"))
        rim = np.where(is_near, rim, -np.abs(rim))
        return cls(np.stack([near, far, rim], dtype=np.float32), float(sigma_ml))


@dataclasses.dataclass(frozen=True)
class Ventricle:
    """The left ventricle, and the right one beside it.

    Attributes:
        pose: (4, 4), from the frame of the rays to patient space.
        posterior: Its `sigmas_ml` are NaN for a model that gives no intervals.
        voxels: For the papers' models, which answer in voxels: the wall's probability and the
            confidence, in the frame of the rays.
        rv: None if the planes don't show it, or the model doesn't know it.
    """

    pose: np.ndarray
    posterior: Posterior
    voxels: tuple[Volume, Volume] | None = None
    rv: RightVentricle | None = None

    @functools.cached_property
    def _maps(self) -> np.ndarray:
        maps = [self.posterior.radii, self.posterior.sigmas_mm]
        if self.rv:
            outer = self.posterior.radii.max(0)
            near = outer + rv_rays.closed_up(self.rv.maps[0] - outer, _TOUCHING_MM)
            maps += [near[None], self.rv.maps[1:]]
        return np.concatenate(maps)

    @functools.cached_property
    def _band_mm(self) -> np.ndarray:
        """(2, ROWS, COLUMNS): the part of each ray in which anything changes."""
        radii, reach = self._maps[:2], np.minimum(_REACH_SIGMAS * self._maps[2:4], 20) + _MARGIN_MM
        reach += 6 * bool(self.voxels)
        far = (radii + reach).max(0)
        if self.rv:
            free_wall = (self.rv.maps[1] + _MARGIN_MM) * (self.rv.maps[2] > 0)
            far = np.maximum(far, ndimage.maximum_filter(free_wall, 5, mode=("nearest", "wrap")))
        return np.stack([(radii - reach).min(0), far])

    @property
    def bounds_mm(self) -> np.ndarray:
        """(2, 3): the lowest and the highest corner of a box around it."""
        points = self.to_patient(rays.DIRECTIONS * self._band_mm[1])
        return np.stack([points.min(1), points.max(1)])

    def to_patient(self, points: np.ndarray) -> np.ndarray:
        """From (3, ...) in the frame of the rays to (3, n)."""
        return self.pose[:3, :3] @ points.reshape(3, -1) + self.pose[:3, 3:]

    def _to_rays(self, points_mm: np.ndarray) -> np.ndarray:
        offsets = points_mm.reshape(3, -1) - self.pose[:3, 3:]
        return (self.pose[:3, :3].T @ offsets).astype(np.float32)

    def at(self, points_mm: np.ndarray) -> Fields:
        """For points (3, ...) in patient space."""
        values = self._fields(self._to_rays(points_mm))
        return Fields(*values.reshape(-1, *points_mm.shape[1:]))

    def _fields(self, points: np.ndarray) -> np.ndarray:
        distance, polar, azimuth = rays.spherical(points)
        maps = rays.look_up(self._maps, polar, azimuth)
        cavity, outer = distance - maps[:2]
        rv = rv_rays.outside_mm(distance, maps[4:]) if self.rv else np.ones_like(distance)
        if self.voxels is None:
            confidence = wall_probability(distance, maps[:2], maps[2:4])
            return np.stack([cavity, np.maximum(-cavity, outer), rv, confidence])
        probability, confidence = (volume.at(points, order=1) for volume in self.voxels)
        return np.stack([cavity, 0.5 - probability, rv, confidence])

    def on(self, grid: Grid) -> Fields:
        """`at` every voxel. Blocks of 2³ voxels far from the wall are filled without a look."""
        to_rays = (np.linalg.inv(self.pose) @ grid.affine)[:3].astype(np.float32)
        blocks = tuple((n + 1) // 2 for n in grid.shape)
        first = 2 * np.indices(blocks, np.float32).reshape(3, -1)
        distance, polar, azimuth = rays.spherical(to_rays[:, :3] @ (first + 0.5) + to_rays[:, 3:])
        near, far = rays.look_up(self._band_mm, polar, azimuth)
        values = np.zeros((4, *grid.shape), np.float32)
        is_inside = (distance < near).reshape(blocks).repeat(2, 0).repeat(2, 1).repeat(2, 2)
        values[:3] = _MARGIN_MM
        values[0][is_inside[tuple(map(slice, grid.shape))]] = -_MARGIN_MM
        chosen = first[:, (distance >= near) & (distance < far), None]
        voxels = (chosen + np.indices((2, 2, 2), np.float32).reshape(3, 1, 8)).reshape(3, -1)
        for start in range(0, voxels.shape[1], _POINTS_AT_ONCE):
            some = voxels[:, start : start + _POINTS_AT_ONCE]
            some = np.minimum(some, np.array(grid.shape, np.float32)[:, None] - 1)
            flat = np.ravel_multi_index(tuple(some.astype(np.intp)), grid.shape)
            values.reshape(4, -1)[:, flat] = self._fields(to_rays[:, :3] @ some + to_rays[:, 3:])
        return Fields(*values)

    @functools.cached_property
    def thickness_mm(self) -> np.ndarray:
        """(ROWS, COLUMNS): from each ray's end on the epicardium to the nearest endocardium."""
        cavity, outer = self.posterior.radii
        polar, azimuth = np.linspace(0, np.pi, 2 * rays.ROWS), np.linspace(-np.pi, np.pi, 150)[:-1]
        fine = rays.look_up(cavity[None], *np.meshgrid(polar, azimuth, indexing="ij"))
        tree = spatial.KDTree((rays.directions(polar, azimuth) * fine).reshape(3, -1).T)
        nearest = tree.query(np.moveaxis(rays.DIRECTIONS * outer, 0, -1))[0]
        return np.minimum(nearest, outer - cavity).clip(0).astype(np.float32)
