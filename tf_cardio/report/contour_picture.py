"""A picture of the contours over a scan's slices."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.report import page, viewer

_OUTLINES = {"rv": [RV_CAVITY], "wall": [LV_CAVITY, MYOCARDIUM], "lv": [LV_CAVITY]}
# For each label value, 255 under each outline that holds it.
_IS_INSIDE = np.uint8(255) * np.transpose([np.isin(range(4), v) for v in (*_OUTLINES.values(), [])])
_TILE_PIXELS = 160
_MAX_COLUMNS = 8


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
            text = f"{caption} {plane.slice}"
            pen.rectangle((left, top, left + 8 + font.getlength(text), top + 17), "black")
            pen.text((left + 4, top + 2), text, "white", font)
    return sheet


def _draw_tile(plane: viewer.Plane, frame: int, side_mm: float) -> Image.Image:
    tile_to_view = side_mm * np.array([[1 / _TILE_PIXELS, 0, -0.5], [0, 1 / _TILE_PIXELS, -0.5]])
    tile_to_view[:, 2] -= plane.to_view[:, 2]
    to_pixels = tuple(np.linalg.solve(plane.to_view[:, :2], tile_to_view).flat)

    grey = plane.grey[frame]
    channels = np.take(_IS_INSIDE, plane.labels[frame], axis=0)
    channels[..., 3] = grey
    # As the four channels of one image, they are resampled in one pass.
    *masks, grey_tile = (
        Image.frombytes("CMYK", grey.shape[::-1], channels.tobytes())
        .transform(
            (_TILE_PIXELS,) * 2, Image.Transform.AFFINE, to_pixels, Image.Resampling.BILINEAR
        )
        .split()
    )
    tile = grey_tile.convert("RGB")
    for mask, name in zip(masks, _OUTLINES, strict=True):
        inside = np.asarray(mask) > 127
        outline = (inside[1:, 1:] ^ inside[:-1, 1:]) | (inside[1:, 1:] ^ inside[1:, :-1])
        tile.paste(page.COLOURS[name], (1, 1), Image.fromarray(outline))
    return tile
