"""Scoring the rows of Table I, with the true pose known as in the paper."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from tf_cardio.core.errors import CardioError
from tf_cardio.core.progress import tracked
from tf_cardio.datasets.cache import Prepared
from tf_cardio.datasets.case import Case
from tf_cardio.datasets.shapes import prepare_shape
from tf_cardio.experiments import evaluation, folders
from tf_cardio.experiments.cvae import scores
from tf_cardio.experiments.cvae.interpolation import interpolate_views
from tf_cardio.experiments.cvae.serving import wall_confidence
from tf_cardio.experiments.cvae.task import latent_statistics, wall_probability, walls
from tf_cardio.papers.cvae.views import cut_views
from tf_cardio.training.model_folder import load_model

BLUR_TUNING_CASES = 20


def evaluate(folder: Path, settings: Any, cases: Sequence[Case]) -> tuple[list, dict]:
    data, model, rows = Prepared(cases, prepare_shape, settings), load_model(folder), []
    samples = getattr(settings, "confidence_samples", 0)
    blur_mm = samples and _tuned_blur_mm(folder, model, settings, cases)
    for truth in walls(tracked(data, "Evaluating")):
        result = wall_probability(model, truth, settings.views) > 0.5
        rows.append(scores.shape_metrics(result, truth))
        if samples:
            confidence = wall_confidence(model, truth, settings.views, samples)
            rows[-1] |= scores.uncertainty_metrics(confidence, result, truth)
            rows[-1] |= scores.map_metrics(confidence, result, truth)
        if blur_mm:
            control = scores.map_metrics(scores.blurred(result, blur_mm), result, truth)
            rows[-1] |= {f"blur_{name}": value for name, value in control.items()}
    facts = latent_statistics(model, walls(data), settings.views)
    return rows, facts | ({"blur_mm": blur_mm} if blur_mm else {})


def _tuned_blur_mm(folder: Path, model: keras.Model, s: Any, scored: Sequence[Case]) -> float:
    """0, for no control, if the data has no validation subject who is not being scored."""
    try:
        cases = evaluation.choose_cases(folders.read_record(folder), s, "validation")
    except CardioError:
        return 0
    subjects = {case.subject for case in scored}
    if not (cases := [c for c in cases if c.subject not in subjects][:BLUR_TUNING_CASES]):
        return 0
    truths = walls(Prepared(cases, prepare_shape, s))
    return scores.best_blur_mm((wall_probability(model, Y, s.views) > 0.5, Y) for Y in truths)


def evaluate_interpolation(folder: Path, settings: Any, cases: Sequence[Case]) -> tuple[list, dict]:
    truths = walls(tracked(Prepared(cases, prepare_shape, settings), "Evaluating"))
    views = settings.views
    return [scores.shape_metrics(interpolate_views(cut_views(Y, views)), Y) for Y in truths], {}
