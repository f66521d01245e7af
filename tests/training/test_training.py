import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from runs import CVAE, DNLS, RECOMMENDED, SURFACES, assert_identical, distance, state, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tf_cardio.core.errors import CardioError
from tf_cardio.experiments import folders
from tf_cardio.experiments.cvae.task import ShapeTask
from tf_cardio.training import model_folder
from tf_cardio.training.task import Validation


def copy_of(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "model")


def test_four_steps_and_four_more_equal_eight(trained, tmp_path):
    extended = train(copy_of(trained(*DNLS, "--steps=4"), tmp_path), *DNLS, "--steps=8")
    assert_identical(state(extended, 8), state(trained(*DNLS, "--steps=8"), 8))
    assert distance(state(extended, 4), state(extended, 8)) > 0


@pytest.mark.parametrize(
    "flags", [CVAE, DNLS, RECOMMENDED, SURFACES], ids=lambda flags: flags[0][8:]
)
def test_two_replicas_equal_one(trained, flags):
    # Three examples, so the replicas' shares are unequal.
    one, two = (trained(*flags, "--steps=4", *extra) for extra in ((), ("--cpu_replicas=2",)))
    count = len(model_folder.load_model(one).variables)
    start, a, b = state(one, 0), state(one, 4), state(two, 4)
    # Adam hides a wrong gradient scale from the weights, so its moments are compared too.
    for part in (slice(None, count), slice(count + 2, None)):
        moved = [i for i in range(len(a))[part] if a[i].ndim > 1]
        start_, a_, b_ = ([side[i] for i in moved] for side in (start, a, b))
        assert distance(a_, b_) < 0.05 * distance(a_, start_)
    losses = [model_folder.read_history(folder)[-1]["loss"] for folder in (one, two)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_tl_net_trains_each_part_in_its_stage(tmp_path, monkeypatch):
    monkeypatch.setattr("tf_cardio.training.checkpoints.KEPT", 9)
    shares = "--autoencoder_share=0.34", "--regression_share=0.34", "--checkpoint_minutes=0"
    train(tmp_path, "--model=tl_net", "--batch_size=2", "--steps=3", *shares)
    model = model_folder.load_model(tmp_path)
    place = {id(variable): index for index, variable in enumerate(model.variables)}
    parts = model.volume_encoder, model.decoder, model.view_encoder
    kernels = [place[id(part.dense.kernel)] for part in parts]
    states = [state(tmp_path, step) for step in range(4)]
    changed = [[(states[s][k] != states[s + 1][k]).any() for k in kernels] for s in range(3)]
    assert changed == [[True, True, False], [False, False, True], [True, True, True]]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--alpha=0.5", "--alpha=1.0 there, --alpha=0.5 here"),
        ("--steps=2", "longer run"),
    ],
)
def test_conflicting_settings_are_refused(trained, tmp_path, flag, message):
    folder = copy_of(trained(*CVAE, "--steps=4"), tmp_path)
    before = (folder / "model.json").read_bytes()
    with pytest.raises(CardioError, match=message):
        train(folder, *CVAE, "--steps=4", flag)
    assert (folder / "model.json").read_bytes() == before


def test_folder_with_other_files_is_refused(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(CardioError, match="holds other files"):
        train(tmp_path, *CVAE)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_damaged_checkpoint_falls_back_to_the_previous(trained, tmp_path):
    folder = copy_of(trained(*CVAE, "--steps=4"), tmp_path)
    (data,) = folder.glob("checkpoints/ckpt-4.data*")
    data.write_bytes(data.read_bytes()[:5_000_000])
    train(folder, *CVAE, "--steps=4")
    assert_identical(state(folder, 4), state(trained(*CVAE, "--steps=4"), 4))


def test_nan_stops_the_run_and_keeps_the_last_good_state(trained, tmp_path, monkeypatch):
    folder = copy_of(trained(*CVAE, "--steps=4"), tmp_path)
    monkeypatch.setattr("tf_cardio.datasets.shapes.augment_shape", lambda d, *_: d * np.nan)
    with pytest.raises(CardioError, match="NaN or infinity at step 5"):
        train(folder, *CVAE, "--steps=8", "--checkpoint_minutes=0")
    assert sorted(path.stem for path in folder.glob("checkpoints/*.index")) == ["ckpt-0", "ckpt-4"]
    assert all(np.isfinite(value).all() for value in state(folder, 4))


def test_best_model_is_chosen_on_validation(tmp_path, monkeypatch):
    scores, seen = iter((0.2, 0.9, 0.5)), []

    def validate(self, model):
        seen.append(model.get_weights())
        return Validation({"dice": next(scores)}, np.zeros((2, 2, 3), np.uint8))

    monkeypatch.setattr(ShapeTask, "validate", validate)
    train(tmp_path, "--model=regressor", "--batch_size=1", "--steps=3", "--validate_every=1")
    assert_identical(keras.saving.load_model(tmp_path / "model.keras").get_weights(), seen[1])
    assert_identical(keras.saving.load_model(tmp_path / "last.keras").get_weights(), seen[2])


def test_folder_explains_itself(trained):
    folder = trained(*CVAE, "--steps=4")
    record = json.loads((folder / "model.json").read_text())
    assert record["format_version"] == 2
    assert record["versions"]["tensorflow"] == tf.__version__
    assert [len(subjects) for subjects in record["split"].values()] == [3, 1, 1]
    from tf_cardio.experiments.flagfiles import load_settings

    assert load_settings(f"--flagfile={folder}/flags.cfg") == folders.read_record(folder).settings
    tags = EventAccumulator(str(folder / "tensorboard")).Reload().Tags()["tensors"]
    assert set(tags) == {
        *(f"train/{name}" for name in ("loss", "reconstruction_loss", "kl", "examples_per_second")),
        *(f"validation/{name}" for name in ("dice", "kl_nats", "active_units", "picture")),
    }


@pytest.mark.parametrize(
    ("flags", "precision"),
    [
        ((*CVAE, "--steps=4"), "mixed_bfloat16"),
        # A CPU emulates float16, very slowly.
        ((*DNLS, "--steps=2", "--crop_size=32"), "mixed_float16"),
    ],
)
def test_mixed_precision_follows_float32(trained, flags, precision):
    mixed = trained(*flags, f"--precision={precision}")
    plain = trained(*flags)
    losses = [model_folder.read_history(folder)[-1]["loss"] for folder in (mixed, plain)]
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.1)
    assert model_folder.load_model(mixed).compute_dtype == "float32"
