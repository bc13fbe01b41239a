"""Exact thresholds by sort and scan.

A pool is a set of entries that share one F: a row for instance-wise F, a label for macro F, and
all entries for micro F. Lowering a threshold past an entry changes the F of its pool alone.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from fmeasure_keras.ops import SLACK, Objective
from fmeasure_keras.rules._held_out import HeldOut, row_blocks

# Scores this close, relatively, differ by rounding alone.
_TIE = 1e-12
_INDEX_BITS = np.uint64(32)
# A bin holds the float32 numbers that differ in these last bits alone: a 32nd of an octave.
_BITS_IN_A_BIN = 18
_BINS = (int(np.float32(1).view("int32")) >> _BITS_IN_A_BIN) + 2


class Pools(NamedTuple):
    """Arrays with a row for each pool."""

    labels: np.ndarray  # Booleans, or the probability of each being true
    marginals: np.ndarray
    weights: np.ndarray | None  # Of each entry in its pool's counts

    @classmethod
    def of(cls, held_out: HeldOut, objective: Objective) -> Self:
        weights = held_out.known
        # A row's weight cancels in its own F.
        if held_out.weights is not None and not objective.is_instance_wise:
            weights = held_out.weighted(np.ones_like(held_out.marginals))
        # At 0, an unknown entry does not even move a cut within the gap between two others.
        marginals = held_out.where_known(held_out.marginals)
        return cls(
            objective.pools(held_out.labels),
            objective.pools(marginals),
            None if weights is None else objective.pools(weights),
        )

    def scan(self, objective: Objective) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield some pools, their marginals in falling order, and the F of each top k from 0."""
        for block in row_blocks(self.marginals):
            marginals = np.ascontiguousarray(self.marginals[block])
            order = _falling_order(marginals)
            labels = np.ravel(self.labels[block])[order]
            weights = None if self.weights is None else np.ravel(self.weights[block])[order]
            yield block, marginals.ravel()[order], objective.prefix_scores(labels, weights)


class ThresholdCurve(NamedTuple):
    """F at every single threshold."""

    ranked: np.ndarray  # All probabilities, in falling order
    sums: np.ndarray  # Of F over the pools, with none of them switched on, then one, and so on
    total_weight: float  # Of the pools

    def at(self, thresholds: np.ndarray | float) -> np.ndarray:
        switched_on = np.searchsorted(-self.ranked, -thresholds)
        return self.sums[switched_on] / self.total_weight


def pool_thresholds(held_out: HeldOut, objective: Objective) -> np.ndarray:
    """Return the best threshold for each pool."""
    blocks = Pools.of(held_out, objective).scan(objective)
    return np.concatenate([_best_cuts(ranked, scores) for _, ranked, scores in blocks])


def shared_threshold(held_out: HeldOut, objective: Objective) -> float:
    """Return the one threshold with the highest F."""
    if objective.pools_labels:
        return pool_thresholds(held_out, objective)[0]
    # Only the entries down to the best cut are kept and sorted together, which is worth a pass.
    curve = score_curve(held_out, objective, _lowest_needed(held_out, objective))
    return _best_cuts(curve.ranked[None], curve.sums[None])[0]


def score_curve(held_out: HeldOut, objective: Objective, lowest: float = 0.0) -> ThresholdCurve:
    """Return the curve over the marginals from `lowest` up."""
    kept_marginals, kept_changes = [], []
    with_none_on = 0.0
    for steps in _steps(held_out, objective):
        is_kept = steps.marginals >= lowest
        kept_marginals.append(steps.marginals[is_kept])
        kept_changes.append(steps.changes[is_kept])
        with_none_on += steps.with_none_on
    marginals = np.concatenate(kept_marginals)
    order = _falling_order(marginals[None])[0]
    sums = np.concatenate([[with_none_on], np.concatenate(kept_changes)[order]])
    total_weight = _pool_weights(held_out, objective).sum()
    return ThresholdCurve(marginals[order], np.cumsum(sums, out=sums), total_weight)


class _Steps(NamedTuple):
    """What switching each entry of some pools on adds to the sum of their F."""

    marginals: np.ndarray
    changes: np.ndarray
    with_none_on: float


def _steps(held_out: HeldOut, objective: Objective) -> Iterator[_Steps]:
    pool_weights = _pool_weights(held_out, objective)
    for block, ranked, scores in Pools.of(held_out, objective).scan(objective):
        scores *= pool_weights[block, None]
        yield _Steps(ranked.ravel(), np.diff(scores, axis=1).ravel(), scores[:, 0].sum())


def _lowest_needed(held_out: HeldOut, objective: Objective) -> float:
    """Return a value no higher than the marginal below the best cut, from a histogram.

    Within a bin, the sum of F can climb by no more than that bin's rises.
    """
    counts, totals, rises = np.zeros((3, _BINS))
    for steps in _steps(held_out, objective):
        bins = (steps.marginals.view("int32") >> _BITS_IN_A_BIN).astype("intp")
        counts += np.bincount(bins, minlength=_BINS)
        totals += np.bincount(bins, steps.changes, _BINS)
        rises += np.bincount(bins, np.maximum(steps.changes, 0), _BINS)
    # The last bin is above 1, so it stands for predicting nothing.
    at_foot = np.cumsum(totals[::-1])[::-1]
    ceilings = at_foot - totals + rises
    rounding = _TIE * max(held_out.labels.shape)
    lowest_contender = np.argmax(ceilings >= at_foot.max() - rounding)
    next_below = np.flatnonzero(counts[:lowest_contender]).max(initial=0)
    return float(np.int32(next_below << _BITS_IN_A_BIN).view("float32"))


def _pool_weights(held_out: HeldOut, objective: Objective) -> np.ndarray:
    return objective.pool_weights(held_out.row_weights, held_out.known_labels)


def _falling_order(marginals: np.ndarray) -> np.ndarray:
    """Return the flat indices that sort each row of contiguous float32, none of it negative.

    Such floats order as their bits do, and sorting integers is several times faster than
    `argsort`, so each index rides in the low half of a key.
    """
    keys = np.invert(marginals.view("uint32")).astype("uint64")
    keys <<= _INDEX_BITS
    keys |= np.arange(keys.size, dtype="uint32").reshape(keys.shape)
    keys.sort(axis=1)
    keys &= np.uint64(np.iinfo("uint32").max)
    return keys.view("int64")


def _best_cuts(ranked: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return, for each row, a threshold that keeps the top k with the best score.

    Args:
        ranked: Probabilities in falling order, `(rows, c)`.
        scores: The score of keeping the top k, for k = 0..c: `(rows, c + 1)`. It is overwritten.
    """
    # No threshold separates equal probabilities.
    scores[:, 1:-1][ranked[:, :-1] == ranked[:, 1:]] = -np.inf
    best = scores.max(axis=1, keepdims=True)
    k = np.argmax(scores >= best - _TIE * np.maximum(best, 1), axis=1)

    rows = np.arange(len(ranked))
    last = ranked.shape[1] - 1
    kept = np.where(k > 0, ranked[rows, k - 1], 1)
    dropped = np.where(k <= last, ranked[rows, np.minimum(k, last)], 0)
    # Any value between the two is optimal, and the middle is furthest from changing the set.
    middle = (kept + dropped) / 2
    thresholds = np.where(middle < kept, middle, dropped)
    # Only a threshold below 0 keeps a probability of 0.
    return np.where(kept > 0, thresholds, -SLACK / 2)
