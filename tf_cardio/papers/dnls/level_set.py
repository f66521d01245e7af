"""The paper's "Optimisation": from φ⁰, steps of eq. 8."""

import itertools
from typing import Any

import keras
import tensorflow as tf

from tf_cardio.layers.fast.compiled import slice_by_slice
from tf_cardio.layers.fast.distance import signed_distance
from tf_cardio.papers.dnls.eq2_characteristic import Levels
from tf_cardio.papers.dnls.eq7_features import region_features
from tf_cardio.papers.dnls.eq8_descent import velocity


@keras.saving.register_keras_serializable("tf_cardio")
class NestedLevelSet(keras.layers.Layer):
    """The paper's six parameters, with any number of levels. A layer without weights.

    Attributes:
        is_compiled: By XLA, which is several times quicker, but which not every server has.
        evolve: `(phi, P_R, g)` to φ after every iteration. One trace serves every image size.
    """

    def __init__(
        self,
        lambda_: float = 1.0,
        epsilon: float = 1.5,
        levels: Levels = (0.0, 8.0),
        time_step: float = 0.1,
        iterations: int = 200,
        is_compiled: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        if not len(levels) or any(a >= b for a, b in itertools.pairwise(levels)):
            raise ValueError(f"Expected one or more rising levels; received {levels}")
        self.lambda_, self.epsilon, self.levels = lambda_, epsilon, tuple(map(float, levels))
        self.time_step, self.iterations, self.is_compiled = time_step, iterations, is_compiled
        field = tf.TensorSpec((None, None, None))
        P_R = tf.TensorSpec((None, None, None, len(levels) + 1))
        self.input_spec = keras.InputSpec(shape=tuple(P_R.shape))
        self.evolve = tf.function(self._evolve, (field, P_R, field), autograph=False)

    def call(self, P_R: tf.Tensor, g: tf.Tensor | None = None) -> tf.Tensor:
        """φ* (slices, H, W) from P_R (slices, H, W, n), the innermost region first.

        Args:
            g: (slices, H, W), small on a boundary. None is 1 everywhere.
        """
        P_R = tf.cast(P_R, tf.float32)
        g = tf.ones_like(P_R[..., 0]) if g is None else tf.cast(g, tf.float32)
        return self.evolve(self.start(P_R), P_R, g)

    def compute_output_shape(self, P_R_shape: tuple) -> tuple:
        return P_R_shape[:-1]

    def start(self, P_R: tf.Tensor) -> tf.Tensor:
        """φ⁰: the signed distance of the innermost region, with its outline on the first level."""
        return self.levels[0] + signed_distance(P_R[..., 0] > 0.5)

    def step(self, phi: tf.Tensor, g: tf.Tensor, *f: tf.Tensor) -> tf.Tensor:
        return phi + self.time_step * velocity(phi, f, g, self.levels, self.lambda_, self.epsilon)

    def _evolve(self, phi: tf.Tensor, P_R: tf.Tensor, g: tf.Tensor) -> tf.Tensor:
        f = region_features(tf.unstack(P_R, axis=-1))
        return slice_by_slice(self.step, [phi, g, *f], self.iterations, self.is_compiled)
