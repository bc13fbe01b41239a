"""Floors on precision and recall."""

import re

import keras
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import precision_score, recall_score

import fmeasure_keras as fk
from fmeasure_keras.contest._request import Request
from fmeasure_keras.rules._floor_cuts import floor_thresholds
from fmeasure_keras.rules._floors import Floor

NO_CUT = "No threshold keeps"


def calibrated(rng, rows, means=(-1,)):
    p = special.expit(rng.normal(means, 2, (rows, len(means)))).astype("float32")
    return rng.random(p.shape) < p, p


def cut_for(y, p, measure, minimum, confidence=0.9, groups=None):
    contest, held_out = Request(average="micro", task="labels").read(y, p, groups=groups)
    fitted = floor_thresholds(held_out, contest.objective, Floor(measure, minimum, confidence))
    return float(fitted.cuts)


def true_value(measure, cut):
    """For scores that are uniform on (0, 1), and are the true probabilities."""
    return (1 + cut) / 2 if measure == "precision" else 1 - cut**2


@pytest.mark.parametrize("measure", ["precision", "recall"])
@pytest.mark.parametrize("related", ["nothing", "groups", "labels"])
def test_a_floor_is_missed_no_more_than_its_confidence_allows(measure, related, rng):
    reached = []
    for _ in range(150):
        p = rng.random((400, 1))
        y, groups = rng.random(p.shape) < p, None
        if related != "nothing":
            # Six entries that say no more than one does.
            y, p = np.tile(y, 6), np.clip(p + rng.normal(0, 1e-4, (400, 6)), 0, 1)
        if related == "groups":
            y, p, groups = y.ravel(), p.ravel(), np.arange(400).repeat(6)
        reached.append(true_value(measure, cut_for(y, p, measure, 0.8, 0.8, groups)))
    misses = np.sum(np.array(reached) < 0.8)
    assert stats.binomtest(int(misses), 150, 0.2, alternative="greater").pvalue > 0.01
    # It is not kept by giving everything else up.
    assert np.median(reached) < 0.86


def test_the_cut_for_recall_is_an_order_statistic_of_the_positives(rng):
    y, p = calibrated(rng, 600)
    decoder, report = fk.select_decoder(y, p, min_recall=0.8, confidence=0.95)
    positives = y.sum()
    fewest = next(k for k in range(positives) if stats.binom.sf(k - 1, positives, 0.8) <= 0.05)
    assert np.sum(y & (np.array(decoder(p)["labels"]) > 0)) == fewest
    exact = stats.binomtest(fewest, positives, alternative="greater").proportion_ci(0.95)
    assert report.floor.cuts["0"].bound == pytest.approx(exact.low)


def test_the_report_gives_the_bound_what_to_expect_and_the_cost(rng):
    y, p = calibrated(rng, 2000)
    decoder, report = fk.select_decoder(y, special.logit(p), from_logits=True, min_precision=0.8)
    labels = np.array(decoder(special.logit(p))["labels"])
    (cut,) = report.floor.cuts.values()
    assert report.selected == "floor"
    assert cut.precision == pytest.approx(precision_score(y, labels))
    assert cut.recall == pytest.approx(recall_score(y, labels))
    assert 0.8 <= cut.bound < cut.precision
    most = max(y[p >= t].sum() for t in p.ravel() if y[p >= t].mean() >= 0.8) / y.sum()
    assert cut.cost == pytest.approx(most - cut.recall)
    text = " ".join(str(report).split())
    assert f"With 90% confidence, precision is at least {cut.bound:.1%}" in text
    assert f"costs {100 * cut.cost:.1f} points of recall" in text
    assert "cross-validat" not in text


def test_more_confidence_costs_recall(rng):
    y, p = calibrated(rng, 2000)
    cuts = [cut_for(y, p, "precision", 0.8, confidence) for confidence in (0.5, 0.9, 0.999)]
    assert cuts[0] < cuts[1] < cuts[2]


def test_each_label_has_its_own_cut_and_one_without_is_never_predicted(rng):
    y, p = calibrated(rng, 1500, (0, -1, -7))
    names = ["common", "rarer", "hopeless"]
    tables = [pd.DataFrame(x, columns=names) for x in (y, p)]
    with pytest.warns(UserWarning, match=f"{NO_CUT}.* for 'hopeless', so the rule predicts noth"):
        decoder, report = fk.select_decoder(*tables, average="macro", min_precision=0.75)
    alone = [cut_for(y[:, label], p[:, label], "precision", 0.75) for label in (0, 1)]
    assert [report.floor.cuts[name].threshold for name in names[:2]] == pytest.approx(alone)
    assert np.array(decoder(np.ones((1, 3)))["labels"]).tolist() == [[1, 1, 0]]
    assert report.floor.cuts["hopeless"].bound is None
    assert any(note.startswith(NO_CUT) for note in report.notes)
    assert "2 of 3 labels keep" in str(report)


def test_the_advised_floor_and_the_advised_rows_both_do(rng):
    y, p = calibrated(rng, 100, (-2,))
    y |= p > 0.6
    with pytest.raises(ValueError, match=NO_CUT) as given:
        fk.select_decoder(y, p, min_precision=0.85)
    advice = r"guarantee a floor of (0\.\d+).* about ([\d,]+) more rows"
    lower, more = re.search(advice, str(given.value)).groups()
    assert fk.select_decoder(y, p, min_precision=float(lower)).report.floor.cuts["0"].bound
    rows = 100 + int(more.replace(",", ""))
    samples = (calibrated(rng, rows, (-2,)) for _ in range(20))
    assert np.mean([cut_for(y | (p > 0.6), p, "precision", 0.85) < 1 for y, p in samples]) > 0.6


def test_a_floor_that_no_label_can_keep_is_refused(rng):
    y, p = np.arange(100) < 10, rng.random(100)
    with pytest.raises(ValueError, match=r"No threshold keeps a recall of 0\.95") as given:
        fk.select_decoder(y, p, min_recall=0.95)
    # With 45 positives, the lowest would do: 0.95 ** 45 < 0.1.
    assert 350 <= int(re.search(r"about (\d+) more rows", str(given.value))[1]) < 800
    with pytest.raises(ValueError, match=r"No threshold keeps a precision.*For '0': .*For '1': "):
        fk.select_decoder(np.c_[y, y], np.c_[p, p], average="macro", min_precision=0.9)


def test_a_label_with_too_few_positives_for_a_floor_on_recall_gets_every_row(rng):
    y, p = np.arange(200)[:, None] < [100, 10], rng.random((200, 2))
    with pytest.warns(UserWarning, match="'1', so the rule predicts every row"):
        decoder, report = fk.select_decoder(y, p, average="macro", min_recall=0.95)
    assert report.floor.cuts["1"].precision == 0.05
    assert np.array(decoder(np.zeros((1, 2)))["labels"]).tolist() == [[0, 1]]


@pytest.mark.parametrize("measure", ["precision", "recall"])
def test_unknown_labels_and_copies_count_for_nothing(measure, rng):
    y, p = calibrated(rng, 1000, (0, -1))
    options = {f"min_{measure}": 0.7, "average": "macro", "ignore_label": -1}
    plain = fk.select_decoder(y[:600, 1], p[:600, 1], **options).report.floor.cuts["0"]
    partly = np.where((np.arange(1000) >= 600)[:, None] & [False, True], -1, y)
    assert fk.select_decoder(partly, p, **options).report.floor.cuts["1"] == plain
    oversampled = np.append(np.arange(600), np.flatnonzero(y[:600, 1]).repeat(3))
    report = fk.select_decoder(y[oversampled, 1], p[oversampled, 1], **options).report
    assert report.floor.cuts["0"].threshold == pytest.approx(plain.threshold, abs=0.01)


def test_a_label_that_is_never_known_has_no_floor_to_report(rng):
    y, p = calibrated(rng, 600, (0, 0, -8))
    partly = np.where([True, False, False], -1, y)
    with pytest.warns(UserWarning, match="for '2', so"):
        report = fk.select_decoder(
            partly, p, average="macro", ignore_label=-1, min_precision=0.7
        ).report
    assert list(report.floor.cuts) == list(report.labels) == ["1", "2"]


def test_tied_scores_are_never_split(rng):
    p = np.repeat([0.9, 0.6, 0.1], 300)
    y = rng.random(900) < p
    assert cut_for(y, p, "precision", 0.8) == pytest.approx(0.75)
    assert cut_for(y, p, "recall", 0.8) == pytest.approx(0.35)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_precision": 0.8}, "for each row by itself.*'micro'"),
        ({"min_recall": 0.8, "average": "samples"}, "for each row by itself"),
        ({"min_precision": 0.8, "min_recall": 0.5}, "but not both"),
        ({"min_precision": 80}, "above 0 and below 1"),
        ({"min_precision": 1.0}, "above 0 and below 1"),
        ({"min_recall": np.nan}, "above 0 and below 1"),
        ({"min_recall": 0.8, "confidence": 0.1}, "0.5 or more and below 1"),
        ({"confidence": 0.95}, "applies only to a floor"),
        ({"min_recall": 0.8, "task": "classes"}, "is for labels"),
        ({"min_recall": 0.8, "task": "masks"}, "is for labels"),
        ({"min_recall": 0.8, "average": "micro", "sample_weight": np.arange(50)}, "weighted rows"),
    ],
)
def test_what_cannot_be_guaranteed_is_refused(options, message, rng):
    with pytest.raises(ValueError, match=message):
        fk.select_decoder(*calibrated(rng, 50, (0, 0)), **options)


def test_a_floor_is_fitted_as_training_ends_and_is_saved(rng, tmp_path):
    x = rng.normal(size=(1500, 2)).astype("float32")
    y = (2 * x[:, :1] + rng.normal(size=(1500, 1)) > 1).astype("float32")
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.SGD(0.5), "binary_crossentropy")
    refit = fk.callbacks.RefitDecoder((x[500:], y[500:]), min_precision=0.9)
    model.fit(x[:500], y[:500], epochs=3, callbacks=[refit], verbose=0)
    refit.predictor.save(tmp_path / "model.keras")
    labels = keras.saving.load_model(tmp_path / "model.keras").predict(x[500:], verbose=0)["labels"]
    assert precision_score(y[500:], labels) == pytest.approx(refit.report.floor.cuts["0"].precision)
    assert precision_score(y[500:], labels) > 0.9
