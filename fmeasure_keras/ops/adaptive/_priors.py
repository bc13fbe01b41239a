"""The two distributions of F that Ramdhani (2022) gets by treating β as random.

With precision p and recall r, F = (p r + β′) / (r + β″), where β′ = β² p r and β″ = β² p. A prior
makes β′ and β″ independent random variables. Then F ≤ z if β′ - z β″ ≤ r (z - p), the margin.
"""

import dataclasses
import math
from typing import Any, Self

from keras import ops

from fmeasure_keras._arguments import check_positive
from fmeasure_keras._backend import Tensor, erfc
from fmeasure_keras._serialization import register
from fmeasure_keras.ops import _values

# Keeps quotients by z finite in float32.
SMALLEST_F = 1e-30

# From this t on, 10 terms of the continued fraction for Mills' ratio are exact in float32.
_TAIL_START = 4.0
_TAIL_TERMS = 10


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
