"""What the report shows of one segmentation."""

import dataclasses
from pathlib import Path

import numpy as np

from tf_cardio.core import files
from tf_cardio.imaging.volume import Volume
from tf_cardio.measuring.result import Segmentation
from tf_cardio.report import contour_picture, page, plots, view_picture, viewer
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
_VIEWS_CAPTION = "Long-axis views have the base on top, and are scaled to fit."


def write_figures(result: Segmentation, scan: Volume | None, folder: Path) -> None:
    """`scan` is on the grid of `result.stack`."""
    cine = cine_of(result, scan)
    listed = [plane for plane in (*cine.stack, *cine.views) if plane.is_listed]
    picture = contour_picture.draw_contours(
        listed, cine.side_mm, cine.phases or {"slice": cine.frame}
    )
    # Subsampled colour would smear contours that are one pixel wide.
    picture.save(folder / _CONTOURS.file, quality=85, subsampling=0)
    if np.isfinite(result.wall_thickness_mm).any():
        svg = plots.bullseye_svg(result.wall_thickness_mm, result.orientation is not None)
        files.write_text(folder / _THICKNESS.file, svg)

    def curves(title: str, unit: str, **columns: str) -> viewer.Curves:
        rows = result.measurements
        lines = {name: [getattr(row, key) for row in rows] for name, key in columns.items()}
        return viewer.Curves(title, unit, lines)

    ventricles = curves("", "ml", LV="lv_volume_ml", RV="rv_volume_ml")
    if result.profile.is_single_slice:
        ventricles = curves("", "cm²", LV="lv_area_cm2", RV="rv_area_cm2")
    atria = curves("Atria", "ml", LA="la_volume_ml", RA="ra_volume_ml")
    if not any(atria.lines["LA"]):
        atria = curves("Atria", "cm²", LA="la_area_cm2", RA="ra_area_cm2")
    others = (
        atria,
        curves(
            "Valve descent", "mm", Mitral="mitral_excursion_mm", Tricuspid="tricuspid_excursion_mm"
        ),
        curves(
            "Contour-length strain",
            "%",
            GLS="lv_longitudinal_strain_percent",
            GCS="lv_circumferential_strain_percent",
        ),
    )
    viewer.write(folder, cine, ventricles.lines, ventricles.unit, [_THICKNESS], others=others)


def cine_of(result: Segmentation, scan: Volume | None) -> viewer.Cine:
    profile, function = result.profile, result.function
    square = StackView.around(result.stack, result.orientation)
    views, stack, captions = list(result.all_views.values()), [], []
    if result.is_lone_view:
        views = [dataclasses.replace(views[0], scan=scan)]
    else:
        grey, labels, to_view = square.shown(result.stack, scan)
        listed = listed_slices(profile)
        stack = [
            viewer.Plane(
                f"slice {number}",
                grey[index],
                labels[index],
                to_view,
                is_scan=scan is not None,
                slice=number,
                is_listed=number in listed,
            )
            for number, index in enumerate(profile.base_to_apex)
        ]
        turned = ", with the septum on the left and the anterior wall on top"
        captions = [f"From the base (slice 0) to the apex{turned * bool(result.orientation)}."]
    captions += [_VIEWS_CAPTION] * bool(views)
    captions += ["There is no scan, so the labels are in grey."] * (scan is None)
    return viewer.Cine(
        stack=stack,
        views=[view_picture.plane_of(view, result, square.side_mm) for view in views],
        side_mm=square.side_mm,
        caption=" ".join(captions),
        phases={"ED": function.ed_frame, "ES": function.es_frame} if function else {},
        frame=function.ed_frame if function else profile.ed_frame,
        interval_ms=result.provenance.frame_interval_ms,
    )
