"""The deterministic rows of Table I: TL-net and the autoencoder."""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from tf_cardio.layers.replicas import Tensor
from tf_cardio.papers.cvae import tl_net_losses as losses
from tf_cardio.papers.cvae.fig1_decoder import Decoder
from tf_cardio.papers.cvae.fig1_encoders import ViewEncoder, VolumeEncoder
from tf_cardio.papers.cvae.shape_model import VOLUME_SHAPE, ShapeModel, views_shape, views_spec


@keras.saving.register_keras_serializable("tf_cardio")
class Autoencoder(ShapeModel):
    """The wall Y (batch, 80, 80, 80, 1) to its own probability: a ceiling, not a method."""

    def __init__(self, *, latent_size: int = 125, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.latent_size = latent_size
        self.volume_encoder = VolumeEncoder(latent_size)
        self.decoder = Decoder()

    def build(self, input_shape: Any = None) -> None:
        self.decoder(self.volume_encoder(ops.zeros(VOLUME_SHAPE)))

    def call(self, Y: Tensor) -> Tensor:
        return self.decoder.probability(self.volume_encoder(Y))

    def terms(self, X: Tensor, Y: Tensor, misfit: Callable, training: bool) -> dict[str, Tensor]:
        return losses.autoencoder(self, X, Y, misfit, training)


@keras.saving.register_keras_serializable("tf_cardio")
class ViewRegressor(ShapeModel):
    """TL-net as it is tested: views X (batch, 80, 80, view_count) to Ŷ (batch, 80, 80, 80, 1)."""

    def __init__(self, *, view_count: int = 3, latent_size: int = 125, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.view_count, self.latent_size = view_count, latent_size
        self.view_encoder = ViewEncoder(latent_size)
        self.decoder = Decoder()
        self.input_spec = views_spec(view_count)

    def build(self, input_shape: Any = None) -> None:
        self.decoder(self.view_encoder(ops.zeros(views_shape(self.view_count))))

    def call(self, X: Tensor) -> Tensor:
        return self.decoder.probability(self.view_encoder(X))

    def terms(self, X: Tensor, Y: Tensor, misfit: Callable, training: bool) -> dict[str, Tensor]:
        return losses.regressor(self, X, Y, misfit, training)


@keras.saving.register_keras_serializable("tf_cardio")
class TLNet(ViewRegressor):
    """Girdhar et al.'s network: a 3D encoder teaches the view encoder its codes.

    `compile(stage=...)` picks the loss of stage 1, 2 or 3, and freezes the parts that it doesn't
    train. Without a stage, the loss is the last one's and nothing is frozen or thawed.
    """

    LOSS_OPTIONS = (("stage", None), ("code_weight", 0.005))

    def __init__(self, *, view_count: int = 3, latent_size: int = 125, **kwargs: Any) -> None:
        super().__init__(view_count=view_count, latent_size=latent_size, **kwargs)
        self.volume_encoder = VolumeEncoder(latent_size)

    def build(self, input_shape: Any = None) -> None:
        super().build(input_shape)
        self.volume_encoder(ops.zeros(VOLUME_SHAPE))

    def trained_in(self, stage: int) -> list[keras.Model]:
        parts = {1: [self.volume_encoder, self.decoder], 2: [self.view_encoder], 3: self.layers}
        if stage not in parts:
            raise ValueError(f"Expected stage 1, 2 or 3; received {stage!r}")
        return parts[stage]

    def compile(self, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("stage") is not None:
            trained = self.trained_in(kwargs["stage"])
            for part in self.layers:
                part.trainable = part in trained
        super().compile(*args, **kwargs)

    def terms(self, X: Tensor, Y: Tensor, misfit: Callable, training: bool) -> dict[str, Tensor]:
        joint = functools.partial(losses.joint, code_weight=self.code_weight)
        stages: dict[int, Any] = {1: losses.autoencoder, 2: losses.regression, 3: joint}
        return stages[self.stage or 3](self, X, Y, misfit, training)
