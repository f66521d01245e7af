"""The vanilla CNN of the paper's Table 1 (Bai et al., 2018)."""

from typing import Any

import keras
from keras import ops

from tf_cardio.layers.blocks import conv_block
from tf_cardio.layers.conv import Conv
from tf_cardio.layers.replicas import Tensor
from tf_cardio.papers.dnls.fig3_network import (
    FILTERS,
    HEAD_FILTERS,
    SIDE_FILTERS,
    UPSAMPLING_STRIDES,
    Trunk,
)
from tf_cardio.papers.dnls.region_model import RegionModel


@keras.saving.register_keras_serializable("tf_cardio")
class VanillaCNN(RegionModel):
    """As `DNLSNetwork`, with 1×1 heads, fixed bilinear upsampling and no edge output."""

    def __init__(self, *, regions: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.regions = regions
        self.trunk = Trunk()
        self.sides = [conv_block(SIDE_FILTERS, 1) for _ in FILTERS]
        self.up = [
            keras.layers.UpSampling2D(stride, interpolation="bilinear")
            for stride in UPSAMPLING_STRIDES
        ]
        self.head = [conv_block(HEAD_FILTERS, 1) for _ in range(2)]
        self.classifier = Conv(regions, 1, bias=0)

    def call(self, image: Tensor, training: bool = False) -> dict[str, Tensor]:
        features = self.trunk(image, training=training)
        sides = [side(x, training=training) for side, x in zip(self.sides, features, strict=True)]
        upsampled = [up(x) for up, x in zip(self.up, sides[1:], strict=True)]
        x = ops.concatenate([sides[0], *upsampled], axis=-1)
        for block in self.head:
            x = block(x, training=training)
        return {"regions": ops.cast(self.classifier(x), "float32")}
