"""The columns and plots of `segment` and `measure`. docs/columns.md defines each."""

from typing import Any

from tf_cardio.measuring.measurements import FrameMeasurements, VentricularFunction
from tf_cardio.pipelines.cohort.tables import Tables, field_names
from tf_cardio.report import case_figures
from tf_cardio.report.page import Column, Layout, Plot


def _indexed(key: str, title: str, unit: str, of: str, decimals: int = 0) -> Column:
    return Column(key, f"{title} index", f"{unit}/m²", decimals, is_main=False, beside=of)


def _volume_and_index(side: str, name: str, title: str) -> tuple[Column, Column]:
    key, title = f"{side}_{name}", f"{side.upper()} {title}"
    return Column(f"{key}_ml", title, "ml"), _indexed(
        f"{key}_index_ml_m2", title, "ml", f"{key}_ml"
    )


def _ventricle(side: str) -> list[Column]:
    return [
        Column(f"{side}_volume_ml", f"{side.upper()} volume", "ml"),
        *_volume_and_index(side, "edv", "EDV"),
        *_volume_and_index(side, "esv", "ESV"),
        *_volume_and_index(side, "stroke_volume", "SV"),
        Column(f"{side}_ef_percent", f"{side.upper()} EF", "%"),
    ]


def _atrium(side: str) -> list[Column]:
    name = side.upper()
    return [
        Column(f"{side}_max_ml", f"{name} max", "ml", is_main=side == "la"),
        _indexed(f"{side}_max_index_ml_m2", f"{name} max", "ml", f"{side}_max_ml"),
        Column(f"{side}_min_ml", f"{name} min", "ml", is_main=False),
        Column(f"{side}_ef_percent", f"{name} emptying", "%", is_main=False),
    ]


_COLUMNS = (
    *_ventricle("lv"),
    Column("lv_ef_low_percent", "LV EF low", "%", is_main=False, beside="lv_ef_percent"),
    Column("lv_ef_high_percent", "LV EF high", "%", is_main=False, beside="lv_ef_percent"),
    Column("lv_mass_g", "LV mass", "g"),
    _indexed("lv_mass_index_g_m2", "LV mass", "g", "lv_mass_g"),
    Column("lv_area_cm2", "LV area", "cm²", decimals=1),
    Column("lv_area_change_percent", "LV area change", "%"),
    *_ventricle("rv"),
    *_atrium("la"),
    *_atrium("ra"),
    Column("mapse_mm", "MAPSE", "mm", is_main=False),
    Column("tapse_mm", "TAPSE", "mm", is_main=False),
    Column("lv_gls_percent", "LV GLS", "%", decimals=1),
    Column("lv_gcs_percent", "LV GCS", "%", decimals=1, is_main=False),
    Column("heart_rate_bpm", "Heart rate", "bpm", is_main=False),
    Column("lv_cardiac_output_l_min", "Cardiac output", "l/min", decimals=1, is_main=False),
    _indexed("lv_cardiac_index_l_min_m2", "Cardiac", "l/min", "lv_cardiac_output_l_min", 1),
    Column("lv_peak_ejection_rate_ml_s", "Peak ejection", "ml/s", is_main=False),
    Column("lv_peak_filling_rate_ml_s", "Peak filling", "ml/s", is_main=False),
    Column("bsa_m2", "Body surface", "m²", decimals=2, is_main=False),
    Column("confidence", "Confidence", decimals=2),
)
_PLOTS = (
    Plot("lv_stroke_volume_ml", "rv_stroke_volume_ml", should_agree=True),
    Plot("lv_edv_ml", "lv_ef_percent"),
    Plot("lv_edv_ml", "lv_mass_g"),
    Plot("lv_ef_percent", "rv_ef_percent"),
    Plot("lv_ef_percent", "lv_gls_percent"),
    Plot("lv_volume_ml", "rv_volume_ml"),
    Plot("lv_volume_ml", "lv_mass_g"),
    Plot("lv_area_cm2", "lv_area_change_percent"),
)
_CONVENTIONS = (
    "Volumes are sums of discs, and mass is at ED, at 1.05 g/ml. Each ventricle is measured at its "
    "own largest and smallest frames, which count from 0. The range beside the EF is a 90% "
    "interval, and indices are to Mosteller's body surface area. In labels from the shipped "
    "segmenter, papillary muscles count as blood and each ventricle ends at its valves: a basal "
    "slice through a valve may count in part. Atrial volumes are by area and length, biplane for "
    "the left. GLS and GCS are the shortening of the endocardial contour, not feature tracking. To "
    "correct contours, edit the label files in the case's folder, and run the command again."
)


def _summarise(result: dict[str, Any]) -> dict[str, Any]:
    frames = result["frames"]
    largest = max(frames, key=lambda frame: frame["lv_volume_ml"] or frame["lv_area_cm2"] or 0)
    confidences = [frame["confidence"] for frame in frames if frame["confidence"] is not None]
    stated = {key: result["provenance"].get(key) for key in ("heart_rate_bpm", "bsa_m2")}
    return (result["function"] or largest) | stated | {"confidence": min(confidences, default=None)}


TABLES = Tables(
    {
        "frames": [*field_names(FrameMeasurements), "confidence"],
        "function": field_names(VentricularFunction),
        "segments": ["segment", "segment_name", "wall_thickness_mm", "ring_thickness_mm"],
    },
    Layout("Cardiac segmentation", _COLUMNS, _PLOTS, _CONVENTIONS),
    case_figures.FIGURES,
    _summarise,
)
