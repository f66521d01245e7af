"""Along which axis a volume's slices lie, and at which end of them the heart's base is."""

import numpy as np

from tf_cardio.imaging.volume import Volume

# Left and forwards in RAS+, where the apex lies. The small parts break ties between axes.
TOWARDS_APEX = np.array([-0.73, 0.67, 0.11])
# A heart that is cut at its valves can have its centre this far on the apex's side of its middle.
_UNCLEAR_MM = 4.0


def base_to_apex(areas: np.ndarray, step_mm: np.ndarray | None = None) -> np.ndarray:
    """Every slice index, starting from the end at which the heart's `areas` (slices,) are wider.

    Args:
        step_mm: (3,) from one slice to the next, in RAS+. Where neither end is clearly wider, the
            apex then points as it does in most patients.
    """
    indices = np.arange(len(areas))
    if not len(seen := indices[areas > 0]):
        return indices
    taper = (seen[0] + seen[-1]) / 2 - np.average(indices, weights=areas)
    if step_mm is not None:
        taper += _UNCLEAR_MM * (step_mm @ TOWARDS_APEX) / (step_mm @ step_mm)
    return indices if taper >= 0 else indices[::-1]


def thick_axis(volume: Volume) -> int | None:
    """The axis whose voxels are far thicker than the others', if any."""
    spacing_mm = volume.spacing_mm
    return int(spacing_mm.argmax()) if spacing_mm.max() > 1.5 * np.median(spacing_mm) else None


def shallow_axis(volume: Volume) -> int | None:
    """The axis that has far fewer voxels than the others, if any."""
    shape = volume.array.shape[:3]
    return int(np.argmin(shape)) if min(shape) < 0.7 * np.median(shape) else None


def slice_axis(volume: Volume, otherwise: int | None = None) -> int:
    """The axis with a single voxel, or else far thicker ones, or else far fewer.

    Args:
        otherwise: For a volume with no such axis. By default, the one nearest a heart's long axis.
    """
    thick = thick_axis(volume) if min(volume.array.shape[:3]) > 1 else None
    for axis in (thick, shallow_axis(volume), otherwise):
        if axis is not None:
            return axis
    return int(np.abs(TOWARDS_APEX @ volume.affine[:3, :3] / volume.spacing_mm).argmax())


def slices_last(volume: Volume, axis: int | None = None) -> Volume:
    """Turns (x, y, z, ...) so that `axis`, by default its slice axis, is the third."""
    order = np.roll([0, 1, 2], 2 - (slice_axis(volume, otherwise=2) if axis is None else axis))
    return Volume(np.moveaxis(volume.array, order, (0, 1, 2)), volume.affine[:, [*order, 3]])
