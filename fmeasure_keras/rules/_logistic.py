"""What the calibrations' logistic regressions share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fmeasure_keras.rules._truth import Truth

# Within these, exp neither overflows float32 nor leads to denormal numbers, which are slow.
_LOGIT_RANGE = (-40, 80)
_MOST_EVALUATIONS = 60
# A step that would raise the log-likelihood by less than this changes no probability much.
_NEGLIGIBLE_GAIN = 1e-3
# The share of a loss that float32 rounding may hide.
_ROUNDING = 1e-6


class CrossEntropy(NamedTuple):
    """The weighted sum over some entries, and its derivatives in each logit."""

    loss: float
    residuals: np.ndarray
    errors: np.ndarray  # The probability of the wrong answer

    def curvatures(self, truth: Truth) -> np.ndarray:
        return truth.weighted(self.errors * (1 - self.errors))


def cross_entropy(logits: np.ndarray, truth: Truth) -> CrossEntropy:
    # Most of a selection's time is spent here, so arrays are reused.
    signs = np.subtract(1, 2 * truth.labels.view("int8"), dtype=logits.dtype)
    odds = logits * signs
    np.exp(np.clip(odds, *_LOGIT_RANGE, out=odds), out=odds)
    divisors = odds + 1
    errors = np.divide(odds, divisors, out=odds)
    loss = truth.weighted(np.log(divisors, out=divisors)).sum()
    return CrossEntropy(float(loss), truth.weighted(np.multiply(errors, signs, out=signs)), errors)


class NewtonStep(NamedTuple):
    """A convex loss at some coefficients, its gradient, and that times the inverse Hessian."""

    loss: float
    gradient: np.ndarray
    step: np.ndarray


def minimise(evaluate: Callable[[np.ndarray], NewtonStep], start: np.ndarray) -> np.ndarray:
    """Run Newton's method, and shorten any step that raises the loss."""
    best = start
    current = evaluate(best)
    length = 1.0
    for _ in range(_MOST_EVALUATIONS):
        if length * np.vdot(current.gradient, current.step) / 2 < _NEGLIGIBLE_GAIN:
            return best - length * current.step
        candidate = best - length * current.step
        found = evaluate(candidate)
        if found.loss <= current.loss * (1 + _ROUNDING):
            best, current = candidate, found
            length = 1.0
        else:
            length /= 4
    return best
