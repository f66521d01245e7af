"""Many cases into one folder: shards, reruns, failures and progress."""

import contextlib
import dataclasses
import fnmatch
import os
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tqdm import tqdm

import tf_cardio
from tf_cardio.core import own_files
from tf_cardio.core.errors import CardioError
from tf_cardio.core.progress import say
from tf_cardio.io.subject import Subject, identify
from tf_cardio.pipelines.cohort import case_names, output_folder
from tf_cardio.pipelines.cohort.output_folder import CaseRecord, CohortFolder

# One can be read and one written while a third is in the model.
CASES_AT_ONCE = 3


@dataclasses.dataclass(frozen=True)
class Turn:
    """One case, as a job gets it.

    Attributes:
        folder: The case's folder, with what earlier runs and the user left there.
        draft: The empty folder to write to. Its files replace the old ones once all are whole.
        is_input_unchanged: Whether the input's sizes and dates are those of the last result.
        model: Lends the model, to one case at a time. It is loaded when first asked for.
    """

    subject: Subject
    folder: Path
    draft: Path
    is_input_unchanged: bool
    model: Callable[[], contextlib.AbstractContextManager[Any]]


@dataclasses.dataclass(frozen=True)
class Revision:
    """How a command measures a user's correction without the input.

    Attributes:
        is_needed: Whether the user has changed a case's folder since its record was made.
        write: From the case's folder to a draft. Returns the JSON content for the tables.
        files: Patterns of the case's files that it replaces, or makes out of date.
    """

    is_needed: Callable[[Path], bool]
    write: Callable[[Path, Path], dict[str, Any]]
    files: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Job:
    """What a command does with each case.

    Attributes:
        command: One folder holds the results of one command.
        result_version: Of what `process` returns. Older results stay until they are done again.
        model: A fingerprint of the model.
        case_files: Patterns of all that `process` may write. Those that it doesn't are removed.
        load_model: Called once, and only if a case needs it. Its errors end the run.
        process: Takes a case from its input to its files. Returns the JSON content for `join`.
        join: Writes the cohort's tables. Each call of its argument streams the folder's records.
        settings: Any that change what is read.
        model_name: What the report calls the model.
        required: Keys without which a stored result is done again.
    """

    command: str
    result_version: int
    model: str
    case_files: tuple[str, ...]
    load_model: Callable[[], Any]
    process: Callable[[Turn], dict[str, Any]]
    join: Callable[[Path, Callable[[], Iterator[CaseRecord]]], None]
    settings: str = ""
    revision: Revision | None = None
    model_name: str = ""
    required: Sequence[str] = ()


def run_cohort(
    job: Job, subjects: Sequence[Subject], output_dir: Path, shard: tuple[int, int] = (0, 1)
) -> int:
    """Runs one shard (index from 0, count) of the cases, and returns how many of them failed.

    Cases of earlier runs that the user has corrected since are measured again as well.
    """
    index, count = shard
    if not 0 <= index < count:
        raise CardioError(f"Shard {index}/{count} does not exist; INDEX runs from 0 to COUNT - 1.")
    folder = CohortFolder(output_dir)
    # Every shard names the whole cohort, so that names don't depend on which one starts first.
    cases = folder.claim(subjects, job.command)
    run = _Run(job, folder)
    given = dict(list(cases.items())[index::count])
    pending = [name for name, subject in given.items() if not run.is_finished(name, subject)]
    up_to_date = len(given) - len(pending)
    others = sorted(folder.names() - cases.keys())
    pending += [
        name
        for name in others
        if zlib.crc32(name.encode()) % count == index and run.needs_revision(name)
    ]
    pool = ThreadPoolExecutor(CASES_AT_ONCE)
    try:
        outcomes = pool.map(lambda name: run.attempt(name, given.get(name)), pending)
        total = up_to_date + len(pending)
        done = sum(tqdm(outcomes, total=total, initial=up_to_date, unit="case", disable=None))
    except _ModelError as error:
        raise error.args[0] from None
    finally:
        pool.shutdown(cancel_futures=True)
        # Under the lock, so that the last shard to write the tables has seen every record.
        with folder.lock:
            names = folder.names()
            job.join(folder.path, lambda: folder.records(names))
    print(
        f"{done} done, {up_to_date} up to date, {len(pending) - done} failed. "
        f"Results are in {case_names.printable(output_dir)}"
    )
    return len(pending) - done


class _ModelError(Exception):
    """Carries a fault of the whole run past the handling of one case's."""


class _Run:
    def __init__(self, job: Job, folder: CohortFolder) -> None:
        self._job, self._folder = job, folder
        self._models: list[Any] = []
        self._model_lock = threading.Lock()

    def is_finished(self, name: str, subject: Subject) -> bool:
        job, record = self._job, self._folder.read_record(name)
        if record is None or record.error is not None or subject.error:
            return False
        try:
            return (
                (record.model, record.result_version) == (job.model, job.result_version)
                and record.signature == output_folder.signature(subject) + job.settings
                and all(key in (record.result or ()) for key in job.required)
                and all((self._folder.path / name / file).exists() for file in record.files)
                and not self.needs_revision(name)
            )
        except OSError:  # Reading the case will report it.
            return False

    def needs_revision(self, name: str) -> bool:
        try:
            revision = self._job.revision
            return revision is not None and revision.is_needed(self._folder.path / name)
        except OSError:  # Revising it will report it.
            return True

    def attempt(self, name: str, subject: Subject | None) -> bool:
        """Processes a case or, without its subject, revises it. Returns whether that worked."""
        try:
            self._process(name, subject) if subject else self._revise(name)
        except _ModelError:
            raise
        except Exception as error:
            if subject and self.needs_revision(name):
                # A correction counts even while its input is out of reach.
                with contextlib.suppress(Exception):
                    self._revise(name)
            self._record_failure(name, subject, _one_line(error))
            return False
        return True

    def _process(self, name: str, subject: Subject) -> None:
        if subject.error:
            raise CardioError(subject.error)
        job, folder = self._job, self._folder.path / name
        # Signed first, so that an input which changes meanwhile is done again.
        signature = output_folder.signature(subject) + job.settings
        contents = output_folder.contents(subject)
        earlier = self._folder.read_record(name)
        is_unchanged = earlier is not None and earlier.signature == signature
        with own_files.writing(folder, stale=job.case_files) as draft:
            result = job.process(Turn(subject, folder, draft.path, is_unchanged, self._model))
        self._folder.write_record(
            CaseRecord(
                name,
                _shown_source(subject),
                signature,
                contents,
                job.model,
                sorted(draft.placed.values()),
                job.result_version,
                result,
                model_name=case_names.printable(job.model_name),
                version=tf_cardio.__version__,
            )
        )

    def _revise(self, name: str) -> None:
        folder, record = self._folder.path / name, self._folder.read_record(name)
        record, revision = record or CaseRecord(name, ""), self._job.revision
        assert revision is not None
        with own_files.writing(folder, stale=revision.files) as draft:
            result = revision.write(folder, draft.path)
        kept = [
            file
            for file in record.files
            if not any(fnmatch.fnmatchcase(own_files.usual_name(file), p) for p in revision.files)
        ]
        self._folder.write_record(
            dataclasses.replace(
                record,
                files=sorted([*kept, *draft.placed.values()]),
                result=result,
                version=tf_cardio.__version__,
                error=None if record.is_revision_error else record.error,
            )
        )

    def _record_failure(self, name: str, subject: Subject | None, cause: str) -> None:
        # While TensorFlow starts, stderr is closed.
        with self._model_lock:
            say(f"{name}: {cause}")
        source = _shown_source(subject) if subject else ""
        record = self._folder.read_record(name) or CaseRecord(name, source)
        given = case_names.printable(subject.path) if subject else ""
        # On a full disk the old record stays, and the next run tries again all the same.
        with contextlib.suppress(OSError):
            self._folder.write_record(
                dataclasses.replace(
                    record, error=cause, is_revision_error=subject is None, given_path=given
                )
            )

    @contextlib.contextmanager
    def _model(self) -> Iterator[Any]:
        with self._model_lock:
            try:
                self._models = self._models or [self._job.load_model()]
            except Exception as error:
                raise _ModelError(error) from error
            yield self._models[0]


def _shown_source(subject: Subject) -> str:
    """A `source` that is no real path would mean nothing to a reader."""
    is_real = os.path.lexists(subject.source)
    return case_names.printable(subject.source if is_real else identify(subject.path))


def _one_line(error: Exception) -> str:
    text = str(error) if isinstance(error, CardioError) else f"{type(error).__name__}: {error}"
    return case_names.printable(" ".join(text.split()))
