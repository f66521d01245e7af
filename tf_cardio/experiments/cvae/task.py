"""Training every row of Table I."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np

from tf_cardio.datasets import shapes
from tf_cardio.datasets.cache import Arrays
from tf_cardio.imaging import metrics
from tf_cardio.layers.replicas import Tensor
from tf_cardio.papers.cvae import eq1_loss, tl_net_losses
from tf_cardio.papers.cvae.fig1_cvae import CVAE
from tf_cardio.papers.cvae.tl_net import Autoencoder, TLNet
from tf_cardio.papers.cvae.views import cut_views
from tf_cardio.training.task import Stage, Task, Terms, Validation, side_by_side

# A dimension is active if its posterior mean varies this much over subjects (Burda et al., 2016).
ACTIVE_VARIANCE = 0.01


def as_inputs(wall: np.ndarray, views: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """A wall (80, 80, 80) as float32 Y (80, 80, 80, 1) and X (80, 80, views)."""
    Y = wall.astype(np.float32)
    return Y[..., None], cut_views(Y, views)


def wall_probability(model: keras.Model, wall: np.ndarray, views: tuple[int, ...]) -> np.ndarray:
    """(80, 80, 80) at z = 0. Only the autoencoder is shown more than the views."""
    Y, X = as_inputs(wall, views)
    return model.predict_on_batch((Y if isinstance(model, Autoencoder) else X)[None])[0, ..., 0]


def latent_statistics(model: keras.Model, walls: Iterable, views: tuple[int, ...]) -> dict:
    """For a model with a z: the KL in nats, summed over dimensions, and how many are active."""
    if not isinstance(model, CVAE):
        return {}
    pairs = (as_inputs(wall, views) for wall in walls)
    posteriors = [model.posterior(Y[None], model.encode_views(X[None])) for Y, X in pairs]
    mu, log_variance = np.concatenate(posteriors, axis=1)
    kl = np.sum(eq1_loss.kl_divergence(mu, log_variance)) / len(mu)
    return {"kl_nats": float(kl), "active_units": float(np.sum(mu.var(0) > ACTIVE_VARIANCE))}


def walls(data: Iterable[Arrays]) -> Iterable[np.ndarray]:
    return (shape["distance"] < 0 for shape in data)


class ShapeTask(Task):
    """The data of every row, with the loss of our control: Ŷ from the views' code alone."""

    prepare = staticmethod(shapes.prepare_shape)

    def losses(self, model: keras.Model, batch: Terms) -> Terms:
        return self.terms(tl_net_losses.regressor, model, batch)

    def terms(self, objective: Callable, model: keras.Model, batch: Terms, **options: Any) -> Terms:
        return objective(model, batch["X"], batch["Y"], self.misfit, **options)

    def misfit(self, truth: Tensor, decoder: keras.Model, code: Tensor) -> Tensor:
        DSC = eq1_loss.RECONSTRUCTION_LOSSES[self.settings.reconstruction_loss]
        return eq1_loss.misfit(DSC, truth, decoder, code)

    def example(self, index: int, rng: np.random.Generator) -> Arrays:
        s, distance = self.settings, self.training_data[index]["distance"]
        wall = shapes.augment_shape(distance, s.rotation_degrees, s.morphology_probability, rng)
        Y, X = as_inputs(wall, s.views)
        return {"Y": Y, "X": X, "noise": rng.standard_normal(s.latent_size, np.float32)}

    def validate(self, model: keras.Model) -> Validation:
        scores, views = [], self.settings.views
        for wall in walls(reversed(self.validation_data)):
            result = wall_probability(model, wall, views) > 0.5
            scores.append(metrics.dice(result, wall))
        latent = latent_statistics(model, walls(self.validation_data), views)
        truth, shown = (list(cut_views(w).T[:, ::-1].astype(int)) for w in (wall, result))
        picture = side_by_side(truth, truth, [2 * view for view in shown])
        return Validation({"dice": float(np.mean(scores)), **latent}, picture)


class CVAETask(ShapeTask):
    def losses(self, model: CVAE, batch: Terms) -> Terms:
        options = {"alpha": self.settings.alpha, "kl_reduction": self.settings.kl_reduction}
        return self.terms(eq1_loss.objective, model, batch, noise=batch["noise"], **options)


class PCVAETask(CVAETask):
    def stages(self, model: CVAE) -> list[Stage]:
        def pretraining(model: keras.Model, batch: Terms) -> Terms:
            x = model.view_encoder(batch["X"], training=True)
            return {"loss": self.misfit(batch["X"], model.view_decoder, x)}

        share = self.settings.autoencoder_share
        return [
            _stage(pretraining, model, [model.view_encoder, model.view_decoder], share),
            _stage(self.losses, model, [p for p in model.layers if p is not model.view_decoder]),
        ]


class AutoencoderTask(ShapeTask):
    def losses(self, model: Autoencoder | TLNet, batch: Terms) -> Terms:
        return self.terms(tl_net_losses.autoencoder, model, batch)


class TLNetTask(AutoencoderTask):
    def stages(self, model: TLNet) -> list[Stage]:
        s = self.settings
        options = {"code_weight": s.tl_code_weight, "decodes_views": s.tl_joint_code == "views"}
        regression = functools.partial(self.terms, tl_net_losses.regression)
        joint = functools.partial(self.terms, tl_net_losses.joint, **options)
        return [
            _stage(self.losses, model, model.trained_in(1), s.autoencoder_share),
            _stage(regression, model, model.trained_in(2), s.regression_share),
            _stage(joint, model, [model]),
        ]


def _stage(losses: Callable, model: keras.Model, trained: list, share: float = 0) -> Stage:
    variables = [variable for part in trained for variable in part.trainable_variables]
    return Stage(functools.partial(losses, model), variables, share)
