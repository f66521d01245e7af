"""A cohort's report: one offline page, whose images load only when their case is opened."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

import tf_cardio
from tf_cardio.core import files
from tf_cardio.core.errors import Flag
from tf_cardio.report.advice import ADVICE

# Of the contours. Colour-blind readers can tell them apart, and from the scan: green would be grey.
COLOURS = {"lv": "#d55e00", "wall": "#f0e442", "rv": "#1e90ff"}

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tf_cardio.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclasses.dataclass(frozen=True)
class Column:
    """
    Attributes:
        is_main: Whether the table shows it before all are asked for.
        beside: The column in whose line a case's page shows it. Two there are a range.
    """

    key: str
    title: str
    unit: str = ""
    decimals: int = 0
    is_main: bool = True
    beside: str | None = None


@dataclasses.dataclass(frozen=True)
class Plot:
    """Two columns against each other. `should_agree` draws the line on which they are equal."""

    x: str
    y: str
    should_agree: bool = False


@dataclasses.dataclass(frozen=True)
class Layout:
    """What a command's report shows. Columns and plots that no case fills are left out."""

    title: str
    columns: Sequence[Column]
    plots: Sequence[Plot]
    conventions: str


@dataclasses.dataclass(frozen=True)
class Figure:
    """A picture or a page in the case's folder."""

    file: str
    caption: str
    is_wide: bool = False


@dataclasses.dataclass(frozen=True)
class Entry:
    """One case.

    Attributes:
        labels: A fingerprint of them, by which a decision is known to be stale.
        model: A fingerprint of the one that made them; empty if none did.
        values: By column key.
        viewer: The script in the case's folder that `viewer.write` made.
        figures: Still pictures, for a case that has no `viewer`.
        decision: The fields of a `Decision` that was saved in the folder.
    """

    name: str
    labels: str
    model: str = ""
    values: Mapping[str, float | None] = dataclasses.field(default_factory=dict)
    flags: Sequence[Flag] = ()
    notes: Sequence[Flag] = ()
    viewer: str | None = None
    figures: Sequence[Figure] = ()
    facts: Mapping[str, str] = dataclasses.field(default_factory=dict)
    error: str | None = None
    is_edited: bool = False
    decision: Mapping[str, str] | None = None


def status(error: str | None, flags: Sequence[Flag]) -> str:
    return "failed" if error is not None else "flagged" if flags else "unflagged"


def write_report(path: Path, layout: Layout, cohort_id: str, entries: Iterable[Entry]) -> None:
    """Streams `entries`. The browser keeps a reader's decisions under `cohort_id`."""
    stream = _TEMPLATES.get_template("report.html").stream(
        title=layout.title,
        colours=COLOURS,
        cohort=dataclasses.asdict(layout)
        | {"id": cohort_id, "version": tf_cardio.__version__, "advice": ADVICE},
        cases=map(_content, entries),
    )
    with files.replacing(path) as temporary:
        stream.dump(str(temporary), encoding="utf-8")


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(**values)


def _content(entry: Entry) -> dict[str, Any]:
    return vars(entry) | {
        "status": status(entry.error, entry.flags),
        "values": {key: round(v, 4) for key, v in entry.values.items() if v is not None and v == v},
        "flags": list(map(vars, entry.flags)),
        "notes": list(map(vars, entry.notes)),
        "figures": list(map(vars, entry.figures)),
        "facts": list(entry.facts.items()),
    }
