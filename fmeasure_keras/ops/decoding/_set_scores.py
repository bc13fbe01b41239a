"""The expected F of any top set of a long row, from its power sums alone.

Expand the integrand in powers of p (1 - u). G is negligible unless 1 - u is about 1 / Σ p or less,
so if Σ p is 256 times the largest p, three terms leave a relative error under 1e-6. They do too if
every p is under 1/256. In any other row the 256 likeliest labels, its shortlist, are scored as they
are, and one of the two then holds for the rest, its tail.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras.ops import _sums
from fmeasure_keras.ops.decoding import _sorting
from fmeasure_keras.ops.decoding._blocks import update_rows
from fmeasure_keras.ops.decoding._integral import Nodes, powers
from fmeasure_keras.ops.decoding._runs import HIGHEST_POWER, Runs
from fmeasure_keras.ops.decoding._search import choose_size

SHORTLIST = 256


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
    rows: Runs, totals: Tensor, valid: Tensor, nodes: Nodes, zero_division: float
) -> Shortlists:
    """Give a shortlist to each valid row that needs one. `totals` are all its power sums."""

    def listed(chosen: Tensor) -> Sequence[Tensor]:
        ranked = rows.largest(chosen, SHORTLIST + 1)
        return _above_last(ranked, ops.take(totals, chosen, axis=0), nodes, zero_division)

    largest = ops.max(rows.maxima, axis=1)
    unlisted = _above_last(ops.stack([largest, largest]), totals, nodes, zero_division)
    needs_list = ops.logical_and(valid, SHORTLIST * largest > ops.maximum(totals[:, 1], 1.0))
    floats_a_row = rows.floats_a_row + SHORTLIST * nodes.loss.shape[0]
    return Shortlists(*update_rows(listed, unlisted, needs_list, floats_a_row))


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
        found.p_empty * zero_division, found.scores, found.scores, (0, width)
    )
    return Shortlists(
        cut=_sorting.entry_at(ops.where(is_listed, top, math.inf), size),
        expected_f=value,
        ceiling=ops.minimum(ceiling, 1.0),
        power_sums=power_sums,
        weights=ops.transpose(found.weights),
        sums=ops.transpose(found.sums[-1]),
    )
