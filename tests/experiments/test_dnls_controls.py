"""The derived RV wall, and the level set fed the truth."""

import numpy as np
import pytest

from tf_cardio.cli.main import main
from tf_cardio.experiments import evaluation
from tf_cardio.experiments.dnls import rv_wall
from tf_cardio.imaging.metrics import open_slices
from tf_cardio.imaging.volume import Volume
from tf_cardio.io.nifti import write_nifti


def two_ventricles(pixel_mm):
    """An LV in its wall, and an RV of radius 20 mm that touches it. The last slice has no RV."""
    x, y = (np.indices((120, 120)) - 59.7) * pixel_mm
    left, right = np.hypot(x - 25, y), np.hypot(x + 22, y)
    labels = np.select([left < 20, left < 28, right < 20], [1, 2, 3]).astype(np.uint8)
    return Volume(np.dstack([labels, labels % 3]), np.diag([pixel_mm, pixel_mm, 10, 1])), right


@pytest.mark.parametrize("pixel_mm", [1.0, 1.5625, 1.9])
def test_derived_wall_is_as_thick_as_stated_and_takes_only_background(pixel_mm):
    labels, right = two_ventricles(pixel_mm)
    walled = rv_wall.with_rv_wall(labels).array
    ring = (right < 24.5) & (labels.array[..., 0] == 0)
    assert (walled == 4).sum() == pytest.approx(ring.sum(), rel=0.1)
    np.testing.assert_array_equal(walled % 4, labels.array)
    assert not (walled[..., 1] == 4).any()
    assert not open_slices(np.isin(walled.T, (1, 3)), np.isin(walled.T, (2, 4))).any()


def test_labelled_rv_wall_is_kept():
    labels, _ = two_ventricles(1.5)
    labels.array[0, 0, 0] = 4
    assert (rv_wall.with_rv_wall(labels).array == 4).sum() == 1


def test_level_set_spoils_a_true_rv_only_if_it_has_no_wall(tmp_path):
    labels, _ = two_ventricles(1.5)
    for subject in "abc":
        for kind in ("labels", "image"):
            write_nifti(tmp_path / "data" / subject / f"ED_{kind}.nii.gz", labels)
    flags = "--model=true_probabilities", "--dataset=folder", f"--data_dir={tmp_path}/data"
    means = {}
    for problem in ("biventricular", "derived_rv_wall"):
        folder = tmp_path / problem
        assert main(["train", f"--model_dir={folder}", f"--regions={problem}", *flags]) == 0
        metrics = evaluation.evaluate(folder)["metrics"]
        means[problem] = {name: summary["mean"] for name, summary in metrics.items()}
    bare, walled = means.values()
    assert walled["true_myocardium_ml"] > bare["true_myocardium_ml"]
    assert walled["dice"] > 0.98 > bare["dice"]
    assert evaluation.evaluate(folder, {"refinement": "argmax"})["metrics"]["dice"]["mean"] > 0.995
