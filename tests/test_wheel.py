"""What users install: the wheel, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NO_CACHES = shutil.ignore_patterns("__pycache__")

SCRIPT = """
import os, sys
import tf_cardio
from tf_cardio.cli.main import main
from tf_cardio.experiments.flagfiles import load_settings

assert load_settings("--model=cvae", "--flagfile=flags/short/cvae.cfg").frames == ("ED", "ES")
assert not main(["demo", "--output_dir=demo"])
for name in ("shipped/segmenter", "shipped/long_axis", "shipped/reconstructor"):
    assert tf_cardio.load_model(name).count_params() > 100_000
# An editable install would otherwise stand in for whatever the wheel lacks.
for name, module in list(sys.modules.items()):
    if name.startswith("tf_cardio"):
        assert module.__file__.startswith(os.environ["PYTHONPATH"]), module
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Built from a copy, since an earlier build's leftovers in the checkout would get in."""
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("installed")
    for name in ("tf_cardio", "flags", "requirements"):
        shutil.copytree(ROOT / name, source / name, ignore=NO_CACHES)
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    offline = "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"
    command = [sys.executable, "-m", "pip", "install", "--quiet", *offline, "--target", target]
    subprocess.run([*command, source], check=True)
    return target


def files_in(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in paths if "__pycache__" not in path.parts}


def test_wheel_has_every_module_flagfile_template_and_weight(installed):
    flagfiles = {"flags" / path for path in files_in(ROOT / "flags")}
    assert files_in(installed / "tf_cardio") == files_in(ROOT / "tf_cardio") | flagfiles


def test_wheel_runs_outside_the_checkout(installed, tmp_path):
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(installed)}}
    usage = subprocess.check_output([installed / "bin/tf-cardio", "--help"], text=True, **elsewhere)
    assert "segment" in usage
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, **elsewhere)
    assert "<img" in (tmp_path / "demo/index.html").read_text("utf-8")
