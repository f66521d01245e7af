"""The finished rows in an output folder."""

import collections
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tf_cardio.experiments import evaluation, statistics, table
from tf_cardio.experiments.reproduce.rows import Row, row_named, rows_of

HIGH_RESOLUTION = "high_resolution"


class Run(NamedTuple):
    folder: Path
    lines: list[dict[str, str]]
    summary: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Entry:
    """A line of the table: a row's seeds at one budget. `steps` is 0 if it learns nothing."""

    row: Row
    steps: int
    seeds: list[Run]

    @property
    def lines(self) -> list[Mapping[str, Any]]:
        return [line for run in self.seeds for line in run.lines]

    def per_subject(self, metric: str) -> dict[str, float]:
        """The seeds are pooled within each subject."""
        return statistics.per_subject(self.lines, metric)

    def seed_means(self, metric: str) -> list[float]:
        means = (statistics.summarise(run.lines, metric)["mean"] for run in self.seeds)
        return [mean for mean in means if mean is not None]


class Results:
    """`entries` are in the table's order, the longer of two budgets first."""

    def __init__(self, method: str, output_dir: Path, part: str = "") -> None:
        self.method, self.output_dir = method, output_dir
        self.runs: dict[Row, Run] = {}
        root, seeds = output_dir / "rows", collections.defaultdict(list)
        for folder in sorted(root.glob("*/*" if method == "dnls" else "*")):
            row = row_named(folder.relative_to(root).as_posix(), method)
            if row and (folder / part / evaluation.SUMMARY).is_file():
                run = Run(folder, *evaluation.read_evaluation(folder / part))
                row = _as_trained(row, run.summary["settings"])
                self.runs[row] = run
                seeds[Row(row.flagfile, row.problem), _steps(run.summary["settings"])].append(run)
        order = rows_of(method)
        self.entries = [Entry(*key, runs) for key, runs in seeds.items()]
        self.entries.sort(key=lambda entry: (order.index(entry.row), -entry.steps))

    def budgets_of(self, row: Row) -> dict[int, Entry]:
        return {entry.steps: entry for entry in self.entries if entry.row == row}


def _as_trained(row: Row, settings: Mapping[str, Any]) -> Row:
    """Version 0.1 kept the variant under TL-net's name."""
    is_variant = row.flagfile.startswith("tl_net") and settings["tl_joint_code"] == "views"
    return dataclasses.replace(row, flagfile="tl_net_views") if is_variant else row


def _steps(settings: Mapping[str, Any]) -> int:
    """Version 0.1 stored a number of steps for interpolation too."""
    return settings["steps"] if table.MODELS[settings["model"]].network else 0
