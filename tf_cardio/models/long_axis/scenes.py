"""Real images as upright training scenes, with what is known of each pixel."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage import measure

from tf_cardio.datasets.cache import Arrays
from tf_cardio.datasets.case import Case
from tf_cardio.imaging.axes import slices_last
from tf_cardio.imaging.labels import (
    BACKGROUND,
    LEFT_ATRIUM,
    LV_CAVITY,
    MYOCARDIUM,
    RIGHT_ATRIUM,
    RV_CAVITY,
)
from tf_cardio.imaging.metrics import dice
from tf_cardio.imaging.plane import unit
from tf_cardio.imaging.resampling import Bilinear
from tf_cardio.models.long_axis.box import AORTA, LABEL_COUNT, LV_PIXELS, PIXEL_MM, SCENE_SIZE, Box

ANY = 2**LABEL_COUNT - 1
# A four-chamber scene has the middle of its mitral valve here, and its RV to the right.
VALVE = np.array([106, 82])
SLICE_SIZE, SLICE_PIXEL_MM = 96, 1.5
_GREY_LEVELS = 63


class Scene(NamedTuple):
    """A float32 `image`, and `allowed`, with bit k set where the pixel could have label k."""

    image: np.ndarray
    allowed: np.ndarray


def bits(*labels: int) -> int:
    return sum(1 << label for label in labels)


def compressed(image: np.ndarray) -> np.ndarray:
    """uint8, in steps no larger than a scan's noise."""
    share = (image / (np.percentile(image, 99.7) or 1)).clip(0, 1)
    return np.rint(_GREY_LEVELS * share**0.7).astype(np.uint8)


def expanded(image: np.ndarray) -> np.ndarray:
    """Undoes `compressed`: float32 from 0 to 1."""
    return (np.linspace(0, 1, _GREY_LEVELS + 1, dtype=np.float32) ** (1 / 0.7))[image]


def outlined_scene(case: Case) -> Arrays:
    """A four-chamber `image`, its `outline`, and the labels that are `allowed`."""
    assert case.read_scan
    image, outline = (volume.array[..., 0] for volume in case.read_scan())
    ends = valve_line(image, outline > 0)
    points = np.argwhere(outline) - ends.mean(0)
    to_base = -unit(points[np.argsort(np.hypot(*points.T))[-len(points) // 10 :]].mean(0))
    box = Box.along(ends.mean(0), to_base, np.max(-points @ to_base) / LV_PIXELS)
    # The right heart is bright, and the lung on the other side is dark.
    beside = Bilinear(box.positions(112)[:, 26:72], image.shape).image(image)
    if np.median(beside[:, :26]) > np.median(beside[:, -26:]):
        box = box._replace(steps=box.steps * (1, -1))
    box = box._replace(centre=box.centre + box.steps @ ((SCENE_SIZE - 1) / 2 - VALVE))
    positions = box.positions(SCENE_SIZE)
    image = ndimage.map_coordinates(np.float32(image), positions, order=3)
    outline = Bilinear(positions, outline.shape).image(outline) > 0.5
    ends = box.places(ends.T[..., None], SCENE_SIZE)[..., 0].T
    allowed = _allowed(image, outline, ends[np.argsort(ends[:, 1])])
    return {"image": compressed(image), "outline": outline, "allowed": allowed}


def valve_line(image: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """(2, 2), the ends of the outline's long straight side that crosses its axis, in blood."""
    contour = max(measure.find_contours(np.pad(outline, 1)), key=len) - 1
    points = np.argwhere(outline)
    axis = np.linalg.eigh(np.cov(points.T))[1][:, -1]
    # From the far end, which is a corner or the apex, and so never splits the valve line.
    contour = np.roll(contour, -np.linalg.norm(contour - points.mean(0), axis=1).argmax(), 0)
    corners = measure.approximate_polygon(np.vstack([contour, contour[:1]]), 1.3)

    def score(ends: np.ndarray) -> float:
        side = ends[1] - ends[0]
        normal = unit(side[::-1] * (1, -1) + 1e-9)
        across = ends.mean(0)[:, None] + np.outer(normal, np.arange(-6, 7))
        blood = np.percentile(ndimage.map_coordinates(image, across, order=0), 20)
        return np.linalg.norm(side) * abs(normal @ axis) * blood

    return max(np.stack([corners[:-1], corners[1:]], 1), key=score)


def _allowed(image: np.ndarray, outline: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """What follows from a loose outline, and from the usual layout of the chambers around it."""
    inside_mm, outside_mm = (
        PIXEL_MM * ndimage.distance_transform_edt(mask) for mask in (outline, ~outline)
    )
    along = unit(ends[1] - ends[0])
    offsets_mm = PIXEL_MM * (np.moveaxis(np.indices(image.shape), 0, -1) - ends.mean(0))
    right_mm, beyond_mm = offsets_mm @ along, offsets_mm @ (along[1], -along[0])
    half_mm = PIXEL_MM * np.linalg.norm(ends[1] - ends[0]) / 2
    down_mm, is_septal = offsets_mm[..., 0], offsets_mm[..., 1] > -12
    at_valve = (np.abs(right_mm) < half_mm - 5) & (np.abs(beyond_mm) < 11)
    shade = ndimage.gaussian_filter(image, 1) / (np.percentile(image[outline], 70) or 1)
    is_blood = ndimage.minimum_filter((shade > 0.7) & (shade < 1.5), 3)
    by_septum = is_blood & (right_mm > half_mm) & (outside_mm > 8)
    reach = np.hypot((down_mm + 10) / 100, (offsets_mm[..., 1] - 18) / 80)

    allowed = np.full(image.shape, ANY, np.uint8)
    for label, impossible in (
        (LV_CAVITY, outside_mm > 1.5),
        (MYOCARDIUM, (outside_mm > 15) | (beyond_mm > 8)),
        (RV_CAVITY, ~is_septal | (down_mm > 30)),
        (LEFT_ATRIUM, (beyond_mm < -5) | (outside_mm > 75)),
        (RIGHT_ATRIUM, ~is_septal | (down_mm < -40)),
        (AORTA, np.hypot(right_mm - half_mm, beyond_mm) > 25),
    ):
        allowed[impossible] &= ANY - bits(label)
    for labels, where in (
        (
            [BACKGROUND],
            (outside_mm > 15) & ((reach > 1) | (ndimage.maximum_filter(shade, 5) < 0.2)),
        ),
        (
            [RV_CAVITY, RIGHT_ATRIUM, AORTA],
            by_septum & (outside_mm < 24) & (abs(down_mm + 12) < 22),
        ),
        ([RV_CAVITY], by_septum & (outside_mm < 22) & (abs(down_mm + 32) < 10)),
        ([RIGHT_ATRIUM], is_blood & (np.hypot(right_mm - half_mm - 24, down_mm - 18) < 8)),
        ([LV_CAVITY, MYOCARDIUM], (inside_mm > 1.5) & (beyond_mm < -4)),
        ([LV_CAVITY], (inside_mm > 6) | at_valve & (inside_mm > 1) & (beyond_mm > -6)),
        (
            [LEFT_ATRIUM],
            at_valve & (beyond_mm > 1) & (np.abs(right_mm) < half_mm - 3 - beyond_mm / 2),
        ),
    ):
        allowed[where] = bits(*labels)
    return allowed


def outline_dice(labels: np.ndarray, outline: np.ndarray) -> float:
    """Of the cavity and the first two pixels of its wall, since the outlines take in about that."""
    cavity = labels == LV_CAVITY
    return dice(ndimage.binary_dilation(cavity, iterations=2, mask=labels == MYOCARDIUM), outline)


def short_axis_scenes(case: Case) -> Arrays:
    """Two slices' `image` and `labels`. They show where experts put the wall in real texture."""
    assert case.read_scan
    image, labels = map(slices_last, case.read_scan())
    seen = np.flatnonzero((labels.array == LV_CAVITY).any((0, 1)))
    images, maps = [], []
    for index in seen[[len(seen) // 3, 2 * len(seen) // 3]]:
        centre = np.argwhere(labels.array[..., index]).mean(0)
        box = Box(centre, np.diag(SLICE_PIXEL_MM / image.spacing_mm[:2]))
        sampler = Bilinear(box.positions(SLICE_SIZE), image.array.shape[:2])
        images.append(compressed(sampler.image(image.array[..., index])))
        maps.append(sampler.labels(labels.array[..., index]))
    return {"image": np.stack(images), "labels": np.where(np.less_equal(maps, RV_CAVITY), maps, 0)}
