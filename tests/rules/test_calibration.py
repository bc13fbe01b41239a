"""Calibration, alone and in context, and the thresholds that rest on it."""

import numpy as np
import pytest
from scipy import optimize, special
from sklearn.metrics import f1_score, fbeta_score, log_loss

import fmeasure_keras as fk
from fmeasure_keras.held_out._reading import read_held_out
from fmeasure_keras.layers._calibration import ContextCalibration
from fmeasure_keras.rules import _calibrating

from support import to_numpy


@pytest.mark.parametrize("sharpness", [0.3, 30])
def test_calibration_is_the_optimum_of_its_penalised_likelihood(sharpness, rng):
    logits = rng.normal(-1, 2, (200, 3))
    y, p = rng.random(logits.shape) < special.expit(logits), special.expit(sharpness * logits)
    clipped = np.clip(p.astype("float32"), np.float32(1e-7), np.float32(1 - 1e-7)).astype(float)
    features = np.dstack([np.log(clipped), -np.log1p(-clipped), np.ones_like(p)])
    spreads = np.array([[5, 5, 5], *[[0.1, 0.1, 0.7]] * 3])

    def coefficients(standardised):
        shared, *own = standardised.reshape(4, 3) * spreads
        return shared + own

    def loss(standardised):
        z = np.sum(features * coefficients(standardised), axis=-1)
        return np.sum(np.logaddexp(0, z) - y * z) + standardised @ standardised / 2

    expected = coefficients(optimize.minimize(loss, np.zeros(12)).x)
    fitted = np.transpose(fk.thresholds.fit_calibration(y, p).get_weights())
    np.testing.assert_allclose(fitted, expected, atol=2e-3)


@pytest.mark.smoke
@pytest.mark.backend
def test_context_follows_its_formula(rng):
    q = rng.random((6, 4))
    slopes, directions = rng.normal(0, 0.3, 10), rng.normal(size=(4, 2))
    loadings, shifts = rng.normal(size=(2, 4)), rng.normal(size=4)
    unchanged = fk.layers.Calibration(np.ones(4), np.ones(4), np.zeros(4))
    layer = ContextCalibration(unchanged, slopes, directions, loadings, shifts)
    own = np.array([np.ones_like(q), np.sqrt(q), q])
    company = np.array([np.ones_like(q), *np.log(0.05 + own[1:] @ (1 - np.eye(4)))])
    shared = slopes[0] * special.logit(q) + np.einsum(
        "ab,anm,bnm->nm", slopes[1:].reshape(3, 3), own, company
    )
    expected = special.expit(shared + np.sqrt(q) @ directions @ loadings + shifts)
    np.testing.assert_allclose(layer(q), expected, atol=1e-5)
    with pytest.raises(ValueError, match=r"`directions` must have shape \(4, 2\)"):
        ContextCalibration(unchanged, slopes, directions[:3], loadings, shifts)


@pytest.mark.parametrize("num_pairs", [2, 50])
@pytest.mark.parametrize("are_linked", [True, False])
def test_context_finds_links_and_invents_none(are_linked, num_pairs, rng):
    y = rng.random((2000, 2 * num_pairs)) < 0.2
    if are_linked:
        y[:, num_pairs:] = y[:, :num_pairs]
    p = special.expit(special.logit(0.2) + rng.normal(2 * y - 1.0, np.sqrt(2)))
    alone, in_context = (
        log_loss(y[1000:].ravel(), to_numpy(calibration(p[1000:])).ravel())
        for calibration in (
            fk.thresholds.fit_calibration(y[:1000], p[:1000], context=c) for c in (0, 1)
        )
    )
    assert in_context < alone * (0.93 if are_linked else 1.005)


@pytest.mark.parametrize("average", ["micro", "macro"])
@pytest.mark.parametrize("beta", [0.5, 2])
def test_no_cut_has_a_higher_expected_f(average, beta, rng):
    p, weights = rng.random((20, 3)) ** [1, 2, 3], rng.random(20)
    decoder = fk.thresholds.fit_expected_f(p, beta=beta, average=average, sample_weight=weights)
    labels = to_numpy(decoder(p)["labels"])
    for part in [...] if average == "micro" else [np.s_[:, column] for column in range(3)]:
        # Each entry is a positive by the weight p, and a negative by the rest.
        shares = np.ravel([(x * weights[:, None])[part] for x in (p, 1 - p)])
        truth = np.repeat([1, 0], p[part].size)
        ours, *others = (
            fbeta_score(truth, np.ravel([x[part]] * 2), beta=beta, sample_weight=shares)
            for x in [labels, *(p >= cut for cut in p[part].ravel())]
        )
        assert ours == pytest.approx(max(others))


def test_a_label_that_is_unlikely_to_occur_is_predicted_only_if_nothing_scores_0():
    p = np.full((20, 1), 0.001)
    for zero_division in (0, 1):
        labels = fk.thresholds.fit_expected_f(p, zero_division=zero_division)(p)["labels"]
        assert to_numpy(labels).any() == (zero_division == 0)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("zero_division", [0, 1])
def test_thresholds_for_each_label_never_lose_to_half(seed, zero_division):
    rng = np.random.default_rng(seed)
    p = rng.random((30, 12)) * np.r_[1, 1, 1, np.full(9, 0.45)]
    y = rng.random(p.shape) < p * np.r_[1, 1, 0.5, np.zeros(9)]
    labels = fk.thresholds.fit_per_label(y, p, zero_division=zero_division)(p)["labels"]
    ours, at_half = (
        f1_score(y, x, average="macro", zero_division=zero_division)
        for x in (to_numpy(labels), p > 0.5)
    )
    assert ours >= at_half - 1e-12


def test_the_gain_over_one_threshold_is_reported(real_data):
    data = np.load(real_data / "scores/bibtex/scores.npz")
    decoder, report = fk.select_decoder(data["y_held"], data["p_held"], average="micro")
    best = report.rules[report.selected]
    assert best.gain_over_threshold == pytest.approx(best.fbeta - report.rules["global"].fbeta)
    assert "129 rarer ones" in str(report)
    single = fk.thresholds.fit_global(data["y_held"], data["p_held"], average="micro")
    ours, theirs = (
        f1_score(data["y_test"], to_numpy(rule(data["p_test"])["labels"]), average="micro")
        for rule in (decoder, single)
    )
    low, high = best.gain_over_threshold_interval
    assert 0 < low < ours - theirs < high


@pytest.mark.parametrize("sharpness", [0.4, 1, 4])
def test_a_sample_of_a_large_problem_calibrates_as_well_as_all_of_it(sharpness, rng, monkeypatch):
    seen = rng.normal(np.linspace(-7, -3, 30), 1.5, (24_000, 30))
    truth = special.expit(seen + 0.5 * seen[:, -1:] + 1.5)
    y, p = rng.random(truth.shape) < truth, special.expit(sharpness * (seen + 3))
    weights = rng.uniform(0.5, 2, 12_000)

    def regret(context):
        options = {"context": context, "sample_weight": weights}
        q = to_numpy(fk.thresholds.fit_calibration(y[:12_000], p[:12_000], **options)(p[12_000:]))
        return np.mean(special.rel_entr(truth[12_000:], q) - truth[12_000:] + q)

    whole = regret(False), regret(True)
    monkeypatch.setattr(_calibrating, "_MOST_ENTRIES_READ_WHOLE", 10**5)
    entries = _calibrating.sampled_entries(read_held_out(y[:12_000], p[:12_000]))
    assert len(entries.rows) < y[:12_000].size / 3
    assert regret(False) < 1.05 * whole[0]
    # Context closes most of the gap to the truth, and the sample closes nearly as much.
    assert whole[1] < whole[0] / 3
    assert regret(True) - whole[1] < 0.05 * whole[0]


def test_a_sample_keeps_enough_of_the_few_entries_that_are_known(rng, monkeypatch):
    p = special.expit(rng.normal(-4, 1.5, (6000, 20)))
    y = np.where(rng.random(p.shape) < 0.02, rng.random(p.shape) < np.sqrt(p), -1)
    whole = fk.thresholds.fit_calibration(y, p, ignore_label=-1)(p)
    monkeypatch.setattr(_calibrating, "_MOST_ENTRIES_READ_WHOLE", 10**5)
    sampled = fk.thresholds.fit_calibration(y, p, ignore_label=-1)(p)
    np.testing.assert_allclose(to_numpy(sampled), to_numpy(whole), atol=1e-3)


def test_rules_are_fitted_on_what_the_layer_in_context_gives(rng):
    p = rng.random((300, 5)).astype("float32") ** 2
    fitted, corrected = _calibrating.calibrate_in_context(read_held_out(rng.random(p.shape) < p, p))
    np.testing.assert_allclose(corrected.marginals, to_numpy(fitted.layer()(p)), atol=1e-5)
