"""A heart to train on, with another size, wall, bend and base each time."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tf_cardio.datasets.stacks import log_uniform
from tf_cardio.imaging import rays
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.models.reconstructor import rv_rays

_BISECTIONS = 6
# An RV that comes this near the wall is taken to lie against it.
_TOUCHING_MM = 2.5


class Shape(NamedTuple):
    """
    Attributes:
        radii: As `imaging.rays` has them.
        rv: As `rv_rays` has it, but measured from the LV's outer surface, so that it fits any LV.
        is_flat: Whether its base is the flat end of a stack.
    """

    radii: np.ndarray
    rv: np.ndarray
    is_flat: bool

    @classmethod
    def of(cls, radii: np.ndarray, rv: np.ndarray, is_flat: bool) -> "Shape":
        near, far, rim = rv - _rv_origins(radii)
        near = rv_rays.closed_up(near, _TOUCHING_MM)
        return cls(radii, np.stack([near, far, rim]), bool(is_flat))


def _rv_origins(radii: np.ndarray) -> np.ndarray:
    """The free wall doesn't follow the LV's every bump."""
    outer = radii.max(0)
    smooth = ndimage.gaussian_filter(outer, (4, 2), mode=("nearest", "wrap"))
    return np.stack([outer, smooth, 0 * outer])


def waves(rng: np.random.Generator, count: int, wavelength_mm: float) -> tuple[np.ndarray, ...]:
    """The wave vectors (count, 3) and phases (count, 1) of a smooth random field."""
    vectors = rng.normal(0, 2 * np.pi / wavelength_mm / np.sqrt(3), (count, 3))
    return vectors.astype(np.float32), rng.uniform(0, 2 * np.pi, (count, 1)).astype(np.float32)


def wave_field(field: tuple[np.ndarray, ...], points_mm: np.ndarray) -> np.ndarray:
    """The field of `waves` at points (3, ...), with a variance of 1."""
    vectors, phases = field
    total = np.sin(vectors @ points_mm.reshape(3, -1) + phases).sum(0)
    return (total * (2 / len(phases)) ** 0.5).reshape(points_mm.shape[1:])


class VariedHeart:
    """A stack gives a straight axis and a flat base. A real base is oblique and curves in.

    Attributes:
        extent_mm: As `acquisition.acquire` takes it.
    """

    def __init__(self, shape: Shape, rng: np.random.Generator) -> None:
        # Moves the valves and the septum about, of which few true ones are known.
        sway = np.stack([wave_field(waves(rng, 4, 3.5), rays.DIRECTIONS) for _ in range(3)])
        _, *angles = rays.spherical(rays.DIRECTIONS + rng.uniform(0, 0.09) * sway)
        maps = rays.look_up(np.concatenate([shape.radii, shape.rv]), *angles)
        radii, self._top = maps[:2], float(maps[0, :6].mean())
        self._radii = _varied_radii(radii, self._top, shape.is_flat, rng)
        self._rv = _varied_rv(maps[2:], rng) + _rv_origins(self._radii)
        self._maps = np.concatenate([self._radii, self._rv])
        size = log_uniform(rng, 1.2)
        stretch = [log_uniform(rng, 1.1), log_uniform(rng, 1.1), log_uniform(rng, 1.15)]
        self._scale = (size * np.array(stretch) * [1, rng.choice([-1, 1]), 1]).astype(np.float32)
        self._length = float(radii[1, -3:].mean())
        self._bend = rng.normal(0, rng.uniform(0, 3), 2).tolist()
        self._slope = rng.normal((-0.03 * shape.is_flat, 0), rng.uniform(0, 0.16)).tolist()
        self._narrowing = float(max(0, rng.uniform(-0.15, 0.45)) * shape.is_flat)
        self._shoulder_mm = float(rng.uniform(4, 12))
        self._dome = float(rng.normal(0, 1.5) / 25**2 * shape.is_flat)
        wall, rv = (rays.DIRECTIONS * self._maps[i] * self._scale[:, None, None] for i in (1, 3))
        outline = np.hstack([wall[:, ::2, ::2].reshape(3, -1), rv[:, self._rv[2] > 0][:, ::2]])
        self.extent_mm = outline, float(wall[2].min()), float(wall[2].max())

    def distances_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """For points (3, ...): how far outside the cavity and the wall, along the ray: (2, ...)."""
        distance, polar, azimuth = rays.spherical(self._unwarped(points_mm))
        return distance - rays.look_up(self._radii, polar, azimuth)

    def labels_at(self, points_mm: np.ndarray, error_mm: np.ndarray | float = 0) -> np.ndarray:
        """`error_mm` (3, ...) moves the cavity's, the wall's and the RV's outlines, as an observer
        would."""
        distance, polar, azimuth = rays.spherical(self._unwarped(points_mm))
        maps = rays.look_up(self._maps, polar, azimuth)
        has_wall = maps[1] - maps[0] > 0.3
        maps[[0, 1, 3]] -= error_mm
        maps[2] -= np.abs(error_mm[1]) if isinstance(error_mm, np.ndarray) else 0
        labels = (rv_rays.outside_mm(distance, maps[2:]) < 0) * np.uint8(RV_CAVITY)
        labels[(distance < maps[1]) & has_wall] = MYOCARDIUM
        labels[distance < maps[0]] = LV_CAVITY
        return labels

    def rv_shares(self, points_mm: np.ndarray) -> np.ndarray:
        """How much of a step along the ray is RV, about each of the points (3, ...)."""
        distance, polar, azimuth = rays.spherical(self._unwarped(points_mm))
        maps = np.stack([np.maximum(self._rv[0], self._radii.max(0)), *self._rv[1:]])
        outside_mm = rv_rays.outside_mm(distance, rays.look_up(maps, polar, azimuth))
        return (0.5 - outside_mm / rv_rays.STEP_MM).clip(0, 1)

    def radii(self, pose: np.ndarray) -> np.ndarray:
        """Along the rays of another rigid `pose` (4, 4), whose origin is in the cavity."""
        rigid = pose[:3].astype(np.float32)
        directions = np.tensordot(rigid[:, :3], rays.DIRECTIONS, 1)[:, None]
        near = np.zeros((2, rays.ROWS, rays.COLUMNS), np.float32)
        step = rays.LONGEST_MM
        inside, outside = near - 1, near + 1
        for _ in range(_BISECTIONS):
            step /= 2
            found = self.distances_mm(directions * (near + step) + rigid[:, 3, None, None, None])
            found = found[[0, 1], [0, 1]]
            is_inside = found < 0
            near += is_inside * np.float32(step)
            inside = np.where(is_inside, found, inside)
            outside = np.where(is_inside, outside, found)
        return np.maximum(near + step * inside / (inside - outside), 1)

    def _unwarped(self, points_mm: np.ndarray) -> np.ndarray:
        x, y, z = (p / s for p, s in zip(points_mm, self._scale, strict=True))
        bend = np.square(z / self._length)
        x, y = x - self._bend[0] * bend, y - self._bend[1] * bend
        basal = np.clip((z + 10) / (self._top + 10), 0, 1)
        z = z - basal * (self._slope[0] * x + self._slope[1] * y - self._dome * (x * x + y * y))
        widening = 1 + self._narrowing * np.exp(np.minimum(z - self._top, 0) / self._shoulder_mm)
        return np.stack([x * widening, y * widening, z])


def _varied_rv(rv: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    def field(wavelength: float, most: float) -> np.ndarray:
        return rng.uniform(0, most) * wave_field(waves(rng, 8, wavelength), rays.DIRECTIONS)

    near, far, rim = rv
    gain = np.exp(rng.normal(0.06, 0.2) + field(2, 0.15) + field(0.7, 0.06))
    return np.stack([near, near + (far - near) * gain, rim + field(1.5, 1) + rng.uniform(0, 1)])


def _varied_radii(
    radii: np.ndarray, top_mm: float, is_flat: bool, rng: np.random.Generator
) -> np.ndarray:
    cavity, thickness = radii[0], radii[1] - radii[0]
    if not is_flat and rng.random() < 0.4:
        # Many 3D hearts are in systole. This fills the cavity and thins the wall.
        filling = rng.uniform(0, 0.7) * max(0, 1 - 6 / np.median(thickness)) * thickness
        cavity, thickness = cavity + filling + filling.mean() / 2, thickness - filling
    points = rays.DIRECTIONS * cavity

    def field(wavelength_mm: float, most: float) -> np.ndarray:
        return rng.uniform(0, most) * wave_field(waves(rng, 12, wavelength_mm), points)

    apical = np.exp(-np.square((np.pi - rays.POLAR[:, None]) / 0.4))
    gain = (
        rng.normal(-0.03, 0.14) + field(90, 0.16) + field(35, 0.08) + apical * rng.normal(0, 0.25)
    )
    # Some observers end the wall bluntly, and some let it taper to the valve.
    gain -= rng.uniform(0, 0.5 if is_flat else 0.2) * np.exp(
        -np.abs(top_mm - points[2]) / rng.uniform(3, 12)
    )
    outer = cavity + thickness + field(100, 1.3) + field(40, 0.45)
    change = thickness * np.exp(gain) - thickness
    change = change.clip(-5, 5)
    # The outer surface takes most of the change, or a slim cavity would close.
    varied = np.stack([outer - thickness - 0.3 * change, outer + 0.7 * change])
    blur = (0, *rng.uniform(0.1, (1.3, 0.8) if is_flat else (0.7, 0.4)))
    varied = ndimage.gaussian_filter(varied, blur, mode=("nearest", "nearest", "wrap"))
    return np.maximum(varied, 2).astype(np.float32)
