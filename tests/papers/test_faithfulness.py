"""docs/faithfulness.md names only what exists, and the paper flagfiles keep the papers' numbers."""

import pkgutil
import re
from pathlib import Path

import pytest

from tf_cardio.experiments.flagfiles import load_settings
from tf_cardio.experiments.reproduce.rows import TABLE_1, TABLE_I
from tf_cardio.experiments.table import FIELDS

ROOT = Path(__file__).parents[2]
NAMES = sorted(set(re.findall(r"`([^`]+)`", (ROOT / "docs/faithfulness.md").read_text("utf-8"))))

DNLS_PAPER = {
    "steps": 50_000,
    "batch_size": 2,
    "slices_per_subject": 0,
    "crop_size": 160,
    "learning_rate": 1e-3,
    "alpha": 1,
    "regions": "biventricular",
    "level_set_lambda": 1,
    "level_set_epsilon": 1.5,
    "level_set_c1": 0,
    "level_set_c2": 8,
    "level_set_time_step": 0.1,
    "level_set_iterations": 200,
}
CVAE_PAPER = {
    "steps": 300_000,
    "batch_size": 8,
    "learning_rate": 1e-4,
    "alpha": 1,
    "latent_size": 125,
    "rotation_degrees": 6,
    "reconstruction_loss": "dice",
    "frames": ("ED",),
}
BOTH = {"learning_rate_decay": "constant", "weight_decay": 0, "precision": "float32"}
PUBLISHED_DNLS = [name for name, cells in TABLE_1.items() if len(cells) > 1]
PUBLISHED_ROWS = [name for name, cells in TABLE_I.items() if len(cells) > 1]


def exists(name):
    if match := re.fullmatch(r"--(\w+)(=.*)?", name):
        return match[1] in FIELDS
    if name.startswith("test_"):
        return any(
            f"def {name}(" in path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py")
        )
    if "/" in name:
        return (ROOT / name).exists()
    return pkgutil.resolve_name(f"tf_cardio.{name}") is not None


def test_every_name_on_the_page_exists():
    assert len(NAMES) > 80
    assert [name for name in NAMES if not exists(name)] == []


@pytest.mark.parametrize(
    ("flag", "paper"),
    [
        *((f"--flagfile=flags/{name}.cfg", DNLS_PAPER) for name in PUBLISHED_DNLS),
        *((f"--flagfile=flags/{name}.cfg", CVAE_PAPER) for name in PUBLISHED_ROWS),
        ("--model=dnls", DNLS_PAPER),
        ("--model=cvae", CVAE_PAPER),
    ],
)
def test_paper_flagfiles_keep_the_published_numbers(flag, paper):
    settings = load_settings(flag)
    published = {name: value for name, value in (paper | BOTH).items() if name in settings.names()}
    assert (paper | BOTH).keys() - published.keys() <= {"alpha"}
    assert {name: getattr(settings, name) for name in published} == published
    if views := re.search(r"cvae_(\d+)", flag):
        assert settings.views == tuple(map(int, views[1]))
