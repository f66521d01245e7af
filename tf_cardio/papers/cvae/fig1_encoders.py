"""The 3D and 2D encoders of Fig. 1."""

import math
from typing import Any

import keras
from keras import ops

from tf_cardio.layers.blocks import Block
from tf_cardio.layers.fast.subpixel import HalvingConv
from tf_cardio.layers.model import ConfiguredModel
from tf_cardio.layers.replicas import Tensor

FILTERS = (8, 16, 32, 64)


class _Encoder(ConfiguredModel):
    def __init__(self, features: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.features = features
        self.blocks = [Block(HalvingConv(filters)) for filters in FILTERS]
        self.dense = keras.layers.Dense(features)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        x = ops.cast(x, self.compute_dtype)
        for block in self.blocks:
            x = block(x, training=training)
        return self.dense(ops.reshape(x, (-1, math.prod(x.shape[1:]))))


class VolumeEncoder(_Encoder):
    """Y (batch, 80, 80, 80, 1) to y (batch, features)."""


class ViewEncoder(_Encoder):
    """X (batch, 80, 80, views) to x (batch, features)."""
