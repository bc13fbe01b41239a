"""Promises on held-out rows that are related, recur, tie, or lack a class."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_score, recall_score

import fmeasure_keras as fk
from fmeasure_keras.contest._folds import deal_folds
from fmeasure_keras.contest._request import Request
from fmeasure_keras.contest._resampling import interval_of_score, record_of
from fmeasure_keras.rules._floor_cuts import floor_thresholds
from fmeasure_keras.rules._floors import Floor
from fmeasure_keras.wrappers import TunedDecisionClassifierCV

from support import softmax_outputs, to_numpy


def read(y, p, **given):
    return Request(average="auto").read(y, p, **given)[1]


def by_artist(rng, artists=100, tracks=12, m=6):
    """Each artist has a sound, which the model hears, and habits of tagging, which it cannot."""
    sound, habits = rng.normal(0, 1.2, (2, artists, m)).repeat(tracks, axis=1)
    logits = sound + rng.normal(-1.5, 0.7, sound.shape)
    y = rng.random(sound.shape) < special.expit(logits + 2 * habits)
    return y, special.expit(logits), np.arange(artists).repeat(tracks)


def assert_seldom(misses, chance=0.1):
    assert stats.binomtest(int(np.sum(misses)), len(misses), chance, "greater").pvalue > 0.01


def floor_cut(y, p, **given):
    contest, held_out = Request().read(y, p, **given)
    fitted = floor_thresholds(held_out, contest.objective, Floor("precision", 0.8, 0.9))
    return float(fitted.cuts)


def test_neighbours_that_share_their_errors_stay_together_and_count_for_less(rng):
    y, p, artists = by_artist(rng)
    found, given = read(y, p), read(y, p, groups=artists)
    assert "similar errors on neighbouring rows" in found.notes[0]
    folds = deal_folds(found, 5, seed=0)
    assert sum(len({*folds[artists == artist]}) > 1 for artist in range(100)) <= 4
    assert 0.05 < found.weights[0] < 0.2
    assert 0.05 < given.weights[0] < 0.2
    assert read(*(x[np.random.default_rng(1).permutation(len(y))] for x in (y, p))).groups is None
    assert read(y, p, groups=rng.permutation(artists)).weights is None


def test_a_gain_that_comes_from_knowing_the_artist_is_not_claimed(rng):
    reports = [
        fk.select_decoder(*by_artist(rng, 40, 20)[:2], average="micro").report for _ in range(3)
    ]
    assert all(x.rules[x.selected].gain_over_threshold_interval[0] <= 0 for x in reports)


@pytest.mark.parametrize("order", ["labels", "one label", "number of labels", "scores"])
def test_a_sorted_file_has_no_groups(order, rng):
    p = special.expit(rng.normal(-1, 2, (2000, 4)))
    y = rng.random(p.shape) < p
    keys = {"labels": y.T, "one label": y.T[:1], "number of labels": [y.sum(1)], "scores": p.T[:1]}
    rows = np.lexsort(keys[order])
    assert read(y[rows], p[rows]).groups is None


def test_tied_scores_with_rates_of_their_own_are_independent_rows(rng):
    kinds = rng.integers(100, size=5000)
    y = rng.random(5000) < rng.beta(0.3, 3, 100)[kinds]
    assert read(y, (kinds + 1) / 200).groups is None


def test_a_floor_holds_where_messages_recur(rng):
    def draw(n):
        p, message = rng.random(n), rng.integers(60, size=n)
        y = rng.random(n) < p
        for number, score in enumerate([0.97, 0.93, 0.88, 0.95, 0.81, 0.76, 0.71]):
            p[message == number], y[message == number] = score, number < 3
        return y, p

    y, p = draw(100_000)
    cuts = [floor_cut(*draw(2000)) for _ in range(30)]
    assert read(*draw(2000)).is_copy.any()
    assert np.mean(np.less(cuts, 1)) > 0.5
    assert_seldom([y[p > cut].mean() < 0.8 for cut in cuts if cut < 1])


@pytest.mark.parametrize(("count", "spread"), [(50, 1.5), (100, 0)])
def test_a_floor_holds_where_large_groups_are_harder(count, spread, rng):
    def draw(count):
        sizes = np.ceil(5 * rng.lognormal(0, spread, count)).astype(int).clip(max=3000)
        groups = np.arange(count).repeat(sizes)
        p = rng.random(len(groups))
        return rng.random(len(p)) < p * np.where(sizes[groups] > 100, 0.4, 1.2), p, groups

    y, p, _ = draw(20_000)
    cuts = [floor_cut(y, p, groups=groups) for y, p, groups in (draw(count) for _ in range(80))]
    assert_seldom([cut < 1 and y[p > cut].mean() < 0.8 for cut in cuts])
    assert spread or np.mean(np.less(cuts, 1)) > 0.9


def features(rng, n, scale=1.0):
    x = rng.normal(size=(n, 3))
    return scale * x, rng.random(n) < special.expit(x @ [2, 1, 0.5] - 2)


def test_the_wrappers_floor_holds_for_the_model_that_it_keeps(rng):
    # The penalty makes a model of more rows surer.
    x, y = features(rng, 50_000, 0.02)
    tuned = TunedDecisionClassifierCV(LogisticRegression(), min_precision=0.7)
    reached = [
        precision_score(y, tuned.fit(*features(rng, 5000, 0.02)).predict(x)) for _ in range(12)
    ]
    assert_seldom(np.less(reached, 0.7))
    assert np.median(reached) < 0.8
    with pytest.raises(ValueError, match="weighted rows"):
        tuned.fit(x[:2000], y[:2000], sample_weight=1 + y[:2000])


@pytest.mark.parametrize("cv", [5, [(np.arange(1200), np.arange(1200, 2000))]])
def test_the_wrapper_keeps_oversampled_rows_from_its_floor(cv, rng):
    x, y = features(rng, 1000)
    rows = rng.permutation(np.append(np.arange(1000), rng.choice(np.flatnonzero(y), 1000)))
    forest = RandomForestClassifier(20, random_state=0)
    tuned = TunedDecisionClassifierCV(forest, min_recall=0.8, cv=cv).fit(x[rows], y[rows])
    assert "exact copies" in tuned.report_.notes[0]
    x, y = features(rng, 5000)
    assert recall_score(y, tuned.predict(x)) > 0.78


def macro_gain(decoder, y, p):
    classes = to_numpy(decoder(p)["classes"])
    return f1_score(y, classes, average="macro") - f1_score(y, p.argmax(axis=1), average="macro")


def test_a_class_that_no_held_out_row_has_is_still_predicted(rng):
    y, p = softmax_outputs(rng, 8000, k=3, sharpness=2)
    held = np.flatnonzero(y[:3000] != 2)
    contest, held_out = Request().read(y[held], p[held])
    for rule in contest.task.suitable_rules(held_out, contest.objective).values():
        assert macro_gain(rule.fit(held_out, contest.objective).layer(), y, p) > -0.02
    # Every rule's mean has that class's 0.
    scores = [rule.fbeta for rule in fk.select_decoder(y[held], p[held]).report.rules.values()]
    assert scores[0] == pytest.approx(f1_score(y[held], p[held].argmax(axis=1), average="macro"))
    assert max(scores) < 2 / 3


def test_few_rows_do_not_spoil_true_probabilities_of_classes(rng):
    prior = np.arange(1, 9) ** -1.5

    def draw(n):
        y = rng.choice(8, n, p=prior / prior.sum())
        return y, special.softmax(
            3 * (rng.normal(size=(n, 8)) + 3 * np.eye(8)[y]) + np.log(prior), 1
        )

    new = draw(20_000)
    assert min(macro_gain(fk.select_decoder(*draw(300)).decoder, *new) for _ in range(6)) > -0.01


@pytest.mark.parametrize("case", ["nearly perfect", "ordinary", "rare classes"])
def test_a_scores_interval_covers_it_and_is_not_much_wider(case, rng):
    def draw():
        if case == "rare classes":
            y, guess = rng.choice(60, (2, 200), p=special.softmax(-np.log(np.arange(1, 61))))
            return y, np.eye(60)[np.where(rng.random(200) < 0.5, y, guess)]
        y = rng.random(100) < 0.2
        return y, y ^ (rng.random(100) < (0.2 if case == "ordinary" else 0.0125))

    found = []
    for y, decided in (draw() for _ in range(120)):
        contest = Request().contest(
            "classes" if case == "rare classes" else "labels", decided[0].size
        )
        rows = contest.task.read(y, decided)
        record = record_of(contest.task, rows, rows.count(rows.marginals > 0), contest.objective)
        found.append([record.score, *interval_of_score(record, rows, contest.objective, 0)])
    scores, lows, highs = np.transpose(found)
    assert_seldom((lows > scores.mean()) | (highs < scores.mean()), 0.05)
    assert np.mean(highs - lows) < 6 * scores.std()
