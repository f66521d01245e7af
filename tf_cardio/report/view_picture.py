"""A long-axis view as the report shows it: with the base on top, and in step with the stack."""

import numpy as np

from tf_cardio.imaging.labels import RV_CAVITY
from tf_cardio.imaging.plane import unit
from tf_cardio.imaging.voxel_grid import VoxelGrid
from tf_cardio.measuring.landmarks import find_landmarks
from tf_cardio.measuring.result import Segmentation
from tf_cardio.measuring.segments import Orientation
from tf_cardio.measuring.view import View
from tf_cardio.report import viewer
from tf_cardio.report.stack_view import StackView

# Atria that the labels miss must still be in the picture.
_LEAST_SIDE_MM = 180.0


def plane_of(view: View, result: Segmentation, side_mm: float) -> viewer.Plane:
    """Scaled so that the whole heart fits the square of `side_mm` that the stack has."""
    ed, count = result.profile.ed_frame, len(result.measurements)
    pairs = list(range(count)) if result.is_lone_view else view.paired_frames(result.stack)
    frames = [view.frame_at(f, count) if own is None else own for f, own in enumerate(pairs)]
    labels = view.labels.with_array(view.labels.array[..., frames])
    labels.array[..., [own is None for own in pairs]] = 0

    heart = labels
    if view.name in result.left_out_views:
        # Its labels may lie elsewhere, or be empty.
        cut = VoxelGrid.of(labels).sample(result.stack.with_array(result.stack.array[..., ed]))
        either = cut.array | labels.array
        heart = labels.with_array(either if either.any() else np.ones_like(cut.array))
    square = StackView.around(heart, _orientation(view, result), _LEAST_SIDE_MM)
    scan = view.scan and view.scan.with_array(view.scan.array[..., frames])
    grey, shown, to_view = square.shown(labels, scan)

    scale = side_mm / square.side_mm
    from_view = np.linalg.inv(square.to_view) / [scale, scale, 1]
    from_view[:2, 2] += [side.start - 0.5 for side in square.box]
    to_slice = np.linalg.solve(result.stack.affine, labels.affine)[2, [0, 1, 3]] @ from_view
    crossing = [] if result.is_lone_view else result.profile.base_to_apex.tolist()
    return viewer.Plane(
        view.name,
        grey=grey[0],
        labels=shown[0],
        to_view=to_view * scale,
        is_scan=view.scan is not None,
        lines=[(to_slice - [0, 0, index]).tolist() for index in crossing],
        remark="left out" * (view.name in result.left_out_views),
    )


def _orientation(view: View, result: Segmentation) -> Orientation | None:
    """Towards the left and the top of the picture: the RV or the inferior wall, and the base."""
    stack, pixel_mm = result.stack, view.labels.spacing_mm[:2]
    if result.is_lone_view:
        image = stack.array[:, :, 0, result.profile.ed_frame]
        found = find_landmarks(image, pixel_mm)
        up = found.mitral.mean(axis=0) - found.apex
        rv_mm = np.argwhere(image == RV_CAVITY) * pixel_mm
        left = rv_mm.mean(axis=0) - found.apex if len(rv_mm) else np.zeros(2)
    else:
        axes = stack.affine[:3, :3] / stack.spacing_mm
        into_view = (view.labels.affine[:3, :2] / pixel_mm).T @ axes
        order, walls = result.profile.base_to_apex, result.orientation
        up = into_view[:, 2] * np.sign(order[0] - order[-1])
        left = np.zeros(2)
        if walls:
            left = into_view[:, :2] @ (-walls.anterior if view.name == "2ch" else walls.septum)
    if not np.linalg.norm(up) > 0:
        return None
    across = unit(np.array([up[1], -up[0]]))
    return Orientation(across if across @ left >= 0 else -across, unit(up))
