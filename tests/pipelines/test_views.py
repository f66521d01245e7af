"""Long-axis views through `segment` and `measure`, with stand-ins for the models."""

import shutil
import subprocess

import known_motion as known
import nibabel as nib
import numpy as np
import pydicom
import pytest
import synthetic_dicom
from cohort_runs import page_cases, placed_dicom, rows, run, save
from label_stacks import Thresholder

import tf_cardio
from tf_cardio.imaging.volume import Volume
from tf_cardio.io import nifti
from tf_cardio.pipelines.case_folder import CaseFolder
from tf_cardio.pipelines.measure import measure_cohort

LA_ML = known.volume_ml(known.la_mm(1))


def moved(view, mm):
    """Sideways, within its plane."""
    affine = view.affine.copy()
    across = np.cross(view.affine[:3, 2] / 10, known.TO_PATIENT[:3, 2])
    affine[:3, 3] += mm * across
    return Volume(view.array, affine)


def nifti_study(folder, **views):
    folder.mkdir()
    save(folder / "sa.nii", known.stack())
    for name, view in views.items():
        save(folder / f"{name}.nii", view)
    return folder


def only_row(output, table="function.csv"):
    (row,) = rows(output, table).values()
    # Without noise, a slice that the valve passes looks spoilt.
    return row | {"flags": ";".join(f for f in row["flags"].split(";") if f != "spoilt_image")}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dicom") / "ann"
    two, three, four = (known.view(name) for name in ("2ch", "3ch", "4ch"))
    beside = Volume(four.array, four.affine + np.outer(6 * four.affine[:, 2], [0, 0, 0, 1]))
    images = [
        *placed_dicom(four, 2, SeriesDescription="2ch"),
        *placed_dicom(known.stack(), 3, SeriesDescription="4ch"),
        *placed_dicom(two, 4, SeriesDescription="sax"),
        *placed_dicom(three, 5),
        *placed_dicom(beside, 6),
        *placed_dicom(four, 7, FlipAngle=12, EchoTime=4),
    ]
    synthetic_dicom.write(folder, images)
    assert not run([folder], folder.parent / "out", dicom_seg=True)
    return folder


@pytest.fixture
def output(study, tmp_path):
    return shutil.copytree(study.parent / "out", tmp_path / "out")


def test_a_studys_views_are_named_by_geometry_and_written_where_they_lie(output):
    for name in ("2ch", "3ch", "4ch"):
        truth = known.view(name)
        labels, scan = (
            nifti.read_nifti(output / f"ann/views/{name}_{kind}.nii.gz")
            for kind in ("labels", "scan")
        )
        np.testing.assert_array_equal(labels.array, truth.array)
        np.testing.assert_array_equal(scan.array, 100.0 * truth.array)
        np.testing.assert_allclose(
            labels.affine[:, [0, 1, 3]], truth.affine[:, [0, 1, 3]], atol=0.01
        )
    row = only_row(output)
    assert (row["long_axis_views"], row["flags"]) == ("2ch;3ch;4ch", "")
    assert float(row["la_max_ml"]) == pytest.approx(LA_ML, rel=0.05)
    series = dict(page_cases(output)["ann"]["facts"])["Series"]
    assert "Series 2 used: the 4-chamber" in series
    assert "Series 6 left" in series and "Series 7 (1 slice x 6 frames) left" in series


def test_dicom_seg_puts_each_views_labels_on_its_own_images(study, output):
    highdicom = pytest.importorskip("highdicom")
    seg = highdicom.seg.segread(path := output / f"ann/dicom_seg/4ch_frame_{known.ES:03d}.dcm")
    if shutil.which("dciodvfy"):
        said = subprocess.run(["dciodvfy", path], capture_output=True).stderr.decode("latin-1")
        assert "Segmentation" in said and "Error" not in said
    ((_, _, source),) = seg.get_source_image_uids()
    (image,) = (d for d in map(pydicom.dcmread, study.iterdir()) if d.SOPInstanceUID == source)
    assert (image.SeriesNumber, image.InstanceNumber) == (2, known.ES + 1)
    labels = seg.get_pixels_by_source_instance([source], combine_segments=True)
    np.testing.assert_array_equal(labels[0], image.pixel_array // 100)
    assert seg.get_segment_description(4).segmented_property_type.meaning == "Left atrium"
    stack = pydicom.dcmread(output / "ann/dicom_seg/frame_000.dcm")
    assert len(stack.SegmentSequence) == 3 and stack.SeriesInstanceUID != seg.SeriesInstanceUID


def test_a_corrected_view_is_measured_and_outlasts_another_model(study, output):
    path = output / "ann/views/4ch_labels.nii.gz"
    before = page_cases(output)["ann"]["labels"]
    image = nib.load(path)
    array = image.get_fdata()
    # As an editor may save it: as floats, and flipped.
    nib.save(nib.Nifti1Image(array * (array != 5), image.affine).slicer[::-1], path)
    corrected = path.read_bytes()
    for paths, model in (([], "model"), ([study], "another")):
        assert not run(paths, output, model=model)
        row = only_row(output)
        assert (row["edited"], row["ra_max_ml"], path.read_bytes()) == ("yes", "", corrected)
        assert float(row["la_max_ml"]) == pytest.approx(LA_ML, rel=0.05)
        assert page_cases(output)["ann"]["labels"] != before
    assert 5 not in CaseFolder(output / "ann").load().views["4ch"].labels.array
    path.unlink()
    assert not run([study], output, model="another")
    assert only_row(output)["edited"] == "" and only_row(output)["ra_max_ml"]


def test_a_view_that_disagrees_is_flagged_and_changes_no_number(tmp_path):
    four = known.view("4ch")
    folder = nifti_study(tmp_path / "ann", la_4ch=moved(four, 14), la_2ch=known.view("2ch"))
    assert not run([folder], tmp_path / "out")
    row = only_row(tmp_path / "out")
    assert (row["flags"], row["long_axis_views"]) == ("view_disagrees", "2ch")
    assert row["tapse_mm"] == row["la_max_ml"] == ""
    loaded = CaseFolder(tmp_path / "out" / row["case"]).load()
    assert (list(loaded.views), list(loaded.left_out_views)) == (["2ch"], ["4ch"])

    save(folder / "la_4ch.nii", four)
    assert not run([folder], tmp_path / "out")
    assert only_row(tmp_path / "out")["flags"] == ""


def test_a_damaged_or_absent_view_costs_the_stack_nothing(tmp_path):
    folder = nifti_study(tmp_path / "ann", la_4ch=known.view("4ch"))
    output, path = tmp_path / "out", folder / "la_4ch.nii"
    assert not run([folder], output) and list(output.glob("*/views/*"))
    path.write_bytes(path.read_bytes()[:-9000])
    assert not run([folder], output)
    damaged = only_row(output)
    assert damaged["flags"] == "view_unusable" and not list(output.glob("*/views/*"))
    save(path, Volume(known.view("4ch").array, np.diag([1.5, 1.5, 8, 1])))
    assert not run([folder], output)
    assert only_row(output) == damaged | {"flags": "", "notes": "no_view_fits"}
    path.unlink()
    assert not run([folder], output)
    assert only_row(output) == damaged | {"flags": ""}


def test_the_views_take_the_atrium_out_of_the_stacks_base(tmp_path):
    class Overreaching(Thresholder):
        def __call__(self, stack):
            labels = super().__call__(stack)[0]
            sizes = (labels == 1).sum(axis=(0, 1))
            base, after = sizes[:, known.ES].argmax(), sizes[:, 0].argmax()
            labels[:, :, after, known.ES] = labels[:, :, base, known.ES]
            return labels, np.full(labels.shape[2:], 0.95), None

    folder = nifti_study(tmp_path / "ann", la_4ch=known.view("4ch"), la_2ch=known.view("2ch"))
    run([folder], tmp_path / "with", Overreaching())
    run([folder / "sa.nii"], tmp_path / "without", Overreaching())
    true_ml = (known.stack().array[..., known.ES] == 1).sum() * known.stack().voxel_ml
    assert float(only_row(tmp_path / "without")["lv_esv_ml"]) > true_ml + 10
    assert float(only_row(tmp_path / "with")["lv_esv_ml"]) == pytest.approx(true_ml, abs=2)
    (note,) = page_cases(tmp_path / "with")["ann_sa"]["notes"]
    assert (note["name"], note["places"]) == ("base_settled", [[2, known.ES, None]])


@pytest.mark.parametrize("stored", ["1 mm", "x, y, frames", "DICOM"])
def test_a_view_given_alone_is_labelled_on_its_own_grid(stored, tmp_path):
    beat = tuple(np.sin(np.arange(14) * np.pi / 14) ** 2) if "frames" in stored else known.BEAT
    view = known.view("4ch", beat)
    array = view.array[:, :, 0] if "frames" in stored else view.array
    if stored == "DICOM":
        synthetic_dicom.write(path := tmp_path / "ann", placed_dicom(view, 1, SliceThickness=None))
    else:
        path = save(tmp_path / "ann.nii", Volume(array, np.diag([1.5, 1.5, 1, 1])))
    output = tmp_path / "out"
    assert not run([path], output)
    np.testing.assert_array_equal(nib.load(output / "ann/segmentation.nii.gz").dataobj, array)
    row = only_row(output)
    assert (row["flags"], row["lv_ef_percent"]) == ("lone_view", "")
    assert float(row["tapse_mm"]) == pytest.approx(known.TAPSE_MM, abs=1.1)
    again = tf_cardio.measure(output / "ann")
    assert again.is_lone_view and again.function.tapse_mm == pytest.approx(
        float(row["tapse_mm"]), abs=0.01
    )


def test_a_lone_view_can_be_corrected(tmp_path):
    scan, output = save(tmp_path / "ann.nii", known.view("4ch")), tmp_path / "out"
    assert not run([scan], output)
    image = nib.load(path := output / "ann/segmentation.nii.gz")
    nib.save(nib.Nifti1Image(image.get_fdata() % 5, image.affine), path)
    assert not run([scan], output, model="another")
    row = only_row(output)
    assert (row["edited"], row["ra_max_ml"], row["flags"]) == ("yes", "", "lone_view")
    assert float(row["mapse_mm"]) == pytest.approx(known.MAPSE_MM, abs=1.1)


def test_measure_takes_anyones_long_axis_labels(tmp_path):
    renumbered = np.array([0, 30, 20, 10, 7, 9], np.uint8)
    (tmp_path / "in").mkdir()
    maps = {"ann_sa_gt": known.stack(), "ann_la_gt": known.view("4ch")}
    maps |= {"ann_2ch_gt": known.view("2ch"), "bob_4ch_gt": known.view("4ch")}
    for name, labels in maps.items():
        nifti.write_nifti(tmp_path / f"in/{name}.nii", labels.with_array(renumbered[labels.array]))
    assert not measure_cohort([tmp_path / "in"], tmp_path / "out")
    ann, bob = rows(tmp_path / "out", "function.csv").values()
    assert float(ann["la_max_ml"]) == pytest.approx(LA_ML, rel=0.05)
    assert (bob["flags"], bob["ra_max_ml"]) == ("lone_view", ann["ra_max_ml"])
    copy = nifti.read_nifti(tmp_path / f"out/{ann['case']}/views/4ch_labels.nii.gz")
    np.testing.assert_array_equal(copy.array, known.view("4ch").array)
