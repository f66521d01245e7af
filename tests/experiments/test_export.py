"""A SavedModel, in a process that never imports tf_cardio, answers as the library does."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from runs import CVAE, DNLS
from walls import shell

import tf_cardio
from tf_cardio.core.errors import CardioError
from tf_cardio.datasets import stacks
from tf_cardio.experiments import folders
from tf_cardio.experiments.dnls.pipeline import PaperPipeline
from tf_cardio.experiments.export import export
from tf_cardio.imaging.metrics import dice
from tf_cardio.imaging.volume import Volume
from tf_cardio.io import nifti
from tf_cardio.layers.fast.confidence import confidence_map
from tf_cardio.phantom import scans
from tf_cardio.training import model_folder

SERVER = """
import sys
import numpy as np
import tensorflow as tf

folder = sys.argv[1]
model, inputs, outputs = tf.saved_model.load(f"{folder}/saved"), np.load(f"{folder}/in.npz"), {}
for name, signature in model.signatures.items():
    arguments = {key: tf.constant(inputs[key]) for key in signature.structured_input_signature[1]}
    outputs |= {f"{name}.{key}": value for key, value in signature(**arguments).items()}
assert "tf_cardio" not in sys.modules
np.savez(f"{folder}/out.npz", **outputs)
"""


def served(model_dir, tmp_path, **inputs):
    export(model_dir, tmp_path / "saved")
    assert b"PyFunc" not in (tmp_path / "saved/saved_model.pb").read_bytes()
    np.savez(tmp_path / "in.npz", **inputs)
    subprocess.run([sys.executable, "-c", SERVER, tmp_path], check=True, capture_output=True)
    return np.load(tmp_path / "out.npz")


def test_dnls_goes_from_image_to_labels(trained, tmp_path):
    folder = trained(*DNLS, "--steps=4")
    scan = scans.short_axis_scan(scans.generate_heart(0, "healthy"))[0]
    stack = stacks.normalise(scan.array.T[4:7])
    images = stacks.to_network_grid(stack.shape[1:], scan.spacing_mm).image(stack).clip(0, 1)
    answers = served(folder, tmp_path, image=images[..., None])
    settings = folders.read_record(folder).settings
    pipeline = PaperPipeline(model_folder.load_model(folder), settings, is_compiled=False)
    regions = pipeline(images[None], np.array([1.5, 1.5, 8]))[0][0]
    assert len(np.unique(regions)) == 3
    np.testing.assert_array_equal(answers["serving_default.labels"], np.array([1, 2, 0])[regions])


def test_segmenter_goes_from_a_raw_scan_to_labels_on_its_grid(tmp_path):
    cine = scans.short_axis_cine(scans.generate_heart(0, "healthy"), 2)[0]
    # Rows and columns of different sizes, so that a swap would show.
    cine = Volume(cine.array[:, ::2] * 700, cine.affine * [1, 2, 1, 1])
    expected = np.asarray(tf_cardio.segment(nifti.to_image(cine)).labels.dataobj).T
    scan, spacing_mm = np.float32(cine.array.T), np.float32(cine.spacing_mm[::-1])
    boxes = np.zeros((2, 32, 32, 3), np.float32)
    answers = served(
        Path("shipped/segmenter"), tmp_path, scan=scan, spacing_mm=spacing_mm, image=boxes
    )
    found = answers["segment.labels"]
    assert min(dice(found == label, expected == label) for label in (1, 2, 3)) >= 0.99
    assert answers["serving_default.labels"].shape == (2, 32, 32)
    np.testing.assert_allclose(answers["locate.region_probabilities"].sum(-1), 1, atol=1e-5)


def test_cvae_reconstructs_and_gives_confidence(tmp_path):
    from tf_cardio.papers.cvae.views import cut_views

    views = np.float32([cut_views(shell(ratio)) for ratio in (1, 1.1, 1.2)])
    folder = Path("shipped/cvae_123")
    answers = served(folder, tmp_path, views=views, samples=np.int32(5), seed=np.int32(1))
    model = model_folder.load_model(folder)
    assert answers["reconstruct.wall"].any()
    np.testing.assert_allclose(answers["reconstruct.probability"], model(views), atol=1e-4)
    np.testing.assert_array_equal(
        answers["confidence.confidence"], confidence_map(model, views, 5, 1)
    )


def test_surface_net_gives_the_librarys_radii(tmp_path):
    evidence = np.random.default_rng(0).random((3, 64, 48, 22), np.float32)
    answers = served(Path("shipped/reconstructor"), tmp_path, evidence=evidence)
    model = model_folder.load_model(Path("shipped/reconstructor"))
    expected = model(np.pad(evidence, [(0, 0)] * 3 + [(0, model.channels - 22)]))["radii"]
    np.testing.assert_allclose(answers["serving_default.radii"], expected, atol=1e-3)


def test_export_overwrites_nothing(trained, tmp_path):
    (tmp_path / "mine.txt").touch()
    with pytest.raises(CardioError, match="holds other files"):
        export(trained(*CVAE, "--steps=4"), tmp_path)
