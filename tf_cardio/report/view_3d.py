"""Surfaces through the cycle, for the report and as a page that needs nothing but itself."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_cardio.report import page, plots, viewer
from tf_cardio.report.plane_picture import CONFIDENCE_STOPS_RGB

_STEP_MM = 0.02
_STEP_OF_CONFIDENCE = 0.01


@dataclasses.dataclass(frozen=True)
class Surface:
    """One surface, whose vertices are the same places in every frame.

    Attributes:
        faces: (m, 3) indices, below 65,536.
        vertices_mm: (frames, n, 3) in patient space.
        thickness_mm: (frames, n). Where it is not positive, the surface is open.
        confidence: (frames, n), from 0 to 1.
        rgb: A colour of its own, in place of those of thickness and confidence.
    """

    name: str
    faces: np.ndarray
    vertices_mm: np.ndarray
    thickness_mm: np.ndarray
    confidence: np.ndarray
    rgb: Sequence[int] | None = None


def content(
    surfaces: Sequence[Surface], contours_mm: np.ndarray, frame: int, pose: np.ndarray
) -> dict[str, Any]:
    """
    Args:
        contours_mm: (n, 3), the given points in `frame`.
        pose: (4, 4), with the view's centre and its upward z.
    """

    def packed(values: np.ndarray, step: float) -> dict[str, Any]:
        return {"step": step, "counts": viewer.packed(np.rint(values / step).astype("<i2"))}

    def packed_points(points_mm: np.ndarray) -> dict[str, Any]:
        return packed((points_mm - pose[:3, 3]) @ pose[:3, :3], _STEP_MM)

    return {
        "frame": frame,
        "frames": len(surfaces[0].vertices_mm),
        "contours": packed_points(contours_mm),
        "surfaces": [
            {
                "name": surface.name,
                "rgb": surface.rgb,
                "faces": viewer.packed(surface.faces.astype("<u2")),
                "vertices": packed_points(surface.vertices_mm),
                "thickness": packed(surface.thickness_mm, 5 * _STEP_MM),
                "confidence": packed(surface.confidence, _STEP_OF_CONFIDENCE),
            }
            for surface in surfaces
        ],
        # Evenly spaced colours from the lowest value to the highest.
        "scales": {
            "thickness": [0, 20, "mm", plots.thickness_rgb(np.linspace(0, 20, 11)).tolist()],
            "confidence": [0.5, 1, "", CONFIDENCE_STOPS_RGB[1:]],
        },
    }


def view_page(heart: dict[str, Any], interval_ms: float | None) -> str:
    return page.render("view.html", heart=heart, interval_ms=interval_ms)
