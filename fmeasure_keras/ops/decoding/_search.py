"""The search that GFM and LFP share: solve on a shortlist, and widen it until that is enough.

The shortlist holds the labels with the largest marginals. A solver scores the best set of each size
within it, and bounds every set that reaches outside. A row whose best score reaches that bound is
finished. The others go on to a wider shortlist, and last to all labels.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor, max_with, needs_plain_ops
from fmeasure_keras._utils.arguments import check_size_limits
from fmeasure_keras.ops._counts import size_weights
from fmeasure_keras.ops._values import as_float32, nan_unless, spoil_rows
from fmeasure_keras.ops.decoding._blocks import update_rows
from fmeasure_keras.ops.decoding._sorting import NETWORK_WIDTH

# Scores this close, relatively, are tied, so that rounding does not choose between equal sets.
TIE = 5e-7

# One more wire of the sorting network holds the runner-up.
FIRST_WIDTH = NETWORK_WIDTH - 1
_SECOND_WIDTH = 32
_WIDENING = 8
_INTERVAL_RATIO = 1.25
# A flat row's proof needs a shortlist about this many times its crowd.
_WIDTH_OVER_CROWD = 5
# A batch with more than this share of flat rows skips the first attempt.
_MOSTLY = 0.75


class Decision(NamedTuple):
    """The best label set of each row.

    Attributes:
        labels: Multi-hot float32, `(..., m)`.
        expected_f: The expected F-measure of that set, `(...)`.
    """

    labels: Tensor
    expected_f: Tensor


class Attempt(NamedTuple):
    """What one shortlist gives for b rows."""

    labels: Tensor  # (b, m), the best set within it
    expected_f: Tensor  # (b,)
    unproved: Tensor  # (b,), whether another set might be better
    runner_up: Tensor  # (b,), a bound on each marginal outside
    remainder: Tensor  # (b,), a bound on their sum


class Solver(Protocol):
    """A way to find the best set within a shortlist."""

    beta: Tensor
    sizes: tuple[int, int]  # The smallest and largest set allowed

    def widths(self, num_labels: int) -> list[int]:
        """Return the widths to try, of which the last is all the labels."""

    def cost(self, width: int) -> int:
        """Return roughly how many floats one row takes."""

    def solve(self, marginals: Tensor, rows: Tensor, width: int) -> Attempt:
        """Solve the rows with these marginals, `(b, m)`, and indices, `(b,)`."""

    def solve_unpruned(self, marginals: Tensor) -> Decision:
        """Solve all rows on all labels, in ops that LiteRT and ONNX have."""


def allowed_sizes(num_labels: int, min_labels: int, max_labels: int | None) -> tuple[int, int]:
    """Return the smallest and largest set that may be predicted."""
    min_labels, max_labels = check_size_limits(min_labels, max_labels)
    if min_labels > num_labels:
        raise ValueError(
            f"`min_labels` must be at most the number of labels, {num_labels}. "
            f"Received: min_labels={min_labels}"
        )
    return min_labels, num_labels if max_labels is None else min(max_labels, num_labels)


def search(solver: Solver, marginals: Tensor, valid: Tensor) -> Decision:
    """Find the best set for each row of `(..., m)`. Rows that are not `valid` give NaN."""
    shape = ops.shape(marginals)
    num_labels = marginals.shape[-1]
    marginals = ops.reshape(marginals, (-1, num_labels))
    valid = ops.reshape(valid, (-1,))
    if marginals.shape[0] == 0:
        return Decision(ops.zeros(shape, "float32"), ops.zeros(shape[:-1], "float32"))
    found = (
        solver.solve_unpruned(marginals) if needs_plain_ops() else _widen(solver, marginals, valid)
    )
    expected_f = nan_unless(valid, found.expected_f)
    labels = spoil_rows(ops.logical_not(ops.isnan(expected_f)), found.labels)
    return Decision(ops.reshape(labels, shape), ops.reshape(expected_f, shape[:-1]))


class _Progress(NamedTuple):
    """Each row's best set so far."""

    labels: Tensor
    expected_f: Tensor
    width_needed: Tensor  # A guess, or 0 once the set is proved best


def _widen(solver: Solver, marginals: Tensor, valid: Tensor) -> Decision:
    num_labels = marginals.shape[1]

    def attempt(marginals: Tensor, rows: Tensor, width: int) -> _Progress:
        found = solver.solve(marginals, rows, width)
        return _Progress(found.labels, found.expected_f, _width_needed(found, width, solver.beta))

    def first_attempt() -> tuple[Tensor, ...]:
        rows = ops.arange(ops.shape(marginals)[0], dtype="int32")
        return tuple(attempt(marginals, rows, first_width))

    def no_attempt() -> tuple[Tensor, ...]:
        blank = ops.zeros_like(marginals)
        return blank, blank[:, 0], ops.maximum(crowd * _WIDTH_OVER_CROWD, 1.0)

    # As many labels as would hold the row's probability, if all were the likeliest.
    crowd = ops.divide_no_nan(ops.sum(marginals, axis=1), ops.max(marginals, axis=1))
    first_width, *widths = solver.widths(num_labels)
    if first_width > FIRST_WIDTH:
        widths.insert(0, first_width)
        progress = _Progress(*no_attempt())
    elif widths:
        # An untrained model's rows are all flat, and the first attempt would be lost on them.
        is_flat = ops.mean(ops.cast(crowd > first_width, "float32")) > _MOSTLY
        progress = _Progress(*ops.cond(is_flat, no_attempt, first_attempt))
    else:
        progress = _Progress(*first_attempt())
    for width in widths:

        def retry(rows: Tensor, width: int = width) -> Sequence[Tensor]:
            return attempt(ops.take(marginals, rows, axis=0), rows, width)

        chosen = ops.logical_and(valid, progress.width_needed > 0)
        if width < num_labels:
            chosen = ops.logical_and(chosen, progress.width_needed <= width)
        floats_a_row = num_labels + solver.cost(width)
        progress = _Progress(*update_rows(retry, progress, chosen, floats_a_row))
    return Decision(progress.labels, progress.expected_f)


def score_of_empty(p_empty: Tensor, zero_division: float) -> Tensor:
    # LiteRT's converter folds a product with 0 into a constant, which loses the batch's size.
    return p_empty if zero_division else ops.minimum(p_empty, 0.0)


def choose_size(
    empty_score: Tensor, scores: Tensor, bounds: Tensor, sizes: tuple[int, int]
) -> tuple[Tensor, Tensor, Tensor]:
    """Return each row's best size, its score, and whether `bounds` leave room for a better set.

    Args:
        empty_score: The score of the empty set, `(b,)`.
        scores: Those of the sizes 1..K, `(K, b)`.
        bounds: On every allowed set that was not scored, `(any, b)`.
        sizes: The smallest and largest set allowed.
    """
    smallest, limit = sizes
    scores = ops.concatenate([empty_score[None], scores])[smallest : limit + 1]
    largest = smallest + scores.shape[0] - 1
    below_largest = as_float32(np.arange(scores.shape[0])[::-1])[:, None]
    best = ops.max(scores, axis=0)
    cutoff = best * (1 - TIE)
    # A product is several times quicker than `where`.
    size = largest - ops.max(ops.cast(scores >= cutoff, "float32") * below_largest, axis=0)
    # A head estimates each label's row separately, so their sum can pass 1.
    return size, ops.clip(best, 0.0, 1.0), max_with(0.0, bounds, axis=0) > cutoff


def intervals(first: int, last: int) -> tuple[Tensor, Tensor]:
    """Cover first..last with intervals of geometrically growing length, and return their ends."""
    starts = [first]
    while starts[-1] <= last:
        starts.append(min(math.ceil(starts[-1] * _INTERVAL_RATIO), last + 1))
    edges = np.array(starts)
    return as_float32(edges[:-1]), as_float32(edges[1:] - 1)


def growing_widths(smallest: int, num_labels: int) -> list[int]:
    """Return growing widths that end at all labels, without those too near that to save work."""
    widths = [FIRST_WIDTH]
    width = _SECOND_WIDTH
    while 2 * width <= num_labels:
        widths.append(width)
        width *= _WIDENING
    return [width for width in widths if smallest <= width < num_labels] + [num_labels]


def _width_needed(found: Attempt, width: int, beta: Tensor) -> Tensor:
    """Guess how many labels are worth a place, so that a flat row skips widths that cannot do."""
    # A label raises the expected F if its marginal is above about F / (1 + β²), and those
    # at half of that still spoil the proof.
    crowded = found.runner_up > found.expected_f * size_weights(beta)[1] / 2
    crowd = ops.where(crowded, found.remainder / found.runner_up, 1.0)
    return ops.where(found.unproved, width + crowd, 0.0)
