"""The decoder of the paper's Fig. 1."""

from typing import Any

import keras
from keras import ops

from tf_cardio.layers.blocks import Block
from tf_cardio.layers.conv import convolve
from tf_cardio.layers.model import ConfiguredModel
from tf_cardio.layers.replicas import Tensor
from tf_cardio.layers.subpixel import TransposedConv, depth_to_space

SEED_SIZE = 5
SEED_FILTERS = 64
FILTERS = (64, 32, 16, 8, 4)
STRIDES = (1, 2, 2, 2, 2)
# About one voxel in twenty is wall. Starting there saves the first few hundred steps.
INITIAL_LOGIT = -3.0


@keras.saving.register_keras_serializable("tf_cardio")
class Decoder(ConfiguredModel):
    """A code (batch, features) to float32 logits: (batch, 80, 80, 80, 1) for the defaults.

    `rank=2` gives the mirror of the view encoder, which pretrains it for pCVAE_123.
    """

    def __init__(self, rank: int = 3, channels: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rank, self.channels = rank, channels
        self.dense = keras.layers.Dense(SEED_SIZE**3)
        self.seed_block = Block(TransposedConv(SEED_FILTERS, 3, 1))
        self.blocks = [
            Block(TransposedConv(filters, 3, stride, packed=stride > 1), stride**rank)
            for filters, stride in zip(FILTERS, STRIDES, strict=True)
        ]
        self.head_kernel = self.add_weight((FILTERS[-1], channels), "glorot_uniform", name="head")
        self.head_bias = self.add_weight(
            (channels,), keras.initializers.Constant(INITIAL_LOGIT), name="head_bias"
        )

    def call(self, code: Tensor, training: bool = False, packed: bool = False) -> Tensor:
        """`packed` leaves out the last reshuffle: (batch, 40, 40, 40, 8)."""
        shape = (-1, *[SEED_SIZE] * self.rank, SEED_SIZE ** (3 - self.rank))
        x = self.seed_block(ops.reshape(self.dense(code), shape), training=training)
        for block, stride in zip(self.blocks[:-1], STRIDES, strict=False):
            x = depth_to_space(block(x, training=training), stride)
        x = self.blocks[-1](x, training=training)
        # A pointwise convolution of the unpacked image is block-diagonal on the packed one.
        phases = 2**self.rank
        kernel = ops.einsum("pq,io->piqo", ops.eye(phases), ops.cast(self.head_kernel, "float32"))
        kernel, shape = ops.cast(kernel, x.dtype), (*[1] * self.rank, x.shape[-1], -1)
        bias = ops.tile(ops.cast(self.head_bias, "float32"), [phases])
        logits = ops.cast(convolve(x, ops.reshape(kernel, shape)), "float32") + bias
        return logits if packed else depth_to_space(logits, 2)
