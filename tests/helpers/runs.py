"""Tiny training runs on phantoms."""

import numpy as np
import tensorflow as tf

from tf_cardio.experiments import training
from tf_cardio.experiments.flagfiles import load_settings

# At a high rate, Adam turns a gradient that rounding has flipped into a whole step.
RATE = "--learning_rate=1e-6"
DATA = ("--dataset=phantom", "--phantom_subjects=5", "--frames=ED", "--validation_cases=1")
CVAE = ("--model=cvae", "--batch_size=3", "--views=1,3", RATE)
DNLS = ("--model=dnls", "--batch_size=1", "--slices_per_subject=3", "--crop_size=48", RATE)
_BRIEF = ("--extra_phantoms=1", "--batch_size=3", "--learning_rate_decay=constant", RATE)
# Tracing Muon takes longer than all the rest, so it has tests of its own.
_BRIEF += ("--optimizer=adam",)
RECOMMENDED = ("--model=dnls_recommended", *_BRIEF)
SURFACES = ("--model=surface_net", *_BRIEF)


def train(folder, *flags):
    training.train(load_settings(*DATA, *flags), folder)
    return folder


def state(folder, step):
    """Every variable of a checkpoint: the model's, then the optimisers'."""
    reader = tf.compat.v1.train.NewCheckpointReader(str(folder / "checkpoints" / f"ckpt-{step}"))
    names = [name for name in reader.get_variable_to_shape_map() if name.startswith("variables/")]
    return [reader.get_tensor(name) for name in sorted(names, key=lambda n: int(n.split("/")[1]))]


def assert_identical(a, b):
    for x, y in zip(a, b, strict=True):
        np.testing.assert_array_equal(x, y)


def distance(a, b):
    return np.sqrt(sum(np.sum((x - y) ** 2.0) for x, y in zip(a, b, strict=True)))
