"""What users are meant to read: an error, and a reason to doubt a result."""

import dataclasses
from typing import NamedTuple


class CardioError(Exception):
    """A fault in the input or the settings. The message is one line: the cause, then the remedy."""

    exit_status = 1


class Place(NamedTuple):
    """Where to look. What is None doesn't matter: the report then shows mid-ventricle, or ED.

    Attributes:
        slice: Counted from 0 at the base.
        plane: The name of a plane that `reconstruct` was given, instead of a slice.
    """

    slice: int | None = None
    frame: int | None = None
    plane: str | None = None


@dataclasses.dataclass(frozen=True)
class Flag:
    """`name` is in the manual; `reason` is a sentence that counts slices from 0 at the base."""

    name: str
    reason: str
    places: tuple[Place, ...] = ()
