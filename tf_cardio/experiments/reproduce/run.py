"""Training and scoring every row of a paper's table."""

import dataclasses
import fnmatch
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tf_cardio.core import own_files
from tf_cardio.core.errors import CardioError
from tf_cardio.core.progress import say, tracked
from tf_cardio.core.runtime import start_tensorflow
from tf_cardio.core.settings import Settings
from tf_cardio.datasets import cohorts
from tf_cardio.experiments import evaluation, folders, training
from tf_cardio.experiments.reproduce import curves, tables
from tf_cardio.experiments.reproduce.results import HIGH_RESOLUTION, Results
from tf_cardio.experiments.reproduce.rows import Row, is_trial, rows_of
from tf_cardio.training import model_folder

# Samples in a confidence map: for each test shape, and for Fig. 2.
SAMPLES, TRIAL_SAMPLES = (100, 1000), (4, 4)


def reproduce(
    method: str,
    given: Mapping[str, Any],
    schedule: str,
    patterns: Sequence[str],
    output_dir: Path,
    high_resolution_dir: Path | None = None,
) -> str:
    """Runs the unfinished rows that match `patterns`, and returns the tables as Markdown.

    Args:
        given: Settings that override every row's flagfiles.
    """
    has_twins = schedule == "long" and "steps" not in given
    settings = {row: row.settings(schedule, given) for row in rows_of(method, has_twins)}
    chosen = _matching(list(settings), patterns)
    if unused := sorted(set(given).difference(*(s.names() for s in settings.values()))):
        raise CardioError(f"--{unused[0]} doesn't apply to any row of {method}; drop it.")
    if high_resolution_dir and settings[chosen[0]].needs_images:
        raise CardioError("--high_resolution_dir has no images; drop it, or reproduce cvae.")
    for row in chosen:
        evaluation.require_extras(settings[row])
    real: Any = high_resolution_dir and {"dataset": "ukdhp", "data_dir": str(high_resolution_dir)}
    cohorts.load_cohort(dataclasses.replace(settings[chosen[0]], **real or {}))
    scoring_samples, figure_samples = TRIAL_SAMPLES if is_trial(given) else SAMPLES
    finished = _finished_rows(Results(method, output_dir), schedule, given)
    start_tensorflow()
    from tf_cardio.experiments.reproduce import figures

    if finished and not (output_dir / own_files.LEDGER).exists():
        # Version 0.1 kept no ledger. Those of its files that come out the same are unedited.
        tables.write_tables(Results(method, output_dir))
        curves.draw_curves(Results(method, output_dir))
    unfinished = [row for row in chosen if row.scores_in(output_dir) not in finished]
    for row in tracked(unfinished, "Rows"):
        say(f"Row {row.name}")
        training.train(row.trained_as.settings(schedule, given), row.model_in(output_dir))
        _score(row, settings[row], output_dir, scoring_samples)
        tables.write_tables(Results(method, output_dir))
    for row in chosen if real else ():
        model_dir, scores = row.model_in(output_dir), row.scores_in(output_dir)
        if model_dir.is_dir() and not (scores / HIGH_RESOLUTION / evaluation.SUMMARY).is_file():
            evaluation.evaluate(model_dir, real, "unseen", scores / HIGH_RESOLUTION)
    results = Results(method, output_dir)
    curves.draw_curves(results)
    figures.draw_paper_figures(output_dir, settings, figure_samples)
    return tables.write_tables(results)


def _matching(rows: list[Row], patterns: Sequence[str]) -> list[Row]:
    chosen = []
    for pattern in patterns or ["*"]:
        found = [row for row in rows if fnmatch.fnmatch(row.name, pattern)]
        if not found:
            names = ", ".join(row.name for row in rows)
            raise CardioError(f"No row matches '{pattern}'; the rows are {names}.")
        chosen += found
    return list(dict.fromkeys(chosen))


def _finished_rows(results: Results, schedule: str, given: Mapping[str, Any]) -> set[Path]:
    """Their folders. Refuses rows with other settings: a table has one schedule and one dataset."""
    for row, run in results.runs.items():
        stored = folders.stored_settings(run.summary)
        differences = stored.conflicts_with(row.settings(schedule, given), also="steps")
        if differences:
            raise CardioError(
                f"{results.output_dir} holds another table ({'; '.join(differences)}); "
                "repeat its settings and --schedule, or give a new --output_dir."
            )
    return {run.folder for run in results.runs.values()}


def _score(row: Row, settings: Settings, output_dir: Path, samples: int) -> None:
    model_dir, scores = row.model_in(output_dir), row.scores_in(output_dir)
    if (model_dir / model_folder.HISTORY).is_file():
        with own_files.writing(scores) as draft:
            shutil.copy(model_dir / model_folder.HISTORY, draft.path)
    values = vars(settings) | {"confidence_samples": samples}
    evaluation.evaluate(model_dir, {k: values[k] for k in settings.names()}, "test", scores)
