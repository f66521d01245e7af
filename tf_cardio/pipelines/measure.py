"""`measure`: from anyone's label maps to the results of `segment`, as a call and as the command."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from tf_cardio.core.errors import CardioError
from tf_cardio.datasets.folders import parse_label_values
from tf_cardio.imaging.labels import LEFT_ATRIUM, RV_CAVITY
from tf_cardio.imaging.volume import Volume
from tf_cardio.imaging.voxel_grid import VoxelGrid
from tf_cardio.io import discovery, label_stack, nifti, nifti_parts, nifti_subjects, view_files
from tf_cardio.io.scan import Scan, read_scan
from tf_cardio.io.sidecar import Sidecar, read_sidecar
from tf_cardio.io.subject import Subject, extent
from tf_cardio.measuring import lone_view
from tf_cardio.measuring.measure_stack import measure_stack
from tf_cardio.measuring.result import Provenance, Segmentation, checksum
from tf_cardio.measuring.view import View
from tf_cardio.models.long_axis import naming
from tf_cardio.pipelines import case_folder, study_views
from tf_cardio.pipelines.case_folder import CaseFolder
from tf_cardio.pipelines.cohort import in_memory, runner
from tf_cardio.pipelines.cohort.output_folder import CohortFolder
from tf_cardio.pipelines.segment import segment_job

LabelSource = nifti.Source | Segmentation


def measure(
    source: LabelSource | in_memory.SourceList, label_values: Mapping[str, int] | None = None
) -> Segmentation | list[Segmentation]:
    """Measures label maps as `segment` measures its own, and writes nothing.

    Args:
        source: A NIfTI file, a nibabel image, a folder of one heart's phases, or a result of
            `segment`, in memory or on disk. A list, or a folder of several hearts, gives a list.
        label_values: Such as {"lv": 3, "wall": 2, "rv": 1}. By default the anatomy tells them.

    Raises:
        CardioError: If the labels can't be read, are ambiguous or show no heart.
    """
    meanings = meanings_of(label_values)
    return in_memory.results(lambda one: measure_source(one, meanings)[0], source, find_label_maps)


def measure_cohort(
    paths: Sequence[Path],
    output_dir: Path,
    shard: tuple[int, int] = (0, 1),
    label_values: Sequence[str] = (),
) -> int:
    """Measures one shard (index from 0, count) of the cases in `paths`. Returns how many failed."""
    meanings = parse_label_values(label_values)
    job = dataclasses.replace(
        segment_job(lambda: None, ""),
        command="measure",
        process=functools.partial(_measure_case, meanings=meanings),
        settings=repr(sorted(meanings.items())),
    )
    output = CohortFolder(output_dir)
    if output.command == "segment" and all(CohortFolder(p).path == output.path for p in paths):
        # With no case given, a run measures the folder's corrections and writes its tables.
        job, paths = dataclasses.replace(job, command="segment"), []
    subjects = [
        subject
        for subject in find_label_maps(paths, [output_dir])
        if not (subject.source.parent == output.path and case_folder.is_saved(subject.source))
    ]
    return runner.run_cohort(job, subjects, output_dir, shard)


def _measure_case(turn: runner.Turn, meanings: Mapping[int, int]) -> dict[str, Any]:
    result, scan = measure_source(turn.subject, meanings)
    # Here the labels are the input, also where they came with the checksum of a scan.
    provenance = dataclasses.replace(result.provenance, checksum=checksum(result.stack))
    if not result.is_lone_view:
        provenance = study_views.with_origins(provenance, result.all_views, (), is_of_scans=False)
    result = dataclasses.replace(result, provenance=provenance)
    return CaseFolder(turn.folder).renew(turn, provenance, scan, lambda: result, True)[1]


def meanings_of(label_values: Mapping[str, int] | None) -> dict[int, int]:
    return parse_label_values([f"{name}={value}" for name, value in (label_values or {}).items()])


def find_label_maps(paths: Iterable[str | os.PathLike], skip: Sequence[Path] = ()) -> list[Subject]:
    """Also the failed cases of an output folder."""
    # The folder that is being written to may hold the inputs as well.
    own = {CohortFolder(folder).path for folder in skip}
    saved = {
        path: [] if CohortFolder(path).path in own else case_folder.saved_subjects(path)
        for path in map(Path, paths)
    }
    found = discovery.find_label_maps([path for path in saved if not saved[path]], skip)
    subjects = [subject for each in saved.values() for subject in each]
    for subject in found:
        # An output folder may also lie deeper in a given one.
        deeper = case_folder.saved_subjects(subject.labels[0]) if subject.labels else []
        subjects.append(deeper[0] if deeper else subject)
    return subjects


def measure_source(
    source: Subject | LabelSource, meanings: Mapping[int, int]
) -> tuple[Segmentation, Volume | None]:
    """The result, and the scan on the grid of its stack if there is one."""
    if isinstance(source, Segmentation):
        return source, None
    if isinstance(source, Subject) and case_folder.is_saved(source.source):
        saved = CaseFolder(source.source)
        result = saved.load()
        return result, saved.find_scan(result.stack)

    name = nifti.source_name(source)
    stored, header = _read_labels(source)
    if labels := _as_lone_view(source, stored, name, meanings):
        return _measure_lone_view(source, labels, header, name)
    renumbered = label_stack.renumber(stored, name, meanings)
    stack = label_stack.as_stack(renumbered.labels, name)
    scan = whole_scan = None
    if (found := _scan_beside(source, stack)) is None:
        provenance = Provenance("", _frame_interval_ms(source, header))
    elif VoxelGrid.of(found.stack).is_filled_by(stack):
        scan = whole_scan = found.stack
        provenance = Provenance.of_scan(found)
        stack = VoxelGrid.of(scan).sample(stack)
    else:
        scan = VoxelGrid.of(stack).sample(found.stack)
        provenance = Provenance(
            "", found.frame_interval_ms, heart_rate_bpm=found.heart_rate_bpm, bsa_m2=found.bsa_m2
        )
    provenance = dataclasses.replace(
        provenance,
        description=(
            f"Labels: {extent(*stack.array.shape[2:])}, {'with' if found else 'without'} a scan; "
            f"{renumbered.description}"
        ),
        concerns=[*provenance.concerns, *renumbered.concerns],
        file_grid=VoxelGrid.of(stored),
        stack_grid=VoxelGrid.of(stack),
    )
    image = label_stack.as_image(renumbered.labels, header)
    finds_rv = bool(np.any(stack.array == RV_CAVITY))
    result = measure_stack(stack, image, provenance, finds_rv, name, scan=whole_scan)
    if not isinstance(source, Subject) or not source.views:
        return result, scan
    views, lines = study_views.read_labels(source.views, stack, meanings)
    provenance = study_views.with_origins(provenance, views, lines, is_of_scans=False)
    return study_views.with_views(dataclasses.replace(result, provenance=provenance), views), scan


def _as_lone_view(
    source: Subject | nifti.Source, stored: Volume, name: str, meanings: Mapping[int, int]
) -> Volume | None:
    """Renumbered (x, y, 1, frames), if the labels are of one long-axis view."""
    is_named = isinstance(source, Subject) and nifti_subjects.is_long_axis(source.labels[0])
    if is_named or min(stored.array.shape[:3]) == 1:
        with contextlib.suppress(CardioError):
            labels = view_files.renumber(view_files.as_view(stored, name), name, meanings)
            # A basal short-axis slice may be open and oval too, but has no atrium.
            if (is_named or LEFT_ATRIUM in labels.array) and lone_view.shows_long_axis(labels):
                return labels
    if isinstance(source, Subject) and source.is_view:
        raise CardioError(
            f"{name} is named as a long-axis view, but is not one slice with an LV that opens at "
            "its valve; check its labels, or add the short-axis ones."
        )
    return None


def _measure_lone_view(
    source: Subject | nifti.Source, labels: Volume, header: nib.Nifti1Header, name: str
) -> tuple[Segmentation, Volume | None]:
    kind = naming.name_from_labels(labels) or lone_view.UNKNOWN_KIND
    view = View(kind, labels, _frame_interval_ms(source, header))
    found, grid = _scan_beside(source, labels), VoxelGrid.of(labels)
    provenance = Provenance(
        f"Labels: {extent(1, view.frame_count)}, {'with' if found else 'without'} a scan",
        view.frame_interval_ms,
        file_grid=grid,
        stack_grid=grid,
        lone_view=kind,
    )
    result = lone_view.measure_lone_view(labels, view.image, provenance, name)
    return result, grid.sample(found.stack) if found else None


def _read_labels(source: Subject | nifti.Source) -> tuple[Volume, nib.Nifti1Header]:
    if not isinstance(source, Subject):
        return nifti.read_with_grid(source)
    if source.error:
        raise CardioError(source.error)
    return nifti_parts.read_phases(source.labels)


def _frame_interval_ms(source: Subject | nifti.Source, header: nib.Nifti1Header) -> float | None:
    """A label map keeps the header of its scan, and with it a converter's false interval."""
    sidecar = Sidecar({})
    if isinstance(source, Subject):
        sidecar = read_sidecar(nifti.open_image(source.labels[0]), source.labels[0])
    return sidecar.frame_interval_ms(header)


def _scan_beside(source: Subject | nifti.Source, stack: Volume) -> Scan | None:
    """The numbers don't need it, so one that is unreadable or has other frames is left out."""
    if isinstance(source, Subject) and source.files:
        with contextlib.suppress(CardioError):
            scan = read_scan(dataclasses.replace(source, labels=()))
            return scan if scan.stack.array.shape[3] == stack.array.shape[3] else None
    return None
