"""The recommended model's two views of a stack: coarse whole slices, and the heart's box."""

import dataclasses

import numpy as np

from tf_cardio.data.appearance import vary_appearance
from tf_cardio.data.cache import Arrays
from tf_cardio.data.stacks import log_uniform
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY, RV_WALL
from tf_cardio.imaging.resampling import Bilinear, centred_grid, rotation_2d, transform

BOX_SIZE = 128
BOX_PIXEL_MM = 1.35
COARSE_PIXEL_MM = 4.0
COARSE_TRAINING_SIZE = 64
# The box's centre lies this far from the LV's, toward the RV.
CENTRE_OFFSET_MM = 14.0
NEIGHBOUR_MM = 9.0


@dataclasses.dataclass(frozen=True)
class HeartPose:
    """The LV's centre (2,), in mm from a slice's first pixel, and the direction of the RV."""

    lv_mm: np.ndarray
    rv_radians: float

    @classmethod
    def from_maps(cls, lv: np.ndarray, rv: np.ndarray, pixel_mm: np.ndarray) -> "HeartPose":
        """From the amount of each ventricle (H, W), summed over slices."""
        grid_mm = np.indices(lv.shape) * pixel_mm[:2, None, None]
        lv_mm, rv_mm = ((grid_mm * m).sum((1, 2)) / max(m.sum(), 1e-6) for m in (lv, rv))
        toward_rv = rv_mm - lv_mm if rv.any() else (1, 0)
        return cls(lv_mm, float(np.arctan2(toward_rv[1], toward_rv[0])))

    @classmethod
    def from_labels(cls, labels: np.ndarray, pixel_mm: np.ndarray) -> "HeartPose":
        lv = (labels == LV_CAVITY) | (labels == MYOCARDIUM)
        return cls.from_maps(lv.sum(0), (labels == RV_CAVITY).sum(0), pixel_mm)

    @property
    def centre_mm(self) -> np.ndarray:
        return self.lv_mm + CENTRE_OFFSET_MM * rotation_2d(self.rv_radians)[:, 0]

    def box_sampler(self, shape: tuple[int, ...], pixel_mm: np.ndarray) -> Bilinear:
        """From slices of `shape` to the box, whose first axis points at the RV."""
        matrix = np.diag(BOX_PIXEL_MM / pixel_mm[:2]) @ rotation_2d(self.rv_radians)
        grid = centred_grid((BOX_SIZE, BOX_SIZE))
        return Bilinear(transform(matrix, grid, self.centre_mm / pixel_mm[:2]), shape)

    def scan_sampler(
        self, shape: tuple[int, ...], pixel_mm: np.ndarray
    ) -> tuple[tuple[slice, ...], Bilinear]:
        """The window of a slice of `shape` that holds the box, and the way back to that window."""
        turn, centre = rotation_2d(self.rv_radians), self.centre_mm / pixel_mm[:2]
        reach = np.abs(turn).sum(1) * BOX_SIZE * BOX_PIXEL_MM / 2 / pixel_mm[:2]
        first = np.clip(centre - reach, 0, np.subtract(shape, 1)).astype(int)
        last = np.clip(np.ceil(centre + reach), first + 1, shape).astype(int)
        grid = np.indices(last - first, np.float32) + (first - centre)[:, None, None]
        matrix = turn.T @ np.diag(pixel_mm[:2] / BOX_PIXEL_MM)
        positions = transform(matrix, grid, np.full(2, (BOX_SIZE - 1) / 2))
        return tuple(map(slice, first, last)), Bilinear(positions, (BOX_SIZE, BOX_SIZE))


def with_neighbours(slices: np.ndarray, slice_spacing_mm: float) -> np.ndarray:
    """(..., slices, H, W) to (..., slices, H, W, 3). An end slice stands in for a missing one."""
    count, reach = slices.shape[-3], neighbour_reach(slice_spacing_mm)
    here = np.arange(count)
    sides = [np.where((i >= 0) & (i < count), i, here) for i in (here - reach, here, here + reach)]
    return np.stack([slices[..., side, :, :] for side in sides], axis=-1)


def neighbour_reach(slice_spacing_mm: float) -> int:
    return max(1, round(NEIGHBOUR_MM / slice_spacing_mm))


def standardise(boxes: np.ndarray) -> np.ndarray:
    """Gives each slice of (..., H, W) a mean of 0 and a standard deviation of about 1."""
    centred = boxes - boxes.mean((-2, -1), keepdims=True)
    return centred / (centred.std((-2, -1), keepdims=True) + np.float32(0.01))


def halve(slices: np.ndarray) -> np.ndarray:
    """The means of 2 × 2 pixels of (..., H, W)."""
    rows = slices[..., ::2, :] + slices[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def box_example(stack: Arrays, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random slice in its heart's box: the image (128, 128, 3) and labels (128, 128)."""
    pose = HeartPose.from_labels(stack["labels"][:, ::3, ::3], 3 * stack["spacing_mm"])
    stray = rng.random() < 0.08
    radians = pose.rv_radians + rng.normal(0, 1.0 if stray else 0.25)
    centre_mm = pose.centre_mm + rng.normal(0, 25 if stray else 5, 2)
    image, labels = _warped(stack, rng, centre_mm, radians, BOX_PIXEL_MM, BOX_SIZE)
    return np.moveaxis(standardise(vary_appearance(image, labels, rng)), 0, -1), labels


def coarse_example(stack: Arrays, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random part of a slice at any rotation: the image (64, 64, 3) and labels (64, 64)."""
    extent_mm = np.array(stack["labels"].shape[1:]) * stack["spacing_mm"][:2]
    centre_mm, radians = extent_mm * rng.uniform(0.15, 0.85, 2), rng.uniform(0, 2 * np.pi)
    size = 2 * COARSE_TRAINING_SIZE
    image, labels = _warped(stack, rng, centre_mm, radians, COARSE_PIXEL_MM / 2, size)
    labels = labels[::2, ::2]
    image = vary_appearance(halve(image), labels, rng) * np.float32(log_uniform(rng, 1.6))
    return np.moveaxis(image, 0, -1), labels


def _warped(
    stack: Arrays,
    rng: np.random.Generator,
    centre_mm: np.ndarray,
    radians: float,
    pixel_mm: float,
    size: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Three slices (3, size, size) and the middle one's labels, bent, scaled and maybe mirrored."""
    spacing_mm, slices = stack["spacing_mm"], _draw_slices(stack, rng)
    stretch = np.diag([log_uniform(rng, 1.1), log_uniform(rng, 1.1) * rng.choice([-1, 1])])
    to_mm = rotation_2d(radians) @ stretch * pixel_mm * log_uniform(rng, 1.22)
    waves = np.sin(np.outer(np.linspace(0, np.pi, size), [1, 2, 3, 4]) + rng.uniform(0, 7, 4))
    bend = waves @ rng.normal(0, rng.uniform(0, 1.0), (2, 4, 4)) @ waves.T
    grid = centred_grid((size, size)) + bend.astype(np.float32)
    positions = transform(np.diag(1 / spacing_mm[:2]) @ to_mm, grid, centre_mm / spacing_mm[:2])
    sampler = Bilinear(positions, stack["labels"].shape[1:])
    image, labels = (
        sampler.image(stack["image"][slices]),
        sampler.labels(stack["labels"][slices[1]]),
    )
    for side in (0, 2):
        if slices[side] != slices[1] and rng.random() < 0.25:
            image[side] = np.roll(image[side], rng.integers(-3, 4, 2), (0, 1))
    return image, np.where(labels == RV_WALL, 0, labels)


def _draw_slices(stack: Arrays, rng: np.random.Generator) -> list[int]:
    """A slice between its neighbours, which may be further off, missing or in either order."""
    count = len(stack["labels"])
    # Most errors lie in the two slices at each end.
    weights = 1.0 + 0.7 * (np.minimum(np.arange(count), np.arange(count)[::-1]) < 2)
    middle = int(rng.choice(count, p=weights / weights.sum()))
    reach = (
        neighbour_reach(stack["spacing_mm"][2]) * rng.choice([1, -1]) * (1 + (rng.random() < 0.1))
    )
    before, after = (
        i if 0 <= i < count and rng.random() > 0.12 else middle
        for i in (middle - reach, middle + reach)
    )
    return [before, middle, after]
