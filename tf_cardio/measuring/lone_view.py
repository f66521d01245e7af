"""From the labels of one long-axis view, given without a stack, to its numbers."""

import dataclasses

import nibabel as nib
import numpy as np

from tf_cardio.core.errors import CardioError, Flag
from tf_cardio.imaging.volume import Volume
from tf_cardio.io.view_files import LABEL_VALUES
from tf_cardio.measuring import derived, landmarks, long_axis, measurements
from tf_cardio.measuring.result import Provenance, Segmentation, joined
from tf_cardio.measuring.stack_profile import profile_stack
from tf_cardio.measuring.view import View, cavity_sizes

UNKNOWN_KIND = "long_axis"
_AHA_SEGMENTS = 17


def shows_long_axis(labels: Volume) -> bool:
    """For (x, y, 1, frames), by the frame with the largest cavity."""
    sizes = cavity_sizes(labels)
    return bool(sizes) and landmarks.is_long_axis(
        labels.array[:, :, 0, max(sizes, key=sizes.__getitem__)], labels.spacing_mm[:2]
    )


def measure_lone_view(
    labels: Volume, image: nib.Nifti1Image, provenance: Provenance, name: str
) -> Segmentation:
    """Like `measure_stack`, for (x, y, 1, frames) of the kind `provenance.lone_view`."""
    kind, profile = provenance.lone_view or UNKNOWN_KIND, profile_stack(labels)
    if not profile.cavity_mm2.any():
        raise CardioError(f"No heart found in {name}: there is no LV cavity; check its labels.")
    # The wall is open at the valve, and still shows a heart.
    profile = dataclasses.replace(profile, enclosure=(profile.cavity_mm2 > 0).astype(float))
    frames = measurements.measure_frames(profile, kind == "4ch", provenance.frame_interval_ms)
    function = measurements.measure_function(frames)
    described = "a long-axis" if kind == UNKNOWN_KIND else f"a {kind[0]}-chamber"
    flag = Flag("lone_view", f"This slice was taken for {described} view. It has no stack.")
    return long_axis.with_long_axis(
        Segmentation(
            labels=image,
            label_values=LABEL_VALUES.copy(),
            stack=labels,
            measurements=frames,
            function=function and derived.with_derived(function, frames, provenance, False),
            flags=joined([*provenance.concerns, flag]),
            notes=[],
            confidence=None,
            wall_thickness_mm=np.full(_AHA_SEGMENTS, np.nan),
            provenance=provenance,
            profile=profile,
            orientation=None,
            views={kind: View(kind, labels, provenance.frame_interval_ms)},
        )
    )
