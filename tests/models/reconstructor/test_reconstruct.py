"""`reconstruct` with the shipped weights, on phantoms that they were never trained on."""

import dataclasses
import json

import nibabel as nib
import numpy as np
import pytest
from runs import DNLS, SURFACES
from scipy.spatial.transform import Rotation
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOLegacy import vtkPolyDataReader

import tf_cardio
from tf_cardio.cli.main import main
from tf_cardio.core import files
from tf_cardio.datasets.case import Case
from tf_cardio.experiments.folders import load_reconstructor
from tf_cardio.imaging.metrics import dice
from tf_cardio.imaging.volume import Volume
from tf_cardio.io import nifti
from tf_cardio.models.reconstructor import acquisition, calibration, intervals, serving
from tf_cardio.models.reconstructor.evaluation import Truth
from tf_cardio.phantom import scans
from tf_cardio.training.model_folder import load_model

HEART = scans.generate_heart(3, "healthy")


@pytest.fixture(scope="module")
def truth():
    return Truth(scans.label_volume(HEART))


def planes_of(truth, name):
    protocol, rng = acquisition.PROTOCOLS[name], np.random.default_rng(0)
    return acquisition.acquire(lambda: truth.volume.at, truth.extent_mm, protocol, rng)


def images_of(planes, values=(0, 1, 2, 3)):
    volumes = (plane.as_volume() for plane in planes)
    return [nifti.to_image(v.with_array(np.int16(values)[v.array])) for v in volumes]


def volume_of(image):
    return Volume(np.asarray(image.dataobj), image.affine)


def wall_dice(result, truth):
    return dice(volume_of(result.labels).at(truth.points) == 2, truth.wall)


def save(images, folder):
    folder.mkdir()
    for index, image in enumerate(images):
        nib.save(image, folder / f"{index}.nii.gz")
    return str(folder)


@pytest.mark.parametrize("group", scans.GROUPS[1:])
def test_more_planes_give_a_better_and_surer_wall(group):
    truth = Truth(scans.label_volume(scans.generate_heart(1, group)))
    scores = {
        name: truth.score(load_reconstructor(None), protocol, np.random.default_rng(1))[0]
        for name, protocol in acquisition.PROTOCOLS.items()
    }
    least = {"one_view": 0.65, "three_views": 0.9, "stack": 0.8, "stack_and_views": 0.93}
    assert all(scores[name]["dice"] > least[name] for name in least)
    assert scores["stack_and_views"]["rv_dice"] > 0.88 > scores["one_view"]["rv_dice"] > 0.5
    widths = [
        scores[n]["mass_interval_percent"] for n in ("one_view", "three_views", "stack_and_views")
    ]
    assert widths == sorted(widths, reverse=True)


def test_calibration_puts_the_truth_at_the_end_of_each_kinds_interval(truth, monkeypatch):
    monkeypatch.setattr(calibration, "CUTS", 1)
    monkeypatch.setattr(calibration, "Truth", lambda _: truth)
    model, case = load_model("shipped/reconstructor"), Case("a", "3D", "", "", lambda: truth.volume)
    factors = calibration.calibrate(serving.reconstructor_of(model, {}), [[case], []])
    calibrated = serving.reconstructor_of(model, factors)
    for kind in intervals.KINDS:
        scores, _ = truth.score(calibrated, acquisition.PROTOCOLS[kind], np.random.default_rng(0))
        for size in intervals.SIZES:
            # The factors are rounded to two decimals.
            rounding = 0.01 / max(factors[kind][size], 0.01)
            assert scores[f"{size}_error_margins"] == pytest.approx(1, abs=rounding)


def test_damaged_factors_are_refused(tmp_path):
    assert intervals.read_factors(tmp_path) == {}
    (tmp_path / "intervals.json").write_text('{"stack": 1}')
    with pytest.raises(tf_cardio.CardioError, match="damaged"):
        intervals.read_factors(tmp_path)


def test_shifts_are_reported_and_the_result_agrees_with_the_planes(truth):
    planes, shifts = planes_of(truth, "stack_and_views")
    result = tf_cardio.reconstruct(images_of(planes))
    found = [(p.shift_x_mm, p.shift_y_mm, p.shift_z_mm) for p in result.planes]
    errors = np.linalg.norm(found + shifts[[p.ventricle.any() for p in planes]], axis=1)
    assert np.median(errors) < 0.5
    assert np.median([plane.wall_dice for plane in result.planes]) > 0.95


def test_samples_agree_on_the_plane_and_differ_off_it(truth):
    result = tf_cardio.reconstruct(images_of(planes_of(truth, "one_view")[0]))
    walls = np.array([volume_of(result.sample(seed)).at(truth.points) == 2 for seed in range(6)])
    differ, away_mm = (walls.any(0) & ~walls.all(0))[truth.wall], abs(truth.points[1, truth.wall])
    assert [flag.name for flag in result.flags] == ["one_view"]
    assert differ[away_mm > 20].mean() > 2 * differ[away_mm < 1].mean()


@pytest.mark.parametrize("values", [(0, 3, 2, 1), (0, 1, 2, 4), (0, 500, 200, 600)])
def test_label_values_do_not_matter(truth, values):
    planes, _ = planes_of(truth, "stack_and_views")
    a, b = (tf_cardio.reconstruct(images_of(planes, v)) for v in ((0, 1, 2, 3), values))
    np.testing.assert_array_equal(a.labels.dataobj, b.labels.dataobj)


def test_each_file_may_have_its_own_values_and_a_wall_alone(truth):
    (first, second, third), _ = planes_of(truth, "three_views")
    mixed = (
        images_of([first], (0, 3, 2, 1)) + images_of([second], (0, 0, 1, 0)) + images_of([third])
    )
    assert wall_dice(tf_cardio.reconstruct(mixed), truth) > 0.92
    walls = images_of([first, second, third], (0, 0, 1, 0))
    result = tf_cardio.reconstruct(walls)
    assert wall_dice(result, truth) > 0.92
    assert result.measurements[0].rv_volume_ml is None and "rv_cavity" not in result.meshes()
    assert np.max(result.labels.dataobj) == 2


def test_pose_and_storage_do_not_matter(truth):
    planes, _ = planes_of(truth, "three_views")
    pose = np.eye(4)
    pose[:3] = np.c_[Rotation.random(rng=0).as_matrix() * [1, 1, -1], [200, -50, 30]]
    moved = [
        image.as_reoriented([[2, -1], [0, 1], [1, -1]])
        for image in images_of(p.moved(pose) for p in planes)
    ]
    a, b = (
        tf_cardio.reconstruct(each).measurements[0] for each in (images_of(planes), moved[::-1])
    )
    assert dataclasses.astuple(b)[:7] == pytest.approx(dataclasses.astuple(a)[:7], rel=0.015)
    assert b.rv_volume_ml == pytest.approx(a.rv_volume_ml, rel=0.05)


def test_a_3d_label_map_comes_back(truth):
    assert wall_dice(tf_cardio.reconstruct(nifti.to_image(truth.volume)), truth) > 0.95


def _shifted(plane, mm):
    return plane.shifted(mm * plane.steps_mm[:, 0] / plane.pixel_mm)


def _shrunk(plane):
    return plane.moved(np.diag([0.62, 0.62, 0.62, 1]))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: images_of([_shifted(p[0], 150), *p[1:]]), "mm apart"),
        (lambda p: images_of([_shrunk(p[0]), *p[1:]]), "one heart at one phase"),
        (lambda p: images_of([_shrunk(p[0]), p[0]]), "one plane with different labels"),
        (lambda p: images_of(p[6:8]), "three or more"),
        (lambda p: images_of(p[6:9]), "no whole ventricle"),
        (lambda p: images_of(p, (0, 1, 0, 0)), "no cavity inside a wall"),
        (lambda p: images_of(p, (0, 0, 0, 0)), "no cavity inside a wall"),
        (lambda p: [nifti.to_image(scans.short_axis_scan(HEART)[0])], "not a label map"),
    ],
)
def test_refusals(truth, spoil, message):
    with pytest.raises(tf_cardio.CardioError, match=message):
        tf_cardio.reconstruct(spoil(planes_of(truth, "stack_and_views")[0]))


def test_one_wall_around_both_ventricles_is_ambiguous():
    _, labels = scans.short_axis_scan(scans.generate_heart(0, "pulmonary_hypertension"))
    with pytest.raises(tf_cardio.CardioError, match="--label_values"):
        tf_cardio.reconstruct(
            nifti.to_image(labels.with_array(np.uint8([0, 1, 2, 3, 2])[labels.array]))
        )
    stated = tf_cardio.reconstruct(
        nifti.to_image(labels), label_values={"lv": 1, "wall": 2, "rv": 3}
    )
    assert stated.measurements == tf_cardio.reconstruct(nifti.to_image(labels)).measurements


def test_command_writes_a_cine_fails_alone_and_skips_on_rerun(tmp_path, capsys):
    _, labels = scans.short_axis_cine(HEART, 4)
    image = nifti.to_image(labels)
    image.header["descrip"] = b"Jane Doe"
    nib.save(image, tmp_path / "cine.nii.gz")
    (tmp_path / "broken.nii").write_bytes(b"x" * 500)
    out = tmp_path / "out"
    command = ["reconstruct", *map(str, tmp_path.glob("*.nii*")), f"--output_dir={out}"]
    assert main(command) == 1
    assert capsys.readouterr().err.startswith("broken: ")
    (function,) = files.read_csv(out / "function.csv")
    assert float(function["lv_ef_percent"]) == pytest.approx(
        100 * HEART.lv_ejection_fraction, abs=4
    )
    written = nib.load(out / "cine/reconstruction.nii.gz")
    assert written.shape == nib.load(out / "cine/confidence.nii.gz").shape
    assert b"Jane" not in written.header.binaryblock
    masses = [float(row["lv_mass_g"]) for row in files.read_csv(out / "measurements.csv")]
    voxels = (np.asarray(written.dataobj) == 2).sum((0, 1, 2))
    np.testing.assert_allclose(masses, voxels * 1.25**3 * 1.05e-3, rtol=1e-4)
    rv_ml = (np.asarray(labels.array) == 3).sum((0, 1, 2)) * labels.voxel_ml
    assert float(function["rv_edv_ml"]) == pytest.approx(rv_ml.max(), rel=0.12)
    assert float(function["rv_esv_ml"]) == pytest.approx(rv_ml.min(), rel=0.15)
    series = json.loads((out / "cine/heart.vtk.series").read_text())["files"]
    assert [entry["time"] for entry in series] == [0, 1, 2, 3]
    for frame, entry in enumerate(series):
        reader = vtkPolyDataReader(file_name=str(out / "cine" / entry["name"]))
        reader.Update()
        heart = reader.GetOutput()
        faces = vtk_to_numpy(heart.GetPolys().GetConnectivityArray()).reshape(-1, 3)
        parts = vtk_to_numpy(heart.GetCellData().GetArray("label"))
        signed_mm3 = (
            np.linalg.det(vtk_to_numpy(heart.GetPoints().GetData())[faces].astype(float)) / 6
        )
        counts = np.bincount(np.asarray(written.dataobj)[..., frame].ravel())
        np.testing.assert_allclose(
            np.bincount(parts, signed_mm3)[1:], counts[1:] * 1.25**3, rtol=0.04
        )
    shown = json.loads((out / "cine/viewer.js").read_text().partition("=")[2].rstrip(";\n"))[
        "heart"
    ]
    assert [each["name"] for each in shown["surfaces"]] == ["Endocardium", "Epicardium", "RV"]
    assert shown["frame"] == int(function["ed_frame"])
    assert b"SPACE=RAS" in (out / "cine/myocardium_es.vtk").read_bytes()[:80]
    assert '"viewer": "viewer.js"' in (out / "report.html").read_text()
    main(command)
    assert "0 done, 1 up to date" in capsys.readouterr().out


def test_the_papers_cvae_takes_a_users_planes(truth, tmp_path, monkeypatch):
    monkeypatch.setattr("tf_cardio.experiments.cvae.serving.N", 4)
    folder = save(images_of(planes_of(truth, "three_views")[0]), tmp_path / "views")
    flags = f"--output_dir={tmp_path}/out", "--model_dir=shipped/cvae_123"
    assert main(["reconstruct", folder, *flags]) == 0
    (row,) = files.read_csv(tmp_path / "out/measurements.csv")
    assert row["lv_mass_low_g"] == ""
    written = nifti.read_nifti(tmp_path / "out/views/reconstruction.nii.gz")
    assert dice(written.at(truth.points) == 2, truth.wall) > 0.7


def test_own_model_is_scored_and_a_segmenter_is_refused(trained, truth, tmp_path, monkeypatch):
    monkeypatch.setattr("tf_cardio.models.reconstructor.evaluation.ACQUISITIONS", 1)
    assert (
        main(["eval", f"--model_dir={trained(*SURFACES, '--steps=4')}", f"--output_dir={tmp_path}"])
        == 0
    )
    assert float(files.read_csv(tmp_path / "metrics.csv")[0]["dice_stack_and_views"]) > 0.6
    with pytest.raises(tf_cardio.CardioError, match="give one that reconstructs"):
        tf_cardio.reconstruct(nifti.to_image(truth.volume), trained(*DNLS, "--steps=4"))


def test_real_stack_and_four_chamber_view(shared_data):
    folder = shared_data / "ukbb_demo/1"
    stack = nifti.read_nifti(folder / "seg_sa_ED.nii.gz")
    result = tf_cardio.reconstruct([folder / "seg_sa_ED.nii.gz", folder / "seg4_la_4ch_ED.nii.gz"])
    discs_ml = (stack.array == 1).sum() * stack.voxel_ml
    assert result.measurements[0].lv_volume_ml == pytest.approx(discs_ml, rel=0.1)
