"""Choosing a rule for a trained model."""

import keras
import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import f1_score

import fmeasure_keras as fk
from fmeasure_keras.contest._request import Request
from fmeasure_keras.layers._running import decide

import oracles
from support import ON_TORCH, head_output


@pytest.mark.parametrize("average", ["samples", "micro", "macro", "binary"])
def test_a_real_gain_is_found_and_holds_on_new_rows(average, rng):
    logits = rng.normal(-2, 1.5, (4000, 1 if average == "binary" else 5))
    y, p = rng.random(logits.shape) < special.expit(logits), special.expit(logits - 1.5)
    decoder, report = fk.select_decoder(y[:1000], p[:1000], average=average)

    def score(y, labels):
        return f1_score(y, np.array(labels) > 0, average=average, zero_division=1)

    assert report.has_gain
    assert f"gain over 0.5 is +{100 * report.rules[report.selected].gain:.2f} points" in str(report)
    assert ("lfp" in report.rules) == (average == "samples")
    assert report.rules["half"].fbeta == pytest.approx(score(y[:1000], p[:1000] > 0.5))
    new = score(y[1000:], decoder(p[1000:])["labels"])
    assert new == pytest.approx(report.rules[report.selected].fbeta, abs=0.06)
    assert new > score(y[1000:], p[1000:] > 0.5) + 0.03


def test_a_fitted_rule_is_judged_out_of_fold(rng):
    y, p = rng.random((20, 4)) < 0.3, rng.random((20, 4)).astype("float32")
    fitted = fk.thresholds.fit_global(y, p, beta=0.5)
    score = fk.select_decoder(y, p, beta=0.5).report.rules["global"].fbeta
    assert score < oracles.f_measure(y, fitted(p)["labels"], 0.5).mean() - 0.01


def test_no_gain_is_said_plainly(rng):
    y = rng.random((100, 3)) < 0.4
    decoder, report = fk.select_decoder(y, 0.1 + 0.8 * y)
    assert (report.selected, report.has_gain, float(decoder.threshold)) == ("half", False, 0.5)
    assert "No gain" in str(report)


def test_the_interval_is_scipys_paired_bootstrap(rng):
    output = head_output(rng, 500, 4, 2)
    marginals = 1 - output[:, :-1, 0]
    y = rng.random((500, 4)) < marginals
    _, report = fk.select_decoder(y, output, beta=2)
    gfm = fk.layers.GFMDecoder(2)(output)["labels"]
    gains = oracles.f_measure(y, gfm, 2) - oracles.f_measure(y, marginals > 0.5, 2)
    expected = stats.bootstrap([gains], np.mean, method="percentile").confidence_interval
    np.testing.assert_allclose(
        report.rules["gfm"].gain_interval, expected, atol=0.05 * np.ptp(expected)
    )


@pytest.mark.parametrize("average", ["binary", "macro"])
def test_drawing_identical_rows_together_gives_the_same_interval(average, rng, monkeypatch):
    p = rng.random((3000, 1 if average == "binary" else 2)) ** 3
    y = rng.random(p.shape) < np.sqrt(p)
    together = fk.select_decoder(y, p, average=average).report.rules["global"].gain_interval
    monkeypatch.setattr("fmeasure_keras.contest._resampling._COPIES_THAT_PAY", np.inf)
    apart = fk.select_decoder(y, p, average=average).report.rules["global"].gain_interval
    assert together != apart
    np.testing.assert_allclose(together, apart, atol=0.1 * np.ptp(apart))


def test_too_few_positives_are_refused():
    with pytest.raises(ValueError, match="Hold out more rows"):
        fk.select_decoder(np.arange(50) < 2, np.linspace(0, 1, 50))


def shuffled_batches(x, y, size):
    if ON_TORCH:
        from torch.utils.data import DataLoader

        return DataLoader(list(zip(x, y, strict=True)), size, shuffle=True)
    import tensorflow as tf

    return tf.data.Dataset.from_tensor_slices((x, y)).shuffle(len(x)).batch(size)


@pytest.mark.parametrize("as_dataset", [False, True])
def test_the_callback_fits_the_weights_that_early_stopping_restores(as_dataset, rng, tmp_path):
    x = rng.normal(size=(400, 2)).astype("float32")
    y = (x[:, 0] + rng.normal(size=400) > 1.5).astype("float32")
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.SGD(0.5), "binary_crossentropy")
    held = shuffled_batches(x, y, 200) if as_dataset else (x, y)
    refit = fk.callbacks.RefitDecoder(held, label_names=["rare"])
    with pytest.raises(ValueError, match="no decoder yet"):
        _ = refit.predictor
    # This keeps the worst epoch, which is the first.
    worst = keras.callbacks.EarlyStopping("loss", mode="max", patience=9, restore_best_weights=True)
    model.fit(x, y, epochs=4, callbacks=[refit, worst], verbose=0)
    refit.predictor.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    expected, report = fk.select_decoder(y, model(x))
    assert (refit.report.selected, loaded.label_names) == (report.selected, ["rare"])
    assert report.selected != "half"
    assert float(loaded.decoder.threshold) == pytest.approx(float(expected.threshold))


@pytest.mark.parametrize(
    ("extra", "options", "message"),
    [
        ((), {"label_names": ["a", "b"]}, "one entry for each label"),
        ((), {"folds": 30}, "Hold out more rows"),
        ((np.ones(39),), {}, "one weight for each row"),
    ],
)
def test_refitting_fails_before_training(extra, options, message, rng):
    x, y = rng.normal(size=(40, 2)), np.arange(40) % 2
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, "sigmoid")])
    model.compile("adam", "binary_crossentropy")
    with pytest.raises(ValueError, match=message):
        model.fit(x, y, callbacks=[fk.callbacks.RefitDecoder((x, y, *extra), **options)], verbose=0)
    assert model.optimizer.iterations.numpy() == 0


def test_calibration_repairs_lfp_after_focal_loss(real_data):
    folder = real_data / "multilabel/enron"
    train, test = (fk.data.read_labels(folder / f"enron-{part}.arff") for part in ("train", "test"))
    order = np.random.default_rng(0).permutation(len(train.y))
    held, kept = order[:250], order[250:]
    model = keras.Sequential([keras.layers.Dense(128, "relu"), keras.layers.Dense(53, "sigmoid")])
    model.compile("adam", keras.losses.BinaryFocalCrossentropy(), steps_per_execution=28)
    model.fit(train.x[kept], train.y[kept], epochs=10, verbose=0)
    calibration = fk.thresholds.fit_calibration(train.y[held], model(train.x[held]))
    lfp, half = fk.layers.LFPDecoder(), fk.layers.ThresholdDecoder()
    calibrated, *others = (
        oracles.f_measure(test.y, decoder(model(test.x))["labels"], 1).mean()
        for decoder in (fk.layers.CalibratedDecoder(calibration, lfp), lfp, half)
    )
    assert calibrated > max(others) + 0.01


def test_a_ratio_of_nothing_is_shown_as_a_dash():
    y = np.zeros((100, 3))
    y[:50, 0] = y[0, 1] = 1
    scores = np.full_like(y, 0.01)
    scores[:50, 0] = 0.99
    report = fk.select_decoder(y, scores, average="micro").report
    rows = [line.split() for line in str(report).splitlines()]
    assert ["0", "50", "100.00", "100.00", "100.00"] in rows
    assert ["1", "1", "-", "0.00", "0.00"] in rows
    assert ["2", "0", "-", "-", "0.00"] in rows


@pytest.mark.parametrize("average", ["samples", "macro"])
def test_only_the_winner_becomes_a_layer(average, rng, monkeypatch):
    built, build = [], keras.Layer.__init__
    monkeypatch.setattr(keras.Layer, "__init__", lambda x, **kw: built.append(build(x, **kw)))
    p = rng.random((100, 3))
    decoder, _ = fk.select_decoder(rng.random(p.shape) < p, p, average=average)
    assert len(built) == len(decoder._flatten_layers())


@pytest.mark.parametrize("average", ["samples", "macro", "weighted"])
def test_each_fitted_rule_is_judged_as_its_layer_decides(average, rng):
    p = rng.dirichlet(np.ones(4), 300)
    y = (np.log(p) + rng.gumbel(size=p.shape)).argmax(axis=1)
    y = y if average == "weighted" else rng.random(p.shape) < p
    contest, rows = Request(average=average).read(y, p)
    for key, rule in contest.task.suitable_rules(rows, contest.objective).items():
        fitted = rule.fit(rows[:200], contest.objective)
        judged = fitted.counts(rows[200:]).predicted_size.toarray()
        np.testing.assert_array_equal(judged, decide(fitted.layer(), p[200:]), key)
