"""The finished rows in an output folder."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tf_cardio.experiments import evaluation, statistics
from tf_cardio.experiments.reproduce.rows import Row, rows_of

HIGH_RESOLUTION = "high_resolution"


class Results:
    """A row is named by its flagfile and problem. Its seeds are pooled within each subject."""

    def __init__(self, method: str, output_dir: Path, part: str = "") -> None:
        self.method, self.output_dir = method, output_dir
        self.runs = {
            row: evaluation.read_evaluation(folder)
            for row in rows_of(method)
            if ((folder := row.scores_in(output_dir) / part) / evaluation.SUMMARY).is_file()
        }

    def seeds_of(self, row: Row) -> list[evaluation.Evaluation]:
        return [
            result for run, result in self.runs.items() if dataclasses.replace(run, seed=0) == row
        ]

    def lines(self, row: Row) -> list[Mapping[str, Any]]:
        return [line for result in self.seeds_of(row) for line in result.rows]

    def per_subject(self, row: Row, metric: str) -> dict[str, float]:
        return statistics.per_subject(self.lines(row), metric)
