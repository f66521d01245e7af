"""The papers' models in Keras's own `compile`, `fit`, `predict`, `save` and `summary`."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import special
from walls import shell

import tf_cardio
from tf_cardio.papers.cvae.views import cut_views

WALLS = np.stack([shell(), shell(1.25)])
VIEWS = np.stack([cut_views(wall) for wall in WALLS])


def moved_by_fit(model, parts, **options):
    before = [part.kernel.numpy() for part in parts]
    model.fit(VIEWS, WALLS, verbose=0, **options)
    return [
        bool((part.kernel.numpy() != old).any()) for part, old in zip(parts, before, strict=True)
    ]


def test_cvae_fits_every_part_and_reloads(tmp_path, capsys):
    model = tf_cardio.CVAE(latent_size=4)
    model.summary()
    assert f"{model.count_params():,}" in capsys.readouterr().out
    parts = model.volume_encoder.dense, model.view_encoder.dense, model.mu, model.decoder.dense
    # The manual's example fits in a graph, which is slow to trace.
    model.compile(alpha=0.5, run_eagerly=True)
    assert all(moved_by_fit(model, parts))
    model.save(tmp_path / "cvae.keras")
    reloaded = keras.saving.load_model(tmp_path / "cvae.keras")
    assert (reloaded.alpha, int(reloaded.optimizer.iterations)) == (0.5, 1)
    np.testing.assert_allclose(reloaded.predict(VIEWS, verbose=0), model(VIEWS), atol=1e-6)
    with pytest.raises(ValueError, match="80, 80, 3"):
        model(VIEWS[..., :2])


def test_cvae_loss_is_eq_1_and_testing_changes_nothing():
    model = tf_cardio.CVAE(latent_size=4)
    model.build(None)
    # With σ = 0, z is μ, which is 1.
    model.mu.set_weights([np.zeros((8, 4)), np.ones(4)])
    model.log_variance.bias.assign([-40.0] * 4)
    before, Y = model.get_weights(), WALLS[..., None]
    code = np.hstack([np.ones((2, 4)), model.view_encoder(np.float32(VIEWS))])
    Y_hat = special.expit(model.decoder(code).numpy().astype(float))
    dice = np.mean([2 * (a * b).sum() / (a + b).sum() for a, b in zip(Y, Y_hat, strict=True)])
    for loss, misfit in ((None, 1 - dice), ("mse", np.mean((Y - Y_hat) ** 2))):
        model.compile(loss=loss, alpha=0.01)
        found = model.compute_loss(tf.constant(VIEWS), tf.constant(WALLS), training=False)
        assert float(found) == pytest.approx(misfit + 0.01 * 20, abs=1e-4)
    assert all((a == b).all() for a, b in zip(before, model.get_weights(), strict=True))


def test_tl_net_fits_the_parts_of_its_stage():
    model = tf_cardio.TLNet(latent_size=4)
    model.build(None)
    parts = model.volume_encoder.dense, model.decoder.dense, model.view_encoder.dense
    for stage, moved in enumerate([(1, 1, 0), (0, 0, 1), (1, 1, 1)], 1):
        model.compile(stage=stage, run_eagerly=True)
        assert moved_by_fit(model, parts) == list(moved)


def test_dnls_network_fits_eq_4_and_feeds_a_level_set_layer(tmp_path):
    rings = np.digitize(np.hypot(*np.mgrid[-16:16, -16:16]), [6, 11])[None].repeat(2, 0)
    images, network = np.float32(rings[..., None] / 2), tf_cardio.DNLSNetwork()
    losses = []
    for alpha in (0, 2):
        network.compile(alpha=alpha, metrics=["sparse_categorical_accuracy"], run_eagerly=True)
        losses.append(network.evaluate(images, rings, verbose=0, return_dict=True)["loss"])
    logits = network(images)
    P_R = special.softmax(logits["regions"], -1)
    assert losses[0] == pytest.approx(-np.log(P_R[np.eye(3, dtype=bool)[rings]]).mean(), rel=1e-4)
    assert losses[1] > losses[0]
    network.fit(images, rings, verbose=0)
    assert not np.allclose(network(images)["edges"], logits["edges"])

    inputs = keras.Input((32, 32, 3))
    keras.Model(inputs, tf_cardio.NestedLevelSet(levels=(0, 5))(inputs)).save(tmp_path / "m.keras")
    phi = keras.saving.load_model(tmp_path / "m.keras").predict(np.eye(3)[rings], verbose=0)
    assert np.mean(np.digitize(phi, (0, 5)) == rings) > 0.97
