"""True labels, with what is known of them, and the weights and groups of their rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from fmeasure_keras.ops import Objective

# Work on this many entries at a time stays in the cache, and bounds its temporaries.
_BLOCK_ENTRIES = 2**17


class PackedLabels:
    """Booleans `(n, m)` in a bit each, which are read and written by rows."""

    def __init__(self, num_rows: int, num_labels: int) -> None:
        self._bits = np.empty((num_rows, math.ceil(num_labels / 8)), "uint8")
        self._num_labels = num_labels

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        return np.unpackbits(self._bits[rows], axis=1, count=self._num_labels).view(bool)

    def __setitem__(self, rows: np.ndarray | slice, labels: np.ndarray) -> None:
        self._bits[rows] = np.packbits(labels, axis=1)


Decisions: TypeAlias = np.ndarray | PackedLabels


@dataclass(frozen=True, eq=False, kw_only=True)
class Truth:
    """NumPy arrays with a row for each example. None stands for the plain case."""

    labels: np.ndarray  # Boolean, (n, m), and False where unknown
    known: np.ndarray | None = None  # Boolean, (n, m)
    weights: np.ndarray | None = None  # (n,), positive and near 1 on average
    groups: np.ndarray | None = None  # (n,), integers

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        arrays: dict[str, Any] = {k: x for k, x in vars(self).items() if isinstance(x, np.ndarray)}
        return replace(self, **{name: x[rows] for name, x in arrays.items()})

    @property
    def num_labels(self) -> int:
        return self.labels.shape[1]

    @property
    def fewest_labels(self) -> int:
        """1 if no row is empty, else 0. Independent labels cannot express that by themselves."""
        return int(self.labels.any(axis=1).all())

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def known_labels(self) -> np.ndarray:
        """Whether each label is known in any row."""
        if self.known is None:
            return np.ones(self.num_labels, bool)
        return np.logical_or.reduce(self.known)

    @property
    def group_numbers(self) -> np.ndarray:
        """Each row's group, counted from 0. Without groups, each row is its own."""
        if self.groups is None:
            return np.arange(len(self))
        return np.unique(self.groups, return_inverse=True)[1]

    def any_in_group(self, flags: np.ndarray) -> np.ndarray:
        """Map booleans for each row to whether any row of each group has them."""
        if self.groups is None:
            return flags
        order = np.argsort(self.groups, kind="stable")
        starts = np.unique(self.groups[order], return_index=True)[1]
        return np.logical_or.reduceat(flags[order], starts)

    def where_known(self, x: np.ndarray) -> np.ndarray:
        return x if self.known is None else x * self.known

    def weighted(self, x: np.ndarray) -> np.ndarray:
        """Return floats `(n, m)`, each times how much its entry counts."""
        x = self.where_known(x)
        return x if self.weights is None else x * self.weights[:, None].astype(x.dtype)

    def terms(self, decisions: Decisions, objective: Objective) -> Iterator[np.ndarray]:
        """Yield the weighted `Objective.row_terms` of these decisions, in blocks of rows."""
        # A label that is never known has no F to take the mean of.
        columns = self.known_labels if objective.average == "macro" else slice(None)
        for rows in row_blocks(self.labels):
            block = self[rows]
            y_true = block.labels[:, columns].astype("float32")
            y_pred = block.where_known(decisions[rows])[:, columns].astype("float32")
            yield objective.row_terms(y_true, y_pred) * block.row_weights[:, None]

    def totals(self, decisions: Decisions, objective: Objective) -> np.ndarray:
        return np.sum([terms.sum(axis=1) for terms in self.terms(decisions, objective)], axis=0)

    def score(self, decisions: Decisions, objective: Objective) -> float:
        return float(objective.score(self.totals(decisions, objective)))

    def deal_folds(self, folds: int, seed: int) -> np.ndarray:
        """Return each row's fold. Dealing groups by their rarest label gives each fold a share."""
        y = self.any_in_group(self.labels)
        commonest_first = np.argsort(-y.sum(axis=0), kind="stable")
        label_rarity = np.broadcast_to(np.argsort(commonest_first) + 1, y.shape)
        rarity = label_rarity.max(axis=1, where=y, initial=0)
        shuffled = np.random.default_rng(seed).permutation(len(y))
        order = shuffled[np.argsort(rarity[shuffled], kind="stable")]
        return (np.argsort(order) % folds)[self.group_numbers]


def row_blocks(array: np.ndarray, entries: int = _BLOCK_ENTRIES) -> list[slice]:
    step = max(entries // math.prod(array.shape[1:]), 1)
    return [slice(start, start + step) for start in range(0, len(array), step)]
