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
from tf_cardio.io import label_stack, nifti, view_files, walk
from tf_cardio.io.output_names import (
    DICOM_SEG_FOLDER,
    LABELS_FILE,
    RESULT_FILE,
    SCAN_FILE,
    VIEW_LABELS_FILE,
    VIEW_NAMES,
    VIEW_SCAN_FILE,
)
from tf_cardio.io.scan import read_scan
from tf_cardio.io.subject import Subject, identify
from tf_cardio.measuring.lone_view import measure_lone_view
from tf_cardio.measuring.measure_stack import measure_stack
from tf_cardio.measuring.result import Provenance, Segmentation, checksum, stored_flags
from tf_cardio.measuring.view import View
from tf_cardio.pipelines import study_views
from tf_cardio.pipelines.cohort import runner, upgrade
from tf_cardio.pipelines.cohort.output_folder import CohortFolder
from tf_cardio.pipelines.cohort.tables import flags_of
from tf_cardio.pipelines.label_files import LabelFiles
from tf_cardio.report import case_figures

# Raise this when a case's stored result, or the way it is measured, changes.
RESULT_VERSION = 4

_REVISED_FILES = (
    *(LABELS_FILE, RESULT_FILE, *case_figures.FILES, f"{DICOM_SEG_FOLDER}/*"),
    *(VIEW_LABELS_FILE.format("*"), VIEW_SCAN_FILE.format("*")),
)
CASE_FILES = (*_REVISED_FILES, SCAN_FILE)
COMMANDS = ("segment", "measure")
_SCAN_CHANGED = "scan_changed"
_INTERVAL = ("lv_ef_low_percent", "lv_ef_high_percent")
# How well two models' labels of one scan agree, at the least.
_SAME_SIZE, _SAME_PLACE_DICE = 0.12, 0.7


class CaseFolder:
    """The folder as it is now. It may be empty or absent.

    Attributes:
        stored: The last result, as `Segmentation.to_json` gave it; None if there is none.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._cohort = CohortFolder(folder.parent)
        self.record = self._cohort.read_record(folder.name)
        self.stored = self.record.result if self.record else self._read_result_file()
        outdated = (self.stored or {}).get("outdated", ())
        self._stack = LabelFiles(folder, LABELS_FILE, outdated, self._is_users)
        self._views = {
            name: LabelFiles(folder, VIEW_LABELS_FILE.format(name), outdated, self._is_users)
            for name in VIEW_NAMES
        }
        self._label_files = [self._stack, *self._views.values()]

    @property
    def needs_revision(self) -> bool:
        """Whether the label files are no longer those that were last measured."""
        if self.stored is None:
            return False
        if "label_digests" not in self.stored:
            return self._stack.is_corrected
        digests = {digest for each in self._label_files for digest in each.digests.values()}
        return digests != set(self.stored["label_digests"])

    def renew(
        self,
        turn: runner.Turn,
        provenance: Provenance,
        scan: Volume | None,
        label: Callable[[], Segmentation],
        has_views: bool,
    ) -> tuple[Segmentation, dict[str, Any]]:
        """Fills the turn's draft, and returns the result and what to store.

        Args:
            label: Labels the input. The user's corrections of this very input take precedence.
        """
        is_corrected = self._holds_correction_of(provenance, turn.is_input_unchanged, label)
        stored = self._provenance() if self.stored else Provenance("")
        provenance, views = dataclasses.replace(provenance, lone_view=stored.lone_view), {}
        if has_views or not is_corrected:
            provenance, views = label().provenance, label().all_views
        result = self._read_stack(provenance, scan) if is_corrected else label()
        kept = [self._stack] * is_corrected
        for name, each in self._views.items():
            origins = (one.views[name] for one in (stored, provenance) if name in one.views)
            if each.is_corrected and len({origin.checksum for origin in origins}) < 2:
                own = self._read_view(name, provenance, None)
                new = views.get(name, own)
                views[name] = dataclasses.replace(new, labels=own.labels, is_edited=True)
                kept.append(each)
        if kept:
            result = study_views.with_views(result, views)
        return result, self._write(result, scan, turn.draft, kept)

    def revise(self, draft: Path) -> dict[str, Any]:
        """Measures the folder's labels as they are now, fills `draft` and returns what to store."""
        result = self.read()
        for name in result.provenance.views.keys() - result.all_views.keys():
            raise self._lacks(self._views[name])
        return self._write(result, self.find_scan(result.stack), draft, self._label_files)

    def read(self) -> Segmentation:
        """Measures the labels that count."""
        result = self._read_stack(None, None)
        views = {
            name: self._read_view(name, result.provenance, self._find_view_scan(name))
            for name, each in self._views.items()
            if each.path
        }
        return study_views.with_views(result, views)

    def _holds_correction_of(
        self, provenance: Provenance, is_input_unchanged: bool, label: Callable[[], Segmentation]
    ) -> bool:
        """Whether the user corrected labels of this very input. `label` labels it anew."""
        if not self._stack.is_corrected or self.stored is None:
            return self._stack.is_corrected
        if known := self.stored["provenance"].get("checksum"):
            return known == provenance.checksum
        if is_input_unchanged:
            return True
        # Version 0.1 kept nothing of the scan but its numbers, so the heart must look the same.
        new, before = label(), self.stored["provenance"].get("first_sizes", ())
        now = [frame.lv_volume_ml or frame.lv_area_cm2 or 0 for frame in new.measurements]
        if len(now) != len(before) or not np.allclose(now, before, 0, _SAME_SIZE * max(before)):
            return False
        corrected = self._read_stack(provenance, None).stack
        return dice(corrected.array > 0, new.stack.array > 0) > _SAME_PLACE_DICE

    def _read_stack(self, provenance: Provenance | None, scan: Volume | None) -> Segmentation:
        """Without its views. By default `provenance` is the stored one."""
        path, is_corrected = self._stack.path, self._stack.is_corrected
        if path is None:
            raise self._lacks(self._stack)
        name, stored, provenance = str(path), self.stored or {}, provenance or self._provenance()
        volume, header = nifti.read_with_grid(path)
        volume, concerns = with_frames(volume), []
        if provenance.file_grid:
            volume = label_stack.aligned(volume, provenance.file_grid, name)
        if provenance.lone_view:
            volume = view_files.in_own_values(volume, name)
        elif is_corrected:
            renumbered = label_stack.renumber(volume, name, is_ours=True)
            volume, concerns = renumbered.labels, renumbered.concerns
        if provenance.stack_grid:
            stack = label_stack.on_stack_grid(volume, provenance.stack_grid)
        else:
            stack = label_stack.as_stack(volume, name)
        if is_corrected:
            frames = volume.array if volume.array.shape[3] > 1 else volume.array[..., 0]
            image = nifti.to_image(volume.with_array(frames))
        else:
            image = label_stack.as_image(volume, header)

        # An editor can save a file anew without changing a voxel.
        known = stored.get("labels_checksum")
        is_as_stored = known == checksum(stack) if known else not is_corrected
        was_edited = stored.get("edited_stack", stored.get("edited", False))
        if provenance.lone_view:
            result = measure_lone_view(stack, image, provenance, name)
            return dataclasses.replace(
                result, is_edited=was_edited if is_as_stored else is_corrected
            )
        if scan is None and not is_as_stored:
            scan = self.find_scan(stack)
        finds_rv = "rv" in stored.get("label_values", ()) or bool((stack.array == RV_CAVITY).any())
        result = measure_stack(stack, image, provenance, finds_rv, name, scan=scan)
        if not (stored and is_as_stored):
            return dataclasses.replace(result.with_flags(concerns), is_edited=is_corrected)
        confidence = [frame["confidence"] for frame in stored["frames"]]
        flags = [flag for flag in stored_flags(stored) if flag.name != _SCAN_CHANGED]
        interval: dict[str, Any] = {end: (stored["function"] or {}).get(end) for end in _INTERVAL}
        return dataclasses.replace(
            result,
            function=result.function and dataclasses.replace(result.function, **interval),
            notes=stored_flags(stored, "notes"),
            flags=flags + [flag for flag in result.flags if flag.name not in stored["flags"]],
            confidence=None if None in confidence else np.array(confidence),
            is_edited=was_edited,
        )

    def _read_view(self, name: str, provenance: Provenance, scan: Volume | None) -> View:
        each, origin = self._views[name], provenance.views.get(name)
        assert each.path is not None
        labels, title = nifti.read_with_grid(each.path)[0], str(each.path)
        if origin:
            labels = label_stack.aligned(labels, origin.grid, title)
        labels = view_files.in_own_values(view_files.as_view(labels, title), title)
        scan = scan if scan and scan.array.shape == labels.array.shape else None
        is_edited = each.is_corrected or name in (self.stored or {}).get("edited_views", ())
        return View(name, labels, origin.frame_interval_ms if origin else None, scan, is_edited)

    def _find_view_scan(self, name: str) -> Volume | None:
        with contextlib.suppress(CardioError):
            return with_frames(nifti.read_with_grid(self.folder / VIEW_SCAN_FILE.format(name))[0])
        return None

    def load(self) -> Segmentation:
        """The result for another command, with what the tables would say of it."""
        if self.record and self.stored is None:
            raise CardioError(self.record.error_without_folders(self._cohort.path))
        outdated = [path for each in self._label_files for path in each.outdated]
        result = self.read().with_flags(self._scan_changed(outdated))
        failed = flags_of(self.record)[-1:] if self.record and self.record.error else []
        return result.with_flags(failed)

    def _write(
        self, result: Segmentation, scan: Volume | None, draft: Path, kept: Sequence[LabelFiles]
    ) -> dict[str, Any]:
        """The labels of `kept` were read from the folder, and the others are new."""
        digests, outdated = self._stack.write(result.labels, draft, self._stack not in kept)
        for name, view in ({} if result.is_lone_view else result.all_views).items():
            each = self._views[name]
            more, older = each.write(view.image, draft, each not in kept)
            digests, outdated = digests | more, outdated | older
            if view.scan is not None:
                image = view.as_image(view.scan.array)
                nifti.save_nifti(draft / VIEW_SCAN_FILE.format(name), image)
        case_figures.write_figures(result, scan, draft)
        content = result.with_flags(self._scan_changed(list(outdated))).to_json() | {
            "label_digests": sorted(digests),
            "outdated": list(outdated.values()),
        }
        files.write_json(draft / RESULT_FILE, {"format": RESULT_VERSION, **content})
        return content

    def _provenance(self) -> Provenance:
        return Provenance.from_json((self.stored or {})["provenance"])

    def _lacks(self, each: LabelFiles) -> CardioError:
        return CardioError(f"{self.folder} has no {each.name}; run its scan again.")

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

    def _is_users(self, name: str) -> bool:
        record_path = self._cohort.record_path(self.folder.name)
        is_old = self.record is not None and self.record.result_version == 1
        if is_old and not (self.folder / own_files.LEDGER).exists():
            # Of version 0.1, and only being read.
            return name not in upgrade.untouched_files(self.folder, record_path)
        return own_files.is_users(self.folder, name)

    def _read_result_file(self) -> dict[str, Any] | None:
        """For a case's folder that was copied by itself."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            content = json.loads((self.folder / RESULT_FILE).read_bytes())
            if content["format"] <= RESULT_VERSION and content["provenance"]:
                return content
        return None


REVISION = runner.Revision(
    lambda folder: CaseFolder(folder).needs_revision,
    lambda folder, draft: CaseFolder(folder).revise(draft),
    _REVISED_FILES,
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
    facts = [CohortFolder(source.parent).record_path(source.name), source / RESULT_FILE]
    facts += sorted(source.glob(VIEW_LABELS_FILE.format("*").replace(".nii", "*.nii")))
    labels = sorted(path for path in source.glob("[!.]*.nii*") if path.name != SCAN_FILE)
    return Subject(
        folder, source, tuple(filter(Path.is_file, facts)), tuple(filter(Path.is_file, labels))
    )
