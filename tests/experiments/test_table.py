"""The one table of models, and each model's own settings."""

import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tf_cardio
from tf_cardio.cli.main import main
from tf_cardio.core.errors import CardioError
from tf_cardio.datasets import cohorts
from tf_cardio.experiments import evaluation, folders, table
from tf_cardio.experiments.flagfiles import FLAGS_DIR, load_settings
from tf_cardio.training import model_folder

PHANTOMS = "--dataset=phantom", "--phantom_subjects=5"
PACKAGE = Path(tf_cardio.__file__).parent


@pytest.mark.parametrize("name", table.MODELS)
def test_row_names_real_code_and_means_its_flagfile(name):
    model = table.MODELS[name]
    assert all(callable(table.code(cell)) for cell in model[2:7] if cell)
    settings = load_settings(f"--model={name}")
    assert settings == load_settings(f"--flagfile=flags/{model.flagfile}.cfg")
    assert type(settings) is model.settings


def test_looking_at_the_table_loads_no_numerical_library():
    script = "import sys, tf_cardio.cli.main; assert not {'numpy', 'tensorflow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=PACKAGE.parent)


def test_nothing_else_compares_a_models_name():
    # These two also name the papers.
    names, found = set(table.MODELS) - {"dnls", "cvae"}, []
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Compare):
                constants = {n.value for n in ast.walk(node) if isinstance(n, ast.Constant)}
                if constants & names or ast.unparse(node.left).endswith("settings.model"):
                    found.append(f"{path.name}: {ast.unparse(node)}")
    assert found == []


def test_stored_model_loads_in_a_process_that_imported_nothing_else(tmp_path):
    script = """
from tf_cardio.training.model_folder import load_model
assert type(load_model("shipped/reconstructor")).__name__ == "SurfaceNet"
"""
    script = f"import sys; sys.path.insert(0, {str(PACKAGE.parent)!r})" + script
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


@pytest.mark.parametrize(
    ("model", "flag"),
    [
        ("dnls", "--views=1"),
        ("vanilla_cnn", "--alpha=2"),
        ("cvae", "--autoencoder_share=0.2"),
        ("vae", "--views=1"),
        ("tl_net", "--alpha=2"),
        ("interpolation", "--steps=5"),
        ("dnls_recommended", "--level_set_c2=4"),
    ],
)
def test_flag_of_another_model_is_an_error(model, flag, tmp_path):
    (tmp_path / "cvae.cfg").write_text(flag)
    for given in (flag, f"--flagfile={tmp_path}/cvae.cfg"):
        with pytest.raises(CardioError, match=f"{flag.split('=')[0]} doesn't apply to .*{model}"):
            load_settings(f"--model={model}", given)


def test_shared_schedules_and_their_copies_apply_where_they_can(tmp_path):
    for flags in (FLAGS_DIR, shutil.copytree(FLAGS_DIR, tmp_path / "flags")):
        files = (f"--flagfile={flags / name}.cfg" for name in ("interpolation", "short/cvae"))
        assert load_settings(*files).frames == ("ED", "ES")


def test_folder_records_only_its_own_settings(tmp_path, capsys):
    assert main(["train", f"--model_dir={tmp_path}", "--model=interpolation", *PHANTOMS]) == 0
    flags = {line[2:].split("=")[0] for line in (tmp_path / "flags.cfg").read_text().splitlines()}
    assert flags == set(json.loads((tmp_path / "model.json").read_text())["settings"])
    assert "views" in flags and not flags & {"steps", "alpha", "refinement"}
    assert main(["eval", f"--model_dir={tmp_path}", "--refinement=argmax"]) == 1
    assert "--refinement doesn't apply" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train --model_dir=shipped/segmenter --dataset=phantom", "names a shipped model"),
        ("export --model_dir=shipped/unet --output_dir=o", "or shipped/segmenter"),
        ("segment a.nii --model_dir=shipped/reconstructor --output_dir=o", "one that segments"),
    ],
)
def test_shipped_models_are_only_read(command, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_shipped_name_is_its_folder_unless_the_user_has_one_so_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = Path("shipped/segmenter")
    ways = (None, name, PACKAGE / "weights/dnls")
    assert len({folders.fingerprint(way, "shipped/segmenter") for way in ways}) == 1
    shutil.copytree(PACKAGE / "weights/surface_net", name)
    assert folders.read_record(name).settings.model == "surface_net"


def test_eval_of_a_model_of_several_datasets_never_scores_whom_it_saw(tmp_path):
    def dataset(name, **parts):
        for subject in parts:
            (tmp_path / name / subject).mkdir(parents=True)
            (tmp_path / name / subject / "ED_labels.nii.gz").touch()
        lines = ["subject,split", *map(",".join, parts.items())]
        (tmp_path / name / "split.csv").write_text("\n".join(lines))
        return load_settings("--model=cvae", "--dataset=folder", f"--data_dir={tmp_path / name}")

    added = dataset("added", a="train", b="validation", c="test")
    reshuffled = dataset("reshuffled", a="test", b="test", c="test")
    own = load_settings("--model=cvae", *PHANTOMS, f"--extra_data=folder:{tmp_path}/added")
    split = cohorts.subjects_of(cohorts.load_cohort(own))
    record = model_folder.Record(own, split, 1)

    def chosen(settings, part):
        return {case.subject for case in evaluation.choose_cases(record, settings, part)}

    assert chosen(own, "validation") == set(split["validation"]) - {"b"}
    assert chosen(added, "validation") == {"b"}
    assert chosen(added, "test") == chosen(added, "unseen") == chosen(reshuffled, "test") == {"c"}
