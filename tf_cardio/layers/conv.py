"""The one place where a convolution is run."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from tf_cardio.layers.device import on_gpu
from tf_cardio.layers.replicas import Tensor

# Batch norm at inference, as a scale and a shift for each output channel.
Folded = tuple[Tensor, Tensor] | None


def in_pairs(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """function(x). oneDNN runs a 2D batch of one 500 times slower than a batch of two."""
    if len(x.shape) != 4 or x.shape[0] not in (1, None) or on_gpu():
        return function(x)
    batch = ops.shape(x)[0]
    y = function(ops.pad(x, ((0, ops.cast(batch == 1, "int32")), (0, 0), (0, 0), (0, 0))))
    return ops.slice(y, (0, 0, 0, 0), (batch, *ops.shape(y)[1:]))


def convolve(
    x: Tensor,
    kernel: Tensor,
    stride: int = 1,
    padding: str = "valid",
    bias: Tensor | None = None,
    folded: Folded = None,
    is_transposed: bool = False,
) -> Tensor:
    """A 2D or 3D convolution. `folded` adds batch norm and ReLU, all in one kernel."""
    if folded is not None:
        scale, bias = (ops.cast(part, x.dtype) for part in folded)
        kernel = kernel * (scale[:, None] if is_transposed else scale)
    has_relu, op = folded is not None, ops.conv_transpose if is_transposed else ops.conv
    return in_pairs(lambda x: _fused(x, stride, padding, kernel, bias, has_relu, op), x)


def _fused(
    x: Tensor,
    stride: int,
    padding: str,
    kernel: Tensor,
    bias: Tensor | None,
    has_relu: bool,
    op: Callable = ops.conv,
) -> Tensor:
    y = op(x, kernel, stride, padding)
    y = y if bias is None else y + bias
    return ops.relu(y) if has_relu else y


class Conv(keras.layers.Layer):
    """A 2D or 3D convolution with "same" padding.

    Args:
        bias: Its first value, or None for none.
        wraps: For a 3×3 kernel: pad each side with the columns of the other, not with zeros.
    """

    def __init__(
        self,
        filters: int,
        size: int = 3,
        stride: int = 1,
        bias: float | list[float] | None = None,
        wraps: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters, self.size, self.stride, self._first_bias = filters, size, stride, bias
        self.bias, self.wraps = None, wraps
        self.constants: tuple | None = None

    def build(self, input_shape: tuple[Any, ...]) -> None:
        shape = (*[self.size] * (len(input_shape) - 2), input_shape[-1], self.filters)
        self.kernel = self.add_weight(shape, "glorot_uniform", name="kernel")
        if self._first_bias is not None:
            start = keras.initializers.Constant(np.array(self._first_bias, np.float32))
            self.bias = self.add_weight((self.filters,), start, name="bias")

    def freeze(self, folded: Folded) -> None:
        scale, bias = folded or (1, self.bias)
        parts = self.kernel.numpy() * np.asarray(scale), bias
        kernel, bias = (p if p is None else np.asarray(p).astype(self.compute_dtype) for p in parts)
        self.constants = kernel, bias, folded is not None

    def call(self, x: Tensor, folded: Folded = None) -> Tensor:
        padding = "valid" if self.wraps else "same"
        if self.wraps:
            first, middle, last = ops.split(x, [1, x.shape[2] - 1], axis=2)
            before = 2 - self.stride
            x = ops.concatenate([last] * before + [first, middle, last, first], axis=2)
            x = ops.pad(x, ((0, 0), (before, 1), (0, 0), (0, 0)))
        if self.constants:
            return _fused(x, self.stride, padding, *self.constants)
        return convolve(x, self.kernel, self.stride, padding, self.bias, folded)
