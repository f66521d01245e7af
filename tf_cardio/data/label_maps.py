"""A user's label maps of one heart, as planes in the package's label values."""

import dataclasses
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from tf_cardio.data.pose import cavity_pose
from tf_cardio.errors import CardioError
from tf_cardio.imaging import label_meaning, nifti, plane
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.imaging.plane import Plane
from tf_cardio.imaging.volume import Volume

SEGMENTATION_FILE = "segmentation.nii.gz"
LABELS_FILE, CONFIDENCE_FILE = "reconstruction.nii.gz", "confidence.nii.gz"
MOST_VALUES = 24
MOST_PLANES = 200
MOST_FRAMES = 500
WIDEST_MM = 400
# A map with slices no further apart than this is a 3D label map, which is cut into planes.
THIN_SLICE_MM = 3.0
_STATE_THE_VALUES = "state the values, as in --label_values=lv=1,wall=2"

Sources = nifti.Source | Sequence[nifti.Source]


@dataclasses.dataclass(frozen=True)
class HeartPlanes:
    """
    Attributes:
        frames: For each frame, the same planes in the same order.
        may_shift: (planes,) False for those cut from a 3D label map.
    """

    frames: list[list[Plane]]
    may_shift: np.ndarray
    description: str


@dataclasses.dataclass(frozen=True)
class _LabelMap:
    """`indices` (frames, slices, h, w) point into `values`. `affine` is for (h, w, slices)."""

    name: str
    values: np.ndarray
    indices: np.ndarray
    affine: np.ndarray
    first_slice: int


def segmented_cases(path: Path) -> list[Path]:
    """The case folders in an output folder of `segment`; for any other path, itself."""
    found = path.glob(f"[!.]*/{SEGMENTATION_FILE}") if path.is_dir() else ()
    return sorted(file.parent for file in found) or [path]


def read_heart(sources: Sources, meanings: Mapping[int, int] | None = None) -> HeartPlanes:
    """Reads files, images or a folder. `meanings` maps stored values to labels, if known."""
    maps, images = [], []
    for name, source in _named(sources):
        found = _read(source, name)
        maps.append(found) if found else images.append(name)
    if not maps:
        raise CardioError(
            f"{images[0]} is an image, not a label map; label it with `tf-cardio segment` first."
        )
    if odd := [m for m in maps if len(m.indices) != len(maps[0].indices)]:
        raise CardioError(
            f"{maps[0].name} has {len(maps[0].indices)} frame(s) and {odd[0].name} "
            f"{len(odd[0].indices)}; give each phase or cine a folder of its own."
        )
    tables = [meanings] * len(maps) if meanings else _meanings(maps)
    parts = [_planes(found, table) for found, table in zip(maps, tables, strict=True)]
    frames = [[p for planes, _ in parts for p in planes[i]] for i in range(len(maps[0].indices))]
    if len(frames[0]) > MOST_PLANES:
        raise CardioError(f"There are over {MOST_PLANES} planes; give one heart at a time.")
    notes = [
        f"{found.name}: "
        + ", ".join(f"{_NAMES[k]} {v}" for v, k in sorted(table.items()) if k in _NAMES)
        for found, table in zip(maps, tables, strict=True)
    ]
    notes += [f"{name} is no label map, and is ignored" for name in images]
    may_shift = np.concatenate([np.full(len(planes[0]), not is_3d) for planes, is_3d in parts])
    return HeartPlanes(frames, may_shift, "; ".join(notes))


_NAMES = {LV_CAVITY: "cavity", MYOCARDIUM: "wall"}


def _named(sources: Sources) -> list[tuple[str, nifti.Source]]:
    named: list[tuple[str, nifti.Source]] = []
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        if not isinstance(source, str | os.PathLike):
            named.append((f"image {len(named)}", source))  # type: ignore[arg-type]
        elif Path(source).is_dir():
            named += [(path.name, path) for path in _files_in(Path(source))]
        else:
            named.append((Path(source).name, source))
    if not 0 < len(named) <= MOST_PLANES:
        raise CardioError(f"There are {len(named)} label maps; give 1 to {MOST_PLANES}.")
    return named


def _files_in(folder: Path) -> list[Path]:
    folder, *others = segmented_cases(folder)
    if others:
        raise CardioError(f"{folder.parent} holds several cases; give one, such as {folder}.")
    paths = sorted(p for p in folder.glob("[!.]*") if p.name.lower().endswith((".nii", ".nii.gz")))
    if {LABELS_FILE, CONFIDENCE_FILE} <= {path.name for path in paths}:
        paths = [path for path in paths if path.name not in (LABELS_FILE, CONFIDENCE_FILE)]
    if not paths:
        raise CardioError(f"{folder} has no .nii or .nii.gz file; give one heart's label maps.")
    return paths


def _read(source: nifti.Source, name: str) -> _LabelMap | None:
    """None for an image. A label map is cropped to its labels, with a slice to spare each way."""
    volume = nifti.read_nifti(source)
    array = volume.array if volume.array.ndim == 4 else volume.array[..., None]
    if array.shape[3] > MOST_FRAMES:
        raise CardioError(f"{name} has over {MOST_FRAMES} frames; give one heartbeat.")
    shape, spacing_mm = np.array(array.shape[:3]), volume.spacing_mm
    order = np.roll([0, 1, 2], 2 - (shape.argmin() if shape.min() == 1 else spacing_mm.argmax()))
    array, affine = array.transpose(3, order[2], *order[:2]), volume.affine[:, [*order, 3]]
    first = array[0, :, ::2, ::2]
    if len(np.unique(np.rint(first))) > MOST_VALUES or (first > 0).mean() > 0.9:
        return None
    footprint = (array > 0).any(0)
    box = next(iter(ndimage.find_objects(footprint.view(np.uint8))), (slice(0, 1),) * 3)
    box = tuple(slice(max(0, s.start - m), s.stop + m) for s, m in zip(box, (1, 3, 3), strict=True))
    affine[:3, 3] += affine[:3, :3] @ [box[1].start, box[2].start, box[0].start]
    stored = np.nan_to_num(array[:, *box]).clip(0)
    rounded = np.rint(stored) if stored.dtype.kind == "f" else stored
    values = np.union1d(rounded[rounded > 0], [0])
    if len(values) > MOST_VALUES:
        return None
    if stored.dtype.kind == "f" and np.abs(stored - rounded).max() > 0.05:
        raise CardioError(f"{name} has fractional labels; resample it by nearest neighbour.")
    if (np.roll(stored.shape[1:], -1) * spacing_mm[order])[:2].max() > WIDEST_MM:
        raise CardioError(f"The labels of {name} are over {WIDEST_MM} mm wide; check its spacing.")
    indices = np.searchsorted(values, rounded).astype(np.uint8)
    return _LabelMap(name, values.astype(int), indices, affine, box[0].start)


def _meanings(maps: Sequence[_LabelMap]) -> list[dict[int, int]]:
    """A map that shows too little to tell, such as an end slice, follows the others."""
    tables, sizes = [], []
    for found in maps:
        fullest = found.indices[np.count_nonzero(found.indices, axis=(1, 2, 3)).argmax()]
        table = label_meaning.identify(fullest, found.name) if fullest.any() else {}
        tables.append({int(found.values[index]): label for index, label in table.items()})
        ventricle = np.isin(fullest, [index for index, label in table.items() if label in _NAMES])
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
            raise CardioError(f"{found.name} has no cavity inside a wall; {_STATE_THE_VALUES}.")
    return [
        t if sure or not is_agreed else dict(shared)
        for t, sure in zip(tables, is_sure, strict=True)
    ]


def _planes(found: _LabelMap, meanings: Mapping[int, int]) -> tuple[list[list[Plane]], bool]:
    """The planes of each frame, and whether they were cut from a 3D label map."""
    labels = np.array([meanings.get(v, 0) for v in found.values], np.uint8)[found.indices]
    if MYOCARDIUM not in meanings.values() and meanings:
        raise CardioError("--label_values names no wall; give it, as in lv=1,wall=2.")
    is_wall_only = LV_CAVITY not in meanings.values()
    steps, slice_step, origin = found.affine[:3, :2], found.affine[:3, 2], found.affine[:3, 3]
    is_3d = labels.shape[1] > 3 and np.linalg.norm(slice_step) <= THIN_SLICE_MM
    if is_3d:
        frames = _cut_up(labels, found, is_wall_only)
    else:
        names = [f"{found.name}, slice {found.first_slice + i}" for i in range(labels.shape[1])]
        names = names if len(names) > 1 else [found.name]
        frames = [
            [Plane(frame[i], steps, origin + i * slice_step, name) for i, name in enumerate(names)]
            for frame in labels
        ]
    return [
        [dataclasses.replace(p, labels=label_meaning.tidied(p.labels, is_wall_only)) for p in frame]
        for frame in frames
    ], bool(is_3d)


def _cut_up(labels: np.ndarray, found: _LabelMap, is_wall_only: bool) -> list[list[Plane]]:
    """Six long-axis views and a stack, from labels (frames, slices, h, w)."""
    fullest = labels[np.count_nonzero(labels, axis=(1, 2, 3)).argmax()]
    whole = np.stack([label_meaning.tidied(each, is_wall_only) for each in fullest], axis=-1)
    if not (whole == LV_CAVITY).any() or not (whole == MYOCARDIUM).any():
        raise CardioError(f"{found.name} has no cavity inside a wall; {_STATE_THE_VALUES}.")
    x, y, z, centre = cavity_pose(Volume(whole, found.affine))[:3].T
    angles = np.arange(6) * np.pi / 6
    places = [(centre, np.column_stack([x * np.cos(a) + y * np.sin(a), z])) for a in angles]
    places += [(centre + height * z, np.column_stack([x, y])) for height in range(-95, 76, 5)]
    frames = []
    for frame in labels:
        volume = Volume(np.moveaxis(frame, 0, 2), found.affine)
        cuts = (plane.cut(volume.at, *place, 1.25, (70, 100)) for place in places)
        frames.append(
            [dataclasses.replace(p, name=f"{found.name}, cut {i}") for i, p in enumerate(cuts)]
        )
    return frames
