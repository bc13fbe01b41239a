"""The GFM heads' distributions, their shared layout, and their likelihoods.

A head's output is `(n, m + 1, S + 1)`, and each of its m + 1 rows sums to 1. Row i < m is the
distribution of y_i·|y|: P(y_i = 0), then P(y_i = 1, |y| = s) for s = 1..S. The last row is the
distribution of |y|, which is the same thing for one more label, "y is not empty".
"""

import math

from keras import ops

from fmeasure_keras._backend import Shape, Tensor, has_values
from fmeasure_keras.ops import _gfm, _sums, _values
from fmeasure_keras.ops._search import Decision, allowed_sizes

# Gradients divide by a probability, so this leaves float32 room for weights and loss scaling.
_SMALLEST_PROBABILITY = 1e-30
# The ε of the truncated log-likelihood (Decubber et al., 2018, equation 13).
_TRUNCATION = 1e-10
# Heads bound their logits so that a product of two sigmoids stays above the smallest probability.
_LARGEST_LOGIT = 30.0


def is_head_shape(shape: Shape) -> bool:
    return len(shape) == 3 and all(length is not None and length >= 2 for length in shape[1:])


def count_labels(shape: Shape, name: str) -> int:
    """Return m, for the shape of marginals or of a head's output."""
    if is_head_shape(shape):
        return shape[1] - 1
    if len(shape) == 1:
        return 1
    if len(shape) == 2 and shape[1]:
        return shape[1]
    raise ValueError(
        f"`{name}` must be probabilities with shape (batch, labels), or the output of a GFM head, "
        f"(batch, labels + 1, sizes + 1). Received: shape={tuple(shape)}"
    )


def read_head(output: Tensor, name: str) -> tuple[Tensor, Tensor]:
    """Return the marginals, `(n, m)`, and whether each batch row holds distributions, `(n,)`.

    A graph reads the output once, so it checks the marginals and the last row, not every entry.
    """

    def are_distributions(x: Tensor) -> Tensor:
        sums_to_1 = ops.abs(ops.sum(x, axis=-1) - 1) <= _values.SUM_SLACK
        return ops.logical_and(sums_to_1, ops.min(x, axis=-1, initial=0.0) >= -_values.SLACK)

    if has_values(output):
        rule = (
            "has three axes, so it must be the output of `GFMMultinomial` or `GFMOrdinal`: "
            "probabilities, not logits or NaN, that sum to 1 along the last axis."
        )
        _values.require(ops.all(are_distributions(output), axis=1), output, name, rule)
    marginals = _gfm.joint_marginals(output, first_size=0)[:, :-1]
    valid = ops.logical_and(_gfm.are_marginals(marginals), are_distributions(output[:, -1]))
    return ops.minimum(marginals, 1.0), valid


def marginals_of(output: Tensor, name: str) -> Tensor:
    """Return `(n, m)` from marginals or from a head's output, with NaN in invalid rows."""
    if len(output.shape) == 2:
        return _values.spoil_rows(_values.check_probabilities(output, name), output)
    marginals, valid = read_head(output, name)
    return _values.spoil_rows(valid, marginals)


def decode(
    output: Tensor,
    marginals: Tensor,
    beta: Tensor,
    min_labels: int = 0,
    max_labels: int | None = None,
) -> Decision:
    """Run GFM on a head's output, given `marginals_of` it."""
    sizes = allowed_sizes(marginals.shape[1], min_labels, max_labels)
    valid = ops.logical_not(ops.isnan(marginals[:, 0]))
    return _gfm.decode(output, marginals, output[:, -1, 0], valid, beta, sizes=sizes, first_size=0)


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
    margins, one = _bounded(cut_points - locations), ops.ones_like(locations)[None]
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
    present = _gfm.joint_marginals(output, first_size=0)
    return -ops.where(truncated, _log(present) + math.log(_TRUNCATION), _log(truth))


def _bounded(
    logits: Tensor, low: Tensor = -_LARGEST_LOGIT, high: float | None = _LARGEST_LOGIT
) -> Tensor:
    """Clip the values but not the gradient, which a probability that underflows would lose."""
    values = ops.stop_gradient(logits)
    clipped = ops.maximum(values, low) if high is None else ops.clip(values, low, high)
    return clipped + (logits - values)


def _probability_of_truth(y_true: Tensor, output: Tensor) -> Tensor:
    # Invalid labels must still give an index in range.
    classes = ops.clip(
        ops.cast(true_classes(y_true, output.shape[2] - 1), "int32"), 0, output.shape[2] - 1
    )
    return ops.take_along_axis(output, classes[:, :, None], axis=2)[:, :, 0]


def _log(probability: Tensor) -> Tensor:
    return ops.log(ops.maximum(probability, _SMALLEST_PROBABILITY))
