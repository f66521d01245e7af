"""The long-axis network, and its loss for labels that are known only in part."""

from typing import Any

import keras
from keras import ops

from tf_cardio.layers.model import ConfiguredModel
from tf_cardio.layers.replicas import Tensor, share_of_mean
from tf_cardio.layers.unet import UNet
from tf_cardio.models.long_axis.box import LABEL_COUNT
from tf_cardio.models.segmenter.losses import dice_loss
from tf_cardio.models.segmenter.network import as_planes, log_softmax

FILTERS = (40, 64, 96, 128, 128)


@keras.saving.register_keras_serializable("tf_cardio")
class LongAxisNetwork(ConfiguredModel):
    """Images (batch, H, W), H and W multiples of 32, to float32 logits (batch, H, W, 7).

    The outputs are the six labels in the order of their values, then the aorta.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.labeller = UNet(FILTERS, (3.0,) + (0.0,) * (LABEL_COUNT - 1))

    def build(self, input_shape: Any = None) -> None:
        self.labeller.build((None, None, None, 1))

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        images = ops.cast(images, "float32")
        images -= ops.mean(images, (1, 2), keepdims=True)
        images /= ops.sqrt(ops.mean(images**2, (1, 2), keepdims=True)) + 1e-6
        return ops.cast(self.labeller(images[..., None], training=training), "float32")


def objective(allowed: Tensor, logits: Tensor) -> dict[str, Tensor]:
    """−log of the chance of any allowed label, plus soft Dice where only one is allowed.

    Args:
        allowed: (batch, H, W), with bit k set where the pixel could have label k.
    """
    allowed = ops.cast(allowed, "int32")
    is_allowed = ops.stack([ops.cast(allowed // 2**k % 2, "float32") for k in range(LABEL_COUNT)])
    is_known = ops.cast(ops.sum(is_allowed, axis=0) == 1, "float32")
    log_chances = log_softmax(as_planes(logits))
    region = share_of_mean(-ops.logsumexp(log_chances - 1e4 * (1 - is_allowed), axis=0))
    overlap = dice_loss(is_allowed * is_known, ops.exp(log_chances) * is_known)
    return {"loss": 2 * region + overlap, "region_loss": region, "dice_loss": overlap}
