"""Batch norm on TensorFlow's own kernels, which are several times quicker than separate ops."""

import math
from collections.abc import Callable

import tensorflow as tf

from tf_cardio.layers.device import on_gpu

_REGISTER = 16


def normalise(
    x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, phases: int, epsilon: float
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """x (..., phases * channels) normalised on one replica, and its mean and variance."""
    channels, width = x.shape[-1] // phases, x.shape[-2] or 1
    if on_gpu():
        # One plain call, as cuDNN takes it.
        rows, phases = tf.reshape(x, (tf.shape(x)[0], -1, width * phases, channels)), 1
    else:
        # The kernel is slow on part of a vector register, so neighbouring pixels share one.
        together = math.gcd(width, _REGISTER // math.gcd(_REGISTER, x.shape[-1]))
        phases, width = phases * together, width // together
        rows = tf.reshape(x, (-1, 1, width, phases * channels))
    count = tf.cast(tf.size(x) // rows.shape[-1], "float32")

    def in_training(rows: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor) -> tuple[tf.Tensor, ...]:
        y, mean, unbiased = tf.compat.v1.nn.fused_batch_norm(rows, gamma, beta, epsilon=epsilon)
        return y, mean, unbiased * (count - 1) / count

    if phases == 1:
        y, mean, variance = in_training(rows, gamma, beta)
        return tf.reshape(y, tf.shape(x)), mean, variance

    ones, zeros = tf.ones(rows.shape[-1]), tf.zeros(rows.shape[-1])

    def pooled(values: tf.Tensor) -> tf.Tensor:
        return tf.tile(tf.reduce_mean(tf.reshape(values, (phases, -1)), 0), [phases])

    def affine(rows: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor) -> tf.Tensor:
        return tf.compat.v1.nn.fused_batch_norm(
            rows, scale, shift, zeros, ones - epsilon, epsilon, is_training=False
        )[0]

    _, means, variances = in_training(tf.stop_gradient(rows), ones, zeros)
    mean = pooled(means)
    variance = pooled(variances + tf.square(means - mean))
    inverse_sigma = tf.math.rsqrt(variance + epsilon)

    @tf.custom_gradient
    def apply(rows: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        scale = gamma * inverse_sigma

        def gradient(dy: tf.Tensor) -> tuple[tf.Tensor, ...]:
            direct, d_gamma, d_beta, *_ = tf.raw_ops.FusedBatchNormGradV3(
                y_backprop=dy,
                x=rows,
                scale=gamma,
                reserve_space_1=mean,
                reserve_space_2=variance,
                reserve_space_3=zeros,
                epsilon=epsilon,
                is_training=False,
            )
            slope = -scale * inverse_sigma * pooled(d_gamma) / count
            through_moments = affine(rows, slope, -scale * pooled(d_beta) / count - slope * mean)
            return direct + through_moments, d_gamma, d_beta

        return affine(rows, scale, beta - mean * scale), gradient

    y = apply(rows, tf.tile(gamma, [phases]), tf.tile(beta, [phases]))
    return tf.reshape(y, tf.shape(x)), mean[:channels], variance[:channels]
