"""Which value of a label map is which part of the heart."""

import numpy as np
from scipy import ndimage

from tf_cardio.errors import CardioError
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY

# The share of its outline on which an LV cavity meets the wall. An RV's septum is about 0.35.
ENCLOSED = 0.58
# The share of the wall's outline that a label must touch to be the RV. An atrium has less.
SEPTUM_SHARE = 0.1
# A wall alone must hold a hollow this large beside itself.
HOLLOW_SHARE = 0.08


def identify(slices: np.ndarray, name: str) -> dict[int, int]:
    """From each value of `slices` (n, h, w), numbered from 0, to its label; empty if none fits.

    The LV cavity is what the wall encloses. A single value is a wall if it is hollow.
    """
    count = int(slices.max()) + 1
    present: list[int] = (np.flatnonzero(np.bincount(slices.ravel())[1:]) + 1).tolist()
    if len(present) == 1:
        hollow = sum(hollow_of(each > 0).sum() for each in slices)
        return {present[0]: MYOCARDIUM} if hollow > HOLLOW_SHARE * (slices > 0).sum() else {}
    contact = np.zeros((count, count))
    for a, b in ((slices[:, 1:], slices[:, :-1]), (slices[..., 1:], slices[..., :-1])):
        np.add.at(contact, (a[a != b], b[a != b]), 1)
    contact += contact.T
    enclosure = contact / contact.sum(1, keepdims=True).clip(1)
    pairs = [(c, w) for c in present for w in present if enclosure[c, w] > ENCLOSED]
    if not pairs:
        return {}
    # Papillary muscles and scars are enclosed too, but along a much shorter line.
    longest = max(contact[pair] for pair in pairs)
    pairs = sorted((p for p in pairs if contact[p] > 0.6 * longest), key=lambda p: -enclosure[p])
    if len(pairs) > 1 and enclosure[pairs[1]] > enclosure[pairs[0]] - 0.12:
        raise CardioError(
            f"In {name} two labels are each enclosed by a wall, so the LV is ambiguous; "
            "state the values, as in --label_values=lv=1,wall=2."
        )
    cavity, wall = pairs[0]
    meanings = {cavity: LV_CAVITY, wall: MYOCARDIUM}
    beside = [v for v in present if v not in meanings and enclosure[wall, v] > SEPTUM_SHARE]
    return (
        meanings | {max(beside, key=contact[wall].__getitem__): RV_CAVITY} if beside else meanings
    )


def hollow_of(wall: np.ndarray) -> np.ndarray:
    """The inside of a ring- or U-shaped wall (h, w)."""
    from skimage.morphology import convex_hull_image  # Slow to import, and seldom needed.

    if wall.sum() < 3 or min(wall.any(0).sum(), wall.any(1).sum()) < 2:
        return np.zeros_like(wall)
    gaps = convex_hull_image(wall, offset_coordinates=False) & ~wall
    core = largest_piece(ndimage.binary_erosion(gaps) | ndimage.binary_fill_holes(wall) & ~wall)
    # Grown back only a little, or it would run along the slivers outside the wall.
    return ndimage.binary_dilation(core, iterations=3, mask=gaps)


def largest_piece(mask: np.ndarray) -> np.ndarray:
    pieces, count = ndimage.label(mask)
    return mask if count < 2 else pieces == 1 + np.bincount(pieces[mask])[1:].argmax()


def tidied(labels: np.ndarray, is_wall_only: bool) -> np.ndarray:
    """One slice with its ventricle in one piece and without holes."""
    wall = labels == MYOCARDIUM
    cavity = hollow_of(wall) if is_wall_only else labels == LV_CAVITY
    result = (labels == RV_CAVITY) * np.uint8(RV_CAVITY)
    if wall.any() or cavity.any():
        # What lies outside is the largest piece of the rest, and so holes are filled.
        ventricle = ~largest_piece(~np.pad(largest_piece(wall | cavity), 1))[1:-1, 1:-1]
        result[ventricle] = MYOCARDIUM
        result[~largest_piece(~np.pad(cavity & ventricle, 1))[1:-1, 1:-1]] = LV_CAVITY
    return result
