"""Eq. 1 as the paper optimises it: L = DSC(Y, Ŷ) + α·D_KL[Q(z | Y, X) ‖ N(0, 1)]."""

from collections.abc import Callable

import keras
from keras import ops

from tf_cardio.layers.fast import decoder as fast
from tf_cardio.layers.replicas import Tensor, share_of_mean

DICE_SMOOTHING = 1e-5


def objective(
    model: keras.Model,
    X: Tensor,
    Y: Tensor,
    misfit: Callable,
    training: bool = True,
    *,
    noise: Tensor,
    alpha: float,
    kl_reduction: str,
) -> dict[str, Tensor]:
    """A CVAE's L under `loss`, and its terms, as means over subjects.

    Args:
        misfit: The function below, with its DSC given.
        noise: (batch, d) from N(0, 1).
    """
    x = model.encode_views(X, training=training)
    mu, log_variance = model.posterior(Y, x, training=training)
    z = mu + ops.exp(log_variance / 2) * noise
    DSC = misfit(Y, model.decoder, model.code(z, x))
    kl = share_of_mean(getattr(ops, kl_reduction)(kl_divergence(mu, log_variance), axis=1))
    return {"loss": DSC + alpha * kl, "reconstruction_loss": DSC, "kl": kl}


def misfit(
    DSC: Callable, Y: Tensor, decoder: keras.Model, code: Tensor, training: bool = True
) -> Tensor:
    """DSC(Y, Ŷ) as a mean over subjects, where Ŷ is what `decoder` makes of `code`."""
    pair = fast.truth_and_logits(Y, decoder, code) if training else (Y, fast.logits(decoder, code))
    return share_of_mean(DSC(*pair))


def dice_loss(Y: Tensor, logits: Tensor) -> Tensor:
    """1 − soft Dice between masks Y and sigmoid(logits), both (batch, ...): (batch,)."""
    axes = tuple(range(1, len(Y.shape)))
    Y_hat = ops.sigmoid(logits)
    overlap, total = ops.sum(Y * Y_hat, axes), ops.sum(Y, axes) + ops.sum(Y_hat, axes)
    return 1 - (2 * overlap + DICE_SMOOTHING) / (total + DICE_SMOOTHING)


def cross_entropy_loss(Y: Tensor, logits: Tensor) -> Tensor:
    """The mean over voxels, which the paper's Section III-A compares with Dice: (batch,)."""
    voxelwise = ops.binary_crossentropy(Y, logits, from_logits=True)
    return ops.mean(voxelwise, tuple(range(1, len(Y.shape))))


def kl_divergence(mu: Tensor, log_variance: Tensor) -> Tensor:
    """D_KL[N(μ, σ²) ‖ N(0, 1)] in nats for each latent dimension: (batch, d)."""
    return 0.5 * (ops.square(mu) + ops.exp(log_variance) - 1 - log_variance)


RECONSTRUCTION_LOSSES = {"dice": dice_loss, "cross_entropy": cross_entropy_loss}
