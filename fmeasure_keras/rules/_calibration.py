"""Fitting a calibration: one logistic regression, with shared and own coefficients for a label."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fmeasure_keras.layers import Calibration, ContextCalibration
from fmeasure_keras.ops.decoding import calibration_features
from fmeasure_keras.rules._held_out import HeldOut
from fmeasure_keras.rules._logistic import NewtonStep, cross_entropy, minimise
from fmeasure_keras.rules._truth import row_blocks

# From the prior standard deviations of the two slopes and the intercept: of those that all labels
# share, and of each label's departure from them.
_SHARED_PRECISION = np.diag(np.array([5.0, 5.0, 5.0]) ** -2)
_OWN_PRECISION = np.diag(np.array([0.1, 0.1, 0.7]) ** -2)
_UNCHANGED = (1.0, 1.0, 0.0)
_TERMS = len(_UNCHANGED)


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
