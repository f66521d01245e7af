"""Function that takes more than labels: the timing of the beat, and the size of the body."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tf_cardio.io.vitals import BEAT_RANGE_MS
from tf_cardio.measuring.measurements import FrameMeasurements, VentricularFunction
from tf_cardio.measuring.result import Provenance

# Frames further apart than this step over the peaks.
_LONGEST_INTERVAL_MS = 65.0
_LEAST_FRAMES = 12


def with_derived(
    function: VentricularFunction,
    frames: Sequence[FrameMeasurements],
    provenance: Provenance,
    is_whole_beat: bool,
) -> VentricularFunction:
    """Fills in what the input allows, and leaves the rest None."""
    rate, bsa = provenance.heart_rate_bpm, provenance.bsa_m2
    stroke_ml = function.lv_stroke_volume_ml
    output = rate * stroke_ml / 1000 if rate and stroke_ml and is_whole_beat else None
    interval_ms = provenance.frame_interval_ms if is_whole_beat else None
    ejection, filling = _peak_rates_ml_s([frame.lv_volume_ml for frame in frames], interval_ms)

    def indexed(value: float | None) -> float | None:
        return value / bsa if bsa and value is not None else None

    return dataclasses.replace(
        function,
        heart_rate_bpm=rate,
        lv_cardiac_output_l_min=output,
        lv_peak_ejection_rate_ml_s=ejection,
        lv_peak_filling_rate_ml_s=filling,
        bsa_m2=bsa,
        lv_edv_index_ml_m2=indexed(function.lv_edv_ml),
        lv_esv_index_ml_m2=indexed(function.lv_esv_ml),
        lv_stroke_volume_index_ml_m2=indexed(stroke_ml),
        lv_mass_index_g_m2=indexed(function.lv_mass_g),
        lv_cardiac_index_l_min_m2=indexed(output),
        rv_edv_index_ml_m2=indexed(function.rv_edv_ml),
        rv_esv_index_ml_m2=indexed(function.rv_esv_ml),
        rv_stroke_volume_index_ml_m2=indexed(function.rv_stroke_volume_ml),
    )


def _peak_rates_ml_s(
    volumes_ml: Sequence[float | None], interval_ms: float | None
) -> tuple[float | None, float | None]:
    """The steepest fall and rise, each between a frame's two neighbours."""
    if not interval_ms or None in volumes_ml or len(volumes_ml) < _LEAST_FRAMES:
        return None, None
    shortest, longest = BEAT_RANGE_MS
    is_one_beat = shortest <= interval_ms * len(volumes_ml) <= longest
    if interval_ms > _LONGEST_INTERVAL_MS or not is_one_beat:
        return None, None
    # The last frame need not lead straight to the first, so the curve is not closed.
    slopes = np.gradient(np.array(volumes_ml), interval_ms / 1000)[1:-1]
    return float(-slopes.min()), float(slopes.max())
