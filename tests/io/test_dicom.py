import shutil

import gdcm
import nibabel as nib
import numpy as np
import pydicom
import pytest
import synthetic_dicom as made
from pydicom.fileset import FileSet
from synthetic_dicom import (
    LPS_TO_RAS,
    cine,
    decimals,
    enhanced,
    picture,
    pixels,
    series,
    view,
    write,
)

from tf_cardio.core.errors import CardioError
from tf_cardio.io.nifti import save_nifti
from tf_cardio.io.scan import read_scan

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
STACK = range(5)


@pytest.fixture
def read(tmp_path):
    def write_and_read(datasets):
        write(tmp_path, datasets)
        return read_scan(tmp_path)

    return write_and_read


def test_pixels_land_where_their_headers_place_them(read, tmp_path):
    scan = read(series(7, STACK))
    assert scan.description == "DICOM series 7: 5 slices x 4 frames"
    assert (scan.is_assembled, scan.missing_slices, scan.frame_interval_ms) == (True, (), 200)

    save_nifti(tmp_path / "scan.nii", scan.assembled_image())
    save_nifti(tmp_path / "labels.nii", scan.on_input_grid(scan.stack.array > 800))
    saved, labels = nib.load(tmp_path / "scan.nii"), nib.load(tmp_path / "labels.nii")
    column, row, position, frame = 4, 9, 3, 2
    place_mm = LPS_TO_RAS * (
        made.ORIGIN_MM
        + column * made.COLUMN_MM * made.ALONG_ROW
        + row * made.ROW_MM * made.ALONG_COLUMN
        + position * made.SLICE_MM * made.TOWARDS_APEX
    )
    for array, affine in [(scan.stack.array, scan.stack.affine), (saved.dataobj, saved.affine)]:
        index = nib.affines.apply_affine(np.linalg.inv(affine), place_mm)
        np.testing.assert_allclose(index, index.round(), atol=1e-3)
        assert array[(*index.round().astype(int), frame)] == picture(position, frame)[row, column]
    np.testing.assert_array_equal(labels.dataobj, saved.get_fdata() > 800)
    np.testing.assert_array_equal(labels.affine, saved.affine)
    assert read_scan(tmp_path / "scan.nii").frame_interval_ms == pytest.approx(200)
    assert b"Doe" not in (tmp_path / "scan.nii").read_bytes() + repr(scan).encode()


def test_finds_a_series_for_each_slice_among_views_scouts_and_stray_files(tmp_path):
    for position in STACK:
        write(tmp_path / "a" / str(position), series(20 - position, [position]))
    write(tmp_path / "four chamber", view(3, made.TOWARDS_APEX, made.ALONG_ROW, slices=3))
    write(tmp_path / "axial cine", view(4, [1, 0, 0], [0, 1, 0], slices=7))
    write(tmp_path / "scout", view(1, [1, 0, 0], [0, 0, -1], slices=9, frames=1))
    shutil.copytree(tmp_path / "a" / "2", tmp_path / "copy")
    FileSet().write(tmp_path)  # A DICOMDIR.
    for name, content in enumerate([b"", b"notes", bytes(128) + b"DICM\x02", b"\x08\x00" * 99]):
        (tmp_path / f"{name}.dcm").write_bytes(content)
    scan = read_scan(tmp_path)
    np.testing.assert_array_equal(pixels(scan), cine(STACK))
    assert scan.description == "DICOM series 16, 17, 18, 19, 20: 5 slices x 4 frames"


PARALLEL_SCANS = {
    "late enhancement": {"positions": range(7), "frames": 1, "TriggerTime": 600},
    "inversion scout": {"positions": [2], "ScanningSequence": ["GR", "IR"]},
    "T1 map": {"positions": range(7), "InversionTime": 120},
    "perfusion": {"positions": range(7), "frame_ms": 900},
    "perfusion at one phase": {"positions": [1, 2, 3], "frames": 12, "TriggerTime": 250},
    "flow magnitude": {"positions": [0], "EchoTime": 2.8, "FlipAngle": 20},
    "phase": {"positions": STACK, "ImageType": ["ORIGINAL", "PRIMARY", "P"]},
    "tagging": {"positions": STACK, "EchoTime": 4, "FlipAngle": 10},
    "copy with contours": {"positions": STACK, "ImageType": ["DERIVED", "SECONDARY"]},
}


@pytest.mark.parametrize("kind", PARALLEL_SCANS)
def test_ignores_later_scans_of_the_same_planes(read, kind):
    scan = read(series(1, STACK) + series(2, brighter=1, **PARALLEL_SCANS[kind]))
    np.testing.assert_array_equal(pixels(scan), cine(STACK))


@pytest.mark.parametrize(
    "repeat",
    [
        {"number": 2},
        {"number": 0, "AcquisitionTime": "101500"},
        {"number": 1, "AcquisitionTime": "101500", "frame_ms": 180},
        {"number": 2, "AcquisitionTime": "101500", "FlipAngle": 48},
    ],
)
def test_keeps_the_latest_of_a_repeated_slice(read, repeat):
    first = series(1, STACK, AcquisitionTime="100000" if len(repeat) > 1 else "")
    scan = read(first + series(positions=[2], brighter=1, **repeat))
    expected = cine(STACK)
    expected[:, :, 2] += 1
    np.testing.assert_array_equal(pixels(scan), expected)


def test_an_aborted_repeat_does_not_replace_a_whole_slice(read):
    scan = read(series(1, STACK) + series(2, [2], frames=3, brighter=1))
    np.testing.assert_array_equal(pixels(scan), cine(STACK))


def test_keeps_the_later_of_two_stacks_planned_apart(read):
    later = [position + 0.4 for position in STACK]
    scan = read(series(1, STACK) + series(2, later))
    np.testing.assert_array_equal(pixels(scan), cine(later))


def test_leaves_out_a_lone_parallel_slice_far_from_the_stack(read):
    scan = read(series(1, STACK) + series(2, [12]))
    np.testing.assert_array_equal(pixels(scan), cine(STACK))
    assert "1 slice left out" in scan.description


@pytest.mark.parametrize("row_sign", [1, -1])
def test_a_missing_slice_is_interpolated_and_reported(read, row_sign):
    orientation = decimals([*row_sign * made.ALONG_ROW, *made.ALONG_COLUMN])
    scan = read(series(1, [0, 2, 3, 4], ImageOrientationPatient=orientation))
    np.testing.assert_array_equal(pixels(scan), cine(STACK))
    assert scan.missing_slices == (1,)
    assert scan.stack.spacing_mm[2] == pytest.approx(10)


@pytest.mark.parametrize(("lost", "stand_in"), [(0, 1), (3, 2), (7, 6)])
def test_a_lost_frame_does_not_shift_the_others(read, lost, stand_in):
    datasets = series(1, range(3), frames=8, frame_ms=100)
    del datasets[8 + lost]
    scan = read(datasets)
    frames = [stand_in if frame == lost else frame for frame in range(8)]
    assert list(pixels(scan)[0, 0, 1]) == [picture(1, frame)[0, 0] for frame in frames]
    assert "1 slice with another number of frames" in scan.description


def test_a_slice_with_twice_the_frames_is_matched_by_phase(read):
    scan = read(series(1, range(4)) + series(2, [4], frames=8, frame_ms=100))
    assert list(pixels(scan)[0, 0, 4]) == [picture(4, frame)[0, 0] for frame in (0, 2, 4, 6)]


def test_frames_follow_trigger_time_and_else_instance_number(tmp_path):
    backwards = series(1, STACK)
    for dataset in backwards:
        dataset.InstanceNumber = 100 - dataset.InstanceNumber
    write(tmp_path / "timed", backwards)
    np.testing.assert_array_equal(pixels(read_scan(tmp_path / "timed")), cine(STACK))

    write(tmp_path / "untimed", series(1, range(3), frames=10, TriggerTime=None))
    scan = read_scan(tmp_path / "untimed")
    assert list(pixels(scan)[0, 0, 0]) == list(range(500, 600, 10))
    assert scan.frame_interval_ms is None


def test_reads_a_series_for_each_phase(read):
    datasets = series(1, range(3), frames=10, frame_ms=80)
    for index, dataset in enumerate(datasets):
        dataset.SeriesNumber = index % 10
    assert list(pixels(read(datasets))[0, 0, 2]) == list(range(700, 800, 10))


def test_a_slice_with_a_turned_and_moved_field_of_view_is_resampled(read):
    turned = series(
        2,
        [4],
        ImageOrientationPatient=decimals([*made.ALONG_COLUMN, *made.ALONG_ROW]),
        ImagePositionPatient=decimals(
            made.ORIGIN_MM + 40 * made.TOWARDS_APEX + 2 * made.COLUMN_MM * made.ALONG_ROW
        ),
        PixelSpacing=[made.COLUMN_MM, made.ROW_MM],
    )
    for frame, dataset in enumerate(turned):
        dataset.set_pixel_data(picture(4, frame)[:, 2:].T.copy(), "MONOCHROME2", 16)
    expected = cine(STACK)
    expected[:2, :, 4] = 0
    np.testing.assert_allclose(pixels(read(series(1, range(4)) + turned)), expected, atol=0.1)


def test_one_short_axis_slice_takes_its_thickness_as_spacing(read):
    scan = read(series(1, [2]) + view(2, made.TOWARDS_APEX, made.ALONG_ROW))
    np.testing.assert_array_equal(pixels(scan), cine([2]))
    assert scan.stack.spacing_mm[2] == pytest.approx(6)


def test_a_stack_at_one_phase_is_three_dimensional(read):
    np.testing.assert_array_equal(pixels(read(series(1, STACK, frames=1))), cine(STACK)[..., 0])


def test_an_unusual_angle_is_read_and_mentioned(read):
    assert "not at the usual" in read(view(1, [1, 0, 0], [0, 1, 0], slices=3)).description


@pytest.mark.parametrize("pack", [list, lambda datasets: [enhanced(datasets)]])
def test_rescales_each_image_of_classic_and_enhanced_files(read, pack):
    datasets = series(1, [0, 1, 2]) + series(1, [3, 4], RescaleSlope=0.5, RescaleIntercept=-700)
    datasets += series(1, STACK, brighter=1, ImageType=["ORIGINAL", "PRIMARY", "P"])
    expected = cine(STACK).astype(float)
    expected[:, :, 3:] = expected[:, :, 3:] * 0.5 - 700
    np.testing.assert_array_equal(pixels(read(pack(datasets[::-1]))), expected)


def test_reads_an_enhanced_file_for_each_slice(read):
    scan = read([enhanced(series(position, [position])) for position in STACK])
    np.testing.assert_array_equal(pixels(scan), cine(STACK))
    assert scan.frame_interval_ms == 200


def test_inverts_monochrome1(read):
    scan = read(series(1, STACK, PhotometricInterpretation="MONOCHROME1"))
    np.testing.assert_array_equal(pixels(scan), -cine(STACK).astype(int))


@pytest.mark.parametrize(
    "syntax",
    [
        "JPEGLosslessProcess14_1",
        "JPEGLSLossless",
        "JPEG2000Lossless",
        "RLELossless",
        "DeflatedExplicitVRLittleEndian",
        "ImplicitVRLittleEndian",
        "ExplicitVRBigEndian",
    ],
)
def test_reads_other_transfer_syntaxes(tmp_path, syntax):
    datasets = series(1, range(3))
    for dataset in datasets:  # GDCM's JPEG 2000 encoder needs larger pictures.
        dataset.set_pixel_data(np.tile(dataset.pixel_array, (4, 4)), "MONOCHROME2", 16)
    target = gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax))
    for path in write(tmp_path, datasets):
        reader, change = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax()
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(target)
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer = gdcm.ImageWriter()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        assert pydicom.dcmread(path).file_meta.TransferSyntaxUID == target.GetString()
    np.testing.assert_array_equal(
        pixels(read_scan(tmp_path)), np.tile(cine(range(3)), (4, 4, 1, 1))
    )


def test_reads_files_without_a_preamble(tmp_path):
    for index, dataset in enumerate(series(1, STACK)):
        del dataset.file_meta
        dataset.save_as(tmp_path / str(index), implicit_vr=True)
    np.testing.assert_array_equal(pixels(read_scan(tmp_path)), cine(STACK))


def test_cut_pixels_fail_the_case_only_if_they_are_needed(tmp_path):
    paths = write(tmp_path, series(8, STACK) + view(9, made.TOWARDS_APEX, made.ALONG_ROW))
    paths[-1].write_bytes(paths[-1].read_bytes()[:-100])
    np.testing.assert_array_equal(pixels(read_scan(tmp_path)), cine(STACK))
    paths[0].write_bytes(paths[0].read_bytes()[:-100])
    with pytest.raises(CardioError, match=r"series 8 .* truncated") as caught:
        read_scan(tmp_path)
    assert "Doe" not in str(caught.value)


REFUSED = {
    "no DICOM MR images": lambda: series(1, [0], Modality="CT"),
    "2 patients": lambda: series(1, [0]) + series(2, [1], PatientID="Doe^John"),
    "2 patients, studies": lambda: series(1, [0]) + series(2, [1], StudyInstanceUID="1.2.4"),
    "long-axis views": lambda: (
        view(1, made.TOWARDS_APEX, made.ALONG_ROW) + view(2, made.TOWARDS_APEX, made.ALONG_COLUMN)
    ),
    "no short-axis cine": lambda: series(1, STACK, frames=1, InversionTime=300),
    "unevenly spaced": lambda: series(1, [0, 1, 2, 3.5, 4.5, 5.5]),
    "only 6 of the 11 slices": lambda: series(1, [0, 1, 2, 8, 9, 10]),
    "no thickness": lambda: series(1, [0], SliceThickness=None),
    "over the limit": lambda: series(1, STACK, Rows=30000, Columns=30000),
    "spacing or the units": lambda: series(1, STACK, PixelSpacing=[40, 40]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refuses_in_one_line_without_identifiers(read, message):
    with pytest.raises(CardioError, match=message) as caught:
        read(REFUSED[message]())
    assert "Doe" not in str(caught.value)
    assert "\n" not in str(caught.value)


def test_siemens_study(shared_data):
    scan = read_scan(shared_data / "siemens_study")
    assert scan.description == (
        "DICOM series 7001, 8001, 9001, 10001, 11001, 12001: 6 slices x 25 frames"
    )
    np.testing.assert_allclose(scan.stack.spacing_mm, [1.406, 1.406, 17.7], atol=1e-3)
    # That project's short-axis contours, in patient space, lie on the slices.
    lines = (shared_data / "siemens_study/contours/GPFile_000.txt").read_text().splitlines()
    points_mm = np.array([line.split()[:3] for line in lines if "SAX_LV_ENDO" in line], float)
    indices = nib.affines.apply_affine(np.linalg.inv(scan.stack.affine), points_mm * LPS_TO_RAS)
    np.testing.assert_allclose(indices[:, 2], indices[:, 2].round(), atol=0.02)
    assert ((indices > -0.5) & (indices < scan.stack.array.shape[:3])).all()


@pytest.mark.parametrize(("study", "slices"), [("SCD0000101", 12), ("SCD0000201", 13)])
def test_sunnybrook(shared_data, study, slices, caplog):
    scan = read_scan(shared_data / "sunnybrook" / study)
    assert not caplog.records
    assert scan.description == f"DICOM series 300: {slices} slices x 20 frames"
    np.testing.assert_allclose(scan.stack.spacing_mm, [1.367, 1.367, 10], atol=1e-3)
    # Files are numbered from 1, frame by frame, from base to apex.
    expected = pydicom.pixels.pixel_array(shared_data / "sunnybrook" / study / "dicom/48.dcm")
    np.testing.assert_array_equal(pixels(scan)[:, :, 2, 7], expected.T)
