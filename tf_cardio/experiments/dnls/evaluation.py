"""Table 1's metrics."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tf_cardio.datasets.cache import Arrays
from tf_cardio.datasets.case import Case
from tf_cardio.experiments import evaluation, folders
from tf_cardio.experiments.dnls import rv_wall
from tf_cardio.experiments.dnls.pipeline import load_pipeline
from tf_cardio.experiments.dnls.settings import VanillaSettings
from tf_cardio.models.segmenter.evaluation import score_stacks, stack_metrics
from tf_cardio.papers.dnls import regions


def evaluate(folder: Path, settings: VanillaSettings, cases: Sequence[Case]) -> tuple[list, dict]:
    pipeline, facts = load_pipeline(folder, settings), {}
    if settings.refinement == "crf":
        if not pipeline.tuned:
            tuning = evaluation.choose_cases(folders.read_record(folder), settings, "validation")
            pipeline.tuned = pipeline.tune_crf(rv_wall.cases_for(settings.regions, tuning))
        facts["crf"] = pipeline.tuned._asdict()
    values = regions.REGION_OF_LABEL[settings.regions]
    cases = rv_wall.cases_for(settings.regions, cases)
    return score_stacks(pipeline, cases, settings, regions.STRUCTURES, values), facts


def region_metrics(found: np.ndarray, stack: Arrays, problem: str) -> dict[str, float]:
    """For regions (slices, H, W) that no network of ours found, so without a time."""
    values = regions.REGION_OF_LABEL[problem]
    return stack_metrics(found, stack, regions.STRUCTURES, values)
