"""A picture of the contours over a scan's slices."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tf_cardio.imaging.labels import LEFT_ATRIUM, LV_CAVITY, MYOCARDIUM, RIGHT_ATRIUM, RV_CAVITY
from tf_cardio.report import page, viewer

_OUTLINES = {"rv": [RV_CAVITY], "wall": [LV_CAVITY, MYOCARDIUM], "lv": [LV_CAVITY]}
# Dashed, in their ventricles' colours.
_ATRIA = {"rv": [RIGHT_ATRIUM], "lv": [LEFT_ATRIUM]}
_TILE_PIXELS = 160
_MAX_COLUMNS = 8
_DASHES = (np.indices((_TILE_PIXELS - 1,) * 2) // 4).sum(axis=0) % 2 == 0


def draw_contours(
    planes: Sequence[viewer.Plane], side_mm: float, frames: Mapping[str, int]
) -> Image.Image:
    """Tiles the planes for each of `frames`, which maps a caption to a frame."""
    rows = math.ceil(len(planes) / _MAX_COLUMNS)
    columns = math.ceil(len(planes) / rows)
    sheet = Image.new("RGB", (columns * _TILE_PIXELS, rows * len(frames) * _TILE_PIXELS))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    for block, (caption, frame) in enumerate(frames.items()):
        for tile, plane in enumerate(planes):
            row, column = divmod(tile, columns)
            left, top = column * _TILE_PIXELS, (block * rows + row) * _TILE_PIXELS
            sheet.paste(_draw_tile(plane, frame, side_mm), (left, top))
            name = plane.name if plane.slice is None else plane.slice
            text = f"{caption} {name} {plane.remark}".strip()
            pen.rectangle((left, top, left + 8 + font.getlength(text), top + 17), "black")
            pen.text((left + 4, top + 2), text, "white", font)
    return sheet


def _draw_tile(plane: viewer.Plane, frame: int, side_mm: float) -> Image.Image:
    tile_to_view = side_mm * np.array([[1 / _TILE_PIXELS, 0, -0.5], [0, 1 / _TILE_PIXELS, -0.5]])
    tile_to_view[:, 2] -= plane.to_view[:, 2]
    to_pixels = tuple(np.linalg.solve(plane.to_view[:, :2], tile_to_view).flat)

    grey, labels = plane.grey[frame], plane.labels[frame]

    def resampled(outlines: Mapping[str, Sequence[int]]) -> tuple[Image.Image, ...]:
        """Each outline's mask, and last the image: as four channels, they take one pass."""
        is_inside = np.zeros((RIGHT_ATRIUM + 1, 4), np.uint8)
        for channel, values in enumerate(outlines.values()):
            is_inside[values, channel] = 255
        channels = np.take(is_inside, labels, axis=0)
        channels[..., 3] = grey
        image = Image.frombytes("CMYK", grey.shape[::-1], channels.tobytes())
        size, smooth = (_TILE_PIXELS,) * 2, Image.Resampling.BILINEAR
        return image.transform(size, Image.Transform.AFFINE, to_pixels, smooth).split()

    def draw(names: Iterable[str], masks: Sequence[Image.Image], where: np.ndarray | bool) -> None:
        for name, mask in zip(names, masks, strict=False):
            inside = np.asarray(mask) > 127
            outline = (inside[1:, 1:] ^ inside[:-1, 1:]) | (inside[1:, 1:] ^ inside[1:, :-1])
            tile.paste(page.COLOURS[name], (1, 1), Image.fromarray(outline & where))

    masks = resampled(_OUTLINES)
    tile = masks[-1].convert("RGB")
    if labels.max() >= LEFT_ATRIUM:
        draw(_ATRIA, resampled(_ATRIA), _DASHES)
    draw(_OUTLINES, masks, True)
    return tile
