"""NIfTI in and out."""

import contextlib
import logging
import math
import os
import struct
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import ImageFileError
from nibabel.openers import ImageOpener
from nibabel.spatialimages import SpatialImage

from tf_cardio.core import files
from tf_cardio.core.errors import CardioError
from tf_cardio.imaging.volume import Volume
from tf_cardio.io import walk
from tf_cardio.io.subject import Subject

Source = str | os.PathLike | SpatialImage

# About forty usual cines (256 x 256 x 12 x 30), or 4 GB as float32.
MAX_VOXELS = 1_000_000_000
_MAX_AXIS_LENGTH = 32_767  # What a NIfTI-1 header can hold.
_MAX_EXTENSION_BYTES = 64 * 2**20
_MAX_GZIP_RATIO = 1032  # Deflate cannot do better.
_MOST_SLICES = 30
_SPACING_RANGE_MM = (0.1, 50.0)
_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}  # Metres and microns.
_SILENCING = threading.RLock()
_PLACEMENT_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def read_nifti(source: Source) -> Volume:
    """Reads a 3D or 4D file or image in its stored axis order, with an affine in millimetres."""
    volume, _ = read_with_grid(source)
    smallest, largest = _SPACING_RANGE_MM
    if volume.spacing_mm.min() < smallest or volume.spacing_mm.max() > largest:
        raise CardioError(
            f"{source_name(source)} has voxels of {by(volume.spacing_mm)} mm, outside "
            f"{smallest:g} to {largest:g} mm; correct the spacing or the units in its header."
        )
    return volume


def read_with_grid(source: Source) -> tuple[Volume, nib.Nifti1Header]:
    """Reads a volume of any spacing, and a header with its stored shape and placement alone."""
    name = source_name(source)
    with _reading(name):
        image = source if isinstance(source, SpatialImage) else open_image(Path(source))
        check_size(image.shape, name)
        grid = _grid_of(image)
        affine = _affine_mm(grid, name)
        array = _read_voxels(image, name)
    frames = [length for length in array.shape[3:] if length > 1]
    return Volume(array.reshape(*(*array.shape, 1)[:3], *frames), affine), grid


def open_image(path: Path) -> nib.Nifti1Pair:
    """Reads and checks a file's header, and none of its voxels."""
    if cause := walk.fault(path):
        raise CardioError(cause)
    if not path.is_file():
        raise CardioError(f"{path} is not a file; check the path.")
    if not os.access(path, os.R_OK):
        raise CardioError(f"{path} may not be read; check its permissions.")
    if path.stat().st_size == 0:
        raise CardioError(f"{path} is empty; copy or export it again.")
    with _reading(str(path)), contextlib.suppress(ImageFileError):
        _check_extensions(path)
        if isinstance(image := nib.load(path), nib.Nifti1Pair):
            check_size(image.shape, str(path))
            return image
    raise CardioError(
        f"{path} is not NIfTI, or its header is truncated; give a whole .nii or .nii.gz file, "
        "or for DICOM the folder."
    )


def affine_mm(image: SpatialImage) -> np.ndarray:
    """(4, 4) from voxel indices to RAS+ millimetres, as `read_with_grid` would give it."""
    with _reading(source_name(image)):
        return _affine_mm(_grid_of(image), source_name(image))


def few_values(image: nib.Nifti1Pair, most: int, is_likely: bool) -> np.ndarray | None:
    """The values in the first frame, if they are whole numbers and at most `most`.

    Where that `is_likely`, the first slice is enough.
    """
    first_frame = (0,) * (len(image.shape) - 3)
    first_slice = (0,) * (len(image.shape) - 2)
    with _reading(source_name(image)):
        # One slice shows most scans for what they are, and is quick to unpack.
        for index in (first_slice,) if is_likely else (first_slice, first_frame):
            values = np.unique(np.nan_to_num(np.abs(image.dataobj[(..., *index)])))
            if len(values) > most or not np.allclose(values, values.round(), atol=1e-3):
                return None
    return values


def write_nifti(path: Path, volume: Volume) -> None:
    save_nifti(path, to_image(volume))


def save_nifti(path: Path, image: nib.Nifti1Image) -> None:
    """Writes the whole file or none of it. nibabel compresses at gzip's fastest level."""
    with files.replacing(path) as temporary:
        nib.save(image, temporary)


def to_image(volume: Volume) -> nib.Nifti1Image:
    image = nib.Nifti1Image(volume.array, volume.affine)
    image.header.set_xyzt_units("mm")
    return image


def check_size(shape: tuple[int, ...], name: str) -> None:
    """Refuses a shape that no scan has, before any memory is set aside for it."""
    lengths = [int(length) for length in shape]
    claim = " x ".join(map(str, lengths))
    if len(lengths) < 2 or min(lengths) < 1 or sum(length > 1 for length in lengths[3:]) > 1:
        raise CardioError(
            f"{name} has shape {claim}; save it as (x, y, slices) or (x, y, slices, frames)."
        )
    if math.prod(lengths) > MAX_VOXELS or max(lengths) > _MAX_AXIS_LENGTH:
        raise CardioError(
            f"{name} claims {claim} voxels, over the limit of {MAX_VOXELS:,} in all and "
            f"{_MAX_AXIS_LENGTH:,} along an axis; crop it, or export it again if that is wrong."
        )


def source_name(source: Source | Subject) -> str:
    """What to call the source in a message."""
    if isinstance(source, SpatialImage):
        return source.get_filename() or "The image"
    return os.fspath(source.path if isinstance(source, Subject) else source)


def by(lengths: np.ndarray) -> str:
    """Lengths as '1.25 x 1.25 x 10'."""
    return " x ".join(f"{length:.4g}" for length in lengths)


@contextlib.contextmanager
def silenced(logger_name: str) -> Iterator[None]:
    """Mutes a library's remarks on flawed headers, which are many and can quote identifiers."""
    logger = logging.getLogger(logger_name)
    # Both settings are global, so two threads would restore each other's.
    with _SILENCING, warnings.catch_warnings(action="ignore"):
        level = logger.level
        logger.setLevel(logging.CRITICAL + 1)
        try:
            yield
        finally:
            logger.setLevel(level)


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        with silenced("nibabel.global"):
            yield
    except CardioError:
        raise
    except MemoryError as error:
        raise CardioError(f"{name} does not fit in memory; crop it or free some.") from error
    except Exception as error:  # nibabel, gzip and NumPy have no error type in common.
        raise CardioError(f"{name} is truncated or damaged; copy or export it again.") from error


def _check_extensions(path: Path) -> None:
    """nibabel reads whatever a header claims to lie between itself and the voxels."""
    if path.name.lower().endswith((".img", ".img.gz")):
        path = Path(str(nib.Nifti1Pair.filespec_to_file_map(path)["header"].filename))
    try:
        with ImageOpener(os.fspath(path)) as stream:
            start = stream.read(nib.Nifti2Header.sizeof_hdr + 8)
    except (OSError, EOFError):  # Loading it will name the cause.
        return
    for kind in (nib.Nifti1Header, nib.Nifti2Header):
        if kind.may_contain_header(start):
            size = kind.sizeof_hdr
            header = kind(start[:size], check=False)
            flag, first = struct.unpack_from(f"{header.endianness}B3xI", start + bytes(8), size)
            claimed = max(float(header["vox_offset"]), first if flag else 0)
            if claimed > _MAX_EXTENSION_BYTES:
                raise CardioError(
                    f"{path} claims a header extension of {claimed / 2**20:,.0f} MB, over the "
                    f"limit of {_MAX_EXTENSION_BYTES // 2**20} MB; export it again."
                )


def _read_voxels(image: SpatialImage, name: str) -> np.ndarray:
    proxy = image.dataobj
    if isinstance(proxy, ArrayProxy) and isinstance(proxy.file_like, str):
        path = Path(proxy.file_like)
        ratio = {".nii": 1, ".gz": _MAX_GZIP_RATIO}.get(path.suffix.lower(), math.inf)
        if math.prod(proxy.shape) * proxy.dtype.itemsize > ratio * path.stat().st_size:
            raise EOFError("The file is too short for the voxels that its header claims.")
        with ImageOpener(proxy.file_like) as stream:
            spec = (proxy.shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter)
            array = np.asarray(ArrayProxy(stream, spec, mmap=False))
            stream.read(1)  # gzip verifies its checksum only on reading past the end.
    else:
        array = np.asarray(proxy)
    if array.dtype.names:
        raise CardioError(f"{name} holds colour voxels; export it in grey values.")
    if array.dtype.kind == "c":
        return np.abs(array)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _grid_of(image: SpatialImage) -> nib.Nifti1Header:
    """Copies numbers into a fresh header, as text fields and extensions can name the patient."""
    grid = nib.Nifti1Header()
    grid.set_data_shape(image.shape)
    if isinstance(image, nib.Nifti1Pair):
        for field in _PLACEMENT_FIELDS:
            grid[field] = image.header[field]
        grid["pixdim"][0] = -1 if grid["pixdim"][0] < 0 else 1
    if image.affine is not None and not np.allclose(
        image.affine, grid.get_best_affine(), atol=1e-4, equal_nan=True
    ):
        # An image in memory may carry an affine that its header has not been told of.
        grid.set_sform(image.affine, "aligned")
        grid["pixdim"][1:4] = nib.affines.voxel_sizes(image.affine)
    return grid


def _affine_mm(grid: nib.Nifti1Header, name: str) -> np.ndarray:
    """Reconciles the affine with pixdim. Where they differ, a spacing of 1 is a placeholder."""
    affine = grid.get_best_affine()
    if not grid["sform_code"] and not grid["qform_code"]:
        # nibabel centres such a scan. ITK-SNAP and Slicer start it at the origin, along LPS+.
        affine = np.diag([*nib.affines.voxel_sizes(affine) * [-1, -1, 1], 1])
    lengths = nib.affines.voxel_sizes(affine)
    if not lengths[2] and lengths[:2].all() and grid["dim"][3] == 1:
        # A single slice with no thickness.
        affine[:3, 2], lengths[2] = np.cross(*(affine[:3, :2] / lengths[:2]).T), 1
    if not lengths[2] and lengths[:2].all() and grid["dim"][3] > _MOST_SLICES:
        raise CardioError(
            f"{name} has {grid['dim'][3]} images in one block and no slice direction, as dcm2niix "
            "writes when slices have unequal numbers of frames, so its slices are out of phase; "
            "give the DICOM folder."
        )
    if not np.isfinite(affine).all() or not abs(np.linalg.det(affine[:3, :3] / lengths)) > 0.9:
        raise CardioError(
            f"{name} has an affine whose axes are missing or far from perpendicular; "
            "export it again, or resample it to a rectangular grid."
        )
    pixdim = np.abs(grid["pixdim"][1:4]).astype(float)
    pixdim[~np.isfinite(pixdim) | (pixdim == 0)] = 1
    differs = ~np.isclose(lengths, pixdim, rtol=0.02, atol=0)
    only_reordered = np.allclose(np.sort(lengths), np.sort(pixdim), rtol=0.02, atol=0)
    if not only_reordered and not np.allclose(pixdim[differs], 1):
        if not np.allclose(lengths[differs], 1, atol=1e-3):
            raise CardioError(
                f"{name} has an ambiguous voxel size: its affine says {by(lengths)} and its "
                f"pixdim {by(pixdim)}; set both to the true spacing."
            )
        affine[:3, :3] *= pixdim / lengths
    affine[:3] *= _MM_PER_UNIT_CODE.get(int(grid["xyzt_units"]) % 8, 1.0)
    return affine
