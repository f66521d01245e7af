"""Someone else's method on a paper's problem: the cases go out, and its answers are scored."""

import collections
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np

from tf_cardio.core import own_files
from tf_cardio.core.errors import CardioError
from tf_cardio.core.progress import tracked
from tf_cardio.core.settings import Settings
from tf_cardio.core.storage import Place
from tf_cardio.datasets import cohorts
from tf_cardio.datasets.case import Case, find_nifti
from tf_cardio.experiments import evaluation, table
from tf_cardio.imaging.volume import Volume
from tf_cardio.io import nifti


class Question(NamedTuple):
    """One case. The truth counts its `labels` from 0, and `score` takes an array like it."""

    input: Volume
    truth: Volume
    score: Callable[[np.ndarray], dict[str, float]]
    labels: int


def write_cases(settings: Settings, output_dir: Path) -> dict[str, int]:
    """Writes each case's input and truth in its split's folder. Returns the splits' sizes."""
    ask, cohort = _problem(settings), cohorts.load_cohort(settings)
    cases = [case for part in cohort.values() for case in part]
    splits = [split for split, part in cohort.items() for _ in part]
    stems = [f"{split}/{name}" for split, name in zip(splits, _names(cases), strict=True)]
    # A case left from another split would leak test subjects into training.
    stale = [f"{split}/*.nii.gz" for split in cohort]
    with own_files.writing(output_dir, stale, or_refuse=True) as draft:
        for stem, question in zip(tracked(stems, "Writing"), ask(settings, cases), strict=True):
            nifti.write_nifti(draft.path / f"{stem}_input.nii.gz", question.input)
            nifti.write_nifti(draft.path / f"{stem}_truth.nii.gz", question.truth)
    return {split: len(part) for split, part in cohort.items()}


def evaluate(
    settings: Settings, predictions_dir: Path, split: str, output_dir: Place | None
) -> dict[str, Any]:
    """As `evaluation.evaluate`. For `unseen`, every subject is scored."""
    ask, cohort = _problem(settings), cohorts.load_cohort(settings)
    cases = cohort.get(split, [case for part in cohort.values() for case in part])
    if not (cases := sorted(cases, key=lambda case: (case.subject, case.frame))):
        raise CardioError(f"The data has no {split} subject; check --split.")
    paths = _find(predictions_dir, _names(cases))
    evaluation.require_free(output_dir)
    scores = [
        question.score(_read(path, question))
        for path, question in zip(tracked(paths, "Evaluating"), ask(settings, cases), strict=True)
    ]
    # The model's other settings say nothing about how the predictions were made.
    stated = {k: v for k, v in settings.portable().items() if k in table.PROBLEM_SETTINGS}
    facts = {"step": None, "is_from_predictions": True, "settings": stated}
    return evaluation.write_evaluation(output_dir, split, cases, scores, facts)


def _problem(settings: Settings) -> Callable[[Settings, Sequence[Case]], Iterator[Question]]:
    if not (name := table.MODELS[settings.model].problem):
        raise CardioError(f"--model={settings.model} is not in the papers; give dnls or cvae.")
    return table.code(name, uses_tensorflow=settings.needs_images)


def _names(cases: Sequence[Case]) -> list[str]:
    names = [f"{case.subject}_{case.frame}" for case in cases]
    if twice := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise CardioError(f"Two cases would both be called {twice[0]}; rename a subject.")
    return names


def _find(folder: Path, names: Sequence[str]) -> list[Path]:
    if not folder.is_dir():
        raise CardioError(f"--predictions_dir={folder} is not a folder; check the path.")
    paths = {name: find_nifti(folder, name) for name in names}
    if missing := [name for name, path in paths.items() if not path]:
        raise CardioError(
            f"{folder} has no prediction for {len(missing)} of {len(names)} cases, such as "
            f"{', '.join(missing[:5])}; save each as CASE.nii.gz."
        )
    for name in names:
        if all((folder / f"{name}{suffix}").is_file() for suffix in (".nii", ".nii.gz")):
            raise CardioError(f"{folder} has both {name}.nii and {name}.nii.gz; remove one.")
    return [path for path in paths.values() if path]


def _read(path: Path, question: Question) -> np.ndarray:
    """Labels like the truth's. Where there are only two, a probability is cut at a half."""
    (found, header), truth = nifti.read_with_grid(path), question.truth
    if found.array.shape != truth.array.shape:
        shapes = (nifti.by(np.array(volume.array.shape)) for volume in (found, truth))
        raise CardioError("{} is {}, and its truth {}; match the truth.".format(path, *shapes))
    axes = ["".join(nib.aff2axcodes(volume.affine)) for volume in (found, truth)]
    if axes[0] != axes[1] and (header["sform_code"] or header["qform_code"]):
        raise CardioError(
            f"The axes of {path} run {axes[0]}, and its truth's {axes[1]}; "
            "save it in the truth's order, with the truth's affine."
        )
    values, is_mask = found.array, question.labels == 2
    is_valid = (values >= 0) & (values <= 1) if is_mask else np.isin(values, range(question.labels))
    if not is_valid.all():
        wanted = "0 to 1" if is_mask else f"whole numbers from 0 to {question.labels - 1}"
        raise CardioError(f"{path} has the value {values[~is_valid][0]:g}; give {wanted}.")
    return (values > 0.5 if is_mask else values).astype(np.uint8)
