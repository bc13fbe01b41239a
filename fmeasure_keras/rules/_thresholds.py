"""The three threshold rules of Decubber et al. (2018), one for each label, and expected F's."""

from dataclasses import replace

import numpy as np

from fmeasure_keras.layers import StackedThresholdDecoder, ThresholdDecoder
from fmeasure_keras.ops import Objective, size_weights
from fmeasure_keras.rules._held_out import HeldOut, row_blocks
from fmeasure_keras.rules._scan import Pools, pool_thresholds, shared_threshold

SHRINKAGE = 10.0

_RIDGE_PENALTIES = np.logspace(-3, 5, 17)
# At unit variance, a label that hardly varies could move a new row's threshold without limit.
_SMALLEST_SCALE = 0.01
_HALF = np.float32(0.5)


def row_thresholds(held_out: HeldOut, objective: Objective) -> np.ndarray:
    """Return the threshold that gives each row its own highest F."""
    return held_out.once(pool_thresholds, objective.by_row)


def average_threshold(held_out: HeldOut, objective: Objective) -> ThresholdDecoder:
    thresholds = row_thresholds(held_out, objective)
    return ThresholdDecoder(np.average(thresholds, weights=_stakes(held_out, objective)))


def global_threshold(held_out: HeldOut, objective: Objective) -> ThresholdDecoder:
    return ThresholdDecoder(held_out.once(shared_threshold, objective))


def label_thresholds(
    held_out: HeldOut, objective: Objective, shrinkage: float = SHRINKAGE
) -> ThresholdDecoder:
    macro = objective.by_label
    own = pool_thresholds(held_out, macro)
    if not shrinkage:
        return ThresholdDecoder(np.where(held_out.known_labels, own, _HALF))
    positives = np.einsum("n,nm->m", held_out.row_weights, held_out.labels)
    shared = _threshold_for(positives > 0, held_out, macro)
    trust = positives / (positives + shrinkage)
    thresholds = trust * own + (1 - trust) * shared
    if macro.zero_division:
        # Such a label scores 1 until it is predicted, and its own cut lies above all its rows.
        is_absent = held_out.known_labels & (positives == 0)
        thresholds = np.where(is_absent, np.maximum(own, shared), thresholds)
    return ThresholdDecoder(_no_worse_than_half(thresholds.astype("float32"), held_out, macro))


def expected_f_thresholds(held_out: HeldOut, objective: Objective) -> ThresholdDecoder:
    """Cut each pool at its best expected F over 1 + β² (Lipton et al., 2014)."""
    probabilities = objective.pools(held_out.marginals)
    weights = None
    if held_out.weights is not None:
        weights = objective.pools(np.broadcast_to(held_out.weights[:, None], held_out.labels.shape))
    # A label that may never occur can score more by never being predicted. One that has occurred
    # will again, given enough rows.
    is_unseen = objective.pools(held_out.labels).sum(axis=1) == 0
    thresholds = np.empty(len(probabilities))
    for block, ranked, scores in Pools(probabilities, probabilities, weights).scan(objective):
        best = scores[:, 1:].max(axis=1)
        of_nothing = objective.zero_division * is_unseen[block] * np.prod(1 - ranked, axis=1)
        cuts = best * size_weights(objective.beta)[1]
        thresholds[block] = np.where(best > of_nothing, cuts, np.maximum(ranked[:, 0], _HALF))
    return ThresholdDecoder(thresholds[0] if objective.pools_labels else thresholds)


def stacked_threshold(
    held_out: HeldOut, objective: Objective, most_labels: int | None = None
) -> StackedThresholdDecoder:
    """Regress each row's threshold on the marginals, or on the `most_labels` that vary most."""
    from sklearn.linear_model import RidgeCV

    stakes = _stakes(held_out, objective)
    rows = stakes > 0
    if rows.sum() < 2:
        raise ValueError("`fit_stacked` needs at least 2 rows to choose its penalty. Received: 1")
    means, spreads = _moments(held_out.marginals, stakes)
    columns = np.sort(np.argsort(-spreads, kind="stable")[:most_labels])
    scales = np.maximum(spreads[columns], _SMALLEST_SCALE)
    standardised = (
        held_out.marginals[np.ix_(np.flatnonzero(rows), columns)] - means[columns]
    ) / scales
    targets = row_thresholds(held_out, objective)[rows].astype("float64")
    ridge = RidgeCV(alphas=_RIDGE_PENALTIES).fit(standardised, targets, sample_weight=stakes[rows])
    coefficients = np.zeros(held_out.num_labels)
    coefficients[columns] = ridge.coef_ / scales
    return StackedThresholdDecoder(coefficients, ridge.intercept_, means)


def _stakes(held_out: HeldOut, objective: Objective) -> np.ndarray:
    """Return each row's weight, or 0 for an empty row that scores 0 at every threshold."""
    has_labels = held_out.labels.any(axis=1)
    if objective.zero_division or has_labels.sum() < 2:
        return held_out.row_weights
    return held_out.row_weights * has_labels


def _moments(x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's weighted mean and standard deviation, without a float64 copy."""
    shares = weights / weights.sum()
    means = np.einsum("n,nm->m", shares, x)
    variances = sum(shares[rows] @ np.square(x[rows] - means) for rows in row_blocks(x))
    return means, np.sqrt(variances)


def _threshold_for(seen: np.ndarray, held_out: HeldOut, macro: Objective) -> float:
    """Return the best cut for the labels with positives. The others say nothing of where it is."""
    if seen.all():
        return held_out.once(shared_threshold, macro)
    if not seen.any():
        return float(_HALF)
    known = held_out.where_known(np.broadcast_to(seen, held_out.labels.shape))
    return shared_threshold(replace(held_out, known=known), macro)


def _no_worse_than_half(thresholds: np.ndarray, held_out: HeldOut, macro: Objective) -> np.ndarray:
    """A shrunken cut can fall between two good ones. If that loses overall, mend those labels."""
    ours, at_half = (
        macro.fbeta(held_out.totals(held_out.count(held_out.marginals > cuts)))
        for cuts in (thresholds, _HALF)
    )
    if ours.sum() >= at_half.sum():
        return thresholds
    return np.where(ours >= at_half, thresholds, _HALF)
