"""Readers' decisions, which the report saves as CSV. The files are theirs, and are only read."""

import csv
import dataclasses
import datetime
import hashlib
import io
import itertools
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path

from tf_cardio.core.errors import CardioError
from tf_cardio.core.progress import say
from tf_cardio.pipelines.cohort.output_folder import CaseRecord

# A browser names a second download "decisions (1).csv".
PATTERN = "decisions*.csv"
_VERDICTS = {"": "", "accept": "accepted", "exclude": "excluded"}
_VERDICTS |= {verdict: verdict for verdict in _VERDICTS.values()}
# The report puts an apostrophe before what a spreadsheet would run.
_GUARD = re.compile(r"^'(?='*[=+\-@\t\r])")


@dataclasses.dataclass(frozen=True)
class Decision:
    """
    Attributes:
        decision: "accepted", "excluded", or empty for a comment alone or a decision taken back.
        labels: The fingerprint of those that it was made on; empty if the row doesn't say.
        decided_at: In ISO 8601 and UTC, so that it sorts as text.
    """

    decision: str
    comment: str
    labels: str
    decided_at: str

    def on(self, labels: str) -> str:
        """What it means for a case that has these labels now."""
        return "stale" if self.decision and self.labels not in ("", labels) else self.decision


def fingerprint(record: CaseRecord) -> str:
    """Changes with a case's labels. It begins with a letter, so that no spreadsheet rounds it."""
    result = record.result or {}
    # Earlier versions kept only the labels' sizes.
    known = result.get("labels_checksum") or result.get("frames")
    if views := result.get("views_checksum"):
        known = [known, views]
    return "L" + hashlib.sha256(json.dumps(known).encode()).hexdigest()[:12]


def read_decisions(folder: Path, labels: Mapping[str, str]) -> dict[str, Decision]:
    """The latest on each case, from all of the folder's files. `labels` has each's fingerprint."""
    latest: dict[str, Decision] = {}
    respelt = {(_plain(name), known): name for name, known in labels.items()}
    # Of two copies of a row, the one in the newer file may have been edited by hand.
    for path in sorted(filter(Path.is_file, folder.glob(PATTERN)), key=_modified):
        unknown = []
        for name, decision in _read(path):
            if name not in labels:
                name = respelt.get((_plain(name), decision.labels), name.strip())
            if name not in labels:
                unknown.append(name)
            elif name not in latest or decision.decided_at >= latest[name].decided_at:
                latest[name] = decision
        if unknown:
            say(f"{path} has {len(unknown)} row(s) for no case here, such as {unknown[0]!r}.")
    return latest


def _plain(name: str) -> str:
    """A spreadsheet saves 007 as 7, and a Mac may part a letter from its accent."""
    return unicodedata.normalize("NFC", name).strip().lstrip("0")


def _read(path: Path) -> Iterator[tuple[str, Decision]]:
    try:
        text = path.read_bytes().decode("utf-8-sig")
        for line, row in _rows(text, path):
            yield _GUARD.sub("", row["case"]), _decision(row, path, line)
    except UnicodeDecodeError:
        raise CardioError(f"{path} is not UTF-8; save it as CSV UTF-8, and run again.") from None
    except csv.Error as error:
        raise CardioError(f"{path} is damaged ({error}); save the decisions again.") from None


def _rows(text: str, path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Those under the heading, with their line numbers."""
    lines = io.StringIO(text, newline="")
    for above, heading in enumerate(lines, 1):
        delimiter = max(",;\t", key=heading.count)
        cells = next(csv.reader([heading], delimiter=delimiter, skipinitialspace=True))
        columns = [cell.strip().lower().replace(" ", "_") for cell in cells]
        if {"case", "decision"} <= set(columns):
            reader = csv.reader(lines, delimiter=delimiter, strict=True)
            for row in reader:
                line = above + reader.line_num
                if any(row[len(columns) :]):
                    raise CardioError(f"{path}, line {line}: too many cells; quote the comment.")
                if "".join(row).strip():
                    yield line, dict(itertools.zip_longest(columns, row, fillvalue=""))
            return
    raise CardioError(f"{path} lacks the columns case and decision; mend it, or move it away.")


def _decision(row: Mapping[str, str], path: Path, line: int) -> Decision:
    verdict, time = (row.get(column, "").strip() for column in ("decision", "decided_at"))
    if verdict.lower() not in _VERDICTS:
        raise CardioError(
            f"{path}, line {line}: {verdict!r} is no decision; write accepted or excluded, or "
            "leave it empty."
        )
    try:
        when = datetime.datetime.fromisoformat(time) if time else _modified(path)
    except ValueError:
        raise CardioError(
            f"{path}, line {line}: {time!r} is no time like 2025-03-31T14:05Z; mend it, or leave "
            "it empty."
        ) from None
    return Decision(
        _VERDICTS[verdict.lower()],
        _GUARD.sub("", row.get("comment", "")).strip(),
        row.get("labels", "").strip(),
        when.astimezone(datetime.UTC).isoformat(timespec="milliseconds"),
    )


def _modified(path: Path) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(path.stat().st_mtime, datetime.UTC)
