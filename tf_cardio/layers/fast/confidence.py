"""The CVAE's confidence map, without decoding the voxels on which all samples must agree.

Interval arithmetic through the decoder's last two blocks proves that for most of the box. The
other cells of 2³ voxels are decoded one by one, with the samples on the last axis. A GPU decodes
them all.
"""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from tf_cardio.layers.blocks import Block
from tf_cardio.layers.device import on_gpu
from tf_cardio.layers.fast.decoder import block_diagonal, features
from tf_cardio.layers.fast.subpixel import depth_to_space, space_to_depth

# Memory holds this many samples, however many are drawn.
SAMPLES_AT_ONCE = 100
# Few enough for their samples to stay in a core's cache.
CELLS_AT_ONCE = 128
# A cell reads itself and the cell before it along each axis.
_TAPS = np.indices((2, 2, 2), np.int32).reshape(3, -1).T - 1


@tf.function(reduce_retracing=True)
def confidence_map(model: keras.Model, X: tf.Tensor, samples: int, seed: int = 0) -> tf.Tensor:
    z = tf.random.stateless_normal((samples, model.latent_size), (seed, 0))

    def of_subject(x: tf.Tensor) -> tf.Tensor:
        counts = tf.zeros((*[X.shape[1] // 2] * 3, 8))
        for start in tf.range(0, samples, SAMPLES_AT_ONCE):
            tf.autograph.experimental.set_loop_options(parallel_iterations=1)
            some = z[start : start + SAMPLES_AT_ONCE]
            code = model.code(some, tf.tile(x[None], (tf.shape(some)[0], 1)))
            if on_gpu():
                is_wall = tf.cast(model.decoder(code) > 0, tf.float32)
                counts += space_to_depth(tf.reduce_sum(is_wall, 0, keepdims=True), 2)[0]
            else:
                counts += _wall_counts(model.decoder, features(model.decoder, code, leave=2))
        return counts / tf.cast(samples, tf.float32)

    return depth_to_space(tf.map_fn(of_subject, model.encode_views(X), parallel_iterations=1), 2)


def _logit_bounds(decoder: keras.Model, inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Between which the packed logits (40, 40, 40, 8) of all `inputs` lie."""
    low, high = tf.reduce_min(inputs, 0, True), tf.reduce_max(inputs, 0, True)
    for block in decoder.blocks[-2:]:
        if block is decoder.blocks[-1]:
            low, high = depth_to_space(low, 2), depth_to_space(high, 2)
        (kernel, shift), before = _folded(block), [(0, 0), *[(1, 0)] * 3, (0, 0)]
        middle = tf.nn.convolution(tf.pad((high + low) / 2, before), kernel) + shift
        reach = tf.nn.convolution(tf.pad((high - low) / 2, before), tf.abs(kernel))
        low, high = tf.nn.relu(middle - reach), tf.nn.relu(middle + reach)
    head = block_diagonal(decoder.head_kernel, 8)
    middle = tf.tensordot((high + low)[0] / 2, head, 1) + decoder.head_bias
    reach = tf.tensordot((high - low)[0] / 2, tf.abs(head), 1)
    return middle - reach, middle + reach


def _folded(block: Block) -> tuple[tf.Tensor, tf.Tensor]:
    """The packed kernel and bias that include batch norm."""
    scale, shift = (tf.tile(part, [8]) for part in block.norm.folded())
    return block.convolution.packed_kernel() * scale, shift


def _wall_counts(decoder: keras.Model, inputs: tf.Tensor) -> tf.Tensor:
    """How many of `inputs` (samples, 20, 20, 20, 16) give wall in each voxel: (40, 40, 40, 8)."""
    lowest, highest = _logit_bounds(decoder, inputs)
    cells = tf.cast(tf.where(tf.reduce_any((lowest <= 0) & (highest > 0), -1)), tf.int32)

    # Coarse cells count from 1, and 0 is the padding before them.
    samples, size = tf.shape(inputs)[0], inputs.shape[1] + 1
    read = cells[:, None] + _TAPS
    needed, index = tf.unique(tf.reshape(_flat(read // 2 + 1, size), [-1]))
    rows = 8 * tf.reshape(index, (-1, 8)) + _flat(read % 2, 2)
    coarse = needed[:, None] // [size * size, size, 1] % size
    to_zero = tf.where(tf.reduce_any(coarse == 0, 1), -np.inf, 0.0)[:, None, None]

    x = tf.transpose(tf.reshape(tf.pad(inputs, [(0, 0), *[(1, 0)] * 3, (0, 0)]), (samples, -1)))
    first = _at_cells(decoder.blocks[-2], x)
    x = _in_groups(first, _flat(tf.maximum(coarse[:, None] + _TAPS, 0), size), to_zero)
    last = _at_cells(decoder.blocks[-1], x)
    head = tf.transpose(block_diagonal(decoder.head_kernel, 8))

    def count(rows: tf.Tensor) -> tf.Tensor:
        is_wall = head @ last(rows, 0.0) > -decoder.head_bias
        return tf.reduce_sum(tf.cast(is_wall, tf.float32), -1)

    agreed = tf.where(lowest > 0, tf.cast(samples, tf.float32), 0.0)
    found = _in_groups(count, rows)[: tf.shape(cells)[0]]
    return tf.tensor_scatter_nd_update(agreed, cells, found)


def _in_groups(function: Callable[..., tf.Tensor], *by_cell: tf.Tensor) -> tf.Tensor:
    """With spare cells at the end, so that the result is never empty."""
    count = tf.shape(by_cell[0])[0]
    order = tf.range(count + CELLS_AT_ONCE - count % CELLS_AT_ONCE)
    padded = (tf.concat([x, tf.zeros((CELLS_AT_ONCE, *x.shape[1:]), x.dtype)], 0) for x in by_cell)
    groups = [tf.gather(x, tf.reshape(order, (-1, CELLS_AT_ONCE))) for x in padded]
    found = tf.map_fn(lambda group: function(*group), groups, fn_output_signature=tf.float32)
    return tf.reshape(found, tf.concat([[-1], tf.shape(found)[2:]], 0))


def _at_cells(block: Block, x: tf.Tensor) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """`block` on x (..., samples), which holds the channels of one voxel after another.

    The function takes the voxels (cells, 8) that each cell reads, and what to add before the ReLU.
    It gives (cells, phases * filters, samples), which is such an x again.
    """
    kernel, shift = _folded(block)
    channels, samples = kernel.shape[-2], tf.shape(x)[-1]
    voxels = tf.reshape(x, (-1, channels, samples))
    matrix = tf.transpose(tf.reshape(kernel, (8 * channels, -1)))

    def apply(rows: tf.Tensor, offset: tf.Tensor) -> tf.Tensor:
        taps = tf.reshape(tf.gather(voxels, rows), (-1, 8 * channels, samples))
        return tf.nn.relu(matrix @ taps + (shift[:, None] + offset))

    return apply


def _flat(places: tf.Tensor, size: int) -> tf.Tensor:
    return tf.reduce_sum(places * [size * size, size, 1], axis=-1)
