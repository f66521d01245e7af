"""From a cine to labels with the recommended model: find the heart, then work in its box.

It is one TensorFlow graph, which `segment` runs and `export` saves.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tf_cardio.core.errors import CardioError
from tf_cardio.core.runtime import THREADS
from tf_cardio.imaging.labels import BACKGROUND, LV_CAVITY, RV_CAVITY
from tf_cardio.layers.conv import in_pairs
from tf_cardio.layers.fast.frozen import freeze, quickest_precision
from tf_cardio.measuring.doubt import Doubt
from tf_cardio.models.segmenter import anatomy, heart_box, locator, pieces, steadying, valve_plane
from tf_cardio.models.segmenter import bounded_level_set as level_set
from tf_cardio.models.segmenter.confidence import expected_dice
from tf_cardio.models.segmenter.interface import Prediction, Segmenter
from tf_cardio.models.segmenter.network import EDGES, LABEL_COUNT, as_planes, log_softmax
from tf_cardio.models.segmenter.settings import SegmenterSettings
from tf_cardio.models.segmenter.storage_order import StorageOrder
from tf_cardio.training.model_folder import load_model

CINE = tf.TensorSpec((None, None, None, None))
SPACING = tf.TensorSpec((3,))
# The base and the window are decided on every other pixel.
_STRIDE = 2


class Found(NamedTuple):
    """
    Attributes:
        labels: uint8 (frames, slices, h, w), in a window whose first pixel is `corner` (2,).
        confidence: (frames, slices).
    """

    labels: tf.Tensor
    corner: tf.Tensor
    confidence: tf.Tensor
    doubt: Doubt


class RecommendedPipeline:
    """Logits are kept as planes (slices, 5, H, W): the four labels, then the edges."""

    def __init__(
        self,
        model: keras.Model,
        settings: SegmenterSettings,
        precision: str,
        largest: pieces.Largest = pieces.largest_by_scipy,
    ) -> None:
        self.model, self.largest = freeze(model, precision), largest
        self.is_refined = settings.refinement == "level_set"

    def __call__(self, image: np.ndarray, spacing_mm: np.ndarray) -> Prediction:
        """Labels a normalised (frames, slices, H, W), with `spacing_mm` along H, W and slices."""
        if (extent_mm := max(image.shape[2:] * spacing_mm[:2])) > locator.WIDEST_FIELD_MM:
            raise CardioError(
                f"The scan is {extent_mm:.0f} mm wide, past the limit of "
                f"{locator.WIDEST_FIELD_MM}; check the spacing in its header, or crop it."
            )
        found = self.find(np.asarray(image, np.float32), np.float32(spacing_mm))
        window, corner, confidence, doubt = tf.nest.map_structure(np.array, found)
        labels = np.zeros(image.shape, np.uint8)
        rows, columns = map(slice, corner, corner + window.shape[2:])
        labels[..., rows, columns] = window
        confidence[~window.any((2, 3))] = np.nan
        return Prediction(labels, confidence, doubt)

    @tf.function(autograph=False, input_signature=[CINE, SPACING])
    def find(self, image: tf.Tensor, spacing_mm: tf.Tensor) -> Found:
        order = StorageOrder.of(image[0])
        found = self._find_in_order(*order.apply(image, spacing_mm))
        labels, corner = order.restore(found.labels, found.corner, tf.shape(image)[2:])
        return Found(labels, corner, order.restore_slices(found.confidence), found.doubt)

    def _find_in_order(self, image: tf.Tensor, spacing_mm: tf.Tensor) -> Found:
        frames, shape, pixel_mm = tf.shape(image)[0], tf.shape(image)[2:], spacing_mm[:2]
        pose, has_heart = locator.find_heart(image, spacing_mm, self.coarse_probabilities)
        to_box, reach = pose.box_sampler(shape, pixel_mm), heart_box.neighbour_reach(spacing_mm[2])
        is_cine = (frames >= steadying.LEAST_FRAMES) & self.is_refined
        # A cine's frames take turns at being mirrored. Other frames are seen both ways.
        looks_per_frame = tf.where(is_cine, 1, 2)

        def look(index: tf.Tensor) -> tuple[tf.Tensor, ...]:
            boxes = heart_box.standardise(to_box(image[index // looks_per_frame]))
            planes = self.logits(boxes, reach, index % 2 == 1)
            # A slice with a step takes five times as long.
            cells = (-1, EDGES + 1, *[heart_box.BOX_SIZE // _STRIDE, _STRIDE] * 2)
            return planes, tf.reshape(planes, cells)[:, :LABEL_COUNT, :, 0, :, 0]

        def blended(looks: tf.TensorArray, frame: tf.Tensor) -> tf.Tensor:
            return tf.cond(
                is_cine,
                lambda: steadying.steadied(looks.read, frame, frames),
                lambda: (looks.read(2 * frame) + looks.read(2 * frame + 1)) / 2,
            )

        def survey(frame: tf.Tensor) -> tuple[tf.Tensor, ...]:
            planes = blended(coarse, frame)
            log_odds = tf.reduce_max(planes[:, LV_CAVITY:], 1) - planes[:, BACKGROUND]
            return _STRIDE**2 * valve_plane.count_above(planes), tf.reduce_max(log_odds, 0)

        fine, coarse = _each(look, frames * looks_per_frame, [tf.float32] * 2)
        counts, log_odds = (part.stack() for part in _each(survey, frames, [tf.float32] * 2))
        lv, rv = valve_plane.find_reach(counts, is_cine)
        corner, from_box = pose.scan_sampler(shape, pixel_mm, _footprint(log_odds))
        zero = tf.zeros_like(lv.thresholds)
        thresholds = tf.stack([zero, lv.thresholds, lv.thresholds, rv.thresholds, zero], -1)

        def label(frame: tf.Tensor) -> tuple[tf.Tensor, ...]:
            planes = blended(fine, frame)
            if self.is_refined:
                planes -= thresholds[frame][..., None, None]
            phi, rv_lead, confidence, unsure = self.fields(planes)
            # Beyond the box the sampler gives 0, which must mean outside.
            labels = self._labels(1.5 + from_box(phi - 1.5), from_box(rv_lead) > 0)
            return labels * tf.cast(has_heart, tf.uint8), confidence, unsure

        parts = _each(label, frames, [tf.uint8, tf.float32, tf.float32])
        labels, confidence, unsure = (part.stack() for part in parts)
        pixel_ml = heart_box.BOX_PIXEL_MM**2 * spacing_mm[2] / 1000
        return Found(labels, corner, confidence, Doubt(pixel_ml * unsure, pixel_ml * lv.doubt))

    def coarse_probabilities(self, images: tf.Tensor) -> tf.Tensor:
        """(batch, H, W, 3) to (4, batch, H, W)."""
        return tf.exp(log_softmax(as_planes(in_pairs(self.model.locator, images))[:LABEL_COUNT]))

    def logits(self, boxes: tf.Tensor, reach: tf.Tensor, is_mirrored: tf.Tensor) -> tf.Tensor:
        """Of (slices, H, W). Mirrored, the neighbours swap too, so handedness is immaterial."""

        def mirrored(x: tf.Tensor) -> tf.Tensor:
            return tf.cond(is_mirrored, lambda: tf.reverse(x, [x.shape.rank - 1]), lambda: x)

        images = heart_box.with_neighbours(mirrored(boxes), tf.where(is_mirrored, -reach, reach))
        return mirrored(self.planes(images))

    def planes(self, images: tf.Tensor) -> tf.Tensor:
        """The labeller's logits for (slices, H, W, 3)."""
        logits = in_pairs(self.model.labeller, images)
        return tf.cast(tf.transpose(logits, (0, 3, 1, 2))[:, : EDGES + 1], tf.float32)

    def fields(self, logits: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """φ, the RV's lead over the background, confidence, and the cavity's unsure pixels."""
        planes = tf.transpose(logits, (1, 0, 2, 3))
        P, g = tf.exp(log_softmax(planes[:LABEL_COUNT])), tf.sigmoid(-planes[EDGES])
        phi = level_set.evolve(P, g, level_set.ITERATIONS * self.is_refined)
        unsure = tf.reduce_sum(tf.minimum(P[LV_CAVITY], 1 - P[LV_CAVITY]))
        return phi, P[RV_CAVITY] - P[BACKGROUND], expected_dice(P, BACKGROUND), unsure

    def _labels(self, phi: tf.Tensor, is_rv: tf.Tensor) -> tf.Tensor:
        """The bound acts on the scan's own grid, so that no resampling can open the wall again."""
        if not self.is_refined:
            return level_set.labels_from(phi, is_rv)
        cavity, lv = (phi <= level for level in level_set.LEVELS)
        lv, rv = anatomy.without_strays(lv, is_rv & ~lv, self.largest)
        cavity, phi = cavity & lv, tf.where(lv, phi, 1.5)
        is_closed = ~anatomy.truly_open(cavity, lv)[:, None, None]
        lv |= is_closed & (level_set.bound(phi) <= level_set.LEVELS[1])
        return anatomy.in_one_piece(cavity, lv, rv, self.largest)


def _each(function: Callable, count: tf.Tensor, dtypes: list[tf.DType]) -> list[tf.TensorArray]:
    """`function` of 0 to `count`. Unlike `tf.map_fn`, this doesn't copy the results into one."""

    def step(index: tf.Tensor, arrays: list[tf.TensorArray]) -> tuple:
        results = zip(arrays, function(index), strict=True)
        return index + 1, [array.write(index, result) for array, result in results]

    start = 0, [tf.TensorArray(dtype, count, clear_after_read=False) for dtype in dtypes]
    return tf.while_loop(lambda i, _: i < count, step, start, parallel_iterations=THREADS)[1]


def _footprint(log_odds: tf.Tensor) -> tf.Tensor:
    """Pixels (n, 2) of the box around which any frame of (frames, h, w) could have a label."""
    log_odds = tf.reduce_max(log_odds, 0)
    least = tf.minimum(-valve_plane.UNSURE_LOG_ODDS, tf.reduce_max(log_odds))
    return _STRIDE * tf.cast(tf.where(log_odds >= least), tf.float32)


def load_segmenter(folder: Path, settings: SegmenterSettings) -> Segmenter:
    return Segmenter(RecommendedPipeline(load_model(folder), settings, quickest_precision()))
