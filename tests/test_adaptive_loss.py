"""The adaptive loss, its batch metric and its callback, through `fit`."""

import keras
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import precision_recall_fscore_support

import fmeasure_keras as fk
from fmeasure_keras.losses import AdaptiveBetaBCE
from fmeasure_keras.metrics import BatchStatistics

import oracles
from support import to_numpy

UNIFORM, GAUSSIAN = fk.ops.UniformPrior(), fk.ops.GaussianPrior(2, 0.5)


def statistics(y, f, prior=UNIFORM, weight=None, beta=1):
    weight = None if weight is None else np.repeat(weight, y.size // len(y))
    p, r, fbeta, _ = precision_recall_fscore_support(
        y.ravel(),
        f.ravel() > 0.5,
        beta=beta,
        average="binary",
        sample_weight=weight,
        zero_division=0,
    )
    return p, r, fbeta, oracles.knee(p, r, prior)


def loss_and_gradient(y, f, prior=UNIFORM, weight=None):
    """The mean loss of `(n, m)` probabilities, and its gradient in their logits."""
    w = 1 + statistics(y, f, prior, weight)[3] ** 2
    factors = np.where(y, 1, np.where(f > 0.5, w, 1 / w))
    factors = factors * (1 if weight is None else weight[:, None]) / y.size
    return -np.sum(factors * np.log(np.where(y, f, 1 - f))), factors * (f - y)


def linear_model(m=1, activation="sigmoid"):
    return keras.Sequential([keras.Input((3,)), keras.layers.Dense(m, activation)])


@pytest.mark.smoke
@pytest.mark.backend
@pytest.mark.parametrize(
    ("prior", "m", "from_logits", "weighted", "options"),
    [
        (UNIFORM, 1, False, False, {"jit_compile": False}),
        (GAUSSIAN, 1, True, True, {"jit_compile": True}),
        (UNIFORM, 4, False, True, {"steps_per_execution": 3}),
    ],
)
def test_fit_follows_a_hand_written_descent(prior, m, from_logits, weighted, options, rng):
    x, y = rng.normal(size=(96, 3)).astype("float32"), rng.random((96, m)) < 0.3
    weight = rng.choice([0, 0.5, 2], 96) if weighted else None
    model = linear_model(m, None if from_logits else "sigmoid")
    kernel, bias = (w.astype(float) for w in model.get_weights())
    losses = []
    for rows in np.split(np.arange(96), 3):
        f = expit(x[rows] @ kernel + bias)
        loss, gradient = loss_and_gradient(y[rows], f, prior, weight[rows] if weighted else None)
        kernel, bias = kernel - x[rows].T @ gradient, bias - gradient.sum(axis=0)
        losses.append(loss)

    model.compile(keras.optimizers.SGD(1.0), AdaptiveBetaBCE(prior, from_logits), **options)
    history = model.fit(x, y.squeeze(), 32, sample_weight=weight, shuffle=False, verbose=0).history
    assert history["loss"] == pytest.approx([np.mean(losses)], abs=1e-5)
    for actual, expected in zip(model.get_weights(), (kernel, bias), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_every_binary_shape_gives_the_same_value(rng):
    y, f = rng.random(24) < 0.3, rng.random(24)
    expected, _ = loss_and_gradient(y[:, None], f[:, None])
    shapes = [(24,), (24, 1)]
    for true_shape, shape in [
        *zip(shapes * 2, sorted(shapes * 2), strict=True),
        ((2, 3, 4), (2, 3, 4, 1)),
    ]:
        value = AdaptiveBetaBCE()(y.reshape(true_shape), f.reshape(shape))
        assert float(value) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(ValueError, match="one probability or logit for each"):
        AdaptiveBetaBCE()(y, np.full((24, 2), 0.5))
    with pytest.raises(ValueError, match="from_logits=True"):
        AdaptiveBetaBCE()(y, f - 1)


def test_masked_steps_do_not_count(rng):
    x, y = rng.normal(size=(8, 5, 3)).astype("float32"), rng.random((8, 5, 1)) < 0.4
    x[:, 3:], y[:, 3:] = 0, 1
    stack = [keras.Input((None, 3)), keras.layers.Masking(), keras.layers.Dense(1, "sigmoid")]
    model = keras.Sequential(stack)
    model.compile(loss=AdaptiveBetaBCE(), metrics=[BatchStatistics()])
    padded, cut = (model.evaluate(x[:, :n], y[:, :n], verbose=0, return_dict=True) for n in (5, 3))
    assert padded == pytest.approx(cut, abs=1e-6)


def test_rounding_in_the_weights_does_not_separate_precision_from_recall(rng):
    y = np.arange(1000) % 3 == 0
    for _ in range(5):
        result = BatchStatistics()(y, rng.permutation(y), np.full(1000, 0.1))
        assert float(result["batch_beta_opt"]) == 1


@pytest.mark.parametrize("activation", ["sigmoid", None])
def test_degenerate_batches_have_a_finite_loss_and_gradient(activation):
    model = linear_model(1, activation)
    model.compile("sgd", AdaptiveBetaBCE(GAUSSIAN, from_logits=activation is None))
    for logit in (-100, -1, 1, 100):
        for y in ([0, 0], [0, 1], [1, 1]):
            model.set_weights([np.zeros((3, 1)), np.array([logit])])
            assert np.isfinite(model.train_on_batch(np.ones((2, 3)), np.array(y)))
            assert all(np.isfinite(weight).all() for weight in model.get_weights())


def test_mixed_precision(mixed_precision, rng):
    x, y = rng.normal(size=(64, 3)).astype("float32"), rng.random((64, 1)) < 0.3
    model = linear_model()
    model.compile("adam", AdaptiveBetaBCE(GAUSSIAN), metrics=[BatchStatistics(prior=GAUSSIAN)])
    f = to_numpy(model(x))
    assert f.dtype == keras.config.dtype_policy().compute_dtype
    logs = model.fit(x, y, 64, verbose=0).history
    # XLA may skip rounding the output to bfloat16, which has 8 bits.
    tolerance = 1e-4 if f.dtype == "float16" else 2**-8
    expected = loss_and_gradient(y, f.astype(float), GAUSSIAN)[0]
    assert logs["loss"][0] == pytest.approx(expected, tolerance)
    assert logs["batch_beta_opt"][0] == pytest.approx(statistics(y, f, GAUSSIAN)[3], abs=1e-4)


@pytest.mark.parametrize(
    ("loss", "steps_per_execution", "seen"),
    [("mse", 1, [0, 1, 2, 3, 4]), (AdaptiveBetaBCE(GAUSSIAN), 2, [1, 3, 4])],
)
def test_the_callback_records_each_batch_itself(loss, steps_per_execution, seen, rng, tmp_path):
    x, y = rng.normal(size=(150, 3)).astype("float32"), rng.random(150) < 0.3
    weight, model = rng.choice([0.0, 1.0, 3.0], 150), linear_model()
    model.compile(
        keras.optimizers.SGD(0.0),
        loss,
        weighted_metrics=[BatchStatistics(2, prior=GAUSSIAN)],
        steps_per_execution=steps_per_execution,
    )
    f, batches = to_numpy(model(x)), np.split(np.arange(150), [32, 64, 96, 128])
    expected = np.array([statistics(y[i], f[i], GAUSSIAN, weight[i], beta=2) for i in batches])

    recorder = fk.callbacks.BatchPrecisionRecall()
    tf = pytest.importorskip("tensorflow")
    loggers = [
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.TensorBoard(tmp_path),
    ]
    options = {"sample_weight": weight, "shuffle": False, "verbose": 0}
    history = model.fit(x, y, epochs=2, callbacks=[*loggers, recorder], **options).history
    frame = pd.DataFrame(recorder.history)
    assert frame[["epoch", "batch"]].to_numpy().tolist() == [[e, b] for e in (0, 1) for b in seen]
    np.testing.assert_allclose(frame.iloc[:, 2:], np.tile(expected[seen], (2, 1)), atol=1e-5)

    events = tf.compat.v1.train.summary_iterator(str(next((tmp_path / "train").glob("events*"))))
    summaries = {value.tag: value.tensor for event in events for value in event.summary.value}
    for name, mean in zip(frame.columns[2:], expected.mean(axis=0), strict=True):
        key = f"mean_batch_{name}"
        logged = [
            pd.read_csv(tmp_path / "log.csv")[key][1],
            tf.make_ndarray(summaries[f"epoch_{key}"]),
        ]
        np.testing.assert_allclose([*history[key], *logged], mean, atol=1e-5)

    model.fit(x, y, initial_epoch=2, epochs=3, callbacks=[recorder], **options)
    assert set(recorder.history["epoch"]) == {0, 1, 2}
    model.fit(x, y, callbacks=[recorder], **options)
    assert set(recorder.history["epoch"]) == {0}


def test_the_callback_shows_the_line_to_add():
    model, data = linear_model(), (np.ones((2, 3)), np.ones(2))
    options = {"callbacks": [fk.callbacks.BatchPrecisionRecall()], "verbose": 0}
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match=r"metrics=\[fk.metrics.BatchStatistics\(\)\]"):
        model.fit(*data, **options)
    model.compile("sgd", AdaptiveBetaBCE(GAUSSIAN), metrics=[BatchStatistics()])
    with pytest.warns(UserWarning, match=r"BatchStatistics\(prior=fk.ops.GaussianPrior\(rate=2"):
        model.fit(*data, **options)
