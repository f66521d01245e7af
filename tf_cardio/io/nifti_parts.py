"""A scan that is spread over NIfTI files: one for each phase, or as a converter split it."""

import collections
import math
from collections.abc import Sequence
from pathlib import Path

import nibabel as nib
import numpy as np

from tf_cardio.core.errors import CardioError
from tf_cardio.imaging.volume import Volume
from tf_cardio.io import nifti
from tf_cardio.io.sidecar import Sidecar, read_sidecar
from tf_cardio.io.study.picture import NOT_MAGNITUDE, Contrast, Image, PixelGrid, is_flow
from tf_cardio.io.subject import grouped_by


def read_phases(paths: Sequence[Path]) -> tuple[Volume, nib.Nifti1Header]:
    """Like `nifti.read_with_grid`, for a single file or for 3D files as the frames of a cine."""
    first, grid = nifti.read_with_grid(paths[0])
    if len(paths) == 1:
        return first, grid
    nifti.check_size((*first.array.shape[:3], len(paths)), str(paths[0].parent))
    arrays = [first.array]
    for path in paths[1:]:
        volume, _ = nifti.read_with_grid(path)
        if volume.array.shape != first.array.shape or not np.allclose(
            volume.affine, first.affine, atol=0.01
        ):
            raise CardioError(
                f"{paths[0]} and {path.name} are named as phases of one scan, but differ in shape "
                "or position; save them on one grid, or give each file as a path of its own."
            )
        arrays.append(volume.array)
    array = np.stack(arrays, axis=3)
    pixdim = grid["pixdim"].copy()
    grid.set_data_shape(array.shape)
    grid["pixdim"][:4], grid["pixdim"][4] = pixdim[:4], 0
    return first.with_array(array), grid


def read_images(paths: Sequence[Path]) -> list[Image]:
    """Every magnitude image in a converter's files, from their headers and sidecars."""
    images = []
    for path in paths:
        image = nifti.open_image(path)
        sidecar = read_sidecar(image, path)
        if NOT_MAGNITUDE.isdisjoint(sidecar.words("ImageType")):
            images += _images_in(image, sidecar, path)
    _refuse_if_scattered(images, str(paths[0].parent))
    return images


def _refuse_if_scattered(images: Sequence[Image], name: str) -> None:
    """Files for each trigger time give slices their true places only if all have as many."""
    split = (image for image in images if image.trigger_ms and not image.instance_number)
    timed = (image for image in split if not image.contrast.is_inversion_prepared)
    series = grouped_by(timed, lambda image: (image.series_number, *image.plane.normal.round(2)))
    counts = (collections.Counter(image.path for image in each) for each in series.values())
    if any(len(set(each.values())) > 1 for each in counts):
        raise CardioError(
            f"{name} has a file for each trigger time, but its slices had different "
            "times, and the converter lost their places; give the DICOM folder."
        )


def decode(images: Sequence[Image]) -> dict[Image, np.ndarray]:
    """Pixels (rows, columns) for each image, opening each file once."""
    pixels: dict[Image, np.ndarray] = {}
    for path, members in grouped_by(images, lambda image: image.path).items():
        array = nifti.read_with_grid(path)[0].array
        pictures = array.reshape(*array.shape[:2], -1, order="F").T
        pixels |= {image: pictures[image.index] for image in members}
    return pixels


def planes_of(image: nib.Nifti1Pair) -> list[PixelGrid]:
    """One for each slice along the third axis."""
    affine = np.diag([-1, -1, 1]) @ nifti.affine_mm(image)[:3]
    pixel_mm = np.linalg.norm(affine[:, :2], axis=0)
    directions = tuple((affine[:, :2] / pixel_mm).T.ravel())
    columns, rows, slices = (*image.shape, 1)[:3]
    return [
        PixelGrid(tuple(affine @ [0, 0, index, 1]), directions, tuple(pixel_mm), (columns, rows))
        for index in range(slices)
    ]


def _images_in(image: nib.Nifti1Pair, sidecar: Sidecar, path: Path) -> list[Image]:
    planes, frames = planes_of(image), math.prod(image.shape[3:])
    interval_ms = sidecar.frame_interval_ms(image.header) or 0
    start_ms = sidecar.number("TriggerDelayTime") if frames == 1 else 0
    number, kinds = int(sidecar.number("SeriesNumber")), sidecar.words("ImageType")
    clock = sidecar.text("AcquisitionTime").replace(":", "")
    contrast = Contrast(
        echo_ms=1000 * sidecar.number("EchoTime"),
        flip_degrees=sidecar.number("FlipAngle"),
        thickness_mm=sidecar.number("SliceThickness") or float(image.header["pixdim"][3]),
        is_inversion_prepared="IR" in sidecar.words("ScanningSequence")
        or sidecar.number("InversionTime") > 0,
        is_derived="DERIVED" in kinds,
        is_flow=is_flow(kinds),
    )
    return [
        Image(
            path=path,
            index=frame * len(planes) + index,
            series_number=number,
            # A file of several frames is a whole acquisition. Others are joined by trigger time.
            series_uid=str(path) if frames > 1 else "",
            acquired=(clock, number, int(frames > 1), frame * len(planes) + index),
            trigger_ms=start_ms + frame * interval_ms,
            beat_ms=sidecar.beat_ms,
            bsa_m2=sidecar.bsa_m2,
            plane=plane,
            contrast=contrast,
        )
        for frame in range(frames)
        for index, plane in enumerate(planes)
    ]
