"""A user's scan, however it was stored, as one clean stack, and the way back to its grid."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel import orientations
from nibabel.spatialimages import SpatialImage

from tf_cardio.core.errors import CardioError, Flag
from tf_cardio.imaging import axes
from tf_cardio.imaging.volume import Volume
from tf_cardio.imaging.voxel_grid import VoxelGrid, with_frames
from tf_cardio.io import (
    discovery,
    nifti,
    nifti_parts,
    nifti_subjects,
    stacked_frames,
    view_files,
    vitals,
)
from tf_cardio.io.sidecar import read_sidecar
from tf_cardio.io.study import assembly, selection, views
from tf_cardio.io.study.cine_slices import Slice
from tf_cardio.io.study.concerns import concerns, partial_cycle
from tf_cardio.io.study.picture import Image
from tf_cardio.io.study.spacing import Stack
from tf_cardio.io.subject import SeriesUse, Subject, extent, identify, is_nifti

_PIXEL_RANGE_MM = (0.2, 5.0)
_SLICE_SPACING_RANGE_MM = (0.3, 30.0)
_SLICE_THICKNESS_RANGE_MM = (3.0, 15.0)
_MIN_PIXELS_ACROSS = 16
_MAX_THICK_SLICES = 64
_MOST_FRAMES = 100
# In RAS+. The small parts break ties between axes.
_TOWARDS_FIRST_AXIS = np.array([-0.93, -0.31, 0.17])
# How far outside the 1st-to-99th percentile range a value lies, in multiples of that range.
_HOT_RANGES = 4
_ABSURD_RANGES = 1000
_MAX_HOT_PATCH_PIXELS = 16


@dataclasses.dataclass(frozen=True, eq=False)
class PossibleView:
    """A plane that may be a long-axis view. Its pixels wait until they are asked for.

    Attributes:
        title: Its series' number, or its file's name.
        place: (x, y, 1, 1), and blank.
    """

    title: str
    place: Volume
    read: Callable[[], "Scan"]


@dataclasses.dataclass(frozen=True)
class Scan:
    """A short-axis scan or a single slice of any kind, ready to segment.

    Attributes:
        stack: float32 and finite, (x, y, slices, frames), on right-handed axes that depend on
            the scan's place in the patient and not on how it was stored. If that place is true,
            slices run from base to apex. Intensities have any scale.
        frame_interval_ms: None for a single frame, or where the input does not say.
        description: What was read, without any text from a header.
        is_assembled: Whether the stack was put together from several files.
        missing_slices: Slices of `stack` that the input lacks, filled from their neighbours.
        has_slice_positions: Whether each slice came with its place, so that no gap is unknown.
        concerns: Reasons for doubt that the headers or the layout give, one for each flag.
        series: Which of a study's series were used, which were left, and why.
        heart_rate_bpm: None unless the input states it, as is `bsa_m2`, the body's surface area.
        dicom_sources: For DICOM, the images behind `assembled_image`.
        views: The study's other planes, or the files beside the stack. Of repeats, the best last.
        seems_view: For a single slice, whether its angle or its name is that of a long-axis view.
    """

    stack: Volume
    description: str
    _grid: nib.Nifti1Header = dataclasses.field(repr=False)
    _to_input_axes: np.ndarray = dataclasses.field(repr=False)
    frame_interval_ms: float | None = None
    is_assembled: bool = False
    missing_slices: tuple[int, ...] = ()
    has_slice_positions: bool = False
    concerns: tuple[Flag, ...] = ()
    series: tuple[SeriesUse, ...] = ()
    heart_rate_bpm: float | None = None
    bsa_m2: float | None = None
    dicom_sources: assembly.Sources | None = dataclasses.field(default=None, repr=False)
    views: tuple[PossibleView, ...] = dataclasses.field(default=(), repr=False)
    seems_view: bool = False

    def on_input_grid(self, labels: np.ndarray) -> nib.Nifti1Image:
        """Gives labels shaped like `stack.array` the input's shape and placement, as uint8."""
        return self._image(labels.astype(np.uint8, copy=False))

    @property
    def file_grid(self) -> VoxelGrid:
        """That of `on_input_grid`, once it is saved and read again."""
        image = self.on_input_grid(np.broadcast_to(np.uint8(0), self.stack.array.shape))
        shape = [*(*image.shape, 1)[:3], math.prod(image.shape[3:])]
        return VoxelGrid(shape, nifti.affine_mm(image).tolist())

    def assembled_image(self) -> nib.Nifti1Image:
        """The stack on the grid of `on_input_grid`; for DICOM, (columns, rows, slices, frames)."""
        array = self.stack.array
        # Scanners give integers, which compress in half the time.
        integers = array.astype(np.int16) if max(array.max(), -array.min()) < 2**15 else array
        return self._image(integers if np.array_equal(integers, array) else array)

    def _image(self, array: np.ndarray) -> nib.Nifti1Image:
        if array.shape != self.stack.array.shape:
            raise ValueError(f"Expected shape {self.stack.array.shape}, received {array.shape}.")
        # The reshape moves only axes of length 1, except for a cine stored without a slice axis.
        if array.shape[3] > 1 and np.prod(self._grid.get_data_shape()[3:]) == 1:
            array = array.swapaxes(2, 3)[:, :, :: int(self._to_input_axes[2, 1])]
        stored = orientations.apply_orientation(array, self._to_input_axes)
        stored = stored.reshape(self._grid.get_data_shape())
        return nib.Nifti1Image(stored, self._grid.get_best_affine(), self._grid, dtype=array.dtype)


def read_scan(source: Subject | nifti.Source, series: Sequence[int] = ()) -> Scan:
    """Reads one subject: a NIfTI file, a nibabel image, or a folder of DICOM or NIfTI files.

    Args:
        series: Numbers of the series to use, where a study has several.
    """
    name = nifti.source_name(source)
    try:
        if isinstance(source, SpatialImage):
            return _read_nifti(source, name)
        subject = source if isinstance(source, Subject) else _only_subject(Path(source))
        return _with_views(_read_subject(subject, name, series), subject, name)
    except MemoryError as error:
        raise CardioError(f"{name} does not fit in memory; crop it or free some.") from error
    except OSError as error:
        raise CardioError(f"{name} cannot be read ({error.strerror}); check the path.") from error


def _with_views(scan: Scan, subject: Subject, name: str) -> Scan:
    if scan.stack.array.shape[2] == 1:
        is_named = is_nifti(subject.files[0]) and nifti_subjects.is_long_axis(subject.files[0])
        return dataclasses.replace(scan, seems_view=scan.seems_view or is_named)
    if subject.is_view:
        raise CardioError(
            f"{name} is named as a long-axis view, but has several slices; give one view as "
            "(x, y, 1, frames), or add the short-axis scan."
        )
    found, faults = list(scan.views), []
    for view in subject.views:
        try:
            place = view_files.place_of(view.files[0])
            found.append(
                PossibleView(view.files[0].name, place, functools.partial(read_scan, view))
            )
        except CardioError:
            faults.append(view_files.unusable(view.files[0].name))
    return dataclasses.replace(scan, views=tuple(found), concerns=(*scan.concerns, *faults))


def _only_subject(path: Path) -> Subject:
    subjects = discovery.find_scans([path])
    usable = [subject for subject in subjects if not subject.error] or subjects[:1]
    # Conversions may lie beside the DICOM files of the study that the folder stands for.
    studies = [one for one in usable if one.files and not is_nifti(one.files[0])]
    if len(studies) == 1 and studies[0].named_after == identify(path):
        return studies[0]
    if len(usable) > 1:
        raise CardioError(
            f"{path} holds {len(usable)} patients, studies or scans; give one of them, or give the "
            "folder to `tf-cardio segment`."
        )
    return usable[0]


def _read_subject(subject: Subject, name: str, series: Sequence[int]) -> Scan:
    if subject.error:
        raise CardioError(subject.error)
    paths = list(filter(is_nifti, subject.files))
    if subject.path in subject.files:
        return _read_nifti(subject.path, name)
    if not paths:
        from tf_cardio.io import dicom

        return _from_study(*dicom.read_images(subject.files, name), "DICOM", name, series)
    if len(paths) == 1:
        return _read_nifti(paths[0], name)
    if nifti_subjects.are_phases(paths):
        scan = _from_volume(*nifti_parts.read_phases(paths), name)
        description = f"{scan.description}, from a file for each frame"
        return dataclasses.replace(scan, description=description, is_assembled=True)
    return _from_study(nifti_parts.read_images(paths), nifti_parts.decode, "NIfTI", name, series)


def _from_study(
    images: Sequence[Image], decode: assembly.Decoder, kind: str, name: str, series: Sequence[int]
) -> Scan:
    """Decodes the pixels of the short-axis cine alone. `series` overrides the choice of it."""
    chosen, rivals, crossing, uses = selection.find_short_axis(images, name, series)

    def possible(one: Slice) -> PossibleView:
        alone, first = views.alone(one), one.images[0]
        place = Volume(
            np.zeros((*one.plane.shape, 1, 1), bool), assembly.affine_of(alone, one.plane)
        )
        title = f"Series {first.series_number}" if first.series_number else "A series"
        return PossibleView(title, place, functools.partial(_assembled, alone, decode, kind, name))

    return dataclasses.replace(
        _assembled(chosen, decode, kind, name),
        concerns=tuple(concerns(chosen, rivals)),
        series=uses,
        views=tuple(map(possible, crossing)),
    )


def _assembled(chosen: Stack, decode: assembly.Decoder, kind: str, name: str) -> Scan:
    cine, description, sources = assembly.assemble(chosen, decode, kind, name)
    stack, to_input_axes = _canonical(cine, slice_axis=2, name=name)
    check_spacing(stack, name)
    grid = nifti.to_image(cine if chosen.frames > 1 else cine.with_array(cine.array[..., 0])).header
    grid.set_qform(cine.affine, "scanner")
    grid.set_sform(cine.affine, "scanner")
    grid.set_xyzt_units("mm", "sec")
    grid["pixdim"][4] = chosen.interval_ms / 1000
    slices = chosen.slices[:: int(to_input_axes[2, 1])]
    firsts = [one.images[0] for one in chosen.present]
    reach_ms = chosen.interval_ms * chosen.frames
    return Scan(
        stack=stack,
        frame_interval_ms=chosen.interval_ms or None,
        description=description,
        is_assembled=True,
        missing_slices=tuple(index for index, one in enumerate(slices) if one is None),
        _grid=grid,
        _to_input_axes=to_input_axes,
        has_slice_positions=True,
        seems_view=_lies_like_a_view(stack),
        heart_rate_bpm=vitals.heart_rate_bpm([image.beat_ms for image in firsts], reach_ms),
        bsa_m2=firsts[0].bsa_m2,
        dicom_sources=sources if kind == "DICOM" else None,
    )


def _read_nifti(source: Path | SpatialImage, name: str) -> Scan:
    image = nifti.open_image(source) if isinstance(source, Path) else source
    volume, grid = nifti.read_with_grid(image)
    scan = _from_volume(volume, grid, name)
    filename = image.get_filename()
    sidecar = read_sidecar(image, Path(filename) if filename else None)
    frames = with_frames(volume).array.shape[3]
    interval_ms = sidecar.frame_interval_ms(grid)
    if sidecar.is_converted:
        # The labels' header must not pass the repetition time on as their frame interval.
        grid["pixdim"][4] = (interval_ms or 0) / 1000
        reach_ms = (interval_ms or 0) * frames
        scan = dataclasses.replace(
            scan,
            concerns=partial_cycle(frames, reach_ms, sidecar.beat_ms),
            heart_rate_bpm=vitals.heart_rate_bpm([sidecar.beat_ms], reach_ms),
        )
    return dataclasses.replace(scan, frame_interval_ms=interval_ms, bsa_m2=sidecar.bsa_m2)


def _from_volume(volume: Volume, grid: nib.Nifti1Header, name: str) -> Scan:
    slice_axis = find_slice_axis(volume, name)
    stack, to_input_axes = _canonical(volume, slice_axis, name)
    if volume.array.ndim == 3:
        stacked_frames.refuse_if_stacked(volume, slice_axis, name)
    if stacked_frames.is_one_heartbeat(stack.array[..., 0]):
        stack = _slices_as_frames(stack, int(to_input_axes[2, 1]), name)
    check_spacing(stack, name)
    description = f"NIfTI: {extent(*stack.array.shape[2:])}"
    return Scan(stack, description, grid, to_input_axes, seems_view=_lies_like_a_view(stack))


def _lies_like_a_view(stack: Volume) -> bool:
    """A plane that is square to the patient's axes has seldom kept its true angle."""
    normal = stack.affine[:3, 2] / stack.spacing_mm[2] * [-1, -1, 1]
    is_oblique = abs(normal).max() < 0.9999
    return bool(stack.array.shape[2] == 1 and is_oblique and not selection.faces_long_axis(normal))


def find_slice_axis(volume: Volume, name: str) -> int:
    """`axes.slice_axis`, for a file that has two image axes and leaves no doubt of the third."""
    shape = np.array(volume.array.shape[:3])
    if np.median(shape) < _MIN_PIXELS_ACROSS:
        raise CardioError(
            f"{name} has shape {nifti.by(np.array(volume.array.shape))}, without two image axes "
            "among the first three; save it as (x, y, slices, frames)."
        )
    shallow, thick = axes.shallow_axis(volume), axes.thick_axis(volume)
    if thick is not None and shallow not in (None, thick) and shape[thick] > _MAX_THICK_SLICES:
        raise CardioError(
            f"{name} has an ambiguous slice axis: its shape is {nifti.by(shape)} but its voxels "
            f"are {nifti.by(volume.spacing_mm)} mm; reorder the affine together with the array."
        )
    return axes.slice_axis(volume)


def _canonical(volume: Volume, slice_axis: int, name: str) -> tuple[Volume, np.ndarray]:
    """Returns the repaired stack, and the nibabel orientation (3, 2) that undoes its reordering."""
    directions = (volume.affine[:3, :3] / volume.spacing_mm).T
    second, first = sorted(
        {0, 1, 2} - {slice_axis}, key=lambda axis: abs(directions[axis] @ _TOWARDS_FIRST_AXIS)
    )
    order = [first, second, slice_axis]
    first_sign = np.copysign(1, directions[first] @ _TOWARDS_FIRST_AXIS)
    slice_sign = np.copysign(1, directions[slice_axis] @ axes.TOWARDS_APEX)
    second_sign = np.sign(np.linalg.det(directions[order])) * first_sign * slice_sign
    to_input_axes = np.column_stack([order, [first_sign, second_sign, slice_sign]]).astype(int)
    to_stack_axes = np.column_stack([range(3), to_input_axes[:, 1]])[np.argsort(order)]

    array = with_frames(volume).array
    affine = volume.affine @ orientations.inv_ornt_aff(to_stack_axes, array.shape)
    array = _repaired(orientations.apply_orientation(array, to_stack_axes), name)
    return Volume(array, affine), to_input_axes


def _repaired(stored: np.ndarray, name: str) -> np.ndarray:
    """A float32 copy of (x, y, slices, frames) with NaN, infinite and hot pixels filled in."""
    step = max(1, round((stored.size / 250_000) ** 0.5))
    sample = stored[::step, ::step].astype(np.float64)
    sample = sample[np.isfinite(sample)]
    if not sample.size or sample.min() == sample.max():
        raise CardioError(f"{name} is blank: it has no contrast; export the scan again.")
    low, high = np.percentile(sample, [1, 99])
    if low == high:
        low, high = sample.min(), sample.max()
    # Extreme scales would overflow float32 when squared. A power of two loses no precision.
    scale = 1.0 if 1e-3 < high - low < 1e6 else 2.0 ** -np.round(np.log2(high - low))
    low, high = float(low * scale), float(high * scale)

    array = np.empty(stored.shape, np.float32, order="F")
    with np.errstate(all="ignore"):
        for index in range(stored.shape[3]):
            frame = array[..., index]
            frame[...] = stored[..., index] if scale == 1 else stored[..., index] * scale
            extremes = np.array([frame.min(), frame.max()])
            if not _is_within(extremes, low, high, _HOT_RANGES).all():
                _fill(frame, _bad_pixels(frame, low, high), background=low)
    return array


def _is_within(values: np.ndarray, low: float, high: float, ranges: int) -> np.ndarray:
    return (values >= low - ranges * (high - low)) & (values <= high + ranges * (high - low))


def _bad_pixels(frame: np.ndarray, low: float, high: float) -> np.ndarray:
    """Marks (x, y, slices) where it is extreme, but for patches large enough to be anatomy."""
    from scipy import ndimage  # Slow to import, and clean scans never need it.

    is_absurd = ~_is_within(frame, low, high, _ABSURD_RANGES)
    is_hot = ~_is_within(frame, low, high, _HOT_RANGES) & ~is_absurd
    within_slice = np.pad(np.ones((3, 3, 1)), [(0, 0), (0, 0), (1, 1)])
    patches, _ = ndimage.label(is_hot, within_slice)
    return is_absurd | (is_hot & (np.bincount(patches.ravel())[patches] <= _MAX_HOT_PATCH_PIXELS))


def _fill(frame: np.ndarray, is_bad: np.ndarray, background: float) -> None:
    """Sets bad pixels of (x, y, slices) to the mean of good neighbours in the slice, in place."""
    for _ in range(2):  # Holes wider than two rings are masked background, not dead pixels.
        values = np.pad(np.where(is_bad, 0, frame), [(1, 1), (1, 1), (0, 0)])
        weights = np.pad(~is_bad, [(1, 1), (1, 1), (0, 0)]).astype(np.float32)
        total, count = (
            padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
            for padded in (values, weights)
        )
        is_reached = is_bad & (count > 0)
        frame[is_reached] = total[is_reached] / count[is_reached]
        is_bad = is_bad & ~is_reached
    frame[is_bad] = background


def _slices_as_frames(stack: Volume, stored_direction: int, name: str) -> Volume:
    thinnest, thickest = _SLICE_THICKNESS_RANGE_MM
    is_lost = np.isclose(stack.spacing_mm[2], 1) and stack.array.shape[2] <= _MOST_FRAMES
    if stack.array.shape[3] > 1 or not (is_lost or thinnest <= stack.spacing_mm[2] <= thickest):
        raise CardioError(
            f"{name} is ambiguous: its {stack.array.shape[2]} slices look like the frames of one "
            "heartbeat; save it as (x, y, slices, frames), with the slice thickness in its header."
        )
    affine = stack.affine.copy()
    if stored_direction < 0:  # Time keeps its stored order, and the slice its stored place.
        affine[:, 3] += affine[:, 2] * (stack.array.shape[2] - 1)
    return Volume(stack.array[:, :, ::stored_direction].swapaxes(2, 3), affine)


def check_spacing(stack: Volume, name: str) -> None:
    spacing_mm = stack.spacing_mm
    smallest, largest = np.transpose([_PIXEL_RANGE_MM, _PIXEL_RANGE_MM, _SLICE_SPACING_RANGE_MM])
    # Nothing is measured through a single slice, so any thickness will do.
    is_outside = (spacing_mm < smallest) | (spacing_mm > largest)
    if is_outside[: 2 if stack.array.shape[2] == 1 else 3].any():
        raise CardioError(
            f"{name} has voxels of {nifti.by(spacing_mm)} mm, but a heart scan has pixels of "
            f"{smallest[0]:g} to {largest[0]:g} mm and slices {smallest[2]:g} to {largest[2]:g} mm "
            "apart; correct the spacing or the units in its header."
        )
    if np.isclose(spacing_mm[2], 1) and 1 < stack.array.shape[2] < 40:
        raise CardioError(
            f"{name} has voxels of {nifti.by(spacing_mm)} mm, so its whole stack would be "
            f"{stack.array.shape[2]} mm deep; write the true spacing into its header."
        )
