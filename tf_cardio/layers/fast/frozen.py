"""A trained model made quick, for inference alone."""

import os
from pathlib import Path

import keras

from tf_cardio.layers.blocks import Block
from tf_cardio.layers.conv import Conv
from tf_cardio.layers.device import on_gpu


def quickest_precision() -> str:
    """bfloat16 on a CPU that has instructions for it. Elsewhere it is far slower than float32."""
    facts = Path("/proc/cpuinfo")
    has_bfloat16 = facts.is_file() and "avx512_bf16" in facts.read_text()
    has_onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
    return "mixed_bfloat16" if has_bfloat16 and not on_gpu() and has_onednn else "float32"


def freeze(model: keras.Model, precision: str = "float32") -> keras.Model:
    """Folds batch norm into the kernels, as constants that oneDNN need lay out only once.

    A batch must then hold two images or more: see `conv.in_pairs`.
    """
    layers = model._flatten_layers()
    for layer in layers:
        layer.dtype_policy = precision
    norms = {id(layer.convolution): layer.norm for layer in layers if isinstance(layer, Block)}
    for layer in layers:
        if isinstance(layer, Conv):
            layer.freeze(norms[id(layer)].folded() if id(layer) in norms else None)
    return model
