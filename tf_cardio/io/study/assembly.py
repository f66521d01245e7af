"""A stack's images, from DICOM or from a converter's files, to one volume."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from nibabel.affines import from_matvec

from tf_cardio.imaging.volume import Volume
from tf_cardio.io import nifti
from tf_cardio.io.study import selection
from tf_cardio.io.study.cine_slices import Slice
from tf_cardio.io.study.picture import Image, PixelGrid
from tf_cardio.io.study.spacing import Stack
from tf_cardio.io.subject import extent

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_SAME_GRID_PIXELS = 0.1

Decoder = Callable[[Sequence[Image]], dict[Image, np.ndarray]]


@dataclasses.dataclass(frozen=True)
class Sources:
    """The image behind each frame of each slice that a volume on `grid` was assembled from."""

    grid: PixelGrid
    images: dict[int, Sequence[Image]]

    def as_acquired(self, labels: np.ndarray, index: int) -> np.ndarray:
        """Labels (columns, rows) of a slice, on its images' own pixels: (rows, columns)."""
        plane = self.images[index][0].plane
        if _is_on_grid(plane, self.grid):
            return labels.T
        from scipy import ndimage

        to_grid = np.linalg.inv(from_matvec(*_from_grid(plane, self.grid)))
        return ndimage.affine_transform(labels, to_grid, output_shape=plane.shape, order=0).T


def assemble(stack: Stack, decode: Decoder, kind: str, name: str) -> tuple[Volume, str, Sources]:
    """(columns, rows, slices, frames) with absent slices interpolated, and what was read."""
    present = {index: one for index, one in enumerate(stack.slices) if one}
    planes = [one.plane for one in present.values()]
    for plane in planes:
        nifti.check_size((*plane.shape, len(stack.slices), stack.frames), name)
    frames = {i: _frames(one, stack.frames, stack.interval_ms) for i, one in present.items()}
    pixels = decode([image for images in frames.values() for image in images])

    grid = max(planes, key=lambda grid: _agreement(grid, planes))
    slices = {
        index: _on_grid(np.stack([pixels[image] for image in images]), images[0].plane, grid)
        for index, images in frames.items()
    }
    del pixels
    array = np.stack([_read_or_interpolated(slices, index) for index in range(len(stack.slices))])
    numbers = {image.series_number for images in frames.values() for image in images}
    what = f"{kind} series {', '.join(map(str, sorted(numbers)))}" if any(numbers) else kind
    notes = [f"{what}: {extent(len(stack.slices), stack.frames)}", *_notes(stack, grid)]
    volume = Volume(array.transpose(3, 2, 0, 1), affine_of(stack, grid))
    return volume, "; ".join(notes), Sources(grid, frames)


def _agreement(grid: PixelGrid, planes: Sequence[PixelGrid]) -> tuple[int, int]:
    fitting = sum(_is_on_grid(plane, grid) for plane in planes)
    return sum(not _is_tilted(plane, grid) for plane in planes), fitting


def _is_tilted(plane: PixelGrid, grid: PixelGrid) -> bool:
    return plane.degrees_to(grid) > selection.PARALLEL_DEGREES


def _frames(one: Slice, count: int, usual_interval_ms: float) -> Sequence[Image]:
    """The slice's images, or if they are not `count`, the nearest in time to each frame."""
    if len(one.images) == count:
        return one.images
    if not one.interval_ms:
        return [one.images[index * len(one.images) // count] for index in range(count)]
    triggers_ms, step_ms = one.triggers_ms, one.interval_ms
    if abs(step_ms - usual_interval_ms) > 0.15 * usual_interval_ms:
        # The beat was divided into another number of frames, rather than some being lost.
        step_ms = (triggers_ms[-1] + step_ms) / count
    # Where the first trigger would be, had no frame been lost before it.
    start_ms = (triggers_ms[0] + 1) % one.interval_ms - 1
    wanted_ms = start_ms + step_ms * np.arange(count)
    return [one.images[index] for index in np.abs(triggers_ms - wanted_ms[:, None]).argmin(axis=1)]


def _from_grid(plane: PixelGrid, grid: PixelGrid) -> tuple[np.ndarray, np.ndarray]:
    """Matrix (2, 2) and offset (2,) from the grid's (column, row) to the plane's.

    A tilted plane is first turned about its centre to lie parallel, which keeps its pixels' size.
    """
    normal = plane.normal * np.sign(plane.normal @ grid.normal)
    halfway = (normal + grid.normal) / (1 + normal @ grid.normal)
    steps_mm = plane.steps_mm - np.outer(halfway, grid.normal @ plane.steps_mm)
    origin_mm = plane.centre_mm - steps_mm @ (np.array(plane.shape) - 1) / 2
    to_pixels = np.linalg.pinv(steps_mm)
    return to_pixels @ grid.steps_mm, to_pixels @ (grid.origin_mm - origin_mm)


def _is_on_grid(plane: PixelGrid, grid: PixelGrid) -> bool:
    matrix, offset = _from_grid(plane, grid)
    worst_pixels = np.abs(matrix - np.eye(2)) @ grid.shape + np.abs(offset)
    return plane.shape == grid.shape and bool(worst_pixels.max() < _SAME_GRID_PIXELS)


def _on_grid(frames: np.ndarray, plane: PixelGrid, grid: PixelGrid) -> np.ndarray:
    """Resamples (frames, rows, columns) whose field of view was moved, turned or resized."""
    if _is_on_grid(plane, grid):
        return frames
    from scipy import ndimage  # Slow to import, and seldom needed.

    matrix, offset = _from_grid(plane, grid)
    resampled = [
        ndimage.affine_transform(
            frame.T, matrix, offset, grid.shape, np.float32, order=1, mode="grid-constant"
        ).T
        for frame in frames
    ]
    return np.stack(resampled)


def _read_or_interpolated(slices: dict[int, np.ndarray], index: int) -> np.ndarray:
    if index in slices:
        return slices[index]
    before = max(other for other in slices if other < index)
    after = min(other for other in slices if other > index)
    weight = np.float32((index - before) / (after - before))
    return (1 - weight) * slices[before] + weight * slices[after]


def affine_of(stack: Stack, grid: PixelGrid) -> np.ndarray:
    # The slices may be a degree or two apart, so the grid's own normal keeps the axes square.
    normal = grid.normal * np.sign(grid.normal @ stack.normal)
    origin_mm = grid.origin_mm + normal * (stack.first_depth_mm - grid.centre_mm @ stack.normal)
    steps_mm = np.column_stack([grid.steps_mm, normal * stack.spacing_mm])
    return _LPS_TO_RAS @ from_matvec(steps_mm, origin_mm)


def _notes(stack: Stack, grid: PixelGrid) -> list[str]:
    present = stack.present
    counts = {
        "missing and interpolated": len(stack.slices) - len(present),
        "left out as incomplete or out of place": stack.unused_positions,
        "with another number of frames": sum(len(one.images) != stack.frames for one in present),
        "planned at another angle": sum(_is_tilted(one.plane, grid) for one in present),
        "resampled to the common grid": sum(not _is_on_grid(one.plane, grid) for one in present),
    }
    notes = [f"{n} slice{'s' * (n > 1)} {what}" for what, n in counts.items() if n]
    if not selection.faces_long_axis(stack.normal):
        notes.append("not at the usual short-axis angle")
    return notes
