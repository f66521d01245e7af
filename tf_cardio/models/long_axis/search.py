"""Finding the heart's box in a view, from the stack's pose or from the image alone."""

import dataclasses
import heapq
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tf_cardio.imaging.label_meaning import largest_piece
from tf_cardio.imaging.labels import LEFT_ATRIUM, LV_CAVITY, MYOCARDIUM
from tf_cardio.imaging.plane import unit
from tf_cardio.imaging.resampling import Bilinear, rotation_2d
from tf_cardio.imaging.volume import Volume
from tf_cardio.models.long_axis.box import LV_PIXELS, PIXEL_MM, SIZE, VALVE_ROWS, Box
from tf_cardio.models.long_axis.stack_axis import StackAxis
from tf_cardio.models.long_axis.valves import valve_ends

# From images (batch, SIZE, SIZE) to the chances of their labels, (batch, SIZE, SIZE, labels).
Network = Callable[[np.ndarray], np.ndarray]

# Below this `Found.sureness`, there is no heart. Real views score about 0.95.
LEAST_SURENESS = 0.8
# Each sweep tries four turns from this angle, at this zoom. A find this sure ends the search.
_SWEEPS, _SURE = ((45, 1), (0, 1), (22, 0.7), (67, 1.35)), 0.88
_LV_LENGTHS_MM = (30, 180)
_STRIDE_MM = 70
_MOST_PLACES = 6
_LEADS = 3
_FRAMES = 4


class Found(NamedTuple):
    """
    Attributes:
        box: In mm along the view's two axes.
        sureness: The mean chance of the LV, its wall and the left atrium, where each was chosen.
    """

    box: Box
    sureness: float


@dataclasses.dataclass(frozen=True)
class Search:
    """In a cine `images` (frames, H, W), with pixels of `pixel_mm` (2,)."""

    network: Network
    images: np.ndarray
    pixel_mm: np.ndarray

    def seen(self, box: Box, frames: Sequence[int] | np.ndarray) -> np.ndarray:
        """(frames, SIZE, SIZE)."""
        positions = box.positions() / self.pixel_mm[:, None, None]
        return Bilinear(positions, self.images.shape[1:]).image(self.images[list(frames)])

    def find(self, start: Box | None) -> Box | None:
        """Looks at `start`, and everywhere if that shows no heart. None if there is none."""
        if start and (there := self._settled(start)).sureness >= LEAST_SURENESS:
            return there.box
        found: list[Found] = []
        for degrees, zoom in _SWEEPS:
            boxes = self._everywhere(degrees, zoom)
            chances = self.network(np.concatenate([self.seen(box, [0]) for box in boxes]))
            leads = map(_better, boxes, chances[:, None])
            surest = heapq.nlargest(_LEADS, leads, lambda one: one.sureness)
            found += [self._settled(lead.box) for lead in surest if lead.sureness]
            if any(one.sureness >= _SURE for one in found):
                break
        best = max(found, key=lambda one: one.sureness, default=None)
        return best.box if best and best.sureness >= LEAST_SURENESS else None

    def _everywhere(self, degrees: float, zoom: float) -> list[Box]:
        extent_mm = self.pixel_mm * self.images.shape[1:]
        counts = (extent_mm / (zoom * _STRIDE_MM) - 0.5).clip(1, _MOST_PLACES).astype(int)
        places = (
            (np.arange(n) + 1) * mm / (n + 1) for n, mm in zip(counts, extent_mm, strict=True)
        )
        return [
            Box(np.array(centre), zoom * PIXEL_MM * rotation_2d(np.radians(degrees + turn)))
            for *centre, turn in itertools.product(*places, range(0, 360, 90))
        ]

    def _settled(self, box: Box) -> Found:
        for count in (1, _FRAMES, _FRAMES):
            frames = np.unique(np.linspace(0, len(self.images), count, endpoint=False).astype(int))
            box, sureness = _better(box, self.network(self.seen(box, frames)))
        return Found(box, sureness)


def box_from_stack(view: Volume, axis: StackAxis) -> Box:
    """Where the stack's LV lies in the view's plane."""
    ends_mm = np.array([axis.apex_mm, axis.base_mm]) - view.affine[:3, 3]
    apex, base = ends_mm @ (view.affine[:3, :2] / view.spacing_mm[:2])
    # The stack may not reach both ends, so its length isn't trusted.
    half = unit(base - apex + 1e-6) * LV_PIXELS * PIXEL_MM / 2
    return _around((apex + base) / 2 - half, (apex + base) / 2 + half, base)


def _better(box: Box, chances: np.ndarray) -> Found:
    """A better box, from what the network made of some frames in this one."""
    if not (hearts := list(filter(None, map(_landmarks, chances)))):
        return Found(box, 0.0)
    points, sureness = zip(*hearts, strict=True)
    apex, valve, middle = (np.median(points, 0) - (SIZE - 1) / 2) @ box.steps.T + box.centre
    if not _LV_LENGTHS_MM[0] < np.linalg.norm(valve - apex) < _LV_LENGTHS_MM[1]:
        return Found(box, 0.0)
    return Found(_around(apex, valve, middle), sum(sureness) / len(chances))


def _around(apex: np.ndarray, valve: np.ndarray, middle: np.ndarray) -> Box:
    """Upright, and moved sideways to the `middle` of all chambers."""
    box = Box.along(valve, valve - apex, float(np.linalg.norm(valve - apex)) / LV_PIXELS)
    aside = np.linalg.solve(box.steps, middle - valve)[1]
    return box._replace(centre=valve + box.steps @ (-VALVE_ROWS, 0.7 * aside))


def _landmarks(chances: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The pixels (3, 2) of the LV's apex, its valve and the heart's middle; and the sureness."""
    labels = chances.argmax(-1)
    labels *= largest_piece(labels > 0)
    masks = {k: largest_piece(labels == k) for k in (LV_CAVITY, LEFT_ATRIUM)}
    ends = valve_ends(labels * (masks[LV_CAVITY] | masks[LEFT_ATRIUM]), LV_CAVITY, LEFT_ATRIUM)
    masks[MYOCARDIUM] = labels == MYOCARDIUM
    if ends is None or min(map(np.count_nonzero, masks.values())) < 60:
        return None
    cavity, valve = np.argwhere(masks[LV_CAVITY]), ends.mean(0)
    apex = cavity[np.argsort(np.linalg.norm(cavity - valve, axis=1))[-20:]].mean(0)
    sureness = np.mean([chances[mask, k].mean() for k, mask in masks.items()])
    return np.array([apex, valve, np.argwhere(labels).mean(0)]), float(sureness)
