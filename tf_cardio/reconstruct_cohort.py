"""The files that `tf-cardio reconstruct` writes."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_cardio import cohort, files, reconstruction
from tf_cardio.analysis import report, report_contours, report_planes, report_plots, report_view
from tf_cardio.cohort_tables import Tables, case_result, field_names
from tf_cardio.data import folders, label_maps
from tf_cardio.imaging import nifti, rays
from tf_cardio.reconstruction import Reconstruction
from tf_cardio.surfaces.contours import find_contours
from tf_cardio.surfaces.reconstructor import Estimate, load_reconstructor
from tf_cardio.training.model_folder import fingerprint

# Raise this when a case's stored result, or the way it is measured, changes.
RESULT_VERSION = 1

_PLANES_FILE = "planes.csv"
_MESH_FILES = [f"{name}{end}.vtk" for name in ("myocardium", "cavity") for end in ("", "_es")]
# Few enough for the page to index its vertices in 16 bits.
_VIEW_VOXELS = 55
_PLANES = report.Figure(
    "planes.png",
    "The given labels in grey, with their shifts corrected, under the result's endocardium "
    "(orange) and epicardium (green).",
    is_wide=True,
)
_CONFIDENCE = report.Figure(
    "confidence.png", "The probability of myocardium, on cuts through the result.", is_wide=True
)
_VIEW = report.Figure("view.html", "The wall, with the given contours in blue. Drag to turn it.")
_CURVES = report.Figure("curves.svg", "The cavity through the cycle.")


def _summarise(result: dict[str, Any]) -> dict[str, Any]:
    largest = max(result["frames"], key=lambda frame: frame["lv_volume_ml"] or 0)
    margins = {
        f"{name}_margin": largest[f"lv_{name}_high_{unit}"]
        and (largest[f"lv_{name}_high_{unit}"] - largest[f"lv_{name}_low_{unit}"]) / 2
        for name, unit in (("volume", "ml"), ("mass", "g"))
    }
    return largest | margins | (result["function"] or {})


_TABLES = Tables(
    "Left ventricles in 3D",
    [*field_names(reconstruction.Sizes), "planes", "largest_shift_mm"],
    field_names(reconstruction.Function),
    (
        report.Column("lv_volume_ml", "LV volume", "ml, largest"),
        report.Column("volume_margin", "±", "ml, 90%"),
        report.Column("lv_esv_ml", "LV ESV", "ml"),
        report.Column("lv_ef_percent", "LV EF", "%"),
        report.Column("lv_mass_g", "LV mass", "g"),
        report.Column("mass_margin", "±", "g, 90%"),
        report.Column("planes", "Planes"),
        report.Column("largest_shift_mm", "Largest shift", "mm", decimals=1),
    ),
    (_PLANES, _CONFIDENCE, _VIEW, _CURVES),
    _summarise,
)


def reconstruct_cohort(
    paths: Sequence[Path],
    output_dir: Path,
    model_dir: Path | None = None,
    shard: tuple[int, int] = (0, 1),
    label_values: Sequence[str] = (),
) -> int:
    """Reconstructs one shard (index from 0, count) of `paths`. Returns how many cases failed."""
    meanings = folders.parse_label_values(label_values)
    model = fingerprint(model_dir, "cvae") + repr(sorted(meanings.items()))

    def load_model() -> Callable[[label_maps.HeartPlanes], tuple[Estimate, str]]:
        reconstructor = load_reconstructor(model_dir)
        return lambda heart: (reconstructor(heart), heart.description)

    own = label_maps.LABELS_FILE, label_maps.CONFIDENCE_FILE, _PLANES_FILE, *_MESH_FILES
    job = cohort.Job(
        command="reconstruct",
        result_version=RESULT_VERSION,
        model=hashlib.sha256(model.encode()).hexdigest(),
        case_files=(*own, *(figure.file for figure in _TABLES.figures)),
        read=functools.partial(label_maps.read_heart, meanings=meanings),
        load_model=load_model,
        write=_write_case,
        join=functools.partial(_TABLES.write, output_dir),
    )
    cases = [case for path in paths for case in label_maps.segmented_cases(path)]
    return cohort.run_cohort(job, cases, output_dir, shard)


def _write_case(estimated: tuple[Estimate, str], folder: Path) -> dict[str, Any]:
    result = reconstruction.measure(*estimated)
    nifti.save_nifti(folder / label_maps.LABELS_FILE, result.labels)
    nifti.save_nifti(folder / label_maps.CONFIDENCE_FILE, result.confidence)
    phases: dict[str, int | None] = {"": None}
    if result.function:
        phases["_es"] = result.function.es_frame
    for ending, frame in phases.items():
        for name, mesh in result.meshes(frame).items():
            mesh.save(folder / f"{name}{ending}.vtk")
    files.write_csv(folder / _PLANES_FILE, map(vars, result.planes))
    _write_figures(result, folder)
    facts = {
        "planes": len(result.planes),
        "largest_shift_mm": max(p.shift_mm for p in result.planes),
    }
    frames = [vars(sizes) | facts for sizes in result.measurements]
    return case_result(result.description, frames, result.function, result.flags)


def _write_figures(result: Reconstruction, folder: Path) -> None:
    planes, ventricle = result.estimate.planes, result.ventricle(result.estimate.frame)
    extent = (rays.DIRECTIONS * ventricle.posterior.radii.max(0)).reshape(3, -1)
    pose, size_mm = ventricle.pose.copy(), float(np.ptp(extent, axis=1).max())
    pose[:3, 3] += pose[:3, :3] @ (extent.min(1) + extent.max(1)) / 2

    def read(points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fields = ventricle.at(points_mm)
        return fields.labels, fields.confidence

    pictures = report_planes.draw_planes(planes, pose, 1.25 * size_mm, read)
    for figure, picture in zip((_PLANES, _CONFIDENCE), pictures, strict=True):
        with files.replacing(folder / figure.file) as temporary:
            picture.save(temporary, compress_level=1)
    wall, contours = ventricle.meshes(size_mm / _VIEW_VOXELS)["myocardium"], find_contours(planes)
    files.write_text(folder / _VIEW.file, report_view.view_page(wall, contours.points_mm, pose))
    if function := result.function:
        curve = {("LV", report_contours.LV_COLOUR): [m.lv_volume_ml for m in result.measurements]}
        marks = {"ED": function.ed_frame, "ES": function.es_frame}
        files.write_text(folder / _CURVES.file, report_plots.curves_svg(curve, "ml", marks))
