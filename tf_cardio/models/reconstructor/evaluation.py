"""Scoring a reconstruction on planes cut from known 3D hearts, each in a random pose."""

import collections
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tf_cardio.core.errors import CardioError
from tf_cardio.core.progress import tracked
from tf_cardio.core.settings import Settings
from tf_cardio.datasets import shapes
from tf_cardio.datasets.case import Case
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, MYOCARDIUM_G_PER_ML, RV_CAVITY, RV_WALL
from tf_cardio.imaging.metrics import dice
from tf_cardio.imaging.plane import Plane
from tf_cardio.imaging.pose import heart_pose
from tf_cardio.imaging.volume import Volume
from tf_cardio.io import nifti
from tf_cardio.models.reconstructor import acquisition, label_maps
from tf_cardio.models.reconstructor.interface import Reconstructor
from tf_cardio.models.reconstructor.result import measure
from tf_cardio.models.reconstructor.serving import load_reconstructor

# A small set is cut more than once, to make about this many acquisitions of each kind.
ACQUISITIONS = 20
NEAR_WALL_MM = 3.0
BINS = 10


def evaluate(folder: Path, settings: Settings, cases: Sequence[Case]) -> tuple[list, dict]:
    return score(load_reconstructor(folder, settings), cases)


def score(
    reconstructor: Reconstructor,
    cases: Sequence[Case],
    protocols: Sequence[str] = (),
    draws: int = 0,
) -> tuple[list[dict[str, float]], dict[str, Any]]:
    """Each case's metrics by protocol, and the reliability of the confidence near the true wall.

    Each case is cut `draws` times for each protocol; by default, to make `ACQUISITIONS` in all.
    """
    rows, bins = [], {name: np.zeros((3, BINS)) for name in protocols or acquisition.PROTOCOLS}
    for index, case in enumerate(tracked(cases, "Evaluating")):
        labels = shapes.fine_labels(case)
        truth = Truth(labels)
        scores = collections.defaultdict(list)
        for name in bins:
            for draw in range(draws or math.ceil(ACQUISITIONS / max(len(cases), 2))):
                rng = np.random.default_rng([index, draw])
                metrics, counts = truth.score(reconstructor, acquisition.PROTOCOLS[name], rng)
                bins[name] += counts
                for metric, value in metrics.items():
                    scores[f"{metric}_{name}"].append(value)
        row = {name: float(np.mean(values)) for name, values in scores.items()}
        rows.append({"dice": float(np.mean([row[f"dice_{name}"] for name in bins]))} | row)
    return rows, {"reliability": {name: _reliability(*counts) for name, counts in bins.items()}}


class Truth:
    """A 3D label map, and the points of it that are scored."""

    def __init__(self, labels: Volume) -> None:
        array = np.pad(labels.array * (labels.array != RV_WALL), 8)
        affine = np.linalg.inv(heart_pose(labels)) @ labels.affine
        affine[:3, 3] -= affine[:3, :3] @ np.full(3, 8)
        self.volume = Volume(array, affine)
        outside_mm = ndimage.distance_transform_edt(array != MYOCARDIUM, labels.spacing_mm)
        scored = (outside_mm < 20) | (array == LV_CAVITY)
        self.points = affine[:3, :3] @ np.nonzero(scored) + affine[:3, 3:]
        self.wall, self.is_near = array[scored] == MYOCARDIUM, outside_mm[scored] < NEAR_WALL_MM
        heights = self.points[2, self.wall]
        self.extent_mm = self.volume.points_mm(array > 0)[::23].T, heights.min(), heights.max()
        self.cavity_ml = (array == LV_CAVITY).sum() * labels.voxel_ml
        self.rv_points = self.volume.points_mm(array == RV_CAVITY).T
        self.rv_ml = self.rv_points.shape[1] * labels.voxel_ml
        self.mass_g = self.wall.sum() * labels.voxel_ml * MYOCARDIUM_G_PER_ML

    def score(
        self, reconstructor: Reconstructor, protocol: acquisition.Protocol, rng: np.random.Generator
    ) -> tuple[dict[str, float], np.ndarray]:
        """Through the same reading and voxels as a user's. A refusal scores a Dice of 0."""
        pose = np.eye(4)
        pose[:3] = np.column_stack([Rotation.random(rng=rng).as_matrix(), rng.normal(0, 50, 3)])
        planes, _ = acquisition.acquire(lambda: self.volume.at, self.extent_mm, protocol, rng)
        images = [nifti.to_image(plane.moved(pose).as_volume()) for plane in planes]
        try:
            heart = label_maps.read_planes(images, {1: 1, 2: 2, 3: 3})
            result = measure(reconstructor(heart), heart)
        except CardioError:
            return {"dice": 0.0}, np.zeros((3, BINS))
        points = pose[:3, :3] @ self.points + pose[:3, 3:]
        labels, confidence = (
            Volume(np.asarray(image.dataobj), image.affine)
            for image in (result.labels, result.confidence)
        )
        metrics = {"dice": dice(labels.at(points) == MYOCARDIUM, self.wall)}
        sizes = vars(result.measurements[0])
        columns = {
            "mass": ("lv_mass{}_g", self.mass_g),
            "volume": ("lv_volume{}_ml", self.cavity_ml),
        }
        if rv_ml := sizes["rv_volume_ml"]:
            columns["rv_volume"] = "rv_volume{}_ml", self.rv_ml
            shared = np.mean(labels.at(pose[:3, :3] @ self.rv_points + pose[:3, 3:]) == RV_CAVITY)
            metrics["rv_dice"] = float(2 * shared * self.rv_ml / (self.rv_ml + rv_ml))
            if protocol.views_degrees:
                metrics["rv_dice_in_views"] = _rv_dice(
                    labels, heart.frames[0][: len(protocol.views_degrees)]
                )
        elif self.rv_ml and reconstructor.has_rv:
            metrics["rv_dice"] = 0.0
        for name, (column, true) in columns.items():
            value, low, high = (sizes[column.format(end)] for end in ("", "_low", "_high"))
            metrics[f"{name}_error_percent"] = 100 * abs(value / true - 1)
            if low is not None:
                metrics[f"{name}_covered"] = float(low <= true <= high)
                metrics[f"{name}_interval_percent"] = 100 * (high - low) / value
                # At most 1 where the interval covers the truth.
                metrics[f"{name}_error_margins"] = abs(math.log(true / value, high / value))
        said = confidence.at(points[:, self.is_near])
        index = np.minimum(said * BINS, BINS - 1).astype(int)
        sums = [np.bincount(index, w, BINS) for w in (None, said, self.wall[self.is_near])]
        return metrics, np.array(sums)


def _rv_dice(labels: Volume, views: Sequence[Plane]) -> float:
    given = np.concatenate([view.labels.ravel() for view in views])
    points = np.hstack([v.points_mm(np.indices(v.labels.shape).reshape(2, -1)) for v in views])
    return dice(labels.at(points) == RV_CAVITY, given == RV_CAVITY)


def _reliability(voxels: np.ndarray, said: np.ndarray, wall: np.ndarray) -> dict[str, Any]:
    return {
        "expected_calibration_error": float(np.abs(said - wall).sum() / max(voxels.sum(), 1)),
        "voxels": voxels.tolist(),
        "confidence": (said / voxels.clip(1)).round(4).tolist(),
        "share_of_wall": (wall / voxels.clip(1)).round(4).tolist(),
    }
