"""What the report shows of one reconstruction."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tf_cardio.core import files
from tf_cardio.core.runtime import overlapped
from tf_cardio.imaging import rays
from tf_cardio.models.reconstructor.contours import find_contours
from tf_cardio.models.reconstructor.label_maps import HeartPlanes
from tf_cardio.models.reconstructor.result import Reconstruction
from tf_cardio.models.reconstructor.ventricle import Ventricle
from tf_cardio.report import page, plane_picture, view_3d, viewer

_CAPTION = "The given labels in grey, with their shifts corrected, under the result's contours."
# Only in results from before the viewer.
_PLANES = page.Figure("planes.png", _CAPTION, is_wide=True)
_CONFIDENCE = page.Figure(
    "confidence.png", "The probability of myocardium at ED, on cuts through it.", is_wide=True
)
_VIEW = page.Figure("view.html", "The wall, with the given contours in blue. Drag to turn it.")
FIGURES = (_PLANES, _CONFIDENCE, _VIEW, viewer.CURVES)
FILES = (viewer.FILE, *(figure.file for figure in FIGURES))

_POLAR, _AZIMUTH = np.linspace(0, np.pi, 41), np.linspace(-np.pi, np.pi, 49)[:-1]
# On a surface itself the confidence is a half, however sure its place is.
_DEPTH_MM = 1.0


def write_figures(result: Reconstruction, heart: HeartPlanes, folder: Path) -> None:
    estimate, function = result.estimate, result.function
    ventricle = result.ventricle(estimate.frame)
    extent = (rays.DIRECTIONS * ventricle.posterior.radii.max(0)).reshape(3, -1)
    pose, side_mm = ventricle.pose.copy(), 1.25 * float(np.ptp(extent, axis=1).max())
    pose[:3, 3] += pose[:3, :3] @ (extent.min(1) + extent.max(1)) / 2

    picture = plane_picture.draw_confidence(lambda at: ventricle.at(at).confidence, pose, side_mm)
    picture.save(folder / _CONFIDENCE.file, compress_level=1)

    contours_mm = find_contours(estimate.planes).points_mm.T
    solid = view_3d.content(surfaces_of(estimate.ventricles), contours_mm, estimate.frame, pose)
    interval_ms = result.provenance.frame_interval_ms
    files.write_text(folder / _VIEW.file, view_3d.view_page(solid, interval_ms))

    frames = [
        [plane.shifted(shift) for plane, shift in zip(planes, estimate.shifts_mm, strict=True)]
        for planes in heart.frames
    ]
    readings = [_labels_of(each) if each else None for each in estimate.ventricles]
    stack, views = plane_picture.stack_and_views(frames, readings, pose, side_mm)
    phases = {"ED": function.ed_frame, "ES": function.es_frame} if function else {}
    cine = viewer.Cine(stack, views, side_mm, _CAPTION, phases, estimate.frame, interval_ms)
    sizes = {"LV": [frame.lv_volume_ml for frame in result.measurements]}
    viewer.write(folder, cine, sizes, "ml", [_CONFIDENCE], solid)


def surfaces_of(ventricles: Sequence[Ventricle | None]) -> list[view_3d.Surface]:
    """The two faces of the wall, with a vertex on each ray. An unmeasured frame shows nothing."""
    index = np.arange(len(_POLAR) * len(_AZIMUTH)).reshape(len(_POLAR), -1)
    beside = np.roll(index, -1, axis=1)
    corners = [(index[:-1], index[1:], beside[1:]), (index[:-1], beside[1:], beside[:-1])]
    faces = np.concatenate([np.stack(each, axis=-1).reshape(-1, 3) for each in corners])
    measured = overlapped(_on_rays, list(filter(None, ventricles)))
    # Without thickness a surface is open all over.
    values = np.stack([measured[0] * [1, 1, 1, 0, 0]] * len(ventricles), axis=1)
    values[:, [each is not None for each in ventricles]] = np.stack(measured, axis=1)
    return [
        view_3d.Surface(name, faces, each[..., :3], each[..., 3], each[..., 4])
        for name, each in zip(("Endocardium", "Epicardium"), values, strict=True)
    ]


def _on_rays(ventricle: Ventricle) -> np.ndarray:
    """(2, rays, 5): for each face, its place in patient space, its thickness and confidence."""
    polar, azimuth = (each.ravel() for each in np.meshgrid(_POLAR, _AZIMUTH, indexing="ij"))
    maps = np.concatenate([ventricle.posterior.radii, ventricle.thickness_mm[None]])
    cavity, outer, thickness = rays.look_up(maps, polar, azimuth)
    thickness = np.where(outer > cavity, thickness, outer - cavity)
    directions = ventricle.pose[:3, :3] @ rays.directions(_POLAR, _AZIMUTH).reshape(3, -1)
    depth = np.clip((outer - cavity) / 2, 0, _DEPTH_MM)

    def face(radii: np.ndarray, inward: np.ndarray) -> np.ndarray:
        on, within = (directions * r + ventricle.pose[:3, 3:] for r in (radii, radii + inward))
        return np.vstack([on, thickness, ventricle.at(within).confidence]).T

    return np.stack([face(cavity, depth), face(outer, -depth)])


def _labels_of(ventricle: Ventricle) -> plane_picture.Reading:
    return lambda points_mm: ventricle.at(points_mm).labels
