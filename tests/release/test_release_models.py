"""What version 0.1.0 wrote still opens, resumes, extends and scores the same.

`release/write_models.py` made the files. Never make them again with a later version.
"""

import dataclasses
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import release_probes

import tf_cardio
from tf_cardio.cli.commands import COMMANDS
from tf_cardio.cli.main import main
from tf_cardio.core import files
from tf_cardio.datasets import cache, cohorts, shapes, stacks
from tf_cardio.experiments import evaluation, folders, training
from tf_cardio.experiments.flagfiles import load_settings
from tf_cardio.training import loop, model_folder, strategy
from tf_cardio.training.model_folder import load_model

RELEASE = Path(__file__).parent
ROOT = Path(__file__).parents[2]
STEP = 10
NETWORKS = ["dnls", "vanilla_cnn", "dnls_recommended", "surface_net"]
NETWORKS += ["cvae", "pcvae", "vae", "ae", "tl_net", "regressor"]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(RELEASE / "models.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def expected(unpacked, monkeypatch):
    """The stored settings name their data by a relative path."""
    monkeypatch.chdir(unpacked)
    return json.loads(Path("expected.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", NETWORKS)
def test_model_answers_the_same_and_its_checkpoint_holds_the_same_weights(name, expected):
    folder = Path("models", name)
    model = load_model(folder)
    found = release_probes.outputs(model, expected[name]["shape"])
    assert np.std(found) > 0.01
    np.testing.assert_allclose(found, expected[name]["outputs"], rtol=2e-3, atol=2e-3)

    record = folders.read_record(folder)
    assert load_settings(f"--flagfile={folder}/flags.cfg") == record.settings
    task = training.new_task(record.settings, cohorts.load_cohort(record.settings))
    trainer = loop.Trainer(task, strategy.choose_strategy(0), folder, record)
    assert trainer.step == STEP
    for restored, stored in zip(trainer.model.get_weights(), model.get_weights(), strict=True):
        np.testing.assert_array_equal(restored, stored)


def test_segmenter_with_only_checkpoints_resumes_in_its_old_shape(tmp_path):
    unwritten = shutil.ignore_patterns(*model_folder.TRAINED)
    folder = shutil.copytree("models/dnls_recommended", tmp_path / "model", ignore=unwritten)
    # The second time, from the record as this version rewrites it.
    for _ in range(2):
        record = folders.read_record(folder)
        task = training.new_task(record.settings, cohorts.load_cohort(record.settings))
        trainer = loop.Trainer(task, strategy.choose_strategy(0), folder, record)
        assert trainer.step == STEP and not trainer.model.has_omission
        model_folder.write_record(folder, record)


@pytest.mark.parametrize("name", ["dnls", "cvae", "tl_net"])
def test_run_extends_by_the_same_step(name, expected, tmp_path):
    folder = shutil.copytree(Path("models", name), tmp_path / name)
    flags = f"--flagfile={folder}/flags.cfg", f"--steps={STEP + 1}"
    assert main(["train", f"--model_dir={folder}", *flags]) == 0
    history = model_folder.read_history(folder)
    assert [row["step"] for row in history] == [STEP, STEP + 1]
    assert not list(folder.glob("*.new.*"))
    assert history[-1]["loss"] == pytest.approx(expected[name]["loss"], rel=1e-4)
    update = release_probes.update(folder, STEP)
    np.testing.assert_allclose(update, expected[name]["update"], rtol=0.02, atol=1e-7)


@pytest.mark.parametrize("name", ["dnls", "vanilla_cnn", "cvae", "interpolation"])
def test_model_scores_the_same_and_eval_leaves_its_folder_alone(name, tmp_path):
    folder = Path("models", name)
    before = contents(folder)
    flags = ["--confidence_samples=4"] * (name == "cvae")
    assert main(["eval", f"--model_dir={folder}", f"--output_dir={tmp_path}", *flags]) == 0
    assert contents(folder) == before
    old, new = map(evaluation.read_evaluation, (folder, tmp_path))
    assert new.summary["step"] == (None if name == "interpolation" else STEP)
    assert set(old.summary) <= set(new.summary)
    assert old.summary["metrics"]["dice"]["mean"] > 0
    # Version 0.1.0 resampled φ, not its regions. This model's cavity is only a pixel or two.
    specks = {"cavities_ml", "hausdorff_cavities_mm"} if name == "dnls" else set()
    for metric in set(old.summary["metrics"]) - {"seconds", *specks}:
        means = [side.summary["metrics"][metric]["mean"] for side in (old, new)]
        assert means[1] == pytest.approx(means[0], rel=0.025 if specks else 0.02, abs=1e-4), metric
    assert evaluation.compare(folder, tmp_path)["dice"].difference == pytest.approx(0, abs=1e-3)


def test_eval_replaces_an_old_evaluation_unless_it_was_edited(tmp_path, capsys):
    folders = [shutil.copytree("models/interpolation", tmp_path / name) for name in "ab"]
    rows = files.read_csv(folders[1] / "eval/metrics.csv")
    files.write_csv(folders[1] / "eval/metrics.csv", [rows[0] | {"dice": 0.5}, *rows[1:]])
    before = contents(folders[1])
    assert [main(["eval", f"--model_dir={folder}"]) for folder in folders] == [0, 1]
    assert "changed outside tf-cardio" in capsys.readouterr().err
    assert "step" in evaluation.read_evaluation(folders[0]).summary
    assert contents(folders[1]) == before


def test_train_keeps_what_was_edited(tmp_path, capsys):
    folder = shutil.copytree("models/regressor", tmp_path / "model")
    mine = (folder / "flags.cfg").read_text() + f"--steps={STEP + 1}\n"
    (folder / "flags.cfg").write_text(mine)
    (folder / "model.keras").write_text("pruned by hand")
    assert main(["train", f"--model_dir={folder}", f"--flagfile={folder}/flags.cfg"]) == 1
    assert "model.keras was made or changed" in capsys.readouterr().err
    assert (folder / "model.keras").read_text() == "pruned by hand"
    assert (folder / "flags.cfg").read_text() == mine


def test_stored_crf_is_honoured_and_train_alone_writes_one(tmp_path):
    folder = shutil.copytree("models/vanilla_cnn", tmp_path / "model")
    tuned = json.loads((folder / "crf.json").read_text())
    mine = tuned | {"smoothness_weight": 0.123}
    files.write_json(folder / "crf.json", mine)
    assert evaluation.evaluate(folder, output_dir=tmp_path / "a")["crf"] == mine
    (folder / "crf.json").unlink()
    assert evaluation.evaluate(folder, output_dir=tmp_path / "b")["crf"] == tuned
    assert not (folder / "crf.json").exists()
    assert main(["train", f"--model_dir={folder}", f"--flagfile={folder}/flags.cfg"]) == 0
    assert json.loads((folder / "crf.json").read_text()) == tuned


@pytest.mark.parametrize("prepare", [stacks.prepare_stack, shapes.prepare_shape])
def test_cache_is_used_and_holds_what_preparing_gives(prepare):
    settings = load_settings("--dataset=folder", "--data_dir=data", "--cache_dir=cache")
    case = cohorts.find_cases(settings)[0]
    unreadable = dataclasses.replace(case, identity="s0", read_labels=None, read_scan=None)
    stored = cache.Prepared([unreadable], prepare, settings)[0]
    for name, array in prepare(case).items():
        assert np.mean(np.abs(stored[name] - array.astype(float)) > 1e-2) < 1e-3


def test_every_flagfile_is_still_there_and_old_copies_load():
    paths = sorted(Path("flags").rglob("*.cfg"))
    assert len(paths) == 32
    for path in paths:
        assert (ROOT / path).is_file()
        if path.parent.name in ("flags", "recommended"):
            now = ROOT / str(path).replace("tl_net", "tl_net_views")
            old, new = (load_settings(f"--flagfile={each}") for each in (path, now))
            # Only our own models' schedules may change.
            assert old == new if path.parent.name == "flags" else old.model == new.model


def test_every_command_flag_and_python_name_is_still_there():
    for command, flags in json.loads((RELEASE / "flags.json").read_text()).items():
        assert set(flags.split()) <= {field.name for field in COMMANDS[command].fields}
    assert all(map(callable, (tf_cardio.segment, tf_cardio.reconstruct)))
    assert issubclass(tf_cardio.CardioError, Exception)
    assert (ROOT / "run_train.py").is_file() and (ROOT / "run_eval.py").is_file()
    for name, kind in (("dnls", "dnls_recommended"), ("surface_net", "surface_net")):
        assert folders.read_record(ROOT / "tf_cardio/weights" / name).settings.model == kind


def test_results_keep_their_documented_attributes():
    scan = tf_cardio.segment("data/s0/ED_image.nii.gz")
    assert scan.measurements[0].lv_volume_ml > 0
    assert all(hasattr(scan, name) for name in ("labels", "function", "flags", "wall_thickness_mm"))
    heart = tf_cardio.reconstruct("data/s0/ED_labels.nii.gz")
    assert heart.measurements[0].lv_mass_g > 0
    assert heart.labels.shape == heart.confidence.shape
    assert all(hasattr(heart, name) for name in ("function", "planes", "flags"))
    assert callable(heart.meshes()["myocardium"].save)
    assert heart.sample(seed=0) is not None
