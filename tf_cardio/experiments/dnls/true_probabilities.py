"""A control that learns nothing: what the level set does to a network that makes no mistake."""

from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np
from scipy import ndimage

from tf_cardio.core.errors import CardioError
from tf_cardio.core.progress import tracked
from tf_cardio.datasets import stacks
from tf_cardio.datasets.cache import Arrays, Prepared
from tf_cardio.datasets.case import Case
from tf_cardio.experiments.dnls import rv_wall
from tf_cardio.experiments.dnls.evaluation import region_metrics
from tf_cardio.experiments.dnls.pipeline import Refiner
from tf_cardio.experiments.dnls.settings import TruthSettings
from tf_cardio.papers.dnls import regions
from tf_cardio.papers.dnls.eq4_to_6_losses import edge_labels

# σ of the blur, in the network's pixels. It softens the outlines, and leaves a thin wall standing.
SOFTNESS = 0.5


def true_maps(stack: Arrays, problem: str) -> tuple[np.ndarray, np.ndarray]:
    """P_R (slices, 160, 160, 3) and g (slices, 160, 160), from the stack's own labels."""
    truth = regions.regions_of(stack["labels"], problem)
    forth = stacks.to_network_grid(truth.shape[1:], stack["spacing_mm"])
    inner = [forth.image((truth == i).astype(np.float32)) for i in regions.STRUCTURES.values()]
    P_R = np.stack([*inner, (1 - np.sum(inner, axis=0)).clip(0)], axis=-1)
    g = 1 - np.asarray(edge_labels(P_R.argmax(-1)))
    P_R, g = (ndimage.gaussian_filter(field, SOFTNESS, axes=(1, 2)) for field in (P_R, g))
    return P_R, g


def evaluate(folder: Path, settings: TruthSettings, cases: Sequence[Case]) -> tuple[list, dict]:
    refiner, problem, rows = Refiner(settings), settings.regions, []
    data = Prepared(rv_wall.cases_for(problem, cases), stacks.prepare_stack, settings)
    for stack in tracked(data, "Evaluating"):
        back = stacks.from_network_grid(stack["labels"].shape[1:], stack["spacing_mm"])
        found = refiner.regions(*true_maps(stack, problem), back)
        rows.append(region_metrics(found, stack, problem))
    return rows, {}


def load_segmenter(folder: Path, settings: TruthSettings) -> NoReturn:
    raise CardioError(f"{folder} holds a control that needs the true labels; give a network.")
