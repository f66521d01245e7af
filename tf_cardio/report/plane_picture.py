"""A reconstruction against the planes that it was given, and cuts through its confidence."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tf_cardio.core.runtime import overlapped
from tf_cardio.imaging.plane import Plane, unit
from tf_cardio.report import viewer

# From points (3, ...) in patient space to a value at each.
Reading = Callable[[np.ndarray], np.ndarray]

_TILE_PIXELS = 160
_CINE_PIXELS = 112
_MOST_LISTED = 24
# The cosine between a plane's normal and the long axis, from which it counts as a slice.
_SHORT_AXIS = 0.7
_GREYS = np.array([0, 200, 70, 130], np.uint8)
CONFIDENCE_STOPS_RGB = ((0, 0, 4), (87, 16, 110), (188, 55, 84), (249, 142, 9), (252, 255, 164))
_CONFIDENCE_RGB = np.transpose(
    [np.interp(range(256), np.linspace(0, 255, 5), c) for c in np.transpose(CONFIDENCE_STOPS_RGB)]
).astype(np.uint8)


def stack_and_views(
    frames: Sequence[Sequence[Plane]],
    results: Sequence[Reading | None],
    pose: np.ndarray,
    side_mm: float,
) -> tuple[list[viewer.Plane], list[viewer.Plane]]:
    """The given labels in grey, under those of the result.

    Args:
        frames: For each frame, the same planes in the same order.
        results: For each frame, the result's labels; None where there is no result.
        pose: (4, 4), with its origin at the ventricle's middle and z toward the base.
    """
    z, centre = pose[:3, 2], pose[:3, 3]
    seen = [cycle for cycle in zip(*frames, strict=True) if any(p.ventricle.any() for p in cycle)]
    views = [cycle for cycle in seen if abs(cycle[0].normal @ z) < _SHORT_AXIS]
    stack = [cycle for cycle in seen if abs(cycle[0].normal @ z) >= _SHORT_AXIS]
    stack.sort(key=lambda cycle: -cycle[0].moved(np.linalg.inv(pose)).height_mm)
    listed = np.linspace(0, len(stack) - 1, _MOST_LISTED).round()

    def shown(cycle: Sequence[Plane], is_listed: bool, crossing: Sequence[Plane]) -> viewer.Plane:
        first = cycle[0]
        middle = centre + first.normal * (first.normal @ (first.origin_mm - centre))
        axes = _axes(first.normal, pose)
        points = _points(middle, axes, side_mm, _CINE_PIXELS)
        given = np.stack([plane.labels_at(points.reshape(3, -1)) for plane in cycle])
        nothing = np.zeros(points.shape[1:], np.uint8)
        number = re.search(r", slice (\d+)$", first.name)
        return viewer.Plane(
            name=first.name,
            grey=_GREYS[given].reshape(-1, *nothing.shape),
            labels=np.stack([read(points) if read else nothing for read in results]),
            to_view=np.column_stack([np.eye(2) / _CINE_PIXELS, [-0.5, -0.5]]) * side_mm,
            is_scan=False,
            slice=int(number[1]) if number else None,
            is_listed=is_listed,
            lines=[[*(p.normal @ axes), p.normal @ (middle - p.origin_mm)] for p in crossing],
        )

    slices = [cycle[0] for cycle in stack]
    return (
        overlapped(lambda index: shown(stack[index], index in listed, ()), range(len(stack))),
        overlapped(lambda cycle: shown(cycle, True, slices), views),
    )


def draw_confidence(confidence: Reading, pose: np.ndarray, side_mm: float) -> Image.Image:
    """On four long-axis and three short-axis cuts."""
    x, y, z, centre = pose[:3].T
    angles = {f"long axis, {d}°": math.radians(d) for d in (0, 45, 90, 135)}
    cuts = {name: (centre, y * math.cos(a) - x * math.sin(a)) for name, a in angles.items()}
    cuts |= {
        name: (centre + s * side_mm * z, z)
        for name, s in (("basal", 0.2), ("middle", 0), ("apical", -0.2))
    }
    sheet = Image.new("RGB", ((len(cuts) + 1) * _TILE_PIXELS, _TILE_PIXELS))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    for index, (name, (middle, normal)) in enumerate(cuts.items()):
        values = confidence(_points(middle, _axes(normal, pose), side_mm, _TILE_PIXELS))
        tile = Image.fromarray(_CONFIDENCE_RGB[(255 * values).astype(int)])
        sheet.paste(tile, (index * _TILE_PIXELS, 0))
        pen.text((index * _TILE_PIXELS + 3, 1), name, "white", font)
    left = len(cuts) * _TILE_PIXELS + 40
    sheet.paste(Image.fromarray(_CONFIDENCE_RGB[::-1, None]).resize((20, 120)), (left, 20))
    for value in (0, 0.5, 1):
        pen.text((left + 26, 132 - 116 * value), f"{value:g}", "white", font)
    return sheet


def _axes(normal: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """(3, 2): right and down in a plane, with the septum on the left and any base on top."""
    x, z = pose[:3, 0], pose[:3, 2]
    if abs(normal @ z) < _SHORT_AXIS:
        down = -unit(z - normal * (normal @ z))
        right = np.cross(down, normal)
        right *= -1 if right @ x > 0 else 1
    else:
        right = -unit(x - normal * (normal @ x))
        down = np.cross(normal * np.sign(normal @ z), right)
    return np.column_stack([right, down])


def _points(middle: np.ndarray, axes: np.ndarray, side_mm: float, pixels: int) -> np.ndarray:
    """(3, rows, columns) in patient space."""
    offsets = ((np.indices((pixels, pixels))[::-1] + 0.5) / pixels - 0.5) * side_mm
    return np.tensordot(axes, offsets, 1) + middle[:, None, None]
