"""The bSSFP signal around the heart: lungs, chest wall, liver, stomach and descending aorta."""

import numpy as np

from tf_cardio.data.phantom_heart import Heart, Stream
from tf_cardio.data.phantom_motion import envelope
from tf_cardio.data.phantom_shape import Points, occupancy
from tf_cardio.data.phantom_tissue import HeartTissue, Signal


def smooth_noise(
    random: np.random.Generator, shape: tuple[int, ...], widths: tuple[float, ...]
) -> np.ndarray:
    """float32 field of unit variance, whose features are `widths` voxels wide along each axis."""
    knots = [int(size / width) + 3 for size, width in zip(shape, widths, strict=True)]
    field = random.standard_normal(knots, np.float32)
    for size, width, count in zip(shape, widths, knots, strict=True):
        offsets = np.arange(size) / width + 1 - np.arange(count)[:, None]
        weights = np.exp(-np.minimum(offsets**2, 30))
        weights /= np.linalg.norm(weights, axis=0)
        field = np.tensordot(field, weights.astype(np.float32), axes=(0, 0))
    return field


def paint_thorax(
    heart: Heart, tissue: HeartTissue, points: Points, pixel_mm: float
) -> tuple[Signal, np.ndarray, np.ndarray]:
    """Builds a body around the heart, which touches its chest wall and its diaphragm.

    Args:
        points: (slices, x, y) pixel centres.

    Returns:
        The signal, the distance in mm to the nearer of chest wall and diaphragm, and a smooth
        random field of unit variance; each (slices, x, y).
    """
    random = heart.random(Stream.THORAX)
    uniform = random.uniform
    shape = points.x.shape
    coarse, medium, fine = (
        smooth_noise(random, shape, (slices, width_mm / pixel_mm, width_mm / pixel_mm))
        for slices, width_mm in ((3.0, 22), (1.3, 7), (0.6, 2.4))
    )
    ventricles = Points(*envelope(heart).T)
    turn = heart.to_patient
    turn[:3, 3] = 0
    body = points.transformed(turn)
    half_axes = (uniform(120, 150), uniform(85, 110))
    wall_depth = (
        _rib_cage(body, half_axes) - _rib_cage(ventricles.transformed(turn), half_axes).max()
    )
    wall_depth += 1.2 * coarse - uniform(2, 6)
    dome = (uniform(-0.1, 0.25), uniform(0.001, 0.004))
    belly_depth = _dome(points, dome) - _dome(ventricles, dome).max() + 1.5 * coarse

    vessels = np.maximum(fine + 0.4 * medium - 1.9, 0)
    lung = uniform(0.02, 0.06) * (1 + 0.25 * medium) + np.minimum(0.6 * vessels, 0.6)
    signal = Signal(lung, np.zeros_like(lung), pixel_mm)

    fat = tissue.fat * (0.9 + 0.05 * medium + 0.05 * fine)
    signal.paint(-belly_depth, water=tissue.muscle * (1 + 0.3 * np.tanh(2 * medium)))
    signal.paint(np.maximum(3 - belly_depth, 5 * (0.1 - coarse) - 3 * medium), fat=0.8 * fat)
    liver_edge = uniform(-25, 20) - points.x - 0.3 * belly_depth + 6 * coarse
    liver = uniform(0.2, 0.4) * (1 + 0.05 * fine) + 0.5 * np.clip(medium + 0.3 * fine - 2, 0, 1)
    signal.paint(np.maximum(1 - belly_depth, liver_edge), water=liver)
    stomach = np.sqrt(
        (points.x - uniform(-55, -15)) ** 2
        + (belly_depth - (stomach_mm := uniform(16, 32)) - 5) ** 2 * 1.3
        + (points.z + uniform(40, 90)) ** 2 * 0.3
    ) + (2 * coarse - stomach_mm)
    signal.paint(stomach - 2.5, fat=0.8 * fat)
    signal.paint(stomach, water=1.1 * tissue.muscle)
    contents = uniform(0.1, 0.8) * (1 + 0.25 * medium + 0.15 * fine)
    signal.paint(stomach + 5 + 1.2 * medium, water=contents)

    aorta = np.sqrt((body.x - uniform(-5, 12)) ** 2 + (body.y + uniform(50, 65)) ** 2)
    aorta -= uniform(9, 13)
    signal.paint(aorta - 4 - medium, fat=0.7 * fat)
    signal.paint(aorta - 1.5, water=tissue.muscle)
    signal.paint(aorta, water=uniform(0.75, 1.1))

    muscle_mm = uniform(14, 26) + 2.5 * coarse
    skin_mm = muscle_mm + uniform(4, 22)
    muscle = tissue.muscle * (0.8 + 0.08 * fine)
    signal.paint(-wall_depth, fat=fat)
    signal.paint(np.maximum(2 + medium - wall_depth, wall_depth - muscle_mm), water=muscle)
    signal.paint(np.abs(wall_depth - 0.65 * muscle_mm) + 0.9 * medium - 0.3, fat=0.7 * fat)
    rib_spacing_mm = uniform(24, 32)
    along = (body.z + 0.3 * body.y) / rib_spacing_mm
    rib = np.sqrt((0.6 * rib_spacing_mm * (along - np.rint(along))) ** 2 + (wall_depth - 7) ** 2)
    signal.paint(rib - 6, fat=0.6 * fat)
    signal.paint(rib - 4.5, water=uniform(0.05, 0.22))
    in_body = occupancy(wall_depth - skin_mm, pixel_mm)
    signal.water *= in_body
    signal.fat *= in_body
    return signal, -np.maximum(wall_depth, belly_depth), 0.85 * coarse + 0.5 * medium


def _rib_cage(body: Points, half_axes_mm: tuple[float, float]) -> np.ndarray:
    """Grows by about 1 per mm outwards. `body` is RAS+ from the mitral valve."""
    width, depth = half_axes_mm
    level = np.sqrt(((body.x - 20) / width) ** 2 + ((body.y + 10) / depth) ** 2)
    return level * (width + 2 * depth) / 3 + 0.12 * body.z


def _dome(points: Points, dome: tuple[float, float]) -> np.ndarray:
    """Grows by about 1 per mm down through a diaphragm of this (slope, curvature)."""
    slope, curvature = dome
    fall = curvature * (np.square(points.x - 15) + np.square(points.z + 45))
    return slope * points.x - 0.2 * points.z - points.y - fall
