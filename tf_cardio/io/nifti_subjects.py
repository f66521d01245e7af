"""Sorts the NIfTI files of one folder into subjects, by their names, headers and sidecars."""

import collections
import dataclasses
import functools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from tf_cardio.core.errors import CardioError
from tf_cardio.imaging.label_meaning import MOST_VALUES
from tf_cardio.io import nifti, nifti_parts
from tf_cardio.io.sidecar import Sidecar, original_stem, read_sidecar, sidecar_path
from tf_cardio.io.study.picture import PixelGrid
from tf_cardio.io.study.spacing import MIN_STACK_SLICES
from tf_cardio.io.study.views import LEAST_DEGREES_TO_STACK
from tf_cardio.io.subject import PART, Subject, grouped_by, identify, stem


def _word(pattern: str) -> re.Pattern:
    return re.compile(rf"(?<![^\W_])(?:{pattern})(?![^\W_])", re.IGNORECASE)


_LABELS = _word(r"gt|seg\d?|segmentations?|labels?|masks?|pred|prediction|truth")
_LONG_AXIS = _word(r"la|lax|hla|vla|[lr]vot|[234]ch|ch[234]")
_PHASE = _word(r"ed|es|(?:end[_-]?)?(?:dia|sy)stole|(?:frame|fr|phase)[_-]?(\d+)")
_SHORT_AXIS = _word("sa|sax")
_PLAIN = _word("4d|cine|image|img|scan")
# What dcm2niix adds to a name to tell the files of one series apart.
_CONVERTER_ENDINGS = re.compile(r"(_(t\d+|e\d+|i\d+|ph|real|imaginary|Eq_\d+|ROI\d+)[a-z]?)+$")
_CONVERTED_NAME = re.compile(r"_\d+[a-z]?$")  # They end with the series number.
_IDENTITY_FIELDS = ("PatientID", "PatientName", "PatientBirthDate", "MagneticFieldStrength")


@dataclasses.dataclass(frozen=True, eq=False)
class _File:
    """What a header tells. A file that can't be read has no planes, and fails its case."""

    path: Path
    planes: Sequence[PixelGrid] = ()
    frames: int = 1
    sidecar: Sidecar = dataclasses.field(default_factory=lambda: Sidecar({}))
    is_label_map: bool = False

    @functools.cached_property
    def owner(self) -> str:
        return _owner(self.path)

    @property
    def phase(self) -> float | None:
        return _phase(self.path) if self.frames == 1 else None


_Files = list[_File]


def find_scans(paths: Sequence[Path]) -> tuple[list[Subject], list[Subject]]:
    """Returns the subjects that have a scan, and those with only label maps or `views`."""
    replaced = {original_stem(path) for path in paths if original_stem(path) != stem(path)}
    files = [_inspect(path, wants_labels=False) for path in paths if stem(path) not in replaced]
    images = [file for file in files if not file.is_label_map]
    scans = _scans(images)
    taken = {file for scan in scans for file in scan}
    scans, views_of, lone = _with_views(scans, _sequences([f for f in images if f not in taken]))
    lacking = []
    by_owner = grouped_by(files, lambda file: file.owner.casefold())
    for owner, members in by_owner.items():
        views = tuple(_view(view) for view in lone if view[0].owner.casefold() == owner)
        if views or not scans:
            subject = _subject(members, is_alone=len(by_owner) == 1, name=members[0].owner)
            error = f"{subject.path} has only label maps; use `tf-cardio measure` for those."
            lacking.append(dataclasses.replace(subject, files=(), views=views, error=error))
    return [
        dataclasses.replace(_subject(scan, len(scans) == 1), views=tuple(map(_view, views)))
        for scan, views in zip(scans, views_of, strict=True)
    ], lacking


def find_label_maps(paths: Sequence[Path]) -> list[Subject]:
    """The subjects that have label maps, each named as its scan is."""
    files = [_inspect(path, wants_labels=True) for path in paths]
    images = [file for file in files if not file.is_label_map]
    scans = _with_views(_scans(images), [])[0]
    maps, views_of, lone = _with_views(
        _sequences([f for f in files if f.is_label_map and not is_long_axis(f.path)]),
        _sequences([f for f in files if f.is_label_map and is_long_axis(f.path)]),
    )
    scans_of = grouped_by(scans, lambda scan: scan[0].owner.casefold())
    images_of = index(file.path for file in images)
    rivals = collections.Counter(labels[0].owner.casefold() for labels in maps)

    def with_scan(subject: Subject, labels: _Files) -> Subject:
        drawn = tuple(file.path for file in labels)
        beside = [_scan_of(path, images_of.get(labels[0].owner.casefold(), ())) for path in drawn]
        under = tuple(filter(None, beside)) if all(beside) else ()
        return dataclasses.replace(subject, files=under, labels=drawn)

    subjects = []
    for labels, views in zip(maps, views_of, strict=True):
        owner = labels[0].owner.casefold()
        own = named = with_scan(_subject(labels, len(maps) == 1), labels)
        if rivals[owner] == 1 and len(scans_of.get(owner, ())) == 1:
            named = _subject(scans_of[owner][0], len(scans) == 1)
        beside = tuple(with_scan(_view(view), view) for view in views)
        subjects.append(dataclasses.replace(own, named_after=named.named_after, views=beside))
    return subjects + [with_scan(_view(view), view) for view in lone]


def scan_file(path: Path) -> Subject:
    """A file that was given by itself."""
    return _subject([_File(path)], is_alone=False)


def label_file(path: Path, by_owner: dict[str, list[Path]]) -> Subject:
    """A label map that was given by itself. `by_owner` is `index` of the files beside it."""
    others = [other for other in by_owner.get(_owner(path).casefold(), ()) if other != path]
    scan = _scan_of(path, [other for other in others if not _LABELS.search(stem(other))])
    if scan is None or not _LABELS.search(stem(path)) or _inspect(scan, False).is_label_map:
        return dataclasses.replace(scan_file(path), files=(), labels=(path,))
    return Subject(path, identify(path), (scan,), (path,), named_after=scan_file(scan).named_after)


def index(paths: Iterable[Path]) -> dict[str, list[Path]]:
    return grouped_by(paths, owner_of)


def owner_of(path: Path) -> str:
    return _owner(path).casefold()


def are_phases(paths: Sequence[Path]) -> bool:
    """Whether a subject's files are named as the phases of one scan."""
    return len({_without(path, _PHASE) for path in paths}) == 1 and all(
        _phase(path) is not None for path in paths
    )


def _inspect(path: Path, wants_labels: bool) -> _File:
    """A file that could be a scan or a label map is taken for what is wanted."""
    is_named_labels = bool(_LABELS.search(stem(path)))
    sidecar = Sidecar({})
    try:
        image = nifti.open_image(path)
        sidecar = read_sidecar(image, path)
        planes = nifti_parts.planes_of(image)
        is_scan = sidecar.is_converted and sidecar_path(path).is_file()
        values = None if is_scan else nifti.few_values(image, MOST_VALUES, is_named_labels)
    except CardioError:
        return _File(path, sidecar=sidecar, is_label_map=is_named_labels)
    is_label_map = values is not None and (
        is_named_labels or wants_labels or 0 < values.max() <= MOST_VALUES
    )
    return _File(path, planes, math.prod(image.shape[3:]), sidecar, is_label_map)


def _scans(files: _Files) -> list[_Files]:
    """The files of each short-axis scan."""
    converted = [
        file for file in files if file.sidecar.is_converted and file.phase is None and file.planes
    ]
    studies = list(grouped_by(converted, _study).values())
    whole = [study for study in studies if len(study) > 1]
    # A damaged file must fail its study, which would otherwise lack a slice or a frame unnoticed.
    for file in (file for file in files if not file.planes):
        like = (study for study in whole if _numberless(study[0].path) == _numberless(file.path))
        next(like, []).append(file)
    taken = {file for study in whole for file in study}
    rest = [file for file in files if file not in taken and not is_long_axis(file.path)]
    stacks = list(_stacks_of_single_slices(rest))
    taken = {file for stack in stacks for file in stack}
    return whole + stacks + _sequences([file for file in rest if file not in taken])


def _with_views(
    scans: list[_Files], views: list[_Files]
) -> tuple[list[_Files], list[list[_Files]], list[_Files]]:
    """The scans that are no other's view, the views of each, and the views of none.

    `views` are named as such, and go to a stack of the same owner. A folder's only stack also takes
    the single slices that cross it, whatever their names, unless those give another owner.
    """
    stacks = [scan for scan in scans if _is_stack(scan)]
    sole = stacks[0][0] if len(stacks) == 1 else None
    unnamed = [scan for scan in scans if sole and not _is_stack(scan) and _crosses(scan[0], sole)]
    scans = [scan for scan in scans if scan not in unnamed]

    def belongs(view: _File, scan: _Files) -> bool:
        if view.owner.casefold() == scan[0].owner.casefold():
            return _is_stack(scan) or not scan[0].planes
        return scan[0] is sole and not (view.owner and sole.owner) and _crosses(view, sole)

    views_of = [
        [view for view in views if belongs(view[0], scan)] + unnamed * (scan[0] is sole)
        for scan in scans
    ]
    return scans, views_of, [view for view in views if not any(view in each for each in views_of)]


def _is_stack(files: _Files) -> bool:
    return len(files[0].planes) > 1 or (len(files) > 1 and files[0].phase is None)


def _crosses(view: _File, stack: _File) -> bool:
    if not view.planes or not stack.planes:
        return False
    return view.planes[0].degrees_to(stack.planes[0]) > LEAST_DEGREES_TO_STACK


def _view(files: _Files) -> Subject:
    """Named after its file and, where that says nothing of the owner, its folder."""
    subject, first = _subject(files, is_alone=False), files[0]
    home = identify(first.path.parent)
    name = first.path.name if len(files) == 1 else _without(first.path, _PHASE)
    named_after = home / name if first.owner else home.parent / f"{home.name}_{name}"
    return dataclasses.replace(subject, named_after=named_after, is_view=True)


def _study(file: _File) -> tuple:
    """Equal for the files of one study, as far as their sidecars and names can tell."""
    return (_study_name(file).casefold(), *map(file.sidecar.text, _IDENTITY_FIELDS))


def _study_name(file: _File) -> str:
    """A converted file's name without the parts that differ between the series of a study."""
    name = _squeezed(_CONVERTER_ENDINGS.sub("", stem(file.path)))
    protocols = (_squeezed(file.sidecar.text(key)) for key in ("SeriesDescription", "ProtocolName"))
    for protocol in sorted(filter(None, protocols), key=len, reverse=True):
        name = name.replace(protocol, "", 1)
    # A letter marks a name that was taken: by another slice, or by another subject's whole cine.
    letter = "" if len(file.planes) > 1 and file.frames > 1 else "[a-z]?"
    if number := int(file.sidecar.number("SeriesNumber")):
        name = re.sub(rf"^(.*)(?<![^_])0*{number}{letter}(?![^_])", r"\1", name)
    return _squeezed(name)


def _stacks_of_single_slices(files: _Files) -> Iterator[_Files]:
    """Parallel slices on one grid, each in another place, which two subjects never give."""

    def grid(file: _File) -> tuple:
        plane = file.planes[0]
        return (plane.shape, *np.round(plane.directions + plane.pixel_mm, 3), file.phase)

    for members in grouped_by((file for file in files if len(file.planes) == 1), grid).values():
        normal = members[0].planes[0].normal
        centres_mm = np.array([file.planes[0].centre_mm for file in members])
        depths_mm = centres_mm @ normal
        sideways_mm = np.ptp(centres_mm - np.outer(depths_mm, normal), axis=0).max()
        is_spread = len(members) >= MIN_STACK_SLICES and np.diff(np.sort(depths_mm)).min() > 1
        if is_spread and sideways_mm < 5:
            yield members


def _sequences(files: _Files) -> list[_Files]:
    """Each file alone, but phases together. A cine stands for the phases that were cut from it."""
    found = [[file] for file in files if file.phase is None]

    def scan(file: _File) -> tuple:
        shape = file.planes[0].shape if file.planes else None
        return file.owner.casefold(), _kind(file.path), _view_words(file.path), shape

    cines = {scan(file) for file in files if file.frames > 1}
    phases = (file for file in files if file.phase is not None)
    for members in grouped_by(phases, lambda file: _without(file.path, _PHASE)).values():
        members = list({file.phase: file for file in members}.values())  # As .nii and as .nii.gz.
        if scan(members[0]) not in cines:
            found.append(sorted(members, key=lambda file: file.phase or 0))
    return found


def _subject(files: _Files, is_alone: bool, name: str | None = None) -> Subject:
    """`is_alone` says that the folder holds no other subject."""
    first, folder = files[0], files[0].path.parent
    paths = [file.path for file in files]
    paths += filter(Path.is_file, map(sidecar_path, paths.copy()))
    if len(files) == 1 and name is None:
        source = named_after = identify(first.path)
        # Datasets use names such as sa and ED_image in every subject's folder.
        is_layout = _SHORT_AXIS.search(stem(source)) or _PHASE.search(stem(source))
        if not first.owner and (is_alone or is_layout):
            named_after = source.parent.parent / f"{source.parent.name}_{source.name}"
        elif is_alone and first.sidecar.is_converted and _CONVERTED_NAME.search(stem(source)):
            named_after = identify(folder)
        return Subject(first.path, source, tuple(paths), named_after=named_after)

    are_named = name is not None or are_phases([file.path for file in files])
    name = first.owner if are_named else _study_name(first)
    shared = _without(first.path, _PHASE) if are_named else name
    home = identify(folder)
    is_folders = not name or (is_alone and not (are_named and re.search(r"\d", name)))
    source = home if is_alone and not are_named else home / f"{PART}{shared}"
    return Subject(
        folder if is_folders else folder / name,
        source,
        tuple(paths),
        named_after=home if is_folders else home / name,
    )


def _scan_of(labels: Path, images: Sequence[Path]) -> Path | None:
    """Among its owner's images, the one that a label map was drawn on."""
    found = [
        path
        for path in images
        if _phase(path) == _phase(labels) and _view_words(path) == _view_words(labels)
    ]
    return found[0] if len(found) == 1 else None


def _owner(path: Path) -> str:
    """The part of a file's name that says whose it is: patient001 of patient001_frame12_gt."""
    return _without(path, _LABELS, _LONG_AXIS, _PHASE, _SHORT_AXIS, _PLAIN)


def _phase(path: Path) -> float | None:
    """Sorts frames by their number, and ED before ES."""
    found = _PHASE.search(stem(path))
    if found is None:
        return None
    return int(found[1]) if found[1] else float("d" not in found[0].lower().removeprefix("end"))


def _kind(path: Path) -> str:
    return " ".join(_LABELS.findall(stem(path).lower()))


def _view_words(path: Path) -> tuple[str, ...]:
    return tuple(_LONG_AXIS.findall(stem(path).lower()))


def is_long_axis(path: Path) -> bool:
    return bool(_LONG_AXIS.search(stem(path))) and not _SHORT_AXIS.search(stem(path))


def _numberless(path: Path) -> str:
    return re.sub(r"\d+", "", _CONVERTER_ENDINGS.sub("", stem(path)))


def _without(path: Path, *words: re.Pattern) -> str:
    name = stem(path)
    for word in words:
        name = word.sub("", name)
    return re.sub(r"([-_. ])[-_. ]+", r"\1", name).strip("-_. ")


def _squeezed(text: str) -> str:
    return re.sub(r"[\W_]+", "_", text).strip("_")
