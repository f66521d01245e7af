"""What the planes say of the right ventricle, at each step along the left ventricle's rays."""

import itertools

import numpy as np
from scipy import ndimage

from tf_cardio.imaging.distance import signed_distance_mm
from tf_cardio.imaging.labels import RV_CAVITY
from tf_cardio.imaging.plane import Plane
from tf_cardio.models.reconstructor import rv_rays
from tf_cardio.models.reconstructor.fit import Fit

# How near a plane is changes slowly along a ray, so it is given at every fourth step.
_NEARNESS = slice(1, None, 4)
RV_CHANNELS = len(rv_rays.DEPTHS_MM) + len(rv_rays.DEPTHS_MM[_NEARNESS])
# A plane says nothing of points further from it than this.
_REACH_MM = 14.0
_FAR_MM = 10.0


def rv_evidence_of(fit: Fit) -> np.ndarray:
    """float32 (ROWS, COLUMNS, RV_CHANNELS): the planes' signed distances to the RV, weighted by
    how near each plane is, and then that nearness."""
    steps = rv_rays.steps_mm(fit.radii.max(0))
    points, layout = steps.reshape(3, -1), fit.seen.layout
    total, weight = np.zeros((2, points.shape[1]), np.float32)
    shows_rv = np.array([(plane.labels == RV_CAVITY).any() for plane in fit.seen.planes])
    # A view without the RV may not have been labelled for it. A stack is labelled as a whole.
    in_stack = layout.is_slice & layout.is_telling & shows_rv[layout.is_slice].any()
    for plane in itertools.compress(fit.seen.planes, shows_rv | in_stack):
        off_mm = np.abs(np.float32(plane.normal) @ points - float(plane.normal @ plane.origin_mm))
        near = np.flatnonzero(off_mm < _REACH_MM)
        share = np.square(1 / (off_mm[near] + 1) - 1 / (_REACH_MM + 1))
        total[near] += share * _depth_mm(plane, points.take(near, axis=1))
        weight[near] += share
    depth = np.tanh(total / (weight + 1e-4) / 5).reshape(steps.shape[1:])
    nearness = 2 * np.sqrt(np.sqrt(weight.reshape(steps.shape[1:])[..., _NEARNESS]))
    return rv_rays.on_all_rays(np.concatenate([depth, nearness], axis=-1))


def _depth_mm(plane: Plane, points_mm: np.ndarray) -> np.ndarray | float:
    """How far the projections of points (3, n) lie inside the RV's outline."""
    mask = plane.labels == RV_CAVITY
    if not mask.any():
        return -_FAR_MM
    (box,), margin = ndimage.find_objects(mask.view(np.uint8)), int(_FAR_MM / plane.pixel_mm)
    distance = signed_distance_mm(np.pad(mask[box], margin), np.full(2, plane.pixel_mm))
    first = plane.to_pixels @ plane.origin_mm + [side.start for side in box] - margin - 0.5
    pixels = plane.to_pixels.astype(np.float32) @ points_mm - first.astype(np.float32)[:, None]
    rows, columns = pixels.astype(np.intp)
    index = np.ravel_multi_index((rows, columns), distance.shape, mode="clip")
    return -distance.clip(-_FAR_MM, _FAR_MM).take(index)
