"""The examples, the loss and the teacher, on generated hearts and pictures."""

import known_motion
import nibabel as nib
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from tf_cardio.core.errors import CardioError
from tf_cardio.datasets import cohorts, four_chamber
from tf_cardio.experiments.flagfiles import load_settings
from tf_cardio.models.long_axis import cuts, network, scenes, teaching, valves
from tf_cardio.models.long_axis.task import LongAxisTask

SHADES = np.array([15, 200, 60, 200, 200, 200], np.uint8)


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    points = 2.0 * np.indices((65, 50, 80)) - np.array([45, 55, 101])[:, None, None, None]
    heart = known_motion.labels_at(0, points)
    for label, centre in ((6, (18, 18, 10)), (7, (40, 35, 20))):
        heart[(np.linalg.norm(points.T - centre, axis=-1).T < 12) & (points[2] > 0)] = label
    (folder / "hearts/a").mkdir(parents=True)
    (folder / "hearts/split.csv").write_text("subject,split\na,train\n")
    nib.save(nib.Nifti1Image(heart, np.diag([2, 2, 2, 1])), folder / "hearts/a/CT_labels.nii.gz")
    labels = known_motion.view("4ch", (0,), 1.1).array[:, :, 0, 0]
    for subject in range(4):
        (place := folder / f"views/{subject}").mkdir(parents=True)
        turned = np.rot90(labels if subject % 2 else labels.T, subject)
        Image.fromarray(SHADES[turned]).save(place / "01_image.jpg")
        Image.fromarray(turned == 1).save(place / "01_cavity.png")
    hearts = f"--extra_data=whole_hearts:{folder / 'hearts'}"
    return "--model=long_axis", f"--data_dir={folder / 'views'}", "--batch_size=8", hearts


def new_task(*flags):
    settings = load_settings(*flags)
    return LongAxisTask(network.LongAxisNetwork, settings, cohorts.load_cohort(settings))


def test_a_picture_is_stood_upright_with_its_rv_to_the_right(flags):
    for case in cohorts.find_cases(load_settings(*flags)):
        scene = scenes.outlined_scene(case)
        rows = np.flatnonzero(scene["outline"].any(1))
        np.testing.assert_allclose(rows[[0, -1]], scenes.VALVE[0] - np.array([68, 0]), atol=2)
        atrium = np.argwhere(scene["allowed"] == scenes.bits(4)).mean(0) - scenes.VALVE
        rv = np.argwhere(scene["allowed"] == scenes.bits(3)).mean(0) - scenes.VALVE
        assert atrium[0] > 0 > rv[0] and rv[1] > 20


def test_cuts_show_the_chambers_of_their_view_with_the_valve_in_place(flags):
    heart, rng = new_task(*flags).hearts[0], np.random.default_rng(0)
    four, two = (np.array([cuts.cut_view(heart, n, rng) for _ in range(3)]) for n in (4, 2))
    assert np.sum(four == 5) > 500 and not np.any(two == 5)
    for labels in (*four, *two):
        np.testing.assert_allclose(valves.valve_ends(labels, 1, 4).mean(0), scenes.VALVE, atol=9)


def test_a_steps_examples_are_the_same_each_time_and_show_blood_brighter_than_wall(flags):
    first, again = ([make() for make in new_task(*flags).examples(7)] for _ in range(2))
    np.testing.assert_equal(first, again)
    images, allowed = (np.array([one[name] for one in first]) for name in ("image", "allowed"))
    assert np.isfinite(images).all() and allowed.all()
    assert np.median(images[allowed == scenes.bits(1)]) > np.median(
        images[allowed == scenes.bits(2)]
    )


def test_loss_asks_only_for_one_of_the_allowed_labels():
    chances = np.array([0.1, 0.2, 0.3, 0.1, 0.1, 0.1, 0.1], np.float32)
    allowed = np.array([[[scenes.bits(1), scenes.bits(1, 2), scenes.ANY]]], np.uint8)
    terms = network.objective(allowed, np.tile(np.log(chances), (1, 1, 3, 1)))
    assert float(terms["region_loss"]) == pytest.approx(-np.log([0.2, 0.5, 1]).mean(), 1e-5)


def test_a_teachers_outlines_bind_the_student_and_its_doubts_do_not():
    labels = known_motion.view("4ch", (0,)).array[:, :, 0, 0]
    chances = ndimage.gaussian_filter(np.eye(7)[labels], (0.6, 0.6, 0))
    chances[:8, :8] = 0.6, 0, 0, 0, 0.4, 0, 0
    allowed = teaching.allowed_by(chances)
    assert allowed[3, 3] == scenes.bits(0, 4)
    assert np.mean(allowed[8:] == 1 << labels[8:]) > 0.99


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--extra_data=", "add --extra_data=whole_hearts"),
        ("--dataset=phantom", "give four_chamber"),
    ],
)
def test_unsuitable_data_is_refused(flags, change, message):
    with pytest.raises(CardioError, match=message):
        new_task(*flags, change)


def test_a_picture_needs_its_outline_and_must_be_readable(tmp_path):
    (tmp_path / "1").mkdir()
    (tmp_path / "1/01_image.jpg").write_text("no picture")
    with pytest.raises(CardioError, match=r"has no 01_cavity\.png"):
        four_chamber.find_cases(tmp_path)
    Image.new("L", (20, 20), 255).save(tmp_path / "1/01_cavity.png")
    with pytest.raises(CardioError, match="not a picture"):
        four_chamber.find_cases(tmp_path)[0].read_scan()
