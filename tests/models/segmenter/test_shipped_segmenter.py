"""`segment` with the shipped weights, on phantoms that they were never trained on."""

import nibabel as nib
import numpy as np
import pytest
from runs import DNLS
from scipy import ndimage

import tf_cardio
from tf_cardio.cli.main import main
from tf_cardio.core import files
from tf_cardio.experiments.folders import load_segmenter
from tf_cardio.imaging.metrics import dice, open_slices
from tf_cardio.phantom import scans


@pytest.fixture(scope="module")
def heart():
    return scans.short_axis_scan(scans.generate_heart(0, "healthy"))


def labels_of(array, affine):
    return np.asarray(tf_cardio.segment(nib.Nifti1Image(array, affine)).labels.dataobj)


def assert_alike(a, b, least):
    assert min(dice(a == label, b == label) for label in (1, 2, 3)) > least


def test_finds_each_structure_and_closes_the_wall(heart):
    image, truth = heart
    found = labels_of(image.array, image.affine)
    assert_alike(found, truth.array, 0.88)
    cavity, wall = (np.moveaxis(found == label, 2, 0) for label in (1, 2))
    assert not open_slices(cavity, wall)[np.flatnonzero(cavity.any((1, 2)))[2:]].any()


@pytest.mark.parametrize(
    "move",
    [
        lambda a: ndimage.rotate(a, 130, order=1 if a.dtype.kind == "f" else 0),
        lambda a: np.pad(a, ((150, 0), (0, 120), (0, 0)))[:-40, 40:],
    ],
    ids=["rotated", "in_a_corner"],
)
def test_finds_the_heart_in_any_pose(heart, move):
    image, truth = heart
    assert_alike(labels_of(move(image.array), image.affine), move(truth.array), 0.75)


@pytest.mark.parametrize(
    "move",
    [lambda a: a[::-1], lambda a: a[:, ::-1, ::-1], lambda a: a.swapaxes(0, 1)],
    ids=["mirrored", "apex_first", "transposed"],
)
def test_the_order_of_the_axes_changes_only_a_few_pixels(heart, move):
    image, _ = heart
    expected = move(labels_of(image.array[10:], image.affine))
    # The intensities are scaled by percentiles of every other pixel, and a flip picks the others.
    assert_alike(labels_of(move(image.array[10:]), image.affine), expected, 0.997)


def test_atria_at_end_systole_get_no_lv():
    image, truth = scans.short_axis_scan(scans.generate_heart(1, "healthy"), 1.0)
    base = np.flatnonzero(np.isin(truth.array, (1, 2)).any((0, 1)))[0]
    assert base >= 2
    assert not np.isin(labels_of(image.array, image.affine)[:, :, :base], (1, 2)).any()


def test_intensity_scale_and_bad_pixels_change_nothing(heart):
    image, _ = heart
    spoilt = image.array * np.float32(1e-6) + np.float32(0.002)
    spoilt[50, 60, 3], spoilt[70, 40, 5] = np.nan, 1e4
    assert_alike(labels_of(spoilt, image.affine), labels_of(image.array, image.affine), 0.998)


def test_a_deleted_slice_is_noticed(heart):
    image, _ = heart
    for array, is_whole in ((image.array, True), (np.delete(image.array, 5, 2), False)):
        result = tf_cardio.segment(nib.Nifti1Image(array, image.affine))
        assert any("image jumps" in each.reason for each in result.flags + result.notes) != is_whole


@pytest.mark.parametrize("smoothing", [0, 3, 8])
def test_noise_gets_no_volume(heart, smoothing):
    noise = np.random.default_rng(0).normal(size=(200, 200, 10)).astype(np.float32)
    with pytest.raises(tf_cardio.CardioError, match="No heart found"):
        labels_of(ndimage.gaussian_filter(noise, (smoothing, smoothing, 1)), heart[0].affine)


def test_command_measures_a_cine_beside_a_broken_file(tmp_path, capsys):
    cine, truth = scans.short_axis_cine(scans.generate_heart(0, "healthy"), 4)
    nib.save(nib.Nifti1Image(cine.array, cine.affine), tmp_path / "cine.nii")
    (tmp_path / "empty.nii").touch()
    paths = [str(tmp_path / name) for name in ("empty.nii", "cine.nii")]
    assert main(["segment", *paths, f"--output_dir={tmp_path}/out"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("empty:")
    (row,) = files.read_csv(tmp_path / "out/function.csv")
    volumes = (truth.array == 1).sum((0, 1, 2))
    assert (int(row["ed_frame"]), int(row["es_frame"])) == (volumes.argmax(), volumes.argmin())
    expected = 100 * (1 - volumes.min() / volumes.max())
    assert float(row["lv_ef_percent"]) == pytest.approx(expected, abs=4)
    low, high = (float(row[f"lv_ef_{end}_percent"]) for end in ("low", "high"))
    assert expected - 12 < low < expected < high < expected + 12
    again = tf_cardio.measure(tmp_path / "out/cine").function
    assert (again.lv_ef_low_percent, again.lv_ef_high_percent) == pytest.approx((low, high), 1e-4)


def test_a_cine_beats_smoothly_and_keeps_its_end_systole():
    cine, truth = scans.short_axis_cine(scans.generate_heart(2, "healthy"), 16)
    found = labels_of(cine.array, cine.affine)
    ours, true = ((labels == 1).sum((0, 1, 2)) for labels in (found, truth.array))
    assert ours.min() / ours.max() == pytest.approx(true.min() / true.max(), abs=0.05)
    assert np.abs(np.diff(ours - true, 2)).max() / 2 < 0.05 * true.max()
    for labels in np.concatenate(found.T):
        assert all(ndimage.label(labels == value)[1] <= 1 for value in (1, 2, 3))


def test_model_dir_takes_a_paper_model(trained, heart):
    image = heart[0].with_array(heart[0].array[:, :, 5:7, None])
    labels, confidence, _ = load_segmenter(trained(*DNLS, "--steps=4"))(image)
    assert (labels.shape, confidence.shape) == (image.array.shape, (2, 1))
    assert labels.max() <= 3
