"""Left ventricles drawn from the MESA shape model, as 3D label maps."""

import functools
import zipfile
from pathlib import Path

import numpy as np

from tf_cardio.core.errors import CardioError
from tf_cardio.datasets.case import Case, file_identity
from tf_cardio.imaging import rays
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM
from tf_cardio.imaging.volume import Volume

# The model has ten modes, so more of its subjects would add little.
SUBJECTS = 120
PHASES = ("ED", "ES")
_VOXEL_MM = 1.25
_PARTS = [f"{phase}_{part}" for phase in PHASES for part in ("mean_mm", "modes", "scores")]
# The model's x runs to the apex and its y to the RV, which `heart_pose` expects right and in front.
_TO_PATIENT = np.array([[0, 1, 1], [0, 1, -1], [-(2**0.5), 0, 0]]) / 2**0.5


def find_cases(data_dir: Path) -> list[Case]:
    """ED and ES of subjects spread evenly through `model.npz`."""
    path = data_dir / "model.npz"
    count = len(_read_model(path)["ED_scores"])
    return [
        Case(
            f"mesa_{index:04d}",
            phase,
            "",
            file_identity(path) + repr((index, phase)),
            functools.partial(_labels, path, index, phase),
        )
        for index in range(0, count, max(1, count // SUBJECTS))[:SUBJECTS]
        for phase in PHASES
    ]


def _read_model(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(path) as stored:
            return {name: stored[name] for name in (*_PARTS, "endo_faces", "epi_faces")}
    except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile):
        raise CardioError(f"{path} is not the MESA shape model; check the path.") from None


def _labels(path: Path, index: int, phase: str) -> Volume:
    model = _read_model(path)
    mean, modes, scores = (model[name] for name in _PARTS if name.startswith(phase))
    points = (mean + np.tensordot(scores[index], modes, 1)) @ _TO_PATIENT.T
    endo, epi = model["endo_faces"], model["epi_faces"]
    points -= points[np.unique(endo)].mean(0)
    # Both surfaces are open at the base, and their vertices are in the same order.
    edges = np.sort([endo.ravel(), np.roll(endo, 1, axis=1).ravel()], axis=0)
    edges, uses = np.unique(edges, axis=1, return_counts=True)
    a, b = edges[:, (uses == 1) & (points[edges[0], 2] > 0)]
    points, over = np.vstack([points, points[a].mean(0)]), epi.min() - endo.min()
    lid = np.c_[a, b, np.full(len(a), len(points) - 1)]
    rim = np.r_[np.c_[a, b, b + over], np.c_[a, b + over, a + over]]
    directions = rays.DIRECTIONS.reshape(3, -1).T
    radii = [rays.reach_mm(points[f], directions) for f in (np.r_[endo, lid], np.r_[epi, rim, lid])]

    low, high = points.min(0) - 3, points.max(0) + 3
    grid = np.mgrid[tuple(slice(*ends, _VOXEL_MM) for ends in zip(low, high, strict=True))]
    distance, *angles = rays.spherical(grid.astype(np.float32))
    cavity, outer = distance < rays.look_up(np.reshape(radii, (2, rays.ROWS, -1)), *angles)
    affine = np.diag([*[_VOXEL_MM] * 3, 1])
    affine[:3, 3] = low
    return Volume(np.where(cavity, LV_CAVITY, outer * MYOCARDIUM).astype(np.uint8), affine)
