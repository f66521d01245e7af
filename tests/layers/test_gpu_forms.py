"""What a GPU would run, on a CPU."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_cardio
from tf_cardio.core.settings import TrainingSettings
from tf_cardio.layers import device
from tf_cardio.layers.blocks import Block
from tf_cardio.layers.fast.decoder import truth_and_logits
from tf_cardio.layers.fast.subpixel import HalvingConv, TransposedConv
from tf_cardio.papers.cvae.fig1_decoder import Decoder
from tf_cardio.training import strategy
from tf_cardio.training.loop import step_function
from tf_cardio.training.optimizer import new_optimizer, orthogonalise
from tf_cardio.training.task import Stage


def noise(*shape):
    return tf.constant(np.random.default_rng(0).normal(size=shape).astype(np.float32))


@pytest.mark.parametrize(
    ("convolution", "shape", "options"),
    [
        (lambda: HalvingConv(3), (2, 4, 6, 8, 2), {}),
        (lambda: TransposedConv(3, 7, 4), (1, 3, 4, 2), {}),
        (lambda: TransposedConv(3, 3, 2), (2, 3, 4, 5, 2), {"packed": True}),
    ],
)
def test_both_forms_give_the_same_from_the_same_weights(convolution, shape, options):
    block, x, results = Block(convolution()), noise(*shape), []
    block.build(shape)
    weights = [np.abs(noise(*w.shape)) + 0.1 for w in block.weights]
    for is_gpu in (False, True):
        block.set_weights([noise(*weights[0].shape), *weights[1:]])
        with device.assuming(is_gpu):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = block(x, training=True, **options)
            gradients = tape.gradient(y, [x, *block.trainable_weights], noise(*y.shape))
            results.append([y, *gradients, block(x, **options), *block.get_weights()])
    for cpu, gpu in zip(*results, strict=True):
        np.testing.assert_allclose(gpu, cpu, rtol=1e-3, atol=1e-3)


def test_network_on_a_gpu_is_made_of_stock_operations():
    model, image = tf_cardio.DNLSNetwork(), noise(1, 32, 48, 1)
    expected = model(image)["regions"]
    with device.assuming(is_gpu=True):
        run = tf.function(model.call).get_concrete_function(tf.TensorSpec((None, None, None, 1)))
    kinds = {operation.type for operation in run.graph.get_operations()}
    assert "Conv2DBackpropInput" in kinds and not kinds & {"Pad", "GatherV2", "Transpose"}
    np.testing.assert_allclose(run(image)["regions"], expected, atol=1e-5)


def test_decoder_on_a_gpu_pairs_the_same_logits_with_the_truth():
    decoder, code, truth = Decoder(rank=2), noise(2, 8), noise(2, 80, 80, 1)
    decoder(code)
    results = []
    for is_gpu in (False, True):
        with device.assuming(is_gpu):
            results.append([decoder.probability(code)])
    for is_gpu, result in zip((False, True), results, strict=True):
        with device.assuming(is_gpu):
            y, logits = truth_and_logits(truth, decoder, code)
        result.append(np.sort(np.ravel(y + logits)))
    assert logits.shape == truth.shape
    for cpu, gpu in zip(*results, strict=True):
        np.testing.assert_allclose(gpu, cpu, atol=1e-3)


def test_devices_of_the_strategy_decide_over_those_of_the_machine(monkeypatch):
    on_cpus = strategy.choose_strategy(2)
    assert not device.on_gpu()
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["a GPU"])
    assert device.on_gpu()
    with on_cpus.scope():
        assert not device.on_gpu()


def test_muon_stays_bounded_in_tf32(monkeypatch):
    def rounded(x):
        """To the nearest number with 10 bits of mantissa."""
        return ((np.array(x).view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)

    def matmul(a, b, transpose_a=False):
        return tf.constant((rounded(a).T if transpose_a else rounded(a)) @ rounded(b))

    # As a real gradient is, this one is nearly of low rank.
    u, _, vt = np.linalg.svd(noise(288, 32), full_matrices=False)
    gradient = tf.constant((u * np.geomspace(1, 1e-12, 32)) @ vt, tf.float32)
    exact = orthogonalise(gradient)
    with device.assuming(is_gpu=True):
        np.testing.assert_allclose(orthogonalise(gradient), exact, atol=2e-3)
    monkeypatch.setattr(tf, "matmul", matmul)
    monkeypatch.setattr(type(gradient), "__matmul__", matmul)
    assert np.linalg.norm(orthogonalise(gradient), 2) > 2, "the emulation shows no fault"
    with device.assuming(is_gpu=True):
        assert 0.7 < np.linalg.norm(orthogonalise(gradient), 2) < 1.25


def test_overflow_on_the_second_replica_alone_skips_the_step():
    def losses(batch):
        half = tf.cast(batch["x"], tf.float16) * tf.cast(weight, tf.float16)
        return {"loss": tf.reduce_sum(tf.cast(half, tf.float32))}

    devices = strategy.choose_strategy(2)
    with devices.scope():
        weight = keras.Variable([1.0])
        stage = Stage(losses, [weight])
        optimizer = new_optimizer(TrainingSettings(precision="mixed_float16"), stage, 2)
    # Scaled by 2 ** 15, a gradient of 3 is past float16's range. By 2 ** 14 it is not.
    parts = tf.data.Dataset.from_tensor_slices({"x": [[1.0], [3.0]]}).repeat()
    batches = iter(devices.distribute_datasets_from_function(lambda _: parts))
    step, seen = step_function(devices, stage, optimizer), []
    for _ in range(2):
        step(batches, tf.constant(0.0))
        for variable in (weight, optimizer.dynamic_scale):
            seen += [part.numpy().item() for part in variable.value.values]
    assert seen == pytest.approx([1, 1, 2**14, 2**14, 0.999, 0.999, 2**14, 2**14])


@pytest.mark.parametrize(
    ("has_cuda", "visible", "advice"),
    [(True, "0", "check the driver"), (False, "0", "has no CUDA"), (True, "", None)],
)
def test_unusable_gpu_is_named(has_cuda, visible, advice, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: NVIDIA A100 (UUID: GPU-1)'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    devices = strategy.choose_strategy(2)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: has_cuda)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    first, *rest = strategy.describe(devices)
    assert first == "Devices: CPU:0, CPU:1; 2 replicas."
    assert [advice in line for line in rest] == [True] * bool(advice)
