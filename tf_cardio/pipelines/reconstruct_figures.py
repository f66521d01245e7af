"""What the report shows of one reconstruction."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageColor

from tf_cardio.core import files
from tf_cardio.io.mesh import Mesh
from tf_cardio.models.reconstructor.contours import find_contours
from tf_cardio.models.reconstructor.result import Reconstruction
from tf_cardio.models.reconstructor.ventricle import Ventricle
from tf_cardio.report import page, plane_picture, view_3d, viewer

_CAPTION = "The given labels in grey, with their shifts corrected, under the result's contours."
# Only in results from before the viewer.
_PLANES = page.Figure("planes.png", _CAPTION, is_wide=True)
_CONFIDENCE = page.Figure(
    "confidence.png", "The probability of myocardium at ED, on cuts through it.", is_wide=True
)
_VIEW = page.Figure("view.html", "The ventricles, with the LV's given contours. Drag to turn it.")
FIGURES = (_PLANES, _CONFIDENCE, _VIEW, viewer.CURVES)
FILES = (viewer.FILE, *(figure.file for figure in FIGURES))

Meshes = Mapping[str, Mesh]
# On a surface itself the confidence is a half, however sure its place is.
_DEPTH_MM = 1.0


def write_figures(result: Reconstruction, meshes: Sequence[Meshes], folder: Path) -> None:
    """`meshes` are those of each frame."""
    estimate, function = result.estimate, result.function
    frame = function.ed_frame if function else estimate.frame
    ventricle, shown = result.ventricle(frame), meshes[frame]
    around_lv = _framing(ventricle.pose, [shown["myocardium"]])
    picture = plane_picture.draw_confidence(lambda at: ventricle.at(at).confidence, *around_lv)
    picture.save(folder / _CONFIDENCE.file, compress_level=1)

    pose, side_mm = _framing(ventricle.pose, list(shown.values()))
    contours_mm = find_contours(estimate.frames[frame]).points_mm.T
    surfaces = list(_surfaces(estimate.ventricles, meshes))
    solid = view_3d.content(surfaces, contours_mm, frame, pose)
    interval_ms = result.provenance.frame_interval_ms
    files.write_text(folder / _VIEW.file, view_3d.view_page(solid, interval_ms))

    readings = [_labels_of(each) if each else None for each in estimate.ventricles]
    stack, views = plane_picture.stack_and_views(estimate.frames, readings, pose, side_mm)
    phases = {"ED": function.ed_frame, "ES": function.es_frame} if function else {}
    cine = viewer.Cine(stack, views, side_mm, _CAPTION, phases, frame, interval_ms)
    sizes = {"LV": [each.lv_volume_ml for each in result.measurements]}
    if "rv_cavity" in shown:
        sizes["RV"] = [each.rv_volume_ml for each in result.measurements]
    viewer.write(folder, cine, sizes, "ml", [_CONFIDENCE], solid)


def _framing(pose: np.ndarray, meshes: Sequence[Mesh]) -> tuple[np.ndarray, float]:
    """`pose` with its origin at their middle, and the side in mm of a square that holds them."""
    points = np.concatenate([each.vertices_mm for each in meshes]) @ pose[:3, :3]
    centred = pose.copy()
    centred[:3, 3] = pose[:3, :3] @ (points.min(0) + points.max(0)) / 2
    return centred, 1.25 * float(np.ptp(points, axis=0).max())


def _surfaces(
    ventricles: Sequence[Ventricle | None], meshes: Sequence[Meshes]
) -> Iterator[view_3d.Surface]:
    """The two faces of the wall, and the RV. A frame that lacks one shows nothing of it."""
    walls = [frame.get("myocardium") for frame in meshes]
    # The first half of the wall's faces are on its outside.
    outside, inside = np.split(next(filter(None, walls)).faces, 2)
    for name, faces, depth_mm in (
        ("Endocardium", inside, _DEPTH_MM),
        ("Epicardium", outside, -_DEPTH_MM),
    ):
        used, own_faces = np.unique(faces, return_inverse=True)
        values = _each_frame(
            [
                v and w and _on_wall(v, w, used, depth_mm)
                for v, w in zip(ventricles, walls, strict=True)
            ]
        )
        yield view_3d.Surface(
            name, own_faces.reshape(-1, 3), values[..., :3], values[..., 3], values[..., 4]
        )
    rvs = [frame.get("rv_cavity") for frame in meshes]
    if first := next(filter(None, rvs), None):
        values = _each_frame([rv and np.insert(rv.vertices_mm, [3, 3], 1, axis=1) for rv in rvs])
        colour = ImageColor.getrgb(page.COLOURS["rv"])
        yield view_3d.Surface(
            "RV", first.faces, values[..., :3], values[..., 3], values[..., 4], colour
        )


def _on_wall(ventricle: Ventricle, wall: Mesh, used: np.ndarray, depth_mm: float) -> np.ndarray:
    """(vertices, 5): their places, the wall's thickness, and the confidence just within it."""
    points, thickness = wall.vertices_mm[used], np.maximum(wall.wall_thickness_mm[used], 0.1)
    outward = points - ventricle.pose[:3, 3]
    steps = depth_mm * np.minimum(thickness / 2, 1) / np.linalg.norm(outward, axis=1)
    confidence = ventricle.at((points + steps[:, None] * outward).T).confidence
    return np.column_stack([points, thickness, confidence])


def _each_frame(values: Sequence[Any]) -> np.ndarray:
    """(frames, vertices, 5). In place of None, a surface without thickness, which isn't drawn."""
    hidden = next(each for each in values if each is not None) * [1, 1, 1, 0, 0]
    return np.stack([hidden if each is None else each for each in values])


def _labels_of(ventricle: Ventricle) -> plane_picture.Reading:
    return lambda points_mm: ventricle.at(points_mm).labels
