"""The tables and the report that every command writes from its cases' records."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tf_cardio.core import files, own_files
from tf_cardio.core.errors import Flag
from tf_cardio.measuring.result import stored_flags
from tf_cardio.pipelines.cohort.output_folder import CaseRecord
from tf_cardio.report import page

_LAST_COLUMNS = ("edited", "flags", "notes", "source")


def field_names(row_type: type) -> list[str]:
    return [field.name for field in dataclasses.fields(row_type)]


def flags_of(record: CaseRecord) -> list[Flag]:
    """Those of its result, and one more if a later run failed to replace that."""
    if record.result is None:
        return []
    flags = stored_flags(record.result)
    if record.error is not None:
        flags.append(Flag("old_result", "The last run failed; these numbers are from before it."))
    return flags


@dataclasses.dataclass(frozen=True)
class Tables:
    """`summarise` gives a result's values in the report, by the keys of `report_columns`."""

    title: str
    frame_columns: Sequence[str]
    function_columns: Sequence[str]
    report_columns: Sequence[page.Column]
    figures: Sequence[page.Figure]
    summarise: Callable[[dict[str, Any]], dict[str, Any]]
    conventions: str = ""

    def write(self, output_dir: Path, records: Callable[[], Iterator[CaseRecord]]) -> None:
        def rows(key: str) -> Iterator[dict]:
            for record in records():
                if record.result and (found := record.result[key]):
                    for row in found if isinstance(found, list) else [found]:
                        yield row | _shared_cells(record)

        def entries() -> Iterator[page.Entry]:
            return (self._entry(record, output_dir / record.name) for record in records())

        with own_files.writing(output_dir, stale=["function.csv"]) as draft:

            def write_table(name: str, content: Iterator[dict], columns: Sequence[str]) -> None:
                files.write_csv(draft.path / name, content, ["case", *columns, *_LAST_COLUMNS])

            write_table("measurements.csv", rows("frames"), self.frame_columns)
            if any(rows("function")):
                write_table("function.csv", rows("function"), self.function_columns)
            keys = [column.key for column in self.report_columns]
            write_table("cases.csv", map(self._case_row, records()), ["status", *keys, "error"])
            page.write_report(
                draft.path / "report.html",
                self.title,
                self.report_columns,
                entries,
                self.conventions,
            )

    def _case_row(self, record: CaseRecord) -> dict[str, Any]:
        values = self.summarise(record.result) if record.result else {}
        row = {column.key: values.get(column.key) for column in self.report_columns}
        status = page.status(record.error, flags_of(record))
        return row | {"status": status, "error": record.error} | _shared_cells(record)

    def _entry(self, record: CaseRecord, folder: Path) -> page.Entry:
        facts = {"Source": record.source}
        if record.result is None:
            return page.Entry(record.name, record.model, facts=facts, error=record.error)
        provenance = record.result["provenance"]
        facts |= {
            "Notes": "\n".join(_notes_of(record).values()),
            "Read": provenance["description"],
            "Series": "\n".join(provenance.get("series", ())),
        }
        facts["Model"] = record.model[:12]
        if function := record.result["function"]:
            facts["Frames"] = f"ED {function['ed_frame']}, ES {function['es_frame']}"
        placed = {own_files.usual_name(f): f for f in record.files if (folder / f).exists()}
        return page.Entry(
            name=record.name,
            model=record.model,
            values=self.summarise(record.result),
            flags=flags_of(record),
            figures=[
                dataclasses.replace(f, file=placed[f.file])
                for f in self.figures
                if f.file in placed
            ],
            facts={name: text for name, text in facts.items() if text},
            error=record.error,
            is_edited=record.result["edited"],
        )


def _notes_of(record: CaseRecord) -> dict[str, str]:
    return (record.result or {}).get("notes", {})


def _shared_cells(record: CaseRecord) -> dict[str, str]:
    return {
        "case": record.name,
        "edited": "yes" if record.result and record.result["edited"] else "",
        "flags": ";".join(flag.name for flag in flags_of(record)),
        "notes": ";".join(_notes_of(record)),
        "source": record.source,
    }
