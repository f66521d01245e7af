"""An output folder of many cases: their names, and a record of each. Processes may share it."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import json
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from tf_cardio.core import files, own_files
from tf_cardio.core.errors import CardioError
from tf_cardio.io.output_names import STATE_FOLDER
from tf_cardio.io.subject import Subject, grouped_by, identify
from tf_cardio.pipelines.cohort import case_names, upgrade

# Raise this when the layout of the records changes; a job's results have a version of their own.
FORMAT_VERSION = 2


@dataclasses.dataclass(frozen=True)
class CaseRecord:
    """What is kept of a case. After a failed rerun it has both an `error` and the old `result`.

    Attributes:
        signature: Of the input's paths, sizes and dates, and of the settings that it was read with.
        contents: A digest of the input's bytes, by which it is known after a move.
        files: Those that belong to the result, by the names that they got.
        is_revision_error: Whether `error` is about a correction, rather than the input.
        given_path: The input's, as `error` may name it.
        version: Of tf_cardio, when it made `result`.
    """

    name: str
    source: str
    signature: str = ""
    contents: str = ""
    model: str = ""
    files: list[str] = dataclasses.field(default_factory=list)
    result_version: int = 0
    result: dict[str, Any] | None = None
    error: str | None = None
    is_revision_error: bool = False
    given_path: str = ""
    model_name: str = ""
    version: str = ""

    def error_without_folders(self, output_dir: Path) -> str | None:
        """For a page that may be sent on. It keeps only the last part of each path."""
        if self.error is None:
            return None
        # A name may hold spaces, so the folders that are known go first.
        paths = Path(self.given_path), Path(self.source), output_dir / self.name
        folders = {
            os.path.join(*folder.parts[start:], "")  # noqa: PTH118
            for path in paths
            for folder in (path, *path.parents)
            for start in range(len(folder.parts))
        }
        known = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)))
        return re.sub(rf"(?:{known}|[^\s'\"(/\\]*[/\\])+", "", self.error)


class CohortFolder:
    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.realpath(path))
        self._index_path = self.path / STATE_FOLDER / "index.json"
        self.lock = filelock.FileLock(self._index_path.with_name("lock"))

    @property
    def command(self) -> str | None:
        """The one whose results the folder holds."""
        return self._read_index().get("command")

    @property
    def id(self) -> str:
        """Random. It outlasts reruns and moves, and says nothing of where the folder is."""
        return self._read_index()["id"]

    def claim(self, subjects: Sequence[Subject], command: str) -> dict[str, Subject]:
        """Gives each subject a name that stays its own in this folder."""
        try:
            self._index_path.parent.mkdir(parents=True, exist_ok=True)
            with self.lock:
                _read_json.cache_clear()
                index = self._read_index()
                if index.get("command", command) != command:
                    raise CardioError(
                        f"{self.path} holds results of another command, {index['command']}; "
                        "choose another --output_dir."
                    )
                if index.get("format") == 1:
                    records = list(map(self.record_path, self.names()))
                    upgrade.adopt_files(self.path, records, self._index_path)
                earlier = self._follow_moves(subjects, index)
                cases, names = case_names.assign(subjects, self.path, earlier)
                self._protect_inputs(cases)
                index = {"id": index.get("id") or uuid.uuid4().hex, "command": command}
                index |= {"path": str(self.path), "names": names}
                files.write_json(self._index_path, {"format": FORMAT_VERSION, **index})
        except OSError as error:
            raise CardioError(
                f"Can't write to {self.path} ({error.strerror}); choose another --output_dir."
            ) from error
        return cases

    def names(self) -> list[str]:
        _read_json.cache_clear()  # Another shard may have written within one tick of the clock.
        return sorted(set(self._read_index().get("names", {}).values()))

    def name_of(self, path: Path) -> str:
        return self._read_index()["names"][str(identify(path))]

    def records(self, names: Sequence[str]) -> Iterator[CaseRecord]:
        return filter(None, map(self.read_record, names))

    def record_path(self, name: str) -> Path:
        return self._index_path.parent / "records" / f"{name}.json"

    def read_record(self, name: str) -> CaseRecord | None:
        """None if the record is absent or damaged, or the user has deleted the case's files."""
        try:
            content = json.loads(self.record_path(name).read_bytes())
            version = content.pop("format")
            if version == upgrade.RECORD_FORMAT:
                content = upgrade.upgraded_record(content)
            elif version != FORMAT_VERSION:
                return None
            record = CaseRecord(**content)
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return None
        if record.files and not any((self.path / name / file).exists() for file in record.files):
            return None
        return record

    def write_record(self, record: CaseRecord) -> None:
        content = {"format": FORMAT_VERSION, **vars(record)}
        files.write_text(self.record_path(record.name), json.dumps(content))

    def _read_index(self) -> dict[str, Any]:
        try:
            stat = self._index_path.stat()
        except OSError:
            return {}
        with contextlib.suppress(ValueError, LookupError, TypeError):
            index = _read_json(self._index_path, stat.st_ino, stat.st_size, stat.st_mtime_ns)
            if index["format"] > FORMAT_VERSION:
                raise CardioError(f"{self.path} was written by a newer tf_cardio; upgrade it.")
            if isinstance(index["names"], dict) and index["command"]:
                return index
        raise CardioError(f"{self._index_path} is damaged; restore it, or choose another folder.")

    def _follow_moves(self, subjects: Sequence[Subject], index: dict[str, Any]) -> dict[str, str]:
        """The index's names, in which an input that has moved has taken its case along."""
        names = dict(index.get("names", {}))
        given = {str(subject.source) for subject in subjects}
        # A copy of a whole study leaves the first inputs where they were.
        has_moved = index.get("path", str(self.path)) != str(self.path)
        left = [s for s in names.keys() - given if has_moved or not os.path.lexists(s)]
        new = [one for one in subjects if str(one.source) not in names and not one.error]
        wanted = {one.source.name for one in new} & {Path(source).name for source in left}
        records = {
            source: record
            for source in left
            if Path(source).name in wanted and (record := self.read_record(names[source]))
        }
        by_contents = grouped_by(records, lambda s: (Path(s).name, records[s].contents))
        new = [subject for subject in new if subject.source.name in wanted]
        for subject in sorted(new, key=lambda subject: subject.source):
            with contextlib.suppress(OSError):
                # Version 0.1 kept only the signature, which a move that keeps the dates can match.
                same = by_contents.get((subject.source.name, contents(subject))) or [
                    source
                    for source in by_contents.get((subject.source.name, ""), ())
                    if signature(subject, as_if_at=Path(source)) == records[source].signature
                ]
                if same := [source for source in same if source in names]:
                    nearest = max(sorted(same), key=lambda s: _shared_ending(subject.source, s))
                    names[str(subject.source)] = names.pop(nearest)
        return names

    def _protect_inputs(self, cases: dict[str, Subject]) -> None:
        for case in cases.values():
            paths = [Path(os.path.realpath(path)) for path in case.all_files]
            if case.source == self.path or any(
                path.parent.parent == self.path
                and path.parent.name in cases
                and not own_files.is_users(path.parent, path.name)
                for path in paths
            ):
                raise CardioError(
                    f"{case.path} is an input, but this run would write over it; "
                    "choose another --output_dir."
                )


def signature(subject: Subject, as_if_at: Path | None = None) -> str:
    """Changes with the size or date of any of the input's files, without reading them."""
    paths = sorted({Path(os.path.realpath(path)) for path in subject.all_files})
    facts = [
        (
            str(path).replace(str(subject.source), str(as_if_at or subject.source), 1),
            (stat := path.stat()).st_size,
            stat.st_mtime_ns,
        )
        for path in paths
    ]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def contents(subject: Subject) -> str:
    digests = sorted(map(own_files.digest, subject.all_files))
    return hashlib.sha256("".join(digests).encode()).hexdigest()


@functools.lru_cache(maxsize=4)
def _read_json(path: Path, *identity: int) -> Any:
    """Each case of a folder that is read as input asks for the one index."""
    return json.loads(path.read_bytes())


def _shared_ending(source: Path, other: str) -> int:
    """How many parts two paths end with."""
    pairs = zip(reversed(source.parts), reversed(Path(other).parts), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
