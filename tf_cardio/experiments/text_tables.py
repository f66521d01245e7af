"""Tables of text as Markdown and LaTeX."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from tf_cardio.core import files

Table = Sequence[Mapping[str, str]]

_LATEX = {
    "−": "$-$",
    "±": r"$\pm$",
    "α": r"$\alpha$",
    "~": r"$\sim$",
    "\\": r"\textbackslash{}",
    "^": r"\^{}",
}


def number(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"


def markdown(table: Table) -> str:
    header = list(table[0])
    lines = [header, ["---"] * len(header), *([row[key] for key in header] for row in table)]
    return "".join(
        "| " + " | ".join(c.replace("|", r"\|") for c in line) + " |\n" for line in lines
    )


def latex(table: Table, caption: str) -> str:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(_escape, cells)) + r" \\"

    header = list(table[0])
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escape(caption)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
        r"\hline",
        line(header),
        r"\hline",
        *(line([row[key] for key in header]) for row in table),
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _escape(text: str) -> str:
    return re.sub(r"[&%$#_{}−±α~\\^]", lambda match: _LATEX.get(match[0], "\\" + match[0]), text)


def write_table(stem: Path, table: Table, caption: str) -> None:
    """Writes `stem`.md and `stem`.tex."""
    files.write_text(stem.with_suffix(".md"), f"{markdown(table)}\n{caption}\n")
    files.write_text(stem.with_suffix(".tex"), latex(table, caption))
