import json
import shutil

import numpy as np
import pytest

from tf_cardio.cli.main import main
from tf_cardio.core import files
from tf_cardio.experiments import evaluation, statistics
from tf_cardio.experiments.reproduce import claims, tables
from tf_cardio.experiments.reproduce.results import Results
from tf_cardio.experiments.reproduce.rows import Row, rows_of

TRIAL = "--dataset=phantom", "--steps=3", "--frames=ED", "--batch_size=2"


def test_cvae_rows_run_once_and_compare(tmp_path, capsys, monkeypatch):
    command = ["reproduce", "cvae", f"--output_dir={tmp_path}", *TRIAL]
    assert main([*command, "--rows=cvae_1,interpolation"]) == 0
    table = files.read_csv(tmp_path / "table.csv")
    assert [row["model"] for row in table] == ["CVAE_1", "interpolation"]
    assert table[0]["paper_dice"] == "78.08 ± 0.33"
    assert float(table[1]["dice"]) > 0.85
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
    settings = [row.settings(schedule, {}) for row in rows_of(method) if not row.is_brief]
    assert len({(s.steps, s.batch_size, s.frames) for s in settings if "steps" in s.names()}) == 1
    assert len(set(settings)) == len(settings)


def write_row(folder, row, dice):
    lines = [{"subject": f"s{i}", "frame": "ED", "dice": float(d)} for i, d in enumerate(dice)]
    files.write_csv(folder / "rows" / row.name / "metrics.csv", lines)
    summary = {
        "format_version": 1,
        "metrics": {"dice": statistics.summarise(lines, "dice")},
        "settings": row.settings("short", {}).portable(),
        **dict.fromkeys(("subjects", "training_subjects", "hardware"), 10),
    }
    files.write_json(folder / "rows" / row.name / "summary.json", summary)


def test_verdicts_follow_the_numbers(tmp_path):
    base = np.linspace(0.7, 0.9, 10)
    write_row(tmp_path, Row("cvae_123"), base + 0.01)
    write_row(tmp_path, Row("cvae_123", seed=1), base + 0.03)
    write_row(tmp_path, Row("tl_net"), base)
    write_row(tmp_path, Row("interpolation"), base + 0.05)
    write_row(tmp_path, Row("pcvae_123"), base + 0.04)
    results = Results("cvae", tmp_path)
    found = {line["Claim"]: line["Verdict"] for line in claims.verdicts(results)}
    assert found["The CVAE beats TL-net"] == "held"
    assert found["Not in the paper: the CVAE beats interpolation"] == "didn't hold"
    assert found["Pretraining the view encoder doesn't help"] == "didn't hold"
    assert found["Three views beat one"] == "not run yet"
    assert "| CVAE_123 | 2 | 82.00 ± 2.13 | 87.92 ± 0.15 |" in tables.write_tables(results)
