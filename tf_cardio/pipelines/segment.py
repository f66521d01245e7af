"""`segment`: from scans to labels, measurements and flags, as a Python call and as the command."""

import contextlib
import dataclasses
import functools
import importlib.util
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_cardio.core import storage
from tf_cardio.core.errors import CardioError
from tf_cardio.core.progress import say
from tf_cardio.experiments.folders import fingerprint, load_segmenter
from tf_cardio.io import discovery, nifti
from tf_cardio.io.output_names import DICOM_SEG_FOLDER
from tf_cardio.io.scan import Scan, read_scan
from tf_cardio.io.subject import Subject
from tf_cardio.measuring.measure_stack import measure_stack
from tf_cardio.measuring.result import Provenance, Segmentation
from tf_cardio.models.segmenter.interface import Segmenter
from tf_cardio.pipelines import case_folder, segment_tables
from tf_cardio.pipelines.case_folder import CaseFolder
from tf_cardio.pipelines.cohort import in_memory, runner

_SHIPPED = "shipped/segmenter"


def segment_scan(
    source: Subject | nifti.Source,
    lend_model: Callable[[], contextlib.AbstractContextManager[Segmenter]],
    series: Sequence[int] = (),
    turn: runner.Turn | None = None,
    dicom_seg: bool = False,
) -> tuple[Segmentation, dict[str, Any]]:
    """A scan's whole way. In a cohort's `turn` it is written too, and gives what to store."""
    # Read, and orient: one stack, from base to apex, however it was stored.
    scan = read_scan(source, series)
    provenance, name = Provenance.of_scan(scan), "the scan" if turn else nifti.source_name(source)

    @functools.cache
    def by_model() -> Segmentation:
        # Find the heart, and segment it.
        with lend_model() as model:
            labels, confidence, doubt = model(scan.stack)
        # Measure.
        stack, image = scan.stack.with_array(labels), scan.on_input_grid(labels)
        return measure_stack(
            stack, image, provenance, model.finds_rv, name, confidence, scan.stack, doubt
        )

    def with_scan(result: Segmentation) -> Segmentation:
        image = scan.assembled_image() if scan.is_assembled else None
        return dataclasses.replace(result, assembled_scan=image)

    if turn is None:
        return with_scan(by_model()), {}

    # Write. A user's correction of this scan's labels takes the model's place.
    folder = CaseFolder(turn.folder)
    is_corrected = folder.holds_correction_of(provenance, turn.is_input_unchanged, by_model)
    result = with_scan(folder.read(provenance, scan.stack) if is_corrected else by_model())
    content = folder.write(result, scan.stack, turn.draft, is_new=not is_corrected)
    if dicom_seg:
        content["dicom_seg"] = _write_dicom_seg(result, scan, turn)
    return result, content


def segment(
    source: nifti.Source | in_memory.SourceList,
    model_dir: str | os.PathLike | None = None,
    series: Sequence[int] = (),
) -> Segmentation | list[Segmentation]:
    """Segments and measures a short-axis scan, and writes nothing.

    Args:
        source: A NIfTI file, a nibabel image, or a folder of DICOM or NIfTI files. A list, or a
            folder of several patients, gives a list.
        model_dir: A trained DNLS model; by default the shipped weights.
        series: The numbers of the series to use; by default they are told from the geometry.

    Raises:
        CardioError: If a scan can't be read or shows no heart.
    """

    def lend_model() -> contextlib.nullcontext:
        return contextlib.nullcontext(load_segmenter(model_dir))

    return in_memory.results(
        lambda one: segment_scan(one, lend_model, series)[0], source, discovery.find_scans
    )


def segment_cohort(
    paths: Sequence[Path],
    output_dir: Path,
    model_dir: storage.Place | None = None,
    shard: tuple[int, int] = (0, 1),
    series: Sequence[int] = (),
    dicom_seg: bool = False,
) -> int:
    """Segments one shard (index from 0, count) of the cases in `paths`. Returns how many failed."""
    if dicom_seg and not importlib.util.find_spec("highdicom"):
        raise CardioError("--dicom_seg needs highdicom; install tf_cardio[dicom_seg].")
    load = functools.partial(load_segmenter, model_dir)
    job = segment_job(load, fingerprint(model_dir, _SHIPPED), series, dicom_seg)
    job = dataclasses.replace(job, model_name=model_dir.name if model_dir else _SHIPPED)
    return runner.run_cohort(job, discovery.find_scans(paths, [output_dir]), output_dir, shard)


def segment_job(
    load_model: Callable[[], Any], model: str, series: Sequence[int] = (), dicom_seg: bool = False
) -> runner.Job:
    """`model` is the fingerprint of what `load_model` gives."""
    return runner.Job(
        command="segment",
        result_version=case_folder.RESULT_VERSION,
        model=model,
        case_files=case_folder.CASE_FILES,
        load_model=load_model,
        process=lambda turn: segment_scan(turn.subject, turn.model, series, turn, dicom_seg)[1],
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

    function = result.function
    phases = {function.ed_frame: "ED", function.es_frame: "ES"} if function else {}
    labelling = dicom_seg.Labelling(len(result.label_values), result.is_edited, phases)
    labels = np.asarray(result.labels.dataobj)
    labels = labels.reshape(*labels.shape[:3], -1)
    dicom_seg.write(turn.draft / DICOM_SEG_FOLDER, labels, scan.dicom_sources, labelling)
    return True
