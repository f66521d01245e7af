"""The files that `tf-cardio segment` writes."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_cardio import cohort, files, segmentation
from tf_cardio.analysis import report, report_contours, report_plots
from tf_cardio.analysis.measurements import FrameMeasurements, Function
from tf_cardio.cohort_tables import Tables, case_result, field_names
from tf_cardio.data.label_maps import SEGMENTATION_FILE
from tf_cardio.imaging import nifti
from tf_cardio.imaging.scan import read_scan
from tf_cardio.segmentation import LabelledScan, Segmentation, Segmenter

# Raise this when a case's stored result, or the way it is measured, changes.
RESULT_VERSION = 1

_SCAN_FILE = "scan.nii.gz"
_CONTOURS = report.Figure(
    "contours.jpg",
    "Slices from the base (0) to the apex. Orange: endocardium. Green: epicardium. Blue: RV.",
    is_wide=True,
)
_CURVES = report.Figure("curves.svg", "The cavities through the cycle.")
_THICKNESS = report.Figure(
    "wall_thickness.svg",
    "LV wall thickness by AHA segment, or by ring without an RV. Grey: not measured.",
)
_FIGURES = (_CONTOURS, _CURVES, _THICKNESS)

_REPORT_COLUMNS = (
    report.Column("lv_volume_ml", "LV volume", "ml"),
    report.Column("lv_edv_ml", "LV EDV", "ml"),
    report.Column("lv_esv_ml", "LV ESV", "ml"),
    report.Column("lv_ef_percent", "LV EF", "%"),
    report.Column("rv_volume_ml", "RV volume", "ml"),
    report.Column("rv_edv_ml", "RV EDV", "ml"),
    report.Column("rv_esv_ml", "RV ESV", "ml"),
    report.Column("rv_ef_percent", "RV EF", "%"),
    report.Column("lv_mass_g", "LV mass", "g"),
    report.Column("lv_area_cm2", "LV area", "cm²", decimals=1),
    report.Column("lv_area_change_percent", "Area change", "%"),
    report.Column("confidence", "Confidence", "lowest frame", decimals=2),
)


def _summarise(result: dict[str, Any]) -> dict[str, Any]:
    frames = result["frames"]
    values = result["function"] or max(frames, key=lambda frame: frame["confidence"])
    return values | {"confidence": min(frame["confidence"] for frame in frames)}


_TABLES = Tables(
    "Cardiac segmentation",
    [*field_names(FrameMeasurements), "confidence"],
    field_names(Function),
    _REPORT_COLUMNS,
    _FIGURES,
    _summarise,
)


def segment_cohort(
    paths: Sequence[Path],
    output_dir: Path,
    model_dir: Path | None = None,
    shard: tuple[int, int] = (0, 1),
) -> int:
    """Segments one shard (index from 0, count) of `paths`, and returns how many cases failed."""
    from tf_cardio.training.model_folder import fingerprint

    load = functools.partial(segmentation.load_segmenter, model_dir)
    job = segment_job(output_dir, load, fingerprint(model_dir, "dnls"))
    return cohort.run_cohort(job, paths, output_dir, shard)


def segment_job(
    output_dir: Path, load_segmenter: Callable[[], Segmenter], fingerprint: str
) -> cohort.Job:
    return cohort.Job(
        command="segment",
        result_version=RESULT_VERSION,
        model=fingerprint,
        case_files=(SEGMENTATION_FILE, _SCAN_FILE, *(figure.file for figure in _FIGURES)),
        read=read_scan,
        load_model=lambda: functools.partial(segmentation.label_scan, segmenter=load_segmenter()),
        write=_write_case,
        join=functools.partial(_TABLES.write, output_dir),
    )


def _write_case(labelled: LabelledScan, folder: Path) -> dict[str, Any]:
    result = segmentation.measure_scan(labelled)
    nifti.save_nifti(folder / SEGMENTATION_FILE, result.labels)
    if result.assembled_scan is not None:
        nifti.save_nifti(folder / _SCAN_FILE, result.assembled_scan)
    _write_figures(labelled, result, folder)
    frames = [
        {**vars(frame), "confidence": float(confidence)}
        for frame, confidence in zip(result.measurements, result.confidence, strict=True)
    ]
    return case_result(result.description, frames, result.function, result.flags)


def _write_figures(labelled: LabelledScan, result: Segmentation, folder: Path) -> None:
    profile, function = labelled.profile, result.function
    phases = {"ED": function.ed_frame, "ES": function.es_frame} if function else {}
    picture = report_contours.draw_contours(
        labelled.scan.stack,
        labelled.labels,
        profile,
        labelled.orientation,
        frames=phases or {"slice": profile.ed_frame},
    )
    with files.replacing(folder / _CONTOURS.file) as temporary:
        # Subsampled colour would smear contours that are one pixel wide.
        picture.save(temporary, quality=85, subsampling=0)

    if function:
        size, unit = ("area_cm2", "cm²") if profile.is_single_slice else ("volume_ml", "ml")
        curves = {
            (side.upper(), colour): [
                getattr(each, f"{side}_{size}") for each in result.measurements
            ]
            for side, colour in (
                ("lv", report_contours.LV_COLOUR),
                ("rv", report_contours.RV_COLOUR),
            )
        }
        files.write_text(folder / _CURVES.file, report_plots.curves_svg(curves, unit, phases))
    if np.isfinite(result.wall_thickness_mm).any():
        svg = report_plots.bullseye_svg(result.wall_thickness_mm, labelled.orientation is not None)
        files.write_text(folder / _THICKNESS.file, svg)
