"""The most probable surfaces through the contours, and the planes' shifts, solved together.

The harmonics c of both surfaces, and a shift s_p within each plane p, minimise

    ½ (c − μ)ᵀ Λ (c − μ) + Σ_i ½ k² log(1 + r_i² / k²) + Σ_p 3 log(1 + |s_p|² / 4τ²) + ½ w |m|²

- μ and Λ are the prior's mean and precision.
- r_i is how far contour point i, shifted with its plane, lies from its surface, in units of its σ.
  The loss is Cauchy's, so points beyond k = `OUTLIER_SIGMAS` count for little.
- The shifts follow Student's t with four degrees of freedom. Its scale τ, one for slices and one
  for views, is estimated along the way, with each shift's posterior variance added to |s_p|².
- m is the planes' common shift in units of its σ, and w = `ANCHOR_WEIGHT`.

Four rounds of reweighted Gauss-Newton, the first with every point at full weight, come near enough.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import linalg

from tf_cardio.imaging import rays
from tf_cardio.imaging.labels import LV_CAVITY
from tf_cardio.imaging.plane import Plane
from tf_cardio.models.reconstructor import harmonics
from tf_cardio.models.reconstructor.contours import CAVITY, OUTER, Contours, find_contours
from tf_cardio.models.reconstructor.layout import Layout, find_layout
from tf_cardio.models.reconstructor.prior import Bullet, Prior, bullets_of

# How far a point lies from the true surface, beyond the pixels' own error.
WALL_ERROR_MM = 0.45
OPENING_ERROR_MM = 1.5
# First guesses at σ of the shifts. Every breath-hold has its own position, so one must be chosen:
# the small figure makes it that of the long-axis views.
SLICE_SHIFT_MM = 2.0
VIEW_SHIFT_MM = 0.6
# In each round, points further off than this many σ lose weight.
OUTLIER_SIGMAS = (8.0, 4.0, 3.0, 3.0)
TURNING_NATS = 3.0
ANCHOR_WEIGHT = 30


@dataclasses.dataclass(frozen=True)
class Observation:
    """Planes and their contours in the frame of `layout.pose`."""

    planes: list[Plane]
    contours: Contours
    layout: Layout

    def shifted(self, shifts_mm: np.ndarray) -> "Observation":
        planes = [p.shifted(shift) for p, shift in zip(self.planes, shifts_mm, strict=True)]
        return Observation(planes, self.contours.shifted(shifts_mm), self.layout)


@dataclasses.dataclass(frozen=True)
class Fit:
    """
    Attributes:
        seen: With the shifts corrected.
        radii: As `imaging.rays` has them.
        shifts_mm: (planes, 3), added to each plane, in the ventricle's frame.
        shift_sigma_mm: How much the slices were found to scatter.
        surprise: −log of the contours' probability under the prior, less a constant.
    """

    seen: Observation
    radii: np.ndarray
    shifts_mm: np.ndarray
    shift_sigma_mm: float
    surprise: float


def observe(planes: Sequence[Plane], like: Layout | None = None) -> Observation:
    contours = find_contours(planes)
    layout = find_layout(planes, contours, like)
    to_ventricle = np.linalg.inv(layout.pose)
    return Observation(
        [p.moved(to_ventricle) for p in planes], contours.moved(to_ventricle), layout
    )


def first_guess(seen: Observation, is_free: np.ndarray) -> tuple[np.ndarray, list[Bullet]]:
    """Shifts (planes, 3) that put the closed slices' centres on a line, and the bullets then."""
    contours, count = seen.contours, len(seen.planes)
    weights = contours.edges * (contours.surface == OUTER)
    sizes = np.bincount(contours.plane, weights, count)
    is_closed = np.bincount(contours.plane, weights * contours.is_open, count) < 0.1 * sizes
    shifts = np.zeros((count, 3))
    if (chosen := is_closed & seen.layout.is_slice & is_free).sum() >= 3:
        sums = [np.bincount(contours.plane, weights * x, count) for x in contours.points_mm]
        centres = np.transpose(sums)[chosen] / sizes[chosen, None]
        design = np.column_stack([centres[:, 2], np.ones(len(centres))])
        shifts[chosen] = design @ np.linalg.lstsq(design, centres)[0] - centres
    return shifts, bullets_of(contours.shifted(shifts), seen.layout.gap_mm)


def fit_surfaces(seen: Observation, prior: Prior, is_free: np.ndarray | None = None) -> Fit:
    """Gauss-Newton on a Gaussian model. Only planes that are `is_free` (planes,) may shift."""
    contours, is_slice, count = seen.contours, seen.layout.is_slice, len(seen.planes)
    is_free = np.ones(count, bool) if is_free is None else is_free
    is_free = is_free & (np.bincount(contours.plane, minlength=count) > 0)
    guess, bullets = first_guess(seen, is_free)
    contours = _with_lid(seen.shifted(guess), contours) if seen.layout.gap_mm else contours
    axes = np.stack([np.linalg.qr(plane.steps_mm)[0] for plane in seen.planes])
    shifts = np.einsum("pij,pi->pj", axes, guess)
    pixel_mm = np.array([plane.pixel_mm for plane in seen.planes])[contours.plane]
    error_mm = np.where(contours.is_open, OPENING_ERROR_MM, WALL_ERROR_MM)
    variance_mm2 = error_mm**2 * (1 + 1 / contours.edges) + pixel_mm**2 / 12 / contours.edges
    spread = np.where(is_slice, SLICE_SHIFT_MM, VIEW_SHIFT_MM) ** 2
    shift_variance = (4 * spread + (shifts**2).sum(1)) / 6
    trust, size = np.ones(len(pixel_mm)), 2 * harmonics.COUNT
    radii, matrix = _radii(bullets, prior.mean), np.empty((size + 2 * count,) * 2)
    for outlier_sigmas in OUTLIER_SIGMAS:
        moved = contours.shifted(np.einsum("pij,pj->pi", axes, shifts))
        blocks = [
            _linearised(moved, surface, bullet, radii[surface], axes, shifts, variance_mm2)
            for surface, bullet in enumerate(bullets)
        ]
        shift_precision = np.where(is_free, 1 / shift_variance, 1e8).repeat(2)
        matrix[:size, :size], matrix[:size, size:], matrix[size:] = prior.precision, 0, 0
        matrix[size:, size:] = np.diag(shift_precision)
        vector = np.concatenate([prior.precision @ prior.mean, np.zeros(2 * count)])
        for rows, columns, design, target in blocks:
            weighted = design * np.sqrt(trust[rows, None])
            gram, own = weighted.T @ weighted, slice(columns[0], columns[0] + harmonics.COUNT)
            # In slices, which is many times quicker than indexing. Only the upper half is read.
            matrix[own, own] += gram[: harmonics.COUNT, : harmonics.COUNT]
            matrix[own, size:] += gram[: harmonics.COUNT, harmonics.COUNT :]
            matrix[size:, size:] += gram[harmonics.COUNT :, harmonics.COUNT :]
            vector[columns] += (target * trust[rows]) @ design
        matrix[size:, size:] += _anchor(axes, shift_precision * is_free.repeat(2), is_slice)
        factor = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        solution = linalg.cho_solve((factor, True), vector, check_finite=False)
        for rows, columns, design, target in blocks:
            trust[rows] = 1 / (
                1 + np.square((design @ solution[columns] - target) / outlier_sigmas)
            )
        shifts, radii = solution[size:].reshape(count, 2), _radii(bullets, solution[:size])
        unsure = np.square(np.linalg.inv(factor[size:, size:])).sum(0).reshape(count, 2)
        squares = (shifts**2 + unsure).sum(1)
        for kind, sigma_mm in ((is_slice, SLICE_SHIFT_MM), (~is_slice, VIEW_SHIFT_MM)):
            found = squares[is_free & kind]
            spread[kind] = (found.sum() + sigma_mm**2) / (2 * len(found) + 1)
        # Student's t: one plane may be far out of line.
        shift_variance = (4 * spread + squares) / 6
    shifts_mm = np.einsum("pij,pj->pi", axes, shifts)
    sigma_mm = float(np.sqrt(spread[is_slice].max(initial=0)))
    departure = solution[:size] - prior.mean
    misfit = departure @ prior.precision @ departure - outlier_sigmas**2 * np.log(trust).sum()
    surprise = float(misfit / 2 + np.log(factor.diagonal()[:size]).sum())
    return Fit(seen.shifted(shifts_mm), radii, shifts_mm, sigma_mm, surprise)


def fit_either_way(seen: Observation, prior: Prior, is_free: np.ndarray) -> Fit:
    """Turns a ventricle whose ends are in doubt over, if a learned prior finds that likelier."""
    fit = fit_surfaces(seen, prior, is_free)
    if seen.layout.is_sure or not prior.mean.any():
        return fit
    over = np.diag([1.0, -1, -1, 1])
    layout = dataclasses.replace(seen.layout, pose=seen.layout.pose @ over)
    turned = Observation([p.moved(over) for p in seen.planes], seen.contours.moved(over), layout)
    other = fit_surfaces(turned, prior, is_free)
    return other if other.surprise < fit.surprise - TURNING_NATS else fit


def _with_lid(aligned: Observation, contours: Contours) -> Contours:
    """A stack never shows the valves. They lie just above the last cavity on the axis."""
    heights = np.array([p.height_mm for p in aligned.planes])
    on_axis = [
        p.labels_at(np.array([[0], [0], [h]]))[0]
        for p, h in zip(aligned.planes, heights, strict=True)
    ]
    last = int(np.where(np.equal(on_axis, LV_CAVITY), heights, 0).argmax())
    if on_axis[last] != LV_CAVITY:
        return contours
    points = np.outer([0, 0, heights[last] + aligned.layout.gap_mm / 2], [1, 1])
    lid: tuple = points, [last] * 2, [CAVITY, OUTER], [True] * 2, [False] * 2, [1, 1]
    return Contours(*(np.hstack(pair) for pair in zip(vars(contours).values(), lid, strict=True)))


def _anchor(axes: np.ndarray, precision: np.ndarray, is_slice: np.ndarray) -> np.ndarray:
    """A penalty on moving all planes together, of which the contours say nothing true.

    A stack can't move along the axis, so it does tell where the views lie along it.
    """
    together = axes.transpose(1, 0, 2).reshape(3, -1)[: 2 if is_slice.sum() > 2 else 3]
    rows = together * precision / np.sqrt(np.square(together) @ precision + 1e-6)[:, None]
    return ANCHOR_WEIGHT * rows.T @ rows


def _radii(bullets: Sequence[Bullet], coefficients: np.ndarray) -> np.ndarray:
    radii = [b.radii(c) for b, c in zip(bullets, coefficients.reshape(2, -1), strict=True)]
    return np.clip(radii, 1, rays.LONGEST_MM).astype(np.float32)


def _linearised(
    contours: Contours,
    surface: int,
    bullet: Bullet,
    radii: np.ndarray,
    axes: np.ndarray,
    shifts: np.ndarray,
    variance_mm2: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """One surface's points, its unknowns, and design · unknowns ≈ target in units of σ."""
    rows = np.flatnonzero(contours.surface == surface)
    points, plane = contours.points_mm[:, rows], contours.plane[rows]
    level, polar, azimuth = bullet.locate(points)
    # Of the surface as last fitted. The bullet's own would let all the planes drift together.
    steps = np.hstack([np.eye(3), -np.eye(3)])[..., None] / 2
    distance, *angles = rays.spherical(points[:, None] + steps)
    around = np.log(distance / rays.look_up(radii[None], *angles)[0] + 1e-3)
    gradient = around[:3] - around[3:]
    slopes = np.einsum("in,nij->nj", gradient, axes[plane])
    by_shift = np.zeros((len(rows), len(axes), 2))
    by_shift[np.arange(len(rows)), plane] = -slopes
    series = harmonics.polar_part(polar) * harmonics.azimuthal_part(azimuth)
    design = np.concatenate([series, by_shift.reshape(len(rows), -1)], axis=1)
    target = level - (slopes * shifts[plane]).sum(1)
    sigma = np.sqrt(variance_mm2[rows] * np.square(gradient).sum(0)) + 1e-4
    own = surface * harmonics.COUNT + np.arange(harmonics.COUNT)
    columns = np.concatenate([own, 2 * harmonics.COUNT + np.arange(2 * len(axes))])
    return rows, columns, design / sigma[:, None], target / sigma
