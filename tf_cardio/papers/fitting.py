"""What lets Keras's `compile` and `fit` train a paper's own loss."""

from typing import Any

import keras

from tf_cardio.core.settings import ADAM_EPSILON
from tf_cardio.layers.model import ConfiguredModel
from tf_cardio.layers.replicas import Tensor


class PaperModel(ConfiguredModel):
    """Subclasses give `paper_loss`, which calls what the package's own training loop calls."""

    # The paper's, for Adam, where `compile` is given no optimiser.
    LEARNING_RATE: float
    # The arguments that `compile` has beyond Keras's, with their defaults.
    LOSS_OPTIONS: tuple[tuple[str, Any], ...] = ()

    def compile(self, optimizer: Any = None, *args: Any, **kwargs: Any) -> None:
        for name, default in self.LOSS_OPTIONS:
            setattr(self, name, kwargs.pop(name, default))
        optimizer = optimizer or keras.optimizers.Adam(self.LEARNING_RATE, epsilon=ADAM_EPSILON)
        super().compile(optimizer, *args, **kwargs)

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        return config and config | {name: getattr(self, name) for name, _ in self.LOSS_OPTIONS}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.optimizer.build(self.trainable_variables)

    def paper_loss(self, x: Tensor, y: Tensor, y_pred: Any, training: bool) -> Tensor:
        raise NotImplementedError

    def compute_loss(
        self,
        x: Tensor = None,
        y: Tensor = None,
        y_pred: Any = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        if y is None or sample_weight is not None:
            raise ValueError("The paper's loss takes inputs and their truth, and no weights")
        return self.paper_loss(x, y, y_pred, training)

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        return self._ready(to_train=True).fit(*args, **kwargs)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        return self._ready(to_train=True).evaluate(*args, **kwargs)

    def summary(self, *args: Any, **kwargs: Any) -> None:
        self._ready().summary(*args, **kwargs)

    def save(self, *args: Any, **kwargs: Any) -> None:
        self._ready().save(*args, **kwargs)

    def _ready(self, to_train: bool = False) -> Any:
        """Keras's own methods, on a model that has its weights, and a loss if it needs one."""
        if not self.built:
            self.build(None)
        if to_train and not self.compiled:
            self.compile()
        return super()
