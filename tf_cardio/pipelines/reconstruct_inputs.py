"""What `reconstruct` is given: which files are one heart, and what is already known of it."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_cardio.core import own_files, storage
from tf_cardio.core.errors import CardioError
from tf_cardio.imaging import label_meaning
from tf_cardio.imaging.labels import MYOCARDIUM, RV_CAVITY
from tf_cardio.imaging.volume import Volume
from tf_cardio.io import nifti, nifti_parts, nifti_subjects, walk
from tf_cardio.io.output_names import CONFIDENCE_FILE, LABELS_FILE, RECONSTRUCTION_FILE
from tf_cardio.io.subject import Subject, grouped_by, identify, is_nifti
from tf_cardio.measuring.result import Provenance, Segmentation, joined
from tf_cardio.models.reconstructor import label_maps
from tf_cardio.models.reconstructor.label_maps import HeartPlanes, LabelMap
from tf_cardio.pipelines import case_folder
from tf_cardio.pipelines.case_folder import CaseFolder
from tf_cardio.pipelines.measure import find_label_maps

_OUTPUTS = {RECONSTRUCTION_FILE, CONFIDENCE_FILE}


def find_hearts(paths: Iterable[str | os.PathLike], skip: Sequence[Path] = ()) -> list[Subject]:
    """As `measure` finds its cases, but a stack takes along the long-axis views in its folder."""
    hearts: list[Subject] = []
    for path in map(Path, paths):
        found = find_label_maps([path], skip)
        if walk.fault(path) or not path.is_dir() or case_folder.saved_subjects(path):
            hearts += found
            continue
        below = list(_hearts_below(path, [one for one in found if not one.error], skip))
        hearts += below + [one for one in found if one.error and not (below and one.path == path)]
    return hearts


def read_heart(sources: Sequence[Any], meanings: Mapping[int, int]) -> HeartPlanes:
    """From subjects, paths, images and results of `segment`, which are all of one heart."""
    known: list[Segmentation] = []
    maps: list[LabelMap] = []
    ignored: list[tuple[str, str]] = []
    for index, source in enumerate(map(_as_subject, sources)):
        extras = []
        if isinstance(source, Subject) and case_folder.is_saved(source.source):
            extras = [p for p in source.labels if own_files.usual_name(p.name) != LABELS_FILE]
            source = CaseFolder(source.source).load()
        if isinstance(source, Segmentation):
            known.append(source)
            stack = label_maps.label_map(source.stack, LABELS_FILE, is_measured=True)
            assert stack is not None
            maps.append(stack)
            kind, found = "long-axis view", {path.name: _view(path, maps[0]) for path in extras}
        else:
            volumes = _volumes(source, index)
            kind, found = "label map", {name: label_maps.label_map(v, name) for name, v in volumes}
        maps += filter(None, found.values())
        ignored += [(name, kind) for name in found if not found[name]]
    if not maps:
        raise label_meaning.not_labels(ignored[0][0])
    # A user's own file of a plane comes before the view that `segment` made of it.
    own_views = [each for each in maps if not each.is_measured and each.slice_count == 1]
    views = [v for result in known for v in _views_of(result) if all(map(v.is_apart, own_views))]
    heart = label_maps.planes_of(maps + views, meanings)
    first = known[0].provenance if known else Provenance("")
    notes = [f"{name} is no {kind}, and is ignored" for name, kind in ignored]
    description = "; ".join(filter(None, [first.description, heart.provenance.description, *notes]))
    return dataclasses.replace(
        heart,
        provenance=Provenance(
            description,
            first.frame_interval_ms,
            first.series,
            heart_rate_bpm=first.heart_rate_bpm,
            bsa_m2=first.bsa_m2,
        ),
        flags=joined([*(flag for result in known for flag in result.flags), *heart.flags]),
        is_edited=any(result.is_edited for result in known),
        optional=[view.name for view in views],
    )


def _views_of(result: Segmentation) -> Iterator[LabelMap]:
    """The long-axis views that agree with its stack, with a frame for each of the stack's."""
    for name, view in {} if result.is_lone_view else result.views.items():
        frames = view.paired_frames(result.stack)
        labels = view.labels.array[..., [frame or 0 for frame in frames]]
        # The model's RV comes and goes in this view, and would shake the mesh.
        last = MYOCARDIUM if name == "3ch" and not result.is_users_view(name) else RV_CAVITY
        labels = labels * (labels <= last) * np.array([each is not None for each in frames])
        if found := label_maps.label_map(view.labels.with_array(labels), name, is_measured=True):
            yield found


def _as_subject(source: Any) -> Any:
    """The usable subject of a path. Images and results stay as they are."""
    if isinstance(source, str | os.PathLike):
        source, *others = find_hearts([storage.local(source)])
        if others:
            raise CardioError(f"{source.path.parent} holds several hearts; give it outside a list.")
    if isinstance(source, Subject) and source.error:
        raise CardioError(source.error)
    return source


def _volumes(source: Subject | nifti.Source, index: int) -> Iterator[tuple[str, Volume]]:
    """Each with its name. The files of one label map's phases give one."""
    if not isinstance(source, Subject):
        yield f"image {index}", nifti.read_nifti(source)
    elif len(source.labels) > 1 and nifti_subjects.are_phases(source.labels):
        yield source.labels[0].name, nifti_parts.read_phases(source.labels)[0]
    else:
        yield from ((path.name, nifti.read_nifti(path)) for path in source.labels)


def _view(path: Path, stack: LabelMap) -> LabelMap | None:
    """A user's file in a case's folder may be a long-axis view, or a backup of the labels."""
    with contextlib.suppress(CardioError):
        view = label_maps.label_map(nifti.read_nifti(path), path.name)
        return view if view and view.crosses(stack) else None
    return None


def _hearts_below(root: Path, found: Sequence[Subject], skip: Sequence[Path]) -> Iterator[Subject]:
    saved = {subject.source for subject in found if case_folder.is_saved(subject.source)}
    yield from (subject for subject in found if subject.source in saved)
    unsaved = (subject for subject in found if subject.source not in saved)
    by_folder = grouped_by(unsaved, lambda subject: subject.labels[0].parent)
    passed_over = {*saved, *map(identify, skip)}

    def enters(folder: Path) -> bool:
        return identify(folder) not in passed_over and not (folder / CONFIDENCE_FILE).exists()

    for listing in walk.walk(root, enters):
        files = sorted(filter(is_nifti, listing.files))
        if _OUTPUTS.issubset(file.name for file in files):
            files = [file for file in files if file.name not in _OUTPUTS]
        subjects = [s for s in by_folder.get(listing.folder, []) if s.labels[0] in files]
        stacks = [subject for subject in subjects if _is_stack(subject.labels[0])]
        if sum(len(subject.labels) for subject in stacks) > 1:
            yield from subjects
        elif count := sum(map(_is_label_map, files)):
            # Without views, the case is the one that `measure` sees, and has its name.
            is_alone = len(subjects) == 1 and len(subjects[0].labels) == count
            yield Subject(
                listing.folder,
                identify(listing.folder),
                labels=tuple(files),
                named_after=subjects[0].named_after if is_alone else None,
            )


def _is_stack(path: Path) -> bool:
    try:
        return min((*nifti.open_image(path).shape, 1)[:3]) > 1
    except CardioError:  # It fails as a case of its own, or with the heart that it belongs to.
        return False


def _is_label_map(path: Path) -> bool:
    try:
        image = nifti.open_image(path)
        return nifti.few_values(image, label_meaning.MOST_VALUES, is_likely=False) is not None
    except CardioError:
        return True
