"""Fitting calibrations by logistic regression: each label's own, and then one in context."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from fmeasure_keras.layers import Calibration, ContextCalibration
from fmeasure_keras.ops.logit_terms import (
    CONTEXT_TERMS,
    calibration_features,
    context_features,
    shared_logits,
)
from fmeasure_keras.rules._held_out import HeldOut, row_blocks

# Within these, exp neither overflows float32 nor leads to denormal numbers, which are slow.
_LOGIT_RANGE = (-40, 80)
_MOST_EVALUATIONS = 60
# A step that would raise the log-likelihood by less than this changes no probability much.
_NEGLIGIBLE_GAIN = 1e-3
# The share of a loss that float32 rounding may hide.
_ROUNDING = 1e-6

_MOST_ENTRIES_READ_WHOLE = 2**21
# For each label of a larger problem. Sampling negatives so adds about a tenth to a fit's variance.
_NEGATIVES_A_POSITIVE = 8
_FEWEST_NEGATIVES = 256
_MOST_OF_A_KIND = 2**17
_LEAST_MASS = 1e-20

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
_FEWEST_ROWS_FOR_AXES = 2000
_PENALTIES = np.geomspace(0.3, 100, 12)
_LBFGS_OPTIONS = {"maxiter": 40, "ftol": 1e-4}
# Products of matrices want more rows at a time than other work does.
_ENTRIES_A_PRODUCT = 2**19


class _Entries(NamedTuple):
    """Those that a regression reads, row by row, weighted to stand for any that it does not."""

    rows: np.ndarray
    columns: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    num_labels: int

    def of(self, x: np.ndarray) -> np.ndarray:
        return x[self.rows, self.columns]

    def sum_by_label(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.columns, values, self.num_labels)


def _telling_entries(held_out: HeldOut) -> _Entries:
    """Return every known entry of a small problem, and an importance sample of a large one.

    Nearly all of those are negatives that the model already calls unlikely, which say little.
    """
    rng = np.random.default_rng(0)
    chances_of = _chances_to_be_kept(held_out)
    parts = []
    for block in row_blocks(held_out.labels):
        part = held_out[block]
        chances = part.where_known(chances_of(part))
        places = np.flatnonzero(rng.random(chances.shape, "float32") < chances)
        rows, columns = np.divmod(places.astype("int32"), held_out.num_labels)
        weights = part.row_weights[rows] / np.minimum(chances.take(places), 1)
        labels = part.labels.take(places)
        parts.append((rows + block.start, columns, labels, weights.astype("float32")))
    rows, columns, labels, weights = map(np.concatenate, zip(*parts, strict=True))
    return _Entries(rows, columns, labels, weights, held_out.num_labels)


def _chances_to_be_kept(held_out: HeldOut) -> Callable[[HeldOut], np.ndarray]:
    if held_out.labels.size <= _MOST_ENTRIES_READ_WHOLE:
        return lambda part: np.ones_like(part.marginals)
    positives = held_out.labels.sum(axis=0)
    of_positives = (_MOST_OF_A_KIND / np.maximum(positives, 1)).astype("float32")
    wanted = np.clip(_NEGATIVES_A_POSITIVE * positives, _FEWEST_NEGATIVES, _MOST_OF_A_KIND)
    # Half are drawn by their probability, and half evenly, since the model may be too sure.
    known = held_out.where_known(np.broadcast_to(True, held_out.labels.shape))
    mass = held_out.marginals.sum(axis=0, dtype="float64", where=known)
    slopes = (wanted / 2 / np.maximum(mass, _LEAST_MASS)).astype("float32")
    floors = (wanted / 2 / np.maximum(known.sum(axis=0), 1)).astype("float32")
    return lambda part: np.where(part.labels, of_positives, slopes * part.marginals + floors)


class _CrossEntropy(NamedTuple):
    """The weighted sum over some entries, and its derivatives in each logit."""

    loss: float
    residuals: np.ndarray
    curvatures: np.ndarray


def _cross_entropy(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> _CrossEntropy:
    # Much of a selection's time is spent here, so arrays are reused.
    signs = np.subtract(1, 2 * labels.view("int8"), dtype=logits.dtype)
    odds = logits * signs
    np.exp(np.clip(odds, *_LOGIT_RANGE, out=odds), out=odds)
    divisors = odds + 1
    # The probability of the wrong answer, and then that times the weight.
    errors = np.divide(odds, divisors, out=odds)
    errors *= weights
    curvatures = errors / divisors
    losses = np.multiply(np.log(divisors, out=divisors), weights, out=divisors)
    return _CrossEntropy(float(losses.sum()), np.multiply(errors, signs, out=signs), curvatures)


class _NewtonStep(NamedTuple):
    """A convex loss at some coefficients, its gradient, and that times the inverse Hessian."""

    loss: float
    gradient: np.ndarray
    step: np.ndarray


def _minimise(evaluate: Callable[[np.ndarray], _NewtonStep], start: np.ndarray) -> np.ndarray:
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
    entries = held_out.once(_telling_entries)
    marginals = entries.of(held_out.marginals)
    features = np.stack([*calibration_features(marginals), np.ones_like(marginals)])
    coefficients = _minimise(partial(_newton_step, entries, features), start)
    layer = Calibration(*(coefficients[0] + coefficients[1:]).T)
    return Calibrated(layer, held_out.corrected_by(layer))


def _newton_step(entries: _Entries, features: np.ndarray, coefficients: np.ndarray) -> _NewtonStep:
    """Labels meet only in the shared coefficients, so eliminating their own leaves 3 equations."""
    shared, own = coefficients[0], coefficients[1:]
    loss, gradients, hessians = _likelihood(entries, features, shared + own)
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
    return _NewtonStep(loss, gradient, np.vstack([shared_step, own_steps]))


def _likelihood(
    entries: _Entries, features: np.ndarray, coefficients: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the cross-entropy, and its gradient and Hessian in each label's coefficients."""
    of_entries = coefficients.T.astype("float32").take(entries.columns, axis=1)
    entropy = _cross_entropy(np.sum(features * of_entries, axis=0), entries.labels, entries.weights)
    gradients = np.stack([entries.sum_by_label(x * entropy.residuals) for x in features], axis=1)
    hessians = np.empty((entries.num_labels, _TERMS, _TERMS))
    for i, j in combinations_with_replacement(range(_TERMS), 2):
        products = features[i] * features[j] * entropy.curvatures
        hessians[:, i, j] = hessians[:, j, i] = entries.sum_by_label(products)
    return entropy.loss, gradients, hessians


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

    logits = np.empty_like(corrected.marginals)
    for rows in row_blocks(logits):
        logits[rows] = shared_logits(corrected.marginals[rows], slopes)
    links = _LinkRegression(held_out.once(_telling_entries), summaries, logits).solve()
    loadings, intercepts = links[:-1], links[-1]
    shifts = intercepts - centre @ directions @ loadings
    layer = ContextCalibration(calibration, slopes, directions, loadings, shifts)

    # The layer would compute all of this again.
    for rows in row_blocks(logits):
        odds = np.exp(np.clip(logits[rows] + summaries[rows] @ links, *_LOGIT_RANGE))
        logits[rows] = odds / (1 + odds)
    return Calibrated(layer, replace(corrected, marginals=logits))


def _shared_slopes(held_out: HeldOut) -> np.ndarray:
    sample = held_out[:: math.ceil(held_out.labels.size / _MOST_ENTRIES_FOR_SLOPES)]
    return _minimise(partial(_step_of_slopes, sample), _UNCHANGED_SLOPES)


def _step_of_slopes(sample: HeldOut, slopes: np.ndarray) -> _NewtonStep:
    gradient = slopes - _UNCHANGED_SLOPES
    loss = gradient @ gradient / 2
    hessian = np.eye(CONTEXT_TERMS)
    for rows in row_blocks(sample.marginals):
        block = sample[rows]
        # The features are nearly collinear, which float32 could not tell from wholly so.
        features = np.stack([*context_features(block.marginals)], dtype="float64")
        weights = block.weighted(np.ones_like(block.marginals))
        entropy = _cross_entropy(np.tensordot(slopes, features, 1), block.labels, weights)
        flat = features.reshape(CONTEXT_TERMS, -1)
        loss += entropy.loss
        gradient += flat @ entropy.residuals.ravel()
        hessian += flat * entropy.curvatures.ravel() @ flat.T
    return _NewtonStep(loss, gradient, np.linalg.solve(hessian, gradient))


def _main_directions(centred: np.ndarray) -> np.ndarray:
    """Return the principal axes, `(m, k)`. A ridge penalty would leave little of the others."""
    from sklearn.utils.extmath import randomized_svd

    step = min(len(centred) // _FEWEST_ROWS_FOR_AXES, centred.size // _MOST_ENTRIES_READ_WHOLE)
    sample = np.ascontiguousarray(centred[:: max(step, 1)])
    rank = min(_RANK, *sample.shape)
    return randomized_svd(sample, rank, n_iter=2, flip_sign=False, random_state=0)[2].T


class _LinkRegression:
    """For each label, a ridge logistic regression on rows' summaries, after the shared part."""

    def __init__(self, entries: _Entries, summaries: np.ndarray, offsets: np.ndarray) -> None:
        self._entries = entries
        self._summaries = summaries
        self._offsets = entries.of(offsets)
        self._shape = (summaries.shape[1], entries.num_labels)
        self._starts = np.searchsorted(entries.rows, np.arange(len(summaries) + 1))
        self._blocks = []
        for rows in row_blocks(offsets, _ENTRIES_A_PRODUCT):
            first, last = np.searchsorted(entries.rows, [rows.start, rows.stop])
            places = (entries.rows[first:last] - rows.start) * entries.num_labels
            self._blocks.append((summaries[rows], places + entries.columns[first:last]))

    def solve(self) -> np.ndarray:
        """Return the coefficients, `(k + 1, m)`."""
        from scipy.optimize import minimize

        at_zero = self._entropy(self._offsets)
        gradient = self._sum_over_rows(at_zero.residuals, self._summaries)
        curvature = self._sum_over_rows(at_zero.curvatures, np.square(self._summaries))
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
        return (found.x.reshape(self._shape) * units).astype("float32")

    def _loss_and_gradient(self, links: np.ndarray) -> tuple[float, np.ndarray]:
        products = [(summaries @ links).take(places) for summaries, places in self._blocks]
        entropy = self._entropy(self._offsets + np.concatenate(products))
        return entropy.loss, self._sum_over_rows(entropy.residuals, self._summaries)

    def _entropy(self, logits: np.ndarray) -> _CrossEntropy:
        return _cross_entropy(logits, self._entries.labels, self._entries.weights)

    def _sum_over_rows(self, of_entries: np.ndarray, of_rows: np.ndarray) -> np.ndarray:
        """Return `(k + 1, m)`: for each label, the sum of its entries' values times their rows'."""
        from scipy import sparse

        shape = (self._entries.num_labels, len(of_rows))
        matrix = sparse.csc_array((of_entries, self._entries.columns, self._starts), shape)
        return (matrix @ of_rows).T.astype("float64")


def _likeliest_penalty(gradient: np.ndarray, curvature: np.ndarray) -> float:
    """Maximise the marginal likelihood, with the loss taken as a parabola in each coefficient."""

    def evidence(penalty: float) -> float:
        return np.sum(np.square(gradient) / (curvature + penalty) - np.log1p(curvature / penalty))

    return float(max(_PENALTIES, key=evidence))
