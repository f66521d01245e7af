import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from runs import CVAE, DATA, DNLS

from tf_cardio.cli.commands import COMMANDS
from tf_cardio.cli.main import main
from tf_cardio.core import files
from tf_cardio.experiments import flagfiles
from tf_cardio.experiments.flagfiles import load_settings
from tf_cardio.training.model_folder import SHIPPED

ROOT = Path(__file__).parents[2]


def test_help_usage_errors_and_a_finished_run_do_not_load_tensorflow(trained, tmp_path):
    finished = ["train", f"--model_dir={trained(*CVAE, '--steps=4')}", *DATA, *CVAE, "--steps=4"]
    calls = [[], *([name, "--help"] for name in COMMANDS), ["train", "--stepz=3"]]
    calls += [["train", "--model_dir=m", "--data_dir=nowhere"], ["eval", "--model_dir=nowhere"]]
    script = f"""
import sys
from tf_cardio.cli.main import main
for call in {calls}:
    main(call)
assert main({finished}) == 0
assert "tensorflow" not in sys.modules and "keras" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path, capture_output=True)


@pytest.mark.parametrize("command", ["train", "eval"])
def test_scripts_list_only_their_own_flags(command):
    script = ROOT / f"run_{command}.py"
    text = subprocess.check_output([sys.executable, script, "--help"], text=True)
    assert ("--learning_rate" in text, "--split" in text) == (command == "train", command == "eval")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "no command 'trian'"),
        ("train --model_dir=m --stpes=3", "did you mean --steps?"),
        ("train --model_dir=m --steps=many", "--steps"),
        ("train --model_dir=m --steps=0", "at least 1"),
        ("train --model_dir=m --alpha=nan", "finite"),
        ("train --model_dir=m --model=cvae --views=1,4", "--views=1,3"),
        ("train --model_dir=m --model=unet", "one of dnls"),
        ("train --model_dir=m", "--data_dir"),
        ("train --model_dir=m --data_dir=nowhere", "not a folder"),
        ("train --model_dir=m --data_dir=.", "no patientNNN"),
        ("train --model_dir=m --flagfile=none.cfg", "no flagfile"),
        ("train --dataset=phantom", "--model_dir is missing"),
        ("eval --model_dir=.", "no model.json"),
        ("eval --dataset=phantom", "--model_dir is missing"),
        ("eval --model_dir=m --predictions_dir=p", "don't go together"),
        ("eval --model_dir=m --views=1", "--views doesn't go with --model_dir"),
        ("eval --predictions_dir=p", "--model is missing"),
        ("cases --model=surface_net --output_dir=o", "give dnls or cvae"),
        ("reproduce gan --output_dir=o", "cvae or dnls"),
        ("reproduce cvae --output_dir=o --rows=x", "No row matches"),
        ("segment --output_dir=o", "PATH"),
        ("reconstruct a.nii --output_dir=o --label_values=heart=1", "lv=1,wall=2"),
        ("segment a.nii --output_dir=o --shard=2/2", "INDEX/COUNT"),
        ("segment ram://b/a.nii --output_dir=o", "ram://b/a.nii is a URL"),
        ("measure a.nii --output_dir=ram://b/o", "--output_dir=ram://b/o is a URL"),
        ("reproduce cvae --output_dir=ram://b/o", "is a URL"),
        ("train --model_dir=m --dataset=phantom --cache_dir=ram://b/c", "is a URL"),
        ("train --model_dir=m --dataset=phantom --extra_data=mnms:ram://b/d", "is a URL"),
        ("train --model_dir=nowhere://b/m --dataset=phantom --phantom_subjects=5", "can't reach"),
    ],
)
def test_mistakes_get_one_line(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["model.json", "model.keras"])
def test_damaged_model_gets_one_line(trained, tmp_path, capsys, name):
    folder = shutil.copytree(trained(*CVAE, "--steps=4"), tmp_path / "model")
    (folder / name).write_bytes((folder / name).read_bytes()[:300])
    capsys.readouterr()
    assert main(["eval", f"--model_dir={folder}"]) == 1
    assert f"{name} is damaged" in capsys.readouterr().err.splitlines()[-1]


def test_later_flags_win_and_package_flagfiles_are_found_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = load_settings("--alpha=3", "--flagfile=flags/cvae_13.cfg", "--steps=7")
    assert (settings.views, settings.alpha, settings.steps) == ((1, 3), 1, 7)


def test_flagfile_as_people_save_it(tmp_path):
    text = '\ufeff# mine\r\n--model = cvae \r\n\r\n--steps 7  # few\r\n--data_dir="my data"\r\n'
    (tmp_path / "mine.cfg").write_bytes(text.encode())
    expected = load_settings("--model=cvae", "--steps=7", "--data_dir=my data")
    assert load_settings(f"--flagfile={tmp_path}/mine.cfg") == expected


@pytest.mark.parametrize("path", sorted(flagfiles.FLAGS_DIR.rglob("*.cfg")), ids=lambda p: p.stem)
def test_every_flagfile_parses(path):
    assert flagfiles.expand([f"--flagfile={path}"])
    load_settings(f"--flagfile={path}")


def test_eval_scores_only_the_recorded_test_subjects(trained, tmp_path):
    folder = shutil.copytree(trained(*DNLS, "--steps=4"), tmp_path / "model")
    # More subjects change the seeded split. The model's own must still hold.
    flags = "--phantom_subjects=30", "--level_set_iterations=3"
    assert main(["eval", f"--model_dir={folder}", *flags]) == 0
    rows = files.read_csv(folder / "eval/metrics.csv")
    tested = json.loads((folder / "model.json").read_text())["split"]["test"]
    assert [row["subject"] for row in rows] == tested
    summary = json.loads((folder / "eval/summary.json").read_text())
    assert summary["metrics"]["dice"]["mean"] == pytest.approx(float(rows[0]["dice"]), abs=1e-5)
    assert "empty" in summary["empty_masks"]


def test_packed_model_ships_and_scores_as_its_folder(trained, tmp_path, monkeypatch, capsys):
    folder, packed = shutil.copytree(trained(*CVAE, "--steps=4"), tmp_path / "m"), tmp_path / "p"
    record = json.loads((folder / "model.json").read_text())
    record["settings"] |= {"data_dir": str(tmp_path), "extra_data": [f"folder:{tmp_path}/gone"]}
    files.write_json(folder / "model.json", record)
    pack = ["pack", f"--model_dir={folder}", f"--output_dir={packed}"]
    assert (main(pack), main(pack)) == (0, 1)
    assert {path.name for path in packed.iterdir()} == {"model.json", "model.keras", "history.csv"}
    assert str(tmp_path) not in (packed / "model.json").read_text()

    monkeypatch.setitem(SHIPPED, "shipped/mine", packed)
    printed = []
    for model in (folder, "shipped/mine"):
        capsys.readouterr()
        assert main(["eval", f"--model_dir={model}"]) == 0
        printed.append(capsys.readouterr().out.splitlines()[:-1])
    assert printed[0] == printed[1] and not (packed / "eval").exists()

    record["settings"]["steps"] = 5
    files.write_json(folder / "model.json", record)
    assert main([*pack, f"--output_dir={tmp_path}/early"]) == 1
    assert "not finished" in capsys.readouterr().err


def test_demo(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("tf_cardio.pipelines.demo_papers.SAMPLES", 2)
    for name, flags in (("shipped/dnls", DNLS), ("shipped/cvae_123", CVAE)):
        monkeypatch.setitem(SHIPPED, name, SHIPPED.get(name) or trained(*flags, "--steps=4"))
    monkeypatch.setattr("tf_cardio.pipelines.demo.FRAMES", 3)
    mine = [tmp_path / name for name in ("index.html", "overview.png", "phantom.nii.gz")]
    for path in mine:
        path.write_text("mine")
    assert main(["demo", f"--output_dir={tmp_path}"]) == 0
    assert {path.read_text() for path in mine} == {"mine"}
    page = (tmp_path / "index.new.html").read_text()
    assert all((tmp_path / link).is_file() for link in re.findall(r'(?:src|href)="(.*?)"', page))
    scores = [float(line.split("<td>")[1][:5]) for line in page.splitlines() if "<th>Dice" in line]
    assert len(scores) == 7 + ("shipped/tl_net" in SHIPPED)
    assert min(scores[:4]) > 0.65
