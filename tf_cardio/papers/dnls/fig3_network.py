"""The 17-layer network of Fig. 3."""

from typing import Any

import keras
from keras import ops

from tf_cardio.layers.blocks import conv_block
from tf_cardio.layers.conv import Conv
from tf_cardio.layers.fast.subpixel import TransposedConv
from tf_cardio.layers.replicas import Tensor
from tf_cardio.papers.dnls.region_model import RegionModel

FILTERS = (16, 32, 64, 128, 256)
DEPTHS = (2, 2, 3, 3, 3)
SIDE_FILTERS = 32
HEAD_FILTERS = 64
UPSAMPLING_STRIDES = (2, 4, 8, 16)


class Trunk(keras.layers.Layer):
    """C1 to C13: an image to its features at five scales, fine to coarse."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scales = [
            [conv_block(filters, stride=2 if scale and not i else 1) for i in range(depth)]
            for scale, (filters, depth) in enumerate(zip(FILTERS, DEPTHS, strict=True))
        ]

    def call(self, x: Tensor, training: bool = False) -> list[Tensor]:
        features = []
        for blocks in self.scales:
            for block in blocks:
                x = block(x, training=training)
            features.append(x)
        return features


@keras.saving.register_keras_serializable("tf_cardio")
class DNLSNetwork(RegionModel):
    """Images (batch, H, W, 1) in [0, 1], H and W multiples of 16, to float32 logits.

    Returns:
        `regions` (batch, H, W, regions), whose softmax is P_R, and `edges` (batch, H, W), whose
        sigmoid is the probability of a boundary.
    """

    def __init__(self, *, regions: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.regions = regions
        self.trunk = Trunk()
        self.c14 = [conv_block(SIDE_FILTERS) for _ in FILTERS]
        self.up = [
            TransposedConv(SIDE_FILTERS, 2 * stride - 1, stride, use_bias=True)
            for stride in UPSAMPLING_STRIDES
        ]
        self.c15 = conv_block(HEAD_FILTERS)
        self.c16 = conv_block(HEAD_FILTERS)
        self.c17 = Conv(regions + 1, 1, bias=0)

    def call(self, image: Tensor, training: bool = False) -> dict[str, Tensor]:
        features = self.trunk(image, training=training)
        sides = [c14(x, training=training) for c14, x in zip(self.c14, features, strict=True)]
        upsampled = [up(x) for up, x in zip(self.up, sides[1:], strict=True)]
        x = ops.concatenate([sides[0], *upsampled], axis=-1)
        x = self.c16(self.c15(x, training=training), training=training)
        regions, edges = ops.split(ops.cast(self.c17(x), "float32"), [self.regions], axis=-1)
        return {"regions": regions, "edges": ops.squeeze(edges, -1)}
