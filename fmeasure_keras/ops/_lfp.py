"""The F-measure maximiser for independent labels.

Write F = hits / (a s + b k), with a = β² / (1 + β²) and b = 1 - a. Since 1/x = ∫ exp(-x t) dt, for
labels sorted by falling p, with u = exp(-a t) and G(t) = Π_j (1 - p_j + p_j u):

    E[F | top k] = ∫ exp(-b k t) G(t) Σ_{i ≤ k} p_i u / (1 - p_i + p_i u) dt

So each quadrature node takes one product and one cumulative sum, whatever β is.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from keras import ops

from fmeasure_keras._arguments import check_beta
from fmeasure_keras._backend import Tensor, kernel
from fmeasure_keras.ops import _search, _values
from fmeasure_keras.ops._blocks import update_rows
from fmeasure_keras.ops._fbeta import size_weights

_STEP = 0.5
_RUN = 32


def lfp(
    marginals: Tensor, *, beta: float = 1.0, min_labels: int = 0, max_labels: int | None = None
) -> _search.Decision:
    """argmax_h E[F(y, h)] for independent labels, in O(m log m).

    The best set holds the k likeliest labels for some k, which may be 0 (Lewis, 1995). Ties go to
    the smaller set, then the lower index.

    Args:
        marginals: P(y_i = 1), `(..., m)`.
        beta: How many times more recall matters than precision.
        min_labels: The fewest labels to predict.
        max_labels: The most labels to predict. `None` means m.

    Returns:
        A named tuple of float32 tensors: multi-hot `labels`, `(..., m)`, and `expected_f`, `(...)`.
        In a graph, a row with invalid values is NaN in both.
    """
    beta = check_beta(beta)
    marginals = _values.as_float32(marginals)
    if len(marginals.shape) < 1 or not marginals.shape[-1]:
        raise ValueError(
            "`marginals` must have shape (..., labels), with the last length known and above 0. "
            f"Received: marginals.shape={tuple(marginals.shape)}"
        )
    sizes = _search.allowed_sizes(marginals.shape[-1], min_labels, max_labels)
    valid = _values.check_probabilities(marginals, "marginals")
    return _decode(marginals, valid, beta=beta, sizes=sizes)


class _Nodes(NamedTuple):
    """Constants of the integrand at each node t."""

    weight: np.ndarray  # The quadrature weight times u
    decay: np.ndarray  # b t
    loss: np.ndarray  # 1 - u


def _nodes(num_labels: int, beta: float) -> _Nodes:
    """Return a double-exponential rule that integrates exp(-x t) to 1e-7 for 1 ≤ x ≤ m."""
    x = np.arange(-2.5, math.log(num_labels * math.log(1e7)) + _STEP, _STEP)
    t = np.exp(x - np.exp(-x)) / num_labels
    a, b = size_weights(beta)
    weight = _STEP * t * (1 + np.exp(-x)) * np.exp(-a * t)
    # Staying below 1 keeps each factor of G positive, even for p = 1, so it can be divided out.
    loss = np.minimum(-np.expm1(-a * t), 1 - 2**-23)
    return _Nodes(*(constants.astype("float32") for constants in (weight, b * t, loss)))


@kernel
def _decode(
    marginals: Tensor, valid: Tensor, *, beta: float, sizes: tuple[int, int]
) -> _search.Decision:
    shape, num_labels = ops.shape(marginals), marginals.shape[-1]
    marginals = ops.clip(ops.reshape(ops.stop_gradient(marginals), (-1, num_labels)), 0.0, 1.0)
    valid = ops.reshape(valid, (-1,))
    nodes = _nodes(num_labels, beta)
    # P(y = 0) is G at u = 0.
    products = _products(marginals, valid, np.append(nodes.loss, np.float32(1)))
    rule = _LFPRule(products[:, :-1] * nodes.weight, nodes)
    # No label beyond the largest allowed set can be in the best one.
    widths = _search.shortlist_widths(*sizes)
    decision = _search.search(rule, marginals, products[:, -1], valid, sizes, widths)
    return _search.with_batch_axes(decision, shape)


def _products(marginals: Tensor, valid: Tensor, loss: np.ndarray) -> Tensor:
    """Return Π_j (1 - p_j loss) for each row and each entry of `loss`."""

    def compute(rows: Tensor) -> tuple[Tensor]:
        p = ops.take(marginals, rows, axis=0)
        # Multiplying factors near 1 directly would lose a rounding error to every label.
        return (ops.exp(ops.sum(ops.log1p(p[:, None, :] * -loss[:, None]), axis=2)),)

    blank = ops.zeros((ops.shape(marginals)[0], len(loss)), "float32")
    block_size = _search.BLOCK_FLOATS // (marginals.shape[1] * len(loss))
    return update_rows(compute, (blank,), valid, block_size)[0]


@dataclass
class _LFPRule:
    """Scores the top k by the integral. A label's term, over its p, is larger for a larger p."""

    weights: Tensor  # (n, nodes): G, times u and the quadrature weight
    nodes: _Nodes

    def cost(self, width: int, largest: int) -> int:
        return width * len(self.nodes.loss)

    def score(
        self, shortlist: _search.Shortlist, largest: int, low: np.ndarray, high: np.ndarray
    ) -> _search.Scores:
        weights = ops.take(self.weights, shortlist.rows, axis=0)
        p = shortlist.marginals[:, :largest, None]
        sums = _prefix_sums(p / (1 - p * self.nodes.loss)) * weights[:, None, :]
        best = ops.sum(sums * self._discounts(ops.arange(1, largest + 1, dtype="float32")), axis=2)

        # Discounts fall with k, so those at an interval's low end hold for all of it.
        discounts = ops.transpose(self._discounts(low))
        outside = ops.minimum(shortlist.runner_up * (high - largest), shortlist.remainder)
        rate = weights / (1 - shortlist.runner_up * self.nodes.loss)
        beyond = ops.matmul(sums[:, -1], discounts) + outside * ops.matmul(rate, discounts)
        return _search.Scores(
            best, ops.zeros_like(best), beyond, lambda _: shortlist.labels[:, :largest]
        )

    def _discounts(self, sizes: Tensor) -> Tensor:
        """Return exp(-b k t) for sizes `(K,)` and each node: `(K, nodes)`."""
        return ops.exp(_values.as_float32(sizes)[:, None] * -self.nodes.decay)


def _prefix_sums(x: Tensor) -> Tensor:
    """Sum `(b, c, nodes)` cumulatively along c, in short runs so that rounding stays small."""
    _, length, depth = x.shape
    if length <= _RUN:
        return ops.cumsum(x, axis=1)
    num_runs = math.ceil(length / _RUN)
    x = ops.pad(x, [(0, 0), (0, num_runs * _RUN - length), (0, 0)])
    runs = ops.cumsum(ops.reshape(x, (-1, num_runs, _RUN, depth)), axis=2)
    before = ops.pad(_prefix_sums(runs[:, :-1, -1]), [(0, 0), (1, 0), (0, 0)])
    return ops.reshape(runs + before[:, :, None], (-1, num_runs * _RUN, depth))[:, :length]
