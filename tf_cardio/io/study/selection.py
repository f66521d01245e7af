"""Finds the short-axis cine among a study's images, by geometry and timing."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tf_cardio.core.errors import CardioError
from tf_cardio.io.study import views
from tf_cardio.io.study.cine_slices import Slice, clustered, depths_mm, positions_mm, slices_of
from tf_cardio.io.study.picture import Image
from tf_cardio.io.study.spacing import MIN_STACK_SLICES, Stack, evenly_spaced
from tf_cardio.io.subject import SeriesUse, grouped_by

PARALLEL_DEGREES = 2
_PLANNED_AGAIN_DEGREES = 15
# Further from the stack's axis, a tilted slice shows another part of the body, or another body.
_PLANNED_AGAIN_MM = 60
# Left, forwards and down, in LPS+. Long-axis planes contain it; short-axis planes face it.
_USUAL_LONG_AXIS = np.array([0.64, -0.62, -0.45])
_SHORT_AXIS_COSINE = math.cos(math.radians(45))
_WHOLE_STACK_SLICES = 5
# The resting heart rate drifts by less than this from one breath-hold to the next.
_SAME_RATE = 0.15
_LONGEST_VISIT_HOURS = 1.5

_Group = list[Slice]


class Choice(NamedTuple):
    """
    Attributes:
        stack: The short axis or, in a study of one long-axis view, that view.
        rivals: The slices of any other stack that the user could have meant.
        views: Those that could be long-axis views of the stack's heart.
        uses: What became of all but the views.
    """

    stack: Stack
    rivals: _Group
    views: _Group
    uses: tuple[SeriesUse, ...]


def find_short_axis(images: Sequence[Image], name: str, series: Sequence[int]) -> Choice:
    """`series` are the numbers of those to use, if the user has chosen."""
    everything = slices_of(images)
    slices = _asked_for(everything, series, name) if series else everything
    groups = _candidates(slices, name, is_asked_for=bool(series))
    _refuse_two_examinations(groups, name)
    best = _at_rest(groups)
    hurried = [] if series else _at_another_rate(best)
    at_rest = [one for one in best if one not in hurried]
    is_view = _count(best) == 1 and not _faces(best)
    stack = views.alone(max(at_rest, key=views.merit)) if is_view else evenly_spaced(at_rest, name)
    crossing = views.crossing(slices, stack) if len(stack.slices) >= MIN_STACK_SLICES else []

    reasons = dict.fromkeys(everything, "not among the series asked for")
    reasons |= {one: _why_not(one, best[0]) for one in slices}
    reasons |= dict.fromkeys(best, "repeated later, incomplete or off the stack's spacing")
    reasons |= dict.fromkeys(hurried, "taken at another heart rate, as under stress")
    used = "asked for" if series else "the only cine" if is_view else "the short-axis stack"
    reasons |= dict.fromkeys(stack.present, used)
    reasons = {one: reason for one, reason in reasons.items() if one not in crossing}
    rivals = [one for group in groups if _is_rival(group, best) for one in group]
    rivals += _beyond_the_ends(slices, stack)
    if len(hurried) >= 2 / 3 * len(stack.present):
        rivals += hurried
    return Choice(stack, rivals, crossing, _uses(reasons, stack))


def faces_long_axis(normal: np.ndarray) -> bool:
    return bool(abs(normal @ _USUAL_LONG_AXIS) > _SHORT_AXIS_COSINE)


def _asked_for(slices: _Group, series: Sequence[int], name: str) -> _Group:
    held = {image.series_number for one in slices for image in one.images}
    if absent := sorted(set(series) - held):
        raise CardioError(
            f"{name} has no magnitude images in series {', '.join(map(str, absent))}; "
            f"choose among {', '.join(map(str, sorted(held)))}."
        )
    return [one for one in slices if any(image.series_number in series for image in one.images)]


def _candidates(slices: _Group, name: str, is_asked_for: bool) -> list[_Group]:
    """The stacks that could be the short axis, the likeliest first."""
    cines = _stacks([one for one in slices if one.is_cine], is_asked_for)
    candidates = [
        group
        for group in cines
        if is_asked_for or _count(group) >= MIN_STACK_SLICES or _faces(group)
    ]
    if candidates:
        return candidates
    if len(cines) == 1 and _count(cines[0]) == 1:
        return cines
    if cines:
        numbers = sorted({one.images[0].series_number for group in cines for one in group})
        raise CardioError(
            f"{name} has no short-axis stack: its cines are lone slices that lie like long-axis "
            "views; export the short-axis series too, or label one view with --series, choosing "
            f"among {', '.join(map(str, numbers))}."
        )
    # A stack exported at one phase will do, if nothing else could be meant.
    stills = [group for group in _stacks(slices, is_asked_for) if _count(group) >= MIN_STACK_SLICES]
    if len(stills) == 1 and _is_one_plain_phase(stills[0]):
        return stills
    raise CardioError(
        f"{name} has no short-axis cine: no slice in it is followed through a heartbeat; "
        "export the cine series with all its frames."
    )


def _stacks(slices: _Group, is_asked_for: bool) -> list[_Group]:
    """Groups parallel slices of one protocol, with those that were planned again to fill them."""

    def are_alike(a: Slice, b: Slice) -> bool:
        are_two_series = a.images[0].series_number != b.images[0].series_number
        return (is_asked_for and are_two_series) or _are_one_protocol(a, b)

    parallel = clustered(
        slices, lambda a, b: are_alike(a, b) and a.plane.degrees_to(b.plane) < PARALLEL_DEGREES
    )
    stacks: list[_Group] = []
    for group in sorted(parallel, key=_merit, reverse=True):
        for stack in (stack for stack in stacks if are_alike(stack[0], group[0])):
            added = _filling(stack, group)
            stack += added
            group = [one for one in group if one not in added]
            if not group:
                break
        stacks += [group] if group else []
    return sorted(stacks, key=_merit, reverse=True)


def _filling(stack: _Group, others: _Group) -> _Group:
    """Those of the slightly tilted `others` that lie where the stack has no slice."""
    plane = stack[0].plane
    aside_mm = np.linalg.norm(np.cross(others[0].plane.centre_mm - plane.centre_mm, plane.normal))
    if plane.degrees_to(others[0].plane) > _PLANNED_AGAIN_DEGREES or aside_mm > _PLANNED_AGAIN_MM:
        return []
    added = [one for one in others if not _is_among(one, stack)]
    # A stack that mostly covers the same ground is a repeat, and stands by itself.
    return added if len(others) - len(added) < max(3, len(stack) / 2) else []


def _is_among(one: Slice, group: _Group) -> bool:
    """Whether the slice is within half a step of one in the group."""
    gaps_mm = np.diff(positions_mm(group))
    step_mm = np.median(gaps_mm) if len(gaps_mm) > 1 else one.contrast.thickness_mm
    depth_mm, *others_mm = depths_mm([one, *group], group[0].plane.normal)
    return bool(np.abs(np.subtract(others_mm, depth_mm)).min() <= 0.55 * step_mm)


def _at_rest(groups: list[_Group]) -> _Group:
    """The likeliest stack, or one like it at a slower heart rate."""
    best = groups[0]
    for group in groups[1:]:
        is_like = _are_one_protocol(group[0], best[0]) and _faces(group) == _faces(best)
        is_slower = 0 < _resting_beat_ms(best) < (1 - _SAME_RATE) * _resting_beat_ms(group)
        if is_like and is_slower and _count(group) >= 2 / 3 * _count(best):
            best = group
    return best


def _resting_beat_ms(group: _Group) -> float:
    """The median, over places, of the longest beat that was recorded there."""
    places_mm = positions_mm(group)
    nearest = np.abs(depths_mm(group, group[0].plane.normal)[:, None] - places_mm).argmin(axis=1)
    longest = np.zeros(len(places_mm))
    np.maximum.at(longest, nearest, [one.beat_ms for one in group])
    return float(np.quantile(longest, 0.5, method="higher"))


def _at_another_rate(group: _Group) -> _Group:
    """Slices far from the resting heart rate, in places where the stack has one at rest."""
    resting_ms = _resting_beat_ms(group)
    usual = [one for one in group if abs(one.beat_ms - resting_ms) <= _SAME_RATE * resting_ms]
    odd = [one for one in group if one not in usual and one.beat_ms]
    return [one for one in odd if _is_among(one, usual)]


def _refuse_two_examinations(groups: list[_Group], name: str) -> None:
    """Within one examination, a series and an instance number belong to one place."""
    slices = [one for group in groups if _faces(group) for one in group]
    places = {
        number: {tuple(one.plane.centre_mm.round()) for one in members}
        for number, members in grouped_by(slices, lambda one: one.images[0].acquired[1:]).items()
        if number[0] and number[1]
    }
    counts = [len(each) for each in places.values()]
    # Numbers that an anonymiser made all equal are shared by every slice, and tell nothing.
    if sum(count > 1 for count in counts) >= MIN_STACK_SLICES:
        raise CardioError(
            f"{name} holds two short-axis stacks under the same series and image numbers, as of "
            "two subjects whose IDs were blanked or made equal; give each its own folder."
        )


def _is_rival(group: _Group, best: _Group) -> bool:
    """Whether another stack is as likely to be meant, and is no mere repeat."""
    if group is best or _merit(group)[:3] < _merit(best)[:3] or _count(group) < _count(best) / 2:
        return False
    contrast = group[0].contrast
    if contrast.is_derived or best[0].contrast.is_balanced > contrast.is_balanced:
        return False
    beats_ms = _resting_beat_ms(group), _resting_beat_ms(best)
    return (
        not _are_one_protocol(group[0], best[0])
        or not _is_repeat(group, best)
        or not math.isclose(*beats_ms, rel_tol=_SAME_RATE)
    )


def _beyond_the_ends(slices: _Group, stack: Stack) -> _Group:
    """Cines of the stack's protocol that carry on from it, at too large an angle to be joined."""
    first = stack.present[0]
    span_mm = (len(stack.slices) - 1) * stack.spacing_mm
    middle_mm = stack.first_depth_mm + span_mm / 2
    outside_mm = np.abs(depths_mm(slices, stack.normal) - middle_mm) - span_mm / 2
    beyond = [
        one
        for one, steps in zip(slices, outside_mm / stack.spacing_mm, strict=True)
        if one.is_cine
        and steps > 0.5
        and _are_one_protocol(one, first)
        and PARALLEL_DEGREES < one.plane.degrees_to(first.plane) < 2 * _PLANNED_AGAIN_DEGREES
    ]
    # A lone one is usually a view of a valve.
    return beyond if len(beyond) > 1 else []


def _is_repeat(group: _Group, best: _Group) -> bool:
    is_near = group[0].plane.degrees_to(best[0].plane) <= _PLANNED_AGAIN_DEGREES / 2
    is_soon = group[0].images[0].hours_to(best[0].images[0]) < _LONGEST_VISIT_HOURS
    return is_near and is_soon and sum(_is_among(one, best) for one in group) >= len(group) - 2


def _why_not(one: Slice, chosen: Slice) -> str:
    degrees = one.plane.degrees_to(chosen.plane)
    if chosen.is_cine and not one.is_cine:
        return "not a cine"
    if one.contrast.shows_flow:
        return "a flow scan"
    if degrees > _PLANNED_AGAIN_DEGREES:
        return f"{degrees:.0f} degrees off the stack"
    if not _are_one_protocol(one, chosen):
        return "derived, or with another thickness, echo time or flip angle"
    return f"the same region, {degrees:.0f} degrees off the stack"


def _uses(reasons: dict[Slice, str], stack: Stack) -> tuple[SeriesUse, ...]:
    uses = [
        SeriesUse(
            numbers=tuple(sorted({image.series_number for one in group for image in one.images})),
            slices=len(group),
            frames=max(len(one.images) for one in group),
            is_used=group[0] in stack.present,
            reason=reason,
        )
        for reason, group in grouped_by(reasons, reasons.__getitem__).items()
    ]
    return tuple(sorted(uses, key=lambda use: (not use.is_used, use.numbers)))


def _is_one_plain_phase(group: _Group) -> bool:
    images = sum(len(one.images) for one in group)
    return not group[0].contrast.is_inversion_prepared and images < 2 * _count(group)


def _are_one_protocol(a: Slice, b: Slice) -> bool:
    """Scanners adjust a protocol a little from slice to slice."""
    first, second = a.contrast, b.contrast
    return (
        first.is_derived == second.is_derived
        and first.is_flow == second.is_flow
        and first.is_inversion_prepared == second.is_inversion_prepared
        and math.isclose(first.thickness_mm, second.thickness_mm, rel_tol=0.1)
        and math.isclose(first.echo_ms, second.echo_ms, rel_tol=0.25)
        and math.isclose(first.flip_degrees, second.flip_degrees, rel_tol=0.35)
        # Without an echo time, only the matrix tells a flow scan from a repeated slice.
        and (first.echo_ms > 0 or sorted(a.plane.shape) == sorted(b.plane.shape))
    )


def _faces(group: _Group) -> bool:
    return faces_long_axis(group[0].plane.normal)


def _count(group: _Group) -> int:
    return len(positions_mm(group))


def _merit(group: _Group) -> tuple:
    count, contrast = _count(group), group[0].contrast
    return (
        not contrast.shows_flow,
        count >= MIN_STACK_SLICES,
        _faces(group),
        count >= _WHOLE_STACK_SLICES,
        contrast.is_balanced,
        not contrast.is_thin,
        count,
        not contrast.is_derived,
        -contrast.echo_ms,  # Tagging and flow have longer echoes than SSFP.
        max(one.acquired for one in group),
    )
