"""What the network is shown: the fit, and what the planes say along each of its rays."""

import dataclasses
import itertools

import numpy as np

from tf_cardio.imaging import rays
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM
from tf_cardio.models.reconstructor.contours import CAVITY, OUTER
from tf_cardio.models.reconstructor.fit import Fit
from tf_cardio.models.reconstructor.layout import SHORT_AXIS
from tf_cardio.models.reconstructor.rv_evidence import RV_CHANNELS, rv_evidence_of

CHANNELS = 22
ALL_CHANNELS = CHANNELS + 1 + RV_CHANNELS
# The first two channels are the fit's radii in this unit.
RADIUS_UNIT_MM = 32.0


def evidence_of(fit: Fit) -> np.ndarray:
    """float32 (ROWS, COLUMNS, CHANNELS), each of about unit size."""
    layout, contours = fit.seen.layout, fit.seen.contours
    distance, polar, azimuth = rays.spherical(contours.points_mm)
    misfit = distance - np.choose(contours.surface, rays.look_up(fit.radii, polar, azimuth))
    on_wall = [(contours.surface == s) & ~contours.is_open for s in (CAVITY, OUTER)]
    maps = []
    for chosen in (*on_wall, contours.is_open & (contours.surface == CAVITY)):
        weight, total = _spread(polar[chosen], azimuth[chosen], misfit[chosen].clip(-8, 8))
        maps += [np.tanh(2 * weight), total / (weight + 0.15) / 1.5]
    noise_mm = np.abs(misfit[~contours.is_open]).mean()
    channels = np.broadcast_arrays(
        *fit.radii / RADIUS_UNIT_MM,
        (fit.radii[1] - fit.radii[0]) / 8,
        *maps,
        *_bounds(fit),
        rays.DIRECTIONS[2],
        rays.DIRECTIONS[0] * layout.sees_rv,
        np.float32(layout.gap_mm / 10),
        np.float32(min(fit.shift_sigma_mm, 3.5) / 2),
        np.float32(min(3 * noise_mm, 5) - 1),
        np.float32(min(fit.seen.planes[contours.plane[0]].pixel_mm, 2.5) - 1.5),
    )
    return np.stack(channels, axis=-1, dtype=np.float32)


def all_evidence_of(fit: Fit) -> np.ndarray:
    """(ROWS, COLUMNS, ALL_CHANNELS): `evidence_of`, the slices' shifts, and the RV's evidence."""
    return np.dstack([evidence_of(fit), _shifts(fit), rv_evidence_of(fit)])


def _shifts(fit: Fit) -> np.ndarray:
    """How far the fit slid the slices along each ray. It tends to straighten a bent ventricle."""
    chosen = np.intersect1d(np.flatnonzero(fit.seen.layout.is_slice), fit.seen.contours.plane)
    if not len(chosen):
        return np.zeros_like(fit.radii[0])
    heights = np.array([fit.seen.planes[index].height_mm for index in chosen])
    order, at = heights.argsort(), fit.radii.mean(0) * rays.DIRECTIONS[2]
    shifts = [np.interp(at, heights[order], part[order]) for part in fit.shifts_mm[chosen].T]
    return (rays.DIRECTIONS * shifts).sum(0, dtype=np.float32).clip(-8, 8) / 2


def _spread(polar: np.ndarray, azimuth: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Shares each point among its four rays. Gives their weights, and their weighted values."""
    index, down, right = rays.corners(polar, azimuth)
    width = rays.COLUMNS + 1
    index = np.concatenate([index, index + 1, index + width, index + width + 1])
    shares = np.concatenate([a * b for a in (1 - down, down) for b in (1 - right, right)])
    sums = [
        np.bincount(index, shares * v, (rays.ROWS + 2) * width) for v in (1, np.tile(values, 4))
    ]
    maps = np.reshape(sums, (2, rays.ROWS + 2, width))
    maps[..., 0] += maps[..., -1]
    return maps[:, 1:-1, :-1]


def _bounds(fit: Fit) -> list[np.ndarray]:
    """Seven maps: how near a plane is, and how the planes that a ray crosses bound each radius."""
    seen, directions = fit.seen, rays.DIRECTIONS.reshape(3, -1)
    radii = fit.radii.reshape(2, -1)
    least, most = np.zeros_like(radii), np.full_like(radii, 2 * rays.LONGEST_MM)
    nearest = np.full((3, radii.shape[1]), rays.LONGEST_MM, np.float32)
    telling = list(itertools.compress(seen.planes, seen.layout.is_telling))
    if seen.layout.gap_mm:
        # A stack is planned up to the base, so if it has no empty slice there, one is implied.
        top = max(telling, key=lambda plane: plane.height_mm)
        if top.ventricle.any():
            above = top.shifted(np.array([0, 0, seen.layout.gap_mm]))
            telling.append(dataclasses.replace(above, labels=0 * top.labels))
    for plane in telling:
        height, rise = plane.normal @ plane.origin_mm, plane.normal @ directions
        off_plane = np.abs(radii * rise - height)
        nearest[:2] = np.minimum(nearest[:2], off_plane)
        if abs(plane.normal[2]) <= SHORT_AXIS:
            nearest[2] = np.minimum(nearest[2], off_plane[1])
        crossing = np.flatnonzero((height * rise > 0) & (abs(height) < abs(rise) * (radii[1] + 20)))
        reach = height / rise[crossing]
        labels = plane.labels_at(directions[:, crossing] * reach)
        is_inside = np.stack([labels == LV_CAVITY, (labels == LV_CAVITY) | (labels == MYOCARDIUM)])
        least[:, crossing] = np.maximum(least[:, crossing], reach * is_inside)
        most[:, crossing] = np.minimum(most[:, crossing], reach + is_inside * 2 * rays.LONGEST_MM)
    maps = [np.exp(-nearest / 5), np.tanh((radii - least) / 8), np.tanh((most - radii) / 8)]
    return list(np.concatenate(maps).reshape(-1, rays.ROWS, rays.COLUMNS))
