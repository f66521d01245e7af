"""A case's folder, as `segment` or `measure` wrote it and as the user has corrected it since."""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_cardio.core import files, own_files
from tf_cardio.core.errors import CardioError, Flag
from tf_cardio.imaging.labels import RV_CAVITY
from tf_cardio.imaging.metrics import dice
from tf_cardio.imaging.volume import Volume
from tf_cardio.imaging.voxel_grid import VoxelGrid, with_frames
from tf_cardio.io import label_stack, nifti, walk
from tf_cardio.io.output_names import DICOM_SEG_FOLDER, LABELS_FILE, RESULT_FILE, SCAN_FILE
from tf_cardio.io.scan import read_scan
from tf_cardio.io.subject import Subject, identify
from tf_cardio.measuring.measure_stack import measure_stack
from tf_cardio.measuring.result import Provenance, Segmentation, checksum, stored_flags
from tf_cardio.pipelines.cohort import runner, upgrade
from tf_cardio.pipelines.cohort.output_folder import CohortFolder
from tf_cardio.pipelines.cohort.tables import flags_of
from tf_cardio.report import case_figures

# Raise this when a case's stored result, or the way it is measured, changes.
RESULT_VERSION = 3

_REVISED_FILES = (LABELS_FILE, RESULT_FILE, *case_figures.FILES, f"{DICOM_SEG_FOLDER}/*")
CASE_FILES = (*_REVISED_FILES, SCAN_FILE)
COMMANDS = ("segment", "measure")
_SCAN_CHANGED = "scan_changed"
_INTERVAL = ("lv_ef_low_percent", "lv_ef_high_percent")
# How well two models' labels of one scan agree, at the least.
_SAME_SIZE, _SAME_PLACE_DICE = 0.12, 0.7


class CaseFolder:
    """The folder as it is now. It may be empty or absent.

    A folder has a second label file only where the scan changed under a correction. The digests of
    such corrections are stored as `outdated`, until the user changes one or deletes the other.

    Attributes:
        stored: The last result, as `Segmentation.to_json` gave it; None if there is none.
        labels_file: The labels that count; None if there are none.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._cohort = CohortFolder(folder.parent)
        self.record = self._cohort.read_record(folder.name)
        self.stored = self.record.result if self.record else self._read_result_file()
        paths = [path for path in sorted(folder.glob("segmentation*.nii.gz")) if path.is_file()]
        paths = [path for path in paths if own_files.usual_name(path.name) == LABELS_FILE]
        self._digests = {path: own_files.digest(path) for path in paths}
        self._users = [path for path in paths if self._is_users(path)]
        outdated = (self.stored or {}).get("outdated", ())
        current = [path for path in paths if self._digests[path] not in outdated] or paths
        self.labels_file = max(
            current, key=lambda path: (path in self._users, path.stat().st_mtime), default=None
        )
        self._outdated = [path for path in paths if path not in current]

    @property
    def is_corrected(self) -> bool:
        return self.labels_file in self._users

    @property
    def needs_revision(self) -> bool:
        """Whether the label files are no longer those that were last measured."""
        if self.stored is None:
            return False
        if "label_digests" not in self.stored:
            return self.is_corrected
        return set(self._digests.values()) != set(self.stored["label_digests"])

    def holds_correction_of(
        self, provenance: Provenance, is_input_unchanged: bool, label: Callable[[], Segmentation]
    ) -> bool:
        """Whether the user corrected labels of this very input. `label` labels it anew."""
        if not self.is_corrected or self.stored is None:
            return self.is_corrected
        if known := self.stored["provenance"].get("checksum"):
            return known == provenance.checksum
        if is_input_unchanged:
            return True
        # Version 0.1 kept nothing of the scan but its numbers, so the heart must look the same.
        new, before = label(), self.stored["provenance"].get("first_sizes", ())
        now = [frame.lv_volume_ml or frame.lv_area_cm2 or 0 for frame in new.measurements]
        if len(now) != len(before) or not np.allclose(now, before, 0, _SAME_SIZE * max(before)):
            return False
        return dice(self.read(provenance).stack.array > 0, new.stack.array > 0) > _SAME_PLACE_DICE

    def read(
        self, provenance: Provenance | None = None, scan: Volume | None = None
    ) -> Segmentation:
        """Measures the labels that count. By default `provenance` is the stored one."""
        if self.labels_file is None:
            raise CardioError(f"{self.folder} has no {LABELS_FILE}; run its scan again.")
        name, stored = str(self.labels_file), self.stored or {}
        provenance = provenance or Provenance.from_json(stored["provenance"])
        volume, header = nifti.read_with_grid(self.labels_file)
        volume, concerns = with_frames(volume), []
        if provenance.file_grid:
            volume = label_stack.aligned(volume, provenance.file_grid, name)
        if self.is_corrected:
            renumbered = label_stack.renumber(volume, name, is_ours=True)
            volume, concerns = renumbered.labels, renumbered.concerns
        if provenance.stack_grid:
            stack = label_stack.on_stack_grid(volume, provenance.stack_grid)
        else:
            stack = label_stack.as_stack(volume, name)
        if self.is_corrected:
            frames = volume.array if volume.array.shape[3] > 1 else volume.array[..., 0]
            image = nifti.to_image(volume.with_array(frames))
        else:
            image = label_stack.as_image(volume, header)

        # An editor can save a file anew without changing a voxel.
        known = stored.get("labels_checksum")
        is_as_stored = known == checksum(stack) if known else not self.is_corrected
        if scan is None and not is_as_stored:
            scan = self.find_scan(stack)
        finds_rv = "rv" in stored.get("label_values", ()) or bool((stack.array == RV_CAVITY).any())
        result = measure_stack(stack, image, provenance, finds_rv, name, scan=scan)
        if not (stored and is_as_stored):
            return dataclasses.replace(result.with_flags(concerns), is_edited=self.is_corrected)
        confidence = [frame["confidence"] for frame in stored["frames"]]
        flags = [flag for flag in stored_flags(stored) if flag.name != _SCAN_CHANGED]
        interval: dict[str, Any] = {end: (stored["function"] or {}).get(end) for end in _INTERVAL}
        return dataclasses.replace(
            result,
            function=result.function and dataclasses.replace(result.function, **interval),
            notes=stored_flags(stored, "notes"),
            flags=flags + [flag for flag in result.flags if flag.name not in stored["flags"]],
            confidence=None if None in confidence else np.array(confidence),
            is_edited=stored["edited"],
        )

    def load(self) -> Segmentation:
        """The result for another command, with what the tables would say of it."""
        if self.record and self.stored is None:
            raise CardioError(self.record.error_without_folders(self._cohort.path))
        result = self.read().with_flags(self._scan_changed(self._outdated))
        failed = flags_of(self.record)[-1:] if self.record and self.record.error else []
        return result.with_flags(failed)

    def write(
        self, result: Segmentation, scan: Volume | None, draft: Path, is_new: bool
    ) -> dict[str, Any]:
        """Fills `draft`, and returns what to store. A result `is_new` unless `read` gave it."""
        outdated = self._users if is_new else self._outdated
        digests = {self._digests[path] for path in self._users}
        if is_new or not self.is_corrected:
            nifti.save_nifti(draft / LABELS_FILE, result.labels)
            digests.add(own_files.digest(draft / LABELS_FILE))
        if result.assembled_scan is not None:
            nifti.save_nifti(draft / SCAN_FILE, result.assembled_scan)
        case_figures.write_figures(result, scan, draft)
        content = result.with_flags(self._scan_changed(outdated)).to_json() | {
            "label_digests": sorted(digests),
            "outdated": [self._digests[path] for path in outdated],
        }
        files.write_json(draft / RESULT_FILE, {"format": RESULT_VERSION, **content})
        return content

    def find_scan(self, stack: Volume) -> Volume | None:
        """The scan on the grid of `stack`, if it is in the folder, or one unchanged file."""
        known = (self.stored or {}).get("provenance", {}).get("checksum")
        grid = VoxelGrid.of(stack)
        paths = self.folder / SCAN_FILE, Path(self.record.source if self.record else "")
        for path in filter(Path.is_file, paths):
            with contextlib.suppress(CardioError):
                scan = read_scan(path).stack
                is_same = path.parent == self.folder or known in (None, checksum(scan))
                if is_same and grid.is_filled_by(scan) and scan.array.shape[3] == grid.shape[3]:
                    return grid.sample(scan)
        return None

    def _scan_changed(self, outdated: Sequence[Path]) -> list[Flag]:
        return [
            Flag(
                _SCAN_CHANGED,
                f"The input has changed since {path.name} was corrected. That file is kept, and "
                "these numbers are of the new labels beside it. Delete the one that you don't "
                "want, and run again.",
            )
            for path in outdated
        ]

    def _is_users(self, path: Path) -> bool:
        record_path = self._cohort.record_path(self.folder.name)
        is_old = self.record is not None and self.record.result_version == 1
        if is_old and not (self.folder / own_files.LEDGER).exists():
            # Of version 0.1, and only being read.
            return path.name not in upgrade.untouched_files(self.folder, record_path)
        return own_files.is_users(self.folder, path.name)

    def _read_result_file(self) -> dict[str, Any] | None:
        """For a case's folder that was copied by itself."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            content = json.loads((self.folder / RESULT_FILE).read_bytes())
            if content["format"] <= RESULT_VERSION and content["provenance"]:
                return content
        return None


def _revise(folder: Path, draft: Path) -> dict[str, Any]:
    saved = CaseFolder(folder)
    result = saved.read()
    return saved.write(result, saved.find_scan(result.stack), draft, is_new=False)


REVISION = runner.Revision(
    lambda folder: CaseFolder(folder).needs_revision, _revise, _REVISED_FILES
)


def saved_subjects(path: Path) -> list[Subject]:
    """An output folder's cases, failed ones too, or the one whose folder or labels are given."""
    path = path.parent if path.name == LABELS_FILE else path
    if walk.fault(path) or not path.is_dir():
        return []
    output = CohortFolder(path)
    if output.command in COMMANDS:
        return [_subject(path / record.name) for record in output.records(output.names())]
    return [_subject(path)] if is_saved(identify(path)) else []


def is_saved(folder: Path) -> bool:
    """Whether it stands for a case of `segment` or `measure`, which may have failed."""
    output = CohortFolder(folder.parent)
    if output.record_path(folder.name).is_file():
        return output.command in COMMANDS and bool(output.read_record(folder.name))
    return (folder / RESULT_FILE).is_file() and CaseFolder(folder).stored is not None


def _subject(folder: Path) -> Subject:
    source = identify(folder)
    facts = CohortFolder(source.parent).record_path(source.name), source / RESULT_FILE
    labels = sorted(path for path in source.glob("[!.]*.nii*") if path.name != SCAN_FILE)
    return Subject(
        folder, source, tuple(filter(Path.is_file, facts)), tuple(filter(Path.is_file, labels))
    )
