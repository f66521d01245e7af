"""`reconstruct`: from label maps to both ventricles in 3D, as a Python call and as the command."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tf_cardio.core import files, storage
from tf_cardio.core.runtime import overlapped
from tf_cardio.datasets import folders
from tf_cardio.experiments.folders import fingerprint, load_reconstructor
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.imaging.voxel_grid import with_frames
from tf_cardio.io import mesh, nifti
from tf_cardio.io.output_names import CONFIDENCE_FILE, RECONSTRUCTION_FILE
from tf_cardio.measuring.measurements import VentricularFunction
from tf_cardio.measuring.result import checksum, table_content
from tf_cardio.models.reconstructor.result import Reconstruction, Sizes, measure
from tf_cardio.pipelines import reconstruct_figures, segment_tables
from tf_cardio.pipelines.cohort import in_memory, runner
from tf_cardio.pipelines.cohort.tables import Tables, field_names
from tf_cardio.pipelines.measure import LabelSource, meanings_of
from tf_cardio.pipelines.reconstruct_inputs import find_hearts, read_heart
from tf_cardio.report import page

# Raise this when a case's stored result, or the way it is measured, changes.
RESULT_VERSION = 4

_PLANES_FILE = "planes.csv"
_MESH_LABELS = {"myocardium": MYOCARDIUM, "cavity": LV_CAVITY, "rv_cavity": RV_CAVITY}
_SERIES_FILE = "heart.vtk.series"
_FRAME_FILE = "meshes/heart_{}.vtk"
_MESH_FILES = [f"{name}{end}.vtk" for name in _MESH_LABELS for end in ("", "_es")]
_MESH_FILES += [_SERIES_FILE, _FRAME_FILE.format("*")]
_SHIPPED = "shipped/reconstructor"


def _summarise(result: dict[str, Any]) -> dict[str, Any]:
    def largest(side: str) -> dict[str, Any]:
        return max(result["frames"], key=lambda frame: frame.get(f"{side}_volume_ml") or 0)

    values = largest("lv") | {k: v for k, v in largest("rv").items() if k.startswith("rv_")}
    for name, unit in (("lv_volume", "ml"), ("lv_mass", "g"), ("rv_volume", "ml")):
        low, high = (values.get(f"{name}_{end}_{unit}") for end in ("low", "high"))
        values[f"{name}_margin_{unit}"] = high and (high - low) / 2
    stated = {key: result["provenance"].get(key) for key in ("heart_rate_bpm", "bsa_m2")}
    return values | (result["function"] or {}) | stated


# Areas, atria and strain are measured on the planes, and the range of the EF is the segmenter's.
_FUNCTION = [
    name
    for name in itertools.takewhile(lambda n: n != "la_max_ml", field_names(VentricularFunction))
    if name not in ("lv_area_change_percent", "lv_ef_low_percent", "lv_ef_high_percent")
]


def _columns() -> Iterator[page.Column]:
    """Those of `segment`, with a margin beside each size that has an interval."""
    for column in segment_tables.TABLES.layout.columns:
        if column.key in ("lv_volume_ml", "rv_volume_ml", "lv_mass_g"):
            name, unit = column.key.rsplit("_", 1)
            yield column
            yield page.Column(f"{name}_margin_{unit}", f"± {column.title}", unit, beside=column.key)
        elif column.key in _FUNCTION:
            # The EDV is the volume again.
            yield dataclasses.replace(column, is_main=column.is_main and "_edv_" not in column.key)
    yield page.Column("planes", "Planes")
    yield page.Column("largest_shift_mm", "Largest shift", "mm", decimals=1)


_PLOTS = (
    page.Plot("lv_stroke_volume_ml", "rv_stroke_volume_ml", should_agree=True),
    page.Plot("lv_volume_ml", "lv_mass_g"),
    page.Plot("lv_volume_ml", "lv_ef_percent"),
    page.Plot("lv_volume_ml", "rv_volume_ml"),
    page.Plot("lv_mass_g", "lv_mass_margin_g"),
    page.Plot("lv_volume_ml", "largest_shift_mm"),
)
_CONVENTIONS = (
    "Each ventricle's volume is of the frame in which it is largest, and mass is at ED, at 1.05 "
    "g/ml. ± is half of a 90% interval, which covers the unseen shape between the planes and takes "
    "the labels as true. Indices are to Mosteller's body surface area. Frames count from 0, and "
    "slices from 0 at the base."
)
_TABLES = Tables(
    {
        "frames": [*field_names(Sizes)[:-1], "planes", "largest_shift_mm", "time_ms"],
        "function": _FUNCTION,
    },
    page.Layout("Ventricles in 3D", list(_columns()), _PLOTS, _CONVENTIONS),
    reconstruct_figures.FIGURES,
    _summarise,
)


def reconstruct(
    source: LabelSource | Sequence[LabelSource],
    model_dir: str | os.PathLike | None = None,
    label_values: Mapping[str, int] | None = None,
) -> Reconstruction | list[Reconstruction]:
    """Reconstructs the LV and, if it is labelled, the RV. It writes nothing.

    Args:
        source: A label map as a path or a nibabel image, a result of `segment` or `measure`, or a
            list or a folder of these for one heart. A folder of several hearts gives a list.
        model_dir: A trained reconstruction model; by default the shipped weights.
        label_values: Such as {"lv": 3, "wall": 2}. By default they are told from the shapes.

    Raises:
        CardioError: If the labels are ambiguous, or the planes can't be of one heart.
    """
    meanings = meanings_of(label_values)

    def one(*sources: object) -> Reconstruction:
        heart = read_heart(sources, meanings)
        return measure(load_reconstructor(model_dir)(heart), heart)

    if isinstance(source, list | tuple):
        return one(*source)
    return in_memory.results(one, source, find_hearts)


def reconstruct_cohort(
    paths: Sequence[Path],
    output_dir: Path,
    model_dir: storage.Place | None = None,
    shard: tuple[int, int] = (0, 1),
    label_values: Sequence[str] = (),
) -> int:
    """Reconstructs one shard (index from 0, count) of the hearts. Returns how many failed."""
    meanings = folders.parse_label_values(label_values)
    own = RECONSTRUCTION_FILE, CONFIDENCE_FILE, _PLANES_FILE, *_MESH_FILES
    job = runner.Job(
        command="reconstruct",
        result_version=RESULT_VERSION,
        model=fingerprint(model_dir, _SHIPPED),
        model_name=model_dir.name if model_dir else _SHIPPED,
        case_files=(*own, *reconstruct_figures.FILES),
        load_model=functools.partial(load_reconstructor, model_dir),
        process=functools.partial(_reconstruct_case, meanings=meanings),
        join=_TABLES.write,
        settings=repr(sorted(meanings.items())),
    )
    return runner.run_cohort(job, find_hearts(paths, [output_dir]), output_dir, shard)


def _reconstruct_case(turn: runner.Turn, meanings: Mapping[int, int]) -> dict[str, Any]:
    heart = read_heart([turn.subject], meanings)
    with turn.model() as reconstructor:
        estimate = reconstructor(heart)
    result, folder = measure(estimate, heart), turn.draft
    nifti.save_nifti(folder / RECONSTRUCTION_FILE, result.labels)
    nifti.save_nifti(folder / CONFIDENCE_FILE, result.confidence)
    meshes = _write_meshes(result, folder)
    files.write_csv(folder / _PLANES_FILE, map(vars, result.planes))
    reconstruct_figures.write_figures(result, meshes, folder)
    largest_mm = max(plane.shift_mm for plane in result.planes)
    facts = {"planes": len(result.planes), "largest_shift_mm": largest_mm}
    frames = [vars(sizes) | facts for sizes in result.measurements]
    content = table_content(frames, None, result.flags, result.provenance, result.is_edited)
    return content | {
        "function": result.function and {name: vars(result.function)[name] for name in _FUNCTION},
        "labels_checksum": checksum(with_frames(nifti.read_nifti(result.labels))),
    }


def _write_meshes(result: Reconstruction, folder: Path) -> list[dict[str, mesh.Mesh]]:
    """Returns each frame's, which are none if it was not measured."""
    sizes, function = result.measurements, result.function
    meshes = overlapped(lambda s: {} if s.lv_volume_ml is None else result.meshes(s.frame), sizes)
    phases = {"": result.estimate.frame}
    if function:
        phases = {"": function.ed_frame, "_es": function.es_frame}
        names = {s.frame: _FRAME_FILE.format(f"{s.frame:03d}") for s in sizes if meshes[s.frame]}
        for frame, name in names.items():
            parts = {_MESH_LABELS[part]: each for part, each in meshes[frame].items()}
            mesh.save_together(folder / name, parts)
        times = {name: sizes[frame].time_ms or frame for frame, name in names.items()}
        mesh.save_series(folder / _SERIES_FILE, times)
    for ending, frame in phases.items():
        for name, each in meshes[frame].items():
            each.save(folder / f"{name}{ending}.vtk")
    return meshes
