"""The members of an ensemble and their weights, and those members that are logistic regressions."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np

from fmeasure_keras._utils.matrices import Matrix, is_mostly_zero, is_sparse, sparse_if_mostly_zero
from fmeasure_keras.models._graphs import outputs_of
from fmeasure_keras.study.recipes import _networks
from fmeasure_keras.study.recipes._networks import average
from fmeasure_keras.study.recipes._regression import Coefficients, fit_logistic

# Relative to the members' total error.
_RIDGE = 1e-6

MOST_LANDMARKS = 1500

_FIRST_STRENGTH = {"l1": 0.3, "l2": 0.03, "rbf": 10.0}
_STRENGTH_RATIO = 10**0.5
_MOST_MOVES = 8
# A move must cut the error to this share, because a weak penalty is slow to converge.
_WORTH_A_MOVE = 0.998
_SMALLEST_SQUARED_DISTANCE = 1e-6
_SMALLEST_EIGENVALUE = 1e-3
# More held-out rows than this would not change the penalty, so large sets search on fewer folds.
_ENOUGH_ROWS = 900

# From a mask of training rows and C.
_Solver = Callable[[np.ndarray, float], Coefficients]
# Is told what is being fitted.
_Progress = Callable[[str], object]


@dataclass(frozen=True)
class Member:
    """A model of standardised features, and its outputs for rows that it was not trained on."""

    model: keras.Model
    out_of_fold: np.ndarray
    details: dict[str, Any]
    batches: dict[str, list[float]] | None = None  # Their statistics, under the adaptive loss


def in_row_order(outputs: Sequence[np.ndarray], folds: np.ndarray) -> np.ndarray:
    """Join each fold's outputs for the rows of that fold."""
    return np.concatenate(outputs)[np.argsort(np.argsort(folds, kind="stable"))]


def brier_score(truth: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the squared error of a row, which one confident mistake cannot dominate."""
    return float(np.square(probabilities - truth).sum(dtype="float64")) / len(truth)


def blend(members: dict[str, Member], truth: np.ndarray) -> Member:
    """Return the weighted mean of the members with the lowest Brier score, out of fold."""
    from scipy.optimize import nnls

    errors = [(member.out_of_fold - truth).ravel() for member in members.values()]
    gram = np.array([[np.sum(a * b, dtype="float64") for a in errors] for b in errors])
    # Over weights that sum to 1, w'Gw is least in the direction of the non-negative solution of
    # Gw = 1. The ridge lets identical or perfect members share their weight.
    root = np.linalg.cholesky(gram + _RIDGE * (gram.trace() + 1) * np.eye(len(gram)))
    weights, _ = nnls(root.T, np.linalg.solve(root, np.ones(len(gram))))
    shares = dict(zip(members, (weights / weights.sum()).tolist(), strict=True))
    kept = [name for name in members if shares[name] > 0]
    return Member(
        average([members[name].model for name in kept], [shares[name] for name in kept]),
        np.minimum(sum(shares[name] * members[name].out_of_fold for name in kept), 1),
        {name: {"weight": shares[name], **member.details} for name, member in members.items()},
    )


def _in_silence(part: str) -> None:
    pass


def fit_linear(
    penalty: str,
    x: Matrix,
    y: np.ndarray,
    folds: np.ndarray,
    progress: _Progress = _in_silence,
    is_multiclass: bool = False,
) -> Member:
    matrix = sparse_if_mostly_zero(x)

    def solve(rows: np.ndarray, strength: float) -> Coefficients:
        return fit_logistic(
            matrix[rows], y[rows], is_multiclass=is_multiclass, **{penalty: 1 / strength}
        )

    return _search(solve, _FIRST_STRENGTH[penalty], x, y, folds, progress, is_multiclass)


def fit_kernel(
    x: np.ndarray,
    y: np.ndarray,
    folds: np.ndarray,
    progress: _Progress = _in_silence,
    is_multiclass: bool = False,
) -> Member:
    """Regress on Gaussian bumps around some rows, as wide as the median distance between them."""
    from sklearn.metrics.pairwise import euclidean_distances

    # Indicators need no steps, which would only triple the weights.
    encoding = (
        keras.layers.Identity(dtype="float32") if is_mostly_zero(x) else _networks.steps(x.shape[1])
    )
    # The rows arrive shuffled.
    landmarks = outputs_of(encoding, x[:MOST_LANDMARKS]).astype("float64")
    squares = euclidean_distances(landmarks, squared=True)
    are_apart = squares > _SMALLEST_SQUARED_DISTANCE
    gamma = 1 / np.median(squares[are_apart]) if are_apart.any() else 1.0
    bumps = keras.Sequential(
        [keras.Input(x.shape[1:]), encoding, _networks.radial_basis(landmarks, gamma)]
    )
    # After Nyström's whitening, a ridge penalty is the kernel's own norm.
    values, vectors = np.linalg.eigh(np.exp(-gamma * squares))
    kept = values > _SMALLEST_EIGENVALUE
    whitening = (vectors[:, kept] / np.sqrt(values[kept])).astype("float32")
    activations = outputs_of(bumps, x)
    whitened = activations @ whitening

    def solve(rows: np.ndarray, strength: float) -> Coefficients:
        kernel, bias = fit_logistic(
            whitened[rows], y[rows], l2=1 / strength, is_multiclass=is_multiclass
        )
        return Coefficients(whitening @ kernel, bias)

    member = _search(solve, _FIRST_STRENGTH["rbf"], activations, y, folds, progress, is_multiclass)
    return replace(member, model=keras.Sequential([keras.Input(x.shape[1:]), bumps, member.model]))


def _search(
    solve: _Solver,
    first: float,
    x: Matrix,
    y: np.ndarray,
    folds: np.ndarray,
    progress: _Progress,
    is_multiclass: bool,
) -> Member:
    """Walk C, the inverse of the penalty, downhill on the out-of-fold Brier score."""
    held_out = [folds == fold for fold in np.unique(folds)]
    enough_folds = math.ceil(_ENOUGH_ROWS / held_out[0].sum())
    searched = range(min(enough_folds, len(held_out)))

    @functools.cache
    def fit(step: int, fold: int) -> tuple[Coefficients, np.ndarray]:
        strength = first * _STRENGTH_RATIO**step
        progress(f"C = {strength:.2g}, fold {fold + 1} of {len(held_out)}")
        fitted = solve(~held_out[fold], strength)
        return fitted, fitted.probabilities(x[held_out[fold]], is_multiclass)

    def error(step: int) -> float:
        return sum(brier_score(y[held_out[fold]], fit(step, fold)[1]) for fold in searched)

    step = 0
    for direction in (-1, 1):
        while abs(step) < _MOST_MOVES and error(step + direction) < _WORTH_A_MOVE * error(step):
            step += direction
        if step:
            break
    fits, outputs = zip(*(fit(step, fold) for fold in range(len(held_out))), strict=True)
    # The mean of the folds' logits is one layer, where that of their probabilities would be five.
    kernel, bias = (np.mean(parts, axis=0) for parts in zip(*fits, strict=True))
    model = _networks.linear(kernel, bias, is_sparse(x), is_multiclass)
    return Member(model, in_row_order(outputs, folds), {"C": first * _STRENGTH_RATIO**step})
