"""The tables that `segment` and `reconstruct` write from their cases' records."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tf_cardio import cohort, files
from tf_cardio.analysis import report
from tf_cardio.analysis.quality import Flag

Records = Callable[[], Iterator[cohort.Record]]


def field_names(row_type: type) -> list[str]:
    return [field.name for field in dataclasses.fields(row_type)]


def case_result(
    description: str, frames: list[dict[str, Any]], function: Any, flags: Sequence[Flag]
) -> dict[str, Any]:
    """What a record keeps of a case. `function` is a dataclass, or None for a single frame."""
    return {
        "description": description,
        "frames": frames,
        "function": function and vars(function),
        "flags": {flag.name: flag.reason for flag in flags},
    }


@dataclasses.dataclass(frozen=True)
class Tables:
    """`summarise` gives a result's values in the report, by the keys of `report_columns`."""

    title: str
    frame_columns: Sequence[str]
    function_columns: Sequence[str]
    report_columns: Sequence[report.Column]
    figures: Sequence[report.Figure]
    summarise: Callable[[dict[str, Any]], dict[str, Any]]

    def write(self, output_dir: Path, records: Records) -> None:
        def rows(key: str) -> Iterator[dict]:
            for record in records():
                if record.result and (found := record.result[key]):
                    flags = ";".join(record.result["flags"])
                    for row in found if isinstance(found, list) else [found]:
                        yield {"case": record.name, **row, "flags": flags, "source": record.source}

        def write_table(name: str, key: str, columns: Sequence[str]) -> None:
            files.write_csv(output_dir / name, rows(key), ["case", *columns, "flags", "source"])

        write_table("measurements.csv", "frames", self.frame_columns)
        if any(rows("function")):
            write_table("function.csv", "function", self.function_columns)
        else:
            (output_dir / "function.csv").unlink(missing_ok=True)
        report.write_report(
            output_dir / "report.html",
            self.title,
            self.report_columns,
            lambda: map(self._entry, records()),
        )

    def _entry(self, record: cohort.Record) -> report.Entry:
        facts = {"Source": record.source}
        if record.result is None:
            return report.Entry(record.name, record.model, facts=facts, error=record.error)
        facts |= {"Read": record.result["description"], "Model": record.model[:12]}
        if function := record.result["function"]:
            facts["Frames"] = f"ED {function['ed_frame']}, ES {function['es_frame']}"
        return report.Entry(
            name=record.name,
            model=record.model,
            values=self.summarise(record.result),
            flags=[Flag(name, reason) for name, reason in record.result["flags"].items()],
            figures=[figure for figure in self.figures if figure.file in record.files],
            facts=facts,
        )
