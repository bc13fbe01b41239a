"""How decisions did on each label or class: their scores, and the commonest confusions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fmeasure_keras.held_out._rows import Truth
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import Objective

_MOST_CONFUSIONS = 10
_MOST_WEAK_CLASSES = 8


@dataclass(frozen=True)
class LabelScore:
    """The number of rows that have a label, and how the selected rule finds them out of fold."""

    support: int
    precision: float
    recall: float
    fbeta: float
    is_predicted: bool = field(default=True, kw_only=True)


@dataclass(frozen=True)
class MaskScore(LabelScore):
    """A class's Dice, as `fbeta`, and its IoU, both averaged as the report's own score is.

    `support` counts images, and precision and recall pool the pixels. The last two are shares of
    the images that lack the class and of those that have it, or None if there are none.
    """

    iou: float
    drawn_if_absent: float | None
    missed_if_present: float | None


@dataclass(frozen=True)
class Confusion:
    """How many rows of one class the selected rule gives another, out of fold."""

    true: str
    predicted: str
    rows: int


def label_scores(
    truth: Truth, names: Sequence[str], counts: Counts, objective: Objective
) -> dict[str, LabelScore]:
    """Score each label that is known in any row, or each class that is true or predicted."""
    totals = truth.totals(counts)
    # That an empty row is right says nothing of a label that never occurs.
    of_label = replace(objective, zero_division=0.0) if objective.is_instance_wise else objective

    def share_of_hits(sizes: np.ndarray) -> np.ndarray:
        undefined = np.full_like(sizes, of_label.zero_division)
        return np.divide(totals.hits, sizes, out=undefined, where=sizes > 0)

    columns = zip(
        (counts.true_size > 0).sum(axis=0).tolist(),
        share_of_hits(totals.predicted_size).tolist(),
        share_of_hits(totals.true_size).tolist(),
        of_label.fbeta(totals).tolist(),
        (totals.predicted_size > 0).tolist(),
        strict=True,
    )
    scores = [LabelScore(*column, is_predicted=is_predicted) for *column, is_predicted in columns]
    is_listed = truth.known_labels
    if objective.task == "classes":
        is_listed = (totals.true_size + totals.predicted_size > 0) | bool(objective.ignore_classes)
    elif objective.is_segmentation:
        scores = _for_masks(scores, truth, counts, objective)
        if objective.as_iou:
            is_listed = totals.true_size + totals.predicted_size > 0
    return {names[index]: scores[index] for index in np.flatnonzero(is_listed).tolist()}


def _for_masks(
    scores: list[LabelScore], truth: Truth, counts: Counts, objective: Objective
) -> list[LabelScore]:
    of_masks = Counts(*(count.toarray() for count in counts))
    weights = truth.weighted(np.ones(truth.labels.shape))

    def mean(values: np.ndarray, among: np.ndarray | bool = True) -> list[float | None]:
        sums = zip(
            (values * among * weights).sum(axis=0), (among * weights).sum(axis=0), strict=True
        )
        return [float(total / count) if count else None for total, count in sums]

    scored = of_masks if objective.is_instance_wise else truth.totals(counts)
    dice = scored.fbeta(1.0, objective.zero_division)
    is_drawn = of_masks.predicted_size > 0
    columns: dict[str, list[Any]] = {
        "fbeta": mean(objective.fbeta(scored)),
        "iou": mean(dice / (2 - dice)),
        "drawn_if_absent": mean(is_drawn, ~truth.labels),
        "missed_if_present": mean(~is_drawn, truth.labels),
    }
    return [
        MaskScore(**vars(score) | {name: column[index] for name, column in columns.items()})
        for index, score in enumerate(scores)
    ]


def commonest_confusions(
    truth: Truth, names: Sequence[str], counts: Counts, objective: Objective
) -> tuple[Confusion, ...]:
    if objective.task != "classes":
        return ()
    pairs = np.column_stack([truth.labels.argmax(axis=1), counts.predicted_size.argmax(axis=1)])
    pairs, rows = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0, return_counts=True)
    commonest = np.argsort(-rows, kind="stable")[:_MOST_CONFUSIONS]
    return tuple(Confusion(names[pairs[i, 0]], names[pairs[i, 1]], int(rows[i])) for i in commonest)


def weak_classes(labels: Mapping[str, LabelScore]) -> list[str]:
    """Return the classes that occur and score below the mean, from the lowest F up."""
    scores = {name: label.fbeta for name, label in labels.items() if label.support}
    mean = sum(scores.values()) / max(len(scores), 1)
    weak = [name for name in scores if scores[name] < mean]
    return sorted(weak, key=scores.__getitem__)[:_MOST_WEAK_CLASSES]
