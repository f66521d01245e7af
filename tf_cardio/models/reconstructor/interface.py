"""Any reconstruction model as a function from planes to ventricles."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from tf_cardio.core.errors import CardioError, Flag, Place
from tf_cardio.core.runtime import overlapped
from tf_cardio.imaging import rays
from tf_cardio.imaging.labels import LV_CAVITY
from tf_cardio.imaging.plane import Plane
from tf_cardio.models.reconstructor import checks, motion
from tf_cardio.models.reconstructor.fit import (
    Fit,
    Observation,
    fit_either_way,
    fit_surfaces,
    observe,
)
from tf_cardio.models.reconstructor.label_maps import HeartPlanes
from tf_cardio.models.reconstructor.posterior import Posterior, sound
from tf_cardio.models.reconstructor.prior import Prior, smoothness_prior
from tf_cardio.models.reconstructor.ventricle import Ventricle

SHIFT_FRAMES = 4
SLIVER_MM2 = 200


@dataclasses.dataclass(frozen=True)
class Estimate:
    """
    Attributes:
        ventricles: One for each frame; None where a frame has too few labels.
        frame: That with the largest cavity.
        frames: Each frame's planes, with the shifts corrected.
        shifts_mm: (planes, 3) in patient space.
    """

    ventricles: list[Ventricle | None]
    frame: int
    frames: list[list[Plane]]
    shifts_mm: np.ndarray
    flags: list[Flag]

    @property
    def planes(self) -> list[Plane]:
        return self.frames[self.frame]


@dataclasses.dataclass(frozen=True)
class Reconstructor:
    """Fits surfaces under `prior`, and hands the fit to `finish`."""

    prior: Prior
    finish: Callable[[Fit], Ventricle]
    has_rv: bool = False

    def __call__(self, heart: HeartPlanes) -> Estimate:
        try:
            return self._estimate(heart)
        except checks.MisfitError as error:
            if error.name not in heart.optional:
                raise
            flag = Flag("view_disagrees", f"{error.finding}, so {error.name} is left out.")
            estimate = self(heart.without(error.name))
        return dataclasses.replace(estimate, flags=[flag, *estimate.flags])

    def _estimate(self, heart: HeartPlanes) -> Estimate:
        frame = int(np.argmax([_cavity_mm2(planes) for planes in heart.frames]))
        checks.check_placement(heart.frames[frame])
        seen = observe(heart.frames[frame])
        checks.check_extent(seen)
        heart = dataclasses.replace(heart, may_shift=heart.may_shift & ~_are_slivers(seen))
        fit = fit_either_way(seen, self.prior, heart.may_shift)
        flags = list(checks.review(fit))
        shifts_mm = self._shifts_mm(heart, fit, frame)
        frames = [[p.shifted(s) for p, s in zip(f, shifts_mm, strict=True)] for f in heart.frames]

        def follow(planes: Sequence[Plane]) -> Ventricle | None:
            own = self._other_frame(planes, fit, np.zeros(len(planes), bool))
            if own is None:
                return None
            return self.finish(dataclasses.replace(own, shift_sigma_mm=fit.shift_sigma_mm))

        ventricles: list[Ventricle | None] = [None]
        if len(frames) > 1:
            ventricles = overlapped(follow, frames)
        ventricles[frame] = ventricles[frame] or self.finish(fit)
        if empty := tuple(Place(frame=i) for i, found in enumerate(ventricles) if found is None):
            reason = f"{len(empty)} frames have too few labels to measure."
            flags.append(Flag("empty_frames", reason, empty))
        return Estimate(motion.steadied(ventricles), frame, frames, shifts_mm, flags)

    def _other_frame(self, planes: Sequence[Plane], fit: Fit, is_free: np.ndarray) -> Fit | None:
        try:
            seen = observe(planes, fit.seen.layout)
            checks.check_extent(seen)
        except CardioError:
            return None
        return fit_surfaces(seen, self.prior, is_free)

    def _shifts_mm(self, heart: HeartPlanes, fit: Fit, frame: int) -> np.ndarray:
        """A breath-hold lasts through the cycle, so a plane has one shift: a few frames' mean."""
        count = len(heart.frames)
        spread = {(frame + i * count // SHIFT_FRAMES) % count for i in range(SHIFT_FRAMES)}
        others = sorted(spread - {frame})
        fits = [self._other_frame(heart.frames[i], fit, heart.may_shift) for i in others]
        found = [fit, *filter(None, fits)]
        sizes = np.array([[plane.ventricle.sum() for plane in f.seen.planes] for f in found])
        shifts = np.array([f.shifts_mm @ f.seen.layout.pose[:3, :3].T for f in found])
        return np.einsum("fp,fpi->pi", sizes / sizes.sum(0).clip(1), shifts)


def _are_slivers(seen: Observation) -> np.ndarray:
    """(planes,): a speck of wall at the base would fit anywhere on the rim, so tells no shift."""
    return np.array(
        [
            is_slice
            and plane.height_mm > 0
            and plane.ventricle.sum() * plane.pixel_mm**2 < SLIVER_MM2
            for plane, is_slice in zip(seen.planes, seen.layout.is_slice, strict=True)
        ]
    )


def _cavity_mm2(planes: Sequence[Plane]) -> float:
    return sum(np.count_nonzero(p.labels == LV_CAVITY) * p.pixel_mm**2 for p in planes)


def certain(radii: np.ndarray) -> Posterior:
    """For a model that says nothing of its own error."""
    return Posterior(radii, np.zeros((1, *radii.shape), np.float32), np.full(2, np.nan))


def as_fitted(fit: Fit) -> Ventricle:
    # The smooth fit can't end the wall sharply, and would leave a film over the valves.
    radii = fit.radii.copy()
    radii[1, : rays.ROWS // 2] -= 2 * (np.diff(radii, axis=0)[0, : rays.ROWS // 2] < 2)
    return Ventricle(fit.seen.layout.pose, certain(sound(radii)))


def interpolator(*_: object) -> Reconstructor:
    """The baseline that learns nothing."""
    return Reconstructor(smoothness_prior(), as_fitted)
