"""A user's label maps of one heart, as planes in the package's label values."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy import ndimage

from tf_cardio.core.errors import CardioError, Flag
from tf_cardio.imaging import axes, label_meaning, plane
from tf_cardio.imaging.label_meaning import OWN_MEANINGS
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.imaging.plane import Plane
from tf_cardio.imaging.pose import cavity_pose
from tf_cardio.imaging.volume import Volume
from tf_cardio.imaging.voxel_grid import with_frames
from tf_cardio.io import nifti
from tf_cardio.measuring import measurements, quality
from tf_cardio.measuring.result import Provenance
from tf_cardio.measuring.stack_profile import profile_stack
from tf_cardio.models.reconstructor.layout import PARALLEL

MOST_PLANES = 200
MOST_FRAMES = 500
WIDEST_MM = 400
# A map with slices no further apart than this is a 3D label map, which is cut into planes.
THIN_SLICE_MM = 3.0
_NAMES = {LV_CAVITY: "cavity", MYOCARDIUM: "wall", RV_CAVITY: "RV"}


@dataclasses.dataclass(frozen=True)
class HeartPlanes:
    """
    Attributes:
        frames: For each frame, the same planes in the same order.
        may_shift: (planes,) False for those cut from a 3D label map.
        flags: Doubts about the labels, which hold for whatever is made of them.
        optional: The names of views that the user didn't choose, which may be left out.
    """

    frames: list[list[Plane]]
    may_shift: np.ndarray
    provenance: Provenance
    flags: Sequence[Flag] = ()
    is_edited: bool = False
    optional: Sequence[str] = ()

    def without(self, name: str) -> "HeartPlanes":
        kept = [plane.name != name for plane in self.frames[0]]
        frames = [list(itertools.compress(planes, kept)) for planes in self.frames]
        return dataclasses.replace(self, frames=frames, may_shift=self.may_shift[kept])


@dataclasses.dataclass(frozen=True)
class LabelMap:
    """One file's labels, cropped with a slice to spare each way.

    Attributes:
        indices: (frames, slices, h, w), which point into `values`.
        affine: For (h, w, slices).
        first_slice: Among the file's `slice_count`.
        is_measured: For a result of `segment` or `measure`, whose values and flags are known.
    """

    name: str
    values: list[int]
    indices: np.ndarray
    affine: np.ndarray
    first_slice: int
    slice_count: int
    is_measured: bool = False

    def crosses(self, stack: "LabelMap") -> bool:
        """Whether this could be a long-axis view of the same cine."""
        is_one_plane = self.indices.shape[:2] == (len(stack.indices), 1)
        return is_one_plane and abs(self._normal @ stack._normal) < 0.7

    def is_apart(self, other: "LabelMap") -> bool:
        """Whether it is at another angle."""
        return abs(self._normal @ other._normal) < PARALLEL

    @property
    def _normal(self) -> np.ndarray:
        return plane.unit(np.cross(*self.affine[:3, :2].T))


def read_planes(
    sources: Sequence[nifti.Source], meanings: Mapping[int, int] | None = None
) -> HeartPlanes:
    """For files or images that are all label maps."""
    maps = (label_map(nifti.read_nifti(each), f"image {i}") for i, each in enumerate(sources))
    return planes_of(list(filter(None, maps)), meanings)


def label_map(volume: Volume, name: str, is_measured: bool = False) -> LabelMap | None:
    """None for an image. One that `is_measured` is (x, y, slices, frames)."""
    slice_axis = 2 if is_measured else axes.slice_axis(volume, int(volume.spacing_mm.argmax()))
    volume = axes.slices_last(with_frames(volume), slice_axis)
    array, affine = volume.array.transpose(3, 2, 0, 1), volume.affine.copy()
    if len(array) > MOST_FRAMES:
        raise CardioError(f"{name} has over {MOST_FRAMES} frames; give one heartbeat.")
    if (found := label_meaning.indexed(array, name)) is None:
        return None
    values, indices = found
    box = next(iter(ndimage.find_objects(indices.any(0).view(np.uint8))), (slice(0, 1),) * 3)
    box = tuple(slice(max(0, s.start - m), s.stop + m) for s, m in zip(box, (1, 3, 3), strict=True))
    affine[:3, 3] += affine[:3, :3] @ [box[1].start, box[2].start, box[0].start]
    indices = np.ascontiguousarray(indices[:, *box])
    if (volume.spacing_mm[:2] * indices.shape[2:]).max() > WIDEST_MM:
        raise CardioError(f"The labels of {name} are over {WIDEST_MM} mm wide; check its spacing.")
    return LabelMap(name, values, indices, affine, box[0].start, array.shape[1], is_measured)


def planes_of(maps: Sequence[LabelMap], meanings: Mapping[int, int] | None) -> HeartPlanes:
    """`meanings` maps stored values to labels, if known."""
    if not 0 < len(maps) <= MOST_PLANES:
        raise CardioError(f"There are {len(maps)} label maps; give 1 to {MOST_PLANES}.")
    tables = [meanings] * len(maps) if meanings else _meanings(maps)
    tables = [OWN_MEANINGS if m.is_measured else t for m, t in zip(maps, tables, strict=True)]
    maps = [_with_time_apart(found, table) for found, table in zip(maps, tables, strict=True)]
    if odd := [m for m in maps if len(m.indices) != len(maps[0].indices)]:
        raise CardioError(
            f"{maps[0].name} has {len(maps[0].indices)} frame(s) and {odd[0].name} "
            f"{len(odd[0].indices)}; give each phase or cine a folder of its own."
        )
    parts = [_planes(found, table) for found, table in zip(maps, tables, strict=True)]
    if sum(len(part.frames[0]) for part in parts) > MOST_PLANES:
        raise CardioError(f"There are over {MOST_PLANES} planes; give one heart at a time.")
    # Long-axis views tell where the ventricle ends, whatever the stack covers.
    flags = list(parts[0].flags) if len(parts) == 1 else []
    has_stack = any(len(part.frames[0]) > 1 for part in parts)
    partial: set[int] = set()
    for part in parts if len(parts) > 1 else ():
        if has_stack and len(part.frames[0]) == 1:  # Such a frame can do without the view.
            _clear(part.frames, _incomplete_frames(part.frames))
        else:
            partial.update(_incomplete_frames(part.frames))
    frames = [[p for part in parts for p in part.frames[i]] for i in range(len(maps[0].indices))]
    if len(parts) == 1 or not has_stack:
        partial.update(_incomplete_frames(frames))
    if partial:
        flags.append(measurements.incomplete_flag(sorted(partial)))
        _clear(frames, partial)
    may_shift = np.concatenate([part.may_shift for part in parts])
    description = "; ".join(part.provenance.description for part in parts)
    return HeartPlanes(frames, may_shift, Provenance(description), flags)


def _clear(frames: list[list[Plane]], indices: Iterable[int]) -> None:
    for index in indices:
        frames[index] = [dataclasses.replace(p, labels=0 * p.labels) for p in frames[index]]


def _labels(found: LabelMap, meanings: Mapping[int, int]) -> np.ndarray:
    """(frames, slices, h, w) in the package's values."""
    if meanings:
        label_meaning.require_wall(meanings)
    return np.array([meanings.get(v, 0) for v in found.values], np.uint8)[found.indices]


def _with_time_apart(found: LabelMap, meanings: Mapping[int, int]) -> LabelMap:
    """One plane over time, saved as (x, y, frames), must not pass for a long ventricle."""
    if len(found.indices) > 1 or found.is_measured:
        return found
    is_wall_only = LV_CAVITY not in meanings.values()
    slices = _labels(found, meanings)[0]
    if is_wall_only:
        slices = np.stack([label_meaning.tidied(each, is_wall_only) for each in slices])
    if not label_meaning.is_one_place(slices, float(np.linalg.norm(found.affine[:3, 2]))):
        return found
    after = found.slice_count - found.first_slice - len(slices)
    indices = np.pad(found.indices.swapaxes(0, 1), [(found.first_slice, after), *[(0, 0)] * 3])
    affine = found.affine.copy()
    affine[:, 3] -= found.first_slice * affine[:, 2]
    return LabelMap(found.name, found.values, indices, affine, 0, 1)


def _incomplete_frames(frames: Sequence[Sequence[Plane]]) -> list[int]:
    def areas_mm2(plane: Plane) -> list[float]:
        return [(plane.labels == v).sum() * plane.pixel_mm**2 for v in (LV_CAVITY, MYOCARDIUM)]

    areas = np.array([list(map(areas_mm2, planes)) for planes in frames]).T
    # Only the slices of a stack have an order.
    if all(abs(p.normal @ frames[0][0].normal) > 0.99 for p in frames[0]):
        order = np.argsort([frames[0][0].normal @ p.origin_mm for p in frames[0]])
        return measurements.incomplete_frames(*areas[:, order])
    return measurements.incomplete_frames(*areas.sum(1, keepdims=True))


def _meanings(maps: Sequence[LabelMap]) -> list[dict[int, int]]:
    """A map that shows too little to tell, such as an end slice, follows the others."""
    tables, sizes = [], []
    for found in maps:
        fullest = found.indices[np.count_nonzero(found.indices, axis=(1, 2, 3)).argmax()]
        if found.is_measured:
            table = {i: value for i, value in enumerate(found.values) if value}
        else:
            table = label_meaning.identify(fullest, found.name) if fullest.any() else {}
        tables.append({found.values[index]: label for index, label in table.items()})
        ventricle = np.isin(
            fullest, [index for index, label in table.items() if label != RV_CAVITY]
        )
        pixel_mm2 = np.linalg.norm(found.affine[:3, :2], axis=0).prod()
        sizes.append(ventricle.sum((1, 2)).max() * pixel_mm2)
    rv_values = {v for table in tables for v, label in table.items() if label == RV_CAVITY}
    is_sure = [
        size > 0.15 * max(sizes) and (len(table) > 1 or not table.keys() & rv_values)
        for table, size in zip(tables, sizes, strict=True)
    ]
    shared = [item for table in itertools.compress(tables, is_sure) for item in table.items()]
    is_agreed = shared and len(set(shared)) == len(dict(shared))
    for found, table in zip(maps, tables, strict=True):
        if not table and not is_agreed and (len(found.values) > 1 or not shared):
            raise label_meaning.no_cavity(found.name)
    return [
        t if sure or not is_agreed else dict(shared)
        for t, sure in zip(tables, is_sure, strict=True)
    ]


def _planes(found: LabelMap, meanings: Mapping[int, int]) -> HeartPlanes:
    labels = _labels(found, meanings)
    is_wall_only = LV_CAVITY not in meanings.values()
    steps, slice_step, origin = found.affine[:3, :2], found.affine[:3, 2], found.affine[:3, 3]
    is_3d = labels.shape[1] > 3 and np.linalg.norm(slice_step) <= THIN_SLICE_MM
    flags: list[Flag] = []
    if is_3d:
        frames = _cut_up(labels, found, is_wall_only)
    else:
        tidy = np.array([[label_meaning.tidied(each, is_wall_only) for each in f] for f in labels])
        names = [found.name] * labels.shape[1]
        if found.slice_count > 1 and labels.any():
            stack = Volume((tidy if is_wall_only else labels).transpose(2, 3, 1, 0), found.affine)
            numbers, flags = _review_stack(stack, found, RV_CAVITY in meanings.values())
            names = [f"{found.name}, slice {number}" for number in numbers]
        frames = [
            [Plane(frame[i], steps, origin + i * slice_step, name) for i, name in enumerate(names)]
            for frame in tidy
        ]
    taken = ", ".join(f"{_NAMES[k]} {v}" for v, k in sorted(meanings.items()) if k in _NAMES)
    may_shift = np.full(len(frames[0]), not is_3d)
    return HeartPlanes(frames, may_shift, Provenance(f"{found.name}: {taken}"), flags)


def _review_stack(stack: Volume, found: LabelMap, has_rv: bool) -> tuple[list[int], list[Flag]]:
    """The slices' numbers from 0 at the basal end, and the flags that `measure` would give."""
    before = found.first_slice
    after = found.slice_count - before - stack.array.shape[2]
    whole = np.pad(stack.array, [(0, 0), (0, 0), (before, after), (0, 0)])
    profile = profile_stack(stack.with_array(whole))
    numbers = np.argsort(profile.base_to_apex)[before : found.slice_count - after].tolist()
    if found.is_measured or not profile.shows_heart.any():
        return numbers, []
    flags = quality.quality_flags(profile, None, has_rv)
    return numbers, [flag for flag in flags if flag.name not in quality.NOTE_NAMES]


def _cut_up(labels: np.ndarray, found: LabelMap, is_wall_only: bool) -> list[list[Plane]]:
    """Six long-axis views and a stack, from labels (frames, slices, h, w)."""
    fullest = labels[np.count_nonzero(labels, axis=(1, 2, 3)).argmax()]
    whole = np.stack([label_meaning.tidied(each, is_wall_only) for each in fullest], axis=-1)
    if not (whole == LV_CAVITY).any() or not (whole == MYOCARDIUM).any():
        raise label_meaning.no_cavity(found.name)
    x, y, z, centre = cavity_pose(Volume(whole, found.affine))[:3].T
    angles = np.arange(6) * np.pi / 6
    places = [(centre, np.column_stack([x * np.cos(a) + y * np.sin(a), z])) for a in angles]
    places += [(centre + height * z, np.column_stack([x, y])) for height in range(-95, 76, 5)]

    def cut(frame: np.ndarray, index: int) -> Plane:
        volume = Volume(np.moveaxis(frame, 0, 2), found.affine)
        one = plane.cut(volume.at, *places[index], 1.25, (70, 100))
        tidy = label_meaning.tidied(one.labels, is_wall_only)
        return dataclasses.replace(one, labels=tidy, name=f"{found.name}, cut {index}")

    return [[cut(frame, index) for index in range(len(places))] for frame in labels]
