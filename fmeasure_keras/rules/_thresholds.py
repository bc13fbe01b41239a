"""The three threshold rules of Decubber et al. (2018), one for each label, and expected F's."""

from dataclasses import replace

import numpy as np

from fmeasure_keras._utils.matrices import row_blocks
from fmeasure_keras._utils.once import once
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.ops._counts import Counts, size_weights
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.rules._calibrating import lone_probabilities
from fmeasure_keras.rules._fitted import StackedThresholds, Thresholds, labels_above
from fmeasure_keras.rules._scan import Pools, pool_thresholds, shared_threshold

SHRINKAGE = 10.0

_RIDGE_PENALTIES = np.logspace(-3, 5, 17)
# At unit variance, a label that hardly varies could move a new row's threshold without limit.
_SMALLEST_SCALE = 0.01
# The steps shrink quadratically, so after one this small the rest is rounding.
_SETTLED = 1e-6
_ENTRIES_A_SEARCH = 2**20
_HALF = np.float32(0.5)


@once
def row_thresholds(held_out: HeldOut, objective: Objective) -> np.ndarray:
    """Return the threshold that gives each row its own highest F."""
    return pool_thresholds(held_out, objective.by_row)


def average_threshold(held_out: HeldOut, objective: Objective) -> Thresholds:
    thresholds = row_thresholds(held_out, objective)
    return Thresholds(np.average(thresholds, weights=_row_weights(held_out, objective)))


def global_threshold(held_out: HeldOut, objective: Objective) -> Thresholds:
    if objective.max_labels:
        # A label that is not among a row's likeliest is never predicted, whatever the threshold.
        is_kept = labels_above(held_out.marginals, 0, objective.max_labels)
        held_out = replace(held_out, marginals=held_out.marginals * is_kept)
    return Thresholds(shared_threshold(held_out, objective))


def smoothed_threshold(held_out: HeldOut, objective: Objective) -> Thresholds:
    """Tune one label's cut on calibrated probabilities in place of its few, noisy positives."""
    expected = replace(held_out, labels=lone_probabilities(held_out))
    return Thresholds(pool_thresholds(expected, objective)[0])


def label_thresholds(
    held_out: HeldOut, objective: Objective, shrinkage: float = SHRINKAGE
) -> Thresholds:
    macro = objective.by_label
    own = pool_thresholds(held_out, macro)
    # Scores that are no probabilities have no scale in common, and so no cut to share.
    if not shrinkage or held_out.form.is_rescaled:
        return Thresholds(np.where(held_out.known_labels, own, _HALF))
    positives = np.einsum("n,nm->m", held_out.row_weights, held_out.labels)
    shared = _threshold_for(positives > 0, held_out, macro)
    trust = positives / (positives + shrinkage)
    thresholds = trust * own + (1 - trust) * shared
    if macro.zero_division:
        # Such a label scores 1 until it is predicted, and its own cut lies above all its rows.
        is_absent = held_out.known_labels & (positives == 0)
        thresholds = np.where(is_absent, np.maximum(own, shared), thresholds)
    return Thresholds(_no_worse_than_half(thresholds.astype("float32"), held_out, macro))


def expected_f_thresholds(held_out: HeldOut, objective: Objective) -> Thresholds:
    """Cut each pool at its best expected F over 1 + β² (Lipton et al., 2014)."""
    probabilities = objective.pools(held_out.marginals)
    weights = None
    if held_out.weights is not None:
        weights = objective.pools(np.broadcast_to(held_out.weights[:, None], held_out.labels.shape))
    # A label that may never occur can score more by never being predicted. One that has occurred
    # will again, given enough rows.
    is_unseen = objective.pools(held_out.labels).sum(axis=1) == 0
    pools = Pools(probabilities, probabilities, weights)
    blocks = row_blocks(probabilities, _ENTRIES_A_SEARCH)
    best = np.concatenate([_best_expected_f(pools.part(block), objective) for block in blocks])
    of_nothing = np.zeros(len(best))
    of_nothing[is_unseen] = objective.zero_division * np.prod(1 - probabilities[is_unseen], axis=1)
    above_all = np.maximum(probabilities.max(axis=1), _HALF)
    thresholds = np.where(best > of_nothing, best * size_weights(objective.beta)[1], above_all)
    return Thresholds(thresholds[0] if objective.pools_labels else thresholds)


def _best_expected_f(pools: Pools, objective: Objective) -> np.ndarray:
    """Cut at F / (1 + β²) and score again. That soon rises to the best F (Dinkelbach, 1967)."""
    true_sizes = pools.true_sizes[:, None]

    def score(cuts: np.ndarray) -> np.ndarray:
        hits, sizes = (count[:, None] for count in pools.counts_above(cuts))
        return np.where(hits > 0, objective.fbeta(Counts(hits, true_sizes, sizes)), 0)

    # Any set's F will do to start from. The higher it is, the fewer entries are left to read.
    largest = pools.marginals.max(axis=1, keepdims=True)
    best = np.maximum(score(largest / 3), score(largest / 12))
    while True:
        cuts = (best * size_weights(objective.beta)[1]).astype("float32")
        pools = pools.above(cuts)
        found = np.maximum(score(cuts), best)
        if np.all(found <= best * (1 + _SETTLED)):
            return found[:, 0]
        best = found


def stacked_threshold(
    held_out: HeldOut, objective: Objective, most_labels: int | None = None
) -> StackedThresholds:
    """Regress each row's threshold on the marginals, or on the `most_labels` that vary most."""
    weights = _row_weights(held_out, objective)
    rows = weights > 0
    if rows.sum() < 2:
        raise ValueError("`fit_stacked` needs at least 2 rows to choose its penalty. Received: 1")
    means, spreads = _moments(held_out.marginals, weights)
    columns = np.sort(np.argsort(-spreads, kind="stable")[:most_labels])
    scales = np.maximum(spreads[columns], _SMALLEST_SCALE)
    standardised = (
        held_out.marginals[np.ix_(np.flatnonzero(rows), columns)] - means[columns]
    ) / scales
    targets = row_thresholds(held_out, objective)[rows].astype("float64")
    # Both sides are centred, since the rows that are left out have no weight.
    intercept = np.average(targets, weights=weights[rows])
    coefficients = np.zeros(held_out.num_labels)
    coefficients[columns] = _ridge(standardised, targets - intercept, weights[rows]) / scales
    return StackedThresholds(coefficients, intercept, means)


def _ridge(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Do what `RidgeCV` does for centred data, but try all the penalties in one product."""
    roots = np.sqrt(weights)[:, None]
    x, y = x * roots, y[:, None] * roots
    variances, axes = np.linalg.eigh(x.T @ x)
    components = x @ axes
    shrinkage = 1 / (np.maximum(variances, 0)[:, None] + _RIDGE_PENALTIES)
    solutions = components.T @ y * shrinkage
    leverages = np.square(components) @ shrinkage + weights[:, None] / weights.sum()
    left_out_errors = (y - components @ solutions) / (1 - leverages)
    return axes @ solutions[:, np.square(left_out_errors).sum(axis=0).argmin()]


def _row_weights(held_out: HeldOut, objective: Objective) -> np.ndarray:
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
        return shared_threshold(held_out, macro)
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
