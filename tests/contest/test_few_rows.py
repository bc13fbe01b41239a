"""What is chosen and claimed from few rows, and from copies of rows."""

import numpy as np
import pytest
from scipy import sparse, special, stats

import fmeasure_keras as fk
from fmeasure_keras.contest._contest import Contest
from fmeasure_keras.contest._request import Request
from fmeasure_keras.contest._resampling import margin_of_best, record_of
from fmeasure_keras.contest._standings import Standings
from fmeasure_keras.contest._tasks import LABELS
from fmeasure_keras.held_out._related_rows import first_copies
from fmeasure_keras.held_out._rows import Truth

import oracles


def calibrated(rng, rows, means, spread=2):
    p = special.expit(rng.normal(means, spread, (rows, len(means)))).astype("float32")
    return rng.random(p.shape) < p, p


def standings_of(y, decisions, **options):
    """Select `global`, given the decisions of `half` and `global`."""
    truth, objective = Truth(labels=y), Request().contest("labels", y.shape[1]).objective
    records = {
        key: record_of(LABELS, truth, truth.count(labels), objective)
        for key, labels in decisions.items()
    }
    rules = {key: LABELS.rules[key] for key in records}
    return Standings.measure(
        Contest(LABELS, objective, 5, 0), rules, records, truth, "global", **options
    )


@pytest.mark.parametrize("validation", [None, {"half": 0, "global": 1}])
@pytest.mark.parametrize(("wins", "losses"), [(4, 0), (8, 0), (7, 2), (30, 10), (30, 20)])
def test_a_gain_is_clear_where_the_exact_sign_test_finds_it(wins, losses, validation):
    y = np.ones((200, 2), bool)
    theirs, ours = y.copy(), y.copy()
    theirs[:wins] = ours[wins : wins + losses] = False
    standings = standings_of(y, {"half": theirs, "global": ours}, validation=validation)
    over_half, _ = standings.gains("global")
    assert over_half.is_clear == (stats.binomtest(wins, wins + losses).pvalue < 0.05)


def test_the_best_of_independent_rules_gets_sidaks_margin(rng):
    gains = list(rng.normal(size=(8, 100_000)))
    assert margin_of_best(3 * gains[0], gains) == pytest.approx(
        3 * stats.norm.ppf(0.975 ** (1 / 8)), rel=0.02
    )
    assert margin_of_best(gains[0], [gains[0]] * 8) == pytest.approx(1.96, rel=0.02)


def test_an_opponent_that_overfits_widens_the_interval(rng):
    y, p = calibrated(rng, 200, (0, 0))
    decisions = {"half": p > 0.9, "global": p > 0.5}
    assert standings_of(y, decisions).has_gain
    assert not standings_of(y, decisions, overfits={"half": 0.8}).has_gain


def test_little_is_claimed_where_nothing_can_be_gained(rng):
    claims = 0
    for _ in range(20):
        report = fk.select_decoder(*calibrated(rng, 60, [-3] * 8, 6), average="micro").report
        claims += (
            report.has_gain or report.rules[report.selected].gain_over_threshold_interval[0] > 0
        )
    assert claims <= 1


def test_with_few_positives_the_selected_cut_beats_a_tuned_one(rng):
    y, p = calibrated(rng, 20_000, (-3.5,))
    leads = []
    for rows in rng.permutation(20_000).reshape(-1, 250)[:30]:
        decoders = (
            fk.select_decoder(y[rows], p[rows]).decoder,
            fk.thresholds.fit_global(y[rows], p[rows]),
        )
        ours, tuned = (oracles.f_measure(y.T, np.array(x(p)["labels"]).T, 1) for x in decoders)
        leads.append(ours - tuned)
    assert np.mean(leads) > 0.005


def test_the_usual_winner_is_left_only_on_evidence(rng):
    reports = [fk.select_decoder(*calibrated(rng, 200, (-1,))).report for _ in range(6)]
    trailing = [x for x in reports if x.rules["global"].fbeta > x.rules["expected"].fbeta]
    assert trailing
    for report in trailing:
        assert report.selected == "expected"
        assert "a little higher in cross-validation" in str(report)

    # No smooth calibration can follow a chance that jumps, and then falls again.
    p = rng.random(4000)
    y = rng.random(4000) < np.select([p > 0.7, p > 0.6], [0.3, 1], 0.01)
    assert fk.select_decoder(y, p).report.selected == "global"


def test_labels_with_too_few_positives_are_named(rng):
    y, p = calibrated(rng, 200, (0, 0, 0))
    y[3:, 2] = False
    y[0, 2] = True
    (note,) = fk.select_decoder(y, p, average="macro").report.notes
    assert "independent positives for '2'." in note
    assert not fk.select_decoder(y, p, average="micro").report.notes


@pytest.mark.parametrize("task", ["labels", "classes", "masks"])
def test_copies_are_judged_as_their_originals_are(task, rng):
    y, p = calibrated(rng, 120, [-1] * 6)
    if task == "classes":
        p /= p.sum(axis=1, keepdims=True)
        y = (np.log(p) + rng.gumbel(size=p.shape)).argmax(axis=1)
    elif task == "masks":
        y, p = y.reshape(-1, 2, 3, 1), p.reshape(-1, 2, 3, 1)
    options = {"task": task, "average": "samples" if task == "masks" else "macro"}
    once = fk.select_decoder(y, p, **options).report
    copied = fk.select_decoder(y.repeat(8, axis=0), p.repeat(8, axis=0), **options).report
    assert any("840 of the 960 rows are exact copies" in note for note in copied.notes)
    for key, rule in once.rules.items():
        assert copied.rules[key].fbeta == pytest.approx(rule.fbeta, abs=0.02)
        widths = [np.ptp(x.gain_interval) for x in (copied.rules[key], rule)]
        assert widths[0] == pytest.approx(widths[1], rel=0.4, abs=0.01)


@pytest.mark.parametrize("mean", [-2, -5])
@pytest.mark.parametrize("decimals", [1, 2, 3, 4])
def test_rounded_scores_are_not_copies(decimals, mean, rng):
    for _ in range(10):
        y, p = calibrated(rng, 3000, (mean,))
        assert Request().read(y, p.round(decimals))[1].groups is None


def test_a_good_models_half_precision_scores_are_not_copies(rng):
    y, p = calibrated(rng, 2000, (0,), 5)
    y = np.where(rng.random(y.shape) < 0.9, p > 0.5, y)
    assert Request().read(y, p.astype("float16"))[1].groups is None


@pytest.mark.parametrize("decimals", [4, 8])
def test_oversampled_positives_do_not_break_a_floor(decimals, rng):
    reached = []
    for _ in range(30):
        p = np.append(rng.random(30).repeat(10), rng.random(470) / 2).round(decimals)
        report = fk.select_decoder(np.arange(770) < 300, p, min_recall=0.8).report
        assert any("oversampl" in note.lower() for note in report.notes)
        reached.append(1 - report.floor.cuts["0"].threshold)
    assert np.sum(np.array(reached) < 0.8) <= 6


def test_a_few_positives_are_few_however_often_they_are_copied(rng):
    p = np.append(rng.random(4).repeat(75), rng.random(300))
    notes = fk.select_decoder(np.arange(600) < 300, p).report.notes
    assert ["too few to judge" in notes[0], "296 of the 600" in notes[1]] == [True, True]


def test_a_table_of_few_categories_has_ties_and_no_copies(rng):
    x = rng.integers(2, size=(2000, 6)).astype("float32")
    y = x[:, :2].all(axis=1) | x[:, 2:].all(axis=1)
    assert first_copies(x, y[:, None], y) is None


def test_a_users_groups_are_kept(rng):
    y, p = (x.repeat(2, axis=0) for x in calibrated(rng, 100, (0,)))
    assert not fk.select_decoder(y, p, groups=np.arange(200) // 4).report.notes


@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csr_array, lambda x: np.array([*map(str, x)], object)]
)
def test_copies_are_found_in_features_and_in_texts(form, rng):
    x, y = rng.integers(50, size=(60, 4)).astype("float32"), rng.random((60, 1)) < 0.3
    y[[3, 7, 50]] = True
    rows = np.append(np.arange(60), [7, 3, 7, 50, 51])
    firsts = first_copies(form(x[rows]), y[rows], y[rows, 0])
    assert firsts.tolist() == rows.tolist()
