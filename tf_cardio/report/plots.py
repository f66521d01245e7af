"""Curves through the cycle and the 17-segment plot, as SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tf_cardio.measuring import segments
from tf_cardio.report import page

_PLOT_WIDTH, _PLOT_HEIGHT = 400, 220
_RING_RADII = (130, 98, 66, 32)
# One scale for every case, so that colours compare across a cohort.
_THICKNESS_STOPS_MM = (0, 8, 14, 20)
_THICKNESS_STOPS_RGB = ((255, 255, 229), (254, 217, 142), (236, 112, 20), (102, 37, 6))
_DARK_FROM_MM = 15
# The ventricle whose colour a curve has, and whether it is dashed, as the atria's contours are.
_STYLES = {
    **dict.fromkeys(("LV", "Mitral", "GLS"), ("lv", False)),
    **dict.fromkeys(("RV", "Tricuspid"), ("rv", False)),
    **dict.fromkeys(("LA", "GCS"), ("lv", True)),
    "RA": ("rv", True),
}


def curves_svg(
    curves: Mapping[str, Sequence[float | None]],
    unit: str,
    marks: Mapping[str, int],
    title: str = "",
) -> str:
    """Plots a value for each frame, by name. None leaves a gap; `marks` names frames."""
    frames = max(map(len, curves.values()))
    every = [0, *(value or 0 for values in curves.values() for value in values)]
    step = _round_step((max(every) - min(every)) / 5)
    frame_step = max(1, int(_round_step(frames / 8)))
    # A curve may stray a little past 0, into the margin, without costing a whole step.
    bottom = step * math.floor(min(every) / step + 0.1)
    top = step * math.ceil(max(every) / step - 0.1 * (max(every) < step))

    def x(frame: int) -> float:
        return round(_PLOT_WIDTH * (frame + 0.5) / frames, 1)

    def y(value: float) -> float:
        return round(_PLOT_HEIGHT * (top - value) / (top - bottom), 1)

    lines = []
    for name, values in curves.items():
        points = {frame: (x(frame), y(v)) for frame, v in enumerate(values) if v is not None}
        path = "".join(
            f"{'L' if frame - 1 in points else 'M'}{px},{py}" for frame, (px, py) in points.items()
        )
        if points:
            side, is_dashed = _STYLES[name]
            dashes = "7 4" if is_dashed else "none"
            lines.append(
                {"name": name, "colour": page.COLOURS[side], "dashes": dashes, "path": path}
            )
    ticks = (step * np.arange(round(bottom / step), round(top / step) + 1)).tolist()
    return page.render(
        "report_curves.svg",
        width=_PLOT_WIDTH,
        height=_PLOT_HEIGHT,
        unit=unit,
        title=title,
        lines=lines,
        x_ticks={x(frame): frame for frame in range(0, frames, frame_step)},
        y_ticks={y(value): f"{value:g}" for value in ticks},
        marks={name: x(frame) for name, frame in marks.items()},
    )


def bullseye_svg(thickness_mm: np.ndarray, is_oriented: bool) -> str:
    """Plots (17,) thicknesses as seen from the apex, or only the rings if not `is_oriented`."""
    sectors = list(_sectors(thickness_mm, is_oriented))
    stops = {mm / _THICKNESS_STOPS_MM[-1]: thickness_colour(mm) for mm in _THICKNESS_STOPS_MM}
    return page.render(
        "report_bullseye.svg",
        sectors=sectors,
        is_oriented=is_oriented,
        stops=stops,
        largest_mm=_THICKNESS_STOPS_MM[-1],
    )


def _sectors(thickness_mm: np.ndarray, is_oriented: bool) -> Iterator[dict[str, Any]]:
    """Wedges from the centre, outermost first, so that each ring covers the middle of the last."""
    first = 0
    rings = zip((*segments.SEGMENTS_PER_RING, 1), _RING_RADII, (*_RING_RADII[1:], 0), strict=True)
    for count, outer, inner in rings:
        drawn = count if is_oriented else 1
        for index in range(drawn):
            start, end = ((index + side) / drawn for side in (-0.5, 0.5))
            arc = f"A{outer},{outer} 0 0 0 "
            path = "M0,0L" if drawn > 1 else "M"
            path += arc.join(
                "{},{}".format(*_point(outer, turn)) for turn in (start, index / drawn, end)
            )
            mm = float(thickness_mm[first + index])
            yield {
                "path": path + "Z",
                "fill": "#e3e6ea" if math.isnan(mm) else thickness_colour(mm),
                "text": "–" if math.isnan(mm) else f"{mm:.1f}",
                "ink": "#fff" if mm > _DARK_FROM_MM else "#1c2530",
                "at": _point((outer + inner) / 2 if inner else 0, index / drawn),
            }
        first += count


def _point(radius: float, turn: float) -> tuple[float, float]:
    """Anticlockwise from the top."""
    angle = 2 * math.pi * turn
    return round(-radius * math.sin(angle), 1), round(-radius * math.cos(angle), 1)


def thickness_rgb(mm: np.ndarray | float) -> np.ndarray:
    """uint8 (..., 3)."""
    channels = [np.interp(mm, _THICKNESS_STOPS_MM, c) for c in np.transpose(_THICKNESS_STOPS_RGB)]
    return np.stack(channels, axis=-1).round().astype(np.uint8)


def thickness_colour(mm: float) -> str:
    return "#" + thickness_rgb(mm).tobytes().hex()


def _round_step(least: float) -> float:
    """The next of 1, 2, 5, 10, 20, ... at or above `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= least)
