"""Exact thresholds by sort and scan.

A pool is a set of entries that share one F: a row for instance-wise F, a label for macro F, and
all entries for micro F. Lowering a threshold past an entry changes the F of its pool alone.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras._utils.floats import highest_floats_where
from fmeasure_keras._utils.matrices import row_blocks
from fmeasure_keras._utils.once import once
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.ops._values import as_float32

# A threshold that keeps a probability of 0.
BELOW_ALL = -5e-7

# Scores this close, relatively, differ by rounding alone.
_TIE = 1e-12
_INDEX_BITS = np.uint64(32)
# The shares of the entries that a search for one threshold tries to make do with.
_SHARES = 0.5 / 2.5 ** np.arange(6, -1, -1)
_SAMPLED_ENTRIES = 2**16
_ENTRIES_A_SCAN = 2**18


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

    @property
    def true_sizes(self) -> np.ndarray:
        return self._sum(self.labels)

    def counts_above(self, cuts: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Return each pool's hits and predicted size, for one cut or a column of them."""
        is_on = self.marginals > cuts
        return self._sum(self.labels * is_on), self._sum(is_on)

    def scan(
        self, objective: Objective, floor: float = -1.0
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield some pools, their marginals in falling order, and the F of each top k from 0.

        Only the entries `above` the floor are scanned.
        """
        true_sizes = self.true_sizes[:, None]
        for block in row_blocks(self.marginals, _ENTRIES_A_SCAN):
            pools = self.part(block) if floor < 0 else self.part(block).above(floor)
            order = _falling_order(pools.marginals)
            labels, ranked, *weights = (np.ravel(x)[order] for x in pools if x is not None)
            yield block, ranked, objective.prefix_scores(labels, true_sizes[block], *weights)

    def part(self, pools: slice) -> "Pools":
        """Return some pools, each in one run of memory."""
        return self._mapped(lambda x: np.ascontiguousarray(x[pools]))

    def above(self, cuts: np.ndarray | float) -> "Pools":
        """Keep each pool's entries above its cut, with zeros up to the length of the longest."""
        is_kept = self.marginals > cuts
        counts = is_kept.sum(axis=1, keepdims=True, dtype="uint32")
        places = np.flatnonzero(is_kept)
        is_filled = np.arange(counts.max(initial=1)) < counts

        def kept(x: np.ndarray) -> np.ndarray:
            padded = np.zeros(is_filled.shape, x.dtype)
            padded[is_filled] = x.take(places)
            return padded

        return self._mapped(kept)

    def _mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Pools":
        marginals = change(self.marginals)
        labels = marginals if self.labels is self.marginals else change(self.labels)
        return Pools(labels, marginals, None if self.weights is None else change(self.weights))

    def _sum(self, x: np.ndarray) -> np.ndarray:
        weighted = x if self.weights is None else x * self.weights
        # Booleans add up several times sooner as integers.
        dtype = "uint32" if weighted.dtype == bool else "float64"
        return weighted.sum(axis=1, dtype=dtype).astype("float64")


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


@once
def shared_threshold(held_out: HeldOut, objective: Objective) -> float:
    """Return the one threshold with the highest F."""
    curve = score_curve(held_out, objective, _floor_under_best_cut(held_out, objective))
    return _best_cuts(curve.ranked[None], curve.sums[None])[0]


def score_curve(held_out: HeldOut, objective: Objective, floor: float = -1.0) -> ThresholdCurve:
    """Return the curve over the marginals above `floor`."""
    weights = _pool_weights(held_out, objective)
    kept_marginals, kept_changes = [], []
    with_none_on = 0.0
    for block, ranked, scores in Pools.of(held_out, objective).scan(objective, floor):
        scores *= weights[block, None]
        if len(weights) == 1:
            return ThresholdCurve(ranked[0], scores[0], weights[0])
        is_kept = ranked > floor
        kept_marginals.append(ranked[is_kept])
        kept_changes.append(np.diff(scores, axis=1)[is_kept])
        with_none_on += scores[:, 0].sum()
    marginals = np.concatenate(kept_marginals)
    order = _falling_order(marginals[None])[0]
    sums = np.concatenate([[with_none_on], np.concatenate(kept_changes)[order]])
    return ThresholdCurve(marginals[order], np.cumsum(sums, out=sums), weights.sum())


def _floor_under_best_cut(held_out: HeldOut, objective: Objective) -> float:
    """Return a cut that is worse than a higher one, as is every lower one, or else -1.

    A lower cut can at best add the positives that are still missed, and nothing else.
    """
    pools = Pools.of(held_out, objective)
    weights = _pool_weights(held_out, objective)
    true_sizes = pools.true_sizes
    marginals = held_out.marginals
    sample = marginals[:: marginals.size // _SAMPLED_ENTRIES + 1]
    rounding = _TIE * max(marginals.shape)
    best = 0.0
    for cut in np.quantile(sample, 1 - _SHARES, method="lower"):
        hits, sizes = pools.counts_above(cut)
        with_the_missed = Counts(true_sizes, true_sizes, sizes + true_sizes - hits)
        if weights @ objective.fbeta(with_the_missed) < best - rounding:
            return cut
        best = max(best, weights @ objective.fbeta(Counts(hits, true_sizes, sizes)))
    return -1.0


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
    return cuts_between(kept, dropped)


def cuts_between(kept: np.ndarray, dropped: np.ndarray) -> np.ndarray:
    # Any value between the two is optimal, and the middle is furthest from changing the set.
    middle = (kept + dropped) / 2
    thresholds = np.where(middle < kept, middle, dropped)
    return np.where(kept > 0, thresholds, BELOW_ALL)


def cuts_where(is_off: Callable[[np.ndarray], np.ndarray], count: int) -> np.ndarray:
    """Return the thresholds of some decisions, each of which is off up to some probability."""
    at_0, at_1 = (is_off(np.full(count, end, "float32")) for end in (0, 1))
    return np.select([at_1, at_0], [1.0, highest_floats_where(is_off, count)], BELOW_ALL)


def cuts_before(correct: Callable[[Tensor], Tensor], cuts: np.ndarray, count: int) -> np.ndarray:
    """Return where labels' own probabilities pass these cuts on their calibrated ones."""
    return cuts_where(lambda p: ops.convert_to_numpy(correct(as_float32(p))) <= cuts, count)
