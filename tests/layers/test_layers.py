import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_cardio.layers.batch_norm import BatchNormRelu
from tf_cardio.layers.blocks import Block, conv_block
from tf_cardio.layers.conv import Conv
from tf_cardio.layers.fast.subpixel import (
    HalvingConv,
    TransposedConv,
    depth_to_space,
    space_to_depth,
)
from tf_cardio.training.optimizer import FusedAdam, Muon, orthogonalise


def noise(*shape):
    return tf.constant(np.random.default_rng(0).normal(size=shape).astype(np.float32))


def assert_same_function(ours, stock, x):
    ours(x), stock(x)
    stock.set_weights([noise(*w.shape) for w in stock.weights])
    ours.set_weights(stock.get_weights())
    results = []
    for layer in (ours, stock):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        results.append([y, *tape.gradient(y, [x, *layer.weights], noise(*y.shape))])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (7, 4), (15, 8), (31, 16)])
def test_transposed_conv_equals_keras_in_2d(size, stride):
    stock = keras.layers.Conv2DTranspose(3, size, stride, "same")
    assert_same_function(TransposedConv(3, size, stride, use_bias=True), stock, noise(2, 3, 4, 2))


@pytest.mark.parametrize("stride", [1, 2])
def test_transposed_conv_equals_keras_in_3d(stride):
    stock = keras.layers.Conv3DTranspose(3, 3, stride, "same", use_bias=False)
    assert_same_function(TransposedConv(3, 3, stride), stock, noise(2, 3, 4, 5, 2))


@pytest.mark.parametrize(
    ("stock", "shape"), [(keras.layers.Conv2D, (6, 8)), (keras.layers.Conv3D, (4, 6, 8))]
)
def test_halving_conv_equals_keras(stock, shape):
    assert_same_function(
        HalvingConv(3), stock(3, 3, 2, "same", use_bias=False), noise(2, *shape, 2)
    )


def test_reshuffles_equal_tensorflows():
    x = noise(2, 4, 6, 8)
    np.testing.assert_array_equal(space_to_depth(x, 2), tf.nn.space_to_depth(x, 2))
    np.testing.assert_array_equal(depth_to_space(x, 2), tf.nn.depth_to_space(x, 2))


@pytest.mark.parametrize("batch", [1, 3])
def test_conv_equals_keras(batch):
    assert_same_function(
        Conv(3, 3, 2, 0), keras.layers.Conv2D(3, 3, 2, "same"), noise(batch, 6, 7, 2)
    )


@pytest.mark.parametrize("is_packed", [False, True])
def test_block_equals_keras_in_training_and_folded(is_packed):
    x = 3 * noise(4, 6, 6, 5) + 2
    ours = Block(TransposedConv(3, 3, 2)) if is_packed else conv_block(3)
    options = {"packed": True} if is_packed else {}
    convolution = keras.layers.Conv2DTranspose if is_packed else keras.layers.Conv2D
    # Our first update replaces the moving statistics, as a momentum of 0 does.
    norm = keras.layers.BatchNormalization(momentum=0)
    stock = keras.Sequential([convolution(3, 3, 1 + is_packed, "same", use_bias=False), norm])
    ours(x), stock(x)
    stock.layers[0].set_weights(ours.convolution.get_weights())
    for training in (True, False):
        found = depth_to_space(ours(x, training=training, **options), 1 + is_packed)
        np.testing.assert_allclose(found, tf.nn.relu(stock(x, training=training)), atol=1e-4)


def test_fused_adam_equals_keras():
    results = []
    for kind in (FusedAdam, keras.optimizers.Adam):
        variable, optimizer = keras.Variable(noise(5)), kind(0.1, epsilon=1e-8)
        for _ in range(3):
            optimizer.apply([variable**3], [variable])
        results.append(variable.numpy())
    np.testing.assert_allclose(*results, rtol=1e-4)


@pytest.mark.parametrize("shape", [(108, 32), (24, 64)])
def test_orthogonalise_keeps_the_singular_vectors_and_levels_the_values(shape):
    u, _, vt = np.linalg.svd(noise(*shape), full_matrices=False)
    matrix = (u * np.geomspace(1e-3, 2e-5, len(vt))) @ vt
    in_basis = u.T @ orthogonalise(tf.constant(matrix, "float32")).numpy() @ vt.T
    values = np.diag(in_basis)
    np.testing.assert_allclose(in_basis, np.diag(values), atol=0.01)
    assert values.min() > 0.65 and values.max() < 1.25


def test_muon_on_two_replicas_steps_along_the_sum_of_their_gradients():
    parts = np.random.default_rng(0).normal(size=(2, 3, 3, 4, 8)).astype(np.float32)
    alone = keras.Variable(np.zeros_like(parts[0]))
    Muon(0.1).apply([tf.constant(parts.sum(0))], [alone])
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        mirrored, optimizer = keras.Variable(np.zeros_like(parts[0])), Muon(0.1)
        optimizer.build([mirrored])

    def step():
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        optimizer.apply([tf.gather(parts, replica)], [mirrored])

    tf.function(lambda: strategy.run(step), autograph=False)()
    assert np.abs(alone).max() > 0.01
    for copy in strategy.experimental_local_results(mirrored.value):
        np.testing.assert_allclose(copy, alone, atol=1e-5)


def test_muon_equals_keras_on_a_flattened_kernel():
    kernel, results = noise(3, 3, 4, 8).numpy(), []
    stock = keras.optimizers.Muon(0.1, weight_decay=None, momentum=0.95, ns_steps=5)
    for optimizer, start in ((Muon(0.1), kernel), (stock, kernel.reshape(-1, 8))):
        variable = keras.Variable(start, name="kernel")
        for _ in range(3):
            optimizer.apply([variable**3], [variable])
        results.append((variable.numpy() - start).ravel())
    np.testing.assert_allclose(*results, atol=1e-3)


@pytest.mark.parametrize(("channels", "phases"), [(16, 1), (8, 1), (3, 4)])
def test_batch_norm_has_the_gradients_of_keras(channels, phases):
    x = tf.constant(
        3 * noise(2, 4, 6, channels * phases) + np.arange(channels * phases) / 4, "float32"
    )
    weights = noise(*x.shape)[::-1]
    ours, stock = BatchNormRelu(), keras.layers.BatchNormalization()
    ours.build((channels,))

    def gradients(layer, apply):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(weights * apply() ** 2)
        return tape.gradient(loss, [x, layer.gamma.value, layer.beta.value])

    def unpacked():
        return tf.reshape(tf.nn.relu(stock(tf.reshape(x, (-1, channels)), training=True)), x.shape)

    for found, expected in zip(
        gradients(ours, lambda: ours(x)), gradients(stock, unpacked), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)
