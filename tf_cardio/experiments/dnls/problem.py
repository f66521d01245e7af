"""The problem of Table 1, for someone else's method."""

from collections.abc import Iterator, Sequence

import numpy as np

from tf_cardio.datasets import stacks
from tf_cardio.datasets.cache import Arrays, Prepared
from tf_cardio.datasets.case import Case
from tf_cardio.experiments.dnls import rv_wall
from tf_cardio.experiments.dnls.evaluation import region_metrics
from tf_cardio.experiments.dnls.settings import RefinementSettings
from tf_cardio.experiments.predictions import Question
from tf_cardio.imaging.volume import Volume
from tf_cardio.papers.dnls import regions

_REGION_OF_VALUE = np.argsort(regions.as_labels(np.arange(3)))


def questions(settings: RefinementSettings, cases: Sequence[Case]) -> Iterator[Question]:
    cases = rv_wall.cases_for(settings.regions, cases)
    for stack in Prepared(cases, stacks.prepare_stack, settings):
        yield _question(stack, settings.regions)


def _question(stack: Arrays, problem: str) -> Question:
    def volume(slices: np.ndarray, dtype: type) -> Volume:
        return Volume(np.moveaxis(slices, 0, 2).astype(dtype), np.diag([*stack["spacing_mm"], 1]))

    def score(found: np.ndarray) -> dict[str, float]:
        return region_metrics(_REGION_OF_VALUE[np.moveaxis(found, 2, 0)], stack, problem)

    truth = regions.as_labels(regions.regions_of(stack["labels"], problem))
    return Question(volume(stack["image"], np.float32), volume(truth, np.uint8), score, labels=3)
