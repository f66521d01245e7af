"""One run at a time writes to a model folder."""

import contextlib
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from tf_cardio.core import files
from tf_cardio.core.errors import CardioError
from tf_cardio.core.storage import Place

WRITER = ".writer"


@contextlib.contextmanager
def locked(folder: Place) -> Iterator[None]:
    """On a disk, a second run is refused. A URL has no locks: see `take_over`."""
    with contextlib.ExitStack() as held:
        if isinstance(folder, Path):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(filelock.FileLock(folder / ".lock").acquire(blocking=False))
            except filelock.Timeout:
                raise CardioError(
                    f"Another run is training in {folder}; wait, or stop it."
                ) from None
        yield


def take_over(folder: Place) -> Callable[[], None]:
    """At a URL the newest run wins, since a preempted one can't hand the folder back.

    Returns what to call before each write. It raises once a newer run has begun.
    """
    if isinstance(folder, Path):
        return lambda: None
    token = uuid.uuid4().hex
    files.write_text(folder / WRITER, token)

    def require_turn() -> None:
        if (folder / WRITER).read_bytes() != token.encode():
            raise CardioError(f"A newer run is training in {folder}, so this one has stopped.")

    return require_turn
