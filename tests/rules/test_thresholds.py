"""The threshold rules, against brute force."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special
from sklearn.linear_model import RidgeCV
from sklearn.metrics import fbeta_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fmeasure_keras as fk
from fmeasure_keras.held_out._reading import read_held_out
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.rules import _scan, _thresholds

import oracles
from support import head_output, to_numpy

LABEL_RULES = [fk.thresholds.fit_average, fk.thresholds.fit_global, fk.thresholds.fit_stacked]
NEXT_TO_HALF = float(np.nextafter(np.float32(0.5), 1))
PROBABILITIES = st.floats(0, 1, width=32, allow_subnormal=False) | st.sampled_from(
    [0, 0.25, 0.5, NEXT_TO_HALF, 1]
)


def best_single_threshold_score(y, p, beta):
    return max(oracles.f_measure(y, p > cut, beta).mean() for cut in [-1, *p.ravel()])


@given(arrays(bool, (6, 4)), arrays("float32", (6, 4), elements=PROBABILITIES), st.floats(0.2, 5))
def test_no_threshold_beats_the_global_one(y, p, beta):
    labels = fk.thresholds.fit_global(y, p, beta=beta)(p)["labels"]
    achieved = oracles.f_measure(y, labels, beta).mean()
    assert achieved == pytest.approx(best_single_threshold_score(y, p, beta), abs=1e-9)


@given(arrays(bool, (1, 5)), arrays("float32", (1, 5), elements=PROBABILITIES), st.floats(0.2, 5))
def test_the_average_of_one_row_is_optimal_for_it(y, p, beta):
    labels = fk.thresholds.fit_average(y, p, beta=beta)(p)["labels"]
    achieved = oracles.f_measure(y, labels, beta).mean()
    assert achieved == pytest.approx(best_single_threshold_score(y, p, beta), abs=1e-9)


@pytest.mark.parametrize("average", ["micro", "macro", "binary"])
@given(arrays(bool, (6, 3)), arrays("float32", (6, 3), elements=PROBABILITIES), st.floats(0.2, 5))
def test_the_global_threshold_is_exact_for_each_average(average, y, p, beta):
    y, p = (y[:, 0], p[:, 0]) if average == "binary" else (y, p)

    def score(labels):
        return fbeta_score(y, labels, beta=beta, average=average, zero_division=0)

    labels = fk.thresholds.fit_global(y, p, beta=beta, average=average)(p)["labels"]
    best = max(score(p > cut) for cut in [-1, *np.unique(p)])
    assert score(to_numpy(labels).reshape(y.shape) > 0) == pytest.approx(best, abs=1e-9)


@given(arrays(bool, (6, 3)), arrays("float32", (6, 3), elements=PROBABILITIES), st.floats(0.2, 5))
def test_thresholds_without_shrinkage_are_exact_for_each_label(y, p, beta):
    labels = np.array(fk.thresholds.fit_per_label(y, p, beta=beta, shrinkage=0)(p)["labels"])
    best = [best_single_threshold_score(y.T[[i]], p.T[[i]], beta) for i in range(3)]
    np.testing.assert_allclose(oracles.f_measure(y.T, labels.T, beta), best, atol=1e-9)


def test_shrinkage_helps_rare_labels(rng):
    p = (rng.random((5100, 100)) ** 30).astype("float32")
    y = rng.random(p.shape) < p / 2

    def macro_f(shrinkage):
        labels = fk.thresholds.fit_per_label(y[:100], p[:100], shrinkage=shrinkage)(p[100:])
        return oracles.f_measure(y[100:].T, np.array(labels["labels"]).T, 1).mean()

    assert macro_f(10) > macro_f(0) + 0.05


def test_calibration_undoes_a_distortion(rng):
    logits = rng.normal(-1, 2, (5000, 4))
    p, distorted = special.expit(logits), special.expit(logits / 3 + [0, 0.3, -0.3, 0.6])
    calibration = fk.thresholds.fit_calibration(rng.random(p.shape) < p, distorted)
    assert (
        np.abs(to_numpy(calibration(distorted)) - p).mean()
        < 0.015
        < 0.15
        < np.abs(distorted - p).mean()
    )


def test_the_average_takes_midpoints_with_empty_and_full_sets():
    decoder = fk.thresholds.fit_average([[1, 0], [0, 0], [1, 1]], [[0.8, 0.2]] * 3)
    assert decoder.threshold.numpy() == pytest.approx(np.mean([0.5, 0.9, 0.1]))


def test_stacking_equals_a_scikit_learn_pipeline(rng):
    p = (rng.random((600, 6)) ** 2).astype("float32")
    y = rng.random(p.shape) < p
    targets = []
    for labels, row in zip(y[:300], p[:300], strict=True):
        edges = np.array([1, *sorted(row, reverse=True), 0])
        middles = (edges[:-1] + edges[1:]) / 2
        scores = oracles.f_measure(labels, row > middles[:, None], 2)
        targets.append(middles[np.argmax(scores.round(12))])
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 5, 17)))
    expected = p[300:] > ridge.fit(p[:300].astype(float), targets).predict(p[300:])[:, None]
    decoder = fk.thresholds.fit_stacked(y[:300], p[:300], beta=2)
    np.testing.assert_array_equal(decoder(p[300:])["labels"], expected)


@pytest.mark.parametrize("fit", LABEL_RULES)
class TestEveryRule:
    def test_takes_the_output_of_a_head(self, fit, rng):
        y, output = rng.random((40, 4)) < 0.4, head_output(rng, 40, 4, 2)
        marginals = output[:, :-1, 1:].sum(-1)
        from_head, from_marginals = fit(y, output)(output), fit(y, marginals)(marginals)
        np.testing.assert_array_equal(from_head["labels"], from_marginals["labels"])

    def test_separates_what_is_separable_beside_dead_labels(self, fit, rng):
        y = np.hstack([rng.random((40, 3)) < 0.5, np.zeros((40, 2))])
        p = np.hstack([0.05 + 0.9 * y[:, :3], np.zeros((40, 1)), rng.random((40, 1)) * 1e-37])
        np.testing.assert_array_equal(fit(y, p)(p)["labels"], y)

    @pytest.mark.parametrize(
        ("y", "p", "message"),
        [
            ([[1, 0]] * 2, [[2.0, -1]] * 2, "apply a sigmoid"),
            ([[1, 0]] * 2, [[np.nan, 0]] * 2, "missing value"),
            ([[1, -1]] * 2, [[0.5, 0.5]] * 2, "only 0 and 1"),
            ([[1, 0, 0]] * 2, [[0.5, 0.5]] * 2, "rows and labels"),
            (1, 0.5, r"\(batch, labels\)"),
            (np.zeros((0, 2)), np.zeros((0, 2)), "not empty"),
        ],
    )
    def test_refuses_bad_input(self, fit, y, p, message):
        with pytest.raises(ValueError, match=message):
            fit(y, p)


@pytest.mark.parametrize("average", ["samples", "micro", "macro"])
def test_skipping_unlikely_entries_changes_no_threshold(average, rng, monkeypatch):
    p = special.expit(rng.normal(-6, 3, (2000, 40))).astype("float32").round(3)
    y = np.where(rng.random(p.shape) < 0.1, -1, rng.random(p.shape) < p)
    weights = rng.random(len(y))
    options = {"average": average, "beta": 2, "ignore_label": -1, "sample_weight": weights}
    held_out = read_held_out(y, p, ignore_label=-1, sample_weight=weights)
    assert np.mean(p > _scan._floor_under_best_cut(held_out, Objective(2, average))) < 0.3
    quick = fk.thresholds.fit_global(y, p, **options).threshold.numpy()
    monkeypatch.setattr(_scan, "_floor_under_best_cut", lambda *_: -1.0)
    assert quick == fk.thresholds.fit_global(y, p, **options).threshold.numpy()


@pytest.mark.parametrize("noise", [0.1, 3, 100])
def test_the_weighted_ridge_is_scikit_learns(noise, rng):
    x, weights = rng.normal(size=(80, 20)), rng.uniform(0.1, 3, 80)
    y = x @ rng.normal(size=20) + rng.normal(0, noise, 80)
    expected = RidgeCV(np.logspace(-3, 5, 17)).fit(x, y, sample_weight=weights).coef_
    centred = (z - np.average(z, axis=0, weights=weights) for z in (x, y))
    np.testing.assert_allclose(_thresholds._ridge(*centred, weights), expected, atol=1e-8)
