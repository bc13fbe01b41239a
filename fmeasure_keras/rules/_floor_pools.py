"""The entries that share a floor, ranked by their scores, and the cuts between them."""

import math
from typing import NamedTuple, Self

import numpy as np

from fmeasure_keras._utils.matrices import running_sums
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.rules._scan import cuts_between


class Pool(NamedTuple):
    """Only the entries that a floor's tests read are ranked, and a cut lies below each score."""

    labels: np.ndarray  # Of the ranked entries, in falling order
    groups: np.ndarray | None  # None if those are independent
    ends: np.ndarray  # The ranked entries above each cut
    sizes: np.ndarray  # All known entries above each cut
    hits: np.ndarray
    thresholds: np.ndarray
    positives: int
    entries: int
    unseen_share: float  # Of new rows, in groups larger than any that were drawn
    distinct: "Pool | None" = None  # The same cuts among the rows that are no copies

    @classmethod
    def of(cls, held_out: HeldOut, columns: slice, reach: float | None) -> Self:
        """Rank the top `reach` entries for each positive, or with None the positives alone."""
        labels, scores = held_out.labels[:, columns], held_out.marginals[:, columns]
        known = None if held_out.known is None else held_out.known[:, columns]
        rising = np.sort(scores if known is None else scores[known], axis=None)
        positives = int(np.count_nonzero(labels))
        is_ranked = labels
        if reach and positives:
            # A cut below the last positive adds only false alarms.
            furthest = rising[-min(math.ceil(reach * positives) + 1, len(rising))]
            is_ranked = scores >= max(furthest, scores[labels].min())
            is_ranked = is_ranked if known is None else is_ranked & known

        rows, places = np.divmod(np.flatnonzero(is_ranked), labels.shape[1])
        order = np.argsort(-scores[rows, places], kind="stable")
        rows, places = rows[order], places[order]
        ranked, is_true = scores[rows, places], labels[rows, places]
        ends = np.flatnonzero(np.diff(ranked, append=-1) < 0) + 1
        below = np.searchsorted(rising, ranked[ends - 1])
        are_related = held_out.groups is not None or labels.shape[1] > 1
        pool = cls(
            labels=is_true,
            groups=held_out.group_numbers[rows] if are_related else None,
            ends=ends,
            sizes=len(rising) - below,
            hits=np.cumsum(is_true)[ends - 1],
            thresholds=cuts_between(ranked[ends - 1], np.where(below > 0, rising[below - 1], 0)),
            positives=positives,
            entries=len(rising),
            unseen_share=_unseen_share(held_out),
        )
        if held_out.is_copy is None:
            return pool
        is_first = ~held_out.is_copy[rows]
        distinct_ends = np.cumsum(is_first)[ends - 1].clip(min=1)
        distinct = pool._replace(
            labels=is_true[is_first],
            groups=held_out.group_numbers[rows[is_first]],
            ends=distinct_ends,
            sizes=distinct_ends,
            hits=np.cumsum(is_true & is_first)[ends - 1],
            positives=int(np.count_nonzero(labels[~held_out.is_copy])),
        )
        return pool._replace(groups=rows, distinct=distinct)

    def independent_sizes(self) -> np.ndarray:
        """Return the trials that each cut would be worth if all its entries were hits."""
        if self.groups is None:
            return self.sizes
        ones = np.ones(len(self.labels))
        return self.sizes**2 / self.squared_totals(ones, 0 * ones)

    def squared_totals(self, steps: np.ndarray, at_first: np.ndarray) -> np.ndarray:
        """At each cut, sum the square of each group's total, to which each entry adds a step."""
        assert self.groups is not None
        after = at_first + running_sums(steps, self.groups)
        one_of_each = np.unique(self.groups, return_index=True)[1]
        changes = np.cumsum(after**2 - (after - steps) ** 2)
        return np.sum(at_first[one_of_each] ** 2) + changes[self.ends - 1]


def _unseen_share(held_out: HeldOut) -> float:
    """The next group drawn may be larger than all of these, and unlike them (Good, 1953).

    Its share of the rows is about that of the largest here, beyond what equal groups would have.
    """
    if held_out.groups is None:
        return 0.0
    is_counted = None if held_out.is_copy is None else ~held_out.is_copy
    sizes = np.bincount(held_out.group_numbers, is_counted)
    return float((sizes.max() - sizes.mean()) / sizes.sum())
