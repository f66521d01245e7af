"""From a user's scan to labels, measurements and quality flags."""

import dataclasses
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, overload

import nibabel as nib
import numpy as np

from tf_cardio.analysis import quality, segments, slice_gaps
from tf_cardio.analysis.measurements import (
    FrameMeasurements,
    Function,
    measure_frames,
    measure_function,
)
from tf_cardio.analysis.stack_profile import StackProfile, profile_stack
from tf_cardio.imaging import nifti
from tf_cardio.imaging.scan import Scan, read_scan
from tf_cardio.imaging.volume import Volume
from tf_cardio.runtime import overlapped

SourceList = list[nifti.Source] | tuple[nifti.Source, ...] | Iterator[nifti.Source]
_LOADING = threading.Lock()


class Segmenter(Protocol):
    @property
    def finds_rv(self) -> bool: ...

    def __call__(self, stack: Volume) -> tuple[np.ndarray, np.ndarray]:
        """Gives uint8 labels shaped like the stack, and (slices, frames) confidence in [0, 1]."""


@dataclasses.dataclass(frozen=True, eq=False)
class Segmentation:
    """What `segment` found in one scan.

    Attributes:
        labels: on the input's grid; 0 background, 1 LV cavity, 2 myocardium, 3 RV cavity.
        measurements: one for each frame.
        function: None unless the scan is a cine.
        flags: reasons to look at the labels before using the numbers.
        confidence: (frames,) the Dice that the model expects of its own labels.
        wall_thickness_mm: (17,) at ED, in the order of the AHA's segments; NaN where not measured.
        assembled_scan: for DICOM, the scan on the grid of `labels`.
        description: what was read from the input.
    """

    labels: nib.Nifti1Image = dataclasses.field(repr=False)
    measurements: list[FrameMeasurements] = dataclasses.field(repr=False)
    function: Function | None
    flags: list[quality.Flag]
    confidence: np.ndarray = dataclasses.field(repr=False)
    wall_thickness_mm: np.ndarray = dataclasses.field(repr=False)
    assembled_scan: nib.Nifti1Image | None = dataclasses.field(repr=False)
    description: str


@dataclasses.dataclass(frozen=True)
class LabelledScan:
    """A scan in which a heart was found, with labels on the grid of its stack."""

    scan: Scan
    labels: Volume
    confidence: np.ndarray
    finds_rv: bool
    profile: StackProfile
    orientation: segments.Orientation | None


@overload
def segment(source: nifti.Source, model_dir: str | os.PathLike | None = None) -> Segmentation: ...
@overload
def segment(
    source: SourceList, model_dir: str | os.PathLike | None = None
) -> list[Segmentation]: ...
def segment(
    source: nifti.Source | SourceList, model_dir: str | os.PathLike | None = None
) -> Segmentation | list[Segmentation]:
    """Segments and measures a short-axis scan, and writes nothing.

    Args:
        source: a NIfTI file, a folder of DICOM files or a nibabel image. A list gives a list.
        model_dir: a trained DNLS model; by default the shipped weights.

    Raises:
        CardioError: if a scan can't be read or shows no heart.
    """
    folder = None if model_dir is None else Path(model_dir)

    def one(source: nifti.Source) -> Segmentation:
        scan = read_scan(source)
        return measure_scan(label_scan(scan, load_segmenter(folder), nifti.source_name(source)))

    return overlapped(one, source) if isinstance(source, list | tuple | Iterator) else one(source)


def load_segmenter(model_dir: Path | None) -> Segmenter:
    # Imported late, so that bad input and finished cohorts never wait for TensorFlow.
    from tf_cardio.dnls.segmenter import load_segmenter as load

    with _LOADING:
        return load(model_dir)


def label_scan(scan: Scan, segmenter: Segmenter, name: str = "the scan") -> LabelledScan:
    """Runs the model, and raises CardioError unless it finds a heart."""
    array, confidence = segmenter(scan.stack)
    labels = scan.stack.with_array(array)
    profile = profile_stack(labels)
    quality.require_heart(profile, confidence, name)
    orientation = segments.find_orientation(labels, profile)
    return LabelledScan(scan, labels, confidence, segmenter.finds_rv, profile, orientation)


def measure_scan(labelled: LabelledScan) -> Segmentation:
    scan, labels, profile = labelled.scan, labelled.labels, labelled.profile
    frames = measure_frames(profile, labelled.finds_rv, scan.frame_interval_ms)
    # DICOM's positions say for certain whether a slice is missing.
    jumps = [] if scan.is_assembled else slice_gaps.find_jumps(scan.stack)
    return Segmentation(
        labels=scan.on_input_grid(labels.array),
        measurements=frames,
        function=measure_function(frames),
        flags=quality.quality_flags(
            profile, labelled.confidence, labelled.finds_rv, scan.missing_slices, jumps
        ),
        confidence=quality.mean_confidence(profile, labelled.confidence),
        wall_thickness_mm=segments.wall_thickness_mm(labels, profile, labelled.orientation),
        assembled_scan=scan.assembled_image() if scan.is_assembled else None,
        description=scan.description,
    )
