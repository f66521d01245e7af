"""A mask's largest connected piece: in TensorFlow alone for an export, and quicker by SciPy."""

import functools
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import tensorflow as tf
from scipy import ndimage

from tf_cardio.imaging.label_meaning import largest_piece

# From a mask (slices, H, W), and whether each slice stands alone, to its largest piece.
Largest = Callable[[tf.Tensor, bool], tf.Tensor]

IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))


def beside(x: tf.Tensor, axis: int, reach: int = 1) -> list[tf.Tensor]:
    """(slices, H, W) moved along `axis` by each step from −reach to reach, with zeros moving in."""
    step = np.eye(3, dtype=np.int32)[axis]
    padded, shape = tf.pad(x, reach * np.c_[step, step]), tf.shape(x)
    return [x if i == reach else tf.slice(padded, i * step, shape) for i in range(2 * reach + 1)]


def largest(mask: tf.Tensor, is_in_plane: bool) -> tf.Tensor:
    """Each voxel points at the last voxel that it knows to be joined to, until none learns more."""
    shape, inside = tf.shape(mask), tf.cast(mask, tf.int32)

    def spread(ids: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        near = (each for axis in range(is_in_plane, 3) for each in beside(ids, axis))
        known = functools.reduce(tf.maximum, near) * inside
        for _ in range(2):
            known = tf.gather(tf.pad(tf.reshape(known, [-1]), [(1, 0)]), known)
        return tf.reshape(known, shape), tf.reduce_any(known != ids)

    first = tf.reshape(tf.range(1, tf.size(mask) + 1), shape) * inside
    ids, _ = tf.while_loop(lambda _, has_changed: has_changed, spread, (first, True))
    ids = tf.reshape(ids, (shape[0] if is_in_plane else 1, -1))
    sizes = tf.math.unsorted_segment_sum(tf.reshape(inside, tf.shape(ids)), ids, tf.size(mask) + 1)
    best = tf.gather(ids, tf.argmax(tf.gather(sizes, ids), 1), batch_dims=1)
    return mask & tf.reshape(ids == best[:, None], shape)


def largest_by_scipy(mask: tf.Tensor, is_in_plane: bool) -> tf.Tensor:
    find = _largest_in_each_slice if is_in_plane else largest_piece
    return tf.ensure_shape(tf.numpy_function(find, [mask], tf.bool, stateful=False), mask.shape)


def _largest_in_each_slice(mask: np.ndarray) -> np.ndarray:
    pieces, count = ndimage.label(mask, IN_PLANE)
    # Pieces are numbered slice after slice.
    ends = [0, *np.maximum.accumulate(pieces.max((1, 2)))]
    if np.diff(ends).max() < 2:
        return mask
    sizes = np.bincount(pieces[mask], minlength=count + 1)
    best = [a + 1 + sizes[a + 1 : b + 1].argmax() if b > a else -1 for a, b in pairwise(ends)]
    return pieces == np.array(best, pieces.dtype)[:, None, None]
