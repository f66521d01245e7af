"""A reconstruction as users get it: voxels, confidence, sizes and meshes."""

import dataclasses
from collections.abc import Iterator

import nibabel as nib
import numpy as np

from tf_cardio.core.errors import CardioError, Flag, Place
from tf_cardio.core.runtime import overlapped
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, MYOCARDIUM_G_PER_ML, RV_CAVITY
from tf_cardio.imaging.metrics import dice
from tf_cardio.imaging.plane import Plane
from tf_cardio.imaging.volume import Volume
from tf_cardio.io import nifti
from tf_cardio.io.mesh import Mesh
from tf_cardio.measuring.derived import with_derived
from tf_cardio.measuring.measurements import (
    FrameMeasurements,
    VentricularFunction,
    measure_function,
)
from tf_cardio.measuring.result import Provenance, joined
from tf_cardio.models.reconstructor import stack_check
from tf_cardio.models.reconstructor.interface import Estimate
from tf_cardio.models.reconstructor.label_maps import HeartPlanes
from tf_cardio.models.reconstructor.meshes import meshes_of
from tf_cardio.models.reconstructor.posterior import NINETY_PERCENT
from tf_cardio.models.reconstructor.ventricle import Grid, Ventricle

VOXEL_MM = 1.0
CINE_VOXEL_MM = 1.25
LARGE_SHIFT_MM = 8.0
_UNMEASURED: tuple[float | None, float | None, float | None] = None, None, None


@dataclasses.dataclass(frozen=True)
class Sizes:
    """One frame's, with the ends of their 90% intervals. None marks what was not measured."""

    frame: int
    lv_volume_ml: float | None = None
    lv_volume_low_ml: float | None = None
    lv_volume_high_ml: float | None = None
    lv_mass_g: float | None = None
    lv_mass_low_g: float | None = None
    lv_mass_high_g: float | None = None
    rv_volume_ml: float | None = None
    rv_volume_low_ml: float | None = None
    rv_volume_high_ml: float | None = None
    time_ms: float | None = None


@dataclasses.dataclass(frozen=True)
class PlaneFit:
    """The shift, in RAS+, that put a plane in line, and how well the result then agrees with it."""

    plane: str
    shift_x_mm: float
    shift_y_mm: float
    shift_z_mm: float
    shift_mm: float
    wall_dice: float


@dataclasses.dataclass(frozen=True, eq=False)
class Reconstruction:
    """What `reconstruct` made of one heart. Images are 4D for a cine.

    Attributes:
        labels: 0 background, 1 LV cavity, 2 myocardium, 3 RV cavity, in the input's patient space.
        confidence: On the same grid, the probability that a voxel is myocardium.
        measurements: One for each frame.
        function: None unless the input is a cine.
        planes: One for each plane that shows the ventricle.
        flags: Those of the labels that it was made from, and its own.
        is_edited: Whether those labels were corrected after `segment` or `measure` wrote them.
        name: The case's name, as the command gives it. Empty unless one path was given.
        source: That path.
    """

    labels: nib.Nifti1Image = dataclasses.field(repr=False)
    confidence: nib.Nifti1Image = dataclasses.field(repr=False)
    measurements: list[Sizes]
    function: VentricularFunction | None
    planes: list[PlaneFit] = dataclasses.field(repr=False)
    flags: list[Flag]
    provenance: Provenance = dataclasses.field(repr=False)
    estimate: Estimate = dataclasses.field(repr=False)
    is_edited: bool = False
    name: str = ""
    source: str = ""

    @property
    def description(self) -> str:
        """What was read, and what its values were taken to mean."""
        return self.provenance.description

    def ventricle(self, frame: int | None = None) -> Ventricle:
        """By default at end-diastole."""
        frame = self.function.ed_frame if frame is None and self.function else frame
        found = self.estimate.ventricles[self.estimate.frame if frame is None else frame]
        if found is None:
            raise CardioError(f"Frame {frame} has too few labels; choose another.")
        return found

    def meshes(self, frame: int | None = None) -> dict[str, Mesh]:
        """The closed surfaces `myocardium`, `cavity` and, if there is an RV, `rv_cavity`."""
        return meshes_of(self.ventricle(frame))

    def sample(self, seed: int, frame: int | None = None) -> nib.Nifti1Image:
        """Labels like `labels`, with an LV drawn from those that the planes allow."""
        ventricle = self.ventricle(frame)
        if np.isnan(ventricle.posterior.sigmas_ml).any():
            raise CardioError("Only the recommended model draws samples here; drop model_dir.")
        (radii,) = ventricle.posterior.sample(1, np.random.default_rng(seed))
        posterior = dataclasses.replace(ventricle.posterior, radii=radii)
        drawn = dataclasses.replace(ventricle, posterior=posterior)
        affine = self.labels.affine
        grid = Grid(affine[:3, 3], self.labels.shape[:3], affine[0, 0])
        return nifti.to_image(Volume(drawn.on(grid).labels, affine))


def measure(estimate: Estimate, heart: HeartPlanes) -> Reconstruction:
    """The voxels and sizes of `estimate`, with all that was known of the `heart` it was made of."""
    count, interval_ms = len(estimate.ventricles), heart.provenance.frame_interval_ms
    voxel_mm = CINE_VOXEL_MM if count > 2 else VOXEL_MM
    grid = Grid.around(list(filter(None, estimate.ventricles)), voxel_mm)
    labels, confidence = (np.zeros((*grid.shape, count), kind, "F") for kind in ("u1", "f4"))

    def fill(frame: int) -> Sizes:
        time_ms = interval_ms and frame * interval_ms
        if (ventricle := estimate.ventricles[frame]) is None:
            return Sizes(frame, time_ms=time_ms)
        fields = ventricle.on(grid)
        labels[..., frame] = fields.labels
        # In steps that a file compresses well.
        confidence[..., frame] = np.rint(256 * fields.confidence) / 256
        cavity, wall, rv = (
            float(np.count_nonzero(labels[..., frame] == label) * voxel_mm**3 / 1000)
            for label in (LV_CAVITY, MYOCARDIUM, RV_CAVITY)
        )
        cavity_sigma, wall_sigma = ventricle.posterior.sigmas_ml
        mass = interval(wall * MYOCARDIUM_G_PER_ML, wall_sigma * MYOCARDIUM_G_PER_ML)
        right = interval(rv, ventricle.rv.sigma_ml) if ventricle.rv else _UNMEASURED
        return Sizes(frame, *interval(cavity, cavity_sigma), *mass, *right, time_ms=time_ms)

    sizes = overlapped(fill, range(count))
    images = (Volume(a if count > 1 else a[..., 0], grid.affine) for a in (labels, confidence))
    reference = estimate.ventricles[estimate.frame]
    assert reference is not None
    planes = [
        _plane_fit(plane, shift, reference)
        for plane, shift in zip(estimate.planes, estimate.shifts_mm, strict=True)
        if plane.ventricle.any()
    ]
    label_image, confidence_image = map(nifti.to_image, images)
    function = _function(sizes, heart)
    return Reconstruction(
        label_image,
        confidence_image,
        sizes,
        function,
        planes,
        joined([*heart.flags, *estimate.flags, *_review(estimate, sizes, function, planes)]),
        heart.provenance,
        estimate,
        heart.is_edited,
    )


def interval(value: float, sigma: float) -> tuple[float, float | None, float | None]:
    """The value, and the ends of its 90% interval: log-normal, so that both are positive."""
    if np.isnan(sigma) or not value:
        return value, None, None
    factor = float(np.exp(NINETY_PERCENT * sigma / value))
    return value, value / factor, value * factor


def _function(sizes: list[Sizes], heart: HeartPlanes) -> VentricularFunction | None:
    frames = [
        FrameMeasurements(s.frame, s.lv_volume_ml, s.rv_volume_ml, s.lv_mass_g) for s in sizes
    ]
    function = measure_function(frames)
    is_whole_beat = all(flag.name != "partial_cycle" for flag in heart.flags)
    return function and with_derived(function, frames, heart.provenance, is_whole_beat)


def _review(
    estimate: Estimate,
    sizes: list[Sizes],
    function: VentricularFunction | None,
    planes: list[PlaneFit],
) -> Iterator[Flag]:
    """The flags that are about reported numbers, from those very numbers."""
    moved = max(planes, key=lambda plane: plane.shift_mm)
    if moved.shift_mm > LARGE_SHIFT_MM:
        reason = f"{moved.plane} was moved by {moved.shift_mm:.1f} mm."
        yield Flag("large_shift", reason, (Place(plane=moved.plane),))
    for frame in (function.ed_frame, function.es_frame) if function else (estimate.frame,):
        found_ml = {LV_CAVITY: sizes[frame].lv_volume_ml, RV_CAVITY: sizes[frame].rv_volume_ml}
        if ventricle := estimate.ventricles[frame]:
            long_axis = ventricle.pose[:3, 2]
            yield from stack_check.differences(estimate.frames[frame], long_axis, frame, found_ml)


def _plane_fit(plane: Plane, shift_mm: np.ndarray, ventricle: Ventricle) -> PlaneFit:
    wall = ventricle.at(plane.points_mm(np.indices(plane.labels.shape).reshape(2, -1))).wall < 0
    x, y, z, length = np.round([*shift_mm, np.linalg.norm(shift_mm)], 2).tolist()
    return PlaneFit(plane.name, x, y, z, length, dice(wall, plane.labels.ravel() == MYOCARDIUM))
