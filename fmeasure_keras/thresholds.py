"""The three threshold rules of Decubber et al. (2018), which aim at instance-wise F.

Each takes multi-hot labels `y_true`, `(n, m)`, and probabilities `y_prob`: marginals, `(n, m)`, or
a GFM head's output. Fit on rows that the model was not trained on: it is too sure of the others.
"""

import numpy as np
from keras import ops

from fmeasure_keras._arguments import check_beta
from fmeasure_keras._backend import Tensor
from fmeasure_keras.layers import StackedThresholdDecoder, ThresholdDecoder
from fmeasure_keras.ops import _heads, _values
from fmeasure_keras.ops._fbeta import fbeta_ratio

__all__ = ["fit_average", "fit_global", "fit_stacked"]

_RIDGE_PENALTIES = np.logspace(-3, 5, 17)


def fit_average(y_true: Tensor, y_prob: Tensor, *, beta: float = 1.0) -> ThresholdDecoder:
    """Return a decoder at the mean, over rows, of each row's own best threshold."""
    beta = check_beta(beta)
    return ThresholdDecoder(_row_thresholds(*_checked(y_true, y_prob), beta).mean(dtype="float64"))


def fit_global(y_true: Tensor, y_prob: Tensor, *, beta: float = 1.0) -> ThresholdDecoder:
    """Return a decoder at the one threshold with the highest mean F, exactly, in O(nm log nm)."""
    beta = check_beta(beta)
    ranked, scores = _prefix_scores(*_checked(y_true, y_prob), beta)
    # Lowering the threshold past an entry changes the F of that entry's row alone.
    order = np.argsort(-ranked, axis=None)
    gains = np.concatenate([[0], np.cumsum(np.diff(scores, axis=1).ravel()[order])])
    return ThresholdDecoder(_best_cuts(ranked.ravel()[order][None], gains[None])[0])


def fit_stacked(y_true: Tensor, y_prob: Tensor, *, beta: float = 1.0) -> StackedThresholdDecoder:
    """Return a decoder that predicts each row's best threshold from its marginals.

    The model is a ridge regression on standardised marginals in label order, with the penalty
    chosen by leave-one-out cross-validation.
    """
    from sklearn.linear_model import RidgeCV
    from sklearn.preprocessing import StandardScaler

    beta = check_beta(beta)
    labels, marginals = _checked(y_true, y_prob)
    if len(labels) < 2:
        raise ValueError("`fit_stacked` needs at least 2 rows to choose its penalty. Received: 1")
    scaler = StandardScaler()
    ridge = RidgeCV(alphas=_RIDGE_PENALTIES).fit(
        scaler.fit_transform(marginals.astype("float64")),
        _row_thresholds(labels, marginals, beta).astype("float64"),
    )
    # A label that is always all but impossible would get a slope too large for float32.
    slopes = np.where(scaler.scale_ > 1e-30, ridge.coef_ / scaler.scale_, 0)
    return StackedThresholdDecoder(slopes, ridge.intercept_, scaler.mean_)


def _checked(y_true: Tensor, y_prob: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels, and the marginals exactly as a decoder will see them."""
    y_true, y_prob = _values.as_float32(y_true), _values.as_float32(y_prob)
    num_labels = _heads.count_labels(y_prob.shape, "y_prob")
    if tuple(y_true.shape) != (y_prob.shape[0], num_labels) or not y_prob.shape[0]:
        raise ValueError(
            "`y_true` must be multi-hot, with the rows and labels of `y_prob`, and not empty. "
            f"Received: y_true.shape={tuple(y_true.shape)}, y_prob.shape={tuple(y_prob.shape)}"
        )
    _values.check_labels(y_true, "y_true")
    marginals = ops.convert_to_numpy(_heads.marginals_of(y_prob, "y_prob"))
    # Graphs read denormal numbers as 0.
    marginals = np.where(marginals < np.finfo("float32").tiny, 0, np.minimum(marginals, 1))
    return ops.convert_to_numpy(y_true), marginals


def _prefix_scores(
    labels: np.ndarray, marginals: np.ndarray, beta: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's marginals in falling order, and the F of its top k for k = 0..m."""
    order = np.argsort(-marginals, axis=1)
    hits = np.cumsum(np.take_along_axis(labels, order, axis=1), axis=1, dtype="float64")
    true_size = hits[:, -1:]
    predicted_size = np.arange(1, labels.shape[1] + 1)
    scores = fbeta_ratio(hits, np.maximum(true_size, 1), predicted_size, beta)
    return np.take_along_axis(marginals, order, axis=1), np.hstack([true_size == 0, scores])


def _row_thresholds(labels: np.ndarray, marginals: np.ndarray, beta: float) -> np.ndarray:
    return _best_cuts(*_prefix_scores(labels, marginals, beta))


def _best_cuts(ranked: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return, for each row, a threshold that keeps the top k with the best score.

    Args:
        ranked: Probabilities in falling order, `(rows, c)`.
        scores: The score of keeping the top k, for k = 0..c: `(rows, c + 1)`.
    """
    scores = scores.copy()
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
    return np.where(kept > 0, thresholds, -_values.SLACK / 2)
