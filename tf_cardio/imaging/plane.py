"""A labelled plane, placed in space."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM
from tf_cardio.imaging.volume import Volume

# From points (3, ...) in mm to their labels (...).
Labeller = Callable[[np.ndarray], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Plane:
    """
    Attributes:
        labels: uint8 (h, w), in the package's label values.
        steps_mm: (3, 2), from one pixel to the next along each axis.
        origin_mm: (3,), of the first pixel.
    """

    labels: np.ndarray
    steps_mm: np.ndarray
    origin_mm: np.ndarray
    name: str = ""

    @functools.cached_property
    def normal(self) -> np.ndarray:
        ahead, behind = self.steps_mm[[1, 2, 0]], self.steps_mm[[2, 0, 1]]
        return unit(ahead[:, 0] * behind[:, 1] - behind[:, 0] * ahead[:, 1])

    @functools.cached_property
    def pixel_mm(self) -> float:
        return float(np.sqrt(np.linalg.norm(self.steps_mm, axis=0).prod()))

    @functools.cached_property
    def to_pixels(self) -> np.ndarray:
        """(2, 3), from an offset in mm to one in pixels."""
        return np.linalg.solve(self.steps_mm.T @ self.steps_mm, self.steps_mm.T)

    @functools.cached_property
    def ventricle(self) -> np.ndarray:
        return (self.labels == LV_CAVITY) | (self.labels == MYOCARDIUM)

    @property
    def height_mm(self) -> float:
        """Where it crosses the z axis."""
        return float(self.normal @ self.origin_mm / self.normal[2])

    def points_mm(self, pixels: np.ndarray) -> np.ndarray:
        """(2, n) pixel indices to (3, n)."""
        return self.steps_mm @ pixels + self.origin_mm[:, None]

    def labels_at(self, points_mm: np.ndarray) -> np.ndarray:
        """The labels nearest to the projections of points (3, n); background beyond the edges."""
        pixels = self.to_pixels @ (points_mm - self.origin_mm[:, None]) + 1.5
        rows, columns = pixels.clip(0, np.add(self.labels.shape, 1)[:, None]).astype(np.intp)
        return np.pad(self.labels, 1)[rows, columns]

    def moved(self, transform: np.ndarray) -> "Plane":
        """By an affine (4, 4)."""
        return dataclasses.replace(
            self,
            steps_mm=transform[:3, :3] @ self.steps_mm,
            origin_mm=transform[:3, :3] @ self.origin_mm + transform[:3, 3],
        )

    def shifted(self, shift_mm: np.ndarray) -> "Plane":
        return dataclasses.replace(self, origin_mm=self.origin_mm + shift_mm)

    def as_volume(self, thickness_mm: float = 8.0) -> Volume:
        affine = np.eye(4)
        affine[:3] = np.column_stack([self.steps_mm, thickness_mm * self.normal, self.origin_mm])
        return Volume(self.labels[..., None], affine)


def unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)


def cut(
    labeller: Labeller, centre_mm: np.ndarray, axes: np.ndarray, pixel_mm: float, reach_mm: tuple
) -> Plane:
    """The plane through `centre_mm` along the unit `axes` (3, 2), `reach_mm` (2,) each way."""
    half = np.ceil(np.divide(reach_mm, pixel_mm)).astype(int)
    steps_mm = axes * pixel_mm
    origin_mm = centre_mm - steps_mm @ half
    points = np.tensordot(steps_mm, np.indices(2 * half + 1), 1) + origin_mm[:, None, None]
    return Plane(labeller(points.astype(np.float32)), steps_mm, origin_mm)
