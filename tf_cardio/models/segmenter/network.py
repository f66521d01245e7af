"""The recommended networks: one finds the heart, the other labels its box."""

from typing import Any

import keras
from keras import ops

from tf_cardio.imaging.labels import BACKGROUND
from tf_cardio.layers.model import ConfiguredModel
from tf_cardio.layers.replicas import Tensor
from tf_cardio.layers.unet import UNet

LOCATOR_FILTERS = (16, 24, 32, 48)
BOX_FILTERS = (32, 56, 96, 128)
# The outputs are the four labels in the order of their values, then these.
LABEL_COUNT = EDGES = 4
OMISSION = 5
# Background fills most pixels. Starting there saves the first few hundred steps.
INITIAL_LOGITS = (3.0, 0.0, 0.0, 0.0, 0.0)


@keras.saving.register_keras_serializable("tf_cardio")
class RecommendedNetwork(ConfiguredModel):
    """`locator` sees coarse whole slices, and `labeller` the heart's box.

    Calling the model on a box (batch, H, W, 3), a slice between its two neighbours, gives float32
    logits: `regions` (batch, H, W, 4) and `edges` (batch, H, W).

    Args:
        has_omission: The labeller's regions then follow the anatomy, and one more output says by
            how much experts would favour the background, as they do in the outflow tracts.
    """

    def __init__(self, *, has_omission: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.has_omission = has_omission
        self.locator = UNet(LOCATOR_FILTERS, INITIAL_LOGITS)
        self.labeller = UNet(BOX_FILTERS, INITIAL_LOGITS + (0.0,) * has_omission)

    def build(self, input_shape: Any = None) -> None:
        for network in (self.locator, self.labeller):
            network.build((None, None, None, 3))

    def call(self, box: Tensor, training: bool = False) -> dict[str, Tensor]:
        planes = as_planes(self.labeller(box, training=training))
        return {"regions": ops.moveaxis(planes[:LABEL_COUNT], 0, -1), "edges": planes[EDGES]}


def as_planes(logits: Tensor) -> Tensor:
    """(batch, H, W, outputs) to float32 (outputs, batch, H, W)."""
    return ops.cast(ops.transpose(logits, (3, 0, 1, 2)), "float32")


def region_logits(planes: Tensor, omission: Tensor) -> Tensor:
    """The four labels' planes: of the anatomy at an `omission` of 0, and as experts draw at 1."""
    parts = ops.unstack(planes)
    if len(parts) > OMISSION:
        parts[BACKGROUND] += omission * parts[OMISSION]
    return ops.stack(parts[:LABEL_COUNT])


def log_softmax(planes: Tensor) -> Tensor:
    """Over the first axis. TensorFlow's, over a last axis of four, is ten times slower."""
    shifted = planes - ops.stop_gradient(ops.max(planes, axis=0))
    return shifted - ops.log(ops.sum(ops.exp(shifted), axis=0))
