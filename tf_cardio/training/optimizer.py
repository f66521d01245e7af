"""Adam as the papers had it."""

import keras
import tensorflow as tf

from tf_cardio.settings import Settings
from tf_cardio.training.task import Stage

# TensorFlow 1's default. Keras's is 1e-7.
ADAM_EPSILON = 1e-8
WARM_UP_SHARE = 0.03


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


def new_optimizer(settings: Settings, stage: Stage, steps: int) -> keras.optimizers.Optimizer:
    """For a stage of `steps` steps."""
    rate = settings.learning_rate
    if settings.learning_rate_decay == "cosine":
        warm_up = int(WARM_UP_SHARE * steps)
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, max(1, steps - warm_up), warmup_target=settings.learning_rate, warmup_steps=warm_up
        )
    optimizer = FusedAdam(rate, epsilon=ADAM_EPSILON, weight_decay=settings.weight_decay or None)
    optimizer.exclude_from_weight_decay([v for v in stage.variables if v.name != "kernel"])
    if settings.precision == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    optimizer.build(stage.variables)
    return optimizer
