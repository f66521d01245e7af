"""Many cases into one folder: shards, reruns, failures and progress."""

import collections
import contextlib
import dataclasses
import functools
import hashlib
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Generic, TypeVar

import filelock
from tqdm import tqdm

from tf_cardio import case_names, files
from tf_cardio.case_names import Case
from tf_cardio.errors import CardioError

# Raise this when the layout of the records changes; a job's results have a version of their own.
FORMAT_VERSION = 1
_STATE_FOLDER = ".cohort"

Input = TypeVar("Input")
Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True)
class Record:
    """What is kept of a case: its `result` if it finished, otherwise its `error`."""

    name: str
    source: str
    signature: str
    model: str
    files: list[str]
    result: dict[str, Any] | None = None
    error: str | None = None


@dataclasses.dataclass(frozen=True)
class Job(Generic[Input, Result]):
    """What a command does with each case. `read` and `write` run in threads beside the model.

    Attributes:
        command: one folder holds the results of one command.
        result_version: of what `write` returns; records of other versions count as absent.
        model: a fingerprint of the model and of any setting that changes results.
        case_files: every file that `write` may put in a case's folder.
        load_model: called once, and only if there is work. Its errors end the run.
        write: fills a case's folder, and returns the JSON content that `join` needs.
        join: writes the cohort's tables. Each call of its argument streams the folder's records.
    """

    command: str
    result_version: int
    model: str
    case_files: tuple[str, ...]
    read: Callable[[Path], Input]
    load_model: Callable[[], Callable[[Input], Result]]
    write: Callable[[Result, Path], dict[str, Any]]
    join: Callable[[Callable[[], Iterator[Record]]], None]


def run_cohort(
    job: Job, paths: Sequence[Path], output_dir: Path, shard: tuple[int, int] = (0, 1)
) -> int:
    """Runs one shard (index from 0, count) of the cases, and returns how many of them failed."""
    index, count = shard
    if not 0 <= index < count:
        raise CardioError(f"Shard {index}/{count} does not exist; INDEX runs from 0 to COUNT - 1.")
    folder = _ResultFolder(output_dir, job)
    # Every shard names the whole cohort, so that names don't depend on which one starts first.
    cases = folder.claim(paths)[index::count]
    pending = [case for case in cases if not folder.is_finished(case)]
    try:
        failures = _run_cases(job, folder, pending, skipped=len(cases) - len(pending))
    finally:
        folder.join()
    print(
        f"{len(pending) - failures} done, {len(cases) - len(pending)} up to date, "
        f"{failures} failed. Results are in {case_names.printable(output_dir)}"
    )
    return failures


def _run_cases(job: Job, folder: "_ResultFolder", cases: Sequence[Case], skipped: int) -> int:
    """Holds three cases at most: one being read, one in the model and one being written."""
    load_model = functools.cache(job.load_model)
    failures = 0

    def read(case: Case) -> tuple[str, Any]:
        # Signed first, so that an input which changes meanwhile is done again.
        return folder.signature(case), job.read(case.path)

    @contextlib.contextmanager
    def failing_alone(case: Case) -> Iterator[None]:
        nonlocal failures
        try:
            yield
        except Exception as error:
            failures += 1
            cause = _one_line(error)
            tqdm.write(f"{case.name}: {cause}", file=sys.stderr)
            folder.record_failure(case, cause)

    def finish_writing() -> None:
        while writes:
            case, write = writes.popleft()
            with failing_alone(case):
                write.result()

    writes: collections.deque[tuple[Case, Future]] = collections.deque()
    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        reads = collections.deque(reader.submit(read, case) for case in cases[:1])
        progress = tqdm(
            cases, total=skipped + len(cases), initial=skipped, unit="case", disable=None
        )
        for position, case in enumerate(progress):
            reading = reads.popleft()
            reads.extend(reader.submit(read, each) for each in cases[position + 1 : position + 2])
            model = None if reading.exception() else load_model()
            with failing_alone(case):
                signature, content = reading.result()
                assert model is not None
                result = model(content)
                finish_writing()
                writes.append((case, writer.submit(folder.write, case, signature, result)))
        finish_writing()
    return failures


def _one_line(error: Exception) -> str:
    text = str(error) if isinstance(error, CardioError) else f"{type(error).__name__}: {error}"
    return case_names.printable(" ".join(text.split()))


class _ResultFolder:
    """An output folder, which any number of processes may share."""

    def __init__(self, path: Path, job: Job) -> None:
        self._path = path.resolve()
        self._job = job
        self._version = [FORMAT_VERSION, job.result_version]
        self._index_path = self._path / _STATE_FOLDER / "index.json"
        self._lock = filelock.FileLock(self._index_path.with_name("lock"))

    def claim(self, paths: Sequence[Path]) -> list[Case]:
        """Gives each distinct path a name that stays its own in this folder."""
        try:
            self._index_path.parent.mkdir(parents=True, exist_ok=True)
            with self._lock:
                cases, names = case_names.assign(paths, self._path, self._read_names())
                self._protect_inputs(cases)
                index = {"format": FORMAT_VERSION, "command": self._job.command, "names": names}
                files.write_json(self._index_path, index)
        except OSError as error:
            raise CardioError(
                f"Can't write to {self._path} ({error.strerror}); choose another --output_dir."
            ) from error
        return cases

    def signature(self, case: Case) -> str:
        """Changes with the size or date of any of the input's files, without reading them."""
        source = case.source.resolve()
        members = sorted(source.rglob("*")) if source.is_dir() else [source]
        if self._path.is_relative_to(source):
            members = [path for path in members if not path.is_relative_to(self._path)]
        stats = ((path, path.stat()) for path in members if path.is_file())
        facts = [(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in stats]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    def is_finished(self, case: Case) -> bool:
        record = self._read_record(case.name)
        if record is None or record.error is not None or record.model != self._job.model:
            return False
        try:
            return record.signature == self.signature(case)
        except OSError:  # Reading the case will report it.
            return False

    def write(self, case: Case, signature: str, result: Any) -> None:
        """The record goes first and comes back last, so it never vouches for a mix of files."""
        self._clear(case)
        content = self._job.write(result, self._path / case.name)
        written = [
            file for file in self._job.case_files if (self._path / case.name / file).exists()
        ]
        self._write_record(case, signature=signature, files=written, result=content)

    def record_failure(self, case: Case, cause: str) -> None:
        self._clear(case)
        self._write_record(case, signature="", files=[], error=cause)

    def join(self) -> None:
        """Under the lock, so that the last shard to write the tables has seen every record."""
        with self._lock:
            names = sorted(self._read_names().values())
            self._job.join(lambda: filter(None, map(self._read_record, names)))

    def _protect_inputs(self, cases: Sequence[Case]) -> None:
        names = {case.name for case in cases}
        for case in cases:
            source = case.source.resolve()
            is_in_case_folder = source.parent.parent == self._path and source.parent.name in names
            if source == self._path or (is_in_case_folder and source.name in self._job.case_files):
                raise CardioError(
                    f"{case.path} is an input, but this run would write over it; "
                    "choose another --output_dir."
                )

    def _read_names(self) -> dict[str, str]:
        if not self._index_path.exists():
            return {}
        try:
            index = json.loads(self._index_path.read_bytes())
            is_ours = (index["format"], index["command"]) == (FORMAT_VERSION, self._job.command)
        except (ValueError, KeyError, TypeError):
            is_ours = False
        if not is_ours:
            raise CardioError(
                f"{self._path} holds results of another command or version, or its index is "
                "damaged; choose another --output_dir."
            )
        return index["names"]

    def _record_path(self, name: str) -> Path:
        return self._index_path.parent / "records" / f"{name}.json"

    def _read_record(self, name: str) -> Record | None:
        """None if the record is absent, damaged or of another version, or has lost a file."""
        try:
            content = json.loads(self._record_path(name).read_bytes())
            if content.pop("format") != self._version:
                return None
            record = Record(**content)
        except (OSError, ValueError, KeyError, TypeError):
            return None
        is_whole = all((self._path / name / file).exists() for file in record.files)
        return record if is_whole else None

    def _write_record(self, case: Case, **fields: Any) -> None:
        source = case_names.printable(case.source)
        record = Record(name=case.name, source=source, model=self._job.model, **fields)
        content = {"format": self._version, **vars(record)}
        files.write_text(self._record_path(case.name), json.dumps(content))

    def _clear(self, case: Case) -> None:
        """Removes only what the job wrote: users keep their own files beside it."""
        self._record_path(case.name).unlink(missing_ok=True)
        for file in self._job.case_files:
            with contextlib.suppress(OSError):
                (self._path / case.name / file).unlink()
        with contextlib.suppress(OSError):
            (self._path / case.name).rmdir()
