"""The β-adaptive loss (Ramdhani, 2022): two distributions of F, their knee, and a batch's β_opt.

With precision p and recall r, F = (p r + β′) / (r + β″), where β′ = β² p r and β″ = β² p. A prior
makes β′ and β″ independent random variables. Then F ≤ z if β′ - z β″ ≤ r (z - p), the margin.

β_opt is the knee of Pr(F ≤ F_β) as β grows (the paper's Algorithm 1).
Near p = r, and at the edges of the unit square, the whole curve spans a few float32 roundings, so
differences of the CDF are noise. Each step of the curve is integrated from the density instead.
"""

import dataclasses
import math
from typing import Any, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor, erfc, fused, kernel, long_sum, sum_over_replicas
from fmeasure_keras._utils.arguments import check_positive
from fmeasure_keras._utils.serialization import register
from fmeasure_keras.ops import _values
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._targets import UNKNOWN_ADVICE, Targets

# Keeps quotients by z finite in float32.
SMALLEST_F = 1e-30

# From this t on, 10 terms of the continued fraction for Mills' ratio are exact in float32.
_TAIL_START = 4.0
_TAIL_TERMS = 10

_POINTS = 300
# Two-point Gauss-Legendre quadrature on [0, 1]. Its weights are equal.
_NODES = 0.5 + np.array([[-0.5], [0.5]]) / np.sqrt(3)

STATISTICS = ("precision", "recall", "fbeta", "beta_opt")

# Weighted counts this close, relatively, differ by rounding alone.
_TIE = 1e-6


@dataclasses.dataclass(frozen=True)
class Prior:
    """What both priors share. Every field is a positive number."""

    def __post_init__(self) -> None:
        for name, value in self.get_config().items():
            object.__setattr__(self, name, check_positive(name, value))

    def cdf(self, z: Tensor, precision: Tensor, recall: Tensor) -> Tensor:
        """Return Pr(F ≤ z) in float32. The arguments lie in [0, 1], and broadcast."""
        z = _values.unit_interval(z, "z")
        precision = _values.unit_interval(precision, "precision")
        recall = _values.unit_interval(recall, "recall")
        margin = recall * (z - precision)
        cdf = ops.clip(self._cdf(ops.maximum(z, SMALLEST_F), margin), 0.0, 1.0)
        return _values.nan_unless(ops.isfinite(margin), cdf)

    def get_config(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)

    def _cdf(self, z: Tensor, margin: Tensor) -> Tensor:
        raise NotImplementedError

    def _density(self, z: Tensor, margin: Tensor, recall: Tensor) -> Tensor:
        """Return the derivative of the CDF in z, with a small relative error."""
        raise NotImplementedError


@register
@dataclasses.dataclass(frozen=True)
class UniformPrior(Prior):
    """The default assumption of `losses.AdaptiveBetaBCE`: any β up to a limit is as likely.

    Args:
        beta_max: The limit, B, which is also the largest β that `optimal_beta` looks at.

    Example:
        >>> prior = fk.ops.UniformPrior(beta_max=8)
        >>> print(f"{fk.ops.optimal_beta(0.8, 0.2, prior=prior):.3f}")
        0.719

    Ramdhani (2022) takes β′ = β² p r and β″ = β² p to be independent and U(0, B). With d = r (z -
    p), and I the integral of x clipped to [0, 1], Pr(F ≤ z) = [I(d/B + z) - I(d/B)] / z.
    """

    beta_max: float = 16.0

    def _cdf(self, z: Tensor, margin: Tensor) -> Tensor:
        first, last = self._ramp(z, margin)
        return (last - first) * (margin / self.beta_max + z * (first + last) / 2) + (1 - last)

    def _density(self, z: Tensor, margin: Tensor, recall: Tensor) -> Tensor:
        first, last = self._ramp(z, margin)
        return (last - first) * (recall / self.beta_max + (first + last) / 2)

    def _ramp(self, z: Tensor, margin: Tensor) -> tuple[Tensor, Tensor]:
        """Return the range of u = β″/B over which Pr(F ≤ z | u) = d/B + z u is not clipped."""
        start = margin / self.beta_max
        return ops.clip(-start / z, 0.0, 1.0), ops.clip((1 - start) / z, 0.0, 1.0)


@register
@dataclasses.dataclass(frozen=True)
class GaussianPrior(Prior):
    """The other assumption for `losses.AdaptiveBetaBCE`: a small β is likelier than a large one.

    Args:
        rate: λ. The higher it is, the smaller β is taken to be in F's denominator.
        variance: σ², the spread of β's term in F's numerator.
        beta_max: The largest β that `optimal_beta` looks at.

    Example:
        >>> prior = fk.ops.GaussianPrior(rate=2, variance=0.5)
        >>> print(f"{fk.ops.optimal_beta(0.8, 0.2, prior=prior):.3f}")
        0.809

    Ramdhani (2022) takes β′ = β² p r to be N(0, σ²), and β″ = β² p to be Exp(λ). With x = r (z - p)
    / σ and c = λ σ / z, Pr(F ≤ z) = Φ(x) + exp(c x + c²/2) Φ(-x - c).
    """

    rate: float
    variance: float
    beta_max: float = 16.0

    def _cdf(self, z: Tensor, margin: Tensor) -> Tensor:
        x, c = self._standardized(z, margin)
        return _normal_cdf(x) + _tail(x, c)[0]

    def _density(self, z: Tensor, margin: Tensor, recall: Tensor) -> Tensor:
        x, c = self._standardized(z, margin)
        tail, excess = _tail(x, c)
        return c * tail * (recall / math.sqrt(self.variance) + excess / z)

    def _standardized(self, z: Tensor, margin: Tensor) -> tuple[Tensor, Tensor]:
        sigma = math.sqrt(self.variance)
        return margin / sigma, self.rate * sigma / z


def check_prior(prior: Any) -> UniformPrior | GaussianPrior:
    if not isinstance(prior, UniformPrior | GaussianPrior):
        raise TypeError(
            "`prior` must be `ops.UniformPrior()` or `ops.GaussianPrior(rate, variance)`. "
            f"Received: prior={prior!r}"
        )
    return prior


def _tail(x: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """Return exp(c x + c²/2) Φ(-t), and K = φ(t) / Φ(-t) - t, for t = x + c.

    For a large t the first is infinity times 0 and the second cancels. But the first equals
    φ(x) / (t + K), and K is the continued fraction 1 / (t + 2 / (t + 3 / (t + ...))).
    """
    t = x + c
    is_far = t > _TAIL_START
    far = ops.maximum(t, _TAIL_START)
    near = ops.minimum(t, _TAIL_START)
    fraction = 0.0
    for term in range(_TAIL_TERMS, 0, -1):
        fraction = term / (far + fraction)
    survival = _normal_cdf(-near)
    direct = ops.exp(ops.where(is_far, 0.0, c * (x + c / 2))) * survival
    return (
        ops.where(is_far, _normal_density(x) / (far + fraction), direct),
        ops.where(is_far, fraction, _normal_density(near) / survival - near),
    )


def _normal_cdf(x: Tensor) -> Tensor:
    return erfc(x * -math.sqrt(0.5)) / 2


def _normal_density(x: Tensor) -> Tensor:
    return ops.exp(x * x * -0.5) / math.sqrt(2 * math.pi)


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


def align_targets(y_true: Tensor, y_pred: Tensor) -> Tensor:
    """Return `y_true` in the shape of `y_pred`, which may have a last axis of 1 more or fewer."""
    true_shape = tuple(y_true.shape)
    shape = tuple(y_pred.shape)
    if _values.same_shape((*true_shape, 1), shape):
        y_true = y_true[..., None]
    elif _values.same_shape(true_shape, (*shape, 1)):
        y_true = y_true[..., 0]
    if not shape or not _values.same_shape(y_true.shape, shape):
        raise ValueError(
            "`y_pred` must have one probability or logit for each 0 or 1 in `y_true`. For the "
            "output of a GFM head, use its own loss and `metrics.FBeta`. "
            f"Received: y_true.shape={true_shape}, y_pred.shape={shape}"
        )
    return y_true


def row_weights(y_pred: Tensor, sample_weight: Tensor | None) -> Tensor:
    """Return the weight that Keras gives each row's loss, masks included."""
    return _Ones(name="weights", reduction=None, dtype="float32")(y_pred, y_pred, sample_weight)


def check_batch(targets: Targets, y_pred: Tensor, from_logits: bool) -> Tensor:
    """Map `(..., m)` to whether each row is valid, `(...)`."""
    if from_logits:
        usable = _values.require(ops.equal(y_pred, y_pred), y_pred, "y_pred", "must not be NaN.")
        valid = ops.all(usable, axis=-1)
    else:
        valid = _values.check_probabilities(y_pred, "y_pred", "pass from_logits=True")
    has_targets = _values.check_soft_labels(targets.values, "y_true", UNKNOWN_ADVICE)
    return ops.logical_and(has_targets, valid)


def labels_at_half(y_pred: Tensor, from_logits: bool) -> Tensor:
    return ops.cast(y_pred > (0.0 if from_logits else 0.5), "float32")


def batch_counts(targets: Targets, labels: Tensor, weights: Tensor) -> Counts:
    """Return the weighted counts of the whole batch, over all the devices that share it."""
    counts = Counts.of_entries(targets.values, targets.where_known(labels))
    entries = ops.stack(list(counts)) * weights[..., None]
    totals = long_sum(ops.reshape(entries, (len(Counts._fields), -1)), axis=1)
    return Counts(*ops.unstack(ops.stop_gradient(sum_over_replicas(totals))))


class Balance(NamedTuple):
    """A batch's precision and recall, which are 0 where undefined, and the β_opt that they give."""

    precision: Tensor
    recall: Tensor
    beta_opt: Tensor


@fused
def balance_of(counts: Counts, prior: UniformPrior | GaussianPrior) -> Balance:
    hits, true_size, predicted_size = counts
    # β_opt jumps at p = r, so rounding must not choose the side.
    tied = ops.abs(true_size - predicted_size) <= _TIE * true_size
    precision = ops.divide_no_nan(hits, ops.where(tied, true_size, predicted_size))
    recall = ops.divide_no_nan(hits, true_size)
    return Balance(precision, recall, knee_height(precision, recall, prior=prior))


class _Ones(keras.losses.Loss):
    """Keras applies masks and aligns weights only inside a loss, so this one costs 1 a row."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return ops.ones(ops.shape(_values.as_columns(y_pred))[:-1], "float32")
