"""The three threshold rules of Decubber et al. (2018), and one threshold for each label."""

import numpy as np

from fmeasure_keras._arguments import check_beta, check_non_negative
from fmeasure_keras._backend import Tensor
from fmeasure_keras.layers import StackedThresholdDecoder, ThresholdDecoder
from fmeasure_keras.ops._fbeta import objective
from fmeasure_keras.thresholds._held_out import checked
from fmeasure_keras.thresholds._scan import as_groups, group_thresholds, shared_threshold

_RIDGE_PENALTIES = np.logspace(-3, 5, 17)
# At unit variance, a label that hardly varies could move a new row's threshold without limit.
_SMALLEST_SCALE = 0.01


def fit_average(y_true: Tensor, y_prob: Tensor, *, beta: float = 1.0) -> ThresholdDecoder:
    """Return a decoder at the mean, over rows, of each row's own best threshold.

    It aims at instance-wise F.
    """
    beta = check_beta(beta)
    return ThresholdDecoder(group_thresholds(*checked(y_true, y_prob), beta).mean(dtype="float64"))


def fit_global(
    y_true: Tensor, y_prob: Tensor, *, beta: float = 1.0, average: str = "auto"
) -> ThresholdDecoder:
    """Return a decoder at the one threshold with the highest F, exactly, in O(nm log nm).

    `average` is `"samples"`, `"micro"`, `"macro"` or `"binary"`, as for `ops.fbeta_score`. `"auto"`
    is `"samples"` for several labels, and `"binary"` for one.
    """
    beta = check_beta(beta)
    labels, marginals = checked(y_true, y_prob)
    average = objective(average, labels.shape[1])
    groups = as_groups(labels, average), as_groups(marginals, average)
    return ThresholdDecoder(shared_threshold(*groups, beta))


def fit_per_label(
    y_true: Tensor, y_prob: Tensor, *, beta: float = 1.0, shrinkage: float = 10.0
) -> ThresholdDecoder:
    """Return a decoder with a threshold for each label, for macro F.

    A label with c positives gets c / (c + `shrinkage`) of its own exact best threshold, and the
    rest from the best one for all labels, because a few positives fit noise. With `shrinkage=0`,
    macro F on these rows is the highest that thresholds can give.
    """
    beta, shrinkage = check_beta(beta), check_non_negative("shrinkage", shrinkage)
    labels, marginals = (x.T for x in checked(y_true, y_prob))
    own = group_thresholds(labels, marginals, beta)
    if not shrinkage:
        return ThresholdDecoder(own)
    # A label without positives says nothing about where to cut the others.
    seen = labels.any(axis=1)
    shared = shared_threshold(labels[seen], marginals[seen], beta) if seen.any() else 0.5
    trust = labels.sum(axis=1) / (labels.sum(axis=1) + shrinkage)
    return ThresholdDecoder(trust * own + (1 - trust) * shared)


def fit_stacked(y_true: Tensor, y_prob: Tensor, *, beta: float = 1.0) -> StackedThresholdDecoder:
    """Return a decoder that predicts each row's best threshold from its marginals.

    It aims at instance-wise F. The model is a ridge regression on standardised marginals in label
    order, with the penalty chosen by leave-one-out cross-validation.
    """
    from sklearn.linear_model import RidgeCV

    beta = check_beta(beta)
    labels, marginals = checked(y_true, y_prob)
    if len(labels) < 2:
        raise ValueError("`fit_stacked` needs at least 2 rows to choose its penalty. Received: 1")
    means = marginals.mean(axis=0, dtype="float64")
    scales = np.maximum(marginals.std(axis=0, dtype="float64"), _SMALLEST_SCALE)
    ridge = RidgeCV(alphas=_RIDGE_PENALTIES).fit(
        (marginals - means) / scales,
        group_thresholds(labels, marginals, beta).astype("float64"),
    )
    return StackedThresholdDecoder(ridge.coef_ / scales, ridge.intercept_, means)
