"""β_opt: the knee of Pr(F ≤ F_β) as β grows (Ramdhani, 2022, Algorithm 1).

Near p = r, and at the edges of the unit square, the whole curve spans a few float32 roundings, so
differences of the CDF are noise. Each step of the curve is integrated from the density instead.
"""

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor, kernel
from fmeasure_keras.ops import _values
from fmeasure_keras.ops.adaptive._priors import SMALLEST_F, GaussianPrior, UniformPrior, check_prior

_POINTS = 300
# Two-point Gauss-Legendre quadrature on [0, 1]. Its weights are equal.
_NODES = 0.5 + np.array([[-0.5], [0.5]]) / np.sqrt(3)


def optimal_beta(
    precision: Tensor, recall: Tensor, *, prior: UniformPrior | GaussianPrior = UniformPrior()
) -> Tensor:
    """Return β_opt, from which `losses.AdaptiveBetaBCE` weights a batch's negatives.

    It is 1 where precision and recall are equal, or either is 0 or undefined (NaN).

    Args:
        precision: The share of predicted labels that are true, of any shape.
        recall: The share of true labels that are predicted, of a shape that broadcasts with it.
        prior: The assumed spread of β: `ops.UniformPrior()` or `ops.GaussianPrior(rate, variance)`.

    Returns:
        Float32 in (0, 1], with no gradient. In a graph, an argument outside [0, 1] gives NaN.

    Example:
        >>> print(f"{fk.ops.optimal_beta(precision=0.2, recall=0.8):.3f}")
        0.569

    It is the knee of Ramdhani (2022). b is 300 equal steps up to the prior's `beta_max`, and y is
    Pr(F ≤ F_b(precision, recall)), turned upside down if recall is below precision. With both
    scaled to [0, 1], β_opt is the mean height of the local maxima of y - b, or 1 if there is none.
    """
    prior = check_prior(prior)
    precision, recall = (
        _values.unit_interval(ops.where(ops.isnan(x), 0.0, x), name)
        for name, x in (
            ("precision", _values.as_float32(precision)),
            ("recall", _values.as_float32(recall)),
        )
    )
    valid = ops.isfinite(precision + recall)
    return _values.nan_unless(valid, knee_height(precision, recall, prior=prior))


@kernel
def knee_height(
    precision: Tensor, recall: Tensor, *, prior: UniformPrior | GaussianPrior
) -> Tensor:
    """Return `optimal_beta` for tensors that are known to be in range."""
    precision, recall = ops.stop_gradient(precision), ops.stop_gradient(recall)
    heights, is_peak = difference_curve(precision, recall, prior)
    count = ops.sum(ops.cast(is_peak, "float32"), axis=-1)
    total = ops.sum(ops.where(is_peak, heights, 0.0), axis=-1)
    return ops.where(total > 0, total / count, 1.0)


def curve_betas(beta_max: float) -> np.ndarray:
    return np.arange(1, _POINTS + 1) * beta_max / _POINTS


def difference_curve(
    precision: Tensor, recall: Tensor, prior: UniformPrior | GaussianPrior
) -> tuple[Tensor, Tensor]:
    """Return y - b at the interior points, `(..., 298)`, and which are its local maxima."""
    p = precision[..., None]
    r = recall[..., None]
    rises = _rises(ops.maximum(p, SMALLEST_F), ops.maximum(r, SMALLEST_F), prior)
    slopes = rises / ops.sum(rises, axis=-1, keepdims=True) - 1 / (_POINTS - 1)
    # Otherwise F_b is the same for every b, and there is no curve to scale.
    has_curve = ops.logical_and(ops.minimum(p, r) > 0, ops.not_equal(p, r))
    is_peak = ops.logical_and(slopes[..., :-1] > 0, slopes[..., 1:] <= 0)
    return ops.cumsum(slopes[..., :-1], axis=-1), ops.logical_and(is_peak, has_curve)


def _rises(p: Tensor, r: Tensor, prior: UniformPrior | GaussianPrior) -> Tensor:
    """Return |y_(i+1) - y_i|, up to a common factor: `(..., 299)` from `(..., 1)`."""
    squares = curve_betas(prior.beta_max) ** 2
    low, high, gaps = map(_values.as_float32, (squares[:-1], squares[1:], np.diff(squares)))
    # F_b = (1 - w) p + w r, with w = b² p / (b² p + r), which depends on p / r alone.
    larger = ops.maximum(p, r)
    p_share = p / larger
    r_share = r / larger
    low_sum = p_share * low + r_share
    high_sum = p_share * high + r_share
    spans = gaps / (low_sum * high_sum)

    # Each step's nodes lie on a new axis. w and 1 - w are both sums, so neither cancels.
    step = (spans * (p_share * r_share))[..., None, :]
    nodes = _values.as_float32(_NODES)
    w = (p_share * low / low_sum)[..., None, :] + step * nodes
    rest = (r_share / high_sum)[..., None, :] + step * (1 - nodes)
    p = p[..., None]
    r = r[..., None]
    density = prior._density(rest * p + w * r, r * (r - p) * w, r)
    return ops.sum(density, axis=-2) * spans
