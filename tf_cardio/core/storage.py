"""Places on a disk, or on whatever else `tf.io.gfile` reaches. Only a URL needs TensorFlow.

Behind a URL, a write or a rename may be cut short. So new files wait in a hidden folder, and an
empty marker says when all of them are whole. From then on they are read in place of the old ones,
and whoever writes next finishes moving them.
"""

import contextlib
import dataclasses
import errno
import io
import os
import re
import shutil
import tempfile
import types
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import IO, Any

from tf_cardio.core.errors import CardioError
from tf_cardio.core.runtime import start_tensorflow

INCOMING = ".incoming"
_MARKER = ".whole"
# One letter would be a Windows drive.
_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+:"


@dataclasses.dataclass(frozen=True, order=True)
class Url:
    """The part of `Path` that reads and removes. `move_in` writes.

    It is no `os.PathLike`, so code that knows only disks fails rather than make a folder `gs:`.
    """

    text: str

    def __str__(self) -> str:
        return self.text

    def __truediv__(self, name: str) -> "Url":
        return Url(f"{self.text}/{name}")

    @property
    def name(self) -> str:
        return self.text.rpartition("/")[2]

    @property
    def parent(self) -> "Url":
        return Url(self.text.rpartition("/")[0])

    def resolve(self) -> "Url":
        return self

    expanduser = resolve

    def exists(self) -> bool:
        with _gfile(self) as gfile:
            return gfile.exists(self._current())

    def is_dir(self) -> bool:
        with _gfile(self) as gfile:
            return gfile.isdir(self.text)

    def is_file(self) -> bool:
        return self.exists() and not self.is_dir()

    def iterdir(self) -> Iterator["Url"]:
        with _gfile(self) as gfile:
            listed = (self / name.rstrip("/") for name in gfile.listdir(self.text))
            # ram:// lists "2" in a folder "run" that is not there, if "run2" is.
            return iter([url for url in listed if gfile.exists(url.text)])

    def stat(self) -> Any:
        with _gfile(self) as gfile:
            return types.SimpleNamespace(st_mtime=gfile.stat(self._current()).mtime_nsec / 1e9)

    def read_bytes(self) -> bytes:
        with _gfile(self) as gfile, gfile.GFile(self._current(), "rb") as file:
            return file.read()

    def open(self, **options: Any) -> IO[str]:
        """To read text."""
        return io.TextIOWrapper(io.BytesIO(self.read_bytes()), **options)

    def _current(self) -> str:
        incoming = self.parent / INCOMING
        with _gfile(self) as gfile:
            is_waiting = is_url(self.parent) and all(
                gfile.exists(str(incoming / name)) for name in (_MARKER, self.name)
            )
        return str(incoming / self.name if is_waiting else self)


Place = Path | Url


def is_url(value: object) -> bool:
    return bool(re.match(f"{_SCHEME}//", str(value)))


def place(value: str | os.PathLike | Url) -> Place:
    """For what may be a URL."""
    if is_url(value):
        if not is_url(text := str(value).rstrip("/")):
            raise CardioError(f"The URL {value} names nothing; add a bucket and a folder.")
        return Url(text)
    path = Path(value)  # type: ignore[arg-type]
    if _was_url(path):
        raise CardioError(f"{path} is a URL that has lost a slash; give it whole, as text.")
    return path


def local(value: str | os.PathLike | Url, role: str = "") -> Path:
    """For what must be on a disk. `role`, such as a flag's name, goes before it in a refusal."""
    if isinstance(value, Url) or is_url(value) or _was_url(Path(value)):
        raise CardioError(
            f"{role}{value} is a URL, which works only for model folders, evaluations and "
            "exports; give a local or mounted path."
        )
    return Path(value)


def _was_url(path: Path) -> bool:
    """`Path` turns gs://a into gs:/a."""
    return bool(re.match(f"{_SCHEME}/", path.as_posix())) and not path.exists()


def children(folder: Place) -> list[Place]:
    """None if there is no such folder."""
    return list(folder.iterdir()) if folder.exists() else []


def remove(path: Place) -> None:
    """A file or a whole folder, if it is there."""
    with contextlib.suppress(FileNotFoundError):
        if isinstance(path, Url):
            with _gfile(path) as gfile:
                (gfile.rmtree if path.is_dir() else gfile.remove)(str(path))
        else:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextlib.contextmanager
def on_disk(path: Place) -> Iterator[Path]:
    """The file itself, or a passing copy."""
    if isinstance(path, Path):
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, path.name).write_bytes(path.read_bytes())
        yield Path(scratch, path.name)


def move_in(folder: Place, sources: Mapping[str, Path]) -> None:
    """Puts each source under its name in `folder`, whole or not at all.

    Subfolders come first, so that a SavedModel has its variables once it has its graph.
    """
    names = sorted(map(PurePosixPath, sources), key=lambda name: (-len(name.parts), name))
    for inner in dict.fromkeys(name.parent for name in names):
        target = folder / str(inner) if inner.parts else folder
        group = {name.name: sources[str(name)] for name in names if name.parent == inner}
        if isinstance(target, Url):
            _upload(target, group)
            continue
        target.mkdir(parents=True, exist_ok=True)
        for name, source in group.items():
            source.replace(target / name)


def _upload(folder: Url, sources: Mapping[str, Path]) -> None:
    _settle(folder)
    contents = {name: source.read_bytes() for name, source in sources.items()}
    with _gfile(folder) as gfile:
        gfile.makedirs(str(folder / INCOMING))
        for name, content in (*contents.items(), (_MARKER, b"")):
            with gfile.GFile(str(folder / INCOMING / name), "wb") as file:
                file.write(content)
    _settle(folder)


def _settle(folder: Url) -> None:
    """Moves the waiting files if they are whole, and drops them if not."""
    incoming = folder / INCOMING
    waiting = sorted(path.name for path in children(incoming))
    if _MARKER in waiting:
        waiting.remove(_MARKER)
        with _gfile(folder) as gfile:
            for name in waiting:
                # Even where this is a copy, the source goes only once the copy is whole.
                gfile.rename(str(incoming / name), str(folder / name), overwrite=True)
    remove(incoming)


@contextlib.contextmanager
def _gfile(url: Url) -> Iterator[Any]:
    """`tf.io.gfile`, with the errors of a disk."""
    start_tensorflow()
    import tensorflow as tf

    schemes = [f"{name}://" for name in sorted(tf.io.gfile.get_registered_schemes()) if name]
    if not url.text.startswith(tuple(schemes)):
        raise CardioError(f"This TensorFlow can't reach {url}; use one of {', '.join(schemes)}.")
    try:
        yield tf.io.gfile
    except tf.errors.NotFoundError:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(url)) from None
    except tf.errors.OpError as error:
        raise OSError(errno.EIO, error.message, str(url)) from None
