"""Where, when and how one MR image was taken, whether DICOM or a converter's files say so."""

import dataclasses
import functools
import math
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

NOT_MAGNITUDE = {
    *("P", "PHASE", "PHASE MAP", "VELOCITY", "VELOCITY MAP", "R", "REAL", "I", "IMAGINARY")
}
_CLOCK = re.compile(r"^(?:\d{8})?(\d\d)(\d\d)\d\d(?!\d)")
_FLOW = {"M_PCA", "PCA", "FLOW", "FLOW_ENCODED", "PC"}
# Balanced cines use flip angles of 35 to 80 degrees, and flow and tagging 7 to 20.
_MIN_BALANCED_FLIP_DEGREES = 25
_MIN_CINE_THICKNESS_MM = 4


@dataclasses.dataclass(frozen=True)
class PixelGrid:
    """A grid of pixels in DICOM's LPS+ millimetres. Pairs are in the order (columns, rows)."""

    origin_mm: tuple[float, ...]
    directions: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    shape: tuple[int, int]

    @property
    def steps_mm(self) -> np.ndarray:
        """(3, 2) from one pixel to the next column, and to the next row."""
        return np.reshape(self.directions, (2, 3)).T * self.pixel_mm

    @functools.cached_property
    def normal(self) -> np.ndarray:
        normal = np.cross(self.directions[:3], self.directions[3:])
        return normal / np.linalg.norm(normal)

    @functools.cached_property
    def centre_mm(self) -> np.ndarray:
        return self.origin_mm + self.steps_mm @ (np.array(self.shape) - 1) / 2

    def degrees_to(self, other: "PixelGrid") -> float:
        return math.degrees(math.acos(min(1, abs(self.normal @ other.normal))))


@dataclasses.dataclass(frozen=True)
class Contrast:
    """The settings that tell a cine from other scans of the same plane. Zero means not stated."""

    echo_ms: float
    flip_degrees: float
    thickness_mm: float
    is_inversion_prepared: bool
    is_derived: bool
    is_flow: bool

    @property
    def is_balanced(self) -> bool:
        return not 0 < self.flip_degrees < _MIN_BALANCED_FLIP_DEGREES

    @property
    def is_thin(self) -> bool:
        return 0 < self.thickness_mm < _MIN_CINE_THICKNESS_MM

    @property
    def shows_flow(self) -> bool:
        """Magnitude images of 4D flow are seldom marked, but are thin and have a low flip angle."""
        return self.is_flow or (self.is_thin and not self.is_balanced)


@dataclasses.dataclass(frozen=True)
class Image:
    """One picture: a classic file, or frame `index` of a multi-frame file.

    Attributes:
        acquired: Sorts images by when they were taken, as far as their headers tell: the clock,
            then the numbers of the series, the instance and the frame.
        trigger_ms: Time since the R wave; zero if not stated.
        beat_ms: The R-R interval; zero if not stated.
        frames_in_beat: How many images of this plane the scanner made; zero if not stated.
        bsa_m2: The patient's body surface area.
    """

    path: Path
    index: int
    series_number: int
    series_uid: str = dataclasses.field(repr=False)
    acquired: tuple[str, int, int, int] = dataclasses.field(repr=False)
    trigger_ms: float
    plane: PixelGrid
    contrast: Contrast
    beat_ms: float = 0
    frames_in_beat: int = 0
    bsa_m2: float | None = None
    slope: float = 1
    intercept: float = 0

    def hours_to(self, other: "Image") -> float:
        """Between the times of day at which both were taken. Zero if either is not stated."""
        clocks = [_CLOCK.search(image.acquired[0]) for image in (self, other)]
        hours = [int(clock[1]) + int(clock[2]) / 60 for clock in clocks if clock]
        return 12 - abs(12 - abs(hours[0] - hours[1])) if len(hours) == 2 else 0

    @property
    def instance_number(self) -> int:
        return self.acquired[2]


def is_flow(image_type: Iterable[str]) -> bool:
    return not _FLOW.isdisjoint(image_type)
