"""The generative model: from the evidence to a Gaussian over both surfaces.

A sample is radii + Σ_j loadings_j · ε_j, where each ε_j is a random field of unit variance on the
rays, and linear in the latent z ~ N(0, 1). The network predicts the radii and the loadings.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

from tf_cardio.imaging import rays
from tf_cardio.layers.model import ConfiguredModel
from tf_cardio.layers.replicas import Tensor
from tf_cardio.layers.unet import UNet
from tf_cardio.models.reconstructor import harmonics
from tf_cardio.models.reconstructor.evidence import ALL_CHANNELS, CHANNELS, RADIUS_UNIT_MM
from tf_cardio.models.reconstructor.posterior import FIELDS, SMOOTH_BASIS
from tf_cardio.models.reconstructor.prior import Prior

FILTERS = (48, 64, 96, 128)
RV_FILTERS = (48, 48, 64, 96)
# For each surface: the correction, then the loadings. Fields start by moving both, or the gap.
_FIRST_OUTPUTS = (0, 0.3, 0.1, 0.5, 0.3, 0, 0.3, -0.1, 0.5, -0.3)
# Where a ray enters and leaves the RV, its rim, the doubt of the first two, and that of the volume.
_FIRST_RV_OUTPUTS = (0, 2, -1, 1, 1, 0)
_RV_UNITS_MM = np.array([4, 10, 2], np.float32)[:, None, None]
_IS_FROM_WALL = np.array([1, 1, 0], np.float32)[:, None, None]


@keras.saving.register_keras_serializable("tf_cardio")
class SurfaceNet(ConfiguredModel):
    """Evidence (batch, ROWS, COLUMNS, channels) to float32 tensors.

    It reads the first `channels`, which are fewer without `has_rv`.

    Returns:
        `radii` (batch, 2, ROWS, COLUMNS) in mm, `loadings` (batch, FIELDS, 2, ROWS, COLUMNS) in mm,
        and `sigmas_ml` (batch, 2), the σ that they give the volumes of cavity and wall.

        With `has_rv`, also `rv`, the RV's maps (batch, 3, ROWS, COLUMNS), of which the third is
        the log-odds of meeting it; `rv_scales`, the logistic scales in mm of the first two; and
        `rv_sigma_ml` (batch,).
    """

    def __init__(self, *, has_rv: bool = False, **kwargs: Any) -> None:
        # The fit's radii pass through, and half precision would round them to 0.2 mm.
        super().__init__(**kwargs | {"autocast": False})
        self.unet = UNet(FILTERS, _FIRST_OUTPUTS, wraps=True)
        self.has_rv, self.channels = has_rv, ALL_CHANNELS if has_rv else CHANNELS
        if has_rv:
            self.rv_unet = UNet(RV_FILTERS, _FIRST_RV_OUTPUTS, wraps=True)
        size, fixed = 2 * harmonics.COUNT, {"trainable": False, "autocast": False}
        self.prior_mean = self.add_weight((size,), "zeros", name="prior_mean", **fixed)
        self.prior_precision = self.add_weight((size, size), "zeros", name="precision", **fixed)

    def build(self, input_shape: Any = None) -> None:
        self.unet.build((None, None, None, self.channels))
        if self.has_rv:
            self.rv_unet.build((None, None, None, self.channels))

    @property
    def prior(self) -> Prior:
        return Prior(
            self.prior_mean.numpy().astype(float), self.prior_precision.numpy().astype(float)
        )

    def call(self, evidence: Tensor, training: bool = False) -> dict[str, Tensor]:
        evidence = ops.cast(evidence[..., : self.channels], "float32")
        outputs = ops.cast(self.unet(evidence, training=training), "float32")
        outputs = ops.reshape(outputs, (-1, rays.ROWS, rays.COLUMNS, 2, 1 + FIELDS))
        correction, loadings = ops.split(ops.transpose(outputs, (0, 4, 3, 1, 2)), [1], axis=1)
        fit = RADIUS_UNIT_MM * ops.transpose(evidence[..., :2], (0, 3, 1, 2))
        radii = fit + ops.squeeze(correction, 1)
        lv = {"radii": radii, "loadings": loadings, "sigmas_ml": volume_sigmas(radii, loadings)}
        if not self.has_rv:
            return lv
        outputs = ops.cast(self.rv_unet(evidence, training=training), "float32")
        maps, scales, doubt = ops.split(ops.transpose(outputs, (0, 3, 1, 2)), [3, 5], axis=1)
        rv = maps * _RV_UNITS_MM + ops.max(fit, 1, keepdims=True) * _IS_FROM_WALL
        area = ops.stop_gradient(ops.sigmoid(rv[:, 2]) * ops.square(rv[:, 1])) * rays.SOLID_ANGLE
        sigma_ml = ops.sum(area * ops.softplus(doubt[:, 0]), (1, 2)) / 1000 + 0.05
        return lv | {"rv": rv, "rv_scales": 0.5 + ops.softplus(scales), "rv_sigma_ml": sigma_ml}


def volume_sigmas(radii: Tensor, loadings: Tensor) -> Tensor:
    """To first order, in which a ray's volume grows by r² dΩ for each mm."""
    radii = ops.stop_gradient(radii)
    growth = ops.expand_dims(ops.square(radii) * rays.SOLID_ANGLE / 1000, 1) * loadings
    cavity, outer = ops.unstack(growth, axis=2)
    has_wall = ops.cast(radii[:, None, 1] > radii[:, None, 0], "float32")
    volumes = ops.stack([cavity, has_wall * (outer - cavity)], axis=1)
    uniform, smooth = ops.split(ops.reshape(volumes, (-1, 2, FIELDS, len(SMOOTH_BASIS))), 2, axis=2)
    by_z = ops.concatenate([ops.sum(uniform, -1, keepdims=True), smooth @ SMOOTH_BASIS], axis=-1)
    return ops.sqrt(ops.sum(ops.square(by_z), axis=(2, 3)) + np.float32(1e-4))
