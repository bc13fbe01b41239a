"""Unknown entries, weights, groups, soft targets and `zero_division`."""

import keras
import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special
from sklearn import metrics

import fmeasure_keras as fk
from fmeasure_keras.layers._heads import IndependentJoint
from fmeasure_keras.rules._label_rules import LABEL_RULES

import oracles
from support import ON_TORCH, assert_close, compiled, head_output, to_numpy


def scikit_learn_on_the_kept(y, labels, average, weights=None, **options):
    """Score entries of `y` that are 0 or 1, with no F for a row or label that has none."""
    kept = np.isin(y, (0, 1))
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    entry_weights = np.broadcast_to(weights[:, None], y.shape)
    options = {"beta": 1, "zero_division": 1} | options

    def score(part):
        chosen = kept[part] & (entry_weights[part] > 0)
        arguments = y[part][chosen] == 1, np.asarray(labels)[part][chosen] > 0
        return metrics.fbeta_score(*arguments, sample_weight=entry_weights[part][chosen], **options)

    if average == "micro":
        return score(...)
    if average == "samples":
        rows = np.flatnonzero(kept.any(axis=1) & (weights > 0))
        return np.average([score(row) for row in rows], weights=weights[rows])
    columns = np.flatnonzero(kept[weights > 0].any(axis=0))
    support = (weights @ (y == 1))[columns] if average == "weighted" else None
    return np.average([score(np.s_[:, column]) for column in columns], weights=support)


@pytest.fixture
def partly_known(rng):
    """There is an unknown row, an unknown label, an absent label and a row of no weight."""
    p = (rng.random((60, 5)) ** 2).astype("float32")
    y = np.where(rng.random(p.shape) < 0.25, -1, rng.random(p.shape) < p * [1, 1, 1, 0, 1])
    y[0] = y[:, 4] = -1
    p[:, 3] /= 10
    return y, p, np.r_[1, 0, rng.random(58) * 5]


@pytest.mark.backend
@pytest.mark.parametrize("average", ["samples", "micro", "macro", "weighted"])
@pytest.mark.parametrize(("mark", "zero_division"), [(-1, 1), (np.nan, 0)])
def test_f_equals_scikit_learn_on_the_kept_entries(average, mark, zero_division, partly_known):
    y, p, weights = partly_known
    options = {"beta": 2, "average": average, "zero_division": zero_division}
    expected = scikit_learn_on_the_kept(y, p > 0.5, weights=weights, **options)
    y = np.where(y < 0, mark, y)
    score = fk.ops.fbeta_score(y, p > 0.5, sample_weight=weights, ignore_label=mark, **options)
    assert_close(score, expected)
    metric = fk.metrics.FBeta(ignore_label=mark, **options)
    for rows in np.split(np.arange(60), 3):
        metric.update_state(y[rows], p[rows], weights[rows])
    assert_close(metric.result(), expected)


@pytest.mark.parametrize("average", ["samples", "micro", "macro"])
@pytest.mark.parametrize("zero_division", [0, 1])
def test_the_report_equals_scikit_learn_on_the_kept_entries(average, zero_division, partly_known):
    y, p, weights = partly_known
    options = {"average": average, "zero_division": zero_division}
    _, report = fk.select_decoder(y, p, ignore_label=-1, sample_weight=weights, **options)
    expected = scikit_learn_on_the_kept(y, p > 0.5, weights=weights, **options)
    assert report.rules["half"].fbeta == pytest.approx(expected)
    assert list(report.labels) == ["0", "1", "2", "3"]
    says_so = "no positives score 100 by never being predicted: '3'" in " ".join(report.notes)
    assert says_so == (average == "macro" and zero_division == 1)


def test_each_labels_scores_equal_scikit_learn(partly_known, monkeypatch):
    y, p, weights = partly_known
    for key in LABEL_RULES:
        monkeypatch.setitem(LABEL_RULES, key, LABEL_RULES["half"])
    _, report = fk.select_decoder(y, p, beta=2, ignore_label=-1, sample_weight=weights)
    for column, label in enumerate(report.labels.values()):
        kept = (y[:, column] >= 0) & (weights > 0)
        expected = metrics.precision_recall_fscore_support(
            y[kept, column],
            p[kept, column] > 0.5,
            beta=2,
            average="binary",
            sample_weight=weights[kept],
            zero_division=0,
        )
        assert (label.precision, label.recall, label.fbeta) == pytest.approx(expected[:3])
        assert label.support == y[kept, column].sum()


@pytest.mark.parametrize("average", ["samples", "micro", "macro"])
@given(
    arrays(int, (5, 3), elements=st.integers(-1, 1)).filter(lambda y: y.max() >= 0),
    arrays("float32", (5, 3), elements=st.sampled_from([0, 0.25, 0.5, 513 / 1024, 514 / 1024, 1])),
    arrays(float, 5, elements=st.sampled_from([0.125, 1, 6])),
    st.sampled_from([0, 1]),
)
def test_the_threshold_is_exact_for_any_truth(average, y, p, weights, zero_division):
    options = {"average": average, "zero_division": zero_division, "beta": 2}
    options |= {"ignore_label": -1, "sample_weight": weights}
    labels = fk.thresholds.fit_global(y, p, **options)(p)["labels"]
    best = max(float(fk.ops.fbeta_score(y, p > cut, **options)) for cut in [-1, *np.unique(p)])
    assert float(fk.ops.fbeta_score(y, labels, **options)) == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("name", ["fit_global", "fit_average", "fit_per_label", "fit_calibration"])
def test_weights_equal_repeats_and_unknown_scores_change_nothing(name, partly_known, rng):
    fit, (y, p, _) = getattr(fk.thresholds, name), partly_known
    y, p = y[y.max(axis=1) >= 0][:40], p[y.max(axis=1) >= 0][:40]
    repeats = np.tile([0, 1, 3, 0], 10)
    # Weights count relative to their mean over the rows that have any, which is 2 here.
    weighted = fit(
        *(np.repeat(x, 2, 0) for x in (y, p)),
        ignore_label=-1,
        sample_weight=np.repeat(repeats, 2) * 7,
    )
    changed = np.where(y < 0, rng.random(p.shape), p)
    repeated = fit(*(np.repeat(x, repeats, 0) for x in (y, changed)), ignore_label=-1)
    for ours, expected in zip(weighted.get_weights(), repeated.get_weights(), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-4)


@pytest.mark.parametrize("average", ["samples", "macro"])
def test_repeating_rows_within_groups_leaves_the_intervals(average, rng):
    p = rng.random((100, 3)) ** 2
    y = rng.random(p.shape) < np.sqrt(p)
    rows = np.tile(np.arange(100), 10)
    once, grouped, loose = (
        fk.select_decoder(y[index], p[index], average=average, groups=groups).report.rules["global"]
        for index, groups in ((rows[:100], None), (rows, rows.astype(str)), (rows, np.arange(1000)))
    )
    assert grouped.fbeta == pytest.approx(once.fbeta)
    assert grouped.gain_interval == pytest.approx(once.gain_interval)
    assert np.ptp(loose.gain_interval) < 0.5 * np.ptp(once.gain_interval)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [1, 2]}, "one id for each"),
        ({"groups": np.r_[np.arange(39), np.nan]}, "row 39 has none"),
        ({"groups": np.arange(40) % 3}, "5 or more groups"),
        ({"sample_weight": -np.ones(40)}, "not negative"),
        ({"sample_weight": np.zeros(40)}, "No row has"),
        ({"ignore_label": 0}, r"outside \[0, 1\]"),
        ({"zero_division": 0.5}, "one of"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fk.select_decoder(np.arange(40) % 2, np.linspace(0, 1, 40), **options)


@pytest.mark.backend
def test_without_credit_for_nothing_the_exact_decoders_predict_something(rng):
    p = (rng.random((30, 5)) ** 2 / 2).astype("float32")
    distribution = oracles.independent(p)
    joint, p_empty = oracles.joint_of(distribution)
    sets = oracles.all_sets(5)
    scores = oracles.f_measure(sets[:, None], sets, 1) * sets.any(axis=1)
    best = (distribution @ scores).max(axis=1)
    assert not to_numpy(fk.ops.lfp(p).labels).any(axis=1).all()
    head = IndependentJoint(5)(p)
    for labels, expected_f in (
        fk.ops.lfp(p, zero_division=0),
        fk.ops.gfm(joint, p_empty, zero_division=0),
        map(fk.layers.LFPDecoder(zero_division=0)(p).get, ("labels", "expected_f")),
        map(fk.layers.GFMDecoder(zero_division=0)(head).get, ("labels", "expected_f")),
    ):
        assert to_numpy(labels).any(axis=1).all()
        np.testing.assert_allclose(expected_f, best, atol=2e-6)
    y = rng.random(p.shape) < p
    assert_close(
        fk.metrics.FBeta(zero_division=0)(y, head), fk.ops.fbeta_score(y, labels, zero_division=0)
    )


def test_zero_division_shapes_the_selected_rule(rng):
    p = rng.random((300, 3)) / 5
    y = rng.random(p.shape) < p
    for zero_division in (0, 1):
        decoder, _ = fk.select_decoder(y, p, zero_division=zero_division)
        assert (to_numpy(decoder(p)["labels"]).any(axis=1).mean() > 0.5) == (zero_division == 0)


def test_a_gfm_head_says_that_it_cannot_train_on_unknown_labels(rng):
    y = np.array([[1, -1], [0, 1]])
    with pytest.raises(ValueError, match="cannot train on unknown"):
        fk.losses.GFMOrdinalLoss()(y, head_output(rng, 2, 2, 2))
    if ON_TORCH:
        return
    with pytest.raises(ValueError, match="cannot train on unknown"):
        fk.train_taggers(np.ones((2, 3)), y, validation_data=(np.ones((2, 3)), y))


@pytest.mark.backend
@pytest.mark.parametrize("shape", [(48,), (12, 4)])
@pytest.mark.parametrize("mark", [-1, np.nan])
def test_the_adaptive_loss_is_that_of_the_kept_entries(shape, mark, rng):
    p = rng.random(shape).astype("float32")
    y = np.where(rng.random(shape) < 0.3, mark, rng.random(shape) < p**2).astype("float32")
    y[0] = mark
    kept = np.isin(y, (0, 1))
    loss = compiled(fk.losses.AdaptiveBetaBCE(ignore_label=mark).__call__)
    assert_close(loss(y, p), fk.losses.AdaptiveBetaBCE()(y[kept], p[kept]))
    statistics = fk.metrics.BatchStatistics(ignore_label=mark)(y, p)
    assert_close(statistics, fk.metrics.BatchStatistics()(y[kept], p[kept]))


@pytest.mark.backend
def test_a_soft_target_is_a_positive_and_a_negative_by_weight(rng):
    logits, soft = rng.normal(size=40).astype("float32"), rng.beta(0.4, 1, 40).astype("float32")
    loss = fk.losses.AdaptiveBetaBCE(from_logits=True, reduction="sum")
    hard = loss(np.repeat([1, 0], 40), np.tile(logits, 2), sample_weight=np.r_[soft, 1 - soft])
    assert_close(loss(soft, logits), hard)
    assert_close(fk.losses.AdaptiveBetaBCE(reduction="sum")(soft, special.expit(logits)), hard)


def test_training_on_mixed_up_and_unknown_targets(rng, tmp_path):
    x = rng.normal(size=(128, 3)).astype("float32")
    y = np.where(rng.random(x.shape) < 0.2, np.nan, 0.1 + 0.8 * (x > 0.5))
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3, "sigmoid")])
    loss = fk.losses.AdaptiveBetaBCE(ignore_label=np.nan)
    statistics = fk.metrics.BatchStatistics(ignore_label=np.nan)
    model.compile(keras.optimizers.Adam(0.1), loss, metrics=[statistics])
    model.fit(x, y, epochs=8, callbacks=[fk.callbacks.BatchPrecisionRecall()], verbose=0)
    assert np.mean((to_numpy(model(x)) > 0.5) == (x > 0.5)) > 0.85
    model.save(tmp_path / "model.keras")
    assert np.isnan(keras.saving.load_model(tmp_path / "model.keras").loss.ignore_label)


def test_macro_intervals_hold_their_gain_when_most_labels_are_rare(rng):
    p = rng.random((200, 150)) ** 100
    _, report = fk.select_decoder(rng.random(p.shape) < p / 2, p, average="macro")
    for rule in list(report.rules.values())[1:]:
        assert rule.gain_interval[0] < rule.gain < rule.gain_interval[1]
