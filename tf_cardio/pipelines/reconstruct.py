"""`reconstruct`: from label maps to a 3D ventricle, as a Python call and as the command."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tf_cardio.core import files, storage
from tf_cardio.datasets import folders
from tf_cardio.experiments.folders import fingerprint, load_reconstructor
from tf_cardio.imaging.voxel_grid import with_frames
from tf_cardio.io import nifti
from tf_cardio.io.output_names import CONFIDENCE_FILE, RECONSTRUCTION_FILE
from tf_cardio.measuring.result import checksum, table_content
from tf_cardio.models.reconstructor.result import LVFunction, Reconstruction, Sizes, measure
from tf_cardio.pipelines import reconstruct_figures
from tf_cardio.pipelines.cohort import in_memory, runner
from tf_cardio.pipelines.cohort.tables import Tables, field_names
from tf_cardio.pipelines.measure import LabelSource, meanings_of
from tf_cardio.pipelines.reconstruct_inputs import find_hearts, read_heart
from tf_cardio.report import page

# Raise this when a case's stored result, or the way it is measured, changes.
RESULT_VERSION = 3

_PLANES_FILE = "planes.csv"
_MESH_FILES = [f"{name}{end}.vtk" for name in ("myocardium", "cavity") for end in ("", "_es")]
_SHIPPED = "shipped/reconstructor"


def _summarise(result: dict[str, Any]) -> dict[str, Any]:
    largest = max(result["frames"], key=lambda frame: frame["lv_volume_ml"] or 0)
    margins = {
        f"lv_{name}_margin_{unit}": largest[f"lv_{name}_high_{unit}"]
        and (largest[f"lv_{name}_high_{unit}"] - largest[f"lv_{name}_low_{unit}"]) / 2
        for name, unit in (("volume", "ml"), ("mass", "g"))
    }
    return largest | margins | (result["function"] or {})


_COLUMNS = (
    page.Column("lv_volume_ml", "LV volume", "ml"),
    page.Column("lv_volume_margin_ml", "± volume", "ml", beside="lv_volume_ml"),
    page.Column("lv_esv_ml", "LV ESV", "ml"),
    page.Column("lv_stroke_volume_ml", "LV SV", "ml"),
    page.Column("lv_ef_percent", "LV EF", "%"),
    page.Column("lv_mass_g", "LV mass", "g"),
    page.Column("lv_mass_margin_g", "± mass", "g", beside="lv_mass_g"),
    page.Column("planes", "Planes"),
    page.Column("largest_shift_mm", "Largest shift", "mm", decimals=1),
)
_PLOTS = (
    page.Plot("lv_volume_ml", "lv_mass_g"),
    page.Plot("lv_volume_ml", "lv_ef_percent"),
    page.Plot("lv_mass_g", "lv_mass_margin_g"),
    page.Plot("lv_volume_ml", "largest_shift_mm"),
)
_CONVENTIONS = (
    "Volume and mass are of the frame with the largest cavity, at 1.05 g/ml. ± is half of a 90% "
    "interval, which covers the unseen shape between the planes and takes the labels as true. "
    "Frames count from 0, and slices from 0 at the base."
)
_TABLES = Tables(
    {
        "frames": [*field_names(Sizes)[:-1], "planes", "largest_shift_mm", "time_ms"],
        "function": field_names(LVFunction),
    },
    page.Layout("Left ventricles in 3D", _COLUMNS, _PLOTS, _CONVENTIONS),
    reconstruct_figures.FIGURES,
    _summarise,
)


def reconstruct(
    source: LabelSource | Sequence[LabelSource],
    model_dir: str | os.PathLike | None = None,
    label_values: Mapping[str, int] | None = None,
) -> Reconstruction | list[Reconstruction]:
    """Reconstructs a left ventricle, and writes nothing.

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
    phases: dict[str, int | None] = {"": None}
    if result.function:
        phases["_es"] = result.function.es_frame
    for ending, frame in phases.items():
        for name, mesh in result.meshes(frame).items():
            mesh.save(folder / f"{name}{ending}.vtk")
    files.write_csv(folder / _PLANES_FILE, map(vars, result.planes))
    reconstruct_figures.write_figures(result, heart, folder)
    largest_mm = max(plane.shift_mm for plane in result.planes)
    facts = {"planes": len(result.planes), "largest_shift_mm": largest_mm}
    frames = [vars(sizes) | facts for sizes in result.measurements]
    return table_content(
        frames, result.function, result.flags, result.provenance, result.is_edited
    ) | {"labels_checksum": checksum(with_frames(nifti.read_nifti(result.labels)))}
