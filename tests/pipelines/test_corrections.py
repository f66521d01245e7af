"""What a user corrects or adds in an output folder is kept, and measured."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pytest
from cohort_runs import CORRECTION_ML, correct, edv, page_cases, rows, run, save
from label_stacks import Thresholder, cavity_ml, ventricles

import tf_cardio
from tf_cardio.cli.main import main

CORRECTED_ML = pytest.approx(cavity_ml() - CORRECTION_ML, rel=0.01)
WHOLE_ML = pytest.approx(cavity_ml(), rel=0.01)


@pytest.fixture
def study(tmp_path):
    """A scan, its output folder and its labels."""
    scan, output = save(tmp_path / "in/a.nii.gz", ventricles()), tmp_path / "out"
    assert run([scan], output) == 0
    return scan, output, output / "a/segmentation.nii.gz"


def moved(scan):
    return scan.parent.rename(scan.parent.with_name("elsewhere")) / scan.name


@pytest.mark.parametrize(
    ("disturb", "failures"),
    [
        (lambda scan, output: None, 0),
        (lambda scan, output: os.utime(scan, (1, 1)), 0),
        (lambda scan, output: [moved(scan)], 0),
        (lambda scan, output: (output / "a/contours.jpg").unlink(), 0),
        (lambda scan, output: (output / ".cohort/records/a.json").unlink(), 0),
        (lambda scan, output: (output / "a/.written.json").unlink(), 0),
        (lambda scan, output: [save(scan.with_name("b.nii"), ventricles())], 0),
        (lambda scan, output: scan.unlink(), 1),
        (lambda scan, output: scan.write_bytes(b"ruined") and None, 1),
    ],
    ids=[
        "nothing",
        "touched",
        "moved",
        "picture",
        "record",
        "ledger",
        "not_given",
        "gone",
        "refused",
    ],
)
def test_a_correction_survives_and_is_measured(study, disturb, failures):
    scan, output, labels = study
    saved = correct(labels)
    paths = disturb(scan, output) or [scan]
    for _ in range(2):
        assert run(paths, output, model="newer") == failures
        assert labels.read_bytes() == saved
        assert edv(output) == edv(output, table="cases.csv") == CORRECTED_ML
    assert set(rows(output)) <= {"a", "b"}
    for table in ("cases.csv", "function.csv", "measurements.csv"):
        assert rows(output, table)["a"]["edited"] == "yes"
        assert ("old_result" in rows(output, table)["a"]["flags"]) == bool(failures)
    assert rows(output)["a"]["confidence"] == ""
    assert page_cases(output)["a"]["is_edited"]


def with_array(change, dtype):
    return lambda image: nib.Nifti1Image(
        change(np.asarray(image.dataobj)), image.affine, dtype=dtype
    )


@pytest.mark.parametrize(
    "resave",
    [
        with_array(np.float32, "f4"),
        with_array(lambda array: array[:, :, :, None, :], "i2"),
        with_array(lambda array: np.uint8([0, 3, 2, 1])[array], "u1"),
        lambda image: image.as_reoriented([[2, -1], [0, -1], [1, 1]]),
        lambda image: image.slicer[10:105, 12:90, 1:9],
        lambda image: nib.Nifti1Image(np.asarray(image.dataobj), np.eye(4)),
    ],
    ids=["float", "vector", "renumbered", "reoriented", "cropped", "no_geometry"],
)
def test_however_the_editor_saved_it(study, resave):
    scan, output, labels = study
    correct(labels, resave)
    model = Thresholder()
    assert run([scan], output, model) == model.calls == 0
    assert edv(output) == CORRECTED_ML
    assert "base_not_covered" not in rows(output)["a"]["flags"]
    assert tf_cardio.measure(labels).labels.shape == nib.load(scan).shape


def test_saving_without_a_change_is_no_edit(study):
    scan, output, labels = study
    before = rows(output)
    nib.save(with_array(np.int16, "i2")(nib.load(labels)), labels)
    assert run([scan], output) == 0
    assert rows(output) == before


@pytest.mark.parametrize(
    ("resave", "cause"),
    [
        (lambda image: image.slicer[..., 0], "1 frame(s) and its scan 2"),
        (
            lambda image: nib.Nifti1Image(image.dataobj[1:], image.affine + np.eye(4, k=3) * 90),
            "does not lie on its scan",
        ),
        (with_array(np.zeros_like, "u1"), "has no labels"),
    ],
)
def test_an_unusable_correction_is_kept_and_fails_its_case(study, resave, cause):
    scan, output, labels = study
    saved = correct(labels, resave)
    assert run([scan], output) == 1
    assert labels.read_bytes() == saved
    assert cause in rows(output)["a"]["error"]


def test_deleting_a_correction_brings_the_models_labels_back(study):
    scan, output, labels = study
    correct(labels)
    run([scan], output)
    labels.unlink()
    run([scan], output)
    assert (edv(output), rows(output)["a"]["edited"]) == (WHOLE_ML, "")


@pytest.mark.parametrize("deleted", ["segmentation.nii.gz", "segmentation.new.nii.gz"])
def test_a_scan_that_changed_under_a_correction_keeps_both(study, deleted):
    scan, output, labels = study
    saved = correct(labels)
    save(scan, ventricles((0.9, 0.6)))
    for model in ("model", "model", "newer"):
        assert run([scan], output, model=model) == 0
        assert labels.read_bytes() == saved
        assert edv(output) == pytest.approx(cavity_ml(0.9), rel=0.01)
        assert rows(output)["a"]["flags"] == "scan_changed"
    assert [flag.name for flag in tf_cardio.measure(output / "a").flags] == ["scan_changed"]
    (output / "a" / deleted).unlink()
    run([scan], output, model="newer")
    kept_mine = "new" in deleted
    assert edv(output) == (CORRECTED_ML if kept_mine else pytest.approx(cavity_ml(0.9), rel=0.01))
    assert "scan_changed" not in rows(output)["a"]["flags"]
    assert [path.name for path in output.glob("a/segm*")] == [labels.name]


def test_a_full_disk_leaves_the_old_result_whole(study, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    scan, output, _ = study
    before = {path: path.read_bytes() for path in (output / "a").iterdir()}
    save(scan, ventricles((0.9, 0.6)))
    with monkeypatch.context() as patch:
        patch.setattr("tf_cardio.report.plots.bullseye_svg", full)
        assert run([scan], output) == 1
    assert {path: path.read_bytes() for path in (output / "a").iterdir()} == before
    assert (edv(output), rows(output)["a"]["status"]) == (WHOLE_ML, "failed")
    assert run([scan], output) == 0
    assert rows(output)["a"]["flags"] == ""


def test_users_own_files_stay(study):
    scan, output, _ = study
    names = ["measurements.csv", "function.csv", "report.html", "a/curves.svg", "a/notes.txt"]
    names += ["a/viewer.js", "a/result.json", "a/scan.nii.gz", "a/segmentation_old.nii.gz"]
    for name in names:
        (output / name).write_text("mine")
    save(scan, ventricles([1]))
    assert run([scan], output) == 0
    assert {(output / name).read_text() for name in names} == {"mine"}
    assert float(rows(output, "measurements.new.csv")["a"]["lv_volume_ml"]) == WHOLE_ML
    assert page_cases(output, "report.new.html")["a"]["viewer"] == "viewer.new.js"


def test_shards_measure_each_correction_in_a_moved_folder(tmp_path):
    scans = [save(tmp_path / f"{name}.nii", ventricles()) for name in "abcd"]
    run(scans, tmp_path / "first")
    output = shutil.move(tmp_path / "first", tmp_path / "second")
    for name in "acd":
        correct(output / name / "segmentation.nii.gz")
    with ThreadPoolExecutor(3) as pool:
        assert not any(pool.map(lambda i: run(scans[:2], output, shard=(i, 3)), range(3)))
    assert [edv(output, name) for name in "abcd"] == [CORRECTED_ML, WHOLE_ML, *[CORRECTED_ML] * 2]


def test_measure_brings_a_folder_up_to_date_in_place(study):
    _, output, labels = study
    correct(labels)
    assert main(["measure", str(output), f"--output_dir={output}"]) == 0
    assert edv(output) == CORRECTED_ML


def test_a_label_added_inside_the_wall_is_flagged(study):
    scan, output, labels = study

    def scar(array):
        array[88:, 40:56][array[88:, 40:56] == 2] = 7
        return array

    correct(labels, with_array(scar, "u1"))
    run([scan], output)
    assert "unknown_label" in rows(output)["a"]["flags"]


def test_putting_the_first_labels_back_is_no_edit(study):
    _, output, labels = study
    first = labels.read_bytes()
    correct(labels)
    run([], output)
    labels.write_bytes(first)
    run([], output)
    assert (edv(output), rows(output)["a"]["edited"]) == (WHOLE_ML, "")
