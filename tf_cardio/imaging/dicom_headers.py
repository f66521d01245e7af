"""Where and when each MR image in a folder was taken, from the headers alone."""

import dataclasses
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from tf_cardio.errors import CardioError

_TAGS = {
    keyword: Tag(keyword)
    for keyword in (
        *("Modality", "ImageType", "FrameType", "ComplexImageComponent", "SOPInstanceUID"),
        *("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber", "InstanceNumber"),
        *("Rows", "Columns", "NumberOfFrames", "PhotometricInterpretation"),
        *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness"),
        *("AcquisitionDate", "AcquisitionTime", "FrameAcquisitionDateTime"),
        *("TriggerTime", "NominalCardiacTriggerDelayTime", "RescaleSlope", "RescaleIntercept"),
        *("ScanningSequence", "InversionTime", "InversionRecovery", "FlipAngle"),
        *("EchoTime", "EffectiveEchoTime"),
        *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
    )
}
# Where an enhanced multi-frame file keeps what a classic file has at its top level.
_FUNCTIONAL_GROUPS = [
    Tag(f"{name}Sequence")
    for name in (
        *("PlanePosition", "PlaneOrientation", "PixelMeasures", "PixelValueTransformation"),
        *("FrameContent", "CardiacSynchronization", "MRImageFrameType", "MREcho"),
        *("MRTimingAndRelatedParameters", "MRModifier"),
    )
]
_NOT_MAGNITUDE = {
    *("P", "PHASE", "PHASE MAP", "VELOCITY", "VELOCITY MAP", "R", "REAL", "I", "IMAGINARY")
}


@dataclasses.dataclass(frozen=True)
class Plane:
    """A grid of pixels in DICOM's LPS+ millimetres. Pairs are in the order (columns, rows)."""

    origin_mm: tuple[float, ...]
    directions: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    shape: tuple[int, int]

    @property
    def steps_mm(self) -> np.ndarray:
        """(3, 2) from one pixel to the next column, and to the next row."""
        return np.reshape(self.directions, (2, 3)).T * self.pixel_mm

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(self.directions[:3], self.directions[3:])
        return normal / np.linalg.norm(normal)

    @property
    def centre_mm(self) -> np.ndarray:
        return self.origin_mm + self.steps_mm @ (np.array(self.shape) - 1) / 2


@dataclasses.dataclass(frozen=True)
class Contrast:
    """The settings that tell a cine from other scans of the same plane. Zero means not stated."""

    echo_ms: float
    flip_degrees: float
    thickness_mm: float
    is_inversion_prepared: bool
    is_derived: bool


@dataclasses.dataclass(frozen=True)
class Image:
    """One picture: a classic file, or frame `index` of a multi-frame file.

    Attributes:
        acquired: Sorts images by when they were taken, as far as their headers tell.
        trigger_ms: Time since the R wave; zero if not stated.
    """

    path: Path
    index: int
    series_number: int
    series_uid: str = dataclasses.field(repr=False)
    acquired: tuple[str, int, int, int] = dataclasses.field(repr=False)
    trigger_ms: float
    plane: Plane
    contrast: Contrast
    slope: float
    intercept: float


def read_images(folder: Path) -> list[Image]:
    """Every grey magnitude MR image at any depth below the folder, copies counted once."""
    images: dict[tuple, Image] = {}
    patients, studies = set(), set()
    for path in _files_below(folder):
        try:
            header = _read_header(path)
            found = list(_images_in(header, path))
            patient, study, instance = (
                _text([header], keyword)
                for keyword in ("PatientID", "StudyInstanceUID", "SOPInstanceUID")
            )
        except PermissionError as error:
            raise CardioError(
                f"{folder} holds a file that may not be read; check its permissions."
            ) from error
        except Exception:  # pydicom fails in many ways on stray files. Gaps are found later.
            continue
        for image in found:
            images.setdefault((instance, image.acquired, image.plane, image.trigger_ms), image)
            patients.add(patient)
            studies.add(study)
    for kind, identifiers in (("patients", patients - {""}), ("studies", studies - {""})):
        if len(identifiers) > 1:
            raise CardioError(
                f"{folder} holds images of {len(identifiers)} {kind}; give each its own folder."
            )
    if not images:
        raise CardioError(
            f"{folder} holds no DICOM MR images with a position and a pixel spacing; give the "
            "folder that the scanner exported, or for NIfTI the file itself."
        )
    return list(images.values())


def _files_below(folder: Path) -> list[Path]:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(path for path in paths if path.is_file())


def _read_header(path: Path) -> pydicom.Dataset:
    with path.open("rb") as file:
        start = file.read(132)
        # Old exports lack the preamble and begin with a tag of group 2 or 8.
        if start[128:] != b"DICM" and start[:2] not in (b"\x02\x00", b"\x08\x00"):
            return pydicom.Dataset()
        file.seek(0)
        return pydicom.dcmread(
            file, stop_before_pixels=True, force=True, specific_tags=list(_TAGS.values())
        )


def _images_in(header: pydicom.Dataset, path: Path) -> Iterator[Image]:
    top = [header]
    is_grey = _text(top, "PhotometricInterpretation").startswith("MONOCHROME")
    if not is_grey or _text(top, "Modality") not in ("MR", ""):
        return
    shared = [
        group
        for item in _value(top, "SharedFunctionalGroupsSequence") or ()
        for group in _groups(item)
    ]
    frames = _value(top, "PerFrameFunctionalGroupsSequence") or [pydicom.Dataset()]
    if len(frames) != (_number(top, "NumberOfFrames") or 1):
        return
    for index, frame in enumerate(frames):
        sources = [*_groups(frame), *shared, header]
        plane = _plane(sources)
        kinds = _words(sources, "FrameType", "ImageType")
        if plane and _NOT_MAGNITUDE.isdisjoint([*kinds, _text(sources, "ComplexImageComponent")]):
            yield _image(sources, path, index, plane, is_derived="DERIVED" in kinds)


def _image(
    sources: Sequence[pydicom.Dataset], path: Path, index: int, plane: Plane, is_derived: bool
) -> Image:
    series_number = int(_number(sources, "SeriesNumber"))
    clock = _text(sources, "FrameAcquisitionDateTime") or (
        _text(sources, "AcquisitionDate") + _text(sources, "AcquisitionTime")
    )
    polarity = -1 if _text(sources, "PhotometricInterpretation") == "MONOCHROME1" else 1
    return Image(
        path=path,
        index=index,
        series_number=series_number,
        series_uid=_text(sources, "SeriesInstanceUID"),
        acquired=(clock, series_number, int(_number(sources, "InstanceNumber")), index),
        trigger_ms=_number(sources, "NominalCardiacTriggerDelayTime", "TriggerTime"),
        plane=plane,
        contrast=Contrast(
            echo_ms=_number(sources, "EffectiveEchoTime", "EchoTime"),
            flip_degrees=_number(sources, "FlipAngle"),
            thickness_mm=_number(sources, "SliceThickness"),
            is_inversion_prepared="IR" in _words(sources, "ScanningSequence")
            or _text(sources, "InversionRecovery") == "YES"
            or _number(sources, "InversionTime") > 0,
            is_derived=is_derived,
        ),
        slope=polarity * (_number(sources, "RescaleSlope") or 1),
        intercept=polarity * _number(sources, "RescaleIntercept"),
    )


def _plane(sources: Sequence[pydicom.Dataset]) -> Plane | None:
    origin, directions, spacing = (
        tuple(map(float, _value(sources, keyword) or ()))
        for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
    )
    if (len(origin), len(directions), len(spacing)) != (3, 6, 2):
        return None
    lengths = math.hypot(*directions[:3]), math.hypot(*directions[3:])
    cosine = sum(a * b for a, b in zip(directions[:3], directions[3:], strict=True))
    is_rectangular = abs(cosine) < 0.1 and all(abs(length - 1) < 0.01 for length in lengths)
    if not (is_rectangular and min(spacing) > 0 and math.isfinite(sum(origin + spacing))):
        return None
    shape = int(_number(sources, "Columns")), int(_number(sources, "Rows"))
    # PixelSpacing gives the distance between rows first.
    return Plane(origin, directions, spacing[::-1], shape)


def _groups(item: pydicom.Dataset) -> list[pydicom.Dataset]:
    return [group for tag in _FUNCTIONAL_GROUPS if tag in item for group in item[tag].value]


def _value(sources: Sequence[pydicom.Dataset], *keywords: str) -> Any:
    """The first value present, in order of keyword and then of source; None if there is none."""
    for tag in (_TAGS[keyword] for keyword in keywords):
        for source in sources:
            if tag in source and source[tag].value not in (None, ""):
                return source[tag].value
    return None


def _text(sources: Sequence[pydicom.Dataset], keyword: str) -> str:
    return str(_value(sources, keyword) or "")


def _words(sources: Sequence[pydicom.Dataset], *keywords: str) -> list[str]:
    value = _value(sources, *keywords)
    return list(value) if isinstance(value, MultiValue) else [str(value)]


def _number(sources: Sequence[pydicom.Dataset], *keywords: str) -> float:
    """Zero where the value is absent, or where an anonymiser has put text in its place."""
    try:
        number = float(_value(sources, *keywords))
    except (TypeError, ValueError):
        return 0.0
    return number if math.isfinite(number) else 0.0
