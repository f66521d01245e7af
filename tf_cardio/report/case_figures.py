"""What the report shows of one segmentation."""

from pathlib import Path

import numpy as np

from tf_cardio.core import files
from tf_cardio.imaging.volume import Volume
from tf_cardio.measuring.result import Segmentation
from tf_cardio.report import contour_picture, page, plots, viewer
from tf_cardio.report.stack_view import StackView, listed_slices

_CONTOURS = page.Figure(
    "contours.jpg",
    "Slices from the base (0) to the apex, with the LV's two contours, and the RV's in blue.",
    is_wide=True,
)
_THICKNESS = page.Figure(
    "wall_thickness.svg",
    "LV wall thickness at ED by AHA segment, or by ring without an RV. Grey: not measured.",
)
FIGURES = (_CONTOURS, viewer.CURVES, _THICKNESS)
FILES = (viewer.FILE, *(figure.file for figure in FIGURES))
# For the background, LV cavity, wall and RV, where there is no scan to draw on.
_GREYS = np.array([0, 200, 70, 140], np.uint8)
_MOST_PIXELS_ACROSS = 320


def write_figures(result: Segmentation, scan: Volume | None, folder: Path) -> None:
    """`scan` is on the grid of `result.stack`."""
    cine = cine_of(result, scan)
    listed = [plane for plane in cine.stack if plane.is_listed]
    picture = contour_picture.draw_contours(
        listed, cine.side_mm, cine.phases or {"slice": cine.frame}
    )
    # Subsampled colour would smear contours that are one pixel wide.
    picture.save(folder / _CONTOURS.file, quality=85, subsampling=0)
    if np.isfinite(result.wall_thickness_mm).any():
        svg = plots.bullseye_svg(result.wall_thickness_mm, result.orientation is not None)
        files.write_text(folder / _THICKNESS.file, svg)
    size, unit = ("area_cm2", "cm²") if result.profile.is_single_slice else ("volume_ml", "ml")
    sizes = {
        side: [getattr(frame, f"{side.lower()}_{size}") for frame in result.measurements]
        for side in ("LV", "RV")
    }
    viewer.write(folder, cine, sizes, unit, [_THICKNESS])


def cine_of(result: Segmentation, scan: Volume | None) -> viewer.Cine:
    profile, function = result.profile, result.function
    view = StackView.around(result.stack, result.orientation)
    labels = result.stack.array[*view.box]
    grey = view.grey(scan) if scan else _GREYS[labels]
    step = -(-max(labels.shape[:2]) // _MOST_PIXELS_ACROSS)
    kept, listed = slice(step // 2, None, step), listed_slices(profile)
    stack = [
        viewer.Plane(
            f"slice {number}",
            grey=grey[kept, kept, index].T,
            labels=labels[kept, kept, index].T,
            to_view=view.to_view[:2] * [step, step, 1],
            is_scan=scan is not None,
            slice=number,
            is_listed=number in listed,
        )
        for number, index in enumerate(profile.base_to_apex)
    ]
    caption = "From the base (slice 0) to the apex"
    caption += ", with the septum on the left and the anterior wall on top" * bool(
        result.orientation
    )
    caption += "." if scan else ". There is no scan, so the labels are in grey."
    return viewer.Cine(
        stack=stack,
        views=(),
        side_mm=view.side_mm,
        caption=caption,
        phases={"ED": function.ed_frame, "ES": function.es_frame} if function else {},
        frame=function.ed_frame if function else profile.ed_frame,
        interval_ms=result.provenance.frame_interval_ms,
    )
