"""Penalised logistic regressions, one for each label, on the features or on a kernel of them."""

import functools
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from fmeasure_keras.models import outputs_of
from fmeasure_keras.study.recipes import _networks
from fmeasure_keras.study.recipes._members import Member, brier_score

_FIRST_STRENGTH = {"l1": 0.3, "l2": 0.03, "rbf": 10.0}
_STRENGTH_RATIO = 10**0.5
_MOST_MOVES = 8
# A move must cut the error to this share, because a weak penalty is slow to converge.
_WORTH_A_MOVE = 0.998
# Added to a label's positives and to its negatives, so that its log-odds are finite.
_PSEUDO_COUNT = 0.1
_SMALLEST_SQUARED_DISTANCE = 1e-6
_SMALLEST_EIGENVALUE = 1e-3
# More held-out rows than this would not change the penalty, so large sets search on fewer folds.
_ENOUGH_ROWS = 900
# Both solvers penalise the intercept, which a large scale makes harmless.
_INTERCEPT_SCALE = 10
_MOST_LANDMARKS = 1500
# With more entries than this that are not 0, solvers are quicker on a plain array.
_SPARSE_SHARE = 0.25

# From a mask of training rows and C to a kernel and a bias.
_Solver = Callable[[np.ndarray, float], tuple[np.ndarray, np.ndarray]]


def fit_linear(penalty: str, x: np.ndarray, y: np.ndarray, folds: np.ndarray) -> Member:
    from scipy import sparse
    from sklearn.exceptions import ConvergenceWarning

    is_sparse = np.count_nonzero(x) < _SPARSE_SHARE * x.size
    matrix = sparse.csr_array(x, dtype="float64") if is_sparse else x.astype("float64")

    def solve(rows: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray]:
        inputs = matrix[rows]
        positives = y[rows].sum(axis=0)
        negatives = rows.sum() - positives
        # What a label keeps if it never varies.
        kernel = np.zeros((x.shape[1], y.shape[1]))
        bias = np.log((positives + _PSEUDO_COUNT) / (negatives + _PSEUDO_COUNT))
        for label in np.flatnonzero((positives > 0) & (negatives > 0)):
            model = _logistic_regression(penalty, strength).fit(inputs, y[rows, label])
            kernel[:, label] = model.coef_[0]
            bias[label] = model.intercept_[0]
        return kernel, bias

    with warnings.catch_warnings():
        # Whatever the solver reached is judged on held-out rows.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return _search(solve, _FIRST_STRENGTH[penalty], x, y, folds)


def _logistic_regression(penalty: str, strength: float) -> Any:
    """Return a regression with this penalty and C, as the installed scikit-learn spells it."""
    from sklearn.linear_model import LogisticRegression

    defaults = LogisticRegression().get_params()
    l1_ratio = float(penalty == "l1")
    if "alpha" in defaults:
        # From 1.10, which deprecates C and liblinear.
        solver = {"solver": "newton-cd", "tol": 1e-3} if penalty == "l1" else {"solver": "lbfgs"}
        return LogisticRegression(alpha=1 / strength, l1_ratio=l1_ratio, **solver)
    # Before 1.8, `l1_ratio` is ignored. From then on, `penalty` is deprecated.
    kind = {"penalty": penalty} if defaults["penalty"] == "l2" else {"l1_ratio": l1_ratio}
    return LogisticRegression(
        C=strength,
        solver="liblinear",
        intercept_scaling=_INTERCEPT_SCALE,
        tol=1e-3,
        random_state=0,
        **kind,
    )


def fit_kernel(x: np.ndarray, y: np.ndarray, folds: np.ndarray) -> Member:
    """Regress on Gaussian bumps around some rows, as wide as the median distance between them."""
    from sklearn.metrics.pairwise import euclidean_distances

    # The rows arrive shuffled.
    landmarks = x[:_MOST_LANDMARKS].astype("float64")
    squares = euclidean_distances(landmarks, squared=True)
    are_apart = squares > _SMALLEST_SQUARED_DISTANCE
    gamma = 1 / np.median(squares[are_apart]) if are_apart.any() else 1.0
    bumps = _networks.radial_basis(landmarks, gamma)
    # After Nyström's whitening, a ridge penalty is the kernel's own norm.
    values, vectors = np.linalg.eigh(np.exp(-gamma * squares))
    kept = values > _SMALLEST_EIGENVALUE
    whitening = (vectors[:, kept] / np.sqrt(values[kept])).astype("float32")
    activations = outputs_of(bumps, x)
    whitened = activations @ whitening

    def solve(rows: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray]:
        kernel, bias = _ridge_logistic(whitened[rows], y[rows].astype("float32"), strength)
        return whitening @ kernel, bias

    member = _search(solve, _FIRST_STRENGTH["rbf"], activations, y, folds)
    return replace(member, model=keras.Sequential([keras.Input(x.shape[1:]), bumps, member.model]))


def _search(
    solve: _Solver, first: float, x: np.ndarray, y: np.ndarray, folds: np.ndarray
) -> Member:
    """Walk C, the inverse of the penalty, downhill on the out-of-fold Brier score."""
    held_out = [folds == fold for fold in np.unique(folds)]
    enough_folds = math.ceil(_ENOUGH_ROWS / held_out[0].sum())
    searched = range(min(enough_folds, len(held_out)))

    @functools.cache
    def fit(step: int, fold: int) -> tuple[keras.Model, np.ndarray]:
        model = _networks.linear(*solve(~held_out[fold], first * _STRENGTH_RATIO**step))
        return model, outputs_of(model, x[held_out[fold]])

    def error(step: int) -> float:
        return sum(brier_score(y[held_out[fold]], fit(step, fold)[1]) for fold in searched)

    step = 0
    for direction in (-1, 1):
        while abs(step) < _MOST_MOVES and error(step + direction) < _WORTH_A_MOVE * error(step):
            step += direction
        if step:
            break
    models, outputs = zip(*(fit(step, fold) for fold in range(len(held_out))), strict=True)
    return Member.of(models, outputs, folds, {"C": first * _STRENGTH_RATIO**step})


def _ridge_logistic(x: np.ndarray, y: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray]:
    """Fit all labels together, which on dense inputs is many times faster than one at a time."""
    from scipy import optimize, special

    # Centring removes the direction that all bumps share, which would slow the solver.
    mean = x.mean(axis=0)
    x = x - mean
    ridge = np.array([_INTERCEPT_SCALE**-2, *[1 / strength] * x.shape[1]], "float32")[:, None]

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(len(ridge), -1).astype("float32")
        logits = x @ weights[1:] + weights[0]
        errors = special.expit(logits) - y
        loss = np.sum(np.logaddexp(0, logits) - logits * y, dtype="float64")
        gradient = np.vstack([errors.sum(axis=0), x.T @ errors]) + ridge * weights
        return loss + np.sum(ridge * weights**2) / 2, gradient.ravel().astype("float64")

    start = np.zeros((len(ridge), y.shape[1]))
    start[0] = special.logit((y.sum(axis=0) + _PSEUDO_COUNT) / (len(y) + 2 * _PSEUDO_COUNT))
    options = {"maxiter": 100, "ftol": 1e-5}
    found = optimize.minimize(
        loss_and_gradient, start.ravel(), method="L-BFGS-B", jac=True, options=options
    )
    weights = found.x.reshape(start.shape)
    return weights[1:], weights[0] - mean @ weights[1:]
