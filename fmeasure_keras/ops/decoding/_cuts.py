"""LFP for long rows, without a sort: a search for the best cut, with a proof.

Add j labels of one probability to a set of likelier ones. Its score is a constant plus a sum of
terms d_s / (a s + b k + b j), and d_s changes sign once, because the distribution of s is
log-concave. So as j grows the score may fall and then rise, but never the reverse. Hence:

- Equal labels are all in the best set or all out of it, so some cut gives that set.
- Between two tried cuts, move the labels to one or the other, keeping their sum. The set that then
  reaches the higher cut gives the interval's bound: no set inside beats that and both its ends.

The search splits the interval with the highest bound, until none is above the best score. It splits
near F / (1 + β²), where the best cut must be, and three passes settle a typical mask.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras.ops._counts import fbeta_ratio, size_weights
from fmeasure_keras.ops._sums import each_power
from fmeasure_keras.ops.decoding._blocks import repeat_while
from fmeasure_keras.ops.decoding._integral import Nodes
from fmeasure_keras.ops.decoding._power_sums import (
    HIGHEST_POWER,
    Runs,
    Shortlists,
    score_shortlists,
)
from fmeasure_keras.ops.decoding._search import TIE

# A bound may exceed the best score by this share of it.
_REGRET = 1e-6
# A label that cannot be true never helps.
_LOWEST_CUT = float(np.finfo("float32").tiny)
# The first splits aim at the best cut, but keep this share of an interval from its ends. Later ones
# are at its labels' mean, which is slower near a peak and quicker on a plateau.
_AIMED_SPLITS = 8
_MARGIN = 0.03
# Rows that are built so that every cut scores alike take under half of these.
_MOST_SPLITS = 48


class Cuts(NamedTuple):
    """Each row's best set, which holds the labels that reach its cut."""

    cut: Tensor  # (b,), infinite for the empty set
    expected_f: Tensor  # (b,)


def best_cuts(
    rows: Runs, is_sought: Tensor, nodes: Nodes, beta: Tensor, zero_division: float
) -> Cuts:
    """Search the rows that are sought. The others' results mean nothing."""
    totals = rows.totals()
    listed = score_shortlists(rows, totals, is_sought, nodes, zero_division)
    search = _Search(rows, nodes, listed, size_weights(beta)[1])

    best = Cuts(listed.cut, listed.expected_f)
    best = search.better(best, _LOWEST_CUT, listed.score(totals, nodes))
    # About the best score if the row's Σ p and Σ p² came from equal labels.
    mass = totals[:, 1]
    guess = fbeta_ratio(mass, mass + 1, mass * ops.divide_no_nan(mass, totals[:, 2]), beta)
    tail = _Interval(listed.ceiling, listed.power_sums, ops.zeros_like(mass), totals)
    bound = ops.where(is_sought, listed.score(tail.bounding_set(), nodes), 0.0)

    start = _State(
        splits=ops.zeros((), "int32"),
        cut=best.cut,
        expected_f=best.expected_f,
        guess=guess,
        intervals=ops.pad(tail.packed()[:, None], [(0, 0), (0, _MOST_SPLITS), (0, 0)]),
        bounds=ops.pad(bound[:, None], [(0, 0), (0, _MOST_SPLITS)]),
    )
    found = repeat_while(_State.needs_split, search.split, start)
    return Cuts(found.cut, ops.clip(found.expected_f, 0.0, 1.0))


class _Interval(NamedTuple):
    """Two tried cuts of each row, `(b,)`, and the power sums of their sets, `(b, powers)`."""

    high: Tensor
    at_high: Tensor
    low: Tensor
    at_low: Tensor

    def packed(self) -> Tensor:
        columns = [self.high[:, None], self.at_high, self.low[:, None], self.at_low]
        return ops.concatenate(columns, axis=1)

    @classmethod
    def unpacked(cls, x: Tensor) -> Self:
        upper, lower = ops.split(x, 2, axis=1)
        return cls(upper[:, 0], upper[:, 1:], lower[:, 0], lower[:, 1:])

    def contents(self) -> tuple[Tensor, Tensor]:
        """Return how many labels lie between the cuts, and their sum."""
        count, mass, *_ = ops.unstack(self.at_low - self.at_high, HIGHEST_POWER + 1, axis=1)
        return count, mass

    def bounding_set(self) -> Tensor:
        """Return the power sums of the set whose score is the bound."""
        count, mass = self.contents()
        raised = ops.divide_no_nan(mass - count * self.low, self.high - self.low)
        raised = ops.minimum(ops.relu(raised), count)
        added = [raised, *(raised * power for power in each_power(self.high, HIGHEST_POWER))]
        return self.at_high + ops.stack(added, axis=1)

    def cut_near(self, target: Tensor) -> Tensor:
        margin = _MARGIN * (self.high - self.low)
        return ops.minimum(ops.maximum(target, self.low + margin), self.high - margin)


class _State(NamedTuple):
    splits: Tensor
    cut: Tensor  # (b,), the best so far
    expected_f: Tensor
    guess: Tensor  # (b,), of the best score
    intervals: Tensor  # (b, slots, packed)
    bounds: Tensor  # (b, slots), 0 in a slot that is unused

    def is_open(self, bound: Tensor) -> Tensor:
        return bound > self.expected_f * (1 + _REGRET)

    def needs_split(self) -> Tensor:
        any_is_open = ops.any(self.is_open(ops.max(self.bounds, axis=1)))
        return ops.logical_and(any_is_open, self.splits < _MOST_SPLITS)


@dataclass
class _Search:
    rows: Runs
    nodes: Nodes
    listed: Shortlists
    cut_over_score: Tensor  # 1 / (1 + β²)

    def better(self, best: Cuts, cut: Tensor, score: Tensor) -> Cuts:
        # A tie goes to the shortlist's set, which is smaller.
        wins = score > ops.maximum(best.expected_f, self.listed.expected_f * (1 + TIE))
        return Cuts(ops.where(wins, cut, best.cut), ops.where(wins, score, best.expected_f))

    def split(self, state: _State) -> _State:
        """Try a cut in each open row's most promising interval, which becomes two."""
        bound, slot = (x[:, 0] for x in ops.top_k(state.bounds, 1))
        is_open = state.is_open(bound)
        first_slot = ops.arange(ops.shape(bound)[0], dtype="int32") * (_MOST_SPLITS + 1)
        slots = [first_slot + ops.cast(slot, "int32"), first_slot + state.splits + 1]
        intervals = ops.reshape(state.intervals, (-1, state.intervals.shape[2]))
        interval = _Interval.unpacked(ops.take(intervals, slots[0], axis=0))

        count, mass = interval.contents()
        aim = state.guess * self.cut_over_score
        target = ops.where(state.splits < _AIMED_SPLITS, aim, ops.divide_no_nan(mass, count))
        cut = ops.maximum(interval.cut_near(target), _LOWEST_CUT)
        at_cut = self.rows.power_sums(ops.where(is_open, cut, math.inf))
        # Both parts go through the same ops, since a small batch costs as much as it has ops.
        upper = interval._replace(low=cut, at_low=at_cut)
        lower = interval._replace(high=cut, at_high=at_cut)
        parts = _Interval(*(ops.concatenate(pair) for pair in zip(upper, lower, strict=True)))
        sets = ops.concatenate([at_cut, parts.bounding_set()])
        sets = ops.reshape(sets, (3, -1, HIGHEST_POWER + 1))
        scores = ops.where(is_open, self.listed.score(sets, self.nodes), 0.0)
        best = self.better(Cuts(state.cut, state.expected_f), cut, scores[0])

        places = ops.concatenate(slots)[:, None]
        intervals = ops.scatter_update(intervals, places, parts.packed())
        bounds = ops.scatter_update(ops.ravel(state.bounds), places, ops.ravel(scores[1:]))
        return _State(
            splits=state.splits + 1,
            cut=best.cut,
            expected_f=best.expected_f,
            guess=best.expected_f,
            intervals=ops.reshape(intervals, ops.shape(state.intervals)),
            bounds=ops.reshape(bounds, ops.shape(state.bounds)),
        )
