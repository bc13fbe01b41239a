"""The general F-measure maximiser, which forms Δ on ever wider shortlists."""

from dataclasses import dataclass

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor, exact_einsum, exact_matmul, kernel, min_with, sum_from
from fmeasure_keras._utils.arguments import check_beta, check_size_limits
from fmeasure_keras.ops import _values
from fmeasure_keras.ops._objective import check_zero_division
from fmeasure_keras.ops._values import run_checked
from fmeasure_keras.ops.decoding import _search, _sorting
from fmeasure_keras.ops.decoding._gfm_sizes import (
    Gains,
    SizeScores,
    sort_every_column,
    sort_few_columns,
    sort_promising_columns,
)
from fmeasure_keras.ops.decoding._sorting import top_labels

# Roughly what a shortlisted label takes, over its joint and the columns that are sorted.
_FLOATS_A_LABEL = 8
# Up to this width, forming all of Δ is quicker than sorting more of its columns.
_WIDEST_SQUARE = 128


def gfm(
    joint: Tensor,
    p_empty: Tensor | None = None,
    *,
    beta: float = 1.0,
    min_labels: int = 0,
    max_labels: int | None = None,
    zero_division: float = 1.0,
) -> _search.Decision:
    """Find the label set with the highest expected F, however the labels depend on each other.

    The result is exact. Ties go to the smaller set, then the likelier label, then the lower index.
    In a model, use `layers.GFMDecoder`.

    Args:
        joint: For each label, and each size s from 1 to S, the probability that the label is true
            and that s labels are true in all: `(..., m, S)`. The best set may be larger than S.
        p_empty: The probability that no label is true, `(...)` or a scalar. `None` means 0.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        min_labels: The fewest labels to predict for a row.
        max_labels: The most labels to predict for a row. `None` means no limit.
        zero_division: The F of predicting nothing where nothing is true, 0 or 1.

    Returns:
        A named tuple of float32 tensors: multi-hot `labels`, `(..., m)`, and `expected_f`, `(...)`.
        In a graph, a row with invalid values is NaN in both.

    Example:
        >>> joint = [[0, 2 / 3]] * 3  # Any two of three labels are true.
        >>> labels, expected_f = fk.ops.gfm(joint)
        >>> print(np.array(labels), f"{expected_f:.2f}")
        [1. 1. 1.] 0.80

    This is the general F-measure maximiser (Dembczyński et al., 2011). With Δ[i, k] = (1 + β²) Σ_s
    joint[i, s] / (β² s + k), the best set of size k holds the k largest entries of column k, and
    its expected F is their sum. The empty set scores `p_empty` times `zero_division`.
    """
    beta = check_beta(beta)
    zero_division = check_zero_division(zero_division)
    joint = _values.as_float32(joint)
    if len(joint.shape) < 2 or not all(joint.shape[-2:]):
        raise ValueError(
            "`joint` must have shape (..., labels, sizes), with the last two lengths known and "
            f"above 0. For marginals, use `lfp`. Received: joint.shape={tuple(joint.shape)}"
        )
    limits = check_size_limits(min_labels, max_labels)

    p_empty = _values.as_float32(0.0 if p_empty is None else p_empty)
    if len(p_empty.shape) and not _values.same_shape(p_empty.shape, joint.shape[:-2]):
        raise ValueError(
            "`p_empty` must be a scalar, or have the shape of `joint` without its last two axes. "
            f"Received: p_empty.shape={tuple(p_empty.shape)}, joint.shape={tuple(joint.shape)}"
        )
    return run_checked(
        _checked_gfm,
        ops.stop_gradient(joint),
        ops.stop_gradient(p_empty),
        ops.convert_to_tensor(beta, "float32"),
        free_axes=range(len(joint.shape) - 2),
        limits=limits,
        zero_division=zero_division,
    )


def _checked_gfm(
    joint: Tensor,
    p_empty: Tensor,
    beta: Tensor,
    *,
    limits: tuple[int, int | None],
    zero_division: float,
) -> _search.Decision:
    sizes = _search.allowed_sizes(joint.shape[-2], *limits)
    valid = _values.check_probabilities(p_empty[..., None], "p_empty")
    marginals = joint_marginals(joint, first_size=1)
    if _values.can_raise(joint):
        rule = (
            "must hold probabilities, not logits or NaN, and each label's must sum to at most 1. "
            "For the output of a GFM head, use `layers.GFMDecoder`."
        )
        least_of_labels = min_with(0.0, joint, axis=-1)
        not_negative = min_with(0.0, least_of_labels, axis=-1) >= -_values.SLACK
        _values.require(
            ops.logical_and(not_negative, are_marginals(marginals)), joint, "joint", rule
        )
    valid = ops.logical_and(valid, are_marginals(marginals))
    empty_score = _search.score_of_empty(p_empty, zero_division)
    return search_gfm(joint, marginals, empty_score, valid, beta, sizes=sizes, first_size=1)


@kernel
def joint_marginals(joint: Tensor, *, first_size: int) -> Tensor:
    """Sum `(..., S)` over the sizes above 0. This is the only pass over the whole joint."""
    sums = sum_from(1 - first_size, ops.reshape(joint, (-1, joint.shape[-1])))
    return ops.reshape(sums, ops.shape(joint)[:-1])


def are_marginals(marginals: Tensor) -> Tensor:
    """Map `(..., m)` to `(...)`. NaN and logits show in these sums, at no further cost."""
    return _values.rows_within(marginals, 1 + _values.SUM_SLACK)


@kernel
def search_gfm(
    joint: Tensor,
    marginals: Tensor,
    empty_score: Tensor,
    valid: Tensor,
    beta: Tensor,
    *,
    sizes: tuple[int, int],
    first_size: int,
) -> _search.Decision:
    """Run GFM on checked tensors.

    `joint` may have more labels than `marginals`, and a first column for size 0. Both are ignored,
    so that a head's output need not be sliced, which would copy it.
    """
    joint, marginals, empty_score = map(ops.stop_gradient, (joint, marginals, empty_score))
    solver = _GFMSolver(
        ops.reshape(joint, (-1, joint.shape[-1])),
        joint.shape[-2],
        ops.reshape(ops.broadcast_to(empty_score, ops.shape(valid)), (-1,)),
        Gains(_true_sizes(joint, first_size), beta),
        beta,
        sizes,
    )
    return _search.search(solver, marginals, valid)


def _true_sizes(joint: Tensor, first_size: int) -> np.ndarray:
    return np.arange(first_size, first_size + joint.shape[-1], dtype="float32")


@dataclass
class _GFMSolver:
    """Scores sets by Δ."""

    joint: Tensor  # (n·stride, S)
    stride: int
    empty_score: Tensor  # (n,)
    gains: Gains
    beta: Tensor
    sizes: tuple[int, int]

    def widths(self, num_labels: int) -> list[int]:
        return _search.growing_widths(self.sizes[0], num_labels)

    def cost(self, width: int) -> int:
        square = width * width // _FLOATS_A_LABEL if width <= _WIDEST_SQUARE else 0
        return width * _FLOATS_A_LABEL + square

    def solve(self, marginals: Tensor, rows: Tensor, width: int) -> _search.Attempt:
        num_labels = marginals.shape[1]
        needs_order = width < num_labels or width <= _search.FIRST_WIDTH
        if needs_order:
            labels, runner_up = top_labels(marginals, width)
            joint = self._joint_of(rows, labels)
        else:
            runner_up = ops.zeros_like(marginals[:, 0])
            by_row = ops.reshape(self.joint, (-1, self.stride, self.joint.shape[1]))
            joint = ops.take(by_row, rows, axis=0)[:, :width]
        found, mass, least = self._score_sizes(joint, runner_up, width)

        inside = exact_einsum("s,bs->b", self.gains.counted, mass)
        remainder = ops.maximum(ops.sum(marginals, axis=1) - inside, runner_up)
        # Gains fall with k, so those at an interval's low end hold for all of it.
        low, high = _search.intervals(width + 1, self.sizes[1])
        outside = ops.minimum(runner_up * high[:, None], remainder) * self.gains.most(low)[:, None]
        beyond = exact_einsum("ks,bs->kb", self.gains.at(low), mass) + outside

        empty_score = ops.take(self.empty_score, rows, axis=0)
        bounds = ops.concatenate([found.bounds, beyond])
        size, value, unproved = _search.choose_size(empty_score, found.scores, bounds, self.sizes)
        column, weakest = found.column(size)
        if needs_order:
            chosen = _best_of_shortlist(column, labels, size, weakest, num_labels)
        else:
            chosen = _best_of_all(column, marginals, size, weakest)
        value = _values.nan_unless(least >= -_values.SLACK, value)
        return _search.Attempt(chosen, value, unproved, runner_up, remainder)

    def solve_unpruned(self, marginals: Tensor) -> _search.Decision:
        num_labels = marginals.shape[1]
        last = max(self.sizes[1], 1)
        sizes = _values.sizes_up_to(last)
        delta = exact_matmul(self.joint, ops.transpose(self.gains.at(sizes)))
        delta = ops.transpose(
            ops.reshape(delta, (-1, self.stride, last))[:, :num_labels], (0, 2, 1)
        )
        ranked = ops.top_k(delta, last)[0]
        scores = ops.transpose(ops.sum(ranked * _values.as_float32(np.tri(last)), axis=2))
        size, value, _ = _search.choose_size(self.empty_score, scores, scores, self.sizes)
        is_chosen = ops.cast(ops.equal(size[:, None], sizes), "float32")[:, :, None]
        column, ranked = (ops.sum(x * is_chosen, axis=1) for x in (delta, ranked))
        weakest = _sorting.entry_at(ops.transpose(ranked), size)
        return _search.Decision(_sorting.mark_largest(column, size, weakest, axis=1), value)

    def _joint_of(self, rows: Tensor, labels: Tensor) -> Tensor:
        """Return a shortlist's joint: `(c, b, S)` if it is the narrowest, else `(b, c, S)`."""
        indices = rows * self.stride + labels
        is_narrow = labels.shape[0] <= _search.FIRST_WIDTH
        return ops.take(self.joint, indices if is_narrow else ops.transpose(indices), axis=0)

    def _score_sizes(
        self, joint: Tensor, runner_up: Tensor, width: int
    ) -> tuple[SizeScores, Tensor, Tensor]:
        """Also return each row's sum over the shortlist, `(b, S)`, and its least entry."""
        first, last = (max(min(size, width), 1) for size in self.sizes)
        if width <= _search.FIRST_WIDTH:
            found = sort_every_column(joint, runner_up, self.gains, first, last)
            return found, ops.sum(joint, axis=0), ops.min(ops.min(joint, axis=0), axis=1)
        scorer = sort_promising_columns if width <= _WIDEST_SQUARE else sort_few_columns
        found = scorer(joint, runner_up, self.gains, first, last)
        return found, ops.sum(joint, axis=1), ops.min(joint, axis=(1, 2))


def _best_of_all(column: Tensor, marginals: Tensor, size: Tensor, weakest: Tensor) -> Tensor:
    """Do what `_best_of_shortlist` does, but order the labels only if a tie calls for it."""
    num_labels = marginals.shape[1]
    kept = ops.cast(column >= weakest, "float32")

    def break_ties() -> Tensor:
        labels, _ = top_labels(marginals, num_labels)
        ordered = ops.take_along_axis(column, labels, axis=0)
        return _best_of_shortlist(ordered, labels, size, weakest, num_labels)

    return _values.shortcut(ops.all(ops.sum(kept, axis=0) <= size), ops.transpose(kept), break_ties)


def _best_of_shortlist(
    column: Tensor, labels: Tensor, size: Tensor, weakest: Tensor, num_labels: int
) -> Tensor:
    """Return the best sets, `(b, m)`, from the columns of the likeliest labels, both `(c, b)`."""
    values = _sorting.mark_largest(column, size, weakest, axis=0)
    count = ops.shape(labels)[1]
    positions = ops.arange(count, dtype="int32") * num_labels + labels
    blank = ops.zeros((count * num_labels,), "float32")
    flat = ops.scatter_update(blank, ops.reshape(positions, (-1, 1)), ops.ravel(values))
    return ops.reshape(flat, (-1, num_labels))
