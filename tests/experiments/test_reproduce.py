import json
import shutil

import numpy as np
import pytest
from walls import shell

from tf_cardio.cli.main import main
from tf_cardio.core import files
from tf_cardio.experiments import evaluation
from tf_cardio.experiments.cvae import scores
from tf_cardio.experiments.reproduce.rows import rows_of

TRIAL = "--dataset=phantom", "--steps=3", "--frames=ED", "--batch_size=2"


def test_cvae_rows_run_once_and_compare(tmp_path, capsys, monkeypatch):
    command = ["reproduce", "cvae", f"--output_dir={tmp_path}", *TRIAL]
    assert main([*command, "--rows=cvae_1,interpolation"]) == 0
    table = files.read_csv(tmp_path / "table.csv")
    assert [row["model"] for row in table] == ["CVAE_1", "interpolation"]
    assert table[0]["paper_dice"] == "78.08 ± 0.33"
    assert float(table[1]["dice"]) > 0.85
    summary = evaluation.read_evaluation(tmp_path / "rows/cvae_1").summary
    assert summary["blur_mm"] in scores.BLURS_MM and summary["metrics"]["blur_brier_ml"]["n"] == 2
    assert "generated phantoms" in (tmp_path / "table.tex").read_text()
    assert {path.stem for path in tmp_path.glob("*.png")} == {"curves", "figure_2_phantom"}

    found = evaluation.compare(tmp_path / "rows/interpolation", tmp_path / "rows/cvae_1")["dice"]
    assert found.difference == pytest.approx(
        float(table[1]["dice"]) - float(table[0]["dice"]), 1e-4
    )

    shutil.rmtree(tmp_path / "models")
    monkeypatch.setattr(
        "tf_cardio.experiments.training.train", lambda *_: pytest.fail("trained again")
    )
    (tmp_path / "table.md").write_text("mine")
    # As version 0.1 left it.
    (tmp_path / ".written.json").unlink()
    assert main([*command, "--rows=cvae_1"]) == 0
    assert (tmp_path / "table.md").read_text() == "mine"
    assert [path.name for path in tmp_path.glob("*.new.*")] == ["table.new.md"]
    assert main([*command, "--steps=4"]) == 1
    assert "--steps=3 there, --steps=4 here" in capsys.readouterr().err


def test_crf_row_shares_the_vanilla_network(tmp_path, monkeypatch):
    from tf_cardio.papers.dnls import crf

    monkeypatch.setattr(crf, "GRID", crf.GRID[:2])
    command = ["reproduce", "dnls", f"--output_dir={tmp_path}", *TRIAL, "--phantom_subjects=3"]
    assert main([*command, "--rows=lv/crf_cnn"]) == 0
    assert [path.name for path in tmp_path.glob("models/*/*")] == ["vanilla_cnn"]
    summary = json.loads((tmp_path / "rows/lv/crf_cnn/summary.json").read_text())
    assert crf.CrfParameters(**summary["crf"]) in crf.GRID
    assert (tmp_path / "figure_4_lv_phantom.png").is_file()


@pytest.mark.parametrize("method", ["cvae", "dnls"])
@pytest.mark.parametrize("schedule", ["short", "paper"])
def test_rows_of_a_table_get_equal_training(method, schedule):
    settings = [row.settings(schedule, {}) for row in rows_of(method, has_twins=False)]
    assert len({(s.steps, s.batch_size, s.frames) for s in settings if "steps" in s.names()}) == 1
    assert len(set(settings)) == len(settings)


def test_long_schedule_is_for_the_main_rows_alone():
    steps = {
        row.name: getattr(row.settings("long", {}), "steps", 0)
        for row in (*rows_of("cvae"), *rows_of("dnls"))
    }
    long = {name.rpartition("/")[0] or name for name in steps if steps[name] == 30_000}
    seeds = {"cvae_123", "cvae_123_seed1", "tl_net", "tl_net_seed1"}
    assert long == {*seeds, "ae", "cvae_1", "regressor", "derived_rv_wall"}
    assert steps["cvae_123_brief"] == steps["cvae_12"] == 3000
    assert steps["derived_rv_wall/vanilla_cnn"] == steps["derived_rv_wall/dnls"]


def test_map_metrics_by_hand():
    truth, result = np.array([1, 1, 0, 0, 0, 0], bool), np.array([1, 0, 1, 0, 0, 0], bool)
    found = scores.map_metrics(np.array([1, 0.5, 1, 0, 0, 0]), result, truth)
    # One of the two errors is doubted. The other hides among five voxels that are sure.
    assert found == pytest.approx({"brier_ml": 1.25 * 0.00288, "error_precision": 1.2 / 2})


def test_blur_is_wider_for_a_worse_prediction():
    near, far = (scores.best_blur_mm([(np.roll(shell(), n, 0), shell())]) for n in (0, 3))
    assert near == scores.BLURS_MM[0] < far
