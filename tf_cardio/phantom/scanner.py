"""A bSSFP acquisition of a generated heart: its short-axis stack, or a long-axis view."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tf_cardio.imaging.labels import BACKGROUND, LEFT_ATRIUM, RIGHT_ATRIUM, RV_WALL
from tf_cardio.phantom.heart import Heart, Stream
from tf_cardio.phantom.motion import envelope, shape_at
from tf_cardio.phantom.shape import Points, surfaces
from tf_cardio.phantom.thorax import Thorax, smooth_noise
from tf_cardio.phantom.tissue import HeartTissue, Signal, atria_and_arteries

# Planes averaged through each slice, as shares of its thickness. Labels come from the middle one.
_PLANES = (-1 / 3, 0.0, 1 / 3)
# Room around the ventricles for their fat and the atria.
_MARGIN_MM = 18.0
# From the septum towards the anterior wall: through neither, the aorta, and the right atrium.
VIEW_DEGREES = {"2ch": 95.0, "3ch": 35.0, "4ch": -25.0}
_VIEW_MM = 260.0


class Scanner:
    """One examination: its grid, breath-holds and coils are the same in every frame.

    Its own arrays are (slices, x, y), which keeps NumPy's inner loops long.

    Attributes:
        affine: (4, 4), from voxel indices to RAS+ mm. Slices run from base to apex.
    """

    def __init__(self, heart: Heart, view: str | None = None) -> None:
        """`view` is a key of VIEW_DEGREES. Its labels have the atria, and no RV wall."""
        self._heart, self._view = heart, view
        random = heart.random(Stream.PROTOCOL)
        uniform = random.uniform
        self._pixel_mm = uniform(1.25, 1.85)
        spacing_mm = float(random.choice([6.0, 8.0, 10.0], p=[0.1, 0.3, 0.6]))
        to_heart, shape = _plan_stack(heart, random, self._pixel_mm, spacing_mm)
        if view:
            to_heart, shape = _plan_view(heart, view, self._pixel_mm, spacing_mm)
        self.affine = heart.to_patient @ to_heart
        # Each slice has its own breath-hold, which moves the anatomy but not the affine.
        shifts = random.normal(0, uniform(0.3, 1.5), (2, shape[0], 1, 1)).clip(-4, 4)
        k, i, j = np.indices(shape, np.float32, sparse=True)
        shift_i, shift_j = (shifts / self._pixel_mm).astype(np.float32)
        points = Points(i + shift_i, j + shift_j, k).transformed(to_heart)

        self._tissue = HeartTissue(heart)
        self._thorax = Thorax(heart, self._tissue, points, self._pixel_mm)
        self._box = box = (slice(None),) * 3 if view else self._heart_box(to_heart)
        thickness = min(spacing_mm, uniform(6, 9)) / spacing_mm
        i, j = i[:, box[1]], j[:, :, box[2]]
        self._planes = [
            Points(i + shift_i, j + shift_j, k + offset * thickness).transformed(to_heart)
            for offset in _PLANES
        ]

        self._fat_phase = uniform(0.55, 1.0) * np.pi
        self._blur = uniform(0.4, 0.8, 2)
        self._noise = uniform(0.008, 0.035)
        self._gain = uniform(150, 900)
        self._sensitivity = _coil_sensitivity(heart, points, self._pixel_mm)

    def acquire(self, contraction: float) -> tuple[np.ndarray, np.ndarray]:
        """The float32 image and its uint8 labels, each (x, y, slices)."""
        shape, box, thorax = shape_at(self._heart, contraction), self._box, self._thorax
        water, fat = thorax.signal.water.copy(), thorax.signal.fat.copy()
        labels = np.zeros(water.shape, np.uint8)
        planes = []
        for offset, points in zip(_PLANES, self._planes, strict=True):
            at = surfaces(shape, points)
            plane = Signal(water[box].copy(), fat[box].copy(), self._pixel_mm)
            self._tissue.paint(
                plane, shape, points, at, thorax.clearance_mm[box], thorax.unevenness[box]
            )
            planes.append(plane)
            if offset == 0:
                labels[box] = at.labels()
            if offset == 0 and self._view:
                *_, left, right = atria_and_arteries(shape, points, at, thorax.unevenness)
                labels[labels == RV_WALL] = BACKGROUND
                labels[(labels == BACKGROUND) & (left < 0)] = LEFT_ATRIUM
                labels[(labels == BACKGROUND) & (right < 0)] = RIGHT_ATRIUM
        water[box] = np.mean([plane.water for plane in planes], axis=0)
        fat[box] = np.mean([plane.fat for plane in planes], axis=0)
        image = self._magnitude(water, fat, contraction)
        return np.moveaxis(image, 0, 2), np.moveaxis(labels, 0, 2)

    def _magnitude(self, water: np.ndarray, fat: np.ndarray, contraction: float) -> np.ndarray:
        real = water + float(np.cos(self._fat_phase)) * fat
        imaginary = float(np.sin(self._fat_phase)) * fat
        random = self._heart.random(Stream.NOISE, round(contraction * 1e9))
        power = np.zeros_like(real)
        # Gaussian noise in both channels makes the magnitude Rician.
        for channel in (real, imaginary):
            blurred = ndimage.gaussian_filter(channel, (0, *self._blur), truncate=2.5)
            noise = self._noise * random.standard_normal(channel.shape, np.float32)
            power += np.square(blurred * self._sensitivity + noise)
        return self._gain * np.sqrt(power)

    def _heart_box(self, to_heart: np.ndarray) -> tuple[slice, slice, slice]:
        i, j, _ = Points(*envelope(self._heart).T).transformed(np.linalg.inv(to_heart))
        margin = _MARGIN_MM / self._pixel_mm
        rows, columns = (
            slice(max(int(axis.min() - margin), 0), int(axis.max() + margin) + 1) for axis in (i, j)
        )
        return slice(None), rows, columns


def _plan_stack(
    heart: Heart, random: np.random.Generator, pixel_mm: float, spacing_mm: float
) -> tuple[np.ndarray, tuple[int, int, int]]:
    """The (4, 4) map from voxel indices (x, y, slice) to the heart frame, and (slices, x, y)."""
    # Scanners show the RV anywhere from the left of the image to its top, and the planned
    # axis misses the true one by a few degrees.
    angles = random.uniform((-125, -4, -4), (35, 4, 4))
    axes = -Rotation.from_euler("ZYX", angles, degrees=True).as_matrix()
    ventricles = envelope(heart) @ axes
    low, high = ventricles.min(axis=0), ventricles.max(axis=0)
    # The envelope is coarse, so 2 mm more at each end keeps the outer slices clear of the heart.
    first_mm = low[2] - 2 - random.uniform(0, 0.8) * spacing_mm
    slices = int(np.ceil((high[2] + 2 - first_mm) / spacing_mm)) + 1
    size = 2 * np.round(random.uniform(230, 290, 2) / pixel_mm / 2)
    centre_mm = (low + high)[:2] / 2 + random.uniform(-16, 16, 2)
    to_heart = np.eye(4)
    to_heart[:3, :3] = axes * (pixel_mm, pixel_mm, spacing_mm)
    to_heart[:3, 3] = axes @ (*(centre_mm - (size - 1) / 2 * pixel_mm), first_mm)
    return to_heart, (slices, int(size[0]), int(size[1]))


def _plan_view(
    heart: Heart, view: str, pixel_mm: float, thickness_mm: float
) -> tuple[np.ndarray, tuple[int, int, int]]:
    """Like `_plan_stack`, for one plane through the LV's long axis."""
    axes = Rotation.from_euler("ZX", (VIEW_DEGREES[view], 90), degrees=True).as_matrix()
    size = round(_VIEW_MM / pixel_mm)
    to_heart = np.eye(4)
    to_heart[:3, :3] = axes * (pixel_mm, pixel_mm, thickness_mm)
    to_heart[:3, 3] = axes @ (10 - _VIEW_MM / 2, -0.3 * heart.lv_length_mm - _VIEW_MM / 2, 0)
    return to_heart, (1, size, size)


def _coil_sensitivity(heart: Heart, points: Points, pixel_mm: float) -> np.ndarray:
    """(slices, x, y) bias field: about 1 at the LV, and brighter towards the coil on the chest."""
    random = heart.random(Stream.COILS)
    x, y, z = (heart.to_patient[1, :3] + random.normal(0, 0.4, 3)).tolist()
    forwards_mm = x * points.x + y * points.y + z * (points.z + heart.lv_length_mm / 2)
    ripple = smooth_noise(random, points.x.shape, (8, 80 / pixel_mm, 80 / pixel_mm))
    per_slice = random.normal(0, 0.03, (len(ripple), 1, 1)).astype(np.float32)
    falloff = random.uniform(0.1, 0.55) * np.tanh(forwards_mm / 100)
    return np.exp(falloff + random.uniform(0.03, 0.12) * ripple + per_slice)
