"""The convolution, batch norm and ReLU block that every network here is made of."""

from typing import Any

import keras
from keras import ops

from tf_cardio.layers.batch_norm import BatchNormRelu
from tf_cardio.layers.conv import Conv
from tf_cardio.layers.replicas import Tensor


class Block(keras.layers.Layer):
    """`convolution`, batch norm, ReLU. See `BatchNormRelu` for `phases`."""

    def __init__(self, convolution: keras.layers.Layer, phases: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.convolution = convolution
        self.norm = BatchNormRelu(phases)

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.convolution.build(input_shape)
        self.norm.build((self.convolution.filters * self.norm.phases,))

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        if training:
            return self.norm(self.convolution(x))
        if getattr(self.convolution, "constants", None):
            return self.convolution.call(x)
        return self.convolution(x, folded=self.norm.folded())

    def bounds(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """For a `TransposedConv` at inference: its range over all inputs between the two."""
        scale, shift = self.norm.folded()
        middle = self.convolution((high + low) / 2) * scale + shift
        reach = self.convolution((high - low) / 2, is_absolute=True) * ops.abs(scale)
        return ops.relu(middle - reach), ops.relu(middle + reach)


def conv_block(filters: int, size: int = 3, stride: int = 1, wraps: bool = False) -> Block:
    return Block(Conv(filters, size, stride, wraps=wraps))
