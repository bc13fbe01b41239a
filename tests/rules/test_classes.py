"""Selecting a rule for one class a row."""

import itertools

import keras
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special
from sklearn import metrics

import fmeasure_keras as fk
from fmeasure_keras.contest._request import Request
from fmeasure_keras.rules import _class_calibration
from fmeasure_keras.rules._class_rules import CLASS_RULES, _BiasSearch, expected_lines

from support import ON_TORCH, assert_close, serve_without_the_package, softmax_outputs, to_numpy

NAMES = np.array(["owl", "cat", "=dog", "hot dog"])


def classes_of(decoder, p):
    return to_numpy(decoder(p)["classes"])


def macro_f(y, classes):
    return metrics.f1_score(y, classes, average="macro")


@pytest.mark.parametrize(
    "average", [pytest.param("auto", marks=pytest.mark.smoke), "micro", "weighted"]
)
def test_the_report_equals_scikit_learn(average, rng):
    y, p = softmax_outputs(rng, 400)
    weights = rng.random(400)
    decoder, report = fk.select_decoder(y, p, beta=2, average=average, sample_weight=weights)
    expected = metrics.fbeta_score(
        y, p.argmax(axis=1), beta=2, average=report.average, sample_weight=weights
    )
    assert report.rules["argmax"].fbeta == pytest.approx(expected)
    assert (report.task, report.average) == ("classes", average.replace("auto", "macro"))
    assert list(report.rules) == ["argmax", "bias", "expected_cal", "expected_context"]
    assert "gain over argmax" in str(report)
    assert "0.5 " not in str(report).splitlines()[1]
    assert (to_numpy(decoder(p)["labels"]).sum(axis=1) == 1).all()


def test_confusions_and_class_scores_are_those_of_the_winner(rng, monkeypatch):
    y, p = softmax_outputs(rng, 400)
    monkeypatch.delitem(CLASS_RULES, "expected_cal")
    monkeypatch.delitem(CLASS_RULES, "expected_context")
    monkeypatch.setitem(CLASS_RULES, "bias", CLASS_RULES["argmax"])
    report = fk.select_decoder(NAMES[y], pd.DataFrame(p, columns=NAMES)).report
    columns = metrics.precision_recall_fscore_support(y, p.argmax(axis=1), average=None)
    scores = [(x.precision, x.recall, x.fbeta, x.support) for x in report.labels.values()]
    np.testing.assert_allclose(scores, np.transpose(columns))

    matrix = pd.DataFrame(metrics.confusion_matrix(y, p.argmax(axis=1)), NAMES, NAMES)
    mistakes = sorted(matrix.to_numpy()[~np.eye(4, dtype=bool)], reverse=True)
    assert [x.rows for x in report.confusions] == [x for x in mistakes[:10] if x]
    assert all(matrix.loc[x.true, x.predicted] == x.rows for x in report.confusions)
    assert f"{report.confusions[0].true}, taken for {report.confusions[0].predicted}" in str(report)


def test_every_form_of_input_gives_the_same_rule(rng):
    y, p = softmax_outputs(rng, 300)
    decoder, report = fk.select_decoder(y, p)
    assert report.selected != "argmax"
    frame = pd.DataFrame(p, columns=NAMES, index=[f"r{row}" for row in range(300)])
    names = pd.Series(NAMES[y], frame.index, "category")
    unknown = np.vstack([p, p[:9]])
    for truth, scores, options in [
        (np.eye(4)[y], p, {}),
        (y[:, None].tolist(), np.log(p) + 2, {"from_logits": True}),
        (names, frame.sample(frac=1, random_state=0), {}),
        (pd.get_dummies(names), frame, {}),
        (y + 1, pd.DataFrame(p, columns=[1, 2, 3, 4]), {}),
        (np.append(y, [255] * 9), unknown, {"ignore_label": 255}),
        (
            [*NAMES[y], *[np.nan] * 9],
            pd.DataFrame(unknown, columns=NAMES),
            {"ignore_label": np.nan},
        ),
        (np.append(y, [3] * 9), unknown, {"sample_weight": np.arange(309) < 300}),
    ]:
        other, other_report = fk.select_decoder(truth, scores, **options)
        assert (other_report.selected, other_report.rows) == (report.selected, 300)
        given = np.log(p) if options.get("from_logits") else p
        np.testing.assert_array_equal(classes_of(other, given), classes_of(decoder, p))


def test_groups_widen_the_interval(rng):
    y, p = (np.repeat(x, 8, axis=0) for x in softmax_outputs(rng, 100))
    reports = [fk.select_decoder(y, p, groups=np.arange(800) // size).report for size in (1, 8)]
    alone, grouped = (np.ptp(report.rules["expected_cal"].gain_interval) for report in reports)
    assert grouped > 1.5 * alone


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"average": "samples"}, "'micro', 'macro', 'weighted'"),
        ({"y_true": np.arange(40) % 4 + 1}, "from 0 to 3"),
        ({"y_true": np.tile([1, 1, 0, 0], (40, 1)), "task": "classes"}, "one-hot"),
        ({"y_prob": np.full((40, 4), 2.0)}, "from_logits"),
        ({"y_prob": np.full(40, 0.5), "task": "classes"}, "only 0 and 1"),
        ({"ignore_empty": True}, "is for masks"),
    ],
)
def test_misuse_is_explained(change, message):
    arguments = {"y_true": np.arange(40) % 4, "y_prob": np.full((40, 4), 0.25)}
    with pytest.raises(ValueError, match=message):
        fk.select_decoder(**arguments | change)


@pytest.mark.parametrize("average", ["macro", "weighted"])
@pytest.mark.parametrize("beta", [0.5, 2])
def test_the_lines_expect_as_much_as_a_direct_search(beta, average, rng):
    y, p = softmax_outputs(rng, 3000, k=3)
    contest, held_out = Request(beta=beta, average=average).read(y, p)

    def expected_f(classes):
        chosen = np.eye(3)[classes]
        each = (1 + beta**2) * (p * chosen).sum(0) / (beta**2 * p.sum(0) + chosen.sum(0))
        return np.average(each, weights=p.sum(0) if average == "weighted" else None)

    def loss(x):
        return -expected_f((p * np.exp([0, *x[:2]]) - [0, *x[2:]]).argmax(axis=1))

    best = -optimize.differential_evolution(loss, [(-3, 3)] * 4, seed=0, maxiter=40, tol=1e-5).fun
    ours = expected_f(classes_of(expected_lines(held_out, contest.objective).layer(), p))
    assert ours > best - 3e-4
    assert ours > expected_f(p.argmax(axis=1)) + 1e-3


@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_each_step_of_the_rival_is_the_best_bias(average, rng):
    y, p = softmax_outputs(rng, 30, k=3)
    y[:3], weights = range(3), rng.random(30)
    contest, held_out = Request(average=average).read(y, p, weights)
    search = _BiasSearch(held_out, contest.objective)

    def score(biases):
        classes = (np.log(p) + biases).argmax(axis=1)
        return metrics.f1_score(y, classes, average=average, sample_weight=weights)

    for own in itertools.islice(itertools.cycle(range(3)), 5):
        others = np.where(np.arange(3) == own, -np.inf, np.log(p) + search.biases).max(axis=1)
        gaps = others - np.log(p[:, own])
        tried = [np.where(np.arange(3) == own, x, search.biases) for x in gaps - 1e-4]
        search.improve(own)
        assert score(search.biases) == pytest.approx(max(map(score, tried)))


@pytest.mark.parametrize("k", [4, 150])
def test_calibration_undoes_a_temperature_and_shifts(k, rng):
    y, true = softmax_outputs(rng, 12_000, k)
    distorted = special.softmax(1.6 * np.log(true) + rng.normal(0, 0.7, k), axis=1)
    _, held_out = Request().read(y, distorted)
    calibration, corrected = _class_calibration.calibrate_classes(held_out)
    assert float(calibration.layer().sharpness.numpy()) == pytest.approx(1 / 1.6, rel=0.05)
    errors = [np.abs(x - true).sum(axis=1).mean() for x in (corrected.marginals, distorted)]
    assert errors[0] < errors[1] / 4


def test_context_learns_that_one_class_passes_for_another(rng):
    y, p = softmax_outputs(rng, 3000)
    p = p[:, [0, 2, 1, 3]]
    decoder, report = fk.select_decoder(y[:1500], p[:1500], trust_scores=True)
    assert report.selected == "expected_context"
    plain = CLASS_RULES["expected_cal"].fit(*to_fit_on(y[:1500], p[:1500])).layer()
    ours, theirs = (macro_f(y[1500:], classes_of(x, p[1500:])) for x in (decoder, plain))
    assert ours > theirs + 0.05


def to_fit_on(y, p):
    contest, held_out = Request().read(y, p)
    return held_out, contest.objective


def test_a_class_that_no_row_has_is_not_predicted(rng):
    y, p = softmax_outputs(rng, 2000)
    p = np.column_stack([rng.random(2000) * 1e-3, p * (1 - 1e-3)])
    for rule in CLASS_RULES.values():
        assert classes_of(rule.fit(*to_fit_on(y[:500] + 1, p[:500])).layer(), p).min() == 1


def test_a_thousand_classes(rng):
    y, p = softmax_outputs(rng, 1500, k=1000, sharpness=2)
    decoder, report = fk.select_decoder(y, p, folds=2, verbose=False)
    assert report.rules["argmax"].fbeta == pytest.approx(macro_f(y, p.argmax(axis=1)))
    assert sum(np.size(weight) for weight in decoder.get_weights()) < 140 * 1000
    assert (to_numpy(decoder(p)["labels"]).sum(axis=1) == 1).all()


@pytest.mark.parametrize("from_logits", [False, pytest.param(True, marks=pytest.mark.backend)])
def test_a_model_with_integer_targets_is_fitted_saved_and_served(from_logits, rng, tmp_path):
    y, p = softmax_outputs(rng, 1200)
    x = np.log(p)
    output = keras.layers.Dense(4, None if from_logits else "softmax")
    model = keras.Sequential([keras.Input((4,)), output])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits)
    metric = fk.metrics.FBeta(from_logits=from_logits)
    model.compile(keras.optimizers.Adam(0.03), loss, metrics=[metric])
    held = (x[600:], y[600:])
    refit = fk.callbacks.RefitDecoder(held, from_logits=from_logits, label_names=NAMES.tolist())
    history = model.fit(
        x[:600], y[:600], epochs=3, validation_data=held, callbacks=[refit], verbose=0
    )
    plain = macro_f(held[1], model.predict(held[0], verbose=0).argmax(axis=1))
    assert history.history["val_fbeta"][-1] == pytest.approx(plain, abs=1e-5)
    assert refit.report.rules["argmax"].fbeta == pytest.approx(plain)

    outputs = refit.predictor.predict(x, verbose=0)
    assert macro_f(held[1], outputs["classes"][600:]) > plain
    refit.predictor.save("classes.keras")
    assert_close(keras.saving.load_model("classes.keras").predict(x, verbose=0), outputs)
    model.save("model.keras")
    assert keras.saving.load_model("model.keras").evaluate(*held, verbose=0)[1] == pytest.approx(
        plain
    )
    if not ON_TORCH:
        fk.export_saved_model(refit.predictor, "saved")
        served = serve_without_the_package("saved", x, tmp_path)
        np.testing.assert_array_equal(served["classes"], outputs["classes"])
        assert served["label_names"].tolist() == NAMES.tolist()


def test_real_models_gain_over_argmax(real_data):
    gains = []
    for name in ("fnc1", "hpc", "pathmnist"):
        with np.load(real_data / "classes" / name / "scores.npz") as data:
            decoder, _ = fk.select_decoder(data["y_held"], data["p_held"])
            y, p = data["y_test"], data["p_test"]
        gains.append(macro_f(y, classes_of(decoder, p)) - macro_f(y, p.argmax(axis=1)))
    assert min(gains) > 0.02


def test_integer_targets_are_places_whatever_the_labels_are_called(rng):
    y, p = softmax_outputs(rng, 200)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Identity()])
    refit = fk.callbacks.RefitDecoder((p, y), label_names=["0", "3", "1", "2"])
    refit.set_model(model)
    assert refit.report.rules["argmax"].fbeta == pytest.approx(macro_f(y, p.argmax(axis=1)))
    headed = pd.DataFrame(p, columns=range(4))[[0, 3, 1, 2]]
    assert float(fk.ops.fbeta_score(y, headed)) == pytest.approx(macro_f(y, p.argmax(axis=1)))


def test_balanced_classes_leave_argmax_only_for_a_clear_gain():
    passed_over = 0
    for seed in range(4):
        rng = np.random.default_rng(seed)
        p = rng.dirichlet(np.full(4, 0.4), 300)
        y = rng.multinomial(1, p).argmax(axis=1)
        report = fk.select_decoder(y, p).report
        assert report.selected == "argmax"
        passed_over += any(rule.gain > 0 for rule in report.rules.values())
    assert passed_over
    skewed = p * [8, 1, 1, 1]
    assert fk.select_decoder(y, skewed / skewed.sum(axis=1, keepdims=True)).report.has_gain


def test_a_class_of_one_row_is_not_guessed_at(rng):
    y, p = softmax_outputs(rng, 2000)
    p = np.column_stack([p, rng.random(2000) * 1e-3])
    y[0] = 4
    decoder = CLASS_RULES["expected_cal"].fit(*to_fit_on(y, p)).layer()
    assert set(classes_of(decoder, p)) == {0, 1, 2, 3}
