"""The CVAE's decoder with 2³ voxels packed into a cell's channels, which suits a CPU far better.

A GPU runs the plain decoder.
"""

import keras
from keras import ops

from tf_cardio.layers.device import on_gpu
from tf_cardio.layers.fast.subpixel import depth_to_space, space_to_depth
from tf_cardio.layers.replicas import Tensor


def logits(decoder: keras.Model, code: Tensor) -> Tensor:
    """`decoder(code)`."""
    if on_gpu():
        return ops.cast(decoder(code), "float32")
    return depth_to_space(_packed_logits(decoder, code, False), 2)


def truth_and_logits(Y: Tensor, decoder: keras.Model, code: Tensor) -> tuple[Tensor, Tensor]:
    """Y and `decoder(code, training=True)`, both packed: the voxels' order is nothing to a loss."""
    if on_gpu():
        return Y, ops.cast(decoder(code, training=True), "float32")
    return space_to_depth(Y, 2), _packed_logits(decoder, code, True)


def features(decoder: keras.Model, code: Tensor, leave: int, training: bool = False) -> Tensor:
    """What goes into the last `leave` blocks."""
    x = ops.reshape(decoder.dense(code), decoder.seed_shape)
    for block in (decoder.seed_block, *decoder.blocks[:-leave]):
        x = depth_to_space(block(x, training=training, packed=True), block.convolution.stride)
    return x


def _packed_logits(decoder: keras.Model, code: Tensor, training: bool) -> Tensor:
    x = decoder.blocks[-1](features(decoder, code, 1, training), training=training, packed=True)
    _, *size, depth = ops.shape(x)
    # Two cells go together, so that the outputs fill a vector register.
    phases = 2 * 2**decoder.rank
    kernel = ops.cast(block_diagonal(decoder.head_kernel, phases), x.dtype)
    pairs = ops.cast(ops.matmul(ops.reshape(x, (-1, 2 * depth)), kernel), "float32")
    pairs = pairs + ops.tile(decoder.head_bias, [phases])
    return ops.reshape(pairs, (-1, *size, phases // 2 * decoder.channels))


def block_diagonal(matrix: Tensor, count: int) -> Tensor:
    """A pointwise convolution's kernel, for `count` packed voxels."""
    blocks = ops.eye(count)[:, None, :, None] * matrix[:, None]
    return ops.reshape(blocks, (count * matrix.shape[0], -1))
