"""How good rules are: their contest out of fold, and bootstrap intervals of their F."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fmeasure_keras.layers import Decoder
from fmeasure_keras.ops import Objective, fbeta_totals
from fmeasure_keras.rules._held_out import HeldOut, deal_folds
from fmeasure_keras.rules._rule import Rule

_RESAMPLES = 1000
_BLOCK_FLOATS = 2**22
_INTERVAL_ENDS = (0.025, 0.975)


class Entrant(NamedTuple):
    """A rule, and the rows that it is fitted and judged on."""

    rule: Rule
    held_out: HeldOut

    def fit(self, objective: Objective) -> Decoder:
        return self.rule.fit(self.held_out, objective)


class Contest(NamedTuple):
    """Each entrant's cross-validated labels, and their F."""

    decisions: dict[str, np.ndarray]
    scores: dict[str, float]

    @property
    def winner(self) -> str:
        """The first of the best."""
        return max(self.scores, key=self.scores.__getitem__)


class Intervals(NamedTuple):
    """The 95% intervals of a prediction's F, and of its gain over a baseline."""

    fbeta: tuple[float, float]
    gain: tuple[float, float]


def run_contest(
    entrants: Mapping[str, Entrant], objective: Objective, folds: int, seed: int
) -> Contest:
    contest = Contest({}, {})
    for name, (rule, held_out) in entrants.items():
        fold_of = deal_folds(held_out.labels, folds, seed)
        contest.decisions[name] = rule.cross_validate(held_out, objective, fold_of)
        contest.scores[name] = score_of(held_out.labels, contest.decisions[name], objective)
    return contest


def score_of(y_true: np.ndarray, decisions: np.ndarray, objective: Objective) -> float:
    return float(objective.score(fbeta_totals(y_true, decisions, None, objective)))


def bootstrap(
    y_true: np.ndarray,
    decisions: Mapping[str, np.ndarray],
    baseline: str,
    objective: Objective,
    seed: int,
) -> dict[str, Intervals]:
    """Score every prediction on the same resamples of the rows, so that differences pair up."""
    truth = y_true.astype("float32")
    terms = {
        name: objective.row_terms(truth, labels.astype("float32"))
        for name, labels in decisions.items()
    }
    scores = {name: np.empty(_RESAMPLES) for name in terms}
    rng = np.random.default_rng(seed)
    num_rows = len(y_true)
    num_blocks = min(num_rows * _RESAMPLES // _BLOCK_FLOATS + 1, _RESAMPLES)
    for block in np.array_split(range(_RESAMPLES), num_blocks):
        draws = (rng.integers(num_rows, size=num_rows) for _ in block)
        times_drawn = np.array([np.bincount(rows, minlength=num_rows) for rows in draws], "float64")
        for name in terms:
            scores[name][block] = objective.score(times_drawn @ terms[name])
    return {
        name: Intervals(_interval(resampled), _interval(resampled - scores[baseline]))
        for name, resampled in scores.items()
    }


def _interval(resampled: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(resampled, _INTERVAL_ENDS).tolist()
    return low, high
