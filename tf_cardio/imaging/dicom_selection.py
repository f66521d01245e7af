"""Finds the short-axis cine among a study's images, by geometry and timing."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from tf_cardio.errors import CardioError
from tf_cardio.imaging.dicom_headers import Contrast, Image, Plane

# Left, forwards and down, in LPS+. Long-axis planes contain it; short-axis planes face it.
_USUAL_LONG_AXIS = np.array([0.64, -0.62, -0.45])
_SHORT_AXIS_COSINE = math.cos(math.radians(45))
_PARALLEL_COSINE = math.cos(math.radians(2))
_SAME_PLACE_MM = 0.5
_MIN_STACK_SLICES = 3
# Perfusion and mapping take one image a beat, so theirs are further apart or at one phase.
_FRAME_INTERVAL_RANGE_MS = (5.0, 450.0)
_MIN_UNTIMED_FRAMES = 10
# Distances from an evenly spaced position, as fractions of the slice spacing.
_IN_PLACE = 0.2
_NEARLY_IN_PLACE = 0.35

_Item = TypeVar("_Item")


@dataclasses.dataclass(frozen=True, eq=False)
class Slice:
    """One acquisition of one plane, its images in order of time."""

    images: Sequence[Image]

    @property
    def plane(self) -> Plane:
        return self.images[0].plane

    @property
    def contrast(self) -> Contrast:
        return self.images[0].contrast

    @property
    def acquired(self) -> tuple:
        return max(image.acquired for image in self.images)

    @property
    def triggers_ms(self) -> np.ndarray:
        return np.array([image.trigger_ms for image in self.images])

    @property
    def interval_ms(self) -> float:
        """Zero for a single image, or where the headers have no timing."""
        return float(np.median(np.diff(self.triggers_ms))) if len(self.images) > 1 else 0.0


@dataclasses.dataclass(frozen=True)
class Stack:
    """Evenly spaced slices.

    Attributes:
        slices: In order along `normal`; None where one is absent, which is never at an end.
        first_depth_mm: Of the first slice, along `normal` from the origin.
        frames: The usual number of images in a slice.
        unused_positions: Places in the same acquisition with too few frames, or off the spacing.
    """

    slices: Sequence[Slice | None]
    normal: np.ndarray
    first_depth_mm: float
    spacing_mm: float
    frames: int
    unused_positions: int

    @property
    def faces_long_axis(self) -> bool:
        return _faces_long_axis(self.normal)


def find_short_axis(images: Sequence[Image], name: str) -> Stack:
    slices = _slices(images)
    cines = _grouped([one for one in slices if _is_cine(one)], _belong_together)
    candidates = [
        group
        for group in cines
        if len(_positions(group)) >= _MIN_STACK_SLICES or _faces_long_axis(group[0].plane.normal)
    ]
    if candidates:
        return _evenly_spaced(max(candidates, key=_merit), name)
    if cines:
        raise CardioError(
            f"{name} has no short-axis stack: its cines are lone slices that lie like long-axis "
            "views; export the short-axis series too."
        )
    # A stack exported at one phase will do, if nothing else could be meant.
    stills = _grouped(slices, _belong_together)
    stills = [group for group in stills if len(_positions(group)) >= _MIN_STACK_SLICES]
    if len(stills) == 1 and _is_one_plain_phase(stills[0]):
        return _evenly_spaced(stills[0], name)
    raise CardioError(
        f"{name} has no short-axis cine: no slice in it is followed through a heartbeat; "
        "export the cine series with all its frames."
    )


def _slices(images: Sequence[Image]) -> list[Slice]:
    by_plane = collections.defaultdict(list)
    for image in images:
        by_plane[image.plane].append(image)
    slices = []
    for planes in _grouped(by_plane, _are_one_plane):
        by_contrast: dict = collections.defaultdict(lambda: collections.defaultdict(list))
        for image in itertools.chain.from_iterable(by_plane[plane] for plane in planes):
            by_contrast[image.contrast][image.series_number, image.series_uid].append(image)
        for by_series in by_contrast.values():
            series = list(by_series.values())
            if len(series) >= _MIN_UNTIMED_FRAMES and max(map(len, series)) == 1:
                series = [[one for (one,) in series]]  # Exported as a series for each phase.
            slices += [one for members in series for one in _split_repeats(members)]
    return slices


def _are_one_plane(a: Plane, b: Plane) -> bool:
    """Allows for the last digits, which some scanners round differently in each file."""
    return (
        a.shape == b.shape
        and math.dist(a.origin_mm, b.origin_mm) < 0.1
        and math.dist(a.directions + a.pixel_mm, b.directions + b.pixel_mm) < 1e-3
    )


def _split_repeats(images: Sequence[Image]) -> list[Slice]:
    """Splits a series' images of one plane wherever the trigger time starts again."""
    whole = Slice(sorted(images, key=lambda image: (image.trigger_ms, image.acquired)))
    steps_ms = np.diff(whole.triggers_ms)
    if not whole.triggers_ms.any() or (steps_ms > 0.4 * whole.interval_ms).all():
        return [whole]
    runs: list[list[Image]] = []
    for image in sorted(images, key=lambda image: image.acquired):
        if not runs or image.trigger_ms <= runs[-1][-1].trigger_ms:
            runs.append([])
        runs[-1].append(image)
    return [Slice(run) for run in runs]


def _is_cine(one: Slice) -> bool:
    if one.contrast.is_inversion_prepared:
        return False
    triggers_ms = one.triggers_ms
    if not triggers_ms.any():
        return len(one.images) >= _MIN_UNTIMED_FRAMES
    shortest, longest = _FRAME_INTERVAL_RANGE_MS
    # A cine starts soon after the R wave.
    return shortest <= one.interval_ms <= longest and triggers_ms[0] < triggers_ms[-1] / 2


def _is_one_plain_phase(group: Sequence[Slice]) -> bool:
    return not group[0].contrast.is_inversion_prepared and sum(
        len(one.images) for one in group
    ) < 2 * len(_positions(group))


def _belong_together(a: Slice, b: Slice) -> bool:
    """Whether two slices are parallel and of one protocol, which scanners adjust a little."""
    first, second = a.contrast, b.contrast
    return (
        first.is_derived == second.is_derived
        and first.is_inversion_prepared == second.is_inversion_prepared
        and math.isclose(first.thickness_mm, second.thickness_mm, rel_tol=0.1)
        and math.isclose(first.echo_ms, second.echo_ms, rel_tol=0.25)
        and math.isclose(first.flip_degrees, second.flip_degrees, rel_tol=0.35)
        # Without an echo time, only the matrix tells a flow scan from a repeated slice.
        and (first.echo_ms > 0 or sorted(a.plane.shape) == sorted(b.plane.shape))
        and abs(a.plane.normal @ b.plane.normal) > _PARALLEL_COSINE
    )


def _faces_long_axis(normal: np.ndarray) -> bool:
    return bool(abs(normal @ _USUAL_LONG_AXIS) > _SHORT_AXIS_COSINE)


def _merit(group: Sequence[Slice]) -> tuple:
    count = len(_positions(group))
    return (
        count >= _MIN_STACK_SLICES,
        _faces_long_axis(group[0].plane.normal),
        count,
        not group[0].contrast.is_derived,
        -group[0].contrast.echo_ms,  # Tagging and flow have longer echoes than SSFP.
        max(one.acquired for one in group),
    )


def _depths_mm(slices: Iterable[Slice], normal: np.ndarray) -> np.ndarray:
    return np.array([one.plane.centre_mm @ normal for one in slices])


def _positions(group: Sequence[Slice]) -> np.ndarray:
    """The distinct depths of parallel slices along the first one's normal, ascending, in mm."""
    depths_mm = np.sort(_depths_mm(group, group[0].plane.normal))
    return depths_mm[np.diff(depths_mm, prepend=-np.inf) > _SAME_PLACE_MM]


def _evenly_spaced(group: Sequence[Slice], name: str) -> Stack:
    """Picks a slice for each position: the latest, among those in place and with all frames."""
    counts = [len(one.images) for one in group]
    frames = max(counts, key=lambda count: count * counts.count(count))
    usable = [one for one in group if len(one.images) >= 2 / 3 * frames]
    usable.sort(key=lambda one: one.acquired, reverse=True)
    normal = usable[0].plane.normal
    depths_mm = _depths_mm(usable, normal)
    steps = _in_slice_steps(depths_mm, _positions(usable))
    indices, errors = np.round(steps).astype(int), np.abs(steps - np.round(steps))

    chosen: dict[int, Slice] = {}
    for i in np.lexsort(([len(one.images) < frames for one in usable], errors > _IN_PLACE)):
        if errors[i] <= _NEARLY_IN_PLACE:
            chosen.setdefault(int(indices[i]), usable[i])
    if len(set(indices) - set(chosen)) > 1:
        raise CardioError(
            f"{name} has unevenly spaced short-axis slices, with gaps of "
            f"{', '.join(f'{gap:.1f}' for gap in np.diff(_positions(usable)))} mm; "
            "keep one evenly spaced stack in the folder."
        )
    kept = _without_stragglers(sorted(chosen))
    slices = [chosen.get(index) for index in range(kept[0], kept[-1] + 1)]
    if len(kept) < 2 / 3 * len(slices):
        raise CardioError(
            f"{name} has only {len(kept)} of the {len(slices)} slices that its short-axis stack "
            "spans; export the whole stack again."
        )

    kept_mm = _depths_mm((chosen[index] for index in kept), normal)
    if len(kept) > 1:
        spacing_mm, first_mm = np.polyfit(np.subtract(kept, kept[0]), kept_mm, 1)
    else:
        spacing_mm, first_mm = usable[0].contrast.thickness_mm, kept_mm[0]
    if spacing_mm <= 0:
        raise CardioError(f"{name} has one slice and no thickness; export the whole stack.")
    unused = len(_positions(group)) - len(kept)
    return Stack(slices, normal, float(first_mm), float(spacing_mm), frames, unused)


def _in_slice_steps(depths_mm: np.ndarray, positions_mm: np.ndarray) -> np.ndarray:
    """Depths, latest first, measured on the even spacing that the slices fill best."""

    def fit(steps: np.ndarray) -> tuple:
        errors = np.abs(steps - np.round(steps))
        is_in_place = errors <= _IN_PLACE
        filled = _without_stragglers(sorted(set(np.round(steps[is_in_place]).astype(int))))
        empty = filled[-1] - filled[0] + 1 - len(filled)
        return len(filled) - empty / 2, is_in_place.tolist(), -errors[is_in_place].sum()

    trials = (
        (depths_mm - start) / (end - start)
        for index, start in enumerate(positions_mm)
        for end in positions_mm[index + 1 : index + 4]
    )
    return max(trials, key=fit, default=np.zeros_like(depths_mm))


def _without_stragglers(indices: list[int]) -> list[int]:
    """Drops a lone slice far beyond either end, such as a cine of the aortic valve."""
    if len(indices) > _MIN_STACK_SLICES and indices[1] - indices[0] > 3:
        indices = indices[1:]
    if len(indices) > _MIN_STACK_SLICES and indices[-1] - indices[-2] > 3:
        indices = indices[:-1]
    return indices


def _grouped(items: Iterable[_Item], match: Callable[[_Item, _Item], bool]) -> list[list[_Item]]:
    """Puts each item in the first group whose first member it matches."""
    groups: list[list[_Item]] = []
    for item in items:
        group = next((group for group in groups if match(group[0], item)), None)
        if group is None:
            groups.append([item])
        else:
            group.append(item)
    return groups
