"""Fitting a calibration in context: first what all labels share, then each label's own links."""

import math
from functools import partial

import numpy as np

from fmeasure_keras.layers import Calibration, ContextCalibration
from fmeasure_keras.ops.decoding import CONTEXT_TERMS, context_features, shared_logits
from fmeasure_keras.rules._calibration import Calibrated, calibrate
from fmeasure_keras.rules._held_out import HeldOut
from fmeasure_keras.rules._logistic import NewtonStep, cross_entropy, minimise
from fmeasure_keras.rules._truth import row_blocks

# The prior of the shared slopes is normal, with unit variance, around those that change nothing.
_UNCHANGED = np.eye(CONTEXT_TERMS)[0]
# Ten slopes need no more entries than this.
_MOST_ENTRIES_FOR_SLOPES = 2**19
# A fixed rank keeps time and size linear in the number of labels.
_RANK = 64
_PENALTIES = np.geomspace(0.3, 100, 12)
_LBFGS_OPTIONS = {"maxiter": 40, "ftol": 1e-4}
# Products of matrices want more rows at a time than other work does.
_BLOCK_ENTRIES = 2**19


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
    return minimise(partial(_newton_step, sample), _UNCHANGED)


def _newton_step(sample: HeldOut, slopes: np.ndarray) -> NewtonStep:
    gradient = slopes - _UNCHANGED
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
            for rows in row_blocks(held_out.marginals, _BLOCK_ENTRIES)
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
