"""Evaluating a model folder, and reading or comparing evaluations."""

import contextlib
import json
import os
import platform
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tf_cardio.core import files, own_files
from tf_cardio.core.errors import CardioError
from tf_cardio.core.settings import Settings
from tf_cardio.core.storage import Place
from tf_cardio.datasets import cohorts
from tf_cardio.datasets.case import Case
from tf_cardio.experiments import folders, statistics, table
from tf_cardio.imaging.metrics import EMPTY_MASK_RULE
from tf_cardio.training import model_folder

FORMAT_VERSION = 2
METRICS = "metrics.csv"
SUMMARY = "summary.json"


def evaluate(
    model_dir: Place,
    overrides: Mapping[str, Any] | None = None,
    split: str = "test",
    output_dir: Place | None = None,
) -> dict[str, Any]:
    """Writes a row per subject and frame, and returns the summary.

    Args:
        overrides: Settings to change, such as `data_dir` or `refinement`.
        split: `train`, `validation`, `test`, or `unseen` for all that the model never saw.
    """
    record, folder = folders.read_record(model_dir), model_folder.locate(model_dir)
    settings = table.new_settings({**vars(record.settings), **(overrides or {})})
    cases = choose_cases(record, settings, split)
    require_extras(settings)
    output_dir = output_dir or default_output(model_dir)
    require_free(output_dir)
    evaluator = table.code(table.MODELS[settings.model].evaluator)
    step = model_folder.best_step(folder)
    scores, facts = evaluator(folder, settings, cases)
    facts = facts | {
        "step": step,
        "confidence_samples": getattr(settings, "confidence_samples", 0),
        "training_subjects": len(record.split["train"]),
        "hardware": _hardware(),
        "settings": settings.portable(),
    }
    return write_evaluation(output_dir, split, cases, scores, facts)


def default_output(model_dir: Place) -> Place | None:
    """None for a shipped model, whose folder is only read."""
    return model_dir / "eval" if model_folder.locate(model_dir) == model_dir else None


def require_free(output_dir: Place | None) -> None:
    """Refuses, before the long work, to replace an evaluation that was edited."""
    if output_dir:
        if (output_dir / SUMMARY).is_file():
            _adopt_first_version(output_dir)
        own_files.require_free(output_dir, (METRICS, SUMMARY))


def write_evaluation(
    output_dir: Place | None,
    split: str,
    cases: Sequence[Case],
    scores: Sequence[dict[str, float]],
    facts: Mapping[str, Any],
) -> dict[str, Any]:
    """Returns the summary. Without a folder, nothing is written."""
    rows = [
        {name: getattr(case, name) for name in statistics.KEY_COLUMNS} | score
        for case, score in zip(cases, scores, strict=True)
    ]
    summary = {
        "format_version": FORMAT_VERSION,
        "split": split,
        "subjects": len({case.subject for case in cases}),
        "metrics": {name: statistics.summarise(rows, name) for name in max(scores, key=len)},
        "dice_by_group": {
            group: statistics.summarise([row for row in rows if row["group"] == group], "dice")
            for group in sorted({case.group for case in cases} - {""})
        },
        "empty_masks": EMPTY_MASK_RULE,
        **facts,
    }
    if output_dir:
        with own_files.writing(output_dir, or_refuse=True) as draft:
            files.write_csv(draft.path / METRICS, rows)
            files.write_json(draft.path / SUMMARY, summary)
    return summary


def _adopt_first_version(folder: Place) -> None:
    """Version 0.1 kept no ledger. Its files are unedited if the rows still give the summary."""
    with contextlib.suppress(OSError, CardioError):
        rows, summary = read_evaluation(folder)
        for name, stored in summary["metrics"].items():
            found, mean = statistics.summarise(rows, name)["mean"] or 0, stored["mean"] or 0
            # The rows have six digits.
            if abs(found - mean) > 1e-5 * (abs(mean) + (stored["sd"] or 0)):
                return
        if list(rows[0]) == [*statistics.KEY_COLUMNS, *summary["metrics"]]:
            own_files.adopt(folder, (METRICS, SUMMARY))


def require_extras(settings: Settings) -> None:
    if name := settings.missing_extra():
        raise CardioError(f'That needs an extra; add it with pip install ".[{name}]" in a clone.')


def choose_cases(record: model_folder.Record, settings: Settings, split: str) -> list[Case]:
    """The model's own split of its own data. In other data, never a subject that it has seen."""
    cohorts.require_suitable(settings)
    cohort = cohorts.by_split(settings, cohorts.find_cases(settings))
    cases = [case for part in cohort.values() for case in part]
    added = [entry.partition(":")[0] for entry in getattr(record.settings, "extra_data", ())]
    is_own = settings.dataset in (record.settings.dataset, *added)
    wanted = set(record.split.get(split, ()) if is_own else ())
    chosen = [case for case in cases if case.subject in wanted]
    # These also hold subjects of other folders.
    is_pooled = split == "train" or (split == "validation" and added)
    if chosen and not is_pooled and (absent := wanted - {case.subject for case in chosen}):
        raise CardioError(f"The {split} subject {min(absent)} is not in the data; put them back.")
    if not chosen or split == "test":
        seen = record.seen
        chosen = [case for case in chosen or cohort.get(split, cases) if case.subject not in seen]
    if not chosen:
        raise CardioError(f"The data has no {split} subject for this model; check --split.")
    return sorted(chosen, key=lambda case: (case.subject, case.frame))


def _hardware() -> str:
    import tensorflow as tf

    details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
    gpus = [gpu.get("device_name", "GPU") for gpu in details]
    threads = os.environ.get("TF_NUM_INTRAOP_THREADS")
    cores = f"{threads} of {os.cpu_count()}" if threads else os.cpu_count()
    return ", ".join([f"{cores} {platform.machine()} CPU cores", *gpus])


class Evaluation(NamedTuple):
    rows: list[dict[str, str]]
    summary: dict[str, Any]


def read_evaluation(folder: Place) -> Evaluation:
    """From a model folder that has been evaluated, or from the evaluation's own folder."""
    place = folder if (folder / SUMMARY).is_file() else folder / "eval"
    try:
        summary = json.loads((place / SUMMARY).read_bytes())
        if summary["format_version"] > FORMAT_VERSION:
            raise CardioError(f"{place} was written by a newer tf_cardio; upgrade to open it.")
        rows = files.read_csv(place / METRICS)
        for metric in summary["metrics"]:
            if len(statistics.per_subject(rows, metric)) != summary["metrics"][metric]["n"]:
                raise ValueError(metric)
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        raise CardioError(f"{folder} has no whole evaluation; run `eval` on it.") from None
    return Evaluation(rows, summary)


def compare(first: Place, second: Place) -> dict[str, statistics.Comparison]:
    """first − second for each metric that both have, on the frames that both have."""
    a, b = read_evaluation(first), read_evaluation(second)
    for name in ("dataset", "regions"):
        values = [side.summary["settings"].get(name, table.FIELDS[name].default) for side in (a, b)]
        if values[0] != values[1]:
            raise CardioError(f"The two differ in --{name} ({' and '.join(values)}); match them.")
    for telling in ("hd95_mm", "dice_stack"):
        if (telling in a.summary["metrics"]) != (telling in b.summary["metrics"]):
            raise CardioError("The two were scored on different tasks; compare two of a kind.")
    shared = set.intersection(*({(r["subject"], r["frame"]) for r in e.rows} for e in (a, b)))
    rows = [[r for r in e.rows if (r["subject"], r["frame"]) in shared] for e in (a, b)]
    comparisons = {}
    for metric in a.summary["metrics"]:
        x, y = (statistics.per_subject(side, metric) for side in rows)
        if metric == "dice" or (len(set(x) & set(y)) > 1 and not metric.startswith("true_")):
            comparisons[metric] = statistics.compare(x, y)
    return comparisons
