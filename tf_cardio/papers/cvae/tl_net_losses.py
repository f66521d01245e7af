"""The losses of TL-net's three stages (Girdhar et al., 2016), and of our regressor.

Each takes the model, the views X, the wall Y, and `eq1_loss.misfit` with its DSC given.
"""

from collections.abc import Callable

import keras
from keras import ops

from tf_cardio.layers.replicas import Tensor, share_of_mean


def autoencoder(
    model: keras.Model, X: Tensor, Y: Tensor, misfit: Callable, training: bool = True
) -> dict[str, Tensor]:
    """Stage 1, for the 3D encoder and the decoder."""
    return {"loss": misfit(Y, model.decoder, model.volume_encoder(Y, training=training))}


def regression(
    model: keras.Model, X: Tensor, Y: Tensor, misfit: Callable, training: bool = True
) -> dict[str, Tensor]:
    """Stage 2, for the view encoder. The frozen 3D encoder runs as in inference."""
    y = ops.stop_gradient(model.volume_encoder(Y, training=False))
    return {"loss": code_distance(model.view_encoder(X, training=training), y)}


def joint(
    model: keras.Model,
    X: Tensor,
    Y: Tensor,
    misfit: Callable,
    training: bool = True,
    *,
    code_weight: float,
    decodes_views: bool = False,
) -> dict[str, Tensor]:
    """Stage 3, for every part. It decodes the 3D code; `decodes_views` is our variant."""
    x = model.view_encoder(X, training=training)
    y = model.volume_encoder(Y, training=training)
    error, distance = misfit(Y, model.decoder, x if decodes_views else y), code_distance(x, y)
    loss = error + code_weight * distance
    return {"loss": loss, "reconstruction_loss": error, "code_distance": distance}


def regressor(
    model: keras.Model, X: Tensor, Y: Tensor, misfit: Callable, training: bool = True
) -> dict[str, Tensor]:
    """Our control: Ŷ from the views' code alone."""
    return {"loss": misfit(Y, model.decoder, model.view_encoder(X, training=training))}


def code_distance(x: Tensor, y: Tensor) -> Tensor:
    return share_of_mean(ops.square(ops.cast(x, "float32") - ops.cast(y, "float32")))
