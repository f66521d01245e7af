"""The recommended networks: one finds the heart, the other labels its box."""

from typing import Any

import keras

from tf_cardio.dnls.network import split_logits
from tf_cardio.layers.replicas import Tensor
from tf_cardio.layers.unet import UNet

LOCATOR_FILTERS = (16, 24, 32, 48)
BOX_FILTERS = (32, 56, 96, 128)
# The four labels in the order of their values, then the edges.
# Background fills most pixels. Starting there saves the first few hundred steps.
INITIAL_LOGITS = (3.0, 0.0, 0.0, 0.0, 0.0)


@keras.saving.register_keras_serializable("tf_cardio")
class RecommendedNetwork(keras.Model):
    """`locate` sees coarse whole slices. Calling the model labels the heart's box.

    Both take (batch, H, W, 3), a slice between its two neighbours, and give float32 logits:
    `regions` (batch, H, W, 4) and `edges` (batch, H, W).
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.locator = UNet(LOCATOR_FILTERS, INITIAL_LOGITS)
        self.labeller = UNet(BOX_FILTERS, INITIAL_LOGITS)

    def build(self, input_shape: Any = None) -> None:
        for network in (self.locator, self.labeller):
            network.build((None, None, None, 3))

    def call(self, box: Tensor, training: bool = False) -> dict[str, Tensor]:
        return split_logits(self.labeller(box, training=training))

    def locate(self, image: Tensor, training: bool = False) -> dict[str, Tensor]:
        return split_logits(self.locator(image, training=training))
