"""Reasons for doubt that the headers of a stack give."""

from collections.abc import Iterator, Sequence

import numpy as np

from tf_cardio.core.errors import Flag, Place
from tf_cardio.io.study.cine_slices import Slice
from tf_cardio.io.study.spacing import Stack

# Prospective gating leaves out the last tenth or fifth of the beat, which holds neither ED nor ES.
_MIN_CYCLE_FRACTION = 0.7
_LATEST_START_FRACTION = 0.12
_SHORTEST_BEAT_MS = 350
_OTHER_BEAT_FRACTION = 0.3
_TILT_DEGREES = 5


def concerns(stack: Stack, rivals: Sequence[Slice]) -> Iterator[Flag]:
    slices = stack.present
    start_ms = float(np.median([one.triggers_ms[0] for one in slices]))
    reach_ms = float(np.median([one.beat_ms if one.interval_ms else 0 for one in slices]))
    beat_ms = float(np.median([one.images[0].beat_ms for one in slices]))
    made = int(np.median([one.images[0].frames_in_beat for one in slices]))
    yield from partial_cycle(stack.frames, reach_ms, beat_ms, start_ms, made)

    beats_ms = np.array([one.beat_ms for one in slices if one.beat_ms])
    usual_ms = np.median(beats_ms) if len(beats_ms) else 0
    if stack.frames > 2 and (np.abs(beats_ms - usual_ms) > _OTHER_BEAT_FRACTION * usual_ms).any():
        yield Flag(
            "slices_out_of_phase",
            f"The slices' frames span {beats_ms.min():.0f} to {beats_ms.max():.0f} ms, so a frame "
            "may show them at different phases.",
        )

    degrees = max(one.plane.degrees_to(other.plane) for one in slices for other in slices)
    if degrees > _TILT_DEGREES:
        yield Flag(
            "tilted_slices",
            f"Slices that lie {degrees:.0f} degrees apart were joined as if they were parallel.",
        )
    if rivals:
        numbers = ", ".join(map(str, sorted({one.images[0].series_number for one in rivals})))
        yield Flag(
            "several_stacks",
            f"Series {numbers} could be meant too, and was left; choose with --series.",
        )


def partial_cycle(
    frames: int, reach_ms: float, beat_ms: float, start_ms: float = 0, frames_made: int = 0
) -> tuple[Flag, ...]:
    """Whether frames from `start_ms` to `reach_ms` after the R wave may miss ED or ES.

    Zero means unknown. Two frames are taken to be ED and ES.
    """
    if frames <= 2:
        return ()
    if reach_ms and beat_ms >= _SHORTEST_BEAT_MS / 2:
        is_late = start_ms > _LATEST_START_FRACTION * beat_ms
        is_partial = is_late or reach_ms < _MIN_CYCLE_FRACTION * beat_ms
        extent = f"cover {start_ms:.0f} to {reach_ms:.0f} ms of a beat of {beat_ms:.0f} ms"
    elif frames < _MIN_CYCLE_FRACTION * frames_made:
        is_partial, extent = True, f"are {frames} of the {frames_made} that the scanner made"
    else:
        is_partial = 0 < reach_ms < _SHORTEST_BEAT_MS or start_ms > max(reach_ms / 5, 100)
        extent = f"cover {start_ms:.0f} to {reach_ms:.0f} ms of the beat"
    reason = f"The frames {extent}, so they may miss ED or ES, and the EF may be too low."
    return (Flag("partial_cycle", reason, (Place(frame=frames - 1),)),) if is_partial else ()
