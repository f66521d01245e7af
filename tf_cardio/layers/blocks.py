"""The convolution, batch norm and ReLU block that every network here is made of."""

from collections.abc import Callable
from typing import Any

import keras

from tf_cardio.layers.batch_norm import BatchNormRelu
from tf_cardio.layers.replicas import Tensor


class Block(keras.layers.Layer):
    """`convolution`, batch norm, ReLU. See `BatchNormRelu` for `phases`."""

    def __init__(self, convolution: Callable[[Tensor], Tensor], phases: int = 1, **kwargs: Any):
        super().__init__(**kwargs)
        self.convolution = convolution
        self.norm = BatchNormRelu(phases)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return self.norm(self.convolution(x), training=training)


def block_2d(filters: int, size: int = 3, stride: int = 1, name: str | None = None) -> Block:
    return Block(keras.layers.Conv2D(filters, size, stride, "same", use_bias=False), name=name)
