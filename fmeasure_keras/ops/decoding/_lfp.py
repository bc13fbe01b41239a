"""The F-measure maximiser for independent labels.

Write F = hits / (a s + b k), with a = β² / (1 + β²) and b = 1 - a. Since 1/x = ∫ exp(-x t) dt, for
labels sorted by falling p, with u = exp(-a t) and G(t) = Π_j (1 - p_j + p_j u):

    E[F | top k] = ∫ exp(-b k t) G(t) Σ_{i ≤ k} p_i u / (1 - p_i + p_i u) dt

So each quadrature node takes one product and one cumulative sum, whatever β is.
"""

import itertools
import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from keras import ops

from fmeasure_keras._arguments import check_beta
from fmeasure_keras._backend import Tensor, kernel, needs_plain_ops
from fmeasure_keras.ops import _sums, _values
from fmeasure_keras.ops._counts import size_weights
from fmeasure_keras.ops._objective import check_zero_division
from fmeasure_keras.ops.decoding import _search, _sorting
from fmeasure_keras.ops.decoding._quadrature import reciprocal_rule
from fmeasure_keras.ops.decoding._shortlist import power_sums, top_marginals

_MOST_FACTORS = 32
_SERIES_TERMS = 6
_SERIES_ERROR = 1e-7
_BELOW_ONE = 1 - 2**-23
# A block is sized as if this many nodes of a label took one float.
_NODES_A_FLOAT = 4


def lfp(
    marginals: Tensor,
    *,
    beta: float = 1.0,
    min_labels: int = 0,
    max_labels: int | None = None,
    zero_division: float = 1.0,
) -> _search.Decision:
    """Find the label set with the highest expected F, if the labels are independent.

    The result is exact, and takes O(m log m). Ties go to the smaller set, then the lower index. In
    a model, use `layers.LFPDecoder`.

    Args:
        marginals: Each label's probability, `(..., m)`.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        min_labels: The fewest labels to predict for a row.
        max_labels: The most labels to predict for a row. `None` means no limit.
        zero_division: The F of predicting nothing where nothing is true, 0 or 1.

    Returns:
        A named tuple of float32 tensors: multi-hot `labels`, `(..., m)`, and `expected_f`, `(...)`.
        In a graph, a row with invalid values is NaN in both.

    Example:
        >>> labels, expected_f = fk.ops.lfp([0.5, 0.5, 0.0])
        >>> print(np.array(labels), f"{expected_f:.2f}")
        [1. 1. 0.] 0.58

    The best set holds the k likeliest labels for some k, which may be 0 (Lewis, 1995).
    """
    beta = check_beta(beta)
    zero_division = check_zero_division(zero_division)
    marginals = _values.as_float32(marginals)
    if len(marginals.shape) < 1 or not marginals.shape[-1]:
        raise ValueError(
            "`marginals` must have shape (..., labels), with the last length known and above 0. "
            f"Received: marginals.shape={tuple(marginals.shape)}"
        )
    sizes = _search.allowed_sizes(marginals.shape[-1], min_labels, max_labels)
    valid = _values.check_probabilities(marginals, "marginals")
    return search_lfp(marginals, valid, beta, sizes=sizes, zero_division=zero_division)


class _Nodes(NamedTuple):
    """Constants of the integrand at each node t."""

    weight: Tensor  # The quadrature weight times u
    decay: Tensor  # b t
    loss: Tensor  # 1 - u


def _nodes(num_labels: int, beta: Tensor) -> _Nodes:
    t, weight = map(_values.as_float32, reciprocal_rule(num_labels))
    a, b = size_weights(beta)
    # Staying below 1 keeps each factor of G positive, even for p = 1, so it can be divided out.
    loss = ops.minimum(_sums.one_minus_exp(a * t), _BELOW_ONE)
    return _Nodes(weight * ops.exp(-a * t), b * t, loss)


def _powers(x: Tensor) -> Tensor:
    return ops.stack([*itertools.accumulate([x] * _SERIES_TERMS, operator.mul)])


@kernel
def search_lfp(
    marginals: Tensor, valid: Tensor, beta: Tensor, *, sizes: tuple[int, int], zero_division: float
) -> _search.Decision:
    """Run LFP on checked tensors."""
    solver = _LFPSolver(_nodes(marginals.shape[-1], beta), beta, sizes, zero_division)
    return _search.search(solver, ops.stop_gradient(marginals), valid)


@dataclass
class _LFPSolver:
    """Scores the top k by the integral. A label's term, over its p, is larger for a larger p."""

    nodes: _Nodes
    beta: Tensor
    sizes: tuple[int, int]
    zero_division: float

    def cost(self, width: int) -> int:
        return width * self.nodes.loss.shape[0] // _NODES_A_FLOAT

    def solve(self, marginals: Tensor, rows: Tensor, width: int) -> _search.Attempt:
        top, runner_up = top_marginals(marginals, width)
        others = None
        remainder = ops.zeros_like(runner_up)
        inexact = remainder
        loss = self.nodes.loss[:, None]
        if width < marginals.shape[1]:
            others, remainder, inexact = self._product_of_others(marginals, runner_up, width)
        empty_score, scores, weights, sums = self._score(top, others)

        # Discounts fall with k, so those at an interval's low end hold for all of it.
        low, high = _search.intervals(width + 1, self.sizes[1])
        outside = ops.minimum(runner_up * (high[:, None] - width), remainder)
        discounts = self._discounts(low)
        rate = weights / (1 - ops.minimum(runner_up, 1.0) * loss)
        beyond = ops.matmul(discounts, sums[-1]) + outside * ops.matmul(discounts, rate)

        size, value, unproved = _search.choose_size(empty_score, scores, beyond, self.sizes)
        labels = _sorting.mark_largest(marginals, size, _sorting.entry_at(top, size), axis=1)
        unproved = ops.logical_or(unproved, inexact > _SERIES_ERROR)
        return _search.Attempt(labels, value, unproved, runner_up, remainder)

    def solve_unpruned(self, marginals: Tensor) -> _search.Decision:
        top = ops.transpose(ops.top_k(marginals, marginals.shape[1])[0])
        empty_score, scores, _, _ = self._score(top, None)
        size, value, _ = _search.choose_size(empty_score, scores, scores, self.sizes)
        labels = _sorting.mark_largest(marginals, size, _sorting.entry_at(top, size), axis=1)
        return _search.Decision(labels, value)

    def _score(self, top: Tensor, others: Tensor | None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the scores of no label and of each top k, and the weights and sums behind them."""
        p = ops.clip(top, 0.0, 1.0)
        loss = self.nodes.loss[:, None]
        factors = 1 - p[:, None] * loss
        # ONNX has no log1p.
        if p.shape[0] <= _MOST_FACTORS or needs_plain_ops():
            product, p_empty = ops.prod(factors, axis=0), ops.prod(1 - p, axis=0)
        else:
            # Multiplying factors near 1 directly would lose a rounding error to every label.
            product, p_empty = (ops.exp(_sums.total(ops.log1p(-x))) for x in (p[:, None] * loss, p))
        if others is not None:
            product = product * others[1:]
            p_empty = p_empty * others[0]

        last = max(min(p.shape[0], self.sizes[1]), 1)
        weights = product * self.nodes.weight[:, None]
        sums = _sums.prefix_sums((p[:, None] / factors)[:last]) * weights
        scores = ops.einsum("kt,ktb->kb", self._discounts(ops.arange(1, last + 1)), sums)
        return p_empty * self.zero_division, scores, weights, sums

    def _product_of_others(
        self, marginals: Tensor, runner_up: Tensor, width: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the factor of G from outside the shortlist, at u = 0 and then at each node.

        Those p are small, so log Π (1 - p x) = -Σ_n x^n Σ p^n / n needs only a few power sums,
        however many nodes there are. Also returns Σ p, and a bound on the terms left out.
        """
        powers = _powers(runner_up)
        sums = ops.maximum(power_sums(marginals, runner_up, _SERIES_TERMS) - width * powers, powers)
        losses = ops.pad(self.nodes.loss, [(1, 0)], constant_values=1.0)
        coefficients = ops.transpose(_powers(losses)) / -np.arange(
            1, _SERIES_TERMS + 1, dtype="float32"
        )
        error = sums[-1] * runner_up / ((_SERIES_TERMS + 1) * ops.relu(1 - runner_up))
        return ops.exp(ops.matmul(coefficients, sums)), sums[0], error

    def _discounts(self, sizes: Tensor) -> Tensor:
        """Return exp(-b k t) for sizes `(K,)` and each node: `(K, nodes)`."""
        return ops.exp(_values.as_float32(sizes)[:, None] * -self.nodes.decay)
