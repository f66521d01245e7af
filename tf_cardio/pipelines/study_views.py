"""A stack's long-axis views: which they are, whether they agree with it, and what they add."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tf_cardio.core.errors import CardioError, Flag, Place
from tf_cardio.imaging.volume import Volume
from tf_cardio.imaging.voxel_grid import VoxelGrid
from tf_cardio.io import nifti, nifti_parts, view_files
from tf_cardio.io.scan import PossibleView, Scan, read_scan
from tf_cardio.io.subject import Subject, grouped_by
from tf_cardio.measuring import long_axis
from tf_cardio.measuring.result import Provenance, Segmentation, ViewOrigin, joined
from tf_cardio.measuring.view import View
from tf_cardio.models.long_axis import agreement, base, naming

_DISAGREES = "view_disagrees"
_NO_NAME = "not the plane that best fits a 2-, 3- or 4-chamber view"


class Chosen(NamedTuple):
    """The views' scans by name, a line on each plane's fate, and flags for those that failed."""

    scans: dict[str, Scan]
    lines: list[str]
    concerns: list[Flag]


def choose(possible: Sequence[PossibleView], stack: Volume) -> Chosen:
    """Reads the best view of each kind, for the labels `stack`. A damaged one makes way."""
    usable = list(possible)
    scans: dict[PossibleView, Scan] = {}
    concerns: list[Flag] = []
    while True:
        names = naming.name_views([one.place for one in usable], stack) if usable else {}
        named = {usable[index]: name for name, index in names.items()}
        for one in named.keys() - scans.keys():
            with contextlib.suppress(CardioError):
                if (scan := one.read()).stack.array.shape[2] == 1:
                    scans[one] = scan
        if not (failed := [one for one in named if one not in scans]):
            lines = [_line(one.title, named.get(one)) for one in usable]
            if usable and not named:
                concerns.append(Flag("no_view_fits", "No other plane runs along the stack's LV."))
            return Chosen({name: scans[one] for one, name in named.items()}, lines, concerns)
        concerns += [view_files.unusable(one.title) for one in failed]
        usable = [one for one in usable if one not in failed]


def labelled(name: str, scan: Scan, label: Callable[[Volume], Volume]) -> View:
    image = _as_stored(scan)
    return View(name, label(image), scan.frame_interval_ms, image, dicom_sources=scan.dicom_sources)


def read_labels(
    subjects: Sequence[Subject], stack: Volume, meanings: Mapping[int, int]
) -> tuple[dict[str, View], list[str]]:
    """Anyone's label files as the views of the labels `stack`, and a line on each file's fate."""
    usable, lines = {}, []
    for subject in subjects:
        title = subject.labels[0].name
        try:
            stored = view_files.as_view(nifti_parts.read_phases(subject.labels)[0], title)
            usable[subject] = view_files.renumber(stored, title, meanings)
        except CardioError:
            lines.append(f"{title} left: not one readable slice with a cavity inside a wall")
    names = naming.name_views(list(usable.values()), stack) if usable else {}
    named = {list(usable)[index]: name for name, index in names.items()}
    lines += [_line(subject.labels[0].name, named.get(subject)) for subject in usable]
    return {name: _over_scan(name, usable[one], one) for one, name in named.items()}, lines


def with_origins(
    provenance: Provenance, views: Mapping[str, View], lines: Sequence[str], is_of_scans: bool
) -> Provenance:
    """Records what each view was made from: its scan, or else the labels themselves."""
    origins = {
        name: ViewOrigin.of((is_of_scans and view.scan) or view.labels, view.frame_interval_ms)
        for name, view in views.items()
    }
    return dataclasses.replace(provenance, series=[*provenance.series, *lines], views=origins)


def with_settled_base(stack: Volume, views: Mapping[str, View]) -> Volume:
    """By the views that agree with the stack, and show each of its frames."""
    beside = [_side_by_side(view, stack) for view in views.values()]
    whole = [pair[0] for pair in beside if pair[1] is stack and _agrees(_distance_mm(*pair))]
    return base.settle_base(stack, whole) if whole else stack


def with_base_note(result: Segmentation, unsettled: Volume) -> Segmentation:
    """Says where the result's stack is no longer `unsettled`."""
    if result.stack is unsettled:
        return result
    is_changed = (result.stack.array != unsettled.array).any(axis=(0, 1))
    changes = np.argwhere(is_changed[result.profile.base_to_apex]).tolist()
    if not changes:
        return result
    frames = list(grouped_by(changes, lambda change: change[0]).values())
    where = " and ".join(f"slice {each[0][0]} in {_frames(len(each))}" for each in frames)
    places = tuple(Place(each[0][0], each[len(each) // 2][1]) for each in frames)
    note = Flag("base_settled", f"By where they show the valves, they changed {where}.", places)
    return dataclasses.replace(result, notes=[*result.notes, note])


def with_views(result: Segmentation, views: Mapping[str, View]) -> Segmentation:
    """Gives a stack's result these views in place of any others, and measures those that agree."""
    if result.is_lone_view:
        return result
    distances = {
        name: _distance_mm(*_side_by_side(views[name], result.stack)) for name in sorted(views)
    }
    left_out = {name: views[name] for name, mm in distances.items() if not _agrees(mm)}
    flags = [flag for flag in result.flags if flag.name != _DISAGREES]
    return long_axis.with_long_axis(
        dataclasses.replace(
            result,
            views={name: views[name] for name in distances if name not in left_out},
            left_out_views=left_out,
            flags=joined([*flags, *(_disagrees(name, distances[name]) for name in left_out)]),
        )
    )


def _as_stored(scan: Scan) -> Volume:
    return view_files.as_view(nifti.read_with_grid(scan.assembled_image())[0], "The view")


def _over_scan(name: str, labels: Volume, subject: Subject) -> View:
    """The numbers don't need the scan, so one that is unreadable or lies elsewhere is left out."""
    with contextlib.suppress(CardioError):
        if subject.files:
            scan = read_scan(dataclasses.replace(subject, labels=()))
            image, grid = _as_stored(scan), VoxelGrid.of(labels)
            if grid.is_filled_by(image) and image.array.shape[3] == grid.shape[3]:
                return View(name, labels, scan.frame_interval_ms, grid.sample(image))
    return View(name, labels)


def _side_by_side(view: View, stack: Volume) -> tuple[Volume, Volume]:
    """The labels of both, in the frames that they share."""
    pairs = view.paired_frames(stack)
    shared = [frame for frame, own in enumerate(pairs) if own is not None]
    own = view.labels.with_array(view.labels.array[..., [own for own in pairs if own is not None]])
    return own, stack if len(shared) == len(pairs) else stack.with_array(stack.array[..., shared])


def _distance_mm(view: Volume, stack: Volume) -> float:
    return agreement.disagreement_mm(view, stack) if view.array.size else np.inf


def _agrees(distance_mm: float) -> bool:
    return distance_mm <= agreement.MOST_DISAGREEMENT_MM


def _disagrees(name: str, distance_mm: float) -> Flag:
    reason = f"The LV in {name} lies {distance_mm:.1f} mm from the stack's where they cross"
    if not np.isfinite(distance_mm):
        reason = f"No LV was found in {name} where it crosses the stack's"
    return Flag(_DISAGREES, f"{reason}, so that view is left out.", (Place(plane=name),))


def _frames(count: int) -> str:
    return f"{count} frame{'s' * (count > 1)}"


def _line(title: str, name: str | None) -> str:
    return f"{title} used: the {name[0]}-chamber view" if name else f"{title} left: {_NO_NAME}"
