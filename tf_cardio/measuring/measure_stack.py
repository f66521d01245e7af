"""From a stack of labels to its numbers and flags: the step that every kind of input shares."""

import nibabel as nib
import numpy as np

from tf_cardio.imaging.volume import Volume
from tf_cardio.io.label_stack import LABEL_VALUES
from tf_cardio.measuring import derived, measurements, quality, segments, strain
from tf_cardio.measuring.doubt import Doubt
from tf_cardio.measuring.result import Provenance, Segmentation, joined
from tf_cardio.measuring.stack_profile import StackProfile, profile_stack


def measure_stack(
    stack: Volume,
    image: nib.Nifti1Image,
    provenance: Provenance,
    finds_rv: bool,
    name: str,
    confidence: np.ndarray | None = None,
    scan: Volume | None = None,
    doubt: Doubt | None = None,
) -> Segmentation:
    """Measures labels (x, y, slices, frames), and raises CardioError unless they are of a heart.

    Args:
        image: The same labels, as they are to be written.
        name: For messages.
        confidence: (slices, frames) of the model that made the labels; None for people's.
        scan: On the grid of `stack`, if it is at hand.
        doubt: That model's, if it can tell it.
    """
    profile = profile_stack(stack)
    _require_heart(stack, profile, confidence, name)
    flags = list(provenance.concerns)
    if not profile.is_single_slice and (
        partial := measurements.incomplete_frames(profile.cavity_mm2, profile.wall_mm2)
    ):
        profile = profile_stack(
            stack.with_array(stack.array * ~np.isin(range(stack.array.shape[3]), partial))
        )
        flags.append(measurements.incomplete_flag(partial))
    frames = measurements.measure_frames(profile, finds_rv, provenance.frame_interval_ms)
    function = measurements.measure_function(frames, doubt)
    flags += quality.quality_flags(
        profile, confidence, finds_rv, provenance.missing_slices, provenance.jumps, scan
    )
    if function and doubt:
        flags += measurements.uncertainty_flags(function, profile)
    if function:
        is_whole_beat = all(flag.name != "partial_cycle" for flag in flags)
        function = derived.with_derived(function, frames, provenance, is_whole_beat)
        function, frames = strain.with_circumferential(function, frames, stack, profile)
    orientation = segments.find_orientation(stack, profile)
    return Segmentation(
        labels=image,
        label_values={k: value for k, value in LABEL_VALUES.items() if finds_rv or k != "rv"},
        stack=stack,
        measurements=frames,
        function=function,
        flags=joined(flag for flag in flags if flag.name not in quality.NOTE_NAMES),
        notes=joined(flag for flag in flags if flag.name in quality.NOTE_NAMES),
        confidence=None if confidence is None else quality.mean_confidence(profile, confidence),
        wall_thickness_mm=segments.wall_thickness_mm(stack, profile, orientation),
        provenance=provenance,
        profile=profile,
        orientation=orientation,
    )


def _require_heart(
    stack: Volume, profile: StackProfile, confidence: np.ndarray | None, name: str
) -> None:
    if confidence is None:
        # People label the frames that they need, often two of thirty.
        if profile.shows_heart.any():
            profile = profile_stack(stack.with_array(stack.array[..., [profile.ed_frame]]))
        confidence = np.ones_like(profile.cavity_mm2)
    quality.require_heart(profile, confidence, name)
