"""What was found for one case: its files before they are read, and remarks after."""

import dataclasses
import os
import re
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import TypeVar

# Begins the last part of a source that is only some of the files in its folder.
PART = "#"
_NIFTI_SUFFIX = re.compile(r"\.(nii|hdr|img)(\.gz|\.bz2)?$", re.IGNORECASE)
_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


@dataclasses.dataclass(frozen=True)
class Subject:
    """The files of one examination.

    Attributes:
        path: Stands for the case in messages: its file or folder, below a path as it was given.
        source: Absolute, and identifies the case between runs. Where cases share a folder it is a
            name inside that folder, which begins with PART and does not exist.
        files: Every file that the scan is read from: DICOM, or NIfTI with any JSON sidecars.
            Phases come in order of time.
        labels: The label maps of that scan, as one file or as one for each phase.
        aliases: Other sources that an earlier run may have known the case by.
        named_after: A path whose last part names the case, if that is not `source`.
        views: The NIfTI files beside it that could be its long-axis views, or their labels.
        is_view: Whether its folder gave it as a long-axis view without a stack.
        error: Why the path can't be used, in one line. Reading the case raises it.
    """

    path: Path
    source: Path
    files: tuple[Path, ...] = ()
    labels: tuple[Path, ...] = ()
    aliases: tuple[Path, ...] = ()
    named_after: Path | None = None
    views: tuple["Subject", ...] = ()
    is_view: bool = False
    error: str | None = None

    @property
    def all_files(self) -> list[Path]:
        return [*self.files, *self.labels, *(f for view in self.views for f in view.all_files)]


@dataclasses.dataclass(frozen=True)
class SeriesUse:
    """Series that were used, or left for one reason. It holds no text from a header."""

    numbers: tuple[int, ...]
    slices: int
    frames: int
    is_used: bool
    reason: str

    def __str__(self) -> str:
        return (
            f"Series {', '.join(map(str, self.numbers))} ({extent(self.slices, self.frames)}) "
            f"{'used' if self.is_used else 'left'}: {self.reason}"
        )


def extent(slices: int, frames: int) -> str:
    return f"{slices} slice{'s' * (slices > 1)} x {frames} frame{'s' * (frames > 1)}"


def is_nifti(path: Path) -> bool:
    """Of a pair of .hdr and .img files, the first stands for both."""
    found = _NIFTI_SUFFIX.search(path.name)
    return found is not None and found[1].lower() != "img"


def stem(path: Path) -> str:
    return _NIFTI_SUFFIX.sub("", path.name)


def grouped_by(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def identify(path: Path) -> Path:
    """Follows links in the folders above, but not a last one: it is how users rename a case."""
    if path.name in ("", ".."):
        return Path(os.path.realpath(path))
    return Path(os.path.realpath(path.parent), path.name)
