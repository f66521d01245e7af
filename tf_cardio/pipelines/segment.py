"""`segment`: from scans to labels, measurements and flags, as a Python call and as the command."""

import contextlib
import dataclasses
import functools
import hashlib
import importlib.util
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_cardio.core import storage
from tf_cardio.core.errors import CardioError
from tf_cardio.core.progress import say
from tf_cardio.experiments.folders import fingerprint, load_long_axis, load_segmenter
from tf_cardio.io import discovery, nifti, view_files
from tf_cardio.io.output_names import DICOM_SEG_FOLDER, SCAN_FILE
from tf_cardio.io.scan import Scan, read_scan
from tf_cardio.io.subject import Subject
from tf_cardio.measuring.result import Provenance, Segmentation
from tf_cardio.models.long_axis.interface import ViewLabeller
from tf_cardio.pipelines import case_folder, labelling, segment_tables
from tf_cardio.pipelines.case_folder import CaseFolder
from tf_cardio.pipelines.cohort import in_memory, runner

_SHIPPED, _SHIPPED_LONG_AXIS = "shipped/segmenter", "shipped/long_axis"


def segment_scan(
    source: Subject | nifti.Source,
    models: labelling.Models,
    series: Sequence[int] = (),
    turn: runner.Turn | None = None,
    dicom_seg: bool = False,
) -> tuple[Segmentation, dict[str, Any]]:
    """A scan's whole way. In a cohort's `turn` it is written too, and gives what to store."""
    # Read, and orient: one stack, from base to apex, however it was stored.
    scan = read_scan(source, series)
    provenance, name = Provenance.of_scan(scan), "the scan" if turn else nifti.source_name(source)
    assembled = scan.assembled_image() if scan.is_assembled else None

    # Label the stack and its long-axis views, and measure them.
    by_model = functools.cache(lambda: labelling.label_scan(scan, provenance, models, name))
    if turn is None:
        return dataclasses.replace(by_model(), assembled_scan=assembled), {}

    # Write. A user's correction of this scan's labels takes the model's place.
    folder = CaseFolder(turn.folder)
    result, content = folder.renew(turn, provenance, scan.stack, by_model, bool(scan.views))
    if assembled is not None:
        nifti.save_nifti(turn.draft / SCAN_FILE, assembled)
    if dicom_seg:
        content["dicom_seg"] = _write_dicom_seg(result, scan, turn)
    return result, content


def segment(
    source: nifti.Source | in_memory.SourceList,
    model_dir: str | os.PathLike | None = None,
    series: Sequence[int] = (),
    long_axis_dir: str | os.PathLike | None = None,
) -> Segmentation | list[Segmentation]:
    """Segments and measures a scan with its long-axis views, and writes nothing.

    Args:
        source: A NIfTI file, a nibabel image, or a folder of DICOM or NIfTI files. A list, or a
            folder of several patients, gives a list.
        model_dir: A trained DNLS model; by default the shipped weights.
        series: The numbers of the series to use; by default they are told from the geometry.
        long_axis_dir: A trained long-axis model; by default the shipped one.

    Raises:
        CardioError: If a scan can't be read or shows no heart.
    """
    models = labelling.Models(
        lambda: contextlib.nullcontext(load_segmenter(model_dir)),
        lambda: load_long_axis(long_axis_dir),
    )
    return in_memory.results(
        lambda one: segment_scan(one, models, series)[0], source, discovery.find_scans
    )


def segment_cohort(
    paths: Sequence[Path],
    output_dir: Path,
    model_dir: storage.Place | None = None,
    shard: tuple[int, int] = (0, 1),
    series: Sequence[int] = (),
    dicom_seg: bool = False,
    long_axis_dir: storage.Place | None = None,
) -> int:
    """Segments one shard (index from 0, count) of the cases in `paths`. Returns how many failed."""
    if dicom_seg and not importlib.util.find_spec("highdicom"):
        raise CardioError("--dicom_seg needs highdicom; run `pip install highdicom`.")
    load = functools.partial(load_segmenter, model_dir)
    load_view_model = functools.partial(load_long_axis, long_axis_dir)
    models = {_SHIPPED: model_dir, _SHIPPED_LONG_AXIS: long_axis_dir}
    both = "".join(fingerprint(folder, shipped) for shipped, folder in models.items())
    job = dataclasses.replace(
        segment_job(
            load, hashlib.sha256(both.encode()).hexdigest(), series, dicom_seg, load_view_model
        ),
        model_name=" and ".join(folder.name if folder else name for name, folder in models.items()),
    )
    return runner.run_cohort(job, discovery.find_scans(paths, [output_dir]), output_dir, shard)


def segment_job(
    load_model: Callable[[], Any],
    model: str,
    series: Sequence[int] = (),
    dicom_seg: bool = False,
    load_view_model: Callable[[], ViewLabeller] = lambda: load_long_axis(None),
) -> runner.Job:
    """`model` is the fingerprint of what the two loaders give."""

    def process(turn: runner.Turn) -> dict[str, Any]:
        models = labelling.Models(turn.model, load_view_model)
        return segment_scan(turn.subject, models, series, turn, dicom_seg)[1]

    return runner.Job(
        command="segment",
        result_version=case_folder.RESULT_VERSION,
        model=model,
        case_files=case_folder.CASE_FILES,
        load_model=load_model,
        process=process,
        join=segment_tables.TABLES.write,
        settings=",".join(map(str, sorted(series))),
        revision=case_folder.REVISION,
        # Not among the settings, so that a rerun without the flag leaves the files.
        required=["dicom_seg"] * dicom_seg,
    )


def _write_dicom_seg(result: Segmentation, scan: Scan, turn: runner.Turn) -> bool:
    if scan.dicom_sources is None:
        say(f"{turn.folder.name}: no DICOM SEG, as the scan is not DICOM.")
        return False
    from tf_cardio.io import dicom_seg

    folder, function = turn.draft / DICOM_SEG_FOLDER, result.function
    phases = {function.ed_frame: "ED", function.es_frame: "ES"} if function else {}
    about = dicom_seg.Labelling(len(result.label_values), result.is_edited, phases)
    labels = np.asarray(result.labels.dataobj)
    dicom_seg.write(folder, labels.reshape(*labels.shape[:3], -1), scan.dicom_sources, about)
    for name, view in result.views.items():
        if view.dicom_sources:
            pairs = view.paired_frames(result.stack)
            own = {at: phases[f] for f, at in enumerate(pairs) if f in phases and at is not None}
            about = dicom_seg.Labelling(len(view_files.LABEL_VALUES), view.is_edited, own, name)
            dicom_seg.write(folder, view.labels.array, view.dicom_sources, about)
    return True
