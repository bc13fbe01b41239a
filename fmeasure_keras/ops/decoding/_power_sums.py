"""Long rows of probabilities, and the expected F of any top set from its power sums alone.

A row is held in short runs. Their sums lose little to rounding, a block of them stays in the cache,
and one whose maximum is under a cut need not be read. In a mask, that is most of them.

Expand the integrand in powers of p (1 - u). G is negligible unless 1 - u is about 1 / Σ p or less,
so if Σ p is 256 times the largest p, three terms leave a relative error under 1e-6. They do too if
every p is under 1/256. In any other row the 256 likeliest labels, its shortlist, are scored as they
are, and one of the two then holds for the rest, its tail.
"""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from keras import ops

from fmeasure_keras._backend import Tensor, has_cheap_ops, long_sum, needs_static_shapes
from fmeasure_keras.ops import _sums
from fmeasure_keras.ops._sums import each_power
from fmeasure_keras.ops.decoding import _sorting
from fmeasure_keras.ops.decoding._blocks import update_rows
from fmeasure_keras.ops.decoding._integral import Nodes, powers
from fmeasure_keras.ops.decoding._search import choose_size, score_of_empty

# Σ p^n is kept for n = 0, which is the count, up to this.
HIGHEST_POWER = 3

_RUN = 256
_COPIES_A_PASS = 4
# Stands for a length that is known only at run time.
_TYPICAL_LENGTH = 512 * 512

SHORTLIST = 256


class Runs(NamedTuple):
    """Rows that are padded with zeros."""

    values: Tensor  # (b, runs, run)
    maxima: Tensor  # (b, runs)

    @classmethod
    def of(cls, rows: Tensor, shortest: int) -> Self:
        """Split `(b, m)` into runs that hold at least `shortest` entries."""
        num_rows, length = ops.shape(rows)
        is_static = isinstance(length, int)
        needed = max(length, shortest) if is_static else length + shortest
        count = (needed + _RUN - 1) // _RUN
        padding = count * _RUN - length
        if not is_static or padding:
            rows = ops.concatenate([rows, ops.zeros((num_rows, padding), "float32")], axis=1)
        values = ops.reshape(rows, (num_rows, count, _RUN))
        return cls(values, ops.max(values, axis=2))

    @property
    def floats_a_row(self) -> int:
        count = self.maxima.shape[1]
        return count * _RUN if isinstance(count, int) else _TYPICAL_LENGTH

    def largest(self, rows: Tensor, count: int) -> Tensor:
        """Return the largest entries of these rows, in falling order: `(count, rows)`."""
        num_runs = self.maxima.shape[1]
        if isinstance(num_runs, int) and num_runs > count:
            # They lie in as many runs at most: those with the largest maxima.
            runs = ops.cast(ops.top_k(ops.take(self.maxima, rows, axis=0), count)[1], "int32")
            values = ops.reshape(self.values, (-1, _RUN))
            values = ops.take(values, rows[:, None] * num_runs + runs, axis=0)
        else:
            values = ops.take(self.values, rows, axis=0)
        return ops.transpose(ops.top_k(ops.reshape(values, (ops.shape(rows)[0], -1)), count)[0])

    def totals(self) -> Tensor:
        """Return each Σ p^n over a whole row, padding included: `(b, powers)`."""
        counts = ops.full_like(self.maxima, _RUN)
        sums = _sums_of_runs(each_power(self.values, HIGHEST_POWER))
        # Rounding may have left probabilities just under 0.
        return long_sum(ops.relu(ops.stack([counts, *sums], axis=-1)), axis=1)

    def power_sums(self, cuts: Tensor) -> Tensor:
        """Return each Σ p^n over the entries that reach their row's cut: `(b, powers)`."""
        num_rows, count = ops.shape(self.maxima)
        values = ops.reshape(self.values, (-1, _RUN))
        cuts = ops.expand_dims(cuts, 1)

        def of_runs(runs: Tensor) -> Sequence[Tensor]:
            p = ops.take(values, runs, axis=0)
            is_in = ops.cast(p >= ops.take(cuts, runs // count, axis=0), "float32")
            # Each term is the last one times p, so that it can take over that one's memory.
            terms = itertools.accumulate([p] * HIGHEST_POWER, operator.mul, initial=is_in)
            return [ops.stack(_sums_of_runs(terms), axis=-1)]

        reaches_cut = ops.reshape(self.maxima >= cuts, (-1,))
        blank = ops.zeros((num_rows * count, HIGHEST_POWER + 1), "float32")
        copies = _COPIES_A_PASS if has_cheap_ops and not needs_static_shapes() else 1
        (sums,) = update_rows(of_runs, [blank], reaches_cut, copies * _RUN)
        return long_sum(ops.reshape(sums, (num_rows, count, HIGHEST_POWER + 1)), axis=1)


def _sums_of_runs(terms: Iterable[Tensor]) -> list[Tensor]:
    return [ops.sum(term, axis=-1) for term in terms]


class Shortlists(NamedTuple):
    """What is known of each row once its shortlist, which may be empty, is scored."""

    cut: Tensor  # (b,), the least marginal of the best set within it, or infinity
    expected_f: Tensor  # (b,), of that set
    ceiling: Tensor  # (b,), the tail's largest marginal
    power_sums: Tensor  # (b, powers)
    weights: Tensor  # (b, nodes), as in `TopScores`
    sums: Tensor  # (b, nodes), as in `TopScores`, of the whole shortlist

    def score(self, power_sums: Tensor, nodes: Nodes) -> Tensor:
        """Map the power sums of sets that hold the shortlist, `(..., b, powers)`, to `(..., b)`."""
        loss = nodes.loss
        _, first, second, third = ops.split(power_sums - self.power_sums, HIGHEST_POWER + 1, -1)
        # The last term stands for all the later ones.
        later = third * (loss / (1 - self.ceiling[:, None] * loss))
        tail = first + loss * (second + later)
        discounts = nodes.discounts(power_sums[..., 0])
        return ops.sum(discounts * (self.sums + self.weights * tail), axis=-1)


def score_shortlists(
    rows: Runs, totals: Tensor, is_sought: Tensor, nodes: Nodes, zero_division: float
) -> Shortlists:
    """Give a shortlist to each sought row that needs one. `totals` are all its power sums."""

    def listed(chosen: Tensor) -> Sequence[Tensor]:
        ranked = rows.largest(chosen, SHORTLIST + 1)
        return _above_last(ranked, ops.take(totals, chosen, axis=0), nodes, zero_division)

    largest = ops.max(rows.maxima, axis=1)
    unlisted = _without_list(largest, totals, nodes, zero_division)
    needs_list = ops.logical_and(is_sought, SHORTLIST * largest > ops.maximum(totals[:, 1], 1.0))
    floats_a_row = rows.floats_a_row + SHORTLIST * nodes.loss.shape[0]
    return Shortlists(*update_rows(listed, unlisted, needs_list, floats_a_row))


def _without_list(
    largest: Tensor, totals: Tensor, nodes: Nodes, zero_division: float
) -> Shortlists:
    """Return what `_above_last` does for an empty shortlist, in a tenth of the ops."""
    product = ops.transpose(nodes.product_by_series(ops.transpose(totals[:, 1:])))
    weights = product[:, 1:] * nodes.weight
    return Shortlists(
        cut=ops.full_like(largest, math.inf),
        expected_f=score_of_empty(product[:, 0], zero_division),
        ceiling=ops.clip(largest, 0.0, 1.0),
        power_sums=ops.zeros_like(totals),
        weights=weights,
        sums=ops.zeros_like(weights),
    )


def _above_last(ranked: Tensor, totals: Tensor, nodes: Nodes, zero_division: float) -> Shortlists:
    """List those of the falling marginals, `(width + 1, b)`, that are above the last."""
    ceiling = ops.relu(ranked[-1])
    is_listed = ranked[:-1] > ceiling
    top = ops.where(is_listed, ranked[:-1], 0.0)
    terms = ops.concatenate([ops.cast(is_listed, "float32")[None], powers(top, HIGHEST_POWER)])
    power_sums = _sums.total(ops.transpose(terms, (1, 2, 0)))
    tail = nodes.product_by_series(ops.transpose(ops.relu(totals - power_sums))[1:])

    width = top.shape[0]
    found = nodes.score_top(top, tail, width)
    size, value, _ = choose_size(
        score_of_empty(found.p_empty, zero_division), found.scores, found.scores, (0, width)
    )
    return Shortlists(
        cut=_sorting.entry_at(ops.where(is_listed, top, math.inf), size),
        expected_f=value,
        ceiling=ops.minimum(ceiling, 1.0),
        power_sums=power_sums,
        weights=ops.transpose(found.weights),
        sums=ops.transpose(found.sums[-1]),
    )
