"""The general F-measure maximiser."""

from dataclasses import dataclass

import numpy as np
from keras import ops

from fmeasure_keras._arguments import check_beta
from fmeasure_keras._backend import Tensor, kernel
from fmeasure_keras.ops import _search, _values
from fmeasure_keras.ops._blocks import update_rows
from fmeasure_keras.ops._fbeta import fbeta_ratio


def gfm(
    joint: Tensor,
    p_empty: Tensor | None = None,
    *,
    beta: float = 1.0,
    min_labels: int = 0,
    max_labels: int | None = None,
) -> _search.Decision:
    """argmax_h E[F(y, h)], exactly, however the labels depend on each other.

    With Δ[i, k] = (1 + β²) Σ_s joint[i, s] / (β² s + k), the best set of size k holds the k largest
    entries of column k, and its expected F is their sum (Dembczyński et al., 2011). The empty set
    scores `p_empty`. Ties go to the smaller set, then the likelier label, then the lower index.

    Args:
        joint: P(y_i = 1, |y| = s) for s = 1..S, `(..., m, S)`. The best set may be larger than S.
        p_empty: P(y = 0), `(...)` or a scalar. `None` means 0.
        beta: How many times more recall matters than precision.
        min_labels: The fewest labels to predict.
        max_labels: The most labels to predict. `None` means m.

    Returns:
        A named tuple of float32 tensors: multi-hot `labels`, `(..., m)`, and `expected_f`, `(...)`.
        In a graph, a row with invalid values is NaN in both.
    """
    beta = check_beta(beta)
    joint = _values.as_float32(joint)
    if len(joint.shape) < 2 or not all(joint.shape[-2:]):
        raise ValueError(
            "`joint` must have shape (..., labels, sizes), with the last two lengths known and "
            f"above 0. For marginals, use `lfp`. Received: joint.shape={tuple(joint.shape)}"
        )
    sizes = _search.allowed_sizes(joint.shape[-2], min_labels, max_labels)

    p_empty = _values.as_float32(0.0 if p_empty is None else p_empty)
    if len(p_empty.shape) and not _values.same_shape(p_empty.shape, joint.shape[:-2]):
        raise ValueError(
            "`p_empty` must be a scalar, or have the shape of `joint` without its last two axes. "
            f"Received: p_empty.shape={tuple(p_empty.shape)}, joint.shape={tuple(joint.shape)}"
        )
    marginals = ops.sum(joint, axis=-1)
    valid = ops.logical_and(
        _check_joint(joint, marginals), _values.check_probabilities(p_empty[..., None], "p_empty")
    )
    return _decode(joint, marginals, p_empty, valid, beta=beta, sizes=sizes)


def _check_joint(joint: Tensor, marginals: Tensor) -> Tensor:
    # A NaN shows in its label's sum, so two reductions see every fault.
    valid = ops.logical_and(
        ops.min(joint, axis=(-2, -1), initial=0.0) >= -_values.SLACK,
        ops.all(marginals <= 1 + _values.SUM_SLACK, axis=-1),
    )
    rule = (
        "must hold probabilities, not logits or NaN, and each label's must sum to at most 1. "
        "For the output of a GFM head, use `layers.GFMDecoder`."
    )
    return _values.require(valid, joint, "joint", rule)


@kernel
def _decode(
    joint: Tensor,
    marginals: Tensor,
    p_empty: Tensor,
    valid: Tensor,
    *,
    beta: float,
    sizes: tuple[int, int],
) -> _search.Decision:
    num_labels, num_sizes = joint.shape[-2:]
    joint, marginals, p_empty = map(ops.stop_gradient, (joint, marginals, p_empty))
    decision = _search.search(
        _GFMRule(ops.reshape(joint, (-1, num_sizes)), num_labels, beta),
        ops.reshape(marginals, (-1, num_labels)),
        ops.reshape(ops.broadcast_to(p_empty, ops.shape(valid)), (-1,)),
        ops.reshape(valid, (-1,)),
        sizes,
        _search.shortlist_widths(sizes[0], num_labels),
    )
    return _search.with_batch_axes(decision, ops.shape(marginals))


@dataclass
class _GFMRule:
    """Scores sets by Δ. A label with marginal q adds at most q times the gain at s = 1."""

    joint: Tensor  # (n·m, S)
    num_labels: int
    beta: float

    def cost(self, width: int, largest: int) -> int:
        return width * (largest + self.joint.shape[1])

    def score(
        self, shortlist: _search.Shortlist, largest: int, low: np.ndarray, high: np.ndarray
    ) -> _search.Scores:
        positions = shortlist.rows[:, None] * self.num_labels + shortlist.labels
        joint = ops.take(self.joint, positions, axis=0)
        best, bound = self._score_all_sizes(joint, shortlist.runner_up, largest)

        # Gains fall with k, so those at an interval's low end hold for all of it.
        gains = self._gains(low)
        outside = ops.minimum(shortlist.runner_up * high, shortlist.remainder)
        beyond = ops.einsum("bs,ks->bk", ops.sum(joint, axis=1), gains) + outside * gains[:, 0]

        def members(size: Tensor) -> Tensor:
            column = ops.sum(joint * self._gains(ops.maximum(size, 1))[:, None, :], axis=2)
            return ops.take_along_axis(shortlist.labels, ops.top_k(column, largest)[1], axis=1)

        return _search.Scores(best, bound, beyond, members)

    def _gains(self, sizes: Tensor) -> Tensor:
        """Return what a hit adds to F, for predicted sizes `(K,)` and each true size: `(K, S)`."""
        true_sizes = ops.arange(1, self.joint.shape[1] + 1, dtype="float32")
        return fbeta_ratio(1.0, true_sizes, _values.as_float32(sizes)[:, None], self.beta)

    def _score_all_sizes(
        self, joint: Tensor, runner_up: Tensor, largest: int
    ) -> tuple[Tensor, ...]:
        ranks = ops.arange(largest, dtype="int32")

        def score_sizes(columns: Tensor) -> tuple[Tensor, Tensor]:
            gains = self._gains(columns + 1)
            ranked = ops.top_k(ops.einsum("bcs,ks->bkc", joint, gains), largest)[0]
            included = ops.cast(ranks <= columns[:, None], "float32")
            best = ops.sum(ranked * included, axis=2)
            # What the set would gain if a label from outside replaced each member that it can beat.
            outsider = (runner_up * gains[:, 0])[:, :, None]
            upside = ops.sum(ops.relu(outsider - ranked) * included, axis=2)
            return best, ops.where(upside > 0, best + upside, 0.0)

        columns_a_block = _search.BLOCK_FLOATS // joint.shape[1]
        if largest <= columns_a_block:
            return score_sizes(ranks)
        # Even one row's Δ is large, so it is never held whole.
        blank = ops.zeros((largest, ops.shape(joint)[0]), "float32")
        by_size = update_rows(
            lambda columns: [ops.transpose(x) for x in score_sizes(columns)],
            (blank, blank),
            ranks >= 0,
            columns_a_block,
        )
        return tuple(ops.transpose(x) for x in by_size)
