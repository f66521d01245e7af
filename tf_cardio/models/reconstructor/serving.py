"""A trained surface network, for `reconstruct` and for `export`."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from tf_cardio.core.settings import Settings
from tf_cardio.imaging import rays
from tf_cardio.layers.fast.frozen import freeze
from tf_cardio.models.reconstructor.evidence import evidence_of
from tf_cardio.models.reconstructor.fit import Fit
from tf_cardio.models.reconstructor.interface import Reconstructor
from tf_cardio.models.reconstructor.network import SurfaceNet
from tf_cardio.models.reconstructor.posterior import Posterior, sound
from tf_cardio.models.reconstructor.ventricle import Ventricle
from tf_cardio.training.model_folder import load_model


def load_reconstructor(folder: Path, settings: Settings) -> Reconstructor:
    model = load_model(folder)
    network = tf.function(freeze(model).call, autograph=False)

    def finish(fit: Fit) -> Ventricle:
        # The mirror image is as true a heart, and a second opinion.
        evidence, mirror = evidence_of(fit), -np.arange(rays.COLUMNS)
        both = network(np.stack([evidence, evidence[:, mirror]]))
        radii, loadings, sigmas_ml = (both[k].numpy() for k in ("radii", "loadings", "sigmas_ml"))
        mean = sound((radii[0] + radii[1][..., mirror]) / 2)
        return Ventricle(fit.seen.layout.pose, Posterior(mean, loadings[0], sigmas_ml[0]))

    return Reconstructor(model.prior, finish)


def signatures(folder: Path, settings: Settings) -> tuple[SurfaceNet, dict]:
    """The network alone: the fit before it is NumPy."""
    model, spec = load_model(folder), tf.TensorSpec((None, *EVIDENCE_SHAPE))
    return model, {"serving_default": tf.function(lambda evidence: model(evidence), [spec])}
