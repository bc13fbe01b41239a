"""`ops.fbeta_score` and `metrics.FBeta` against scikit-learn."""

import keras
import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.metrics import fbeta_score

import fmeasure_keras as fk

import oracles
from support import ON_TORCH, compiled, head_output

AVERAGES = ["samples", "micro", "macro", "weighted", "binary", None]


@pytest.mark.parametrize("average", AVERAGES)
@given(
    y=arrays(bool, (2, 7, 3)),
    weight=st.none() | arrays(float, 7, elements=st.floats(0.1, 5)),
    beta=st.floats(0.1, 10),
    zero_division=st.sampled_from([0.0, 1.0]),
    split=st.sampled_from([1, 4]),
)
def test_function_and_metric_equal_scikit_learn(average, y, weight, beta, zero_division, split):
    y_true, y_pred = y[..., 0] if average == "binary" else y
    options = {"beta": beta, "average": average, "zero_division": zero_division}
    expected = fbeta_score(y_true, y_pred, sample_weight=weight, **options)
    score = fk.ops.fbeta_score(y_true, y_pred, sample_weight=weight, **options)
    np.testing.assert_allclose(score, expected, atol=1e-6)

    metric = fk.metrics.FBeta(**options)
    for rows in (slice(split), slice(split, None)):
        metric.update_state(y_true[rows], y_pred[rows], None if weight is None else weight[rows])
    np.testing.assert_allclose(metric.result(), expected, atol=1e-6)


def passthrough(shape, **metrics):
    model = keras.Sequential([keras.Input(shape), keras.layers.Identity()])
    model.compile(loss="mse", steps_per_execution=50, **metrics)
    return model


def test_the_result_does_not_drift_over_many_small_batches():
    y, p = np.tile([[1.0, 1, 1]], (20000, 1)), np.tile([[0.9, 0.1, 0.1]], (20000, 1))
    model = passthrough((3,), metrics=[fk.metrics.FBeta(beta=2)])
    for batch_size in (1, 32):
        logs = model.evaluate(p, y, batch_size=batch_size, verbose=0, return_dict=True)
        assert logs["fbeta"] == pytest.approx(5 / 13, abs=3e-7)


def test_batch_means_do_not_drift_over_many_batches():
    metric = fk.metrics.BatchStatistics()
    y, p = np.float32([1, 1, 1, 0]), np.float32([0.9, 0.1, 0.1, 0.9])
    blank = [keras.ops.zeros(variable.shape) for variable in metric.variables]

    def after_many(y, p):
        def step(_, state):
            return metric.stateless_update_state(state, y, p)

        return metric.stateless_result(keras.ops.fori_loop(0, 20_000, step, blank))

    result = compiled(after_many, xla=True)(y, p)
    assert result["mean_batch_recall"] == pytest.approx(1 / 3, abs=1e-6)


@pytest.mark.backend
def test_counts_do_not_stop_at_the_limit_of_float32():
    y = np.ones((20_000_000, 2), "float32")
    predicted = y.copy()
    predicted[::10] = 0
    assert float(fk.ops.fbeta_score(y, predicted, average="macro")) == pytest.approx(
        18 / 19, abs=1e-5
    )


@pytest.mark.backend
@pytest.mark.parametrize("average", ["samples", "micro", "macro", "weighted"])
def test_weighted_sums_do_not_drift(average):
    rows = np.arange(20)
    y = np.column_stack([rows % 5 > 0, rows % 3 > 0])
    predicted = np.column_stack([rows % 4 > 0, rows % 10 > 0])
    weight = np.where(rows % 2, 0.1, 0.7)
    expected = fbeta_score(
        y, predicted, beta=1, average=average, sample_weight=weight, zero_division=1
    )
    # Repeating the rows leaves F as it is.
    many = [np.concatenate([x] * 100_000).astype("float32") for x in (y, predicted, weight)]

    def score(y, predicted, weight):
        return fk.ops.fbeta_score(y, predicted, average=average, sample_weight=weight)

    for function in (score, compiled(score), fk.metrics.FBeta(average=average)):
        assert float(function(*many)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.backend
def test_batch_statistics_do_not_drift_within_a_batch():
    y, p = np.float32([1, 1, 1, 0, 0]), np.float32([0.9, 0.1, 0.1, 0.9, 0.9])
    weight = np.float32([0.1, 0.7, 0.1, 0.7, 0.7])
    metric = fk.metrics.BatchStatistics()
    result = metric(*(np.tile(x, 1_000_000) for x in (y, p, weight)))
    assert float(result["batch_precision"]) == pytest.approx(1 / 15, rel=1e-5)
    assert float(result["batch_recall"]) == pytest.approx(1 / 9, rel=1e-5)


def test_weighted_metrics_take_sample_weights(rng):
    y, p, weight = rng.random((50, 4)) < 0.4, rng.random((50, 4)), rng.random(50)
    model = passthrough((4,), weighted_metrics=[fk.metrics.FBeta(average="macro")])
    logs = model.evaluate(p, y.astype(int), sample_weight=weight, verbose=0, return_dict=True)
    expected = fbeta_score(y, p > 0.5, beta=1, average="macro", sample_weight=weight)
    assert logs["fbeta"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("average", ["auto", "micro", "macro", "weighted"])
@pytest.mark.parametrize("beta", [0.3, 1, 3])
def test_perfect_predictions_score_exactly_one(average, beta):
    y = np.array([[1, 0, 0, 1], [0, 0, 0, 0], [1, 0, 1, 1]])
    assert float(fk.metrics.FBeta(beta, average, zero_division=1)(y, y)) == 1


@pytest.mark.parametrize("true_shape", [(4,), (4, 1)])
@pytest.mark.parametrize("predicted_shape", [(4,), (4, 1)])
def test_one_label_defaults_to_binary(true_shape, predicted_shape):
    y, p = np.reshape([1, 0, 0, 0], true_shape), np.reshape([0.9, 0.8, 0.5, 0.1], predicted_shape)
    assert float(fk.metrics.FBeta()(y, p)) == pytest.approx(2 / 3)


def test_a_head_is_decoded_by_gfm_at_the_same_beta_unless_a_decoder_is_given(rng):
    y, output = rng.random((30, 5)) < 0.4, head_output(rng, 30, 5, 3)
    by_gfm = fk.ops.gfm(output[:, :-1, 1:], output[:, -1, 0], beta=2).labels
    by_threshold = 1 - output[:, :-1, 0] > 0.7
    for decoder, labels in [(None, by_gfm), (fk.layers.ThresholdDecoder(0.7), by_threshold)]:
        score = fk.metrics.FBeta(2, decoder=decoder)(y, output)
        assert float(score) == pytest.approx(oracles.f_measure(y, labels, 2).mean(), abs=1e-6)


def test_callbacks_maximise_it_without_a_mode(rng, tmp_path):
    x = rng.normal(size=(200, 3)).astype("float32")
    y = (x > 0).astype(int)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.03), "bce", metrics=[fk.metrics.FBeta()])
    path = tmp_path / "best.keras"
    callbacks = [
        keras.callbacks.EarlyStopping("val_fbeta", patience=3, restore_best_weights=True),
        keras.callbacks.ModelCheckpoint(path, "val_fbeta", save_best_only=True),
    ]
    history = model.fit(x, y, epochs=200, validation_data=(x, y), callbacks=callbacks, verbose=0)
    scores = history.history["val_fbeta"]
    assert len(scores) < 200
    assert max(scores) > scores[0] + 0.2
    for best in (model, keras.saving.load_model(path)):
        assert best.evaluate(x, y, verbose=0)[1] == pytest.approx(max(scores))


@pytest.mark.parametrize("average", AVERAGES)
@pytest.mark.parametrize("bad", [0.7, -1, np.nan])
def test_values_other_than_0_and_1_raise_or_give_nan(average, bad):
    columns = 1 if average == "binary" else 2
    good = np.array([[0, 1], [0, 0], [1, 0]], "float32")[:, :columns]
    wrong = np.array([[bad, 1], [0, 0], [1, 0]], "float32")[:, :columns]
    of_predictions = "missing value" if np.isnan(bad) else "with a decoder"
    for pair, message in [((wrong, good), "multi-hot"), ((good, wrong), of_predictions)]:
        with pytest.raises(ValueError, match=message):
            fk.ops.fbeta_score(*pair, average=average)
        if not ON_TORCH:
            score = compiled(lambda y, h: fk.ops.fbeta_score(y, h, average=average))(*pair)
            assert np.isnan(score).all()


@pytest.mark.backend
@pytest.mark.parametrize("metric", [fk.metrics.FBeta, fk.metrics.BatchStatistics])
def test_invalid_values_raise_as_the_epoch_ends(metric, unoptimised_graphs):
    model = passthrough((2,), metrics=[metric()])
    y, p = np.ones((3, 2)), np.full((3, 2), 0.9)
    with pytest.raises(ValueError, match="from_logits=True"):
        model.evaluate(np.vstack([[-2, 3], p[1:]]), y, batch_size=1, verbose=0)
    with pytest.raises(ValueError, match="`ignore_label`"):
        model.evaluate(p, np.vstack([[-1, 1], y[1:]]), batch_size=1, verbose=0)
    assert model.evaluate(p, y, batch_size=1, verbose=0)[1] == 1
    if not ON_TORCH:
        # A model that has diverged is for callbacks to stop.
        assert np.isnan(model.evaluate(p * np.nan, y, batch_size=1, verbose=0)[1])


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        (((4,), (4,)), {"average": "samples"}, "only accuracy"),
        (((4, 2), (4, 3)), {}, "same rows and labels"),
        (((4, 2), (1, 2)), {}, "same rows and labels"),
        (((4, 2), (4, 2)), {"average": "binary"}, "scores one label"),
        (((4, 2), (4, 2)), {"average": "mean"}, "must be one of"),
        (((4, 2), (4, 2)), {"zero_division": 2}, "must be one of"),
        (((2, 2), (2, 2)), {"sample_weight": np.ones((2, 2))}, "one weight for each row"),
        (((2, 2), (2, 2)), {"sample_weight": [1, -1]}, "not negative"),
    ],
)
def test_bad_arguments(shapes, options, message):
    with pytest.raises(ValueError, match=message):
        fk.ops.fbeta_score(*map(np.zeros, shapes), **options)
