"""Heart rate and body size, where a header states them and they can be true."""

import math
from collections.abc import Iterable

import numpy as np

BEAT_RANGE_MS = (270.0, 2400.0)
# A scanner goes on for part of a beat when it gates prospectively, or when a beat is long.
_LONGEST_REACH_BEATS = 1.3
_HEIGHT_RANGE_M = (0.4, 2.4)
_BODY_MASS_INDEX_RANGE = (10.0, 80.0)


def heart_rate_bpm(beats_ms: Iterable[float], reach_ms: float) -> float | None:
    """From each slice's stated R-R interval, unless the frames reach far past it. Zero is unknown.

    The frames' times alone can't give it, as a cine may leave out the end of the beat.
    """
    beat_ms = float(np.median([ms for ms in beats_ms if ms] or 0))
    shortest, longest = BEAT_RANGE_MS
    is_sound = shortest <= beat_ms <= longest and reach_ms <= _LONGEST_REACH_BEATS * beat_ms
    return 60_000 / beat_ms if is_sound else None


def body_surface_m2(height_m: float, weight_kg: float) -> float | None:
    """By Mosteller's formula. None for what gets typed in to fill a form, or in other units."""
    if not _HEIGHT_RANGE_M[0] <= height_m <= _HEIGHT_RANGE_M[1]:
        return None
    if not _BODY_MASS_INDEX_RANGE[0] <= weight_kg / height_m**2 <= _BODY_MASS_INDEX_RANGE[1]:
        return None
    return math.sqrt(100 * height_m * weight_kg / 3600)
