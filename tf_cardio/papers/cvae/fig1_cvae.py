"""The conditional variational autoencoder of Fig. 1."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tf_cardio.layers.replicas import Tensor
from tf_cardio.papers.cvae import eq1_loss
from tf_cardio.papers.cvae.fig1_decoder import Decoder
from tf_cardio.papers.cvae.fig1_encoders import ViewEncoder, VolumeEncoder
from tf_cardio.papers.cvae.shape_model import VOLUME_SHAPE, ShapeModel, views_shape, views_spec

# Far above the prior's 0. One early step at a high learning rate could overflow exp() without it.
MAX_LOG_VARIANCE = 8.0


@keras.saving.register_keras_serializable("tf_cardio")
class CVAE(ShapeModel):
    """P(Y | z, X) and Q(z | Y, X).

    Calling it on views X (batch, 80, 80, view_count) gives the wall's probability
    (batch, 80, 80, 80, 1) at z = 0, without the 3D encoder. `fit(X, Y)` trains eq. 1.

    Args:
        conditional: False ignores the views: the paper's VAE_0.
        pretrained_views: Adds the 2D decoder that pretrains the view encoder of pCVAE_123.
    """

    LOSS_OPTIONS = (("alpha", 1.0), ("kl_reduction", "mean"))

    def __init__(
        self,
        *,
        view_count: int = 3,
        latent_size: int = 125,
        conditional: bool = True,
        pretrained_views: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.view_count, self.latent_size = view_count, latent_size
        self.conditional, self.pretrained_views = conditional, pretrained_views
        self.view_encoder = ViewEncoder(latent_size) if conditional else None
        self.view_decoder = Decoder(2, view_count) if pretrained_views else None
        self.volume_encoder = VolumeEncoder(latent_size)
        self.mu = keras.layers.Dense(latent_size)
        self.log_variance = keras.layers.Dense(latent_size, kernel_initializer="zeros")
        self.decoder = Decoder()
        self.input_spec = views_spec(view_count) if conditional else None

    def build(self, input_shape: Any = None) -> None:
        x = self.encode_views(ops.zeros(views_shape(self.view_count)))
        mu, _ = self.posterior(ops.zeros(VOLUME_SHAPE), x)
        self.decoder(self.code(mu, x))
        if self.view_decoder is not None:
            self.view_decoder(x)

    def encode_views(self, X: Tensor, training: bool = False) -> Tensor:
        """x: (batch, latent_size), or (batch, 0) without a condition."""
        if self.view_encoder is None:
            return ops.zeros((ops.shape(X)[0], 0))
        return ops.cast(self.view_encoder(X, training=training), "float32")

    def posterior(self, Y: Tensor, x: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        """μ and log σ² of Q(z | Y, X), each (batch, latent_size)."""
        y = ops.cast(self.volume_encoder(Y, training=training), "float32")
        xy = ops.concatenate([x, y], axis=-1)
        mu, log_variance = (ops.cast(head(xy), "float32") for head in (self.mu, self.log_variance))
        return mu, ops.minimum(log_variance, MAX_LOG_VARIANCE)

    def code(self, z: Tensor, x: Tensor) -> Tensor:
        return ops.concatenate([z, x], axis=-1)

    def call(self, X: Tensor) -> Tensor:
        z = ops.zeros((ops.shape(X)[0], self.latent_size))
        return self.decoder.probability(self.code(z, self.encode_views(X)))

    def terms(self, X: Tensor, Y: Tensor, misfit: Callable, training: bool) -> dict[str, Tensor]:
        # Keras's own generator would add a variable, which stored checkpoints don't have.
        noise = tf.random.normal((ops.shape(Y)[0], self.latent_size))
        options = {"noise": noise, "alpha": self.alpha, "kl_reduction": self.kl_reduction}
        return eq1_loss.objective(self, X, Y, misfit, training, **options)
