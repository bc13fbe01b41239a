"""How rules did on some rows: scores, gains, intervals and the verdict. Every report shows this."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from fmeasure_keras._utils.matrices import Matrix
from fmeasure_keras.ops._objective import Counts, Objective
from fmeasure_keras.rules._held_out import Truth
from fmeasure_keras.rules._rule import Rule
from fmeasure_keras.rules._tasks import Opponent, Task

_RESAMPLES = 1000
_BLOCK_FLOATS = 2**22
_COPIES_THAT_PAY = 8
_INTERVAL_ENDS = (0.025, 0.975)

_Interval: TypeAlias = tuple[float, float]


class Record(NamedTuple):
    """What a rule made of each row."""

    rule: Rule
    counts: Counts
    terms: list[Matrix]  # Sparse, and weighted
    score: float


def record_of(task: Task, rule: Rule, truth: Truth, counts: Counts, objective: Objective) -> Record:
    from scipy import sparse

    weights = sparse.diags_array(truth.row_weights, format="csr")
    terms = [weights @ sparse.csr_array(term) for term in task.terms(truth, counts, objective)]
    totals = np.stack([term.sum(axis=0) for term in terms])
    return Record(rule, counts, terms, float(objective.score(totals)))


@dataclass(frozen=True)
class RuleScore:
    """A rule's cross-validated F, and its gains over 0.5 and over the best single threshold.

    With one class for each row or position, they are over argmax and over tuning for each class.
    Each interval is the middle 95% of paired bootstrap resamples.
    """

    description: str
    fbeta: float
    gain: float
    gain_interval: tuple[float, float]
    gain_over_threshold: float = 0.0
    gain_over_threshold_interval: tuple[float, float] = (0.0, 0.0)


class Gain(NamedTuple):
    """A difference in F, with its 95% interval."""

    size: float
    interval: _Interval

    @property
    def is_clear(self) -> bool:
        return self.interval[0] > 0

    def __str__(self) -> str:
        low, high = self.interval
        return f"{100 * self.size:+z.2f} ({100 * low:+z.2f} to {100 * high:+z.2f})"


@dataclass(frozen=True)
class Standings:
    """Each rule's F and its gains over the opponents: first the baseline, and then the rival."""

    objective: Objective
    opponents: tuple[Opponent, Opponent]
    selected: str
    rules: dict[str, RuleScore]
    # Whether the rows played no part in the choice.
    are_test_rows: bool = False
    # What only the page and `compare` show: the interval of each F, and what each rule does.
    intervals: Mapping[str, _Interval] = field(default_factory=dict)
    explanations: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def measure(
        cls,
        records: Mapping[str, Record],
        truth: Truth,
        objective: Objective,
        opponents: tuple[Opponent, Opponent],
        selected: str,
        seed: int,
        are_test_rows: bool = False,
    ) -> Self:
        resampled = _bootstrap(records, truth, objective, seed)

        def gain(key: str, opponent: Opponent) -> Gain:
            size = records[key].score - records[opponent.key].score
            return Gain(size, _interval_of(resampled[key] - resampled[opponent.key]))

        baseline, rival = opponents
        rules = {
            key: RuleScore(x.rule.description, x.score, *gain(key, baseline), *gain(key, rival))
            for key, x in records.items()
        }
        intervals = {key: _interval_of(scores) for key, scores in resampled.items()}
        explanations = {key: record.rule.explanation for key, record in records.items()}
        return cls(objective, opponents, selected, rules, are_test_rows, intervals, explanations)

    @property
    def has_gain(self) -> bool:
        return self.beats_baseline(self.selected)

    def beats_baseline(self, key: str) -> bool:
        over_baseline, _ = self.gains(key)
        return over_baseline is not None and over_baseline.is_clear

    def gains(self, key: str) -> list[Gain | None]:
        """Return a rule's gain over each opponent, or None where it is that opponent."""
        rule = self.rules[key]
        gains = (
            Gain(rule.gain, rule.gain_interval),
            Gain(rule.gain_over_threshold, rule.gain_over_threshold_interval),
        )
        pairs = zip(self.opponents, gains, strict=True)
        return [None if opponent.key == key else gain for opponent, gain in pairs]

    def verdict(self) -> Iterator[str]:
        """Yield sentences on the selected rule."""
        baseline, _ = self.opponents
        if self.selected == baseline.key:
            # With one class a row, a rule that scored higher may still have lacked evidence.
            beat = "clearly beat" if self.objective.has_one_class else "beat"
            yield f"No gain: no rule {beat} {baseline.name} on the rows that chose it."
        where = "On test rows" if self.are_test_rows else "In cross-validation"
        for opponent, gain in zip(self.opponents, self.gains(self.selected), strict=True):
            if gain is not None:
                yield f"{where}, its gain over {opponent.name} is {_judged(gain)}."


def _judged(gain: Gain) -> str:
    low, high = gain.interval
    judgement = "may be noise"
    if gain.is_clear or high < 0:
        judgement = "is clear" if gain.is_clear else "is a clear loss"
    interval = f"95% interval: {100 * low:+z.2f} to {100 * high:+z.2f}"
    return f"{100 * gain.size:+z.2f} points ({interval}), which {judgement}"


def _bootstrap(
    records: Mapping[str, Record], truth: Truth, objective: Objective, seed: int
) -> dict[str, np.ndarray]:
    """Score every record on the same resamples of the groups, so that differences pair up."""
    terms = {key: [*map(truth.sum_in_groups, record.terms)] for key, record in records.items()}
    scores = {key: np.empty(_RESAMPLES) for key in terms}
    rng = np.random.default_rng(seed)
    terms, copies = _without_copies(terms)
    widest = max(len(copies), truth.num_labels)
    num_blocks = min(widest * _RESAMPLES // _BLOCK_FLOATS + 1, _RESAMPLES)
    for block in np.array_split(range(_RESAMPLES), num_blocks):
        weights = _draw_weights(rng, copies, len(block), objective)
        for key, matrices in terms.items():
            totals = np.stack([(matrix.T @ weights).T for matrix in matrices])
            scores[key][block] = objective.score(totals)
    if objective.averages_labels:
        # Each label's ratio is biased a little, which a mean over labels does not average out.
        for key, record in records.items():
            scores[key] += record.score - scores[key].mean()
    return scores


def _without_copies(terms: dict[str, list[Matrix]]) -> tuple[dict[str, list[Matrix]], np.ndarray]:
    """Keep one of the groups that have the same terms, if that saves work, and count each's copies.

    With one label and two rules, a million rows are of eight kinds at most.
    """
    rng = np.random.default_rng(0)
    matrices = [matrix for of_rule in terms.values() for matrix in of_rule]
    signatures = sum(matrix @ rng.random(matrix.shape[1]) for matrix in matrices)
    _, firsts, copies = np.unique(signatures, return_index=True, return_counts=True)
    if copies.mean() < _COPIES_THAT_PAY:
        return terms, np.ones(copies.sum(), int)
    return {key: [x[firsts] for x in of_rule] for key, of_rule in terms.items()}, copies


def _draw_weights(
    rng: np.random.Generator, copies: np.ndarray, count: int, objective: Objective
) -> np.ndarray:
    """Return how much each kind of group counts in each of some resamples: `(kinds, count)`."""
    if objective.averages_labels:
        # A resample that lost a rare label's positives would score that label 0/0. Random weights,
        # as in the Bayesian bootstrap, lose none.
        return rng.standard_gamma(copies[:, None], (len(copies), count))
    total = copies.sum()
    if total > len(copies):
        return rng.multinomial(total, copies / total, count).T.astype("float64")
    draws = (rng.integers(total, size=total) for _ in range(count))
    return np.stack([np.bincount(x, minlength=total) for x in draws], 1, dtype="float64")


def _interval_of(resampled: np.ndarray) -> _Interval:
    low, high = np.quantile(resampled, _INTERVAL_ENDS).tolist()
    return low, high
