"""How decisions did on each label or class: scores, confusions, caveats, and their tables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fmeasure_keras._utils.matrices import as_sparse
from fmeasure_keras._utils.messages import listing, printable
from fmeasure_keras.contest._tasks import CLASSES, LABELS, Task
from fmeasure_keras.held_out._rows import Truth
from fmeasure_keras.ops._objective import Counts, Objective
from fmeasure_keras.report._thresholds import are_all_one, threshold_text
from fmeasure_keras.rules._floors import KeptFloor

NAME_WIDTH = 24

_MOST_CONFUSIONS = 10
_FEWEST_POSITIVES = 10
_NARROWEST_COLUMN = 6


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
    if objective.task == CLASSES.name:
        is_listed = totals.true_size + totals.predicted_size > 0
    elif objective.has_positions:
        scores = _for_masks(scores, truth, counts, objective)
    return {names[index]: scores[index] for index in np.flatnonzero(is_listed).tolist()}


def _for_masks(
    scores: list[LabelScore], truth: Truth, counts: Counts, objective: Objective
) -> list[LabelScore]:
    of_masks = Counts(*(count.toarray() for count in counts))
    stakes = truth.weighted(np.ones(truth.labels.shape))

    def mean(values: np.ndarray, among: np.ndarray | bool = True) -> list[float | None]:
        sums = zip((values * among * stakes).sum(axis=0), (among * stakes).sum(axis=0), strict=True)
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
    if objective.task != CLASSES.name:
        return ()
    pairs = np.column_stack([truth.labels.argmax(axis=1), counts.predicted_size.argmax(axis=1)])
    pairs, rows = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0, return_counts=True)
    commonest = np.argsort(-rows, kind="stable")[:_MOST_CONFUSIONS]
    return tuple(Confusion(names[pairs[i, 0]], names[pairs[i, 1]], int(rows[i])) for i in commonest)


def notes_on(
    task: Task,
    truth: Truth,
    names: Sequence[str],
    labels: dict[str, LabelScore],
    objective: Objective,
) -> Iterator[str]:
    yield from task.notes(truth, objective)
    free = [name for name, label in labels.items() if not label.support and label.fbeta]
    if objective.averages_labels and free:
        overall = np.mean([label.fbeta for label in labels.values()])
        present = np.mean([label.fbeta for label in labels.values() if label.support])
        yield (
            f"Labels with no positives score 100 by never being predicted: {listing(free)}. Macro "
            f"F is {100 * overall:.2f}, but {100 * present:.2f} over the labels that have "
            "positives. Without zero_division=1, such labels score 0."
        )
    in_groups = truth.sum_in_groups(as_sparse(truth.labels)) > 0
    positives = dict(zip(names, in_groups.sum(axis=0), strict=True))
    few = [name for name in labels if positives[name] < _FEWEST_POSITIVES]
    if few and (objective.averages_labels or len(labels) == 1):
        yield (
            f"Fewer than {_FEWEST_POSITIVES} independent positives are too few to judge by: "
            f"{listing(few)}. On new rows, F may be far from what is reported."
        )


def label_columns(
    labels: Mapping[str, LabelScore],
    objective: Objective,
    thresholds: Mapping[str, float] | None = None,
    floor: KeptFloor | None = None,
    *,
    decimals: int,
) -> dict[str, dict[str, str]]:
    """Return the cells of the table of labels, by heading and then by name."""

    def percent(share: float | None) -> str:
        return "-" if share is None else f"{100 * share:z.{decimals}f}"

    columns: dict[str, dict[str, str]] = defaultdict(dict)
    has_own_thresholds = thresholds is not None and not are_all_one(thresholds)
    cuts = floor.cuts if floor and objective.averages_labels else {}
    for name, label in labels.items():
        columns["images" if objective.has_positions else "support"][name] = f"{label.support:,}"
        for heading, share in _shares_of(label).items():
            columns[heading][name] = percent(share)
        if thresholds and has_own_thresholds:
            columns["threshold"][name] = threshold_text(thresholds.get(name, 1.0))
        if cuts:
            columns["bound"][name] = percent(cuts[name].bound if name in cuts else None)
            columns["cost"][name] = percent(cuts[name].cost if name in cuts else None)
    return dict(columns)


def _shares_of(label: LabelScore) -> dict[str, float | None]:
    """A ratio of 0/0 is None."""
    if isinstance(label, MaskScore):
        rates = {
            "drawn if absent": label.drawn_if_absent,
            "missed if present": label.missed_if_present,
        }
        return {"Dice": label.fbeta, "IoU": label.iou, **rates}
    return {
        "precision": label.precision if label.is_predicted else None,
        "recall": label.recall if label.support else None,
        "F": label.fbeta,
    }


def label_table(
    names: Sequence[str], columns: Mapping[str, Mapping[str, str]], objective: Objective
) -> list[str]:
    if not names:
        return []
    noun = "label" if objective.task == LABELS.name else "class"
    rows = [[noun, *columns], *([printable(x), *(c[x] for c in columns.values())] for x in names)]
    first, *widths = (max(*map(len, cells), _NARROWEST_COLUMN) for cells in zip(*rows, strict=True))
    return [
        "  ".join(["", name.ljust(max(first, NAME_WIDTH)), *map(str.rjust, cells, widths)])
        for name, *cells in rows
    ]


def confusion_table(confusions: Sequence[Confusion]) -> list[str]:
    lines = [
        f"  {x.rows:7,}  {printable(x.true)}, taken for {printable(x.predicted)}"
        for x in confusions
    ]
    return [f"  {'rows':>7}  commonest confusions", *lines] if lines else []
