"""Real four-chamber images, each with a loose outline of the LV's cavity."""

import functools
from pathlib import Path

import numpy as np
from PIL import Image

from tf_cardio.core.errors import CardioError
from tf_cardio.datasets.case import Case, file_identity
from tf_cardio.imaging.volume import Volume

GROUP = "four_chamber"
# The pictures have no geometry. This is about right for most.
_AFFINE = np.diag([1.1, 1.1, 8, 1])


def find_cases(data_dir: Path) -> list[Case]:
    """Each `<subject>/<frame>_image.jpg`, with its `<frame>_cavity.png`."""
    cases = []
    for image in sorted(data_dir.glob("[!.]*/[!.]*_image.jpg")):
        frame = image.name.removesuffix("_image.jpg")
        if not (outline := image.with_name(f"{frame}_cavity.png")).is_file():
            raise CardioError(f"{image} has no {outline.name} beside it; add it.")
        readers = (
            functools.partial(_read_outline, outline),
            functools.partial(_read, image, outline),
        )
        cases.append(Case(image.parent.name, frame, GROUP, file_identity(image, outline), *readers))
    if not cases:
        raise CardioError(f"{data_dir} has no <subject>/<frame>_image.jpg; check the path.")
    return cases


def _read(image_path: Path, outline_path: Path) -> tuple[Volume, Volume]:
    image, outline = _read_picture(image_path), _read_outline(outline_path)
    if image.array.shape != outline.array.shape:
        raise CardioError(f"{outline_path} is not the size of its image; replace it.")
    return image, outline


def _read_outline(path: Path) -> Volume:
    picture = _read_picture(path)
    if np.count_nonzero(picture.array) < 100:
        raise CardioError(f"{path} outlines no ventricle; remove it and its image.")
    return picture.with_array((picture.array > 0).astype(np.uint8))


def _read_picture(path: Path) -> Volume:
    """uint8 (H, W, 1)."""
    try:
        with Image.open(path) as picture:
            return Volume(np.array(picture.convert("L"))[..., None], _AFFINE)
    except OSError:
        raise CardioError(f"{path} is not a picture that can be read; replace it.") from None
