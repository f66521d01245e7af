"""The CVAE and TL-net for `export`, and for `reconstruct` on a user's planes."""

import functools
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from scipy import ndimage

from tf_cardio.core.errors import CardioError
from tf_cardio.datasets.shapes import BOX_SIZE, BOX_TO_HEART
from tf_cardio.experiments.cvae.settings import AutoencoderSettings
from tf_cardio.experiments.cvae.task import as_inputs, wall_probability
from tf_cardio.imaging import label_meaning, rays
from tf_cardio.imaging.labels import MYOCARDIUM
from tf_cardio.imaging.resampling import rotation_2d
from tf_cardio.imaging.volume import Volume
from tf_cardio.layers.fast.confidence import confidence_map
from tf_cardio.models.reconstructor.fit import Fit
from tf_cardio.models.reconstructor.interface import Reconstructor, as_fitted, certain
from tf_cardio.models.reconstructor.prior import smoothness_prior
from tf_cardio.models.reconstructor.ventricle import Ventricle
from tf_cardio.papers.cvae.confidence_map import N
from tf_cardio.papers.cvae.fig1_cvae import CVAE
from tf_cardio.papers.cvae.shape_model import VOLUME_SHAPE, views_shape
from tf_cardio.papers.cvae.tl_net import Autoencoder
from tf_cardio.training.model_folder import load_model


def signatures(folder: Path, settings: AutoencoderSettings) -> tuple[keras.Model, dict]:
    model = load_model(folder)
    if isinstance(model, Autoencoder):
        seen = tf.TensorSpec((None, *VOLUME_SHAPE[1:]), name="wall")
    else:
        seen = tf.TensorSpec((None, *views_shape(model.view_count)[1:]), name="views")

    @tf.function(input_signature=[seen])
    def reconstruct(seen: tf.Tensor) -> dict[str, tf.Tensor]:
        probability = model(seen)
        return {"probability": probability, "wall": tf.cast(probability > 0.5, tf.uint8)}

    @tf.function(input_signature=[seen, *[tf.TensorSpec((), tf.int32)] * 2])
    def confidence(views: tf.Tensor, samples: tf.Tensor, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"confidence": confidence_map(model, views, samples, seed)}

    sampling = {"confidence": confidence} if isinstance(model, CVAE) else {}
    return model, {"serving_default": reconstruct, "reconstruct": reconstruct, **sampling}


def wall_confidence(model: CVAE, wall: np.ndarray, views: tuple, samples: int) -> np.ndarray:
    """The confidence map (80, 80, 80) from the views of `wall`."""
    return confidence_map(model, as_inputs(wall, views)[1][None], samples).numpy()[0, ..., 0]


def load_reconstructor(folder: Path, settings: AutoencoderSettings) -> Reconstructor:
    finish = functools.partial(_decode_views, load_model(folder), settings.views)
    return Reconstructor(smoothness_prior(), finish)


def _decode_views(model: keras.Model, views: tuple[int, ...], fit: Fit) -> Ventricle:
    """The model's ideal views are cut from the interpolation."""
    interpolated, box = as_fitted(fit), _box_affine(fit)
    to_patient = interpolated.pose @ box
    points = np.tensordot(to_patient[:3, :3], np.indices([BOX_SIZE] * 3), 1)
    wall = interpolated.at(points + to_patient[:3, 3, None, None, None]).wall < 0
    probability = shown = wall_probability(model, wall, views)
    if isinstance(model, CVAE):
        shown = wall_confidence(model, wall, views, N)
    if not (probability > 0.5).any():
        raise CardioError("The model gives no wall; train it for longer.")
    slices = np.moveaxis((probability > 0.5) * np.uint8(MYOCARDIUM), 2, 0)
    labels = np.stack([label_meaning.tidied(each, is_wall_only=True) for each in slices], axis=-1)
    radii = ndimage.gaussian_filter(rays.radii_of(Volume(labels, box), np.eye(4)), (0, 0.5, 0))
    voxels = Volume(probability, box), Volume(shown, box)
    return Ventricle(interpolated.pose, certain(radii), voxels)


def _box_affine(fit: Fit) -> np.ndarray:
    """The papers' box in the fit's frame: on the wall's centre, turned onto the nearest view."""
    cavity, outer = np.maximum.accumulate(fit.radii)
    moments = [((outer**n - cavity**n) / n * rays.SOLID_ANGLE) for n in (3, 4)]
    pose = np.eye(4)
    pose[:3, 3] = (moments[1] * rays.DIRECTIONS).sum((1, 2)) / moments[0].sum()
    normals = [
        p.normal for p, s in zip(fit.seen.planes, fit.seen.layout.is_slice, strict=True) if not s
    ]
    turns = [(np.arctan2(n[1], n[0]) + np.pi / 4) % (np.pi / 2) - np.pi / 4 for n in normals]
    pose[:2, :2] = rotation_2d(min(turns, key=abs, default=0))
    return pose @ BOX_TO_HEART
