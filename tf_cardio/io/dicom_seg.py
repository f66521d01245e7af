"""Labels as DICOM Segmentation objects. Unlike every other output, they name the patient."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import highdicom
import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code
from pydicom.valuerep import format_number_as_ds

import tf_cardio
from tf_cardio.core.errors import CardioError
from tf_cardio.io import nifti
from tf_cardio.io.output_names import VIEW_NAMES
from tf_cardio.io.study.assembly import Sources
from tf_cardio.io.study.cine_slices import clustered
from tf_cardio.io.study.picture import Image, PixelGrid
from tf_cardio.io.subject import grouped_by

# In the order of their label values, which are also the segments' numbers.
_ANATOMY = {
    "LV cavity": (Code("87878005", "SCT", "Left ventricle"), (213, 94, 0)),
    "LV myocardium": (Code("49848007", "SCT", "Left Ventricle Myocardium"), (240, 228, 66)),
    "RV cavity": (Code("53085002", "SCT", "Right ventricle"), (30, 144, 255)),
    "Left atrium": (Code("82471001", "SCT", "Left atrium"), (255, 143, 208)),
    "Right atrium": (Code("73829009", "SCT", "Right atrium"), (127, 232, 255)),
}
_CATEGORY = Code("91723000", "SCT", "Anatomical Structure")
_ALGORITHM_FAMILY = Code("123110", "DCM", "Artificial Intelligence")
# They may be empty, but must be there, and anonymisers remove them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_SERIES_NUMBER = 9900


@dataclasses.dataclass(frozen=True)
class Labelling:
    """What to say of the labels.

    Attributes:
        count: Of the structures that were sought: 3, 2 without the RV, or 5 with the atria.
        phases: Names of frames, such as {0: "ED"}.
        view: The name of a long-axis view that is written beside its stack.
    """

    count: int
    is_edited: bool
    phases: Mapping[int, str]
    view: str = ""


def write(folder: Path, labels: np.ndarray, sources: Sources, labelling: Labelling) -> None:
    """One series, with a file for each frame of `labels` (columns, rows, slices, frames).

    An object has one grid, so slices that were acquired on another get files of their own.
    """
    folder.mkdir(exist_ok=True)
    series_uid, number = uid.generate_uid(), 0
    planes = {index: images[0].plane for index, images in sources.images.items()}
    grids = clustered(planes, lambda a, b: _are_alike(planes[a], planes[b]))
    header = functools.cache(_header)
    for frame in range(labels.shape[3]):
        for part, slices in enumerate(grids):
            images = [sources.images[index][frame] for index in slices]
            masks = np.stack([sources.as_acquired(labels[..., i, frame], i) for i in slices])
            name = f"Frame {frame} {labelling.phases.get(frame, '')}".strip()
            number += 1
            with nifti.silenced("pydicom"), nifti.silenced("highdicom"):
                headers = [header(image.path) for image in images]
                made = _segmentation(images, headers, masks, labelling, series_uid, number, name)
                ending = f"_{part}" if len(grids) > 1 else ""
                made.save_as(folder / f"{labelling.view}_frame_{frame:03d}{ending}.dcm".lstrip("_"))


def _are_alike(a: PixelGrid, b: PixelGrid) -> bool:
    same = np.allclose(a.directions + a.pixel_mm, b.directions + b.pixel_mm, 0, 1e-4)
    return a.shape == b.shape and bool(same)


def _header(path: Path) -> Dataset:
    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        if not header.get(keyword):
            raise CardioError(
                f"The images have no {keyword}, so a DICOM SEG can't refer to them; export them "
                "again with their UIDs, or drop --dicom_seg."
            )
    header.setdefault("SOPClassUID", uid.MRImageStorage)
    return header


def _segmentation(
    images: Sequence[Image],
    headers: Sequence[Dataset],
    masks: np.ndarray,
    labelling: Labelling,
    series_uid: str,
    number: int,
    name: str,
) -> Dataset:
    """`masks` is (images, rows, columns)."""
    stand_ins = [_stand_in(image, images[0], headers[0], i) for i, image in enumerate(images)]
    content = labelling.view or ("long axis" if labelling.count > 3 else "ventricles")
    made = highdicom.seg.Segmentation(
        source_images=stand_ins,
        pixel_array=masks,
        segmentation_type="BINARY",
        segment_descriptions=_descriptions(labelling),
        series_instance_uid=series_uid,
        series_number=_SERIES_NUMBER + ("", *VIEW_NAMES).index(labelling.view),
        series_description=f"tf_cardio {content}, research use only",
        sop_instance_uid=uid.generate_uid(),
        instance_number=number,
        content_label=name.upper().replace(" ", "_"),
        content_description=name,
        manufacturer="tf_cardio",
        manufacturer_model_name="tf_cardio segment",
        software_versions=tf_cardio.__version__,
        device_serial_number="0",
        specific_character_set="ISO_IR 192",
    )
    # As they are, for an archive to match: highdicom would refuse a birth date of 00000000.
    for keyword in _MAY_BE_EMPTY:
        setattr(made, keyword, str(headers[0].get(keyword) or ""))
    _refer_to_sources(made, images, headers)
    return made


def _descriptions(labelling: Labelling) -> list[highdicom.seg.SegmentDescription]:
    algorithm = highdicom.AlgorithmIdentificationSequence(
        "tf_cardio", _ALGORITHM_FAMILY, tf_cardio.__version__
    )
    return [
        highdicom.seg.SegmentDescription(
            segment_number=number,
            segment_label=name,
            segmented_property_category=_CATEGORY,
            segmented_property_type=code,
            algorithm_type="SEMIAUTOMATIC" if labelling.is_edited else "AUTOMATIC",
            algorithm_identification=algorithm,
            display_color=highdicom.color.CIELabColor.from_rgb(*rgb),
        )
        for number, (name, (code, rgb)) in enumerate(_ANATOMY.items(), 1)
        if number <= labelling.count
    ]


def _stand_in(image: Image, first: Image, header: Dataset, index: int) -> Dataset:
    """highdicom takes whole images of one series, each in a place of its own, and a frame of a cine
    is often not that. The stand-in's UID ends with `index`."""
    stand_in = Dataset()
    stand_in.file_meta = pydicom.FileMetaDataset()
    stand_in.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    for keyword in _MAY_BE_EMPTY:
        setattr(stand_in, keyword, None)
    for keyword in ("IssuerOfPatientID", "StudyDescription", "LossyImageCompression"):
        if header.get(keyword):
            stand_in.add(header[keyword])
    stand_in.StudyInstanceUID = header.StudyInstanceUID
    stand_in.FrameOfReferenceUID = header.get("FrameOfReferenceUID") or uid.generate_uid(
        entropy_srcs=[header.StudyInstanceUID]
    )
    stand_in.SOPClassUID = uid.MRImageStorage
    stand_in.SeriesInstanceUID, stand_in.SOPInstanceUID = "1.0", f"1.{index}"
    stand_in.Columns, stand_in.Rows = first.plane.shape
    numbers = {
        "ImagePositionPatient": image.plane.origin_mm,
        "ImageOrientationPatient": first.plane.directions,
        "PixelSpacing": first.plane.pixel_mm[::-1],
        # It must be stated. A plane claims the least.
        "SliceThickness": [first.contrast.thickness_mm or 1.0],
    }
    for keyword, values in numbers.items():
        setattr(stand_in, keyword, [format_number_as_ds(float(value)) for value in values])
    return stand_in


def _refer_to_sources(made: Dataset, images: Sequence[Image], headers: Sequence[Dataset]) -> None:
    """Puts the true images in the place of their stand-ins."""
    groups = made.PerFrameFunctionalGroupsSequence
    holders = made, *(group.DerivationImageSequence[0] for group in groups)
    # Frames share items, so all are read before any is changed.
    items = [item for holder in holders for item in holder.SourceImageSequence]
    indices = [int(item.ReferencedSOPInstanceUID.rpartition(".")[2]) for item in items]
    for item, index in zip(items, indices, strict=True):
        item.update(_reference(headers[index]))
        if "NumberOfFrames" in headers[index]:
            item.ReferencedFrameNumber = images[index].index + 1
    made.ReferencedSeriesSequence = []
    instances = {header.SOPInstanceUID: header for header in headers}.values()
    for series_uid, members in grouped_by(instances, lambda h: h.SeriesInstanceUID).items():
        series = Dataset()
        series.SeriesInstanceUID = series_uid
        series.ReferencedInstanceSequence = list(map(_reference, members))
        made.ReferencedSeriesSequence.append(series)


def _reference(header: Dataset) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID = header.SOPClassUID
    item.ReferencedSOPInstanceUID = header.SOPInstanceUID
    return item
