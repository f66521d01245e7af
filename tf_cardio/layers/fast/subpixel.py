"""Strided and transposed convolutions written as dense low-resolution ones and a reshuffle.

Each layer holds the kernel of its stock Keras twin, with "same" padding, and computes the same
function. TensorFlow's CPU gradients for the stock layers are up to fifty times slower. On a
GPU the layers call the stock operations, for which cuDNN has kernels.
"""

import functools
import math
from typing import Any

import keras
import numpy as np
from keras import ops

from tf_cardio.layers.conv import Folded, convolve
from tf_cardio.layers.device import on_gpu
from tf_cardio.layers.replicas import Tensor


def space_to_depth(x: Tensor, stride: int) -> Tensor:
    """(batch, *size, channels) to (batch, *size / stride, stride ** rank * channels)."""
    _, *size, channels = ops.shape(x)
    rank, coarse = len(size), [n // stride for n in size]
    x = ops.reshape(x, (-1, *(n for cells in coarse for n in (cells, stride)), channels))
    x = ops.transpose(x, (0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), 2 * rank + 1))
    return ops.reshape(x, (-1, *coarse, stride**rank * channels))


def depth_to_space(x: Tensor, stride: int) -> Tensor:
    """The inverse of `space_to_depth`."""
    _, *coarse, depth = ops.shape(x)
    rank = len(coarse)
    channels = depth // stride**rank
    x = ops.reshape(x, (-1, *coarse, *[stride] * rank, channels))
    interleaved = (axis for i in range(1, rank + 1) for axis in (i, i + rank))
    x = ops.transpose(x, (0, *interleaved, 2 * rank + 1))
    return ops.reshape(x, (-1, *(n * stride for n in coarse), channels))


def _pad(x: Tensor, before: int, after: int) -> Tensor:
    return ops.pad(x, [(0, 0), *[(before, after)] * (len(x.shape) - 2), (0, 0)])


def _split_into_phases(kernel: Tensor, stride: int, is_flipped: bool = False) -> Tensor:
    """(*size, a, b) to (*taps, phases * a, b), where position = stride * tap + phase."""
    *size, a, b = kernel.shape
    rank, count, taps = len(size), math.prod(size), math.ceil(size[0] / stride)
    # A gather, since oneDNN takes milliseconds over a transpose of this many axes.
    rows = np.pad(
        np.arange(count).reshape(size), (0, taps * stride - size[0]), constant_values=count
    )
    rows = rows.reshape([taps, stride] * rank).transpose(
        *range(0, 2 * rank, 2), *range(1, 2 * rank, 2)
    )
    rows = np.flip(rows, tuple(range(rank))) if is_flipped else rows
    padded = ops.pad(ops.reshape(kernel, (count, a * b)), ((0, 1), (0, 0)))
    return ops.reshape(ops.take(padded, rows.ravel(), axis=0), (*[taps] * rank, -1, b))


class HalvingConv(keras.layers.Layer):
    """A 3×3 or 3×3×3 convolution at stride 2, without bias, of an input of even size."""

    def __init__(self, filters: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters = filters

    def build(self, input_shape: tuple[int, ...]) -> None:
        shape = (*[3] * (len(input_shape) - 2), input_shape[-1], self.filters)
        self.kernel = self.add_weight(shape, "glorot_uniform", name="kernel")

    def call(self, x: Tensor, folded: Folded = None) -> Tensor:
        if on_gpu():
            return convolve(x, self.kernel, 2, "same", folded=folded)
        kernel = _split_into_phases(self.kernel, 2)
        return convolve(_pad(space_to_depth(x, 2), 0, 1), kernel, folded=folded)


class TransposedConv(keras.layers.Layer):
    """A 2D or 3D transposed convolution."""

    def __init__(
        self, filters: int, kernel_size: int, stride: int, use_bias: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.filters, self.kernel_size, self.stride = filters, kernel_size, stride
        self.use_bias, self.margin = use_bias, (kernel_size - stride) // 2

    def build(self, input_shape: tuple[int, ...]) -> None:
        shape = (*[self.kernel_size] * (len(input_shape) - 2), self.filters, input_shape[-1])
        self.kernel = self.add_weight(shape, "glorot_uniform", name="kernel")
        if self.use_bias:
            self.bias = self.add_weight((self.filters,), "zeros", name="bias")

    def packed_kernel(self) -> Tensor:
        """(*taps, channels, phases * filters). The last tap reads the cell itself."""
        return ops.swapaxes(_split_into_phases(self.kernel, self.stride, is_flipped=True), -1, -2)

    def call(self, x: Tensor, folded: Folded = None, packed: bool = False) -> Tensor:
        """`packed` leaves the output as `space_to_depth` would pack it, if there is no margin."""
        if on_gpu():
            bias = self.bias if self.use_bias else None
            y = convolve(x, self.kernel, self.stride, "same", bias, folded, is_transposed=True)
            return space_to_depth(y, self.stride) if packed and not self.margin else y
        rank, kernel = len(x.shape) - 2, self.packed_kernel()
        x_padded = _pad(x, kernel.shape[0] - 1, math.ceil(self.margin / self.stride))
        tile = functools.partial(ops.tile, repeats=[self.stride**rank])
        bias = tile(self.bias) if self.use_bias else None
        y = convolve(x_padded, kernel, bias=bias, folded=folded and tuple(map(tile, folded)))
        if packed and not self.margin:
            return y
        y = depth_to_space(y, self.stride)
        if not self.margin:
            return y
        # The gradient of y[a:b] is ten times slower than that of ops.slice.
        batch, *size, _ = ops.shape(x)
        shape = (batch, *(n * self.stride for n in size), self.filters)
        return ops.slice(y, (0, *[self.margin] * rank, 0), shape)
