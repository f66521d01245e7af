"""Smooth motion: each frame's surfaces, steadied by those of its neighbours."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tf_cardio.models.reconstructor.posterior import sound
from tf_cardio.models.reconstructor.ventricle import RightVentricle, Ventricle

LEAST_FRAMES = 12
# Motion at this many cycles a beat is halved. At half as many, 94% of it is kept.
CUTOFF_CYCLES = 6
# A longer cine may hold several beats.
_MOST_FRAMES_A_BEAT = 40


def steadied(ventricles: Sequence[Ventricle | None]) -> list[Ventricle | None]:
    """The frames share their axes, so smoothing the origins and the rays smooths each vertex."""
    found = {frame: each for frame, each in enumerate(ventricles) if each}
    if len(found) < LEAST_FRAMES or any(each.voxels for each in found.values()):
        return list(ventricles)
    count = len(ventricles)
    origins = _smoothed({frame: each.pose[:3, 3] for frame, each in found.items()}, count)
    radii = _smoothed({frame: each.posterior.radii for frame, each in found.items()}, count)
    rvs = _smoothed({frame: each.rv.maps for frame, each in found.items() if each.rv}, count)
    for frame, each in found.items():
        pose = each.pose.copy()
        pose[:3, 3] = origins[frame]
        posterior = dataclasses.replace(each.posterior, radii=sound(radii[frame]))
        rv = each.rv and RightVentricle.of(rvs[frame], each.rv.sigma_ml, posterior.radii)
        found[frame] = Ventricle(pose, posterior, rv=rv)
    return [found.get(frame) for frame in range(count)]


def _smoothed(values: dict[int, np.ndarray], count: int) -> dict[int, np.ndarray]:
    """Whittaker's smoother, which penalises acceleration. It allows gaps, and needs no cycle."""
    if len(values) < LEAST_FRAMES:
        return values
    known, acceleration = np.eye(count)[list(values)], np.diff(np.eye(count), 2, axis=0)
    stiffness = (min(count, _MOST_FRAMES_A_BEAT) / (2 * np.pi * CUTOFF_CYCLES)) ** 4
    matrix = known.T @ known + stiffness * acceleration.T @ acceleration
    stacked = np.stack(list(values.values()))
    weights = (known @ np.linalg.solve(matrix, known.T)).astype(stacked.dtype)
    return dict(zip(values, np.tensordot(weights, stacked, 1), strict=True))
