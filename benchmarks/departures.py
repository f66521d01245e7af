"""What each part of the recommended segmentation adds, on ACDC's validation subjects.

    python benchmarks/departures.py DATA_DIR OUTPUT_DIR [--rows=A,B] [FLAG...]

Each row trains the recommended flagfile briefly with one part taken out. Finished rows are kept.
The phantoms, whose stacks all reach into the atria, are not those that are trained on.
"""

import argparse
import contextlib
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf

from tf_cardio.core.runtime import start_tensorflow
from tf_cardio.datasets import stacks
from tf_cardio.experiments import evaluation, statistics, training
from tf_cardio.experiments.flagfiles import load_settings
from tf_cardio.experiments.text_tables import markdown
from tf_cardio.models.segmenter import heart_box

SCHEDULE = ("--model=dnls_recommended", "--steps=2000", "--validate_every=2000")
PHANTOMS = {"dataset": "phantom", "phantom_subjects": 16}


def centre_of(shape, pixel_mm):
    middle = (tf.cast(shape[-2:], tf.float32) - 1) / 2
    return heart_box.HeartPose(middle * tf.cast(pixel_mm[:2], tf.float32), np.float32([1, 0]))


# As in the paper: the central 240 mm, as the scanner turned it.
NO_BOX = [
    ("models.segmenter.heart_box.BOX_SIZE", stacks.IMAGE_SIZE),
    ("models.segmenter.heart_box.BOX_PIXEL_MM", stacks.PIXEL_MM),
    ("models.segmenter.heart_box.CENTRE_OFFSET_MM", 0.0),
    (
        "models.segmenter.heart_box.HeartPose.from_labels",
        lambda labels, mm: centre_of(labels.shape, mm),
    ),
    (
        "models.segmenter.locator.find_heart",
        lambda image, mm, locator: (centre_of(tf.shape(image), mm), True),
    ),
]
# Each row's flags, and the names in tf_cardio that it replaces.
ROWS = {
    "whole": ([], []),
    "another_seed": (["--seed=1"], []),
    "adam": (["--optimizer=adam"], []),
    "no_phantoms": (["--extra_phantoms=0"], []),
    "no_box": ([], NO_BOX),
    "no_neighbours": ([], [("models.segmenter.heart_box.neighbour_reach", lambda spacing_mm: 0)]),
    "no_dice_loss": (
        [],
        [("models.segmenter.losses.dice_loss", lambda Y, P: 0 * P[0, 0, 0, 0])],
    ),
    "no_appearance": ([], [("models.segmenter.appearance._CHANGES", ())]),
    "no_remodelling": (
        [],
        [("models.segmenter.box_examples.remodel", lambda positions_mm, *_: positions_mm)],
    ),
}


def run(folder, flags):
    own_flags, replacements = ROWS[folder.name]
    with contextlib.ExitStack() as patches:
        for target, value in replacements:
            patches.enter_context(mock.patch(f"tf_cardio.{target}", value))
        training.train(load_settings(*SCHEDULE, *flags, *own_flags), folder)
        evaluation.evaluate(folder, PHANTOMS, "unseen", folder / "phantoms")
        evaluation.evaluate(folder, split="validation")


def row(folder):
    whole, acdc, phantoms = map(
        evaluation.read_evaluation, (folder.parent / "whole", folder, folder / "phantoms")
    )
    change = statistics.compare(*(statistics.per_subject(e.rows, "dice") for e in (acdc, whole)))
    ef_errors = [e.summary["metrics"]["lv_ef_error_points"]["mean"] for e in (acdc, phantoms)]
    return {
        "Row": folder.name,
        "Dice": f"{acdc.summary['metrics']['dice']['mean']:.3f}",
        "Change": f"{change.difference:+.3f} [{change.low:+.3f}, {change.high:+.3f}]",
        "LV EF error": f"{ef_errors[0]:.1f}",
        "The same, on phantoms": f"{ef_errors[1]:.1f}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("--rows", default=",".join(ROWS))
    arguments, flags = parser.parse_known_args()
    names = dict.fromkeys(["whole", *arguments.rows.split(",")])
    folders = [arguments.output_dir / name for name in names]
    start_tensorflow()
    for folder in folders:
        if not (folder / "eval" / evaluation.SUMMARY).exists():
            run(folder, [f"--data_dir={arguments.data_dir}", *flags])
    print(markdown([row(folder) for folder in folders]))


if __name__ == "__main__":
    main()
