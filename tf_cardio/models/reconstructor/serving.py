"""A trained surface network, for `reconstruct` and for `export`."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from tf_cardio.core.settings import Settings
from tf_cardio.imaging import rays
from tf_cardio.layers.fast.frozen import freeze
from tf_cardio.models.reconstructor import intervals
from tf_cardio.models.reconstructor.evidence import all_evidence_of, evidence_of
from tf_cardio.models.reconstructor.fit import Fit
from tf_cardio.models.reconstructor.interface import Reconstructor
from tf_cardio.models.reconstructor.network import SurfaceNet
from tf_cardio.models.reconstructor.posterior import Posterior, sound
from tf_cardio.models.reconstructor.ventricle import RightVentricle, Ventricle
from tf_cardio.training.model_folder import load_model, locate

_MIRROR = -np.arange(rays.COLUMNS)


def load_reconstructor(folder: Path, settings: Settings) -> Reconstructor:
    return reconstructor_of(load_model(folder), intervals.read_factors(locate(folder)))


def reconstructor_of(model: SurfaceNet, factors: intervals.Factors) -> Reconstructor:
    network = tf.function(freeze(model).call, autograph=False)

    def finish(fit: Fit) -> Ventricle:
        # The mirror image is as true a heart, and a second opinion.
        evidence = all_evidence_of(fit) if model.has_rv else evidence_of(fit)
        both = network(np.stack([evidence, evidence[:, _MIRROR]]))

        def mean(name: str) -> np.ndarray:
            own, mirrored = both[name].numpy()
            return (own + (mirrored[..., _MIRROR] if own.ndim > 1 else mirrored)) / 2

        radii, layout = sound(mean("radii")), fit.seen.layout
        *on_lv, on_rv = intervals.factors_for(fit.seen, factors)
        posterior = Posterior(radii, both["loadings"].numpy()[0], mean("sigmas_ml") * on_lv)
        if not (model.has_rv and layout.sees_rv):
            return Ventricle(layout.pose, posterior)
        rv = RightVentricle.of(mean("rv"), float(mean("rv_sigma_ml") * on_rv), radii)
        return Ventricle(layout.pose, posterior, rv=rv)

    return Reconstructor(model.prior, finish, model.has_rv)


def signatures(folder: Path, settings: Settings) -> tuple[SurfaceNet, dict]:
    """The network alone: the fit before it is NumPy. Channels that are not given count as 0."""
    model = load_model(folder)

    @tf.function(input_signature=[tf.TensorSpec((None, rays.ROWS, rays.COLUMNS, None))])
    def serve(evidence: tf.Tensor) -> dict[str, tf.Tensor]:
        padded = tf.pad(evidence, [(0, 0)] * 3 + [(0, model.channels)])[..., : model.channels]
        return model(tf.ensure_shape(padded, (None, rays.ROWS, rays.COLUMNS, model.channels)))

    return model, {"serving_default": serve}
