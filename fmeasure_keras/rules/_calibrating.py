"""Fitting calibrations by logistic regression: each label's own, and then one in context."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fmeasure_keras._utils.matrices import row_blocks
from fmeasure_keras._utils.once import once
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.layers import Calibration
from fmeasure_keras.layers._calibration import ContextCalibration
from fmeasure_keras.ops.logit_terms import (
    CONTEXT_TERMS,
    calibrated_marginals,
    calibration_features,
    context_features,
    in_context,
    shared_logits,
)
from fmeasure_keras.rules._fitted import FittedCalibration, corrected_by
from fmeasure_keras.rules._regression import (
    LOGIT_RANGE,
    Context,
    Entries,
    Links,
    NewtonStep,
    Prior,
    cross_entropy,
    descend,
    fit_each_label,
    likeliest_penalty,
    minimise,
)

_MOST_ENTRIES_READ_WHOLE = 2**21
# For each label of a larger problem. Sampling negatives so adds about a tenth to a fit's variance.
_NEGATIVES_A_POSITIVE = 8
_FEWEST_NEGATIVES = 256
_MOST_OF_A_KIND = 2**17
_LEAST_MASS = 1e-20

# Of the two slopes and the intercept.
_CALIBRATION_PRIOR = Prior(start=(1, 1, 0), shared_spreads=(5, 5, 5), own_spreads=(0.1, 0.1, 0.7))
# One label has no others to learn from, so it is drawn toward the probabilities as they are.
_LONE_PRIOR = _CALIBRATION_PRIOR._replace(shared_spreads=(1, 1, 3), mean=(1, 1, 0))

# The prior of the shared slopes is normal, with unit variance, around those that change nothing.
_UNCHANGED_SLOPES = np.eye(CONTEXT_TERMS)[0]
# Ten slopes need no more entries than this.
_MOST_ENTRIES_FOR_SLOPES = 2**19
_LBFGS_OPTIONS = {"maxiter": 40, "ftol": 1e-4}


@once
def sampled_entries(held_out: HeldOut) -> Entries:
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
    return Entries(rows, columns, labels, weights, held_out.num_labels)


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


class Calibrated(NamedTuple):
    """A fitted calibration, and the rows that it was fitted on as it corrects them."""

    calibration: FittedCalibration
    held_out: HeldOut


@once
def calibrate(held_out: HeldOut, prior: Prior = _CALIBRATION_PRIOR) -> Calibrated:
    entries = sampled_entries(held_out)
    weights = beta_calibration(entries, entries.of(held_out.marginals), prior)
    calibration = FittedCalibration(calibrated_marginals, Calibration, tuple(weights))
    return Calibrated(calibration, corrected_by(held_out, calibration))


def lone_probabilities(held_out: HeldOut) -> np.ndarray:
    """Return the calibrated probabilities of a single label, `(n, 1)`."""
    return calibrate(held_out, _LONE_PRIOR).held_out.marginals


def beta_calibration(
    entries: Entries, marginals: np.ndarray, prior: Prior = _CALIBRATION_PRIOR
) -> np.ndarray:
    """Return the arguments of a `Calibration` for these entries' probabilities, `(3, m)`."""
    features = np.stack([*calibration_features(marginals), np.ones_like(marginals)])
    return fit_each_label(entries, features, prior)


@once
def calibrate_in_context(held_out: HeldOut) -> Calibrated:
    calibration, corrected = calibrate(held_out)
    slopes = _shared_slopes(corrected).astype("float32")

    centre, directions, summaries = Context.of(corrected.marginals)

    logits = np.empty_like(corrected.marginals)
    for rows in row_blocks(logits):
        logits[rows] = shared_logits(corrected.marginals[rows], slopes)
    links = _fit_links(sampled_entries(held_out), summaries, logits)
    loadings, intercepts = links[:-1], links[-1]
    shifts = intercepts - centre @ directions @ loadings
    weights = (slopes, directions, loadings, shifts)
    with_context = FittedCalibration(in_context, ContextCalibration, weights, first=calibration)

    # `corrected_by` would compute all of this again.
    for rows in row_blocks(logits):
        odds = np.exp(np.clip(logits[rows] + summaries[rows] @ links, *LOGIT_RANGE))
        logits[rows] = odds / (1 + odds)
    return Calibrated(with_context, replace(corrected, marginals=logits))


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
        weights = block.weighted(np.ones_like(block.marginals))
        entropy = cross_entropy(np.tensordot(slopes, features, 1), block.labels, weights)
        flat = features.reshape(CONTEXT_TERMS, -1)
        loss += entropy.loss
        gradient += flat @ entropy.residuals.ravel()
        hessian += flat * entropy.curvatures.ravel() @ flat.T
    return NewtonStep(loss, gradient, np.linalg.solve(hessian, gradient))


def _fit_links(entries: Entries, summaries: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """For each label, regress on rows' summaries after the shared part. Return `(k + 1, m)`."""
    links = Links(entries, summaries)
    offsets = entries.of(logits)

    def evaluate(x: np.ndarray) -> tuple[float, np.ndarray]:
        entropy = cross_entropy(offsets + links.logits(x), entries.labels, entries.weights)
        return entropy.loss, links.gradient(entropy)

    at_zero = cross_entropy(offsets, entries.labels, entries.weights)
    curvature = links.curvature(at_zero)
    penalty = likeliest_penalty(links.gradient(at_zero)[:-1], curvature[:-1])
    return descend(evaluate, curvature, penalty, _LBFGS_OPTIONS).astype("float32")
