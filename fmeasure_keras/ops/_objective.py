"""Which F is meant. This is the only place that knows what each average does."""

from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras._utils.arguments import check_beta, check_choice
from fmeasure_keras.ops._counts import Counts, fbeta_ratio, library_of
from fmeasure_keras.ops._tasks import MULTICLASS_TASKS, SEGMENTATION_TASKS

ZeroDivision: TypeAlias = float | Literal["auto"]

AVERAGES = ("auto", "samples", "micro", "macro", "weighted", "binary", None)
_AVERAGES_WITH_RULES = {
    "auto": ("auto", "samples", "micro", "macro", "weighted", "binary"),
    "labels": ("auto", "samples", "micro", "macro", "binary"),
    "classes": ("auto", "micro", "macro", "weighted"),
    "masks": ("auto", "samples", "micro", "macro", "binary"),
    "class_map": ("auto", "samples", "micro", "macro"),
}


@dataclass(frozen=True)
class Objective:
    """β, the average, F where nothing is true and nothing is predicted, and the task.

    F is computed in two steps, so that batches, weights and resamples all work alike: `row_terms`
    gives what adds up over rows, and `score` turns the totals into F.

    Attributes:
        ignore_classes: For one class a row, the columns that F leaves out.
        as_iou: Whether each F1 is turned into IoU before any mean is taken.
        max_labels: The most labels that a rule may give a row.
    """

    beta: float = 1.0
    average: str | None = "samples"
    zero_division: float = 1.0
    task: str = "labels"
    ignore_classes: tuple[int, ...] = ()
    as_iou: bool = False
    max_labels: int | None = None

    @classmethod
    def settled(
        cls,
        num_labels: int,
        beta: float,
        average: str | None,
        zero_division: ZeroDivision,
        task: str,
        as_iou: bool = False,
    ) -> Self:
        """Settle each `"auto"`. The average is macro for classes, and binary for one label."""
        if average == "auto":
            is_binary = task == "labels" and num_labels == 1
            average = "macro" if task == "classes" else "binary" if is_binary else "samples"
        zero_division = check_zero_division(zero_division, average)
        objective = cls(beta, average, zero_division, task, as_iou=check_as_iou(as_iou, beta))
        objective.check_label_count(num_labels)
        return objective

    @classmethod
    def to_maximise(
        cls,
        num_labels: int,
        beta: float,
        average: str = "auto",
        zero_division: ZeroDivision = "auto",
        task: str = "labels",
    ) -> Self:
        """Return the objective of a decision rule, from a user's arguments."""
        check_choice("average", average, _AVERAGES_WITH_RULES[task])
        # Class maps that are scored class by class are judged by their mean IoU.
        as_iou = (task, average, check_beta(beta)) == ("class_map", "macro", 1)
        return cls.settled(num_labels, check_beta(beta), average, zero_division, task, as_iou)

    def check_label_count(self, num_labels: int) -> None:
        if self.is_binary and num_labels > 1:
            others = "'weighted'" if self.task == "classes" else "'samples'"
            raise ValueError(
                f"average='binary' is for one label, or one class of mask, and there are "
                f"{num_labels}. Use {others}, 'micro' or 'macro', or give only that label's column."
            )

    @property
    def is_multiclass(self) -> bool:
        return self.task in MULTICLASS_TASKS

    @property
    def is_segmentation(self) -> bool:
        return self.task in SEGMENTATION_TASKS

    @property
    def is_instance_wise(self) -> bool:
        return self.average == "samples"

    @property
    def is_binary(self) -> bool:
        return self.average == "binary"

    @property
    def pools_labels(self) -> bool:
        return self.average in ("micro", "binary")

    @property
    def averages_labels(self) -> bool:
        return self.average == "macro"

    @property
    def by_row(self) -> Self:
        return replace(self, average="samples")

    @property
    def by_label(self) -> Self:
        return replace(self, average="macro")

    @property
    def _skips_absent_classes(self) -> bool:
        """Whether a class counts only once it is true or predicted.

        So it is in scikit-learn, unless `labels` lists the classes, and in Cityscapes' mean IoU.
        """
        is_mean_iou = self.task == "class_map" and self.as_iou
        return is_mean_iou or (self.task == "classes" and not self.ignore_classes)

    def simplest_for(self, num_labels: int) -> Self:
        """Call micro and macro F by the name of binary F, where one label makes them that."""
        is_binary = num_labels == 1 and not self.is_instance_wise
        return replace(self, average="binary") if is_binary else self

    def pools(self, entries: np.ndarray) -> np.ndarray:
        """Arrange `(n, m)` so that each pool, the entries which share one F, makes a row."""
        if self.is_instance_wise:
            return entries
        return entries.reshape(1, -1) if self.pools_labels else entries.T

    def pool_weights(self, of_rows: np.ndarray, of_labels: np.ndarray) -> np.ndarray:
        """Return how much each pool's F counts, given how much each row and each label does."""
        if self.is_instance_wise:
            return of_rows
        return np.ones(1) if self.pools_labels else of_labels

    def fbeta(self, counts: Counts) -> Tensor:
        return counts.fbeta(self.beta, self.zero_division)

    def measure(self, counts: Counts) -> Tensor:
        """Return what is averaged: F, or IoU."""
        scores = self.fbeta(counts)
        return scores / (2 - scores) if self.as_iou else scores

    def prefix_scores(
        self, labels: np.ndarray, true_size: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Map each pool's ranked entries, `(pools, c)`, to the F of its top k, for k = 0..c."""
        hits = np.cumsum(labels if weights is None else labels * weights, axis=1, dtype="float64")
        nothing = np.zeros_like(true_size)
        of_none = self.fbeta(Counts(nothing, true_size, nothing))
        if weights is None:
            predicted_size = np.arange(1.0, labels.shape[1] + 1)
        else:
            predicted_size = np.cumsum(weights, axis=1, dtype="float64")
        # Only an empty prediction can give 0/0, so the rest take the bare ratio, which is quicker.
        divisor = np.where(true_size > 0, true_size, 1)
        of_some = fbeta_ratio(hits, divisor, predicted_size, self.beta)
        if weights is not None:
            of_some = np.where(predicted_size > 0, of_some, of_none)
        return np.hstack([of_none, of_some])

    def row_terms(self, counts: Counts, known: Tensor | None = None) -> list[Tensor]:
        """Map each entry's counts, `(n, m)`, to terms `(n, 1 or m)`: F and 1, or else counts.

        They may be sparse, and are 0 where `known` is. A row or label with none known has no F.
        """
        if self.pools_labels and not self.ignore_classes:
            return list(counts.summed(axis=1))
        if not self.is_instance_wise:
            return list(counts) if known is None else [*counts, known]
        scores = self.measure(counts.summed(axis=1))
        if known is None:
            return [scores, library_of(scores).ones_like(scores)]
        is_scored = ops.max(known, axis=1, keepdims=True)
        return [scores * is_scored, is_scored]

    def mask_terms(self, counts: Counts, is_scored: Tensor) -> list[Tensor]:
        """Map each mask's dense counts, `(n, m)`, to terms like those of `row_terms`."""
        if self.is_instance_wise:
            terms = (self.measure(counts) * is_scored, is_scored)
            return [library_of(x).sum(x, axis=1, keepdims=True) for x in terms]
        return self.row_terms(Counts(*(count * is_scored for count in counts)), is_scored)

    def counted_classes(self, num_classes: int) -> np.ndarray:
        """Return whether each class counts in F."""
        return np.isin(range(num_classes), self.ignore_classes, invert=True)

    def class_weights(self, true_size: np.ndarray) -> np.ndarray:
        """Return how much each class's F counts in a mean over classes."""
        weights = true_size if self.average == "weighted" else np.ones_like(true_size)
        return weights * self.counted_classes(len(true_size))

    def score(self, totals: Tensor) -> Tensor:
        """Map sums of `row_terms`, `(terms, ..., 1 or m)`, to F: `(...)`, or each label's."""
        library = library_of(totals)
        if self.is_instance_wise:
            sum_of_scores, num_rows = totals[0, ..., 0], totals[1, ..., 0]
            return _mean(sum_of_scores, num_rows)
        if self.ignore_classes:
            counted = np.flatnonzero(self.counted_classes(totals.shape[-1])).astype("int32")
            totals = library.take(totals, counted, axis=-1)
            if self.pools_labels:
                totals = library.sum(totals, axis=-1, keepdims=True)
        counts = Counts(hits=totals[0], true_size=totals[1], predicted_size=totals[2])
        scores = self.measure(counts)
        if self.average is None:
            return scores
        has_known = totals.shape[0] > len(counts)
        weights = library.sign(totals[-1]) if has_known else library.ones_like(scores)
        if self._skips_absent_classes:
            weights = library.sign(counts.true_size + counts.predicted_size)
        if self.average == "weighted":
            # With no positives at all there is nothing to weight by, and labels count equally.
            has_positives = library.sum(counts.true_size, axis=-1, keepdims=True) > 0
            weights = library.where(has_positives, counts.true_size, weights)
        return _mean(library.sum(scores * weights, axis=-1), library.sum(weights, axis=-1))


def _mean(total: Tensor, count: Tensor) -> Tensor:
    library = library_of(total)
    return total / library.where(library.equal(count, 0.0), 1.0, count)


def check_zero_division(zero_division: ZeroDivision, average: str | None = "samples") -> float:
    """Return F where nothing is true and nothing is predicted.

    An empty row or mask that is left empty is right. But a label that earned 1 for having no
    positive would pay a rule for never predicting it.
    """
    if check_choice("zero_division", zero_division, ("auto", 0, 1)) == "auto":
        return float(average == "samples")
    return float(zero_division)


def check_as_iou(as_iou: bool, beta: float) -> bool:
    if as_iou and beta != 1:
        raise ValueError(
            f"IoU weighs precision and recall alike, so leave `beta` out. Received: {beta=}"
        )
    return bool(as_iou)
