"""The verdicts' rule, and the page that docs/results/rebuild.py writes."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tf_cardio.core import files
from tf_cardio.core.errors import CardioError
from tf_cardio.experiments import statistics
from tf_cardio.experiments.reproduce import tables, verdicts
from tf_cardio.experiments.reproduce.results import Results
from tf_cardio.experiments.reproduce.rows import Row

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "docs/results/rebuild.py"
BASE = np.linspace(0.7, 0.9, 20)
NOISE = np.tile([0.05, -0.05], 10)


def write_row(folder, row, dice, **settings):
    lines = [{"subject": f"s{i}", "frame": "ED", "dice": float(d)} for i, d in enumerate(dice)]
    files.write_csv(row.scores_in(folder) / "metrics.csv", lines)
    summary = {
        "format_version": 2,
        "metrics": {"dice": statistics.summarise(lines, "dice")},
        "settings": row.settings("long", settings).portable(),
        **dict.fromkeys(("subjects", "training_subjects", "hardware"), 10),
    }
    files.write_json(row.scores_in(folder) / "summary.json", summary)


def judged(folder):
    lines = verdicts.verdicts(Results("cvae", folder))
    return {line["Claim"]: (line["Verdict"], line["Steps"]) for line in lines}


@pytest.mark.parametrize(
    ("lead", "second_seed", "verdict"),
    [
        (0.01, None, "held"),
        (-0.01, None, "contradicted"),
        (0.01 + NOISE, None, "inconclusive"),
        (0.01, 0.012, "held"),
        (0.001, 0.03, "inconclusive"),
        (-0.001, -0.03, "inconclusive"),
    ],
)
def test_difference_must_beat_its_interval_and_the_seeds(tmp_path, lead, second_seed, verdict):
    write_row(tmp_path, Row("tl_net"), BASE)
    write_row(tmp_path, Row("cvae_123"), BASE + lead)
    if second_seed:
        write_row(tmp_path, Row("cvae_123", seed=1), BASE + second_seed)
    assert judged(tmp_path)["The CVAE beats TL-net"] == (verdict, "30,000")


def test_rows_meet_only_at_one_budget_and_borrow_its_spread(tmp_path):
    for name, lead in (("cvae_123", 0.08), ("cvae_12", 0.01), ("cvae_13", 0), ("cvae_23", 0)):
        write_row(tmp_path, Row(name), BASE + lead)
    write_row(tmp_path, Row("interpolation"), BASE + 0.05)
    found = judged(tmp_path)
    assert found["Three views beat any two"] == found["Three views beat one"] == ("not run yet", "")
    assert found["The short-axis view matters least"] == ("held", "3,000")

    for seed, lead in enumerate((-0.04, -0.02)):
        write_row(tmp_path, Row("cvae_123", seed=seed, is_brief=True), BASE + lead)
    found = judged(tmp_path)
    assert found["Three views beat any two"] == ("contradicted", "3,000")
    assert found["The short-axis view matters least"] == ("inconclusive", "3,000")
    assert found["Ours: the CVAE beats interpolation"] == ("held", "30,000")
    text = tables.write_tables(Results("cvae", tmp_path))
    assert "| CVAE_123 | 30,000 | 1 | 88.00 ± 1.39 | 87.92 ± 0.15 |" in text
    assert "| CVAE_123 | 3,000 | 2 | 77.00 ± 1.39 |" in text


def test_variant_that_was_stored_as_tl_net_is_not_taken_for_it(tmp_path):
    write_row(tmp_path, Row("tl_net"), BASE, tl_joint_code="views")
    write_row(tmp_path, Row("cvae_123"), BASE + 0.01)
    assert judged(tmp_path)["The CVAE beats TL-net"][0] == "not run yet"
    assert judged(tmp_path)["Ours: the CVAE beats the TL-net variant"][0] == "held"


def test_committed_page_is_what_the_script_writes_without_tensorflow():
    code = f"""
import runpy, sys
script = runpy.run_path({str(SCRIPT)!r})
sys.stdout.buffer.write(script["page"](script["HERE"]).encode())
assert "tensorflow" not in sys.modules
"""
    written = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).decode()
    assert written == (ROOT / "docs/results.md").read_text("utf-8"), f"Run {SCRIPT}"


def test_new_rows_replace_provisional_verdicts_and_never_mix_splits(tmp_path):
    script, root, run = runpy.run_path(str(SCRIPT)), tmp_path / "results", tmp_path / "run"
    for folder, lead in ((root / "provisional/cvae", 0.01), (run, -0.01)):
        write_row(folder, Row("cvae_1"), BASE)
        write_row(folder, Row("cvae_123"), BASE + lead)
    assert "| Three views beat one | not run yet |  | held |" in script["page"](root)
    (run / "figure_2_acdc.png").touch()
    script["add"](run, root)
    page = script["page"](root)
    assert "| Three views beat one | contradicted | 30,000 |\n" in page and "| held" not in page

    write_row(tmp_path / "other", Row("ae"), BASE[1:])
    with pytest.raises(CardioError, match="differ in test cases"):
        script["add"](tmp_path / "other", root)
    assert {path.name for path in root.glob("cvae/**/*.*")} == {"metrics.csv", "summary.json"}
    assert not (root / "cvae/rows/ae").exists()
