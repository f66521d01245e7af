"""The bSSFP signal of the heart itself: blood, muscle, fat, and the chambers above the valves."""

import numpy as np
from scipy import ndimage

from tf_cardio.phantom.heart import Heart, Stream
from tf_cardio.phantom.shape import Points, Shape, Surfaces, occupancy

_TEXTURE_SIZE = 32


class Signal:
    """Water and fat signal, painted back to front. LV blood is about 1.

    The two are kept apart because they are out of phase in bSSFP, and so cancel to a dark
    line wherever they share a voxel.
    """

    def __init__(self, water: np.ndarray, fat: np.ndarray, pixel_mm: float) -> None:
        self.water, self.fat, self.pixel_mm = water, fat, pixel_mm

    def paint(
        self,
        distance_mm: np.ndarray,
        water: np.ndarray | float = 0.0,
        fat: np.ndarray | float = 0.0,
    ) -> None:
        """Fills where the signed distance is negative, with a soft edge one pixel wide."""
        share = occupancy(distance_mm, self.pixel_mm)
        self.water += share * (water - self.water)
        self.fat += share * (fat - self.fat)


class HeartTissue:
    """One subject's contrast and fine structure, the same in every frame."""

    def __init__(self, heart: Heart) -> None:
        random = heart.random(Stream.TISSUE)
        uniform = random.uniform
        self.muscle = uniform(0.17, 0.33)
        self.fat = uniform(0.7, 1.25)
        self._rv_blood = uniform(0.7, 1.0)
        self._fat_mm = uniform(0.5, 4.5)
        self._flow_contrast = uniform(0.03, 0.08)
        self._lv_trabeculae = uniform(0.2, 0.42)
        self._rv_trabeculae_mm = uniform(4, 8) + 1.2 * (heart.rv_wall_mm - 3)
        # Angle, distance from the axis over the cavity's radius, and own radius in mm.
        self._papillary_heads = [
            (
                angle + uniform(-0.3, 0.3),
                uniform(0.6, 0.8),
                uniform(1.0, 1.9) * heart.wall_mm**0.5,
            )
            for angle in (2.2, 2.45, -2.0, -1.75)
        ]
        white = random.standard_normal((_TEXTURE_SIZE,) * 3, np.float32)
        smooth = ndimage.gaussian_filter(white, 0.8, mode="wrap")
        self._texture = smooth / smooth.std()

    def paint(
        self,
        signal: Signal,
        shape: Shape,
        points: Points,
        at: Surfaces,
        clearance_mm: np.ndarray,
        unevenness: np.ndarray,
    ) -> None:
        """Paints the heart over the thorax.

        Args:
            clearance_mm: Distance to the chest wall or the diaphragm, whichever is nearer.
            unevenness: A smooth random field of unit variance.
        """
        lv = np.maximum(at.epicardium, at.lv_base)
        rv = np.maximum(at.rv_epicardium, at.rv_base)
        left_inlets, right_inlets, *_ = atria_and_arteries(shape, points, at, unevenness)
        inlets = np.minimum(left_inlets, right_inlets)
        outside = np.minimum(np.minimum(lv, rv), inlets - 2)

        # Fat gathers in the grooves between the chambers and against the chest and diaphragm.
        groove = np.exp(-np.square(np.maximum(lv, rv) / 9)) + np.exp(-np.square(at.lv_base / 12))
        pad = 1.5 * self._fat_mm * np.exp(-np.square(clearance_mm / 9))
        fat_mm = self._fat_mm * (0.6 + 0.6 * unevenness + groove) + 2.5 * groove + pad - 1
        sac = np.maximum(outside - np.minimum(fat_mm, 14), 1 - clearance_mm)
        signal.paint(sac, fat=self.fat * (0.78 - 0.12 * unevenness))
        signal.paint(outside, water=self.muscle * (1 + 0.07 * unevenness))

        lv_cavity = np.maximum(at.endocardium, at.lv_base - 1)
        rv_cavity = np.maximum(at.rv_endocardium, at.rv_base - 1)
        right, left = np.minimum(rv_cavity, right_inlets), np.minimum(lv_cavity, left_inlets)
        blood = np.zeros_like(signal.water)
        for pool, cavity, is_left in ((right, rv_cavity, False), (left, lv_cavity, True)):
            near = pool < signal.pixel_mm / 2
            inside = Points(*(np.broadcast_to(axis, near.shape)[near] for axis in points))
            surface = at.endocardium if is_left else at.rv_hull
            muscle = (self._lv_muscle if is_left else self._rv_muscle)(shape, inside, surface[near])
            share = occupancy(np.maximum(muscle, cavity[near] - 1), signal.pixel_mm)
            level = (1.0 if is_left else self._rv_blood) * self._flow(shape, inside)
            blood[near] = level + share * (1.15 * self.muscle - level)
        signal.paint(np.minimum(left, right), water=blood)

    def _lv_muscle(self, shape: Shape, points: Points, endocardium: np.ndarray) -> np.ndarray:
        """Signed distance to the papillary muscles and trabeculae."""
        depth = (shape.base_z - points.z) / (shape.base_z - shape.endocardial_apex_z)
        x, y = points.x / shape.lv_radius_mm, points.y / shape.lv_radius_mm
        grain = self._sample(11 * x, 11 * y, 7 * depth)
        # The septum and the base are smooth.
        layer_mm = self._lv_trabeculae * shape.heart.lv_radius_mm * np.clip(1.7 * depth - 0.2, 0, 1)
        layer_mm *= np.clip(0.65 - 0.7 * x, 0.1, 1)
        distance = np.maximum(1.3 * (0.15 - grain), -endocardium - layer_mm * (1 + 0.3 * grain))
        distance += 2 * np.exp(-layer_mm)
        girth = np.sqrt(np.clip((depth - 0.22) / 0.25, 0, 1)) * shape.thickening**0.4
        taper = 1 - 0.5 * np.maximum(depth - 0.55, 0)
        for angle, offset, radius_mm in self._papillary_heads:
            across = x - offset * float(np.cos(angle)) * taper
            along = y - offset * float(np.sin(angle)) * taper
            from_axis = np.sqrt(across**2 + along**2) * shape.lv_radius_mm
            distance = np.minimum(distance, from_axis + 1 - (radius_mm + 1 + 0.6 * grain) * girth)
        return distance

    def _rv_muscle(self, shape: Shape, points: Points, hull: np.ndarray) -> np.ndarray:
        """Signed distance to the trabeculae, which fill more and more of the RV to its apex."""
        depth = (shape.base_z - points.z) / (shape.base_z - shape.endocardial_apex_z)
        x = (points.x - shape.rv_axis_x) / shape.rv_reach_mm
        grain = self._sample(10 * x, 15 * points.y / shape.outer_radius_mm, 8 * depth + 10)
        layer_mm = self._rv_trabeculae_mm * np.clip(0.3 + 1.6 * depth, 0.05, 2)
        # A higher threshold leaves sparser strands, as in the middle of the cavity.
        threshold = 0.6 - 0.5 * depth + 0.9 * np.square(hull / layer_mm).clip(0, 2.2)
        return 1.3 * (threshold - grain)

    def _flow(self, shape: Shape, points: Points) -> np.ndarray:
        """Swirls of brightness in moving blood, which drift through the cycle."""
        drift = 3 * shape.contraction
        swirl = self._sample(points.x / 4 + drift, points.y / 4, points.z / 9 + drift)
        return 1 + self._flow_contrast * swirl

    def _sample(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Random texture of about unit variance, with features about 3 units wide."""
        coordinates = np.stack([x, y, z]) + _TEXTURE_SIZE / 2
        return ndimage.map_coordinates(self._texture, coordinates, order=1, mode="mirror")


def atria_and_arteries(
    shape: Shape, points: Points, at: Surfaces, unevenness: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Signed distances to the blood above the valves: left side, right side, and each's atrium."""
    size, base_z = shape.heart.lv_radius_mm, shape.base_z
    outer, reach = shape.outer_radius_mm, shape.rv_reach_mm
    # The atria fill as the ventricles empty.
    filling = 1 + 0.12 * shape.contraction
    atrium_mm, right_mm = 0.95 * size * filling, 4.3 * shape.heart.rv_volume_ml ** (1 / 3) * filling

    def blob(centre: tuple[float, float, float], radius_mm: float, stretch: float) -> np.ndarray:
        x, y, z = points.x - centre[0], points.y - centre[1], (points.z - centre[2]) / stretch
        return np.sqrt(x**2 + y**2 + z**2) - radius_mm * (1 + 0.07 * unevenness)

    left_atrium = blob((-0.1 * size, -0.2 * size, base_z + 0.6 * atrium_mm), atrium_mm, 1.0)
    aorta = blob((0.65 * size, 0.45 * size, base_z + 17), 14, 2.0)
    right_x = shape.rv_axis_x + 0.45 * reach + 4
    right_atrium = blob((right_x, -0.45 * outer, base_z + 0.4 * right_mm - 3), right_mm, 1.1)
    pulmonary_artery = blob((shape.rv_axis_x + 3, outer + 2, base_z + 16), 0.58 * right_mm, 2.2)
    left = np.maximum(np.minimum(left_atrium, aorta), -at.lv_base)
    right = np.maximum(np.minimum(right_atrium, pulmonary_artery), -at.rv_base)
    # Neither side may enter the other's ventricle, and a wall keeps the two apart.
    lv = np.maximum(at.epicardium, at.lv_base)
    rv = np.maximum(np.maximum(at.rv_epicardium, at.rv_base), -at.epicardium)
    left = np.maximum(left, -rv)
    right = np.maximum(right, np.maximum(2.5 - left, -lv))
    return left, right, np.maximum(left, left_atrium), np.maximum(right, right_atrium)
