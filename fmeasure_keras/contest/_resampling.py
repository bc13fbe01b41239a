"""How much of a rule's score could be luck in the rows that were drawn."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from fmeasure_keras._utils.matrices import Matrix
from fmeasure_keras.contest._tasks import Task
from fmeasure_keras.held_out._rows import Truth
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import Objective

_RESAMPLES = 1000
_BLOCK_FLOATS = 2**22
_JACKKNIFE_FLOATS = 2**18
_COPIES_THAT_PAY = 8
_TAIL = 0.025
_ROUNDING = 1e-9

Interval: TypeAlias = tuple[float, float]


class Record(NamedTuple):
    """What some decisions made of each row."""

    counts: Counts
    terms: list[Matrix]  # Sparse, and weighted
    score: float

    def score_under(self, objective: Objective) -> float:
        """Return the score by another objective that has the same terms."""
        return float(objective.score(_totals(self.terms)))


def record_of(task: Task, truth: Truth, counts: Counts, objective: Objective) -> Record:
    from scipy import sparse

    weights = sparse.diags_array(truth.row_weights, format="csr")
    terms = [weights @ sparse.csr_array(term) for term in task.terms(truth, counts, objective)]
    return Record(counts, terms, float(objective.score(_totals(terms))))


def bootstrap(
    records: Mapping[str, Record], truth: Truth, objective: Objective, seed: int
) -> dict[str, np.ndarray]:
    """Score every record on the same resamples of the groups, so that differences pair up."""
    terms = {key: [*map(truth.sum_in_groups, record.terms)] for key, record in records.items()}
    scores = {key: np.empty(_RESAMPLES) for key in terms}
    rng = np.random.default_rng(seed)
    terms, copies = _without_copies(terms)
    for block in _blocks(max(len(copies), truth.num_labels)):
        weights = _draw_weights(rng, copies, len(block), objective)
        for key, matrices in terms.items():
            scores[key][block] = objective.score(_weighted_totals(matrices, weights))
    if objective.averages_labels:
        # Each label's ratio is biased a little, which a mean over labels does not average out.
        for key, record in records.items():
            scores[key] += record.score - scores[key].mean()
    return scores


def interval_of_score(record: Record, truth: Truth, objective: Objective, seed: int) -> Interval:
    """Return Clopper and Pearson's interval for as many trials as have the jackknife's variance.

    That is the method of Korn and Graubard (1998). Resamples would be too narrow in two cases. With
    no error among the rows, they all score 100. And the F of a class with one row never moves.
    """
    from scipy import sparse, special

    terms = [*map(truth.sum_in_groups, record.terms)]
    num_groups, width = terms[0].shape
    num_parts = min(num_groups, _RESAMPLES, max(_BLOCK_FLOATS // width, 2))
    parts = np.random.default_rng(seed).permutation(num_groups) % num_parts
    members = sparse.csr_array((np.ones(num_groups), (parts, np.arange(num_groups))))
    totals = _totals(terms)[:, None]
    of_parts = [members @ term for term in terms]
    scores = []
    for block in np.array_split(np.arange(num_parts), num_parts * width // _JACKKNIFE_FLOATS + 1):
        rest = totals - np.stack([term[block].toarray() for term in of_parts])
        scores.append(objective.score(np.where(rest > _ROUNDING * totals, rest, 0)))
    variance = (num_parts - 1) * np.concatenate(scores).var()

    score = min(max(record.score, 0), 1)
    if min(score * (1 - score), variance) > _ROUNDING**2:
        trials = score * (1 - score) / variance
    else:
        # Where every row scores alike, each group that counts in F is one trial.
        trials = np.count_nonzero(sum(abs(term).sum(axis=1) for term in terms))
    hits, misses = score * trials, (1 - score) * trials
    low = float(special.betaincinv(hits, misses + 1, _TAIL)) if hits > _ROUNDING else 0.0
    high = float(special.betaincinv(hits + 1, misses, 1 - _TAIL)) if misses > _ROUNDING else 1.0
    return low, high


def swapped_gains(
    ours: Record, theirs: Record, truth: Truth, objective: Objective, seed: int
) -> np.ndarray:
    """Return the gains that chance gives, when each group swaps two rules' decisions or not.

    Four rows won and none lost convince the bootstrap, though a coin does that once in 16 times.
    """
    changes = [truth.sum_in_groups(a - b) for a, b in zip(ours.terms, theirs.terms, strict=True)]
    differ = np.flatnonzero(sum(abs(x).sum(axis=1) for x in changes))
    gains = np.zeros(_RESAMPLES)
    if not len(differ):
        return gains
    kinds, copies = _without_copies({"changes": [x[differ] for x in changes]})
    our_totals, their_totals = (_totals(x.terms)[:, None] for x in (ours, theirs))
    # A count that is 0 but for rounding would no longer be read as 0/0.
    least = _ROUNDING * (our_totals + their_totals)
    rng = np.random.default_rng(seed)
    for block in _blocks(max(len(copies), truth.num_labels)):
        moved = _weighted_totals(kinds["changes"], _draw_swaps(rng, copies, len(block)))
        swapped = (our_totals - moved, their_totals + moved)
        first, second = (objective.score(np.where(x > least, x, 0)) for x in swapped)
        gains[block] = first - second
    return gains


def interval_of(resampled: np.ndarray) -> Interval:
    low, high = np.quantile(resampled, (_TAIL, 1 - _TAIL)).tolist()
    return low, high


def margin_of_chance(swapped: np.ndarray) -> float:
    """Return the gain that must be exceeded, so one that only ties with chance falls short."""
    return float(np.quantile(swapped, 1 - _TAIL, method="higher")) * (1 + _ROUNDING)


def margin_of_best(own: np.ndarray, of_all: Sequence[np.ndarray]) -> float:
    """Return how far a resampled gain may overshoot, if the luckiest of all was picked.

    This is the max-T method of Westfall and Young (1993).
    """
    luck = [(x - x.mean()) / x.std() for x in of_all if x.std() > _ROUNDING]
    return float(own.std() * np.quantile(np.max(luck, axis=0), 1 - _TAIL)) if luck else 0.0


def _totals(terms: list[Matrix]) -> np.ndarray:
    return np.stack([term.sum(axis=0) for term in terms])


def _weighted_totals(terms: list[Matrix], weights: np.ndarray) -> np.ndarray:
    return np.stack([(term.T @ weights).T for term in terms])


def _blocks(widest: int) -> list[np.ndarray]:
    count = min(widest * _RESAMPLES // _BLOCK_FLOATS + 1, _RESAMPLES)
    return np.array_split(range(_RESAMPLES), count)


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


def _draw_swaps(rng: np.random.Generator, copies: np.ndarray, count: int) -> np.ndarray:
    """Return how many groups of each kind are swapped in each of some draws: `(kinds, count)`."""
    shape = (len(copies), count)
    if copies.max() > 1:
        return rng.binomial(copies[:, None], 0.5, shape).astype("float64")
    return rng.integers(2, size=shape, dtype=bool).astype("float64")


def optimism_of_best(
    records: Mapping[str, Record], truth: Truth, objective: Objective, seed: int
) -> float:
    """Return how far the best of these scores should exceed its true value (Efron, 1983)."""
    resampled = np.array([*bootstrap(records, truth, objective, seed).values()])
    scores = np.array([record.score for record in records.values()])
    luck = resampled - resampled.mean(axis=1, keepdims=True)
    winners = (scores[:, None] + luck).argmax(axis=0)
    return max(float(luck[winners, np.arange(_RESAMPLES)].mean()), 0.0)
