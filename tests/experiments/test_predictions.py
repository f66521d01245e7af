"""Someone else's method: `cases`, `eval --predictions_dir` and `compare`."""

import re
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from tf_cardio.cli.main import main
from tf_cardio.core import files
from tf_cardio.experiments import evaluation
from tf_cardio.experiments.cvae.interpolation import interpolate_views

PAGE = Path(__file__).parents[2] / "docs/your_method.md"
DATA = "--dataset=phantom", "--phantom_subjects=8", "--frames=ED"
SHAPES = "--model=cvae", *DATA


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("method") / "cases"
    assert main(["cases", *SHAPES, f"--output_dir={folder}"]) == 0
    return folder


def answer(cases, folder, method, given="input"):
    folder.mkdir()
    for path in cases.glob(f"test/*_{given}.nii.gz"):
        found = method(np.asarray(nib.load(path).dataobj))
        nib.save(nib.Nifti1Image(found, np.eye(4)), folder / path.name.replace(f"_{given}", ""))
    return f"--predictions_dir={folder}"


def test_our_method_scores_the_same_from_outside_and_beats_the_manuals(cases, monkeypatch):
    monkeypatch.chdir(cases.parent)
    assert main(["train", "--model=interpolation", *DATA, "--model_dir=ours"]) == 0
    assert main(["eval", "--model_dir=ours"]) == 0
    soft = answer(cases, Path("soft"), lambda views: 0.2 + 0.6 * interpolate_views(views > 0))
    assert main(["eval", *SHAPES, soft, "--output_dir=outside"]) == 0
    assert Path("outside/metrics.csv").read_text() == Path("ours/eval/metrics.csv").read_text()

    exec(re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1], {})
    assert main(["eval", *SHAPES, "--predictions_dir=mine", "--output_dir=mine_scores"]) == 0
    assert evaluation.read_evaluation(Path("mine_scores")).summary["metrics"]["dice"]["mean"] > 0.6
    assert evaluation.compare(Path("mine_scores"), Path("ours"))["dice"].high < 0


def rewritten(array=lambda a: a, affine=(1, 1, 1, 1)):
    def spoil(path):
        nib.save(nib.Nifti1Image(array(nib.load(path).get_fdata()), np.diag(affine) * 1.0), path)

    return spoil


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, "no prediction for 1 of 2"),
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "truncated"),
        (lambda path: shutil.copy(path, path.with_suffix("")), "has both"),
        (rewritten(lambda a: a[1:]), "79 x 80 x 80"),
        (rewritten(lambda a: 255 * a), "the value 255"),
        (rewritten(lambda a: a * np.nan), "the value nan"),
        (rewritten(affine=(-1, 1, 1, 1)), "run LAS"),
    ],
)
def test_bad_prediction_is_named_and_nothing_is_written(cases, tmp_path, capsys, spoil, message):
    given = answer(cases, tmp_path / "mine", lambda truth: truth, "truth")
    spoil(path := max((tmp_path / "mine").iterdir()))
    assert main(["eval", *SHAPES, given, f"--output_dir={tmp_path}/scores"]) == 1
    line = capsys.readouterr().err.splitlines()[-1]
    assert message in line and path.name.removesuffix(".nii.gz") in line
    assert not (tmp_path / "scores").exists()


def test_cases_of_another_split_do_not_stay(cases, tmp_path):
    folder = shutil.copytree(cases, tmp_path / "cases")
    assert main(["cases", *SHAPES, "--phantom_subjects=3", f"--output_dir={folder}"]) == 0
    assert len(list(folder.glob("*/*_truth.nii.gz"))) == 3


def test_stack_with_its_wall_left_out_scores_by_hand(tmp_path):
    flags = "--model=dnls", "--regions=lv", *DATA, "--phantom_subjects=3"
    assert main(["cases", *flags, f"--output_dir={tmp_path}/cases"]) == 0
    given = answer(tmp_path / "cases", tmp_path / "mine", lambda truth: truth % 2, "truth")
    assert main(["eval", *flags, given, f"--output_dir={tmp_path}/scores"]) == 0
    (row,) = files.read_csv(tmp_path / "scores/metrics.csv")
    assert (row["dice_cavities"], row["dice_myocardium"]) == ("1", "0")
    image, truth = map(nib.load, sorted(tmp_path.glob("cases/test/*")))
    cavity, wall = (truth.get_fdata() == value for value in (1, 2))
    cavity_ml = cavity.sum() * np.prod(truth.header.get_zooms()) / 1000
    assert float(row["cavities_ml"]) == pytest.approx(cavity_ml, rel=1e-4)
    assert image.get_fdata()[cavity].mean() > 2 * image.get_fdata()[wall].mean()
