"""From a long-axis cine to its labels: find the heart's box, then label every frame in it."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from scipy import ndimage

from tf_cardio.imaging.labels import BACKGROUND, RIGHT_ATRIUM, RV_CAVITY
from tf_cardio.imaging.resampling import Bilinear
from tf_cardio.imaging.volume import Volume
from tf_cardio.layers.conv import in_pairs
from tf_cardio.layers.fast.frozen import freeze, quickest_precision
from tf_cardio.models.long_axis import anatomy, search
from tf_cardio.models.long_axis.box import AORTA, SIZE, Box
from tf_cardio.models.long_axis.settings import LongAxisSettings
from tf_cardio.models.long_axis.stack_axis import stack_axis
from tf_cardio.models.segmenter import steadying
from tf_cardio.training.model_folder import load_model

BOXES = tf.TensorSpec((None, SIZE, SIZE))
_BATCH = 8
# Less of the RV or its atrium than this, in pixels of the box, is a sliver that comes and goes.
_LEAST_PIXELS = 80


class Labeller:
    """A `ViewLabeller`."""

    def __init__(self, model: keras.Model, precision: str = "float32") -> None:
        self.model = freeze(model, precision)

    def __call__(self, view: Volume, stack_labels: Volume | None = None) -> Volume:
        images = np.nan_to_num(
            np.moveaxis(view.array[:, :, 0], -1, 0).astype(np.float32), posinf=0, neginf=0
        )
        # Beyond its edges the image counts as 0, which must be dark.
        images -= images.min()
        images /= images.max() or 1
        cine = search.Search(self.chances, images, view.spacing_mm[:2])
        axis = stack_axis(stack_labels) if stack_labels else None
        labels = np.zeros(view.array.shape, np.uint8)
        if box := cine.find(search.box_from_stack(view, axis) if axis else None):
            chances = self.both_ways(cine.seen(box, range(len(images))))
            _paste(_steadied(chances), box, cine.pixel_mm, labels[:, :, 0])
        return view.with_array(labels)

    @tf.function(autograph=False, input_signature=[BOXES])
    def graph(self, boxes: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(in_pairs(lambda x: self.model(x[..., 0]), boxes[..., None]))

    def chances(self, boxes: np.ndarray) -> np.ndarray:
        """A `search.Network`."""
        starts = range(0, len(boxes), _BATCH)
        return np.concatenate([self.graph(boxes[start : start + _BATCH]) for start in starts])

    def both_ways(self, boxes: np.ndarray) -> np.ndarray:
        """The mean of `chances` as they are and mirrored, so that handedness is immaterial."""
        return (self.chances(boxes) + self.chances(boxes[:, :, ::-1])[:, :, ::-1]) / 2


def _steadied(chances: np.ndarray) -> np.ndarray:
    """(frames, SIZE, SIZE, labels), blended over time and without slivers."""
    if len(chances) >= steadying.LEAST_FRAMES:
        chances = ndimage.convolve1d(chances, steadying.WEIGHTS, axis=0, mode="mirror")
    for label in (RV_CAVITY, RIGHT_ATRIUM):
        if np.median((chances[..., label] > 0.5).sum((1, 2))) < _LEAST_PIXELS:
            chances[..., BACKGROUND] += chances[..., label]
            chances[..., label] = 0
    return chances


def _paste(chances: np.ndarray, box: Box, pixel_mm: np.ndarray, labels: np.ndarray) -> None:
    """Fills `labels` (H, W, frames) from the box's `chances`."""
    places = box.places(np.indices(labels.shape[:2]) * pixel_mm[:, None, None])
    is_heart = ndimage.maximum_filter(chances[..., BACKGROUND].min(0) < 0.7, 5)
    for window in ndimage.find_objects(
        ndimage.map_coordinates(np.uint8(is_heart), places, order=0)
    ):
        sampler = Bilinear(places[(slice(None), *window)], (SIZE, SIZE))
        for frame, planes in enumerate(chances):
            found = anatomy.in_one_piece(sampler.image(np.moveaxis(planes, -1, 0)).argmax(0))
            labels[(*window, frame)] = np.where(found == AORTA, BACKGROUND, found)


def load_labeller(folder: Path, settings: LongAxisSettings | None = None) -> Labeller:
    return Labeller(load_model(folder), quickest_precision())
