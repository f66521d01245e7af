"""Lets the frames of a cine steady one another."""

from collections.abc import Callable

import tensorflow as tf

# With fewer, the heart moves too far from one frame to the next.
LEAST_FRAMES = 14
# This leaves any cubic in time as it is, so ES keeps its depth. It gives odd and even frames the
# same weight, so if they are seen in turn as they are and mirrored, each frame gets both looks.
WEIGHTS = (-1 / 16, 4 / 16, 10 / 16, 4 / 16, -1 / 16)


def around(frame: tf.Tensor, frames: tf.Tensor) -> tf.Tensor:
    """The five frames (..., 5) around `frame` (...).

    The ends are reflected and not joined, since a cine may miss the last of the cycle.
    """
    last = frames - 1
    places = last - tf.abs(last - tf.abs(tf.expand_dims(frame, -1) + tf.range(-2, 3)))
    return tf.maximum(places, 0)


def steadied(read: Callable, frame: tf.Tensor, frames: tf.Tensor) -> tf.Tensor:
    """`read(frame)`, a frame's logits, blended with its neighbours'."""
    places = tf.unstack(around(frame, frames))
    return tf.add_n([weight * read(place) for weight, place in zip(WEIGHTS, places, strict=True)])
