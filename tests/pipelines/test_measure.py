import os
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from cohort_runs import CORRECTION_ML, correct, edv, rows, run, save
from label_stacks import CAVITY_RADII_MM, RV_MM, SLICE_MM, cavity_ml, mass_g, ventricles

import tf_cardio
from tf_cardio.cli.main import main
from tf_cardio.io import nifti

CYCLE = (1, 0.9, 0.75, 0.62, 0.6, 0.62, 0.75, 0.9, 0.97)
RV_ML = np.prod(RV_MM) * np.count_nonzero(CAVITY_RADII_MM) * SLICE_MM / 1000


def image(labels, values=(0, 1, 2, 3), dtype="i2"):
    return nifti.to_image(labels.with_array(np.array(values, dtype)[labels.array]))


def flag_names(result):
    return [flag.name for flag in result.flags]


@pytest.mark.parametrize("values", [(0, 1, 2, 3), (0, 3, 2, 1), (0, 2, 1, 4), (0, 500, 200, 600)])
@pytest.mark.parametrize("axes", [[[0, 1], [1, 1], [2, 1]], [[1, -1], [2, 1], [0, -1]]])
def test_any_numbering_and_any_order_of_axes(values, axes):
    given = image(ventricles(), values, "f4").as_reoriented(axes)
    result = tf_cardio.measure(given)
    assert result.function.lv_edv_ml == pytest.approx(cavity_ml(), rel=0.01)
    assert result.function.lv_ef_percent == pytest.approx(64, abs=0.5)
    assert result.function.lv_mass_g == pytest.approx(mass_g(), rel=0.01)
    assert result.function.rv_edv_ml == pytest.approx(RV_ML, rel=0.02)
    assert not result.flags
    expected = image(ventricles()).as_reoriented(axes)
    np.testing.assert_array_equal(result.labels.dataobj, expected.dataobj)
    np.testing.assert_allclose(result.labels.affine, expected.affine)


def test_a_wall_alone_and_no_rv():
    function = tf_cardio.measure(image(ventricles(), (0, 0, 1, 0))).function
    assert function.lv_edv_ml == pytest.approx(cavity_ml(), rel=0.01)
    assert function.rv_edv_ml is None


def test_what_is_ambiguous_is_said():
    labels = ventricles()
    labels.array[:10, :10] = 4
    with pytest.raises(tf_cardio.CardioError, match="3 and 4 could each be the RV"):
        tf_cardio.measure(nifti.to_image(labels))
    stated = tf_cardio.measure(nifti.to_image(labels), {"lv": 1, "wall": 2, "rv": 3})
    assert stated.function.rv_edv_ml == pytest.approx(RV_ML, rel=0.02)


@pytest.mark.parametrize(
    ("given", "values", "cause"),
    [
        (image(ventricles(), (0, 1, 0, 0)), None, "no cavity inside a wall"),
        (image(ventricles(), (0, 0, 0, 0)), None, "has no labels"),
        (image(ventricles(), (0, 1, 1.5, 3), "f4"), None, "fractional"),
        (image(ventricles(), (5, 1, 2, 3)), None, "is an image"),
        (image(ventricles(), (0, 3, 2, 1)), {"lv": 1, "wall": 2}, "no cavity with a wall"),
        (image(ventricles()), {"lv": 7, "wall": 2}, "no value 7"),
        (nib.Nifti1Image(ventricles().array, np.eye(4)), None, "true spacing"),
    ],
)
def test_refusals(given, values, cause):
    with pytest.raises(tf_cardio.CardioError, match=cause):
        tf_cardio.measure(given, values)


@pytest.mark.parametrize("scales", [CYCLE, CYCLE[4:] + CYCLE[:5] + CYCLE[2:5], CYCLE[:5] * 3])
def test_one_slice_over_time_has_areas_and_no_volume(scales):
    cine = ventricles(scales)
    given = image(cine.with_array(cine.array[:, :, 3]))
    result = tf_cardio.measure(given)
    assert result.function.lv_edv_ml is None
    assert result.function.lv_area_change_percent == pytest.approx(64, abs=1)
    assert result.labels.shape == given.shape


@pytest.mark.parametrize("lost", [np.s_[:], np.s_[:5], np.s_[4]])
def test_a_frame_that_lacks_labels_is_not_taken_for_es(lost):
    cine = ventricles(CYCLE)
    cine.array[:, :, lost, 4] = 0
    result = tf_cardio.measure(image(cine))
    assert result.function.lv_ef_percent == pytest.approx(100 * (1 - 0.62**2), abs=0.5)
    assert result.measurements[4].lv_volume_ml is None
    assert result.flags


def test_a_frame_with_its_wall_but_half_its_cavity_is_not_taken_for_es():
    cine = ventricles(CYCLE)
    cine.array[:, :, :5, 4][cine.array[:, :, :5, 4] == 1] = 0
    assert tf_cardio.measure(image(cine)).function.es_frame == 3


def test_labels_at_ed_and_es_alone_and_a_wall_at_ed_alone():
    cine = ventricles(CYCLE)
    cine.array[..., [1, 2, 3, 5, 6, 7, 8]] = 0
    result = tf_cardio.measure(image(cine))
    assert (result.function.es_frame, result.flags) == (4, [])
    cine.array[..., 4][cine.array[..., 4] == 2] = 0
    result = tf_cardio.measure(image(cine))
    assert result.function.lv_ef_percent == pytest.approx(64, abs=0.5)
    assert result.measurements[4].lv_mass_g is None


def test_a_folder_of_patients_without_tensorflow(tmp_path):
    for patient, scales in {"patient001": (1, 0.6), "patient002": (1, 0.8)}.items():
        for frame, scale in zip(("01", "12"), scales, strict=True):
            labels = ventricles([scale])
            labels = labels.with_array(labels.array[..., 0])
            stem = tmp_path / "in" / patient / f"{patient}_frame{frame}"
            nifti.save_nifti(stem.with_name(f"{stem.name}_gt.nii.gz"), image(labels, (0, 3, 2, 1)))
            if patient == "patient001":
                noise = np.random.default_rng(0).random(labels.array.shape)
                save(stem.with_suffix(".nii.gz"), labels.with_array(labels.array + noise / 3))
    code = (
        "import sys, tf_cardio; from tf_cardio.cli.main import main;"
        "assert main(['measure', 'in', '--output_dir=out']) == 0;"
        "assert [one.name for one in tf_cardio.measure('in')] == ['patient001', 'patient002'];"
        "assert not {'tensorflow', 'keras'} & {*sys.modules}"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path, env=environment)
    found = {name: float(row["lv_ef_percent"]) for name, row in rows(tmp_path / "out").items()}
    assert found == pytest.approx({"patient001": 64, "patient002": 36}, abs=0.5)
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("with a scan") == page.count("without a scan") == 1
    assert (tmp_path / "out/patient002/contours.jpg").is_file()


def test_the_output_of_segment_comes_through_whole(tmp_path):
    cine = ventricles()
    scans = [save(tmp_path / "a.nii", cine.with_array(cine.array[:, :, :7])), tmp_path / "b.nii"]
    run(scans, tmp_path / "segmented")
    assert main(["measure", str(tmp_path / "segmented"), f"--output_dir={tmp_path}/out"]) == 1
    before, after = (
        {name: row | {"source": ""} for name, row in rows(tmp_path / folder).items()}
        for folder in ("segmented", "out")
    )
    assert f"{tmp_path}/{after['b'].pop('error')}" == before["b"].pop("error")
    assert after == before
    assert "apex_not_covered" in after["a"]["flags"]


def test_a_correction_of_measures_own_copy_is_kept(tmp_path):
    nifti.save_nifti(tmp_path / "a.nii", image(ventricles(), (0, 3, 2, 1)))
    command = ["measure", str(tmp_path / "a.nii"), f"--output_dir={tmp_path}/out"]
    main(command)
    correct(tmp_path / "out/a/segmentation.nii.gz")
    os.utime(tmp_path / "a.nii", (1, 1))
    assert main(command) == 0
    assert edv(tmp_path / "out") == pytest.approx(cavity_ml() - CORRECTION_ML, rel=0.01)


def test_the_output_may_go_among_the_inputs(tmp_path):
    for name in "ab":
        nifti.save_nifti(tmp_path / f"{name}.nii", image(ventricles()))
        assert main(["measure", str(tmp_path), f"--output_dir={tmp_path}"]) == 0
    assert list(rows(tmp_path)) == ["a", "b"]
