"""The three threshold rules of Decubber et al. (2018), and one threshold for each label."""

from dataclasses import replace

import numpy as np

from fmeasure_keras.layers import StackedThresholdDecoder, ThresholdDecoder
from fmeasure_keras.ops import Objective
from fmeasure_keras.rules._held_out import HeldOut
from fmeasure_keras.rules._scan import group_thresholds, shared_threshold

_RIDGE_PENALTIES = np.logspace(-3, 5, 17)
# At unit variance, a label that hardly varies could move a new row's threshold without limit.
_SMALLEST_SCALE = 0.01
_SHRINKAGE = 10.0


def row_thresholds(held_out: HeldOut, objective: Objective) -> np.ndarray:
    """Return the threshold that gives each row its own highest F."""
    return group_thresholds(held_out, replace(objective, average="samples"))


def average_threshold(held_out: HeldOut, objective: Objective) -> ThresholdDecoder:
    return ThresholdDecoder(row_thresholds(held_out, objective).mean(dtype="float64"))


def global_threshold(held_out: HeldOut, objective: Objective) -> ThresholdDecoder:
    return ThresholdDecoder(shared_threshold(held_out.labels, held_out.marginals, objective))


def label_thresholds(
    held_out: HeldOut, objective: Objective, shrinkage: float = _SHRINKAGE
) -> ThresholdDecoder:
    macro = replace(objective, average="macro")
    own = group_thresholds(held_out, macro)
    if not shrinkage:
        return ThresholdDecoder(own)
    positives = held_out.labels.sum(axis=0)
    # A label without positives says nothing about where to cut the others.
    seen = positives > 0
    shared = 0.5
    if seen.any():
        shared = shared_threshold(held_out.labels[:, seen], held_out.marginals[:, seen], macro)
    trust = positives / (positives + shrinkage)
    return ThresholdDecoder(trust * own + (1 - trust) * shared)


def stacked_threshold(held_out: HeldOut, objective: Objective) -> StackedThresholdDecoder:
    from sklearn.linear_model import RidgeCV

    if len(held_out) < 2:
        raise ValueError("`fit_stacked` needs at least 2 rows to choose its penalty. Received: 1")
    means = held_out.marginals.mean(axis=0, dtype="float64")
    scales = np.maximum(held_out.marginals.std(axis=0, dtype="float64"), _SMALLEST_SCALE)
    standardised = (held_out.marginals - means) / scales
    targets = row_thresholds(held_out, objective).astype("float64")
    ridge = RidgeCV(alphas=_RIDGE_PENALTIES).fit(standardised, targets)
    return StackedThresholdDecoder(ridge.coef_ / scales, ridge.intercept_, means)
