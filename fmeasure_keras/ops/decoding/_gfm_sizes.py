"""GFM's score for each size of set: the sum of the k largest entries of column k of Δ.

Each function takes the joint of a shortlist of c labels, and a bound on the marginals outside it,
`(b,)`. A label with marginal q has Δ[i, k] at most q times the gain at s = 1.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor, exact_einsum
from fmeasure_keras.ops import _sums
from fmeasure_keras.ops._counts import fbeta_ratio
from fmeasure_keras.ops._values import as_float32, sizes_up_to
from fmeasure_keras.ops.decoding import _sorting
from fmeasure_keras.ops.decoding._blocks import repeat_while, update_rows
from fmeasure_keras.ops.decoding._search import TIE

_ABOVE_ANY_SCORE = 1e30
# The column that is sorted for all lies this fraction of the way along.
_SAMPLE_SHARE = 5
# What a float32 sum of a column may lose.
_ROUNDING = 1e-5


class Gains(NamedTuple):
    """What a hit adds to F, for each true size that the joint has a column for."""

    true_sizes: np.ndarray  # A size of 0 marks a column to ignore.
    beta: Tensor

    @property
    def counted(self) -> Tensor:
        return as_float32(self.true_sizes > 0)

    def at(self, sizes: Tensor) -> Tensor:
        """Map predicted sizes `(K,)` to gains `(K, S)`."""
        true_sizes = as_float32(np.maximum(self.true_sizes, 1))
        return fbeta_ratio(self.counted, true_sizes, sizes[:, None], self.beta)

    def most(self, sizes: Tensor) -> Tensor:
        return fbeta_ratio(1.0, 1.0, sizes, self.beta)


class SizeScores(NamedTuple):
    """What is known of the sizes 1..K."""

    scores: Tensor  # (K, b), of the best shortlisted set, or 0 for a size that cannot win
    bounds: Tensor  # (any, b), on allowed sets of these sizes that would score more
    # From sizes (b,) to their columns, (c, b), and each best set's least entry there, (b,)
    column: Callable[[Tensor], tuple[Tensor, Tensor]]


def sort_every_column(
    joint: Tensor, runner_up: Tensor, gains: Gains, first: int, last: int
) -> SizeScores:
    """Score the sizes 1..last from `(c, b, S)`, which is quickest for a narrow shortlist."""
    width = joint.shape[0]
    sizes = sizes_up_to(last)
    flat = ops.reshape(joint, (-1, joint.shape[2]))
    delta = ops.reshape(exact_einsum("ks,ns->kn", gains.at(sizes), flat), (last, width, -1))
    delta = ops.transpose(delta, (1, 0, 2))
    ranked = ops.reshape(
        _sorting.largest(ops.reshape(delta, (width, -1)), last), (-1, last, ops.shape(joint)[1])
    )
    included = as_float32(np.tri(last).T[:, :, None])
    scores = ops.sum(ranked * included, axis=0)
    weakest = ops.take(ops.reshape(ranked, (last * last, -1)), np.arange(last) * (last + 1), axis=0)

    outsider = runner_up * gains.most(sizes)[:, None]
    with_outsiders = ops.sum(ops.maximum(ranked, outsider) * included, axis=0)
    bounds = ops.where(outsider > weakest, with_outsiders, 0.0)[first - 1 :]

    def column(size: Tensor) -> tuple[Tensor, Tensor]:
        is_chosen = ops.cast(ops.equal(size, sizes[:, None]), "float32")
        least = ops.where(size > 0, ops.sum(weakest * is_chosen, axis=0), math.inf)
        return ops.sum(delta * is_chosen, axis=1), least

    return SizeScores(scores, bounds, column)


def sort_promising_columns(
    joint: Tensor, runner_up: Tensor, gains: Gains, first: int, last: int
) -> SizeScores:
    """Bound every size at once from `(b, c, S)`, and score the one or two that might be best."""
    width = joint.shape[1]
    num_rows = ops.shape(joint)[0]
    sizes = sizes_up_to(last)
    flat = ops.reshape(joint, (-1, joint.shape[2]))
    # A size and a row make a pair, and each pair has a column.
    columns = ops.reshape(exact_einsum("ks,ns->kn", gains.at(sizes), flat), (-1, width))
    outsiders = runner_up * gains.most(sizes)[:, None]

    def pairs_of(places: Tensor) -> Tensor:
        return ops.cast(places, "int32") * num_rows + ops.arange(num_rows, dtype="int32")

    def sort(pairs: Tensor) -> list[Tensor]:
        """Return each pair's score, its bound with outsiders, and its weakest member."""
        ranked = ops.top_k(ops.take(columns, pairs, axis=0), last)[0]
        places = (pairs // num_rows)[:, None]
        is_in = ops.take(as_float32(np.tri(last)), places[:, 0], axis=0)
        weakest = ops.take_along_axis(ranked, places, axis=1)[:, 0]
        outsider = ops.take(ops.ravel(outsiders), pairs)
        with_outsiders = ops.sum(ops.maximum(ranked, outsider[:, None]) * is_in, axis=1)
        bound = ops.where(outsider > weakest, with_outsiders, 0.0)
        return [ops.sum(ranked * is_in, axis=1), bound, weakest]

    totals = exact_einsum("ks,bs->kb", gains.at(sizes), ops.sum(joint, axis=1))
    ceilings = _ceilings(ops.reshape(columns, (last, -1, width)), totals, outsiders)
    ceilings = ceilings - as_float32(sizes < first)[:, None] * _ABOVE_ANY_SCORE

    likeliest = pairs_of(ops.top_k(ops.transpose(ceilings), 1)[1][:, 0])
    found = sort(likeliest)
    blank = ops.zeros((last * num_rows,), "float32")
    known = [ops.scatter_update(blank, likeliest[:, None], x) for x in found]
    is_open = ops.ravel(ceilings > ops.maximum(found[0], found[1]) * (1 - TIE))
    is_open = ops.logical_and(is_open, known[0] <= 0)
    scores, bounds, weakest = update_rows(sort, known, is_open, width)

    def column(size: Tensor) -> tuple[Tensor, Tensor]:
        pairs = pairs_of(ops.relu(size - 1))
        least = ops.where(size > 0, ops.take(weakest, pairs), math.inf)
        return ops.transpose(ops.take(columns, pairs, axis=0)), least

    return SizeScores(ops.reshape(scores, (last, -1)), ops.reshape(bounds, (last, -1)), column)


def _ceilings(columns: Tensor, totals: Tensor, outsiders: Tensor) -> Tensor:
    """Bound the score of each size, `(K, b)`, from the columns, `(K, b, c)`, and their sums.

    For any λ, the k largest entries sum to at most k λ + Σ_i max(Δ[i, k] - λ, 0), with equality if
    λ lies between the k-th and the next. Columns differ little but in scale, so sorting one of them
    gives a good λ for all.
    """
    last, _, width = columns.shape
    sample = last // _SAMPLE_SHARE
    ranked = ops.pad(ops.transpose(ops.top_k(columns[sample], width)[0]), [(0, 1), (0, 0)])
    midpoints = (ranked[:last] + ranked[1 : last + 1]) / 2
    levels = ops.maximum(midpoints * totals * ops.divide_no_nan(1.0, totals[sample]), outsiders)
    raised = ops.sum(ops.maximum(columns, levels[:, :, None]), axis=2)
    left_out = width - sizes_up_to(last)[:, None]
    return raised * (1 + _ROUNDING) - left_out * levels


class _Sorted(NamedTuple):
    """What the columns sorted so far say of each size, `(K, b)`."""

    bound: Tensor  # (b,), on sets of those sizes with a label from outside
    scores: Tensor
    pending: Tensor  # 1 for an allowed size that is not yet sorted
    ceilings: Tensor  # On the pending sizes, else 0
    low: Tensor  # The nearest sorted size below
    at_low: Tensor  # That column's scaled sum of as many entries as this size
    high: Tensor
    at_high: Tensor


def sort_few_columns(
    joint: Tensor, runner_up: Tensor, gains: Gains, first: int, last: int
) -> SizeScores:
    """Score the sizes that might be best from `(b, c, S)`, most promising first.

    For any s₀, Δ[i, k] times (β² s₀ + k)² is convex in k, and so is the sum of its j largest
    entries. So two sorted columns bound every size between them by a chord. With s₀ the row's mean
    size, the chord is so tight that about ten columns settle a row, however many there are.
    """
    mass = ops.sum(joint, axis=1) * gains.counted
    total_size = ops.sum(mass * as_float32(gains.true_sizes), axis=1)
    mean_size = ops.divide_no_nan(total_size, ops.sum(mass, axis=1))

    def scale(size: Tensor) -> Tensor:
        return ops.square(1 / fbeta_ratio(1.0, ops.maximum(mean_size, 1), size, gains.beta))

    def sort_column(size: Tensor) -> tuple[Tensor, Tensor]:
        column = exact_einsum("bcs,bs->bc", joint, gains.at(size))
        return column, ops.transpose(ops.top_k(column, last)[0])

    zeros = ops.zeros((last, ops.shape(runner_up)[0]), "float32")
    sizes = sizes_up_to(last)[:, None] + zeros
    scales = scale(sizes)
    allowed = ops.cast(sizes >= first, "float32")
    # Chords mean nothing until the first and the last size are sorted, so those go first.
    is_end = ops.logical_or(ops.equal(sizes, first), ops.equal(sizes, last))
    ends = ops.cast(is_end, "float32") * _ABOVE_ANY_SCORE

    def is_open(state: _Sorted) -> Tensor:
        best = ops.maximum(ops.max(state.scores, axis=0), state.bound)
        return ops.any(ops.max(state.ceilings, axis=0) > best * (1 - TIE))

    def sort_next(state: _Sorted) -> _Sorted:
        # Masks are floats, because `where` is several times slower than a product.
        is_highest = ops.cast(state.ceilings >= ops.max(state.ceilings, axis=0), "float32")
        size = ops.max(is_highest * sizes, axis=0)
        up_to, from_on = (ops.cast(x, "float32") for x in (sizes <= size, sizes >= size))
        here = up_to * from_on

        ranked = sort_column(size)[1]
        outsider = runner_up * gains.most(size)
        sums = _sums.prefix_sums(ops.maximum(ranked, outsider))
        can_gain = ops.sum(ranked * here, axis=0) < outsider
        bound = ops.maximum(state.bound, ops.where(can_gain, ops.sum(sums * here, axis=0), 0.0))
        scores = ops.maximum(state.scores, here * _sums.total(ranked * up_to))

        sums = sums * scale(size)
        low = ops.maximum(state.low, from_on * size)
        high = ops.minimum(state.high, (1 - up_to) * last + size)
        rose = ops.minimum(low - state.low, 1)
        fell = ops.minimum(state.high - high, 1)
        at_low = rose * sums + (1 - rose) * state.at_low
        at_high = fell * sums + (1 - fell) * state.at_high
        chords = at_low * (high - sizes) + at_high * (sizes - low)
        chords = chords / (ops.maximum(high - low, 1) * scales)
        pending = state.pending * (1 - here)
        ceilings = ops.maximum(chords, ends) * pending
        return _Sorted(bound, scores, pending, ceilings, low, at_low, high, at_high)

    start = _Sorted(
        bound=zeros[0],
        scores=zeros,
        pending=allowed,
        ceilings=ends,
        low=zeros,
        at_low=zeros,
        high=zeros + (last + 1),
        at_high=zeros,
    )
    found = repeat_while(is_open, sort_next, start)

    def column(size: Tensor) -> tuple[Tensor, Tensor]:
        entries, ranked = sort_column(ops.maximum(size, 1))
        return ops.transpose(entries), _sorting.entry_at(ranked, size)

    return SizeScores(found.scores, found.bound[None], column)
