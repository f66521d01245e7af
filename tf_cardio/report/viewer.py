"""What the report loads when a case is opened: its cine, contours, curve and 3D surfaces.

A page that is opened from a file may run scripts but not fetch data, so this is a script.
"""

import base64
import dataclasses
import io
import json
import math
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tf_cardio.core import files
from tf_cardio.report import page, plots

FILE = "viewer.js"
CURVES = page.Figure("curves.svg", "The cavities through the cycle.")
_MEDIA_TYPES = {".png": "image/png", ".svg": "image/svg+xml"}


@dataclasses.dataclass(frozen=True)
class Plane:
    """One slice or view through the cycle.

    Attributes:
        name: The one by which a flag's `Place` may know it.
        grey: uint8 (frames, rows, columns), as are `labels`, whose outlines are drawn over it.
        to_view: (2, 3), from (column, row) at the pixels' corners to mm right of and below the
            middle of the view.
        is_scan: False where `grey` shows labels.
        slice: Counted from 0 at the base; None if it has no number.
        is_listed: Whether it is among the small pictures. The others are reached by stepping.
        lines: For a long-axis view, (a, b, c) for each slice of the stack, which crosses it where
            a × right + b × down + c = 0.
        remark: Shown after its name.
    """

    name: str
    grey: np.ndarray
    labels: np.ndarray
    to_view: np.ndarray
    is_scan: bool
    slice: int | None = None
    is_listed: bool = True
    lines: Sequence[Sequence[float]] = ()
    remark: str = ""


@dataclasses.dataclass(frozen=True)
class Cine:
    """
    Attributes:
        stack: From base to apex.
        views: Any others, which are shown beside it.
        side_mm: Of the square that is shown before any zoom.
        phases: The frames of ED and ES; empty unless both are known.
        frame: The one to open at.
    """

    stack: Sequence[Plane]
    views: Sequence[Plane]
    side_mm: float
    caption: str
    phases: Mapping[str, int]
    frame: int
    interval_ms: float | None


@dataclasses.dataclass(frozen=True)
class Curves:
    """One plot. `lines` has a value for each frame, by a name that `plots.curves_svg` knows."""

    title: str
    unit: str
    lines: Mapping[str, Sequence[float | None]]


def write(
    folder: Path,
    cine: Cine,
    sizes: Mapping[str, Sequence[float | None]],
    unit: str,
    figures: Sequence[page.Figure],
    heart: dict[str, Any] | None = None,
    others: Sequence[Curves] = (),
) -> None:
    """Also writes the curve of a cine.

    Args:
        sizes: Of the "LV", and perhaps the "RV", in each frame.
        figures: Pictures in `folder`. They are copied in, as a case's page may be sent alone.
        heart: From `view_3d.content`.
        others: Further plots. Those with nothing measured are left out.
    """
    curves = [
        vars(each) | {"svg": plots.curves_svg(each.lines, each.unit, cine.phases, each.title)}
        for each in (Curves("", unit, sizes), *others)
        if cine.phases and any(map(any, each.lines.values()))
    ]
    if curves:
        files.write_text(folder / CURVES.file, curves[0]["svg"])
    content = vars(cine) | {
        "frames": len([*cine.stack, *cine.views][0].grey),
        "stack": list(map(_plane_content, cine.stack)),
        "views": list(map(_plane_content, cine.views)),
        "curves": curves,
        "heart": heart,
        "figures": [
            vars(figure) | {"address": _address(_MEDIA_TYPES[path.suffix], path.read_bytes())}
            for figure in figures
            if (path := folder / figure.file).exists()
        ],
    }
    files.write_text(folder / FILE, f"document.currentScript.content = {json.dumps(content)};\n")


def packed(array: np.ndarray) -> str:
    """For the page's `unpack`."""
    return base64.b64encode(zlib.compress(array.tobytes(), 1)).decode()


def _plane_content(plane: Plane) -> dict[str, Any]:
    frames, rows, columns = plane.grey.shape
    across = math.ceil(math.sqrt(frames))
    sheet = np.pad(plane.grey, [(0, -frames % across), (0, 0), (0, 0)])
    sheet = sheet.reshape(-1, across, rows, columns).swapaxes(1, 2).reshape(-1, across * columns)
    kind, picture = "jpeg" if plane.is_scan else "png", io.BytesIO()
    Image.fromarray(sheet).save(picture, kind, quality=88, compress_level=1)
    return vars(plane) | {
        "grey": _address(f"image/{kind}", picture.getvalue()),
        "labels": packed(plane.labels),
        "to_view": plane.to_view.T.ravel().round(4).tolist(),
        "rows": rows,
        "columns": columns,
        "across": across,
    }


def _address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
