"""Each source image's pixels are 100 times its labels, so they say what its segments must be."""

import shutil
import subprocess

import numpy as np
import pydicom
import pytest
import synthetic_dicom
from cohort_runs import correct, dicom_of, rows, run, save
from label_stacks import PIXEL_MM, Thresholder, ventricles
from synthetic_dicom import ALONG_COLUMN, ALONG_ROW, decimals

from tf_cardio.cli.main import main
from tf_cardio.pipelines import segment

highdicom = pytest.importorskip("highdicom")

FRAMES = 3
NAME = "Müller^Zoë"


def cine():
    tags = {"PatientName": NAME, "SpecificCharacterSet": "ISO_IR 100", "FrameOfReferenceUID": "1.9"}
    return dicom_of(ventricles((1, 0.6, 0.8)), **tags)


def series_per_slice():
    images = cine()
    for index, image in enumerate(images):
        image.SeriesNumber = 1 + index // FRAMES
        image.SeriesInstanceUID = f"1.2.3.{image.SeriesNumber}"
    # One slice was planned again: turned by a right angle, with its rows and columns swapped.
    for image in images[4 * FRAMES : 5 * FRAMES]:
        corner = image.ImagePositionPatient + (image.Columns - 1) * PIXEL_MM * ALONG_ROW
        image.set_pixel_data(np.rot90(image.pixel_array).copy(), "MONOCHROME2", 16)
        image.ImageOrientationPatient = decimals([*ALONG_COLUMN, *-ALONG_ROW])
        image.ImagePositionPatient = decimals(corner)
    return images


def anonymised():
    images = cine()
    for image in images:
        del image.PatientName, image.PatientID, image.FrameOfReferenceUID, image.SliceThickness
    return images


def multi_frame():
    whole = synthetic_dicom.enhanced(cine())
    whole.SeriesInstanceUID = "1.2.3.4"
    return [whole]


def segmented(tmp_path, images, **options):
    synthetic_dicom.write(tmp_path / "a", images)
    assert run([tmp_path / "a"], tmp_path / "out", dicom_seg=True, **options) == 0
    return sorted(tmp_path.glob("out/a/dicom_seg/*.dcm"))


def masks_in(paths):
    """By the source image, its frame, and the segment."""
    masks = {}
    for made in map(highdicom.seg.segread, paths):
        for group, mask in zip(
            made.PerFrameFunctionalGroupsSequence, made.pixel_array, strict=True
        ):
            (source,) = group.DerivationImageSequence[0].SourceImageSequence
            number = group.SegmentIdentificationSequence[0].ReferencedSegmentNumber
            key = source.ReferencedSOPInstanceUID, source.get("ReferencedFrameNumber", 1), number
            assert key not in masks
            masks[key] = mask, group.PlanePositionSequence[0].ImagePositionPatient
    return masks


@pytest.mark.parametrize("study", [cine, series_per_slice, anonymised, multi_frame])
def test_each_frame_refers_to_its_own_image_and_is_valid(tmp_path, study):
    images = study()
    paths = segmented(tmp_path, images)
    masks = masks_in(paths)
    for image in images:
        groups = image.get("PerFrameFunctionalGroupsSequence")
        places = [group.PlanePositionSequence[0] for group in groups] if groups else [image]
        pictures = image.pixel_array.reshape(-1, image.Rows, image.Columns)
        for frame, (picture, place) in enumerate(zip(pictures, places, strict=True), 1):
            for number in np.unique(picture)[1:] // 100:
                mask, position = masks.pop((image.SOPInstanceUID, frame, number))
                np.testing.assert_array_equal(mask, picture == 100 * number)
                assert position == place.ImagePositionPatient
    assert not masks

    made = [pydicom.dcmread(path) for path in paths]
    referred = {
        (series.SeriesInstanceUID, instance.ReferencedSOPInstanceUID)
        for one in made
        for series in one.ReferencedSeriesSequence
        for instance in series.ReferencedInstanceSequence
    }
    assert referred == {(image.SeriesInstanceUID, image.SOPInstanceUID) for image in images}
    assert made[0].PatientName == images[0].get("PatientName", "")
    assert made[0].StudyInstanceUID == images[0].StudyInstanceUID
    codes = [one.SegmentedPropertyTypeCodeSequence[0].CodeValue for one in made[0].SegmentSequence]
    assert codes == ["87878005", "49848007", "53085002"]
    if shutil.which("dciodvfy"):
        said = subprocess.run(["dciodvfy", paths[0]], capture_output=True).stderr.decode("latin-1")
        assert "Segmentation" in said and "Error" not in said


def test_they_follow_a_correction_and_nothing_else_names_the_patient(tmp_path):
    images, output = cine(), tmp_path / "out"
    for image in images:
        image.add(pydicom.DataElement("PatientBirthDate", "DA", "00000000", validation_mode=0))
    paths = segmented(tmp_path, images, segmenter=Thresholder(finds_rv=False))
    # In the slice that `correct` clears.
    cleared = images[8 * FRAMES].SOPInstanceUID, 1, 1
    assert cleared in masks_in(paths)
    first = highdicom.seg.segread(paths[0])
    assert (first.segment_numbers, first.ContentDescription) == ([1, 2], "Frame 0 ED")
    assert first.get_pixels_by_source_instance([cleared[0]], combine_segments=True).max() == 2
    named = {p for p in output.rglob("*") if p.is_file() and b"ller^Zo" in p.read_bytes()}
    assert named == set(paths)

    before = paths[0].read_bytes()
    run([tmp_path / "a"], output)
    assert paths[0].read_bytes() == before
    correct(output / "a/segmentation.nii.gz")
    run([], output)
    assert not any(path.exists() for path in paths)
    run([tmp_path / "a"], output, dicom_seg=True)
    assert cleared not in masks_in(paths)
    assert pydicom.dcmread(paths[0]).SegmentSequence[0].SegmentAlgorithmType == "SEMIAUTOMATIC"


def test_the_flag_on_a_nifti_file_on_images_without_uids_and_without_the_extra(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(segment, "load_segmenter", lambda model_dir: Thresholder())
    images = dicom_of(ventricles([1]), SeriesInstanceUID="")
    synthetic_dicom.write(tmp_path / "in/a", images)
    save(tmp_path / "in/b.nii", ventricles())
    command = ["segment", str(tmp_path / "in"), f"--output_dir={tmp_path}/out", "--dicom_seg"]
    assert main(command) == 1
    assert "no SeriesInstanceUID" in rows(tmp_path / "out")["a"]["error"]
    assert "b: no DICOM SEG" in capsys.readouterr().err
    assert (tmp_path / "out/b/segmentation.nii.gz").is_file()
    monkeypatch.setattr(segment.importlib.util, "find_spec", lambda name: None)
    assert main(command) == 1
    assert "pip install highdicom" in capsys.readouterr().err
