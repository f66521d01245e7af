"""The problem of Table I, for someone else's method."""

from collections.abc import Iterator, Sequence

import numpy as np

from tf_cardio.datasets.cache import Prepared
from tf_cardio.datasets.case import Case
from tf_cardio.datasets.shapes import BOX_TO_HEART, prepare_shape
from tf_cardio.experiments.cvae.scores import shape_metrics
from tf_cardio.experiments.cvae.settings import AutoencoderSettings
from tf_cardio.experiments.predictions import Question
from tf_cardio.imaging.volume import Volume
from tf_cardio.papers.cvae.views import cut_views


def questions(settings: AutoencoderSettings, cases: Sequence[Case]) -> Iterator[Question]:
    for shape in Prepared(cases, prepare_shape, settings):
        yield _question(shape["distance"] < 0, settings)


def _question(wall: np.ndarray, settings: AutoencoderSettings) -> Question:
    truth = Volume(wall.astype(np.uint8), BOX_TO_HEART)
    # The views lie in three planes, which no one affine can place.
    views = Volume(cut_views(truth.array, settings.views), np.eye(4))
    seen = truth if type(settings) is AutoencoderSettings else views
    return Question(seen, truth, lambda found: shape_metrics(found > 0, wall), labels=2)
