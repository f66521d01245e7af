"""What `reconstruct` is told of its input. The interpolation stands in for the model."""

import dataclasses
import re
import shutil

import nibabel as nib
import numpy as np
import pytest
from cohort_runs import CORRECTION_ML, correct, edv, rows, run, save
from label_stacks import Thresholder, as_scan, ventricles

import tf_cardio
from tf_cardio.cli.main import main
from tf_cardio.core import files
from tf_cardio.imaging.volume import Volume
from tf_cardio.io import nifti
from tf_cardio.measuring.view import View
from tf_cardio.models.reconstructor import stack_check
from tf_cardio.models.reconstructor.interface import interpolator
from tf_cardio.models.reconstructor.label_maps import read_planes
from tf_cardio.pipelines import reconstruct_inputs, study_views

CYCLE = (1, 0.8, 0.62, 0.6, 0.75, 0.95)


@pytest.fixture(autouse=True)
def plain_models(monkeypatch):
    monkeypatch.setattr(
        "tf_cardio.pipelines.reconstruct.load_reconstructor", lambda _: interpolator()
    )
    monkeypatch.setattr("tf_cardio.pipelines.segment.load_segmenter", lambda _: Thresholder())


def reconstruct(path, output):
    return main(["reconstruct", str(path), f"--output_dir={output}"])


def test_flags_failures_and_timing_come_through(tmp_path):
    cine = ventricles()
    scan = nifti.to_image(as_scan(cine.with_array(cine.array[:, :, 2:])))
    scan.header["pixdim"][4] = 0.04
    nib.save(scan, tmp_path / "a.nii")
    run([tmp_path / "a.nii", tmp_path / "lost.nii"], tmp_path / "out", Thresholder(confidence=0.9))
    assert reconstruct(tmp_path / "out", tmp_path / "3d") == 1
    before, after = rows(tmp_path / "out"), rows(tmp_path / "3d")
    assert {"base_not_covered", "low_confidence"} <= set(after["a"]["flags"].split(";"))
    assert f"{tmp_path}/{after['lost']['error']}" == before["lost"]["error"]
    assert "lost" in (tmp_path / "3d/report.html").read_text()
    times = [row["time_ms"] for row in files.read_csv(tmp_path / "3d/measurements.csv")]
    assert times == ["0", "40"]

    copy = shutil.copytree(tmp_path / "out/a", tmp_path / "copy")
    for source in (tmp_path / "out/a/segmentation.nii.gz", copy):
        assert "low_confidence" in [flag.name for flag in tf_cardio.reconstruct(source).flags]
    for source in (
        tf_cardio.segment(scan),
        tf_cardio.measure(nifti.to_image(cine.with_array(cine.array[:, :, 2:]))),
    ):
        assert "base_not_covered" in [flag.name for flag in tf_cardio.reconstruct(source).flags]


def test_a_correction_is_used_at_once_and_a_backup_is_not(tmp_path):
    run([save(tmp_path / "a.nii", ventricles())], tmp_path / "out")
    reconstruct(tmp_path / "out", tmp_path / "3d")
    before = edv(tmp_path / "3d", table="function.csv")
    shutil.copy(tmp_path / "out/a/segmentation.nii.gz", tmp_path / "out/a/backup.nii.gz")
    correct(tmp_path / "out/a/segmentation.nii.gz")
    (tmp_path / "3d/a/cavity.vtk").write_text("mine")
    assert reconstruct(tmp_path / "out", tmp_path / "3d") == 0
    assert before - edv(tmp_path / "3d") == pytest.approx(CORRECTION_ML, rel=0.3)
    assert rows(tmp_path / "3d")["a"]["edited"] == "yes"
    assert (tmp_path / "3d/a/cavity.vtk").read_text() == "mine"


@pytest.mark.parametrize("direction", [1, -1])
def test_slices_are_numbered_from_the_base_in_both(direction):
    labels = ventricles([1], radii_mm=(0, 0, 0, 25, 26, 25, 24, 22, 19, 14, 7, 0))
    labels.array[:, :, 5] = np.roll(labels.array[:, :, 5], 9, axis=1)
    labels = labels.with_array(labels.array[:, :, ::direction])
    segmented = tf_cardio.segment(nifti.to_image(as_scan(labels)))
    for source in (segmented, nifti.to_image(labels)):
        reasons = {
            flag.name: flag.reason for flag in segmented.notes + tf_cardio.reconstruct(source).flags
        }
        numbers = [
            re.search(r"slice (\d+)", reasons[name])[1] for name in ("shifted_slice", "large_shift")
        ]
        assert numbers == ["5", "5"]


def test_one_slice_over_time_is_no_ventricle(tmp_path):
    cine = ventricles(0.8 + 0.2 * np.cos(np.linspace(0, 2 * np.pi, 20, endpoint=False)))
    labels = cine.with_array(cine.array[:, :, 3])
    run([save(tmp_path / "a.nii", labels)], tmp_path / "out")
    for source in (nifti.to_image(labels), tmp_path / "out"):
        with pytest.raises(tf_cardio.CardioError, match="three or more"):
            tf_cardio.reconstruct(source)
    image = nib.load(tmp_path / "out/a/segmentation.nii.gz")
    nib.save(nib.Nifti1Image(np.int16(image.dataobj) % 3, image.affine), image.get_filename())
    result = tf_cardio.measure(tmp_path / "out")
    assert result.is_edited
    assert result.function.lv_area_change_percent == pytest.approx(64, abs=1)


@pytest.mark.parametrize("lost", [np.s_[:], np.s_[:5], np.s_[5:], np.s_[4]])
def test_a_frame_that_lacks_labels_is_not_taken_for_es(lost):
    cine = ventricles(CYCLE)
    cine.array[:, :, lost, 3] = 0
    result = tf_cardio.reconstruct(nifti.to_image(cine))
    assert result.function.es_frame == 2
    assert "empty_frames" in [flag.name for flag in result.flags]


def test_a_folder_of_patients_is_a_cohort_with_the_names_that_measure_gives(tmp_path):
    cine = ventricles()
    for name, frames in {
        "flat/p1": np.s_[:],
        "flat/p2": 0,
        "p3/ED_labels": 0,
        "p3/ES_labels": 1,
    }.items():
        nifti.write_nifti(tmp_path / f"{name}.nii.gz", cine.with_array(cine.array[..., frames]))
    view = Volume(cine.array[:, 48:49, :, 0].swapaxes(1, 2), cine.affine[:, [0, 2, 1, 3]])
    for name in ("2ch", "4ch"):
        nifti.write_nifti(tmp_path / f"views/{name}_labels.nii.gz", view)
    found = {
        heart.path.name: len(heart.labels) for heart in reconstruct_inputs.find_hearts([tmp_path])
    }
    assert found == {"p1.nii.gz": 1, "p2.nii.gz": 1, "p3": 2, "views": 2}
    shutil.rmtree(tmp_path / "views")
    nifti.write_nifti(tmp_path / "p4/p4_labels.nii.gz", cine)
    results = {result.name: result for result in tf_cardio.reconstruct(tmp_path)}
    assert set(results) == {result.name for result in tf_cardio.measure(tmp_path)}
    assert results["p3"].function.lv_ef_percent == pytest.approx(64, abs=4)


def measured(cine, **known):
    result = tf_cardio.measure(nifti.to_image(cine))
    return dataclasses.replace(result, provenance=dataclasses.replace(result.provenance, **known))


def long_axis_view(cine, name="4ch"):
    """Through the middle of the ventricle, with every frame twice."""
    affine = cine.affine[:, [0, 2, 1, 3]]
    affine[:, 3] += 48 * affine[:, 2]
    return View(name, Volume(cine.array[:, 48:49].swapaxes(1, 2).repeat(2, axis=3), affine))


def test_the_views_of_a_result_are_used_unless_they_disagree():
    cine = ventricles(CYCLE[:3])
    result, view = measured(cine), long_axis_view(cine)

    def outcome(**views):
        found = tf_cardio.reconstruct(dataclasses.replace(result, **views))
        fits = {plane.plane: plane.wall_dice for plane in found.planes}
        return fits.get("4ch"), "view_disagrees" in [flag.name for flag in found.flags], found

    wall_dice, is_flagged, used = outcome(views={"4ch": view})
    assert wall_dice > 0.8 and not is_flagged
    assert used.function.lv_ef_percent == pytest.approx(result.function.lv_ef_percent, abs=3)
    *left_out, alone = outcome(left_out_views={"4ch": view})
    assert left_out == [None, False]
    *refused, same = outcome(views={"4ch": long_axis_view(ventricles((0.5, 0.45, 0.4)))})
    assert refused == [None, True] and same.measurements == alone.measurements


@pytest.mark.parametrize(("name", "is_edited"), [("4ch", False), ("3ch", False), ("3ch", True)])
def test_the_rv_of_a_three_chamber_view_counts_only_once_corrected(name, is_edited):
    cine = ventricles([1])
    view = dataclasses.replace(long_axis_view(cine, name), is_edited=is_edited)
    view.labels.array[:4] = 3
    result = dataclasses.replace(measured(cine), views={name: view})
    plane = reconstruct_inputs.read_heart([result], {}).frames[0][-1]
    assert plane.name == name
    assert (plane.labels == 3).any() == (name == "4ch" or is_edited)


def test_the_rv_of_a_users_own_three_chamber_labels_counts():
    cine = ventricles([1])
    views, result = {"3ch": long_axis_view(cine, "3ch")}, measured(cine)
    views["3ch"].labels.array[:4] = 3
    provenance = study_views.with_origins(result.provenance, views, (), is_of_scans=False)
    result = dataclasses.replace(result, views=views, provenance=provenance, confidence=None)
    assert (reconstruct_inputs.read_heart([result], {}).frames[0][-1].labels == 3).any()


def test_timing_and_body_size_give_the_columns_of_segment():
    cine = ventricles(0.8 + 0.2 * np.cos(np.linspace(0, 2 * np.pi, 12, endpoint=False)))
    function = tf_cardio.reconstruct(
        measured(cine, frame_interval_ms=60.0, heart_rate_bpm=83.0, bsa_m2=2.0)
    ).function
    assert function.lv_edv_index_ml_m2 == function.lv_edv_ml / 2
    assert function.lv_cardiac_output_l_min == pytest.approx(0.083 * function.lv_stroke_volume_ml)
    # The steepest slope of a cosine, whose period is 0.72 s.
    steepest = np.pi * function.lv_stroke_volume_ml / 0.72
    assert function.lv_peak_ejection_rate_ml_s == pytest.approx(steepest, rel=0.12)


def test_the_flag_for_a_shift_is_that_of_the_column():
    # The slice is far out of line at ED alone, and a plane has one shift for all frames.
    cine = ventricles((1, 0.95, 0.9, 0.95))
    for frames, is_flagged in ((np.s_[:1], False), (np.s_[1:], True)):
        cine.array[:, :, 5, frames] = np.roll(cine.array[:, :, 5, frames], 9, axis=1)
        result = tf_cardio.reconstruct(nifti.to_image(cine))
        largest_mm = max(plane.shift_mm for plane in result.planes)
        reasons = [flag.reason for flag in result.flags if flag.name == "large_shift"]
        assert (largest_mm > 8) == is_flagged == any(f"{largest_mm:.1f} mm" in r for r in reasons)
        assert bool(reasons) == is_flagged


@pytest.mark.parametrize(("share", "is_flagged"), [(0.84, 1), (0.86, 0), (1.14, 0), (1.16, 1)])
def test_volumes_over_15_percent_from_the_stacks_are_flagged(share, is_flagged):
    stack = ventricles([1])
    (planes,) = read_planes([nifti.to_image(stack)], {1: 1, 2: 2, 3: 3}).frames
    for label in (1, 3):
        found_ml = {label: share * (stack.array == label).sum() * stack.voxel_ml}
        flags = list(stack_check.differences(planes, planes[0].normal, 0, found_ml))
        assert [flag.name for flag in flags] == ["differs_from_stack"] * is_flagged
