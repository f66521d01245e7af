"""The shipped weights, which have never seen a phantom."""

import functools

import nibabel as nib
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from scipy import ndimage

import tf_cardio
from tf_cardio.cli.main import main
from tf_cardio.core.errors import CardioError
from tf_cardio.datasets import four_chamber
from tf_cardio.experiments.folders import load_long_axis
from tf_cardio.imaging.metrics import dice
from tf_cardio.imaging.volume import Volume
from tf_cardio.models.long_axis import agreement, scenes, serving, teaching
from tf_cardio.models.long_axis.settings import LongAxisSettings
from tf_cardio.phantom import scans
from tf_cardio.training import model_folder

NAME, HEART = "shipped/long_axis", scans.generate_heart(0, "healthy")


@functools.cache
def view(name):
    """The image and its labels, at ED and in systole."""
    return scans.long_axis_cine(HEART, name, 2)


def close_up(volume):
    """The search is quicker in a small field."""
    return volume.array[20:120, 20:120, :, :1]


def assert_alike(found, truth):
    for label, least in {1: 0.92, 2: 0.78, 3: 0.85, 4: 0.85, 5: 0.85}.items():
        assert dice(found == label, truth == label) > least, label


@pytest.mark.parametrize("name", ["2ch", "4ch"])
def test_a_view_is_labelled_where_the_stack_says_and_agrees_with_it(name):
    (image, truth), stack = view(name), scans.short_axis_cine(HEART, 2)[1]
    found = load_long_axis(None)(image, stack)
    assert_alike(found.array, truth.array)
    assert agreement.disagreement_mm(found, stack) < 1.5 * found.spacing_mm[0]


def test_a_view_alone_is_found_mirrored_and_may_say_1_mm():
    image, truth = (close_up(volume)[::-1] for volume in view("4ch"))
    affine = np.diag([*view("4ch")[0].spacing_mm[:2], 1, 1])
    result = tf_cardio.segment(nib.Nifti1Image(image, affine))
    assert list(result.views) == ["4ch"]
    assert_alike(np.asarray(result.labels.dataobj).reshape(truth.shape), truth)


def test_noise_shows_no_heart():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).random((80, 80, 1, 1)), 1.5)
    assert not load_long_axis(None)(Volume(noise, np.diag([1.5, 1.5, 8, 1]))).array.any()


def test_it_is_scored_on_a_picture_and_teaches_only_where_it_fits_the_outline(tmp_path):
    image, truth = (close_up(volume)[:, :, 0, 0] for volume in view("4ch"))
    image, truth = ndimage.zoom(image, 1.6, order=1), ndimage.zoom(truth, 1.6, order=0)
    (tmp_path / "1").mkdir()
    Image.fromarray(np.uint8(image * (255 / image.max()))).save(tmp_path / "1/01_image.jpg")
    outline = ndimage.binary_dilation(truth == 1, iterations=2, mask=truth == 2)
    Image.fromarray(outline).save(tmp_path / "1/01_cavity.png")
    (case,) = four_chamber.find_cases(tmp_path)
    (row,), _ = serving.evaluate(model_folder.locate(NAME), LongAxisSettings(), [case])
    assert row["dice"] > 0.9 and row["valve_line_mm"] < 3 and row["named_4ch_percent"] == 100

    scene = scenes.outlined_scene(case)
    taught = teaching.teach([{**scene, "outline": scene["outline"][::-1]}, scene], NAME)
    assert list(taught) == [1]
    wall = scenes.bits(2)
    assert np.sum(taught[1] == wall) > 500 and not np.any(scene["allowed"] == wall)
    with pytest.raises(CardioError, match="labels no views"):
        teaching.teach([scene], "shipped/segmenter")


def test_its_export_gives_the_labellers_answers(tmp_path):
    assert main(["export", f"--model_dir={NAME}", f"--output_dir={tmp_path / 'saved'}"]) == 0
    boxes = np.float32([ndimage.zoom(close_up(view("4ch")[0])[:, :, 0, 0], 1.6, order=1)])
    model = tf.saved_model.load(tmp_path / "saved")
    chances = model.signatures["serving_default"](image=tf.constant(boxes))["probabilities"]
    expected = load_long_axis(None).chances(boxes).argmax(-1)
    assert expected.any() and np.mean(np.argmax(chances, -1) == expected) > 0.995
