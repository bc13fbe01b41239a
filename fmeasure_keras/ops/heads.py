"""The GFM heads' distributions and likelihoods, in the layout that `outputs` describes."""

import math

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor, exact_matmul
from fmeasure_keras.ops import _sums
from fmeasure_keras.ops._values import as_float32
from fmeasure_keras.ops.decoding._gfm import joint_marginals

# Heads bound their logits so that a product of two sigmoids stays above the losses' floor.
_LARGEST_LOGIT = 30.0

NO_UNKNOWN_ADVICE = (
    "Encode labels as multi-hot. A GFM head learns how many labels a row has, so it cannot train "
    "on unknown or soft ones: drop those rows, or train sigmoids with "
    "`losses.AdaptiveBetaBCE(ignore_label=...)`."
)

# Gradients divide by a probability, so this leaves float32 room for weights and loss scaling.
_SMALLEST_PROBABILITY = 1e-30
# The ε of the truncated log-likelihood (Decubber et al., 2018, equation 13).
_TRUNCATION = 1e-10

# Sets this many times larger than the largest modelled are taken to be impossible.
_HEADROOM = 8


def row_softmax(logits: Tensor) -> Tensor:
    """Return the softmax of each row of `(n, rows, S + 1)`."""
    top = ops.max(ops.stop_gradient(logits), axis=2, keepdims=True)
    return ops.softmax(_bounded(logits, top - 2 * _LARGEST_LOGIT, None))


def proportional_odds(
    logits: Tensor, locations: Tensor, cut_points: Tensor, may_cross: bool
) -> Tensor:
    """Return P(y_i = 0), then σ(logit) P(s | y_i = 1), with P(≤ s | y_i = 1) = σ(b_s - location).

    Args:
        logits: `(n, rows)`.
        locations: `(n, rows)`.
        cut_points: b, `(rows, S - 1)`, with S ≥ 2.
        may_cross: Whether b can fall.

    Returns:
        `(n, rows, S + 1)`.
    """
    # Sizes go first until the end, so that every op runs along long vectors.
    cut_points = ops.transpose(cut_points)[:, None]
    margins = _bounded(cut_points - locations)
    one = ops.ones_like(locations)[None]
    # σ(a) - σ(b) cancels in float32, but it equals σ(a) σ(-b) (1 - exp(b - a)).
    at_most = ops.concatenate([ops.sigmoid(margins), one])
    at_least = ops.concatenate([one, ops.sigmoid(-margins)])
    gaps = ops.relu(cut_points[1:] - cut_points[:-1])
    widths = ops.pad(_sums.one_minus_exp(gaps), [(1, 1), (0, 0), (0, 0)], constant_values=1.0)
    sizes = at_most * at_least * widths
    # Crossed cut points give a size probability 0, and leave the others summing to more than 1.
    return with_presence(logits, sizes / ops.sum(sizes, axis=0) if may_cross else sizes)


def with_presence(logits: Tensor, sizes: Tensor) -> Tensor:
    """Join the logits of P(y_i = 1), `(n, rows)`, and P(s | y_i = 1), `(S, n, rows)`."""
    logits = _bounded(logits)[None]
    output = ops.concatenate([ops.sigmoid(-logits), ops.sigmoid(logits) * sizes])
    return ops.transpose(output, (1, 2, 0))


def _bounded(
    logits: Tensor, low: Tensor = -_LARGEST_LOGIT, high: float | None = _LARGEST_LOGIT
) -> Tensor:
    """Clip the values but not the gradient, which a probability that underflows would lose."""
    values = ops.stop_gradient(logits)
    clipped = ops.maximum(values, low) if high is None else ops.clip(values, low, high)
    return clipped + (logits - values)


def true_classes(y_true: Tensor, max_cardinality: int) -> Tensor:
    """Return y_i·|y| for each label, and then |y|: `(n, m + 1)`."""
    size = ops.minimum(ops.sum(y_true, axis=1, keepdims=True), max_cardinality)
    return ops.concatenate([y_true * size, size], axis=1)


def cross_entropies(y_true: Tensor, output: Tensor) -> Tensor:
    """Return -log P(class y_i·|y|) for each of the head's rows, `(n, m + 1)`."""
    return -_log(_probability_of_truth(y_true, output))


def truncated_cross_entropies(y_true: Tensor, output: Tensor) -> Tensor:
    """Return each row's binary cross-entropy, less T(P(|y| | y_i = 1)) if it is positive.

    T(z) is log z for z > 0, and log ε otherwise. Where z > 0 the two terms are one logarithm.
    """
    truth = _probability_of_truth(y_true, output)
    truncated = ops.logical_and(truth <= 0, true_classes(y_true, output.shape[2] - 1) > 0)
    present = joint_marginals(output, first_size=0)
    return -ops.where(truncated, _log(present) + math.log(_TRUNCATION), _log(truth))


def _probability_of_truth(y_true: Tensor, output: Tensor) -> Tensor:
    largest = output.shape[2] - 1
    # Invalid labels must still give an index in range.
    classes = ops.clip(ops.cast(true_classes(y_true, largest), "int32"), 0, largest)
    return ops.take_along_axis(output, classes[:, :, None], axis=2)[:, :, 0]


def _log(probability: Tensor) -> Tensor:
    return ops.log(ops.maximum(probability, _SMALLEST_PROBABILITY))


def independent_joint(marginals: Tensor, max_cardinality: int) -> Tensor:
    """Map `(n, m)` to `(n, m + 1, S + 1)`, to about 1e-6.

    The number of true labels has the generating function Π (1 - p + p z). On the unit circle, one
    division takes a label out of it, and a discrete Fourier transform reads off the coefficients.
    """
    # An odd number of points avoids z = -1, where a factor can be 0. Half are conjugates.
    points = (min(marginals.shape[1], _HEADROOM * max_cardinality) + 1) | 1
    angles = 2 * np.pi * np.arange(points // 2 + 1) / points
    phases = np.outer(angles, np.arange(max_cardinality))
    weights = np.where(angles > 0, 2, 1)[:, None] / points

    def coefficients(real: Tensor, imaginary: Tensor) -> Tensor:
        cosines, sines = (as_float32(weights * f(phases)) for f in (np.cos, np.sin))
        return ops.relu(exact_matmul(real, cosines) + exact_matmul(imaginary, sines))

    def with_the_rest(sizes: Tensor) -> Tensor:
        return ops.concatenate([sizes, ops.relu(1 - ops.sum(sizes, axis=2, keepdims=True))], axis=2)

    p = marginals[:, :, None]
    real = 1 + p * as_float32(np.cos(angles) - 1)
    imaginary = p * as_float32(np.sin(angles))
    squares = real * real + imaginary * imaginary
    length = ops.exp(ops.sum(ops.log(squares), axis=1, keepdims=True) / 2)
    turn = ops.sum(ops.arctan2(imaginary, real), axis=1, keepdims=True)
    x = length * ops.cos(turn)
    y = length * ops.sin(turn)

    others = coefficients(
        (x * real + y * imaginary) / squares, (y * real - x * imaginary) / squares
    )
    labels = ops.concatenate([1 - p, p * with_the_rest(others[:, :, :-1])], axis=2)
    return ops.concatenate([labels, with_the_rest(coefficients(x, y))], axis=1)
