"""The search that GFM and LFP share: solve on a shortlist, and widen it until that is enough.

The shortlist holds the labels with the largest marginals. A rule scores the best set of each size
within it, and bounds every set that reaches outside. A row whose best score reaches that bound is
finished. The others go on to a wider shortlist, and last to all labels.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from keras import ops

from fmeasure_keras._arguments import check_size_limits
from fmeasure_keras._backend import Tensor
from fmeasure_keras.ops._blocks import update_rows

# Scores this close, relatively, are tied, so that rounding does not choose between equal sets.
_TIE = 5e-7

_FIRST_WIDTH = 8
_WIDENING = 4
_INTERVAL_RATIO = 1.25

# Floats that one block of work may hold. Few rows survive the first shortlist, and a block costs
# the same however empty it is, so later blocks are smaller.
BLOCK_FLOATS = 2**20
_LATER_BLOCK_FLOATS = 2**16


class Decision(NamedTuple):
    """The best label set of each row.

    Attributes:
        labels: Multi-hot float32, `(..., m)`.
        expected_f: The expected F-measure of that set, `(...)`.
    """

    labels: Tensor
    expected_f: Tensor


class Shortlist(NamedTuple):
    """The c likeliest labels of b rows, likeliest first."""

    rows: Tensor  # (b,), indices into the batch
    labels: Tensor  # (b, c), indices of labels
    marginals: Tensor  # (b, c)
    runner_up: Tensor  # (b, 1), the largest marginal outside, or 0
    remainder: Tensor  # (b, 1), the sum of the marginals outside


class Scores(NamedTuple):
    """What a rule knows about the sets of sizes 1..K, and beyond."""

    best: Tensor  # (b, K), the expected F of the best shortlisted set of each size
    bound: Tensor  # (b, K), on sets of that size that would score more, or 0 if none can
    bound_beyond: Tensor  # (b, intervals), on sets larger than the shortlist
    members: Callable[[Tensor], Tensor]  # from sizes (b,) to label indices (b, K), best first


class Rule(Protocol):
    """A way to score label sets."""

    def cost(self, width: int, largest: int) -> int:
        """Return roughly how many floats scoring one row takes."""

    def score(
        self, shortlist: Shortlist, largest: int, low: np.ndarray, high: np.ndarray
    ) -> Scores:
        """Score the sizes 1..largest, and bound the sizes in each interval [low, high]."""


def allowed_sizes(num_labels: int, min_labels: int, max_labels: int | None) -> tuple[int, int]:
    """Return the smallest and largest set that may be predicted."""
    min_labels, max_labels = check_size_limits(min_labels, max_labels)
    if min_labels > num_labels:
        raise ValueError(
            f"`min_labels` must be at most the number of labels, {num_labels}. "
            f"Received: min_labels={min_labels}"
        )
    return min_labels, num_labels if max_labels is None else min(max_labels, num_labels)


def shortlist_widths(smallest: int, full: int) -> list[int]:
    """Return growing widths that end at `full`, without those too near it to save work."""
    widths, width = [], max(_FIRST_WIDTH, smallest)
    while 2 * width <= full:
        widths.append(width)
        width *= _WIDENING
    return [*widths, max(full, 1)]


def search(
    rule: Rule,
    marginals: Tensor,
    p_empty: Tensor,
    valid: Tensor,
    sizes: tuple[int, int],
    widths: Sequence[int],
) -> Decision:
    """Find each valid row's best set. Invalid rows are never looked at, and stay NaN.

    Args:
        rule: Scores the sets.
        marginals: `(n, m)`.
        p_empty: The score of the empty set, `(n,)`.
        valid: `(n,)`.
        sizes: The smallest and largest set allowed.
        widths: The shortlist widths to try. The last must be enough for every row.
    """
    num_labels = marginals.shape[1]
    labels, expected_f = ops.full_like(marginals, math.nan), ops.full_like(p_empty, math.nan)
    unproved = valid
    for width in widths:

        def solve(rows: Tensor, width: int = width) -> tuple[Tensor, Tensor, Tensor]:
            shortlist = _shortlist(marginals, rows, width)
            return _solve(rule, shortlist, ops.take(p_empty, rows, axis=0), sizes, num_labels)

        floats = BLOCK_FLOATS if width == widths[0] else _LATER_BLOCK_FLOATS
        block_size = floats // (num_labels + rule.cost(width, min(width, sizes[1])))
        labels, expected_f, unproved = update_rows(
            solve, (labels, expected_f, unproved), unproved, block_size
        )
    return Decision(labels, expected_f)


def with_batch_axes(decision: Decision, shape: Sequence[Tensor]) -> Decision:
    """Reshape a decision for `(n, m)` to one for `shape`, `(..., m)`."""
    labels, expected_f = decision
    return Decision(ops.reshape(labels, shape), ops.reshape(expected_f, shape[:-1]))


def _shortlist(marginals: Tensor, rows: Tensor, width: int) -> Shortlist:
    marginals = ops.take(marginals, rows, axis=0)
    # top_k puts the lower index first among equals, which is the last step of breaking ties.
    top, labels = ops.top_k(marginals, min(width + 1, marginals.shape[1]))
    runner_up = ops.sum(top[:, width:], axis=1, keepdims=True)
    top = top[:, :width]
    remainder = ops.sum(marginals, axis=1, keepdims=True) - ops.sum(top, axis=1, keepdims=True)
    return Shortlist(rows, labels[:, :width], top, runner_up, ops.maximum(remainder, runner_up))


def _solve(
    rule: Rule, shortlist: Shortlist, p_empty: Tensor, sizes: tuple[int, int], num_labels: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the best shortlisted set, its score, and whether another set might be better."""
    smallest, limit = sizes
    width = shortlist.labels.shape[1]
    largest = max(min(width, limit), 1)
    scores = rule.score(shortlist, largest, *_intervals(width + 1, limit))

    size_range = np.arange(largest + 1, dtype="int32")
    allowed = (smallest <= size_range) & (size_range <= limit)
    values = ops.where(allowed, ops.concatenate([p_empty[:, None], scores.best], axis=1), -1.0)
    cutoff = ops.max(values, axis=1, keepdims=True) * (1 - _TIE)
    size = ops.min(ops.where(values >= cutoff, size_range, largest), axis=1)
    value = ops.sum(ops.where(ops.equal(size[:, None], size_range), values, 0.0), axis=1)

    bounds = [ops.where(allowed[1:], scores.bound, 0.0), scores.bound_beyond]
    unproved = ops.any(ops.concatenate(bounds, axis=1) > cutoff, axis=1)
    included = ops.cast(size[:, None] >= size_range[1:], "float32")
    labels = _multi_hot(scores.members(size), included, num_labels)
    # A head estimates each label's row separately, so their sum can pass 1.
    return labels, ops.clip(value, 0.0, 1.0), unproved


def _intervals(first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
    """Cover first..last with intervals of geometrically growing length, and return their ends."""
    starts = [first]
    while starts[-1] <= last:
        starts.append(min(math.ceil(starts[-1] * _INTERVAL_RATIO), last + 1))
    edges = np.array(starts, "float32")
    return edges[:-1], edges[1:] - 1


def _multi_hot(indices: Tensor, values: Tensor, num_labels: int) -> Tensor:
    rows = ops.cumsum(ops.ones_like(indices), axis=0) - 1
    positions = ops.stack([rows, indices], axis=-1)
    return ops.scatter(positions, values, (ops.shape(indices)[0], num_labels))
