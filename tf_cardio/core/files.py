"""Files written whole or not at all."""

import contextlib
import csv
import json
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tf_cardio.core import storage
from tf_cardio.core.storage import Place, Url

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextlib.contextmanager
def replacing(path: Place) -> Iterator[Path]:
    """Yields a temporary path with the same suffixes. It becomes `path` if all goes well."""
    if isinstance(path, Url):
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch, path.name)
            storage.move_in(path.parent, {path.name: Path(scratch, path.name)})
        return
    storage.local(path).parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Place, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Place, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def write_csv(
    path: Place, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None
) -> None:
    """Writes rows under `columns`, by default every key in order of first appearance.

    None and NaN become empty cells. Text that a spreadsheet would run gets a leading apostrophe.
    """
    if columns is None:
        rows = list(rows)
        columns = list(dict.fromkeys(key for row in rows for key in row))
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)


def read_csv(path: Place) -> list[dict[str, str]]:
    """Reads a table that `write_csv` wrote."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if value != value else f"{value:.6g}"
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return "'" + value
    return value
