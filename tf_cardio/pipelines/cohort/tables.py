"""The tables and the report that every command writes from its cases' records."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tf_cardio.core import files, own_files
from tf_cardio.core.errors import Flag
from tf_cardio.measuring.result import stored_flags
from tf_cardio.pipelines.cohort import decisions
from tf_cardio.pipelines.cohort.decisions import Decision
from tf_cardio.pipelines.cohort.output_folder import CaseRecord, CohortFolder
from tf_cardio.report import page, viewer

_LAST_COLUMNS = ("edited", "flags", "notes", "source")
# By the key of their rows in a case's result.
_FILES = {"frames": "measurements.csv", "function": "function.csv", "segments": "segments.csv"}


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
    """
    Attributes:
        columns: Those of each table but cases.csv, by the key of its rows in a result.
        summarise: Gives a result's values, by the keys of the layout's columns.
    """

    columns: Mapping[str, Sequence[str]]
    layout: page.Layout
    figures: Sequence[page.Figure]
    summarise: Callable[[dict[str, Any]], dict[str, Any]]

    def write(self, output_dir: Path, records: Callable[[], Iterator[CaseRecord]]) -> None:
        def rows(key: str) -> Iterator[dict]:
            for record in records():
                if record.result and (found := record.result.get(key)):
                    shared = _shared_cells(record)
                    for row in found if isinstance(found, list) else [found]:
                        yield row | shared

        labels = {record.name: decisions.fingerprint(record) for record in records()}
        decided = decisions.read_decisions(output_dir, labels)
        with own_files.writing(output_dir, stale=_FILES.values()) as draft:

            def write_table(name: str, content: Iterator[dict], columns: Sequence[str]) -> None:
                files.write_csv(draft.path / name, content, ["case", *columns, *_LAST_COLUMNS])

            for key, columns in self.columns.items():
                if key == "frames" or any(rows(key)):
                    write_table(_FILES[key], rows(key), columns)
            keys = [column.key for column in self.layout.columns]
            write_table(
                "cases.csv",
                (self._case_row(record, decided.get(record.name)) for record in records()),
                ["status", "decision", "comment", *keys, "error"],
            )
            entries = (self._entry(r, output_dir, decided.get(r.name)) for r in records())
            cohort_id = CohortFolder(output_dir).id
            page.write_report(draft.path / "report.html", self.layout, cohort_id, entries)

    def _values(self, record: CaseRecord) -> dict[str, Any]:
        values = self.summarise(record.result) if record.result else {}
        return {column.key: values.get(column.key) for column in self.layout.columns}

    def _case_row(self, record: CaseRecord, decision: Decision | None) -> dict[str, Any]:
        return {
            "status": page.status(record.error, flags_of(record)),
            "decision": decision and decision.on(decisions.fingerprint(record)),
            "comment": decision and decision.comment,
            "error": record.error,
            **self._values(record),
            **_shared_cells(record),
        }

    def _entry(self, record: CaseRecord, output_dir: Path, decision: Decision | None) -> page.Entry:
        entry = page.Entry(
            record.name,
            decisions.fingerprint(record),
            error=record.error_without_folders(output_dir),
            decision=vars(decision) if decision else None,
        )
        if record.result is None:
            return entry
        folder, is_edited = output_dir / record.name, record.result["edited"]
        placed = {own_files.usual_name(f): f for f in record.files if (folder / f).exists()}
        stills = [] if viewer.FILE in placed else [f for f in self.figures if f.file in placed]
        return dataclasses.replace(
            entry,
            model="" if is_edited or record.error else record.model[:12],
            values=self._values(record),
            flags=flags_of(record),
            notes=stored_flags(record.result, "notes"),
            viewer=placed.get(viewer.FILE),
            figures=[dataclasses.replace(figure, file=placed[figure.file]) for figure in stills],
            facts=_facts(record, record.result),
            is_edited=is_edited,
        )


def _facts(record: CaseRecord, result: dict[str, Any]) -> dict[str, str]:
    function, provenance = result["function"] or {}, result["provenance"]
    phases = [
        f"{side} at {function[f'{key}ed_frame']} (ED) and {function[f'{key}es_frame']} (ES)"
        for side, key in (("LV", ""), ("RV", "rv_"))
        if function.get(f"{key}ed_frame") is not None
    ]
    model = f"{record.model_name} ({record.model[:12]})" if record.model_name else record.model[:12]
    facts = {
        "Read": provenance["description"],
        "Series": "\n".join(provenance.get("series", ())),
        "Frames": "; ".join(phases),
        "Model": model or "None: the labels were given",
        "Version": record.version and f"tf_cardio {record.version}",
    }
    return {name: text for name, text in facts.items() if text}


def _shared_cells(record: CaseRecord) -> dict[str, str]:
    return {
        "case": record.name,
        "edited": "yes" if record.result and record.result["edited"] else "",
        "flags": ";".join(flag.name for flag in flags_of(record)),
        "notes": ";".join((record.result or {}).get("notes", ())),
        "source": record.source,
    }
