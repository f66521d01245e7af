"""From the paths that a user gives to the subjects that they hold."""

import collections
import dataclasses
import functools
import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tf_cardio.io import nifti_subjects, walk
from tf_cardio.io.output_names import LABELS_FILE, RECONSTRUCTION_FILE, SCAN_FILE, STATE_FOLDER
from tf_cardio.io.subject import PART, Subject, grouped_by, identify, is_nifti

_NOT_DICOM = {
    *(".json", ".txt", ".csv", ".tsv", ".cfg", ".xml", ".html", ".md", ".pdf", ".log", ".ini"),
    *(".png", ".jpg", ".jpeg", ".svg", ".vtk", ".bval", ".bvec", ".db", ".exe", ".dll"),
}
# Folders that say how a study is stored, and not whose it is.
_STORAGE = re.compile(r"dicoms?|dcm|dicomdir|images|nifti|sax?|cine|(st|se|series)[-_ ]?\d+", re.I)

Paths = Iterable[str | os.PathLike]


def find_scans(paths: Paths, skip: Sequence[Path] = ()) -> list[Subject]:
    """Every subject with a scan. A path that can't be used gives a subject with an `error`.

    Args:
        paths: NIfTI files, and folders of any number of subjects.
        skip: Output folders, whose results are no inputs. Those of earlier runs are recognised.
    """
    subjects = []
    for path in map(Path, paths):
        if cause := walk.fault(path):
            subjects.append(_failed(path, cause))
        elif path.is_dir():
            subjects += _scans_below(path, skip)
        elif path.name.upper() == "DICOMDIR":
            subjects += _scans_below(path.parent, skip)
        else:
            subjects.append(nifti_subjects.scan_file(path))
    return _distinct(subjects)


def find_label_maps(paths: Paths, skip: Sequence[Path] = ()) -> list[Subject]:
    """Like `find_scans` for label maps. `files` has the scan, if that lies beside them."""

    @functools.cache
    def beside(folder: Path) -> dict[str, list[Path]]:
        return nifti_subjects.index(filter(is_nifti, next(walk.walk(folder)).files))

    subjects = []
    for path in map(Path, paths):
        if cause := walk.fault(path):
            subjects.append(_failed(path, cause))
        elif path.is_dir():
            subjects += _label_maps_below(path, skip)
        elif path.name == LABELS_FILE:
            subjects.append(_segmented(path.parent))
        else:
            subjects.append(nifti_subjects.label_file(path, beside(path.parent)))
    scans = {identify(file) for subject in subjects for file in subject.files}
    return _distinct([subject for subject in subjects if subject.source not in scans])


def _scans_below(root: Path, skip: Sequence[Path]) -> list[Subject]:
    listings = list(walk.walk(root, lambda folder: not _is_result(folder, skip)))
    subjects: list[Subject] = []
    lacking: list[Subject] = []
    for listing in listings:
        found, without = nifti_subjects.find_scans(list(filter(is_nifti, listing.files)))
        subjects += found
        lacking += without
    others = {listing.folder: list(filter(_may_be_dicom, listing.files)) for listing in listings}
    others = {folder: files for folder, files in others.items() if files}
    studies = _dicom_subjects(root, others, subjects) if others else []
    subjects += studies

    # Label maps and views are no case where their subject has a scan in another folder.
    owners = nifti_subjects.index(file for subject in subjects for file in subject.files[:1])
    homes = {subject.path for subject in subjects}
    subjects = _with_views_from_afar(subjects, lacking)
    for subject in lacking:
        is_known = subject.path.name.casefold() in owners
        if not is_known and homes.isdisjoint([subject.path, *subject.path.parents]):
            subjects += subject.views or [subject]
    subjects += _faults(listings, {study.path for study in studies})
    if len(subjects) > 1:
        subjects += _without_mr_images(root, others, subjects)
    return subjects or [_failed(root, _no_scan(root))]


def _with_views_from_afar(subjects: list[Subject], lacking: Sequence[Subject]) -> list[Subject]:
    """Gives a scan the views in other folders whose names have its owner, and no other scan's."""
    views = (view for subject in lacking for view in subject.views)
    views_of = grouped_by(views, lambda view: nifti_subjects.owner_of(view.files[0]))
    owners = [nifti_subjects.owner_of(subject.files[0]) for subject in subjects]
    counts = collections.Counter(owners)
    return [
        dataclasses.replace(subject, views=(*subject.views, *views_of[owner]))
        if owner and owner in views_of and counts[owner] == 1 and is_nifti(subject.files[0])
        else subject
        for subject, owner in zip(subjects, owners, strict=True)
    ]


def _label_maps_below(root: Path, skip: Sequence[Path]) -> list[Subject]:
    own = {os.path.realpath(folder) for folder in skip} - {os.path.realpath(root)}

    def enters(folder: Path) -> bool:
        is_own = os.path.realpath(folder.parent) in own and _is_result(folder, skip)
        return not is_own and not (folder.parent / LABELS_FILE).exists()

    listings = list(walk.walk(root, enters))
    subjects = _faults(listings, set())
    for listing in listings:
        if listing.folder / LABELS_FILE in listing.files:
            subjects.append(_segmented(listing.folder))
        else:
            subjects += nifti_subjects.find_label_maps(list(filter(is_nifti, listing.files)))
    cause = f"{root} holds no label maps as .nii or .nii.gz; check the path."
    return subjects or [_failed(root, cause)]


def _dicom_subjects(
    root: Path, folders: dict[Path, list[Path]], others: Sequence[Subject]
) -> list[Subject]:
    """Names each examination after the outermost folder that holds nothing else."""
    from tf_cardio.io import dicom_subjects

    examinations = dicom_subjects.find_examinations(folders)
    homes = [{file.parent for file in one.files} for one in examinations]
    studies_in = collections.Counter(folder for home in homes for folder in _and_above(home))
    has_others = _and_above({other.files[0].parent for other in others})
    subjects: dict[Path, Subject] = {}
    for examination, home in zip(examinations, homes, strict=True):
        # Reading fails on a closed file, which may be one of the stack's.
        closed = (file for f in home for file in folders[f] if not os.access(file, os.R_OK))
        inner = Path(os.path.commonpath(list(home)))
        files = tuple(sorted({*examination.files, *closed}))
        own = [f for f in (inner, *inner.parents) if f.is_relative_to(root) and studies_in[f] == 1]
        if own:
            path = next((folder for folder in reversed(own) if folder not in has_others), inner)
            source = identify(path)
            above = path.absolute() if path.name not in ("", "..") else source
            while _STORAGE.fullmatch(above.name) and (path == root or studies_in[path.parent] == 1):
                above = above.parent
            named_after = identify(above)
        else:
            path, folder = inner, identify(inner)
            study = min(examination.studies, default="")
            codes = (_code(study + salt) for salt in ("", files[0].name, str(files[0])))
            source = next(s for code in codes if (s := folder / f"{PART}{code}") not in subjects)
            named_after = folder.with_name(f"{folder.name}_{source.name.removeprefix(PART)}")
        aliases = tuple(dict.fromkeys([*map(identify, own), *([named_after] if own else [])]))
        subjects[source] = Subject(path, source, files, (), aliases, named_after)
    return list(subjects.values())


def _code(text: str) -> str:
    """Tells apart the studies in one folder without showing any of their identifiers."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]


def _without_mr_images(
    root: Path, folders: dict[Path, list[Path]], subjects: Sequence[Subject]
) -> list[Subject]:
    """A cohort's folders of DICOM files that gave no subject, which must not just vanish."""
    if not folders:
        return []
    from tf_cardio.io.dicom_headers import read_header

    files = {file for subject in subjects for file in subject.files}
    used = {folder for folder, held in folders.items() if not files.isdisjoint(held)}
    used = _and_above(used | {subject.path for subject in subjects})
    inner = (folder for folder in folders if folder != root)
    tops = {folder: root / folder.relative_to(root).parts[0] for folder in inner}
    unused = {top for f, top in tops.items() if top not in used and read_header(folders[f][0])}
    return [_failed(folder, _no_scan(folder)) for folder in unused]


def _faults(listings: Sequence[walk.Listing], studies: set[Path]) -> list[Subject]:
    """Broken links and closed folders. Those among a study's files show as its missing images."""
    return [
        _failed(path, cause)
        for listing in listings
        for path, cause in listing.faults.items()
        if is_nifti(path)
        or path == listing.folder
        or (_may_be_dicom(path) and studies.isdisjoint(path.parents))
    ]


def _segmented(folder: Path) -> Subject:
    labels, scan = folder / LABELS_FILE, folder / SCAN_FILE
    files = (scan,) if scan.is_file() else ()
    return Subject(labels, identify(labels), files, (labels,), named_after=identify(folder))


def _is_result(folder: Path, skip: Sequence[Path]) -> bool:
    if not any(os.access(folder / name, os.F_OK) for name in (LABELS_FILE, RECONSTRUCTION_FILE)):
        return False
    is_skipped = os.path.realpath(folder.parent) in map(os.path.realpath, skip)
    return is_skipped or (folder.parent / STATE_FOLDER).is_dir()


def _may_be_dicom(path: Path) -> bool:
    return not is_nifti(path) and path.suffix.lower() not in _NOT_DICOM


def _and_above(folders: set[Path]) -> set[Path]:
    return folders | {parent for folder in folders for parent in folder.parents}


def _no_scan(folder: Path) -> str:
    return (
        f"{folder} holds no NIfTI scan, and no DICOM MR images with a position and a pixel "
        "spacing; give the folder that the scanner or the converter wrote, unpacked and readable."
    )


def _failed(path: Path, cause: str) -> Subject:
    return Subject(path, identify(path), error=cause)


def _distinct(subjects: Iterable[Subject]) -> list[Subject]:
    """A subject that several paths lead to counts once."""
    found = {
        (tuple(map(identify, (subject.labels or subject.files)[:1])), len(subject.files))
        if not subject.error
        else subject.source: subject
        for subject in subjects
    }
    return list({subject.source: subject for subject in found.values()}.values())
