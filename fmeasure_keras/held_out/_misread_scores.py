"""Refusing held-out scores that the truth shows to be other than they would be read."""

from collections.abc import Sequence

import numpy as np

from fmeasure_keras._utils.frames import numbers_as_names
from fmeasure_keras._utils.messages import listing, option, quoted
from fmeasure_keras.held_out._related_rows import with_related_rows_together
from fmeasure_keras.held_out._rows import HeldOut, Truth
from fmeasure_keras.ops._counts import fbeta_ratio
from fmeasure_keras.ops._faults import NOT_LOGITS
from fmeasure_keras.ops._values import SUM_SLACK

_IF_MEANT = f"If the scores are as you meant them, select a rule with {option('trust_scores')}."

# Fewer logits than this could all lie in [0, 1] by chance.
_FEWEST_LOGITS = 20
# Columns in another order show among the commonest labels as well as among all.
_MOST_LABELS_RANKED = 256
_MOST_ENTRIES_RANKED = 2**21
# A lift is the area under the ROC curve, less the 0.5 of chance. Each comes with the number of
# standard errors that it must reach, which is higher where there are many chances to.
_INVERTED_OVERALL = (-0.2, -3.5)
_INVERTED_ALONE = (-0.35, -5.0)
_DISPLACED = (0.25, 4.5)
_REORDERED = (0.1, 3.0)
_FEWEST_ROWS_TRADED, _TRADED_TO_KEPT = 10, 3
# Probabilities this near to 0 or 1 run out of float32 values.
_SURE = (1e-36, 1 - 1e-5)
_NEGLIGIBLE_F = 0.01


def check_are_logits(scores: np.ndarray) -> None:
    if scores.size >= _FEWEST_LOGITS and 0 <= scores.min() < scores.max() <= 1:
        raise ValueError(NOT_LOGITS)


def check_one_softmax(probabilities: np.ndarray) -> None:
    """Sigmoids for each class need not sum to 1, but they never sum to one whole number."""
    sums = probabilities.sum(axis=1)
    models = round(float(sums[0]))
    if models > 1 and np.all(np.abs(sums - models) <= models * SUM_SLACK):
        raise ValueError(
            f"Every row's probabilities sum to {models}, as those of {models} models side by side "
            "would. Pass each model's columns under its own key of a dict, or in a file of its "
            f"own. {_IF_MEANT}"
        )


def loses_order_in_float32(labels: np.ndarray, probabilities: np.ndarray) -> bool:
    """Whether float64 probabilities allow a clearly higher F1 than their float32 copies."""
    is_sure_and_wrong = np.where(labels, probabilities < _SURE[0], probabilities > _SURE[1])
    if not 0 < _NEGLIGIBLE_F * labels.sum() < is_sure_and_wrong.sum():
        return False
    order = np.argsort(-probabilities, axis=None)
    ranked, hits = probabilities.ravel()[order], labels.ravel()[order].cumsum()
    scores = fbeta_ratio(hits, hits[-1], np.arange(1, len(hits) + 1), 1.0)
    rounded = np.where(ranked < np.finfo("float32").tiny, 0, ranked.astype("float32"))
    exact, tied = (scores[np.diff(x, append=-1) < 0].max() for x in (ranked, rounded))
    return bool(exact > tied + _NEGLIGIBLE_F)


def check_precision(labels: np.ndarray, probabilities: np.ndarray) -> None:
    if loses_order_in_float32(labels, probabilities):
        raise ValueError(
            "Many of these float64 probabilities are so near to 0 or 1 that they are equal in "
            "float32, in which a decoder computes, and the best cut lies among them. Pass their "
            "logits, as `scipy.special.logit` gives, with from_logits=True."
        )


def check_against_truth(held_out: HeldOut) -> None:
    """Raise if the scores are the other class's, or if their columns are in another order."""
    if misreading_of(held_out, held_out.marginals, held_out.label_names):
        # Copies of a row, or the rows of a group, must not pass for more evidence than one.
        firsts = np.unique(with_related_rows_together(held_out).group_numbers, return_index=True)[1]
        rows = held_out[firsts]
        if problem := misreading_of(rows, rows.marginals, rows.label_names):
            raise ValueError(problem)


def misreading_of(truth: Truth, scores: np.ndarray, names: Sequence[str] | None) -> str | None:
    names = names or numbers_as_names(truth.num_labels)
    labels, lifts, errors = _lifts(truth, scores)
    if not len(labels):
        return None
    own = np.diag(lifts)

    least_lift, fewest_errors = _DISPLACED
    fits_far_better = lifts > 2 * np.maximum(own[:, None], own)
    is_displaced = (
        fits_far_better & (lifts > least_lift) & (lifts > fewest_errors * errors[:, None])
    )
    # In another order, the label whose column was taken has its own elsewhere too.
    is_displaced &= is_displaced.any(axis=1)
    is_displaced |= _trade_places(truth, scores, labels) | _better_order(lifts, errors)
    moved = np.flatnonzero(is_displaced.any(axis=1))
    if len(moved) > 1:
        column = np.argmax(np.where(is_displaced[moved[0]], lifts[moved[0]], -1))
        return (
            "The scores' columns seem to be in another order than the labels: those for "
            f"{quoted(names[labels[column]])} fit {quoted(names[labels[moved[0]]])} far better "
            "than its own do. Put the columns in the labels' order. Numbers that were sorted as "
            f"text (0, 1, 10, 11, 2) are a common cause. {_IF_MEANT}"
        )

    def are_inverted(
        lift: np.ndarray, error: np.ndarray, limits: tuple[float, float]
    ) -> np.ndarray:
        return (lift < limits[0]) & (lift < limits[1] * error)

    is_inverted = are_inverted(own, errors, _INVERTED_ALONE)
    if are_inverted(own.mean(), np.linalg.norm(errors) / len(own), _INVERTED_OVERALL):
        is_inverted = own < 0
    inverted = [names[label] for label in labels[is_inverted]]
    return describe_inversion(inverted) if inverted else None


def _better_order(lifts: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Return the moves of the best order, if it is far better over all, as for a weak model."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(lifts, maximize=True)
    best, own = lifts[rows, columns].mean(), max(np.diag(lifts).mean(), 0)
    least_lead, fewest_errors = _REORDERED
    is_far_better = best - own > max(least_lead, fewest_errors * errors.mean(), own / 2)
    return is_far_better & (columns[:, None] == rows) & (rows != columns)[:, None]


def _trade_places(truth: Truth, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return which pairs of these classes are each mostly taken for the other.

    Two rare classes both score above a common one's rows, so their ranks do not show that.
    """
    if not np.all(truth.labels.sum(axis=1) == 1):
        return np.zeros((len(labels), len(labels)), bool)
    classes, likeliest = truth.labels.argmax(axis=1), scores.argmax(axis=1)
    taken = np.array(
        [np.bincount(likeliest[classes == x], minlength=truth.num_labels) for x in labels]
    )
    taken = taken[:, labels]
    is_mostly = (taken >= _FEWEST_ROWS_TRADED) & (taken > _TRADED_TO_KEPT * np.diag(taken)[:, None])
    return is_mostly & is_mostly.T


def describe_inversion(names: Sequence[str]) -> str:
    return (
        f"Where {listing(names)} is true, it has lower scores than elsewhere, so these seem to be "
        "the other class's scores, or another column's. Pass those of the class that is marked 1: "
        f"1 - p, or the negated logits. {_IF_MEANT}"
    )


def _lifts(truth: Truth, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return some labels, each one's lift under each one's scores, and its standard error."""
    from scipy.stats import rankdata

    labels = truth.commonest_labels(_MOST_LABELS_RANKED)
    rows = np.random.default_rng(0).permutation(len(truth))[: _MOST_ENTRIES_RANKED // len(labels)]
    sample = np.ix_(rows, labels)
    present = truth.labels[sample]
    absent = ~present if truth.known is None else ~present & truth.known[sample]
    has_both = present.any(axis=0) & absent.any(axis=0)
    kinds = [x[:, has_both].astype("float32") for x in (present, absent)]

    ranks = (rankdata(scores[sample][:, has_both], axis=0) / len(rows)).astype("float32")
    of_present, of_absent = ((x / x.sum(axis=0)).T @ ranks for x in kinds)
    errors = np.sqrt(sum(1 / x.sum(axis=0) for x in kinds) / 12)
    return labels[has_both], of_present - of_absent, errors
