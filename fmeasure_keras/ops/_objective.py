"""Which F is meant. This is the only place that knows what each average does."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from keras import ops

from fmeasure_keras._arguments import check_beta, check_choice
from fmeasure_keras._backend import Tensor, long_sum
from fmeasure_keras.ops._counts import Counts, library_of

AVERAGES = ("samples", "micro", "macro", "weighted", "binary", None)
_AVERAGES_WITH_RULES = ("auto", "samples", "micro", "macro", "binary")


@dataclass(frozen=True)
class Objective:
    """β, the average, and F where nothing is true and nothing is predicted.

    F is computed in two steps, so that batches, weights and resamples all work alike: `row_terms`
    gives what adds up over rows, and `score` turns the totals into F.
    """

    beta: float = 1.0
    average: str | None = "samples"
    zero_division: float = 1.0

    @classmethod
    def for_labels(
        cls, num_labels: int, beta: float, average: str | None, zero_division: float = 1.0
    ) -> Self:
        """Settle `average="auto"`, which is binary F for one label and instance-wise for more."""
        if average == "auto":
            average = "binary" if num_labels == 1 else "samples"
        return cls(beta, average, zero_division)

    @classmethod
    def to_maximise(
        cls, num_labels: int, beta: float, average: str = "auto", zero_division: float = 1.0
    ) -> Self:
        """Return the objective of a decision rule, from a user's arguments."""
        check_choice("average", average, _AVERAGES_WITH_RULES)
        if average == "binary" and num_labels > 1:
            raise ValueError(
                f"average='binary' is for one label, and there are {num_labels}. Use 'samples', "
                "'micro' or 'macro'."
            )
        return cls.for_labels(
            num_labels, check_beta(beta), average, check_zero_division(zero_division)
        )

    @property
    def is_instance_wise(self) -> bool:
        return self.average == "samples"

    @property
    def pools_labels(self) -> bool:
        return self.average in ("micro", "binary")

    @property
    def title(self) -> str:
        kind = "Instance-wise" if self.is_instance_wise else str(self.average).capitalize()
        return f"{kind} F{self.beta:g}"

    def groups(self, entries: np.ndarray) -> np.ndarray:
        """Arrange `(n, m)` so that the entries which share one F make a row."""
        if self.is_instance_wise:
            return entries
        return entries.reshape(1, -1) if self.pools_labels else entries.T

    def fbeta(self, counts: Counts) -> Tensor:
        return counts.fbeta(self.beta, self.zero_division)

    def row_terms(self, y_true: Tensor, y_pred: Tensor, known: Tensor | None = None) -> Tensor:
        """Map float labels `(n, m)` to `(terms, n, 1 or m)`: F and 1, or else the `Counts`.

        Both must be 0 where `known` is. A row or label with no known entry then has no F.
        """
        library = library_of(y_true)
        counts = Counts.of_entries(y_true, y_pred)
        if self.pools_labels:
            return library.stack(list(counts.summed(axis=1)))
        if not self.is_instance_wise:
            return library.stack(list(counts) if known is None else [*counts, known])
        scores = self.fbeta(counts.summed(axis=1))
        if known is None:
            return library.stack([scores, library.ones_like(scores)])
        is_scored = library.max(known, axis=1, keepdims=True)
        return library.stack([scores * is_scored, is_scored])

    def mask_terms(self, y_true: Tensor, y_pred: Tensor, known: Tensor) -> Tensor:
        """Do the same for masks, `(n, positions, m)`. Each class of a row has its own F."""
        counts = Counts(*(long_sum(x, axis=1) for x in Counts.of_entries(y_true, y_pred)))
        is_scored = ops.sign(long_sum(known, axis=1))
        if self.pools_labels:
            return ops.stack(list(counts.summed(axis=1)))
        if not self.is_instance_wise:
            return ops.stack([*counts, is_scored])
        terms = ops.stack([self.fbeta(counts) * is_scored, is_scored])
        return ops.sum(terms, axis=2, keepdims=True)

    def score(self, totals: Tensor) -> Tensor:
        """Map sums of `row_terms`, `(terms, ..., 1 or m)`, to F: `(...)`, or each label's."""
        library = library_of(totals)
        if self.is_instance_wise:
            return _mean(totals[0, ..., 0], totals[1, ..., 0])
        counts = Counts(totals[0], totals[1], totals[2])
        scores = self.fbeta(counts)
        if self.average is None:
            return scores
        has_known = totals.shape[0] > len(counts)
        weights = library.sign(totals[-1]) if has_known else library.ones_like(scores)
        if self.average == "weighted":
            # With no positives at all there is nothing to weight by, and labels count equally.
            has_positives = library.sum(counts.true_size, axis=-1, keepdims=True) > 0
            weights = library.where(has_positives, counts.true_size, weights)
        return _mean(library.sum(scores * weights, axis=-1), library.sum(weights, axis=-1))


def _mean(total: Tensor, count: Tensor) -> Tensor:
    library = library_of(total)
    return total / library.where(library.equal(count, 0.0), 1.0, count)


def check_zero_division(zero_division: float) -> float:
    return float(check_choice("zero_division", zero_division, (0, 1)))
