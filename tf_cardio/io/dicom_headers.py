"""Where and when each MR image of a DICOM file was taken, from the headers alone."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pydicom
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from tf_cardio.io import nifti, vitals
from tf_cardio.io.study.picture import NOT_MAGNITUDE, Contrast, Image, PixelGrid, is_flow

_PERSON = ("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "StudyDate")
_TAGS = {
    keyword: Tag(keyword)
    for keyword in (
        *("Modality", "ImageType", "FrameType", "ComplexImageComponent", "SOPInstanceUID"),
        *(*_PERSON, "StudyInstanceUID", "StudyTime", "FrameOfReferenceUID"),
        *("SeriesInstanceUID", "SeriesNumber", "InstanceNumber", "PhaseContrast"),
        *("NominalInterval", "RRIntervalTimeNominal", "HeartRate", "CardiacNumberOfImages"),
        *("Rows", "Columns", "NumberOfFrames", "PhotometricInterpretation"),
        *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness"),
        *("AcquisitionDate", "AcquisitionTime", "FrameAcquisitionDateTime"),
        *("TriggerTime", "NominalCardiacTriggerDelayTime", "RescaleSlope", "RescaleIntercept"),
        *("ScanningSequence", "InversionTime", "InversionRecovery", "FlipAngle"),
        *("EchoTime", "EffectiveEchoTime", "PatientSize", "PatientWeight"),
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


class Identity(NamedTuple):
    """Says whose images they are, so it must reach no output. Any part may be blank."""

    person: tuple[str, ...]
    study: str
    frame_of_reference: str
    time: str


@dataclasses.dataclass(frozen=True)
class Header:
    """`images` are the file's grey magnitude MR images."""

    identity: Identity = dataclasses.field(repr=False)
    instance: str = dataclasses.field(repr=False)
    images: tuple[Image, ...]


def read_header(path: Path) -> Header | None:
    """None for a file that isn't DICOM or can't be read."""
    try:
        status = path.stat()
    except OSError:
        return None
    return _cached_header(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@functools.lru_cache(maxsize=4096)
def _cached_header(path: Path, version: tuple[int, ...]) -> Header | None:
    """Finding a case and reading it need the same headers. `version` changes with the file."""
    try:
        with nifti.silenced("pydicom"):
            if (header := _read_header(path)) is None:
                return None
            top = [header]
            person = tuple(_text(top, keyword).strip() for keyword in _PERSON)
            identity = Identity(
                person,
                study=_text(top, "StudyInstanceUID"),
                frame_of_reference=_text(top, "FrameOfReferenceUID"),
                time=_text(top, "StudyTime")[:6].rstrip("0"),
            )
            return Header(identity, _text(top, "SOPInstanceUID"), tuple(_images_in(header, path)))
    except Exception:  # pydicom fails in many ways on stray files. Gaps are found later.
        return None


def _read_header(path: Path) -> pydicom.Dataset | None:
    with path.open("rb") as file:
        start = file.read(132)
        # Old exports lack the preamble and begin with a tag of group 2 or 8.
        if start[128:] != b"DICM" and start[:2] not in (b"\x02\x00", b"\x08\x00"):
            return None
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
        if image := _image([*_groups(frame), *shared, header], path, index):
            yield image


def _image(sources: Sequence[pydicom.Dataset], path: Path, index: int) -> Image | None:
    """None unless it is a magnitude image with a place."""
    plane, kinds = _plane(sources), _words(sources, "FrameType", "ImageType")
    if not plane or NOT_MAGNITUDE & {*kinds, _text(sources, "ComplexImageComponent")}:
        return None
    series_number = int(_number(sources, "SeriesNumber"))
    clock = _text(sources, "FrameAcquisitionDateTime") or (
        _text(sources, "AcquisitionDate") + _text(sources, "AcquisitionTime")
    )
    polarity = -1 if _text(sources, "PhotometricInterpretation") == "MONOCHROME1" else 1
    rate_bpm = _number(sources, "HeartRate")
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
            is_derived="DERIVED" in kinds,
            is_flow=is_flow(kinds) or _text(sources, "PhaseContrast") == "YES",
        ),
        beat_ms=_number(sources, "RRIntervalTimeNominal", "NominalInterval")
        or (rate_bpm and 60_000 / rate_bpm),
        frames_in_beat=int(_number(sources, "CardiacNumberOfImages")),
        bsa_m2=vitals.body_surface_m2(
            _number(sources, "PatientSize"), _number(sources, "PatientWeight")
        ),
        slope=polarity * (_number(sources, "RescaleSlope") or 1),
        intercept=polarity * _number(sources, "RescaleIntercept"),
    )


def _plane(sources: Sequence[pydicom.Dataset]) -> PixelGrid | None:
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
    return PixelGrid(origin, directions, spacing[::-1], shape)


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
