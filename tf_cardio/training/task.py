"""What the training loop needs to know about a model."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from tf_cardio.datasets import sampling
from tf_cardio.datasets.cache import Arrays, Prepared
from tf_cardio.datasets.case import Case
from tf_cardio.datasets.cohorts import Cohort
from tf_cardio.imaging.metrics import dice
from tf_cardio.layers.replicas import Tensor

Terms = dict[str, Tensor]


@dataclasses.dataclass(frozen=True)
class Stage:
    """A stretch of training with its own optimiser.

    Attributes:
        losses: From one replica's batch to its part of `loss` and of any other terms to log.
            The parts of all replicas add up to the value over the global batch.
        share: Of the planned steps. The last stage takes the rest.
    """

    losses: Callable[[Terms], Terms]
    variables: Sequence[keras.Variable]
    share: float = 0.0


@dataclasses.dataclass(frozen=True)
class Validation:
    """`scalars` has `dice`, which picks the best checkpoint. `picture` is uint8 (H, W, 3)."""

    scalars: dict[str, float]
    picture: np.ndarray


def side_by_side(
    images: Sequence[np.ndarray], truths: Sequence[np.ndarray], predictions: Sequence[np.ndarray]
) -> np.ndarray:
    """Square slices of one size in a row, the truth above the prediction: uint8 (H, W, 3)."""
    row = np.hstack(images).astype(np.float32)
    row = (row - row.min()) / (np.ptp(row) or 1)
    labels = np.vstack([np.hstack(truths), np.hstack(predictions)])
    colours = np.array([(0, 0, 0), (1, 0.8, 0), (1, 0, 0), (0, 0.6, 1)])[labels]
    grey = np.vstack([row, row])[..., None]
    shown = np.where(labels[..., None] > 0, 0.6 * grey + 0.4 * colours, grey)
    return (255 * shown).astype(np.uint8)


def validate_stacks(results: Iterable[tuple], structures: Mapping[str, int]) -> Validation:
    """From each stack's images, true labels and found labels."""
    scores, shown = [], []
    for images, truth, found in results:
        scores.append([dice(found == value, truth == value) for value in structures.values()])
        shown += [[a[len(a) // 2] for a in (images, truth, found)]] * (len(scores) <= 6)
    each = {f"dice_{n}": float(s) for n, s in zip(structures, np.mean(scores, 0), strict=True)}
    picture = side_by_side(*zip(*shown, strict=True))
    return Validation({"dice": float(np.mean(scores)), **each}, picture)


class Task:
    """Give the first four. Override `stages` and `examples` where one of each is not enough."""

    prepare: Callable[[Case], Arrays]
    # From an index into `training_data`, and its randomness.
    example: Callable[..., Arrays]
    # From the model and a batch, as `Stage.losses`.
    losses: Callable[..., Terms]
    validate: Callable[..., Validation]

    def __init__(self, network: type[keras.Model], settings: Any, cohort: Cohort) -> None:
        self.network, self.settings, prepare = network, settings, self.prepare
        self.training_data = Prepared(cohort["train"], prepare, settings)
        cases = cohort["validation"]
        spread = np.linspace(0, len(cases) - 1, min(len(cases), settings.validation_cases))
        self.validation_data = Prepared([cases[round(i)] for i in spread], prepare, settings)

    def draw_cases(self, step: int) -> list[tuple[int, np.random.Generator]]:
        """Indices into `training_data`, each with its own randomness."""
        seed, size = self.settings.seed, self.settings.batch_size
        indices = sampling.batch_indices(seed, step, size, len(self.training_data))
        return [(index, sampling.example_rng(seed, step, i)) for i, index in enumerate(indices)]

    def new_model(self, config: dict[str, Any] | None = None) -> keras.Model:
        return self.network(**config or self.settings.architecture())

    def stages(self, model: keras.Model) -> list[Stage]:
        return [Stage(functools.partial(self.losses, model), model.trainable_variables)]

    def examples(self, step: int) -> list[Callable[[], Arrays]]:
        """The global batch, unmade, so that each replica makes only its own part."""
        return [functools.partial(self.example, *draw) for draw in self.draw_cases(step)]

    def finish(self, folder: Any) -> None:
        """Runs on the chief, once `folder` is trained."""
