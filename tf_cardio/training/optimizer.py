"""Adam as the papers had it, and Muon for the recommended networks."""

import keras
import tensorflow as tf

from tf_cardio.core.settings import ADAM_EPSILON, TrainingSettings
from tf_cardio.layers.device import on_gpu
from tf_cardio.layers.replicas import sum_over_replicas
from tf_cardio.training.task import Stage

WARM_UP_SHARE = 0.03
MUON_MOMENTUM = 0.95
# Jordan et al. (2024): five rounds of this odd polynomial take every singular value near 1.
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ROUNDS = 5
# The size of a typical Adam update, so that one learning rate serves both.
UPDATE_RMS = 0.2


class FusedAdam(keras.optimizers.Adam):
    """Keras's Adam with TensorFlow's one kernel for each variable, in place of twenty ops."""

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, rate: tf.Tensor) -> None:
        index, step = self._get_variable_index(variable), tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=getattr(variable, "_value", variable).handle,
            m=self._momentums[index].value.handle,
            v=self._velocities[index].value.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )


class Muon(FusedAdam):
    """Steps each kernel along its orthogonalised momentum, and leaves the rest to Adam.

    Keras's own Muon passes over convolutions.
    """

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, rate: tf.Tensor) -> None:
        if len(variable.shape) < 2:
            return super().update_step(gradient, variable, rate)
        momentum = self._momentums[self._get_variable_index(variable)]
        ahead = MUON_MOMENTUM * momentum + gradient
        self.assign(momentum, ahead)
        matrix = tf.reshape(MUON_MOMENTUM * ahead + gradient, (-1, variable.shape[-1]))
        size = rate * (UPDATE_RMS * max(matrix.shape) ** 0.5)
        self.assign_sub(variable, size * tf.reshape(orthogonalise(matrix), variable.shape))


def orthogonalise(matrix: tf.Tensor) -> tf.Tensor:
    """(m, n) with the same singular vectors, and singular values of 0.7 to 1.2."""
    if matrix.shape[0] < matrix.shape[1]:
        return tf.transpose(orthogonalise(tf.transpose(matrix)))
    matrix = tf.math.l2_normalize(matrix, epsilon=1e-30)
    # Every round is a polynomial in the small Gram matrix, so a CPU touches the tall one only
    # twice. In a GPU's TF32 that diverges: rounding makes an eigenvalue negative, and it grows.
    rounds_per_gram = 1 if on_gpu() else ROUNDS
    a, b, c = NEWTON_SCHULZ
    for _ in range(ROUNDS // rounds_per_gram):
        gram = tf.matmul(matrix, matrix, transpose_a=True)
        product = identity = tf.eye(matrix.shape[1])
        for _ in range(rounds_per_gram):
            factor = a * identity + b * gram + c * (gram @ gram)
            product, gram = product @ factor, factor @ gram @ factor
        matrix = matrix @ product
    return matrix


class AgreedLossScale(keras.optimizers.LossScaleOptimizer):
    """Skips a step on every replica if any overflows. Keras's own heeds only the first."""

    def check_finite(self, grads: list[tf.Tensor]) -> tf.Tensor:
        overflows = tf.cast(~super().check_finite(grads), tf.float32)
        return tf.equal(sum_over_replicas(overflows), 0)


def new_optimizer(
    settings: TrainingSettings, stage: Stage, steps: int
) -> keras.optimizers.Optimizer:
    """For a stage of `steps` steps."""
    rate = settings.learning_rate
    if settings.learning_rate_decay == "cosine":
        warm_up = int(WARM_UP_SHARE * steps)
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, max(1, steps - warm_up), warmup_target=settings.learning_rate, warmup_steps=warm_up
        )
    kind = Muon if settings.optimizer == "muon" else FusedAdam
    optimizer = kind(rate, epsilon=ADAM_EPSILON, weight_decay=settings.weight_decay or None)
    optimizer.exclude_from_weight_decay([v for v in stage.variables if v.name != "kernel"])
    if settings.precision == "mixed_float16":
        optimizer = AgreedLossScale(optimizer)
    optimizer.build(stage.variables)
    return optimizer
