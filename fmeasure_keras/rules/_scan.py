"""Exact thresholds by sort and scan.

A group is a set of entries that share one F: a row for instance-wise F, a label for macro F, and
all entries for micro F. Lowering a threshold past an entry changes the F of its group alone.
"""

from typing import NamedTuple

import numpy as np

from fmeasure_keras.ops import SLACK, Counts, Objective, fbeta_ratio
from fmeasure_keras.rules._held_out import HeldOut

_BLOCK_ENTRIES = 2**18
# Scores this close, relatively, differ by rounding alone.
_TIE = 1e-12


class ThresholdCurve(NamedTuple):
    """F at every single threshold."""

    ranked: np.ndarray  # All probabilities, in falling order
    sums: np.ndarray  # Of F over the groups, with none of them switched on, then one, and so on
    num_groups: int

    def at(self, thresholds: np.ndarray | float) -> np.ndarray:
        switched_on = np.searchsorted(-self.ranked, -thresholds)
        return self.sums[switched_on] / self.num_groups


def group_thresholds(held_out: HeldOut, objective: Objective) -> np.ndarray:
    """Return the best threshold for each group."""
    labels = objective.groups(held_out.labels)
    marginals = objective.groups(held_out.marginals)
    return _best_cuts(*_prefix_scores(labels, marginals, objective))


def shared_threshold(labels: np.ndarray, marginals: np.ndarray, objective: Objective) -> float:
    """Return the one threshold with the highest F, for arrays `(n, m)`."""
    curve = score_curve(labels, marginals, objective)
    return _best_cuts(curve.ranked[None], curve.sums[None])[0]


def score_curve(labels: np.ndarray, marginals: np.ndarray, objective: Objective) -> ThresholdCurve:
    labels, marginals = objective.groups(labels), objective.groups(marginals)
    ranked = np.empty(marginals.shape, "float32")
    changes = np.empty(marginals.shape)
    with_none_on = 0.0
    # Blocks keep the temporaries in cache.
    step = max(_BLOCK_ENTRIES // marginals.shape[1], 1)
    for start in range(0, len(marginals), step):
        block = slice(start, start + step)
        ranked[block], scores = _prefix_scores(labels[block], marginals[block], objective)
        changes[block] = np.diff(scores, axis=1)
        with_none_on += scores[:, 0].sum()
    order = np.argsort(ranked, axis=None)[::-1]
    sums = np.concatenate([[with_none_on], changes.ravel()[order]])
    return ThresholdCurve(ranked.ravel()[order], np.cumsum(sums, out=sums), len(labels))


def _prefix_scores(
    labels: np.ndarray, marginals: np.ndarray, objective: Objective
) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's marginals in falling order, and the F of its top k for k = 0..c."""
    order = np.argsort(-marginals, axis=1)
    hits = np.cumsum(np.take_along_axis(labels, order, axis=1), axis=1, dtype="float64")
    true_size = hits[:, -1:]
    nothing = np.zeros_like(true_size)
    of_none = objective.fbeta(Counts(nothing, true_size, nothing))
    # Only k = 0 can give 0/0, so the rest take the bare ratio, which is several passes quicker.
    predicted_size = np.arange(1, labels.shape[1] + 1)
    of_some = fbeta_ratio(hits, np.maximum(true_size, 1), predicted_size, objective.beta)
    return np.take_along_axis(marginals, order, axis=1), np.hstack([of_none, of_some])


def _best_cuts(ranked: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return, for each row, a threshold that keeps the top k with the best score.

    Args:
        ranked: Probabilities in falling order, `(rows, c)`.
        scores: The score of keeping the top k, for k = 0..c: `(rows, c + 1)`. It is overwritten.
    """
    # No threshold separates equal probabilities.
    scores[:, 1:-1][ranked[:, :-1] == ranked[:, 1:]] = -np.inf
    best = scores.max(axis=1, keepdims=True)
    k = np.argmax(scores >= best - _TIE * np.maximum(best, 1), axis=1)

    rows = np.arange(len(ranked))
    last = ranked.shape[1] - 1
    kept = np.where(k > 0, ranked[rows, k - 1], 1)
    dropped = np.where(k <= last, ranked[rows, np.minimum(k, last)], 0)
    # Any value between the two is optimal, and the middle is furthest from changing the set.
    middle = (kept + dropped) / 2
    thresholds = np.where(middle < kept, middle, dropped)
    # Only a threshold below 0 keeps a probability of 0.
    return np.where(kept > 0, thresholds, -SLACK / 2)
