"""The segmenter's signatures in a SavedModel."""

from pathlib import Path

import keras
import tensorflow as tf

from tf_cardio.datasets import stacks
from tf_cardio.models.segmenter import bounded_level_set as level_set
from tf_cardio.models.segmenter import locator, pieces
from tf_cardio.models.segmenter.pipeline import CINE, SPACING, RecommendedPipeline
from tf_cardio.models.segmenter.settings import SegmenterSettings
from tf_cardio.training.model_folder import load_model

_IMAGES = tf.TensorSpec((None, None, None, 3))


def signatures(folder: Path, settings: SegmenterSettings) -> tuple[keras.Model, dict]:
    pipeline = RecommendedPipeline(load_model(folder), settings, "float32", pieces.largest)

    @tf.function(autograph=False, input_signature=[CINE, SPACING])
    def segment(scan: tf.Tensor, spacing_mm: tf.Tensor) -> dict[str, tf.Tensor]:
        """`spacing_mm` is along the slices, rows and columns of `scan` (frames, slices, H, W)."""
        shape = tf.shape(scan)[2:]
        extent_mm = tf.cast(shape, tf.float32) * spacing_mm[1:]
        is_sound = tf.reduce_all(spacing_mm > 0) & tf.reduce_all(tf.shape(scan) > 0)
        is_sound &= tf.reduce_max(extent_mm) <= locator.WIDEST_FIELD_MM
        message = (
            "Give a scan of (frames, slices, rows, columns), at most "
            f"{locator.WIDEST_FIELD_MM} mm wide, and spacing_mm along the last three."
        )
        with tf.control_dependencies([tf.Assert(is_sound, [message])]):
            found = pipeline.find(normalise(tf.identity(scan)), tf.roll(spacing_mm, -1, 0))
        after = shape - found.corner - tf.shape(found.labels)[2:]
        margins = tf.pad(tf.stack([found.corner, after], 1), ((2, 0), (0, 0)))
        return {"labels": tf.pad(found.labels, margins), "confidence": found.confidence}

    @tf.function(autograph=False, input_signature=[_IMAGES])
    def label(image: tf.Tensor) -> dict[str, tf.Tensor]:
        mirrored = tf.reverse(pipeline.planes(tf.reverse(image, (2, 3))), (3,))
        phi, rv_lead, confidence, _ = pipeline.fields((pipeline.planes(image) + mirrored) / 2)
        labels = level_set.labels_from(
            level_set.bound(phi) if pipeline.is_refined else phi, rv_lead > 0
        )
        return {"labels": labels, "phi": phi, "confidence": confidence}

    @tf.function(autograph=False, input_signature=[_IMAGES])
    def locate(image: tf.Tensor) -> dict[str, tf.Tensor]:
        planes = pipeline.coarse_probabilities(image)
        return {"region_probabilities": tf.transpose(planes, (1, 2, 3, 0))}

    return pipeline.model, {"segment": segment, "serving_default": label, "locate": locate}


def normalise(scan: tf.Tensor) -> tf.Tensor:
    """`stacks.normalise`, for a graph."""
    scan = tf.where(tf.math.is_finite(scan), scan, 0)
    sample = tf.reshape(scan[..., ::2, ::2], [-1])
    last = tf.cast(tf.size(sample) - 1, tf.float64)
    low, high = (
        tf.raw_ops.NthElement(input=sample, n=tf.cast(last * percentile / 100, tf.int32))
        for percentile in stacks.PERCENTILES
    )
    return tf.clip_by_value((scan - low) / tf.where(high > low, high - low, 1), 0, stacks.BRIGHTEST)
