"""Short-axis stacks cut from labelled whole hearts, with images drawn from the labels.

Experts' stacks stop at the ventricles. These go on through the valves, so they show a network where
the ventricles truly end.
"""

import functools
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tf_cardio.core.errors import CardioError
from tf_cardio.datasets.case import Case, file_identity, read_3d
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.imaging.pose import heart_pose
from tf_cardio.imaging.volume import Volume
from tf_cardio.phantom.thorax import smooth_noise

# Raise it when a seed gives another stack, so that caches are not reused.
VERSION = 1
STACKS_PER_HEART = 24
# After the ventricles' labels come both atria, the aorta and the pulmonary artery.
LAST_LABEL = 7
_SIZE = 128
_PIXEL_MM = 1.5
# Planes averaged through each slice, as shares of its thickness. Labels come from the middle one.
_PLANES = (-1 / 3, 0.0, 1 / 3)


def find_cases(data_dir: Path) -> list[Case]:
    """Several stacks of each `<subject>/<name>_labels.nii.gz`."""
    return [
        Case(
            path.parent.name,
            f"stack{seed}",
            "",
            file_identity(path) + repr((VERSION, seed)),
            functools.partial(read_3d, path),
            functools.partial(draw_scan, path, seed),
            is_drawn=True,
        )
        for path in _paths(data_dir)
        for seed in range(STACKS_PER_HEART)
    ]


def find_shapes(data_dir: Path) -> list[Case]:
    """Each heart's ventricles in 3D, as they were labelled."""
    return [
        Case(path.parent.name, "3D", "", file_identity(path), functools.partial(_ventricles, path))
        for path in _paths(data_dir)
    ]


def _paths(data_dir: Path) -> list[Path]:
    if not (paths := sorted(data_dir.glob("[!.]*/[!.]*_labels.nii*"))):
        raise CardioError(f"{data_dir} has no <subject>/<name>_labels.nii.gz; check the path.")
    return paths


def _ventricles(path: Path) -> Volume:
    heart = _read_heart(path)[0]
    return heart.with_array(heart.array * (heart.array <= RV_CAVITY))


def draw_scan(path: Path, seed: int) -> tuple[Volume, Volume]:
    """A float32 image and its ventricles' labels, both (128, 128, slices)."""
    heart, pose, ends_mm = _read_heart(path)
    rng = np.random.default_rng([seed, int(np.count_nonzero(heart.array))])
    spacing_mm = float(rng.choice([8, 10, 10]))
    planes = _cut(heart, pose, ends_mm, spacing_mm, rng)
    planes = _thin_wall(planes, rng.uniform(0, 5), rng.uniform(3, 7))
    image = _paint(planes, rng).reshape(-1, len(_PLANES), _SIZE, _SIZE).mean(1)
    image = ndimage.gaussian_filter(image, (0, *rng.uniform(0.3, 0.8, 2)))
    image = np.abs(image + rng.uniform(0.005, 0.03) * rng.standard_normal(image.shape, np.float32))
    labels = planes[len(_PLANES) // 2 :: len(_PLANES)]
    affine = np.diag([_PIXEL_MM, _PIXEL_MM, spacing_mm, 1])
    labels = np.where(labels <= RV_CAVITY, labels, 0)
    return Volume(np.moveaxis(image, 0, 2), affine), Volume(np.moveaxis(labels, 0, 2), affine)


def require_whole(heart: Volume, name: str) -> Volume:
    """As uint8."""
    if not np.array_equal(np.unique(heart.array), np.arange(LAST_LABEL + 1)):
        raise CardioError(
            f"{name} is not a whole heart; label it LV 1, wall 2, RV 3, left atrium 4, "
            "right atrium 5, aorta 6 and pulmonary artery 7."
        )
    return heart.with_array(heart.array.astype(np.uint8))


@functools.lru_cache(maxsize=4)
def _read_heart(path: Path) -> tuple[Volume, np.ndarray, tuple[float, float]]:
    """The labels, their pose, and the heights of the LV's apex and base in that pose."""
    heart = require_whole(read_3d(path), str(path))
    pose = heart_pose(heart)
    up = (np.linalg.inv(pose) @ heart.affine)[2]
    heights_mm = np.argwhere(heart.array == MYOCARDIUM) @ up[:3] + up[3]
    return heart, pose, (heights_mm.min(), heights_mm.max())


def _cut(
    heart: Volume,
    pose: np.ndarray,
    ends_mm: tuple[float, float],
    spacing_mm: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Labels (planes, H, W) of the heart, stretched, bent and tilted, from apex to atria."""
    shrink = np.exp(rng.normal(-0.05, 0.09) + rng.normal(0, 0.06, 3))
    first_mm = ends_mm[0] / shrink[2] - rng.uniform(0, spacing_mm)
    centres_mm = np.arange(first_mm, ends_mm[1] / shrink[2] + 2 * spacing_mm, spacing_mm)
    heights_mm = centres_mm[:, None] + rng.uniform(6, 9) * np.array(_PLANES)
    across_mm = (np.arange(_SIZE) - _SIZE / 2) * _PIXEL_MM
    z, x, y = np.meshgrid(heights_mm.ravel(), across_mm + 14, across_mm, indexing="ij")
    bend_mm = rng.uniform(0.5, 3)
    points_mm = np.stack([a + bend_mm * smooth_noise(rng, z.shape, (9, 22, 22)) for a in (x, y, z)])
    to_heart = np.eye(4)
    to_heart[:3, :3] = Rotation.from_rotvec(rng.normal(0, 6, 3), True).as_matrix() * shrink
    return Volume(heart.array, np.linalg.inv(pose @ to_heart) @ heart.affine).at(points_mm)


def _thin_wall(planes: np.ndarray, by_mm: float, least_mm: float) -> np.ndarray:
    """Many CT scans are of systole. This widens the cavity into the wall."""
    wall = planes == MYOCARDIUM
    is_inner = _distance_mm(planes == LV_CAVITY) < by_mm
    is_deep = _distance_mm(~wall & (planes != LV_CAVITY)) > least_mm
    return np.where(wall & is_inner & is_deep, LV_CAVITY, planes).astype(np.uint8)


def _distance_mm(mask: np.ndarray) -> np.ndarray:
    """From `mask` (planes, H, W), within each plane."""
    return ndimage.distance_transform_edt(~mask, (1000, _PIXEL_MM, _PIXEL_MM)).astype(np.float32)


def _paint(planes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Intensities (planes, H, W) as in a balanced steady-state cine, with blood near 1."""

    def noise(pixels: float, through: float = 6) -> np.ndarray:
        return smooth_noise(rng, planes.shape, (through, pixels, pixels))

    muscle, fat = rng.uniform(0.15, 0.42), rng.uniform(0.6, 1.4)
    # Around the heart: lung, organs, fat and vessels, in no order that could be learnt.
    organs = np.array([0.04, 0.04, rng.uniform(0.2, 0.5), muscle, fat, 0.1, 0.9], np.float32)
    which = np.digitize(noise(30, 15) + 0.2 * noise(7), (-1, 0, 0.5, 0.9, 1.3, 1.7))
    image = organs[which] + 0.3 * (noise(3) - 1.4).clip(0)

    outside_mm = _distance_mm(planes > 0)
    is_blood = (planes > 0) & (planes != MYOCARDIUM)
    # Fat fills the grooves between the chambers, and has a dark rim where it meets water.
    grooves = ndimage.uniform_filter((planes > 0).astype(np.float32), (1, 15, 15))
    fat_mm = rng.uniform(0, 5) + 3 * noise(16) + rng.uniform(15, 50) * (grooves - 0.35).clip(0)
    image[outside_mm < fat_mm + 2] = 0.5 * muscle
    image = np.where(outside_mm < fat_mm, fat * (1 + 0.15 * noise(3)), image)
    image[(outside_mm < 1.6) & (fat_mm > 1)] = rng.uniform(0.3, 1) * muscle
    thin_wall = _distance_mm(is_blood) < rng.uniform(1.5, 3.2) + 0.6 * noise(10)
    image[thin_wall] = muscle * rng.uniform(0.8, 1.6)

    brightness = rng.uniform(0.85, 1.1, LAST_LABEL + 1).astype(np.float32)[planes]
    flow = 1 + rng.uniform(0.03, 0.13) * noise(9, 3) + 0.03 * noise(2, 2)
    image = np.where(is_blood, ndimage.uniform_filter(brightness, (1, 7, 7)) * flow, image)
    image = np.where(planes == MYOCARDIUM, muscle * (1 + 0.1 * noise(4)), image)
    # Valves, and the walls between two chambers, are thin and not always seen.
    chambers = np.where(is_blood, planes, 0)
    between = is_blood & (ndimage.maximum_filter(chambers, (1, 3, 3)) > planes)
    image[between & ((planes > RV_CAVITY) | (noise(10) > rng.uniform(-1, 1.5)))] *= 0.5
    # Papillary muscles and trabeculae count as blood, and end below the valves.
    below_valves = np.linspace(0, 1, len(planes))[:, None, None] < rng.uniform(0.45, 0.62)
    near_wall = _distance_mm(~is_blood) < rng.uniform(5, 12)
    strands = noise(5, 9) + 0.6 * noise(2) > rng.uniform(0.6, 1.5)
    image[is_blood & (planes <= RV_CAVITY) & below_valves & near_wall & strands] = 1.2 * muscle
    return image.astype(np.float32)
