import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import integrate, special, stats
from walls import shell

from tf_cardio.datasets import cohorts
from tf_cardio.experiments.cvae import task
from tf_cardio.experiments.cvae.interpolation import interpolate_views
from tf_cardio.experiments.flagfiles import load_settings
from tf_cardio.experiments.training import new_task
from tf_cardio.imaging.metrics import dice
from tf_cardio.layers.fast import confidence as fast_confidence
from tf_cardio.layers.fast import decoder as fast_decoder
from tf_cardio.papers.cvae import eq1_loss as losses
from tf_cardio.papers.cvae.confidence_map import confidence_map
from tf_cardio.papers.cvae.fig1_cvae import CVAE
from tf_cardio.papers.cvae.fig1_decoder import Decoder
from tf_cardio.papers.cvae.views import cut_views
from tf_cardio.training.model_folder import load_model
from tf_cardio.training.pipeline import replica_batch


@pytest.fixture(scope="module")
def model():
    """Untrained, but with batch norm and the bias set so that its samples differ."""
    keras.utils.set_random_seed(0)
    model = CVAE()
    model.build(None)
    model.decoder(tf.random.normal((2, 250)), training=True)
    model.decoder.head_bias.assign([0.0])
    return model


def test_views_are_the_central_planes():
    volume = np.random.default_rng(0).random((80, 80, 80))
    expected = volume[:, 40, :], volume[40, :, :], volume[:, :, 40]
    np.testing.assert_array_equal(cut_views(volume), np.stack(expected, -1))


@pytest.mark.parametrize("views", ["2", "13", "123"])
def test_any_number_of_views_reconstructs(views):
    settings = load_settings("--model=cvae", f"--views={','.join(views)}")
    _, X = task.as_inputs(shell(), settings.views)
    np.testing.assert_array_equal(X, cut_views(shell())[..., [int(v) - 1 for v in views]])
    assert CVAE(**settings.architecture())(X[None]).shape == (1, 80, 80, 80, 1)


def test_decoder_equals_stock_layers():
    decoder, code = Decoder(), tf.random.normal((2, 250), seed=0)
    found = decoder(code, training=True)
    x = tf.reshape(decoder.dense(code), (2, 5, 5, 5, 1))
    blocks = [decoder.seed_block, *decoder.blocks]
    for block, filters, stride in zip(
        blocks, (64, 64, 32, 16, 8, 4), (1, 1, 2, 2, 2, 2), strict=True
    ):
        kernel = keras.initializers.Constant(block.convolution.kernel.numpy())
        x = keras.layers.Conv3DTranspose(filters, 3, stride, "same", kernel_initializer=kernel)(x)
        x = tf.nn.relu(keras.layers.BatchNormalization()(x, training=True))
    np.testing.assert_allclose(found, x @ decoder.head_kernel + decoder.head_bias, atol=0.02)


@pytest.mark.parametrize(("rank", "channels"), [(3, 1), (2, 3)])
def test_packed_decoder_equals_the_plain_one(rank, channels):
    decoder, code = Decoder(rank, channels), tf.random.normal((2, 250), seed=0)
    plain = decoder(code, training=True)
    truth, packed = fast_decoder.truth_and_logits(plain, decoder, code)
    np.testing.assert_allclose(packed, truth, atol=1e-3)
    np.testing.assert_allclose(decoder.probability(code), tf.sigmoid(decoder(code)), atol=1e-5)


def test_encoders_have_the_layers_of_fig_1(model):
    for encoder, rank in ((model.volume_encoder, 3), (model.view_encoder, 2)):
        assert [block.convolution.filters for block in encoder.blocks] == [8, 16, 32, 64]
        assert encoder.dense.kernel.shape == (5**rank * 64, 125)


def test_dice_loss_by_hand():
    loss = losses.dice_loss(np.float32([[1, 1, 0, 0], [1, 0, 0, 0]]), np.zeros((2, 4), "f"))
    np.testing.assert_allclose(loss, [1 - 2 / 4, 1 - 1 / 3], atol=1e-5)


def test_kl_equals_the_integral():
    q = stats.norm(0.7, 0.5)
    expected, _ = integrate.quad(lambda z: q.pdf(z) * (q.logpdf(z) - stats.norm.logpdf(z)), -6, 6)
    assert float(losses.kl_divergence(0.7, np.float32(np.log(0.25)))) == pytest.approx(expected)


@pytest.mark.parametrize(("reduction", "reduce"), [("mean", np.mean), ("sum", np.sum)])
def test_loss_is_dice_plus_alpha_kl(reduction, reduce):
    flags = "--dataset=phantom", "--phantom_subjects=5", "--batch_size=2", "--alpha=0.5"
    settings = load_settings("--model=cvae", *flags, f"--kl_reduction={reduction}")
    job = new_task(settings, cohorts.load_cohort(settings))
    model, batch, rng = job.new_model(), replica_batch(job, 0, 0, 1), np.random.default_rng(0)
    model.build(None)
    heads = [[rng.normal(0, 0.1, (250, 125)), rng.normal(0, 0.5, 125)] for _ in range(2)]
    model.mu.set_weights(heads[0])
    model.log_variance.set_weights(heads[1])
    terms = job.losses(model, batch)

    # Section II-B, in NumPy around the three networks.
    Y = batch["Y"]
    x, y = model.view_encoder(batch["X"], training=True), model.volume_encoder(Y, training=True)
    mu, log_variance = (np.hstack([x, y]) @ kernel + bias for kernel, bias in heads)
    sigma = np.sqrt(np.exp(log_variance))
    z = mu + sigma * batch["noise"]
    Y_hat = special.expit(model.decoder(np.hstack([z, x]), training=True).numpy().astype(float))
    DSC = np.mean([2 * (a * b).sum() / (a + b).sum() for a, b in zip(Y, Y_hat, strict=True)])
    KL = reduce(-np.log(sigma) + (sigma**2 + mu**2 - 1) / 2, axis=1).mean()
    assert float(terms["reconstruction_loss"]) == pytest.approx(1 - DSC, abs=1e-5)
    assert float(terms["kl"]) == pytest.approx(KL, rel=1e-4)
    assert float(terms["loss"]) == pytest.approx(1 - DSC + 0.5 * KL, rel=1e-4)


def test_reconstruction_is_at_z_zero_without_the_3d_encoder(model):
    X = cut_views(shell())[None].astype(np.float32)
    with tf.GradientTape() as tape:
        found = model(X)
    assert all(g is None for g in tape.gradient(found, model.volume_encoder.trainable_weights))
    code = np.concatenate([np.zeros((1, 125)), model.view_encoder(X)], axis=1)
    np.testing.assert_allclose(found, tf.sigmoid(model.decoder(code)), atol=1e-6)


@pytest.mark.parametrize("is_trained", [False, True])
def test_confidence_is_the_mean_of_thresholded_samples(model, is_trained):
    # Only for a trained model can most cells be proved, and so left out.
    model = load_model("shipped/cvae_123") if is_trained else model
    X = cut_views(shell())[None].astype(np.float32)
    x, z = model.view_encoder(X), tf.random.stateless_normal((6, 125), (3, 0))
    expected = np.mean([model.decoder(tf.concat([one[None], x], 1)) > 0 for one in z], axis=0)
    assert np.mean((expected > 0) & (expected < 1)) > (1e-4 if is_trained else 0.05)
    for found in (confidence_map(model, X, 6, 3), fast_confidence.confidence_map(model, X, 6, 3)):
        assert np.mean(np.abs(found - expected) > 1e-6) < 1e-4


@pytest.mark.parametrize(("ratio", "views", "least"), [(1, (1, 2), 0.95), (1.25, (1, 2, 3), 0.95)])
def test_interpolation_recovers_an_ellipsoid(ratio, views, least):
    assert dice(interpolate_views(cut_views(shell(ratio), views)), shell(ratio)) > least
