"""Calibrating classes that exclude each other, by a multinomial logistic regression."""

from functools import partial
from typing import Any

import numpy as np

from fmeasure_keras._utils.matrices import row_blocks
from fmeasure_keras._utils.once import once
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.layers._calibration import ClassCalibration
from fmeasure_keras.ops.logit_terms import calibrated_classes, class_features
from fmeasure_keras.rules._calibrating import Calibrated
from fmeasure_keras.rules._fitted import FittedCalibration, corrected_by
from fmeasure_keras.rules._regression import (
    Context,
    CrossEntropy,
    Entries,
    Links,
    NewtonStep,
    descend,
    minimise,
    weighed_penalty,
)

# Of more classes than this, a row's sum over them is estimated from about as many.
_CLASSES_A_ROW = 32
# The precisions of normal priors, around the values that change nothing. Those of the shifts and
# links are weighed by their evidence, so that few rows do not spoil probabilities that are true.
_SHARPNESS_PENALTY = 1.0
_PENALTIES = 4.0 ** np.arange(-1, 5)
_LBFGS_OPTIONS = {"maxiter": 60, "ftol": 1e-6}


class _Softmax:
    """The cross-entropy of a softmax over each row's likelier classes, and a sample of the rest."""

    def __init__(self, held_out: HeldOut) -> None:
        self.entries, self.logs, self._corrections = _sample(held_out)
        self._starts = np.searchsorted(self.entries.rows, np.arange(len(held_out)))

    def entropy(self, logits: np.ndarray) -> CrossEntropy:
        rows, _, labels, weights, _ = self.entries
        logits = logits + self._corrections
        logits -= np.maximum.reduceat(logits, self._starts)[rows]
        shares = np.exp(logits)
        totals = np.add.reduceat(shares, self._starts)
        shares /= totals[rows]
        loss = weights[labels] @ (np.log(totals) - logits[labels])
        return CrossEntropy(loss, weights * (shares - labels), weights * shares * (1 - shares))

    def variance_of_logs(self, entropy: CrossEntropy) -> float:
        """Return the loss's second derivative in the sharpness."""
        rows, _, labels, weights, _ = self.entries
        masses = entropy.residuals + weights * labels
        means = np.add.reduceat(masses * self.logs, self._starts) / weights[labels]
        return masses @ np.square(self.logs - means[rows])


def _sample(held_out: HeldOut) -> tuple[Entries, np.ndarray, np.ndarray]:
    """Return entries, their log p, and what to add to each logit for those that it stands for."""
    rng = np.random.default_rng(0)
    is_seen = held_out.labels.any(axis=0)
    parts = []
    for block in row_blocks(held_out.marginals):
        labels = held_out.labels[block]
        logs, _ = class_features(held_out.marginals[block])
        chances = np.ones_like(logs)
        if held_out.num_labels > _CLASSES_A_ROW:
            # Half are drawn by √p, and half evenly, since the model may be too sure.
            roots = np.exp(logs / 2)
            shares = roots / roots.sum(axis=1, keepdims=True) + 1 / held_out.num_labels
            chances = np.minimum(_CLASSES_A_ROW / 2 * shares + labels, 1)
        # That no row has a class is little evidence against it, so the fit leaves it out.
        chances *= is_seen
        rows, columns = kept = np.nonzero(rng.random(logs.shape, "float32") < chances)
        parts.append((rows + block.start, columns, labels[kept], logs[kept], chances[kept]))
    rows, columns, labels, logs, chances = map(np.concatenate, zip(*parts, strict=True))
    entries = Entries(rows, columns, labels, held_out.row_weights[rows], held_out.num_labels)
    return entries, logs.astype("float64"), -np.log(chances)


def calibrate_classes(held_out: HeldOut) -> Calibrated:
    """Fit a temperature, and a shift for each class."""
    sharpness, (shifts,) = _fit(held_out, np.ones((len(held_out), 1), "float32"))
    return _calibrated_by(held_out, sharpness, shifts)


def calibrate_classes_in_context(held_out: HeldOut) -> Calibrated:
    """Fit those together with what each class's probability says of the others."""
    centre, directions, summaries = Context.of(held_out.marginals)
    sharpness, links = _fit(held_out, summaries)
    loadings = links[:-1]
    shifts = links[-1] - centre @ directions @ loadings
    return _calibrated_by(held_out, sharpness, shifts, directions, loadings)


def _calibrated_by(held_out: HeldOut, *weights: Any) -> Calibrated:
    calibration = FittedCalibration(calibrated_classes, ClassCalibration, weights)
    return Calibrated(calibration, corrected_by(held_out, calibration))


@once
def _softmax_of(held_out: HeldOut) -> _Softmax:
    return _Softmax(held_out)


@once
def _sharpness_alone(held_out: HeldOut) -> float:
    # From even odds, since a model that is far too sure has no curvature to step by.
    return minimise(partial(_step_of_sharpness, _softmax_of(held_out)), np.zeros(1)).item()


def _step_of_sharpness(softmax: _Softmax, sharpness: np.ndarray) -> NewtonStep:
    entropy = softmax.entropy(sharpness * softmax.logs)
    pull = _SHARPNESS_PENALTY * (sharpness - 1)
    gradient = entropy.residuals @ softmax.logs + pull
    curvature = softmax.variance_of_logs(entropy) + _SHARPNESS_PENALTY
    return NewtonStep(entropy.loss + pull @ (sharpness - 1) / 2, gradient, gradient / curvature)


def _fit(held_out: HeldOut, summaries: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the sharpness, and the links from summaries whose last column is 1: `(k + 1, m)`."""
    softmax = _softmax_of(held_out)
    sharpness = _sharpness_alone(held_out)
    links = Links(softmax.entries, summaries)

    # One vector holds a change of the sharpness, and then the links.
    def evaluate(x: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (sharpness + x[0]) * softmax.logs + links.logits(x[1:].reshape(links.shape))
        entropy = softmax.entropy(logits)
        return entropy.loss, np.append(entropy.residuals @ softmax.logs, links.gradient(entropy))

    start = softmax.entropy(sharpness * softmax.logs)
    curvature = np.append(softmax.variance_of_logs(start), links.curvature(start))
    gradients, curvatures = links.gradient(start), links.curvature(start)
    penalties = np.empty(links.shape)
    for part in (np.s_[:-1], np.s_[-1]):
        penalties[part] = weighed_penalty(gradients[part], curvatures[part], _PENALTIES)
    penalty = np.append(_SHARPNESS_PENALTY, penalties)
    found = descend(evaluate, curvature, penalty, _LBFGS_OPTIONS)
    return sharpness + found[0], found[1:].reshape(links.shape)
