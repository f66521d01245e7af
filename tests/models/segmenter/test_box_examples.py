import numpy as np
import pytest
from runs import DATA, RECOMMENDED

from tf_cardio.datasets import cohorts
from tf_cardio.experiments import training
from tf_cardio.experiments.flagfiles import load_settings
from tf_cardio.imaging.resampling import Bilinear
from tf_cardio.models.segmenter import appearance, box_examples

SPACING_MM = np.array([1.0, 1.0, 10.0])
GRID = np.indices((240, 240), np.float32)
RADIUS_MM = np.hypot(*(GRID - 120))
RING = np.select([RADIUS_MM < 22, RADIUS_MM < 32], [1, 2]).astype(np.uint8)
# Two slices above the base, and seven of the LV.
LABELS = np.stack([0 * RING] * 2 + [RING] * 7)
STACK = {"image": np.float32([0.05, 1, 0.3])[LABELS], "labels": LABELS, "spacing_mm": SPACING_MM}


def test_remodelling_resizes_cavity_and_wall_apart_and_folds_nothing():
    cavities, walls = [], []
    for seed in range(30):
        positions = box_examples.remodel(GRID, RING, SPACING_MM, np.random.default_rng(seed))
        assert (np.diff(positions[1, 120]) > 0).all()
        np.testing.assert_allclose(positions[:, 0, 0], 0, atol=1e-3)
        labels = Bilinear(positions, RING.shape).labels(RING)
        inner, outer = np.sqrt(np.cumsum(np.bincount(labels.ravel())[1:]) / np.pi)
        cavities.append(inner), walls.append(outer - inner)
    assert min(cavities) < 16 < 26 < max(cavities)
    assert 6.5 < min(walls) < 8 < 14 < max(walls)


def test_labels_follow_the_image_and_the_slices_above_the_base_are_favoured(monkeypatch):
    monkeypatch.setattr(appearance, "_CHANGES", ())
    rng = np.random.default_rng(0)
    examples = [box_examples.box_example(STACK, rng) for _ in range(150)]
    assert np.mean([not labels.any() for _, labels, _ in examples]) == pytest.approx(0.26, abs=0.08)
    for image, labels, _ in examples:
        if (labels == 1).any():
            blood, wall = (np.median(image[1, labels == label]) for label in (1, 2))
            assert np.mean((image[1] > (blood + wall) / 2) != (labels == 1)) < 0.003


@pytest.mark.parametrize("index", [0, 4], ids=["above_the_base", "through_the_lv"])
def test_all_changes_of_appearance_together_leave_a_magnitude_image(index, monkeypatch):
    monkeypatch.setattr(appearance, "_CHANGES", [(1, change) for _, change in appearance._CHANGES])
    # Black beside the heart, where any darkening would go below 0.
    image, labels = np.float32([0, 1, 0.3])[LABELS[3:6, ::3, ::3]], LABELS[index, ::3, ::3]
    for seed in range(100):
        varied = appearance.vary_appearance(image, labels, np.random.default_rng(seed))
        assert (varied.shape, varied.dtype) == (image.shape, np.float32)
        assert 0 <= varied.min() < varied.max() < np.inf


def test_extra_phantoms_are_a_fixed_share_of_the_examples(monkeypatch):
    settings = load_settings(*DATA, *RECOMMENDED)
    task = training.new_task(settings, cohorts.load_cohort(settings))
    (phantom,) = (task.drawn[i]["spacing_mm"] for i in range(len(task.drawn)))
    monkeypatch.setattr(
        box_examples, "box_example", lambda stack, *_: (stack["spacing_mm"], RING, 0)
    )
    monkeypatch.setattr(box_examples, "coarse_example", lambda stack, rng: (RING, RING))
    drawn = [make()["box"] for step in range(200) for make in task.examples(step)]
    assert np.mean([(mm == phantom).all() for mm in drawn]) == pytest.approx(0.18, abs=0.04)


@pytest.mark.parametrize("direction", [1, -1])
def test_only_the_slice_above_each_ventricle_is_disputed(direction):
    labels = np.concatenate([0 * LABELS[:1], LABELS, 0 * LABELS[:1]])
    labels[4:8, :60] = 3
    stack = {"labels": labels[::direction], "spacing_mm": SPACING_MM}
    disputed = [box_examples.is_disputed(stack, index) for index in range(len(labels))]
    assert np.flatnonzero(disputed[::direction]).tolist() == [2, 3]


@pytest.mark.parametrize(("base_labels", "is_taught"), [("disputed", False), ("trusted", True)])
def test_trusted_labels_teach_the_anatomy_just_above_the_base(base_labels, is_taught, monkeypatch):
    settings = load_settings(
        *DATA, *RECOMMENDED, "--extra_phantoms=0", f"--base_labels={base_labels}"
    )
    task = training.new_task(settings, cohorts.load_cohort(settings))
    monkeypatch.setattr(box_examples, "is_disputed", lambda stack, index: True)
    example = task.example(0, np.random.default_rng(0))
    assert (example["is_undisputed"], example["is_by_expert"]) == (is_taught, not is_taught)
