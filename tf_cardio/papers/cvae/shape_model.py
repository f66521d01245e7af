"""What the models of Table I share: a decoder, whose Ŷ is scored against the wall Y."""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from tf_cardio.datasets.shapes import BOX_SIZE
from tf_cardio.layers.replicas import Tensor
from tf_cardio.papers.cvae import eq1_loss
from tf_cardio.papers.fitting import PaperModel

VOLUME_SHAPE = (1, BOX_SIZE, BOX_SIZE, BOX_SIZE, 1)


def views_shape(view_count: int) -> tuple[int, ...]:
    return (1, BOX_SIZE, BOX_SIZE, view_count)


def views_spec(view_count: int) -> keras.InputSpec:
    return keras.InputSpec(shape=(None, *views_shape(view_count)[1:]))


class ShapeModel(PaperModel):
    """`fit` takes walls (n, 80, 80, 80, 1). A `loss` given to `compile` replaces the Dice term."""

    LEARNING_RATE = 1e-4

    def terms(self, X: Tensor, Y: Tensor, misfit: Callable, training: bool) -> dict[str, Tensor]:
        """The model's objective, with the options of `compile`."""
        raise NotImplementedError

    def paper_loss(self, x: Tensor, y: Tensor, y_pred: Any, training: bool) -> Tensor:
        def users(Y: Tensor, decoder: keras.Model, code: Tensor) -> Tensor:
            Y_hat = ops.sigmoid(ops.cast(decoder(code, training=training), "float32"))
            return keras.Model.compute_loss(self, x, Y, Y_hat)

        papers = functools.partial(eq1_loss.misfit, eq1_loss.dice_loss, training=training)
        Y = ops.reshape(ops.cast(y, "float32"), (ops.shape(y)[0], *VOLUME_SHAPE[1:]))
        return self.terms(x, Y, users if self.loss else papers, training)["loss"]
