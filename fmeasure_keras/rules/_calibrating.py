"""Fitting calibrations by logistic regression: each label's own, and then one in context."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fmeasure_keras.layers import Calibration, ContextCalibration
from fmeasure_keras.ops.logit_terms import (
    CONTEXT_TERMS,
    calibration_features,
    context_features,
    shared_logits,
)
from fmeasure_keras.rules._held_out import HeldOut, Truth, row_blocks

# Within these, exp neither overflows float32 nor leads to denormal numbers, which are slow.
_LOGIT_RANGE = (-40, 80)
_MOST_EVALUATIONS = 60
# A step that would raise the log-likelihood by less than this changes no probability much.
_NEGLIGIBLE_GAIN = 1e-3
# The share of a loss that float32 rounding may hide.
_ROUNDING = 1e-6

# From the prior standard deviations of the two slopes and the intercept: of those that all labels
# share, and of each label's departure from them.
_SHARED_PRECISION = np.diag(np.array([5.0, 5.0, 5.0]) ** -2)
_OWN_PRECISION = np.diag(np.array([0.1, 0.1, 0.7]) ** -2)
_UNCHANGED = (1.0, 1.0, 0.0)
_TERMS = len(_UNCHANGED)

# The prior of the shared slopes is normal, with unit variance, around those that change nothing.
_UNCHANGED_SLOPES = np.eye(CONTEXT_TERMS)[0]
# Ten slopes need no more entries than this.
_MOST_ENTRIES_FOR_SLOPES = 2**19
# A fixed rank keeps time and size linear in the number of labels.
_RANK = 64
_PENALTIES = np.geomspace(0.3, 100, 12)
_LBFGS_OPTIONS = {"maxiter": 40, "ftol": 1e-4}
# Products of matrices want more rows at a time than other work does.
_ENTRIES_A_PRODUCT = 2**19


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


class Calibrated(NamedTuple):
    """A fitted calibration, and the rows that it was fitted on as it corrects them."""

    layer: Calibration | ContextCalibration
    held_out: HeldOut


def calibrate(held_out: HeldOut) -> Calibrated:
    # The first row is shared, and each other is a label's own.
    start = np.vstack([_UNCHANGED, np.zeros((held_out.num_labels, _TERMS))])
    coefficients = minimise(partial(_newton_step, held_out), start)
    layer = Calibration(*(coefficients[0] + coefficients[1:]).T)
    return Calibrated(layer, held_out.corrected_by(layer))


def _newton_step(held_out: HeldOut, coefficients: np.ndarray) -> NewtonStep:
    """Labels meet only in the shared coefficients, so eliminating their own leaves 3 equations."""
    shared, own = coefficients[0], coefficients[1:]
    loss, gradients, hessians = _likelihood(held_out, shared + own)
    shared_pull = shared @ _SHARED_PRECISION
    own_pull = own @ _OWN_PRECISION
    loss += (np.vdot(shared, shared_pull) + np.vdot(own, own_pull)) / 2
    shared_gradient = gradients.sum(axis=0) + shared_pull
    own_gradients = gradients + own_pull

    inverses = np.linalg.inv(hessians + _OWN_PRECISION)
    couplings = hessians @ inverses
    complement = couplings.sum(axis=0) @ _OWN_PRECISION + _SHARED_PRECISION
    remainder = shared_gradient - np.einsum("mij,mj->i", couplings, own_gradients)
    shared_step = np.linalg.solve(complement, remainder)
    own_steps = np.einsum("mij,mj->mi", inverses, own_gradients - hessians @ shared_step)
    gradient = np.vstack([shared_gradient, own_gradients])
    return NewtonStep(loss, gradient, np.vstack([shared_step, own_steps]))


def _likelihood(
    held_out: HeldOut, coefficients: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the cross-entropy, and its gradient and Hessian in each label's coefficients."""
    loss = 0.0
    gradients = np.zeros((held_out.num_labels, _TERMS))
    hessians = np.zeros((held_out.num_labels, _TERMS, _TERMS))
    by_term = np.ascontiguousarray(coefficients.T, "float32")
    for rows in row_blocks(held_out.marginals):
        block = held_out[rows]
        features = np.stack([*calibration_features(block.marginals), np.ones_like(block.marginals)])
        entropy = cross_entropy(np.einsum("inm,im->nm", features, by_term), block)
        loss += entropy.loss
        gradients += np.einsum("inm,nm->mi", features, entropy.residuals)
        hessians += np.einsum("inm,jnm->ijm", features * entropy.curvatures(block), features).T
    return loss, gradients, hessians


def calibrate_in_context(held_out: HeldOut) -> Calibrated:
    calibration, corrected = held_out.once(calibrate)
    assert isinstance(calibration, Calibration)
    slopes = _shared_slopes(corrected).astype("float32")

    roots = np.sqrt(corrected.marginals)
    centre = roots.mean(axis=0, dtype="float64").astype("float32")
    roots -= centre
    directions = _main_directions(roots)
    summaries = np.pad(roots @ directions, ((0, 0), (0, 1)), constant_values=1)
    del roots

    links = _LinkRegression(corrected, summaries, slopes).solve()
    loadings, intercepts = links[:-1], links[-1]
    shifts = intercepts - centre @ directions @ loadings
    layer = ContextCalibration(calibration, slopes, directions, loadings, shifts)
    return Calibrated(layer, held_out.corrected_by(layer))


def _shared_slopes(held_out: HeldOut) -> np.ndarray:
    sample = held_out[:: math.ceil(held_out.labels.size / _MOST_ENTRIES_FOR_SLOPES)]
    return minimise(partial(_step_of_slopes, sample), _UNCHANGED_SLOPES)


def _step_of_slopes(sample: HeldOut, slopes: np.ndarray) -> NewtonStep:
    gradient = slopes - _UNCHANGED_SLOPES
    loss = gradient @ gradient / 2
    hessian = np.eye(CONTEXT_TERMS)
    for rows in row_blocks(sample.marginals):
        block = sample[rows]
        # The features are nearly collinear, which float32 could not tell from wholly so.
        features = np.stack([*context_features(block.marginals)], dtype="float64")
        entropy = cross_entropy(np.tensordot(slopes, features, 1), block)
        flat = features.reshape(CONTEXT_TERMS, -1)
        loss += entropy.loss
        gradient += flat @ entropy.residuals.ravel()
        hessian += flat * entropy.curvatures(block).ravel() @ flat.T
    return NewtonStep(loss, gradient, np.linalg.solve(hessian, gradient))


def _main_directions(centred: np.ndarray) -> np.ndarray:
    """Return the principal axes, `(m, k)`. A ridge penalty would leave little of the others."""
    from sklearn.utils.extmath import randomized_svd

    rank = min(_RANK, *centred.shape)
    return randomized_svd(centred, rank, n_iter=2, flip_sign=False, random_state=0)[2].T


class _LinkRegression:
    """For each label, a ridge logistic regression on rows' summaries, after the shared part."""

    def __init__(self, held_out: HeldOut, summaries: np.ndarray, slopes: np.ndarray) -> None:
        self._shape = (summaries.shape[1], held_out.num_labels)
        self._blocks = [
            (held_out[rows], summaries[rows], shared_logits(held_out.marginals[rows], slopes))
            for rows in row_blocks(held_out.marginals, _ENTRIES_A_PRODUCT)
        ]

    def solve(self) -> np.ndarray:
        """Return the coefficients, `(k + 1, m)`."""
        from scipy.optimize import minimize

        gradient, curvature = self._derivatives_at_zero()
        penalty = _likeliest_penalty(gradient[:-1], curvature[:-1])
        # In these units the Hessian is near the identity, so a few steps are enough.
        units = 1 / np.sqrt(curvature + penalty)

        def penalised(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            links = scaled.reshape(self._shape) * units
            loss, gradient = self._loss_and_gradient(links.astype("float32"))
            gradient = (gradient + penalty * links) * units
            return loss + penalty * np.square(links).sum() / 2, gradient.ravel()

        start = np.zeros(units.size)
        found = minimize(penalised, start, jac=True, method="L-BFGS-B", options=_LBFGS_OPTIONS)
        return found.x.reshape(self._shape) * units

    def _derivatives_at_zero(self) -> tuple[np.ndarray, np.ndarray]:
        gradient = np.zeros(self._shape)
        curvature = np.zeros(self._shape)
        for truth, summaries, offsets in self._blocks:
            entropy = cross_entropy(offsets, truth)
            gradient += summaries.T @ entropy.residuals
            curvature += np.square(summaries).T @ entropy.curvatures(truth)
        return gradient, curvature

    def _loss_and_gradient(self, links: np.ndarray) -> tuple[float, np.ndarray]:
        loss = 0.0
        gradient = np.zeros(self._shape)
        for truth, summaries, offsets in self._blocks:
            entropy = cross_entropy(offsets + summaries @ links, truth)
            loss += entropy.loss
            gradient += summaries.T @ entropy.residuals
        return loss, gradient


def _likeliest_penalty(gradient: np.ndarray, curvature: np.ndarray) -> float:
    """Maximise the marginal likelihood, with the loss taken as a parabola in each coefficient."""

    def evidence(penalty: float) -> float:
        return np.sum(np.square(gradient) / (curvature + penalty) - np.log1p(curvature / penalty))

    return float(max(_PENALTIES, key=evidence))
