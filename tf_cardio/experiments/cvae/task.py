"""Training every row of Table I."""

import functools
from collections.abc import Callable, Iterable

import keras
import numpy as np
from keras import ops

from tf_cardio.datasets import shapes
from tf_cardio.datasets.cache import Arrays
from tf_cardio.imaging import metrics
from tf_cardio.layers.fast.decoder import truth_and_logits
from tf_cardio.layers.replicas import Tensor, share_of_mean
from tf_cardio.papers.cvae import eq1_loss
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
        x = model.view_encoder(batch["X"], training=True)
        return {"loss": self.misfit(batch["Y"], model.decoder, x)}

    def misfit(self, truth: Tensor, decoder: keras.Model, code: Tensor) -> Tensor:
        loss = eq1_loss.RECONSTRUCTION_LOSSES[self.settings.reconstruction_loss]
        return share_of_mean(loss(*truth_and_logits(truth, decoder, code)))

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
        s, inputs = self.settings, (batch["X"], batch["Y"], batch["noise"])
        DSC = eq1_loss.RECONSTRUCTION_LOSSES[s.reconstruction_loss]
        return eq1_loss.objective(model, *inputs, s.alpha, DSC, s.kl_reduction)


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
        y = model.volume_encoder(batch["Y"], training=True)
        return {"loss": self.misfit(batch["Y"], model.decoder, y)}


class TLNetTask(AutoencoderTask):
    def stages(self, model: TLNet) -> list[Stage]:
        s = self.settings
        return [
            _stage(self.losses, model, [model.volume_encoder, model.decoder], s.autoencoder_share),
            _stage(self.regression_losses, model, [model.view_encoder], s.regression_share),
            _stage(self.joint_losses, model, [model]),
        ]

    def regression_losses(self, model: TLNet, batch: Terms) -> Terms:
        y = ops.stop_gradient(model.volume_encoder(batch["Y"], training=False))
        return {"loss": _code_distance(model.view_encoder(batch["X"], training=True), y)}

    def joint_losses(self, model: TLNet, batch: Terms) -> Terms:
        """Girdhar et al. decode the 3D code here. Decoding the views' trains what is tested."""
        x = model.view_encoder(batch["X"], training=True)
        y = model.volume_encoder(batch["Y"], training=True)
        code = x if self.settings.tl_joint_code == "views" else y
        misfit, distance = self.misfit(batch["Y"], model.decoder, code), _code_distance(x, y)
        loss = misfit + self.settings.tl_code_weight * distance
        return {"loss": loss, "reconstruction_loss": misfit, "code_distance": distance}


def _stage(losses: Callable, model: keras.Model, trained: list, share: float = 0) -> Stage:
    variables = [variable for part in trained for variable in part.trainable_variables]
    return Stage(functools.partial(losses, model), variables, share)


def _code_distance(x: Tensor, y: Tensor) -> Tensor:
    return share_of_mean(ops.square(ops.cast(x, "float32") - ops.cast(y, "float32")))
