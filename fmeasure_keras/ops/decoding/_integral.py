"""Expected F for independent labels, as an integral.

Write F = hits / (a s + b k), with a = β² / (1 + β²) and b = 1 - a. Since 1/x = ∫ exp(-x t) dt, with
u = exp(-a t) and G(t) = Π_j (1 - p_j + p_j u), a set A of k labels has

    E[F | A] = ∫ exp(-b k t) G(t) Σ_{i in A} p_i u / (1 - p_i + p_i u) dt

So each quadrature node takes one product and one sum, whatever β is. The batch is the last axis.
"""

import functools
import math
from typing import NamedTuple, Self

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor, exact_einsum, exact_matmul, needs_plain_ops
from fmeasure_keras.ops import _sums
from fmeasure_keras.ops._counts import size_weights
from fmeasure_keras.ops._values import as_float32, sizes_up_to

_MOST_FACTORS = 32
_BELOW_ONE = 1 - 2**-23

_TOLERANCE = 1e-7
_STEP = 0.25


class TopScores(NamedTuple):
    """What the integral gives for the likeliest labels."""

    p_empty: Tensor  # (b,)
    scores: Tensor  # (K, b), of each top k
    weights: Tensor  # (nodes, b), the quadrature weight times u G
    sums: Tensor  # (K, nodes, b), the weights times Σ p / (1 - p + p u) over each top k


class Nodes(NamedTuple):
    """Constants of the integrand at each node t."""

    weight: Tensor  # The quadrature weight times u
    decay: Tensor  # b t
    loss: Tensor  # 1 - u

    @classmethod
    def for_labels(cls, num_labels: int, beta: Tensor) -> Self:
        t, weight = map(as_float32, reciprocal_rule(num_labels))
        a, b = size_weights(beta)
        # Staying below 1 keeps each factor of G positive, even for p = 1, so it can be divided out.
        loss = ops.minimum(_sums.one_minus_exp(a * t), _BELOW_ONE)
        return cls(weight * ops.exp(-a * t), b * t, loss)

    def discounts(self, sizes: Tensor) -> Tensor:
        """Return exp(-b k t) for sizes `(...)` and each node: `(..., nodes)`."""
        return ops.exp(sizes[..., None] * -self.decay)

    def product_by_series(self, power_sums: Tensor) -> Tensor:
        """Return some labels' factor of G, at u = 0 and then at each node: `(1 + nodes, b)`.

        log Π (1 - p x) = -Σ_n x^n Σ p^n / n, so where p x is small, a few sums Σ p^n, `(terms, b)`,
        are enough, however many nodes there are.
        """
        terms = power_sums.shape[0]
        losses = ops.pad(self.loss, [(1, 0)], constant_values=1.0)
        exponents = sizes_up_to(terms)
        return ops.exp(exact_matmul(ops.transpose(powers(losses, terms)) / -exponents, power_sums))

    def score_top(self, top: Tensor, others: Tensor | None, largest: int) -> TopScores:
        """Score each top k of falling marginals, `(width, b)`, for k up to `largest`.

        `others` is the `product_by_series` of the remaining labels, if there are any.
        """
        p = ops.clip(top, 0.0, 1.0)
        loss = self.loss[:, None]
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

        last = max(min(p.shape[0], largest), 1)
        weights = product * self.weight[:, None]
        sums = _sums.prefix_sums((p[:, None] / factors)[:last]) * weights
        scores = exact_einsum("kt,ktb->kb", self.discounts(sizes_up_to(last)), sums)
        return TopScores(p_empty, scores, weights, sums)


def powers(x: Tensor, count: int) -> Tensor:
    """Stack x, x², ..., up to this many."""
    return ops.stack(list(_sums.each_power(x, count)))


@functools.cache
def reciprocal_rule(largest: int) -> tuple[np.ndarray, np.ndarray]:
    """Return positive t and w with Σ w exp(-x t) = 1/x, to a relative 1e-7, for x in [1, largest].

    A fine double-exponential rule for 1/x = ∫ exp(-x t) dt is the squared length of the vector
    √w exp(-x t / 2). Projecting t on that vector's leading singular directions, over the range of
    x, keeps the accuracy with far fewer nodes, as Gauss's rule does for polynomials.
    """
    grid = np.arange(-3.5, math.log(25 * largest), _STEP)
    t = np.exp(grid - np.exp(-grid)) / largest
    # The vector at x = 1.
    roots = np.sqrt(_STEP * t * (1 + np.exp(-grid)) * np.exp(-t))
    x = np.geomspace(1, largest, 400)[:, None]
    basis = np.linalg.svd(np.sqrt(x) * roots * np.exp((1 - x) * t / 2), full_matrices=False)[2]
    for rank in range(1, len(t) + 1):
        nodes, rotation = np.linalg.eigh(basis[:rank] * t @ basis[:rank].T)
        weights = (basis[:rank] @ roots @ rotation) ** 2 * np.exp(nodes)
        if np.abs(x * np.exp(-x * nodes) @ weights - 1).max() < _TOLERANCE:
            break
    return nodes, weights
