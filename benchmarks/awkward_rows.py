"""What `select_decoder` promises on held-out rows that recur, are related, tie, or are few.

    python benchmarks/awkward_rows.py [floors] [gains] [intervals]

Each promise is checked on new rows. The real ones are the `scores.npz` files under `classes/`,
`scores/` and `related/` in the folder that FMEASURE_DATA names.
"""

import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_score, recall_score

import fmeasure_keras as fk
from fmeasure_keras.contest._request import Request
from fmeasure_keras.contest._resampling import interval_of_score, record_of

from _tables import parse_sections, print_table

RUNS = 100
rng = np.random.default_rng(0)

Rows = tuple[np.ndarray, np.ndarray]


def recurring(n: int) -> tuple[np.ndarray, np.ndarray, None]:
    """Eight messages make up an eighth of all rows, and the model is wrong about half of them."""
    p, message = rng.random(n), rng.integers(64, size=n)
    y = rng.random(n) < p
    for number, score in enumerate(np.linspace(0.98, 0.7, 8)):
        p[message == number], y[message == number] = score, number in (0, 1, 2, 4)
    return y, p, None


def grouped(count: int, spread: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The larger a group, the more too sure the model is of it."""
    sizes = np.ceil(rng.lognormal(2, spread, count)).astype(int).clip(max=2000)
    groups = np.arange(count).repeat(sizes)
    p = rng.random(len(groups))
    return rng.random(len(p)) < p * np.interp(sizes[groups], [20, 300], [1.2, 0.6]), p, groups


def selected(draw: Callable[[int], Any], size: int) -> Callable[[], tuple[float, float]]:
    y, p, _ = draw(100 * size)

    def run() -> tuple[float, float]:
        *held, groups = draw(size)
        decoder, _ = fk.select_decoder(*held, groups=groups, min_precision=0.8)
        labels = np.array(decoder(p)["labels"])
        return precision_score(y, labels), recall_score(y, labels)

    return run


def features(n: int) -> Rows:
    x = rng.normal(size=(n, 4))
    return x / 50, rng.random(n) < special.expit(x @ [2, 1.5, 1, 0] - 2.5)


def wrapped(is_oversampled: bool) -> Callable[[], tuple[float, float]]:
    x_new, y_new = features(50_000)

    def run() -> tuple[float, float]:
        x, y = features(1500 if is_oversampled else 6000)
        tuned = fk.wrappers.TunedDecisionClassifierCV(LogisticRegression(), min_precision=0.8)
        if is_oversampled:
            rows = np.append(np.arange(len(y)), rng.choice(np.flatnonzero(y), len(y)))
            x, y = x[rows], y[rows]
            tuned.set_params(
                estimator=RandomForestClassifier(20), min_precision=None, min_recall=0.8
            )
        labels = tuned.fit(x, y).predict(x_new)
        scores = precision_score(y_new, labels), recall_score(y_new, labels)
        return scores[::-1] if is_oversampled else scores

    return run


def floors() -> None:
    table = []
    for name, run in {
        "4,000 rows, of which an eighth recur": selected(recurring, 4000),
        "100 groups of equal size": selected(partial(grouped, spread=0), 100),
        "50 groups of very unequal size": selected(partial(grouped, spread=1.5), 50),
        "500 such groups": selected(partial(grouped, spread=1.5), 500),
        "The wrapper, on 6,000 rows": wrapped(False),
        "The wrapper, on an oversampled forest (recall)": wrapped(True),
    }.items():
        outcomes = []
        for _ in range(RUNS):
            try:
                outcomes.append(run())
            except ValueError:
                continue
        kept, other = np.reshape(outcomes, (-1, 2)).T
        cells = (
            np.sum(kept < 0.8),
            RUNS - len(kept),
            round(100 * other.sum() / max(len(other), 1)),
        )
        table.append([name, *map(str, cells)])
    print_table(["Held-out rows", "Missed", "Refused", "The other measure"], table)


def halves(folder: Path) -> Iterator[tuple[Rows, Rows]]:
    """Yield each model's held-out and test rows."""
    data = np.load(folder / "scores.npz")
    held, test = (data.get(f"models_{part}", [data[f"p_{part}"]]) for part in ("held", "test"))
    for ours, theirs in zip(held, test, strict=True):
        yield (data["y_held"], ours), (data["y_test"], theirs)


def gain(held: Rows, new: Rows, average: str) -> tuple[float, bool]:
    """Return the true gain over one threshold, or over argmax, and whether it was called clear."""
    decoder, report = fk.select_decoder(*held, average=average)
    outputs, best = decoder(new[1]), report.rules[report.selected]
    if report.task == "classes":
        decisions, is_clear = (outputs["classes"], new[1].argmax(axis=1)), report.has_gain
    else:
        rival = fk.thresholds.fit_global(*held, average=average)
        decisions = outputs["labels"], rival(new[1])["labels"]
        is_clear = best.gain_over_threshold_interval[0] > 0
    options = {"average": average, "zero_division": report.zero_division}
    ours, theirs = (f1_score(new[0], np.array(x), **options) for x in decisions)
    return 100 * (ours - theirs), is_clear


def long_tail(n: int) -> Rows:
    logits = rng.normal(0, 3, (n, 10)) - 1.5 * np.log(np.arange(1, 11))
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), special.softmax(logits, 1)


def gains() -> None:
    data = Path(os.environ["FMEASURE_DATA"])
    cases: dict[str, list[tuple[Rows, Rows, str]]] = {}
    for folder in sorted(data.glob("related/*")):
        cases[f"{folder.name}, with no `groups`"] = [
            (*pair[::way], average)
            for pair in halves(folder)
            for way in (1, -1)
            for average in ("samples", "micro", "macro")
        ]

    rates = rng.beta(0.4, 3, 80)
    tied = [rng.integers(80, size=n) for n in (100_000, *[4000] * 20)]
    new, *samples = ((rng.random(len(x)) < rates[x], (x + 1) / 100) for x in tied)
    cases["80 values of the score"] = [(held, new, "binary") for held in samples]

    cases["The rarest class has no held-out row"] = [
        ((y[kept], p[kept]), test, "macro")
        for folder in sorted(data.glob("classes/*"))
        for (y, p), test in halves(folder)
        for kept in [y != np.bincount(y).argmin()]
    ]
    new = long_tail(50_000)
    cases["Ten classes, 300 rows"] = [(long_tail(300), new, "macro") for _ in range(40)]
    cases["Rare labels, macro, 100 rows"] = [
        ((y[rows], p[rows]), test, "macro")
        for name in ("bibtex", "goemotions", "ptbxl")
        for (y, p), test in halves(data / "scores" / name)
        for rows in (rng.permutation(len(y))[:100] for _ in range(8))
    ]

    table = []
    for name, trials in cases.items():
        points, are_clear = np.transpose([gain(*trial) for trial in trials])
        false = int(np.sum(are_clear * (points < 0.1)))
        table.append(
            [name, str(len(trials)), f"{points.mean():+z.1f}", f"{points.min():+z.1f}", str(false)]
        )
    print_table(["Held-out rows", "Runs", "Mean gain", "Worst", "False claims"], table)


def one_label(error_rate: float) -> Rows:
    y = rng.random(100) < 0.25
    return y, y ^ (rng.random(100) < error_rate)


def rare_classes() -> Rows:
    y, guess = rng.choice(100, (2, 300), p=special.softmax(-np.log(np.arange(1, 101))))
    return y, np.eye(100)[np.where(rng.random(300) < 0.6, y, guess)]


def intervals() -> None:
    table = []
    for name, task, draw in (
        ("One label, with 1 error in 100 rows", "labels", partial(one_label, 0.01)),
        ("One label, with 15 errors in 100 rows", "labels", partial(one_label, 0.15)),
        ("100 classes with a long tail, on 300 rows", "classes", rare_classes),
    ):
        found = []
        for y, decided in (draw() for _ in range(10 * RUNS)):
            contest = Request().contest(task, decided[0].size)
            rows = contest.task.read(y, decided)
            record = record_of(
                contest.task, rows, rows.count(rows.marginals > 0), contest.objective
            )
            found.append([record.score, *interval_of_score(record, rows, contest.objective, 0)])
        scores, lows, highs = np.transpose(found)
        table.append([name, f"{np.mean((lows <= scores.mean()) & (scores.mean() <= highs)):.0%}"])
    print_table(["Decisions", "The interval covers the mean F"], table)


def main() -> None:
    sections = {"floors": floors, "gains": gains, "intervals": intervals}
    warnings.simplefilter("ignore")
    for name in parse_sections(__doc__, sections).sections:
        sections[name]()


if __name__ == "__main__":
    main()
