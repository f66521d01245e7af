"""The one rule for outputs: a file is replaced or removed only if tf_cardio wrote it, and it is
unchanged since.

Each output folder keeps a hidden ledger of its files' digests, which moves and is copied with it.
Processes that write to one folder at once take turns; if they don't, a file may drop out of the
ledger, and is then kept as the user's.
"""

import contextlib
import dataclasses
import errno
import fnmatch
import hashlib
import itertools
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

from tf_cardio.core import files, storage
from tf_cardio.core.errors import CardioError
from tf_cardio.core.progress import say
from tf_cardio.core.storage import Place, Url

LEDGER = ".written.json"
FORMAT_VERSION = 1

# From a path within the folder to its digest, or to the old and the new while it is replaced.
_Ledger = dict[str, list[str]]


@dataclasses.dataclass(frozen=True)
class Draft:
    """Write into `path`. Afterwards `placed` maps each file's name to the one that it got."""

    path: Path
    placed: dict[str, str] = dataclasses.field(default_factory=dict)


@contextlib.contextmanager
def writing(folder: Place, stale: Collection[str] = (), or_refuse: bool = False) -> Iterator[Draft]:
    """Yields an empty draft, whose files move into `folder` once all of them are whole.

    Where a user's file has the name, `a.csv` becomes `a.new.csv`, and a line on stderr says so.

    Args:
        stale: Patterns, such as "*.png", of earlier outputs to remove unless written again.
        or_refuse: For files that are of use only under their own names: raises CardioError
            instead, with nothing changed.
    """
    with tempfile.TemporaryDirectory() if isinstance(folder, Url) else _inside(folder) as path:
        draft = Draft(Path(path))
        yield draft
        _publish(draft, folder, stale, or_refuse)


@contextlib.contextmanager
def _inside(folder: Path) -> Iterator[Path]:
    """A passing folder on the same disk, so that its files can be renamed into place."""
    is_new = not storage.local(folder).exists()
    path = folder / f".draft-{uuid.uuid4().hex[:8]}"
    path.mkdir(parents=True)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)
        if is_new:
            with contextlib.suppress(OSError):
                folder.rmdir()


def is_users(folder: Place, name: str) -> bool:
    """Whether something is there that tf_cardio did not write, or that has changed since."""
    return _is_users(folder, name, _read_ledger(folder))


def require_free(folder: Place, names: Iterable[str]) -> None:
    """Raises CardioError if any of these files is the user's. Call it before long work."""
    ledger = _read_ledger(folder)
    for name in names:
        if _is_users(folder, name, ledger):
            raise CardioError(
                f"{folder / name} was made or changed outside tf-cardio, and is in the way; "
                "move it, or choose another folder."
            )


def adopt(folder: Place, names: Iterable[str]) -> None:
    """Enters files as tf_cardio's own: those that version 0.1, which kept no ledger, wrote."""
    if found := {name: [digest(folder / name)] for name in names if (folder / name).is_file()}:
        _write_ledger(folder, found | _read_ledger(folder))


def digest(path: Place) -> str:
    with storage.on_disk(path) as copy, copy.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def usual_name(name: str) -> str:
    """`a.csv` for `a.new.csv`."""
    return re.sub(r"\.new\d*(?=(\.nii)?(\.\w+)?$)", "", name)


def _names_for(name: str) -> Iterator[str]:
    yield name
    suffix = ".nii.gz" if name.endswith(".nii.gz") else PurePosixPath(name).suffix
    for number in itertools.chain([""], itertools.count(2)):
        yield f"{name.removesuffix(suffix)}.new{number}{suffix}"


def _publish(draft: Draft, folder: Place, stale: Collection[str], or_refuse: bool) -> None:
    paths = sorted(path for path in draft.path.rglob("*") if path.is_file())
    digests = {path.relative_to(draft.path).as_posix(): digest(path) for path in paths}
    if or_refuse:
        require_free(folder, digests)
    ledger = _read_ledger(folder)
    for name, new in digests.items():
        # Writing the same bytes again loses nothing.
        draft.placed[name] = next(
            place for place in _names_for(name) if not _is_users(folder, place, ledger, new)
        )
    written = {place: [digests[name]] for name, place in draft.placed.items()}
    # The last step that needs space. A run killed after it knows both versions as its own.
    _write_ledger(folder, ledger | {name: ledger.get(name, []) + written[name] for name in written})
    storage.move_in(folder, {place: draft.path / name for name, place in draft.placed.items()})
    for name, place in draft.placed.items():
        if place != name:
            say(f"{folder / name} is yours, and is kept; the new one is {place}.")
    for name in ledger.keys() - written.keys():
        usual = usual_name(name)
        is_stale = usual in digests or any(fnmatch.fnmatchcase(usual, each) for each in stale)
        if is_stale and not _is_users(folder, name, ledger):
            storage.remove(folder / name)
            del ledger[name]
    with contextlib.suppress(OSError):
        _write_ledger(folder, ledger | written)


def _is_users(folder: Place, name: str, ledger: _Ledger, *also_ours: str) -> bool:
    path = folder / name
    if not (path.exists() if isinstance(path, Url) else os.path.lexists(path)):
        return False
    is_barred = isinstance(path, Path) and (path.is_symlink() or not os.access(path, os.R_OK))
    if is_barred or not path.is_file():
        return True
    return digest(path) not in (*ledger.get(name, ()), *also_ours)


def _read_ledger(folder: Place) -> _Ledger:
    """Without a sound ledger, every file is the user's."""
    try:
        content = json.loads((folder / LEDGER).read_bytes())
        entries = content["files"].items() if content["format"] == FORMAT_VERSION else ()
        return {name: list(digests) for name, digests in entries if _is_inside(name)}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        # A storage that fails for a moment must not make a run disown its files.
        if isinstance(error, OSError) and error.errno == errno.EIO:
            raise
        return {}


def _is_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def _write_ledger(folder: Place, ledger: _Ledger) -> None:
    files.write_json(folder / LEDGER, {"format": FORMAT_VERSION, "files": ledger})
