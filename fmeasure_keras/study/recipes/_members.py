"""The members of an ensemble, and their weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from fmeasure_keras.study.recipes._networks import average

# Relative to the members' total error.
_RIDGE = 1e-6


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
