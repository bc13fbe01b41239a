"""How each GFM head turns its logits into probabilities, in the layout that `_outputs` gives."""

from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras.ops import _sums

# Heads bound their logits so that a product of two sigmoids stays above the losses' floor.
_LARGEST_LOGIT = 30.0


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
