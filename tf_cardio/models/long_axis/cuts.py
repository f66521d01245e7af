"""Long-axis label maps cut from whole hearts, and reshaped to any phase of the cycle."""

import functools

import numpy as np
from scipy import ndimage, special
from scipy.spatial.transform import Rotation

from tf_cardio.datasets.cache import Arrays
from tf_cardio.datasets.case import Case
from tf_cardio.datasets.whole_hearts import LAST_LABEL, require_whole
from tf_cardio.imaging.labels import LEFT_ATRIUM, LV_CAVITY, MYOCARDIUM, RIGHT_ATRIUM, RV_CAVITY
from tf_cardio.imaging.plane import unit
from tf_cardio.imaging.pose import heart_pose
from tf_cardio.imaging.volume import Volume
from tf_cardio.models.long_axis.box import AORTA, PIXEL_MM, SCENE_SIZE
from tf_cardio.models.long_axis.scenes import VALVE
from tf_cardio.models.long_axis.valves import with_straight_valves

# Each pixel's place below and to the right of the mitral valve.
DOWN_MM, RIGHT_MM = (PIXEL_MM * (np.indices((SCENE_SIZE,) * 2).T - VALVE).T).astype(np.float32)


def whole_heart(case: Case) -> Arrays:
    """`labels`, their `affine` to a frame with the mitral valve at 0 and the apex along −z, and
    the `angles` about z, in degrees, of the 2-, 3- and 4-chamber views."""
    heart = require_whole(case.read_labels(), case.subject)

    def valve_mm(first: int, second: int) -> np.ndarray:
        return heart.points_mm(
            (heart.array == first) & ndimage.maximum_filter(heart.array == second, 5)
        ).mean(0)

    pose, mitral = heart_pose(heart), valve_mm(LV_CAVITY, LEFT_ATRIUM)
    wall = heart.points_mm(heart.array == MYOCARDIUM)
    z = unit(mitral - wall[np.argsort(wall @ pose[:3, 2])[:300]].mean(0))
    y = unit(np.cross(z, pose[:3, 0]))
    pose[:3] = np.column_stack([np.cross(y, z), y, z, mitral])
    others = np.array([valve_mm(LV_CAVITY, AORTA), valve_mm(RV_CAVITY, RIGHT_ATRIUM)]) - mitral
    aortic, tricuspid = np.degrees(np.arctan2(others @ y, others @ pose[:3, 0]))
    angles = np.array([90 * np.sign(aortic - tricuspid), aortic, tricuspid])
    return {"labels": heart.array, "affine": np.linalg.inv(pose) @ heart.affine, "angles": angles}


def noise(rng: np.random.Generator, pixels: float, across: float | None = None) -> np.ndarray:
    """A scene's worth of smooth noise with a deviation of 1, in blobs `pixels` long."""
    bank = _noise_bank(pixels, across or pixels)
    row, column = rng.integers(len(bank) - SCENE_SIZE, size=2)
    return bank[row : row + SCENE_SIZE, column : column + SCENE_SIZE] * (-1) ** int(rng.integers(2))


@functools.cache
def _noise_bank(*sigma: float) -> np.ndarray:
    white = np.random.default_rng(np.int64(100 * np.array(sigma))).standard_normal((768, 768))
    smooth = np.fft.ifft2(ndimage.fourier_gaussian(np.fft.fft2(white), sigma)).real
    return (smooth / smooth.std()).astype(np.float32)


def distance_mm(mask: np.ndarray) -> np.ndarray:
    """Of each pixel of a scene from `mask`."""
    return np.float32(PIXEL_MM) * ndimage.distance_transform_edt(~mask).astype(np.float32)


def cut_view(heart: Arrays, chambers: int, rng: np.random.Generator) -> np.ndarray:
    """uint8 labels of a scene, with the aorta and the pulmonary artery.

    Args:
        chambers: 2, 3 or 4. The plane misses that view by as much as a radiographer might.
    """
    filling = rng.uniform(-0.15, 1)
    angle = heart["angles"][chambers - 2] + rng.normal(0, (11, 6, 9)[chambers - 2])
    plane = np.eye(4)
    plane[:3, :3] = Rotation.from_euler("ZXY", [angle, rng.normal(0, 4), 0], True).as_matrix()
    plane[:3, 3] = plane[:3, 1] * rng.normal(0, 2)
    placed = Volume(heart["labels"], np.linalg.inv(plane) @ heart["affine"])
    labels = _thin_wall(placed.at(_warp(chambers, filling, rng)), filling, rng)
    return with_straight_valves(_smoothed(_vary_right_heart(labels, filling, rng)))


def _warp(chambers: int, filling: float, rng: np.random.Generator) -> np.ndarray:
    """(3, H, W), the point of the heart that each pixel shows, in mm from the mitral valve.

    Most CT scans are of systole. A `filling` of 1 gives the longer and wider ventricles of
    end-diastole, and its smaller atria.
    """
    is_atrial = special.expit(DOWN_MM / 6)
    is_right = special.expit((RIGHT_MM - 25) / 6)
    ventricles = np.array([0.17, 0.17]) * filling + rng.normal(0, 0.08, 2)
    atria = np.array([-0.3, -0.08]) * filling + rng.normal(0, (0.15, 0.09))
    length, width = (
        np.exp(v + (a - v) * is_atrial) for v, a in zip(ventricles, atria, strict=True)
    )
    # In MR's four-chamber views the right atrium is longer than in these cuts, and lies straighter.
    is_four = chambers == 4
    length *= np.exp(rng.normal(0.25 * is_four, 0.14) * is_right * is_atrial)
    # The tricuspid valve moves further than the mitral.
    slide_mm = rng.normal(10 * filling - 2, 4) * is_right * np.exp(-((DOWN_MM / 45) ** 2))
    x = RIGHT_MM / width + rng.uniform(-0.25, 0.45) * is_right * (RIGHT_MM - 25)
    x += rng.normal(0.15 * is_four, 0.14) * is_atrial * DOWN_MM
    bend_mm, places = rng.uniform(0.5, 3.5), (x, 0 * x, (DOWN_MM - slide_mm) / length)
    return np.stack([a + bend_mm * noise(rng, 18) + 0.5 * noise(rng, 6) for a in places])


def _vary_right_heart(labels: np.ndarray, filling: float, rng: np.random.Generator) -> np.ndarray:
    """Draws the RV's free wall in toward its apex, and fills out the right atrium."""
    apical = (-DOWN_MM / 70).clip(0, 1.2) ** 2
    inset_mm = apical * rng.uniform(0, 11 - 5 * filling) * np.exp(0.4 * noise(rng, 9))
    labels = labels * ((labels != RV_CAVITY) | (distance_mm(labels == 0) > inset_mm))
    if np.count_nonzero(atrium := labels == RIGHT_ATRIUM) > 200:
        is_free = ~ndimage.maximum_filter((labels > 0) & ~atrium & (labels != RV_CAVITY), 3)
        reach_mm = rng.uniform(0, 9) * (DOWN_MM / 20).clip(0.2, 1) * np.exp(0.3 * noise(rng, 12))
        labels[is_free & (labels == 0) & (distance_mm(atrium) < reach_mm)] = RIGHT_ATRIUM
    return labels


def _thin_wall(labels: np.ndarray, filling: float, rng: np.random.Generator) -> np.ndarray:
    """Moves the endocardium out, until the wall is as thin as it is at this phase."""
    wall, apex_mm = labels == MYOCARDIUM, DOWN_MM[labels == MYOCARDIUM].min(initial=0)
    depth_mm = distance_mm(~wall & ~np.isin(labels, (LV_CAVITY, LEFT_ATRIUM, AORTA)))
    thickness_mm = (12.5 - 6.5 * filling) * np.exp(rng.normal(0, 0.2) + 0.15 * noise(rng, 12))
    thickness_mm *= 1 - rng.uniform(0.2, 0.65) * np.exp(-(((DOWN_MM - apex_mm) / 25) ** 2))
    thickness_mm *= 1 - rng.uniform(0, 0.4) * np.exp(-((DOWN_MM / 12) ** 2))
    return np.where(wall & (depth_mm > thickness_mm.clip(3)), LV_CAVITY, labels).astype(np.uint8)


def _smoothed(labels: np.ndarray) -> np.ndarray:
    shares = (labels == np.arange(LAST_LABEL + 1)[:, None, None]).astype(np.float32)
    # The background gives way, so that a ventricle meets its atrium.
    shares[0] *= 0.8
    return ndimage.gaussian_filter(shares, (0, 1.1, 1.1), truncate=2).argmax(0).astype(np.uint8)
