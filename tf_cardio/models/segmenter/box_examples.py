"""Random training examples for the recommended networks."""

import functools

import numpy as np
from scipy import ndimage

from tf_cardio.datasets.cache import Arrays
from tf_cardio.datasets.stacks import log_uniform
from tf_cardio.imaging.axes import base_to_apex
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY, RV_WALL
from tf_cardio.imaging.resampling import Bilinear, centred_grid, rotation_2d, transform
from tf_cardio.models.segmenter import heart_box
from tf_cardio.models.segmenter.appearance import vary_appearance

COARSE_SIZE = 64
# How often a slice is drawn, beside a middle one. Most errors lie within two slices of the LV's
# ends. Both sides of an end get the same weight, or the network would learn to stop early.
END_WEIGHT = 1.8
FAR_WEIGHT = 0.8
# Experts differ on the slices up to this far above the last that they label.
DISPUTED_MM = 12.0
# Remodelling stretches a band of the RV's usual depth, and fades out beyond it.
RV_DEPTH_MM = 22.0
REMODELLING_REACH_MM = 45.0


def box_example(stack: Arrays, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, int]:
    """A random slice in its heart's box: the image (3, 128, 128), labels (128, 128) and index."""
    pose = heart_box.HeartPose.from_labels(stack["labels"][:, ::3, ::3], 3 * stack["spacing_mm"])
    stray = rng.random() < 0.08
    radians = np.arctan2(*pose.toward_rv[::-1]) + rng.normal(0, 1.0 if stray else 0.25)
    centre_mm = pose.centre_mm + rng.normal(0, 25 if stray else 5, 2)
    positions_mm = _bent_grid(rng, centre_mm, radians, heart_box.BOX_PIXEL_MM, heart_box.BOX_SIZE)
    slices = _draw_slices(stack, rng)
    if rng.random() < 0.5:
        positions_mm = remodel(positions_mm, stack["labels"][slices[1]], stack["spacing_mm"], rng)
    image, labels = _sample(stack, slices, positions_mm, rng)
    return vary_appearance(image, labels, rng), labels, slices[1]


def is_disputed(stack: Arrays, index: int) -> bool:
    """Whether a slice lies just above either ventricle's labels, and so may hold its outflow."""
    labels = stack["labels"][:, ::3, ::3]
    heights = -np.argsort(base_to_apex(np.count_nonzero(labels, (1, 2)))).astype(float)
    tops = (heights[(labels == v).any((1, 2))].max(initial=-1e9) for v in (LV_CAVITY, RV_CAVITY))
    return any(
        0 < heights[index] - top <= max(1, DISPUTED_MM / stack["spacing_mm"][2]) for top in tops
    )


def coarse_example(stack: Arrays, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random part of a slice at any rotation: the image (64, 64, 3) and labels (64, 64)."""
    extent_mm = np.array(stack["labels"].shape[1:]) * stack["spacing_mm"][:2]
    centre_mm, radians = extent_mm * rng.uniform(0.15, 0.85, 2), rng.uniform(0, 2 * np.pi)
    pixel_mm = heart_box.COARSE_PIXEL_MM / 2
    positions_mm = _bent_grid(rng, centre_mm, radians, pixel_mm, 2 * COARSE_SIZE)
    image, labels = _sample(stack, _draw_slices(stack, rng), positions_mm, rng)
    rows = image[..., ::2, :] + image[..., 1::2, :]
    image, labels = (rows[..., ::2] + rows[..., 1::2]) / 4, labels[::2, ::2]
    image = vary_appearance(image, labels, rng) * np.float32(log_uniform(rng, 1.6))
    return np.moveaxis(image, 0, -1), labels


def remodel(
    positions_mm: np.ndarray, labels: np.ndarray, spacing_mm: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Moves positions (2, h, w) along rays from the LV in `labels` (H, W), so that a slice
    sampled there has a cavity, a wall and an RV of other sizes."""
    cavity_mm = np.argwhere(labels == LV_CAVITY) * spacing_mm[:2]
    areas = np.cumsum([len(cavity_mm), np.count_nonzero(labels == MYOCARDIUM)])
    inner_mm, outer_mm = np.sqrt(areas * spacing_mm[:2].prod() / np.pi)
    if not 0 < inner_mm < outer_mm:
        return positions_mm
    if rng.random() < 0.15:
        # Squeezed nearly shut, as a hypertrophic ventricle is in systole: the wall keeps its area.
        new_inner_mm = inner_mm * rng.uniform(0.3, 0.8)
        new_outer_mm = np.sqrt(new_inner_mm**2 + outer_mm**2 - inner_mm**2) * rng.uniform(1, 1.2)
    else:
        new_inner_mm = inner_mm * log_uniform(rng, 1.3)
        new_outer_mm = new_inner_mm + (outer_mm - inner_mm) * log_uniform(rng, 1.45)
    new_depth_mm = RV_DEPTH_MM * log_uniform(rng, 1.35)
    old_mm = np.array([0, inner_mm, outer_mm, outer_mm + RV_DEPTH_MM])
    new_mm = np.array([0, new_inner_mm, new_outer_mm, new_outer_mm + new_depth_mm])
    still_mm = max(old_mm[-1], new_mm[-1]) + REMODELLING_REACH_MM
    offset_mm = positions_mm - cavity_mm.mean(0, dtype=np.float32)[:, None, None]
    radius_mm = np.sqrt(np.square(offset_mm).sum(0)) + np.float32(1e-3)
    move_mm = np.interp(radius_mm, [*new_mm, still_mm], [*old_mm - new_mm, 0])
    return positions_mm + offset_mm * (move_mm.astype(np.float32) / radius_mm)


def _bent_grid(
    rng: np.random.Generator, centre_mm: np.ndarray, radians: float, pixel_mm: float, size: int
) -> np.ndarray:
    """Positions (2, size, size) in mm: a grid that is bent, scaled and maybe mirrored."""
    stretch = np.diag([log_uniform(rng, 1.1), log_uniform(rng, 1.1) * rng.choice([-1, 1])])
    to_mm = rotation_2d(radians) @ stretch * pixel_mm * log_uniform(rng, 1.22)
    waves = np.sin(np.outer(np.linspace(0, np.pi, size), [1, 2, 3, 4]) + rng.uniform(0, 7, 4))
    bend = waves @ rng.normal(0, rng.uniform(0, 1.0), (2, 4, 4)) @ waves.T
    return transform(to_mm, centred_grid((size, size)) + bend.astype(np.float32), centre_mm)


def _sample(
    stack: Arrays, slices: list[int], positions_mm: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Three slices (3, h, w), each from its own breath-hold, and the middle one's labels."""
    pixel_mm = stack["spacing_mm"][:2, None, None].astype(np.float32)
    sampler = Bilinear(positions_mm / pixel_mm, stack["labels"].shape[1:])
    image = sampler.image(stack["image"][slices])
    labels = sampler.labels(stack["labels"][slices[1]])
    for side in (0, 2):
        if slices[side] != slices[1] and rng.random() < 0.25:
            image[side] = np.roll(image[side], (2 * rng.standard_t(3, 2)).astype(int), (0, 1))
    return image, np.where(labels == RV_WALL, 0, labels)


@functools.cache
def _reach(slice_spacing_mm: float) -> int:
    return int(heart_box.neighbour_reach(slice_spacing_mm))


def _draw_slices(stack: Arrays, rng: np.random.Generator) -> list[int]:
    """A slice between its neighbours, which may be further off, missing or in either order."""
    has_lv = (stack["labels"][:, ::2, ::2] == MYOCARDIUM).any((1, 2))
    is_near_end = ndimage.maximum_filter(has_lv, 5) & ~ndimage.minimum_filter(
        has_lv, 5, mode="constant"
    )
    weights = np.select([is_near_end, has_lv], [END_WEIGHT, 1.0], FAR_WEIGHT)
    middle = int(rng.choice(len(weights), p=weights / weights.sum()))
    reach = _reach(stack["spacing_mm"][2])
    reach *= rng.choice([1, -1]) * (1 + (rng.random() < 0.1))
    before, after = (
        i if 0 <= i < len(weights) and rng.random() > 0.12 else middle
        for i in (middle - reach, middle + reach)
    )
    return [before, middle, after]
