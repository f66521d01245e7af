"""The recommended networks: one finds the heart, the other labels its box."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tf_cardio.dnls.network import split_logits
from tf_cardio.layers.blocks import conv_block
from tf_cardio.layers.conv import Conv
from tf_cardio.layers.replicas import Tensor
from tf_cardio.layers.subpixel import depth_to_space, space_to_depth

# Background, LV cavity, myocardium and RV cavity, in the order of their label values.
CLASSES = 4
LOCATOR_FILTERS = (16, 24, 32, 48)
BOX_FILTERS = (32, 56, 96, 128)
# Background fills most pixels. Starting there saves the first few hundred steps.
INITIAL_LOGITS = (3.0, 0.0, 0.0, 0.0, 0.0)


class UNet(keras.layers.Layer):
    """A residual U-Net that packs 2×2 pixels into channels and works at half resolution.

    Images (batch, H, W, channels), H and W multiples of 16, give float32 logits: `regions`
    (batch, H, W, 4) and `edges` (batch, H, W).
    """

    def __init__(self, filters: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.entries = [conv_block(n, stride=2 if level else 1) for level, n in enumerate(filters)]
        self.down = [conv_block(n) for n in filters]
        self.bottom = conv_block(filters[-1])
        self.lifts = [Conv(4 * n, 1) for n in filters[-2::-1]]
        self.up = [[conv_block(n), conv_block(n)] for n in filters[-2::-1]]
        self.head = Conv(4 * (CLASSES + 1), bias=list(INITIAL_LOGITS * 4))

    def call(self, image: Tensor, training: bool = False) -> dict[str, Tensor]:
        x, skips = space_to_depth(image, 2), []
        for entry, block in zip(self.entries, self.down, strict=True):
            x = entry(x, training=training)
            x = x + block(x, training=training)
            skips.append(x)
        x = x + self.bottom(x, training=training)
        for lift, (first, second), skip in zip(self.lifts, self.up, skips[-2::-1], strict=True):
            x = first(depth_to_space(lift(x), 2) + skip, training=training)
            x = x + second(x, training=training)
        return split_logits(depth_to_space(self.head(x), 2))


@keras.saving.register_keras_serializable("tf_cardio")
class RecommendedNetwork(keras.Model):
    """`locator` sees coarse whole slices. Calling the model runs `labeller` on the heart's box.

    Both take (batch, H, W, 3): a slice between its two neighbours.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.locator = UNet(LOCATOR_FILTERS)
        self.labeller = UNet(BOX_FILTERS)

    def build(self, input_shape: Any = None) -> None:
        for network in (self.locator, self.labeller):
            network(ops.zeros((1, 16, 16, 3)))

    def call(self, box: Tensor, training: bool = False) -> dict[str, Tensor]:
        return self.labeller(box, training=training)
