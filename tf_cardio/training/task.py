"""What the training loop needs to know about a model."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence

import keras
import numpy as np

from tf_cardio.data import sampling
from tf_cardio.data.cache import Arrays, Prepared
from tf_cardio.data.case import Case
from tf_cardio.data.datasets import Cohort
from tf_cardio.layers.replicas import Tensor
from tf_cardio.settings import Settings

Losses = Callable[[Mapping[str, Tensor]], dict[str, Tensor]]


@dataclasses.dataclass(frozen=True)
class Stage:
    """A stretch of training with its own optimiser.

    Attributes:
        losses: From one replica's batch to its part of `loss` and of any other terms to log.
            The parts of all replicas add up to the value over the global batch.
        share: Of the planned steps. The last stage takes the rest.
    """

    losses: Losses
    variables: Sequence[keras.Variable]
    share: float = 0.0


@dataclasses.dataclass(frozen=True)
class Validation:
    """`scalars` has `dice`, which picks the best checkpoint. `picture` is uint8 (H, W, 3)."""

    scalars: dict[str, float]
    picture: np.ndarray


class Task(abc.ABC):
    def __init__(
        self, settings: Settings, cohort: Cohort, prepare: Callable[[Case], Arrays]
    ) -> None:
        self.settings = settings
        self.training_data = Prepared(cohort["train"], prepare, settings)
        cases = cohort["validation"]
        spread = np.linspace(0, len(cases) - 1, min(len(cases), settings.validation_cases))
        self.validation_data = Prepared([cases[round(i)] for i in spread], prepare, settings)

    def draw_cases(self, step: int) -> list[tuple[int, np.random.Generator]]:
        """Indices into `training_data`, each with its own randomness."""
        seed, size = self.settings.seed, self.settings.batch_size
        indices = sampling.batch_indices(seed, step, size, len(self.training_data))
        return [(index, sampling.example_rng(seed, step, i)) for i, index in enumerate(indices)]

    @abc.abstractmethod
    def new_model(self) -> keras.Model: ...

    @abc.abstractmethod
    def stages(self, model: keras.Model) -> list[Stage]: ...

    @abc.abstractmethod
    def examples(self, step: int) -> list[Callable[[], Arrays]]:
        """The global batch, unmade, so that each replica makes only its own part."""

    @abc.abstractmethod
    def validate(self, model: keras.Model) -> Validation: ...
