"""The cines of a study that could be long-axis views. Only the labelled heart can name them."""

from collections.abc import Sequence

from tf_cardio.io.study.cine_slices import Slice
from tf_cardio.io.study.picture import Contrast
from tf_cardio.io.study.spacing import Stack

LEAST_DEGREES_TO_STACK = 60
# A view whose frames span less of the stack's beat was cut short, or taken under stress.
_LEAST_SHARE_OF_BEAT = 0.7


def crossing(slices: Sequence[Slice], stack: Stack) -> list[Slice]:
    """Those that cross the stack and look like it. Of repeats, the better one comes later."""
    first = stack.present[0]
    shortest_ms = _LEAST_SHARE_OF_BEAT * min(one.beat_ms for one in stack.present)
    found = [
        one
        for one in slices
        if one.is_cine
        and one.plane.degrees_to(first.plane) > LEAST_DEGREES_TO_STACK
        and _looks_like(one.contrast, first.contrast)
        and not 0 < one.beat_ms < shortest_ms
    ]
    return sorted(found, key=merit)


def merit(one: Slice) -> tuple:
    return not one.contrast.is_derived, one.acquired


def alone(one: Slice) -> Stack:
    """A plane needs no thickness, so 1 mm stands in for one that is not stated."""
    normal, thickness_mm = one.plane.normal, one.contrast.thickness_mm or 1.0
    return Stack([one], normal, one.plane.centre_mm @ normal, thickness_mm, len(one.images), 0)


def _looks_like(view: Contrast, stack: Contrast) -> bool:
    """Not flow or tagging."""
    return not view.shows_flow and view.is_balanced >= stack.is_balanced
