"""Model folders, evaluations and exports at a URL."""

import uuid

import keras
import numpy as np
import pytest
import tensorflow as tf
from runs import CVAE, DATA, assert_identical, state

import tf_cardio
from tf_cardio.cli.main import main
from tf_cardio.core import files, storage
from tf_cardio.core.errors import CardioError
from tf_cardio.experiments import folders
from tf_cardio.experiments.flagfiles import load_settings
from tf_cardio.training import model_folder, turns
from tf_cardio.training.checkpoints import Checkpoints

gfile = tf.io.gfile


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield storage.place(bucket := f"ram://{uuid.uuid4().hex}") / "run"
    assert not list(tmp_path.iterdir())
    storage.remove(storage.place(bucket))


def upload(folder, url):
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        target = url / path.relative_to(folder).as_posix()
        gfile.makedirs(str(target.parent))
        gfile.copy(str(path), str(target))


def test_run_that_was_preempted_in_a_save_carries_on_exactly(trained, url, capsys):
    upload(trained(*CVAE, "--steps=4"), url)
    saved = url / "checkpoints"
    half = (saved / "ckpt-4.index").read_bytes()[:500]
    gfile.makedirs(str(saved / "ckpt-7_temp"))
    for name in ("ckpt-5.index", "ckpt-6.data-00000-of-00001", "ckpt-7_temp/part-00000"):
        with gfile.GFile(str(saved / name), "wb") as file:
            file.write(half)
    assert main(["train", f"--model_dir={url}/", f"--flagfile={url}/flags.cfg", "--steps=8"]) == 0
    assert "Devices: CPU:0; 1 replica." in capsys.readouterr().err
    unbroken = trained(*CVAE, "--steps=8")
    assert_identical(state(url, 8), state(unbroken, 8))
    assert sorted(name[:6] for name in gfile.listdir(str(saved))) == ["ckpt-4"] * 2 + ["ckpt-8"] * 2
    assert [row["step"] for row in model_folder.read_history(url)] == [4, 8]
    assert len(gfile.listdir(str(url / "tensorboard"))) == 2
    weights = tf_cardio.load_model(f"{url}/last.keras").get_weights()
    assert_identical(weights, state(unbroken, 8)[: len(weights)])
    settings = load_settings(f"--init_from={url}", *DATA)
    assert (settings.init_from, settings.views) == (str(url), (1, 3))


def test_torn_first_checkpoint_starts_afresh(url):
    variables = [keras.Variable([1.0]), keras.Variable([2.0])]
    checkpoints = Checkpoints(url, variables)
    checkpoints.save(0)
    files.write_text(url / "ckpt-0.index", "torn")
    assert checkpoints.restore() is None
    checkpoints.save(0)
    assert checkpoints.restore() == 0


def test_older_run_stops_once_a_newer_begins(url):
    older = turns.take_over(url)
    older()
    turns.take_over(url)()
    with pytest.raises(CardioError, match="newer run"):
        older()


def test_new_folder_is_evaluated_and_compared(url, capsys):
    flags = "--model=interpolation", "--dataset=phantom", "--phantom_subjects=8", "--frames=ED"
    assert main(["train", f"--model_dir={url}", *flags]) == 0
    assert main(["eval", f"--model_dir={url}"]) == 0
    tested = [row["subject"] for row in files.read_csv(url / "eval/metrics.csv")]
    assert tested == folders.read_record(url).split["test"]
    assert main(["compare", str(url), f"{url}/eval"]) == 0
    assert main(["train", f"--model_dir={url.parent}", *flags]) == 1
    assert "holds other files" in capsys.readouterr().err


def test_export_that_was_preempted_is_made_again(url, monkeypatch):
    def rename_all_but_the_graph(source, target, overwrite):
        if target.endswith("saved_model.pb"):
            raise KeyboardInterrupt
        rename(source, target, overwrite)

    upload(model_folder.SHIPPED["shipped/reconstructor"], url)
    rename, saved = gfile.rename, url / "saved"
    command = ["export", f"--model_dir={url}", f"--output_dir={saved}"]
    with monkeypatch.context() as patch:
        patch.setattr(gfile, "rename", rename_all_but_the_graph)
        assert main(command) == 130
    assert gfile.exists(f"{saved}/variables/variables.index")
    assert [main(command), main(command)] == [0, 1]
    evidence = np.random.default_rng(0).random((2, 64, 48, 22), np.float32)
    found = tf.saved_model.load(str(saved)).signatures["serving_default"](tf.constant(evidence))
    # Version 0.1.0 documented 22 channels. The export takes the rest for zeros.
    padded = np.pad(evidence, [(0, 0)] * 3 + [(0, 26)])
    expected = tf_cardio.load_model(f"{url}/model.keras")(padded)
    np.testing.assert_allclose(found["radii"], expected["radii"], atol=1e-3)
    assert len({folders.fingerprint(name, "shipped/reconstructor") for name in (url, None)}) == 1
