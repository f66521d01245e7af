"""A balanced steady-state image, drawn from a long-axis label map. Blood is near 1."""

import numpy as np
from scipy import ndimage
from skimage import draw

from tf_cardio.imaging.labels import LEFT_ATRIUM, LV_CAVITY, MYOCARDIUM, RIGHT_ATRIUM, RV_CAVITY
from tf_cardio.imaging.plane import unit
from tf_cardio.imaging.resampling import rotation_2d
from tf_cardio.models.long_axis.box import AORTA
from tf_cardio.models.long_axis.cuts import DOWN_MM, RIGHT_MM, distance_mm, noise
from tf_cardio.models.long_axis.valves import valve_ends

Generator = np.random.Generator


def paint(labels: np.ndarray, real: np.ndarray, is_real: np.ndarray, rng: Generator) -> np.ndarray:
    """float32, of the scene `labels`.

    Args:
        real: A real scene, whose chest shows wherever `is_real`, from 0 to 1, says.
    """
    muscle = rng.uniform(0.13, 0.42)
    vessels = _vessels(labels, rng)
    is_blood = (labels > 0) & (labels != MYOCARDIUM) | vessels
    outside_mm = distance_mm(labels > 0)
    image = _chest(outside_mm, muscle, rng)
    image += is_real * (real - image)
    _add_fat(image, labels, outside_mm, muscle, rng)
    # The walls of the RV, the atria and the vessels have no label.
    wall_mm = rng.uniform(1.3, 2.8) + 0.5 * noise(rng, 9)
    wall_mm += rng.uniform(0, 2.5) * ndimage.maximum_filter(labels == RV_CAVITY, 9)
    is_thin_wall = (outside_mm < wall_mm) | ndimage.maximum_filter(vessels, 3)
    image[is_thin_wall] = (muscle * (rng.uniform(0.7, 1.5) + 0.3 * noise(rng, 6)))[is_thin_wall]
    wall = muscle * (1 + 0.1 * noise(rng, 6) + rng.uniform(0, 0.12) * noise(rng, 1))
    image = np.where(is_blood, _blood(labels, rng), np.where(labels == MYOCARDIUM, wall, image))
    image += _muscle_in_blood(labels, rng) * (1.1 * wall - image)
    image += _membranes(labels, rng) * (muscle - image)
    # A slice is thick, so an edge that crosses it at a slant is soft.
    sharp, soft = (ndimage.gaussian_filter(image, s) for s in rng.uniform((0.45, 1), (0.9, 2)))
    image = sharp + (0.5 * noise(rng, 9) + rng.uniform(-0.2, 0.5)).clip(0, 1) * (soft - sharp)
    return np.abs(image + rng.uniform(0.003, 0.03) * noise(rng, 0.6), dtype=np.float32)


def _chest(outside_mm: np.ndarray, muscle: float, rng: Generator) -> np.ndarray:
    """Lung with its vessels, organs, and the layers of the chest wall."""
    lung, fat = rng.uniform(0.02, 0.12), rng.uniform(0.7, 1.7)
    branches = (noise(rng, 1.5) + 0.7 * noise(rng, 12) - 2).clip(0, 1.5)
    image = lung + rng.uniform(0.1, 0.7) * branches
    for _ in range(rng.integers(4)):
        # The liver, the stomach or the gut, pressed against the heart.
        down, right = rng.normal((-15, 10), 60)
        depth = (
            rng.uniform(20, 65) - np.hypot(DOWN_MM - down, RIGHT_MM - right) + 5 * noise(rng, 12)
        )
        organ = rng.choice([rng.uniform(0.15, 0.55), muscle, rng.uniform(0.5, 1.5)])
        image = np.where(depth > -rng.uniform(0, 7), rng.choice([fat, muscle]), image)
        image = np.where(depth > 0, organ * (1 + 0.1 * noise(rng, 2) + branches), image)
        image[np.abs(depth) < 0.8] *= 0.4
    turn = rng.normal(0, 0.9)
    height_mm = RIGHT_MM * np.sin(turn) - DOWN_MM * np.cos(turn) + 3 * noise(rng, 18)
    height_mm += rng.uniform(0, 0.006) * (RIGHT_MM * np.cos(turn) + DOWN_MM * np.sin(turn)) ** 2
    height_mm -= height_mm[outside_mm == 0].max(initial=0) + rng.uniform(-3, 12)
    layers = np.array([fat, muscle, fat, muscle, fat, 0.02], np.float32)
    borders = np.cumsum(rng.uniform((0, 4, 0, 0, 5), (6, 14, 5, 14, 35)))
    chest_wall = layers[np.digitize(height_mm + 1.5 * noise(rng, 4), borders)]
    chest_wall *= 1 + 0.15 * noise(rng, 2)
    return np.where(height_mm > 0, chest_wall, image).astype(np.float32)


def _add_fat(
    image: np.ndarray, labels: np.ndarray, outside_mm: np.ndarray, muscle: float, rng: Generator
) -> None:
    """Fat fills the grooves between the chambers, and has a dark rim where it meets water."""
    grooves = (ndimage.uniform_filter(np.float32(labels > 0), 19) - 0.35).clip(0)
    fat_mm = rng.uniform(-1, 7) + 3 * noise(rng, 12) + rng.uniform(10, 45) * grooves
    fat = rng.uniform(0.55, 1.6) * (1 + 0.14 * noise(rng, 2) + 0.12 * noise(rng, 9))
    # The pericardium, and more fat beyond it.
    np.copyto(image, fat, where=outside_mm < fat_mm + rng.uniform(-8, 6) + 6 * noise(rng, 18))
    image[outside_mm < fat_mm + 1.5] = rng.uniform(0.4, 1.5) * muscle
    np.copyto(image, fat, where=outside_mm < fat_mm)
    image[(outside_mm < 1.5) & (fat_mm > 1)] = rng.uniform(0.2, 1) * muscle


def _vessels(labels: np.ndarray, rng: Generator) -> np.ndarray:
    """Veins and appendages that open into the atria, and vessels that only pass by."""
    vessels = np.zeros(labels.shape, bool)
    for atrium, most in ((LEFT_ATRIUM, 3), (RIGHT_ATRIUM, 1)):
        if len(points := np.argwhere(labels == atrium)) < 50:
            continue
        for is_joined in [True] * rng.integers(most + 1) + [False] * rng.integers(most + 1):
            heading = rotation_2d(rng.normal(-0.3, 0.9))[:, 0]
            place, radius = points[np.argmax(points @ heading)], rng.uniform(2.5, 6.5)
            if not is_joined:
                radius *= rng.uniform(0.6, 2.2)
                place = place + heading * (radius + rng.uniform(3, 14))
                heading = rotation_2d(rng.uniform(0, 7))[:, 0]
            for _ in range(rng.integers(3, 12) if is_joined else rng.choice([1, 1, 2, 12])):
                vessels[draw.disk(tuple(place), radius, shape=labels.shape)] = True
                heading = rotation_2d(rng.normal(0, 0.2)) @ heading
                place, radius = place + 2.5 * heading, radius * rng.uniform(0.88, 1.03)
    is_atrium = (labels == LEFT_ATRIUM) | (labels == RIGHT_ATRIUM)
    return vessels & ~ndimage.maximum_filter((labels > 0) & ~is_atrium, 5)


def _blood(labels: np.ndarray, rng: Generator) -> np.ndarray:
    """Brighter in some chambers, streaked by flow, and with a jet's dark void now and then."""
    levels = rng.normal(1, 0.08, labels.max() + 1).astype(np.float32)
    blood = ndimage.uniform_filter(levels[labels], int(rng.integers(4, 16)))
    blood *= 1 + rng.uniform(0.02, 0.12) * noise(rng, 9) + rng.uniform(0, 0.07) * noise(rng, 4, 1.5)
    for _ in range(rng.poisson(0.6)):
        down, right = rng.normal((0, 15), 18)
        aside = RIGHT_MM - right + rng.normal(0, 0.5) * (DOWN_MM - down)
        spread = ((DOWN_MM - down) / rng.uniform(6, 20)) ** 2 + (aside / rng.uniform(2, 7)) ** 2
        blood *= 1 - rng.uniform(0.2, 0.7) * np.exp(-spread.clip(0, 20))
    return blood * (1 + rng.uniform(0, 0.04) * noise(rng, 1))


def _muscle_in_blood(labels: np.ndarray, rng: Generator) -> np.ndarray:
    """The share of each pixel that trabeculae and papillary muscles fill. They count as blood."""
    share = np.zeros(labels.shape, np.float32)
    depth_mm = distance_mm((labels == 0) | (labels == MYOCARDIUM))
    for ventricle, most_mm in ((LV_CAVITY, 8), (RV_CAVITY, 14)):
        if not (cavity := labels == ventricle).any():
            continue
        apical = (DOWN_MM / min(DOWN_MM[cavity].min(), -1)).clip(0, 1)
        reach_mm = rng.uniform(1, most_mm) * (apical + 0.05) * np.exp(0.5 * noise(rng, 12))
        strands = rng.uniform(0.25, 0.6) + 0.2 * noise(rng, 3, 1) + 0.15 * noise(rng, 1.5)
        share += cavity * (1.5 - depth_mm / reach_mm).clip(0, 1) * strands
    if len(
        points := np.argwhere((labels == LV_CAVITY) & (depth_mm < 9) & (abs(DOWN_MM + 42) < 16))
    ):
        muscles = np.zeros_like(share)
        for row, column in rng.choice(points, rng.integers(4)):
            (long, short), turn = rng.uniform((4, 1.2), (15, 4.5)), rng.normal(0, 0.25)
            muscles[draw.ellipse(row, column, long, short, labels.shape, turn)] = rng.uniform(
                0.5, 1
            )
        muscles = ndimage.uniform_filter(muscles, 3) * (1 + 0.2 * noise(rng, 3, 1))
        share = np.maximum(share, muscles * (labels == LV_CAVITY))
    return share.clip(0, 1)


def _membranes(labels: np.ndarray, rng: Generator) -> np.ndarray:
    """The share of each pixel that leaflets fill, or the walls between two chambers."""
    # Blood is continuous within each side of the heart.
    sides = np.array([0, 1, 0, 2, 1, 2, 1, 3], np.uint8)[labels]
    share = ((sides > 0) & (ndimage.maximum_filter(sides, 3) > sides)).astype(np.float32)
    share[(labels == LEFT_ATRIUM) & ndimage.maximum_filter(labels == AORTA, 3)] = 1
    share *= (0.9 + 0.3 * noise(rng, 6)).clip(0, 1)
    is_open = rng.random() < 0.45
    for before, after in ((LEFT_ATRIUM, LV_CAVITY), (RIGHT_ATRIUM, RV_CAVITY), (LV_CAVITY, AORTA)):
        if (ends := valve_ends(labels, before, after)) is None:
            continue
        width = ends[1] - ends[0]
        flow = width[::-1] * (1, -1)
        flow *= np.sign(flow @ unit(np.argwhere(labels == after).mean(0) - ends.mean(0)))
        meeting = ends[0] + rng.uniform(0.3, 0.7) * width + rng.normal(0.15, 0.1) * flow
        for end, inwards in zip(ends, (width, -width), strict=True):
            tip = meeting
            if is_open != (after == AORTA):
                tip = end + rng.uniform(0.25, 0.6) * flow + rng.uniform(0, 0.35) * inwards
            bow = (end + tip) / 2 + rng.normal(0, 0.08) * inwards - rng.uniform(0, 0.12) * flow
            t = np.linspace(0, 1, 40)[:, None]
            curve = np.rint((1 - t) ** 2 * end + 2 * t * (1 - t) * bow + t**2 * tip).astype(int)
            share[tuple(curve.clip(0, len(labels) - 1).T)] = rng.uniform(0, 0.85)
    return share * (labels > 0)
