"""Exact thresholds by sort and scan.

A group is a set of entries that share one F: a row for instance-wise F, a label for macro F, and
all entries for micro F. Lowering a threshold past an entry changes the F of its group alone.
"""

import numpy as np

from fmeasure_keras.ops._fbeta import fbeta_ratio
from fmeasure_keras.ops._values import SLACK

_BLOCK_ENTRIES = 2**18


def as_groups(x: np.ndarray, average: str) -> np.ndarray:
    return {"samples": x, "macro": x.T}.get(average, x.reshape(1, -1))


def group_thresholds(labels: np.ndarray, marginals: np.ndarray, beta: float) -> np.ndarray:
    """Return the best threshold for each row of these `(groups, c)`."""
    return _best_cuts(*_prefix_scores(labels, marginals, beta))


def shared_threshold(labels: np.ndarray, marginals: np.ndarray, beta: float) -> float:
    """Return the one threshold with the highest mean F over the rows of these `(groups, c)`."""
    ranked, sums = score_curve(labels, marginals, beta)
    return _best_cuts(ranked[None], sums[None])[0]


def score_curve(
    labels: np.ndarray, marginals: np.ndarray, beta: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return all entries in falling order, and the sum of F over groups as each is switched on."""
    ranked, changes = np.empty(marginals.shape, "float32"), np.empty(marginals.shape)
    # Blocks keep the temporaries in cache.
    step = max(_BLOCK_ENTRIES // marginals.shape[1], 1)
    for start in range(0, len(marginals), step):
        block = slice(start, start + step)
        ranked[block], scores = _prefix_scores(labels[block], marginals[block], beta)
        changes[block] = np.diff(scores, axis=1)
    order = np.argsort(ranked, axis=None)[::-1]
    sums = np.concatenate([[np.sum(~labels.any(axis=1))], changes.ravel()[order]])
    return ranked.ravel()[order], np.cumsum(sums, out=sums)


def _prefix_scores(
    labels: np.ndarray, marginals: np.ndarray, beta: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's marginals in falling order, and the F of its top k for k = 0..c."""
    order = np.argsort(-marginals, axis=1)
    hits = np.cumsum(np.take_along_axis(labels, order, axis=1), axis=1, dtype="float64")
    true_size = hits[:, -1:]
    predicted_size = np.arange(1, labels.shape[1] + 1)
    scores = fbeta_ratio(hits, np.maximum(true_size, 1), predicted_size, beta)
    return np.take_along_axis(marginals, order, axis=1), np.hstack([true_size == 0, scores])


def _best_cuts(ranked: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return, for each row, a threshold that keeps the top k with the best score.

    Args:
        ranked: Probabilities in falling order, `(rows, c)`.
        scores: The score of keeping the top k, for k = 0..c: `(rows, c + 1)`. It is overwritten.
    """
    # No threshold separates equal probabilities.
    scores[:, 1:-1][ranked[:, :-1] == ranked[:, 1:]] = -np.inf
    best = scores.max(axis=1, keepdims=True)
    k = np.argmax(scores >= best - 1e-12 * np.maximum(best, 1), axis=1)

    rows, last = np.arange(len(ranked)), ranked.shape[1] - 1
    kept = np.where(k > 0, ranked[rows, k - 1], 1)
    dropped = np.where(k <= last, ranked[rows, np.minimum(k, last)], 0)
    # Any value between the two is optimal, and the middle is furthest from changing the set.
    middle = (kept + dropped) / 2
    thresholds = np.where(middle < kept, middle, dropped)
    # Only a threshold below 0 keeps a probability of 0.
    return np.where(kept > 0, thresholds, -SLACK / 2)
