"""Scoring the long-axis model against the outlines of real views, and exporting it."""

import time
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tf_cardio.core.progress import tracked
from tf_cardio.datasets.case import Case
from tf_cardio.imaging.labels import LEFT_ATRIUM, LV_CAVITY
from tf_cardio.models.long_axis import naming, scenes
from tf_cardio.models.long_axis.labeller import BOXES, Labeller, load_labeller
from tf_cardio.models.long_axis.settings import LongAxisSettings
from tf_cardio.models.long_axis.valves import valve_ends
from tf_cardio.training.model_folder import load_model


def evaluate(folder: Path, settings: LongAxisSettings, cases: Sequence[Case]) -> tuple[list, dict]:
    """Each picture is given alone, so the model must also find its heart."""
    labeller, rows = load_labeller(folder), []
    for case in tracked(cases, "Evaluating"):
        assert case.read_scan
        image, outline = case.read_scan()
        started = time.perf_counter()
        labels = labeller(image.with_array(image.array[..., None]))
        seconds = time.perf_counter() - started
        found, drawn = labels.array[:, :, 0, 0], outline.array[..., 0] > 0
        ends, valve_mm = valve_ends(found, LV_CAVITY, LEFT_ATRIUM), np.nan
        if ends is not None:
            line = scenes.valve_line(image.array[..., 0], drawn)
            along = (line[1] - line[0]) / np.linalg.norm(line[1] - line[0])
            valve_mm = abs((ends.mean(0) - line[0]) @ (along[1], -along[0])) * image.spacing_mm[0]
        rows.append(
            {
                "dice": scenes.outline_dice(found, drawn),
                "valve_line_mm": float(valve_mm),
                "named_4ch_percent": 100.0 * (naming.name_from_labels(labels) == "4ch"),
                "seconds": seconds,
            }
        )
    return rows, {}


def signatures(folder: Path, settings: LongAxisSettings) -> tuple[keras.Model, dict]:
    labeller = Labeller(load_model(folder))

    @tf.function(autograph=False, input_signature=[BOXES])
    def label(image: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"probabilities": labeller.graph(image)}

    return labeller.model, {"serving_default": label}
