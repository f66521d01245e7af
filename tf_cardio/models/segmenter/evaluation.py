"""A segmentation's metrics, on each scan's own grid."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tf_cardio.core.progress import tracked
from tf_cardio.core.settings import Settings
from tf_cardio.datasets import stacks
from tf_cardio.datasets.cache import Arrays, Prepared
from tf_cardio.datasets.case import Case
from tf_cardio.imaging import metrics
from tf_cardio.models.segmenter.interface import Pipeline
from tf_cardio.models.segmenter.pipeline import load_segmenter
from tf_cardio.models.segmenter.settings import SegmenterSettings
from tf_cardio.models.segmenter.task import STRUCTURES


def evaluate(folder: Path, settings: SegmenterSettings, cases: Sequence[Case]) -> tuple[list, dict]:
    pipeline = load_segmenter(folder, settings).pipeline
    rows = score_stacks(pipeline, cases, settings, STRUCTURES, np.arange(256))
    _add_ejection_fraction_errors(cases, rows)
    return rows, {}


def score_stacks(
    pipeline: Pipeline,
    cases: Sequence[Case],
    settings: Settings,
    structures: Mapping[str, int],
    values: np.ndarray,
) -> list[dict[str, float]]:
    """`structures` starts with a cavity and its wall. The pipeline gives `values[label]`."""
    data = Prepared(cases, stacks.prepare_stack, settings)
    # Tracing is not part of the time that Table 1 reports.
    pipeline(data[0]["image"][None, :1], data[0]["spacing_mm"])
    rows = []
    for stack in tracked(data, "Evaluating"):
        started = time.perf_counter()
        found = pipeline(stack["image"][None].astype(np.float32), stack["spacing_mm"]).labels[0]
        seconds = time.perf_counter() - started
        rows.append(stack_metrics(found, stack, structures, values) | {"seconds": seconds})
    return rows


def _add_ejection_fraction_errors(cases: Sequence[Case], rows: list[dict[str, float]]) -> None:
    """In percentage points, on both rows of a subject who has frames ED and ES."""
    by_case = {(case.subject, case.frame): row for case, row in zip(cases, rows, strict=True)}
    for (subject, _), row in by_case.items():
        ed, es = (by_case.get((subject, frame), {}) for frame in ("ED", "ES"))
        for side in ("lv", "rv"):
            found, truth = (
                es[key] / ed[key] if es and ed.get(key) else float("nan")
                for key in (f"{side}_ml", f"true_{side}_ml")
            )
            row[f"{side}_ef_error_points"] = 100 * abs(found - truth)


def stack_metrics(
    found: np.ndarray, stack: Arrays, structures: Mapping[str, int], values: np.ndarray
) -> dict[str, float]:
    """Of the labels `found` (slices, H, W) in a prepared stack. See `score_stacks`."""
    spacing_mm = stack["spacing_mm"]
    truth, (cavity, wall, *_) = values[stack["labels"]], structures.values()
    row: dict[str, float] = {}
    for name, value in structures.items():
        masks = found == value, truth == value
        row[f"dice_{name}"] = metrics.dice(*masks)
        row[f"hausdorff_{name}_mm"] = metrics.hausdorff_mm(*masks, spacing_mm[[2, 0, 1]])
        for prefix, mask in zip(("", "true_"), masks, strict=True):
            row[f"{prefix}{name}_ml"] = float(mask.sum() * spacing_mm.prod() / 1000)
    is_open, truly_open = (metrics.open_slices(m == cavity, m == wall) for m in (found, truth))
    with_cavity = max(1, int((found == cavity).any((1, 2)).sum()))
    return {
        "dice": float(np.mean([row[f"dice_{name}"] for name in structures])),
        **row,
        "open_slices_percent": float(100 * is_open.sum() / with_cavity),
        "falsely_open_slices_percent": float(100 * (is_open & ~truly_open).sum() / with_cavity),
    }
