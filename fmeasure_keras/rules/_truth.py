"""True labels, with what is known of them, and the weights and groups of their rows."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fmeasure_keras._matrices import Matrix
from fmeasure_keras.ops import Counts

# Work on this many entries at a time stays in the cache, and bounds its temporaries.
_BLOCK_ENTRIES = 2**17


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

    def sum_in_groups(self, x: Matrix) -> Matrix:
        """Map a sparse matrix with a row for each row to one with a row for each group."""
        from scipy import sparse

        if self.groups is None:
            return x
        return sparse.csr_array((np.ones(len(self)), (self.group_numbers, range(len(self))))) @ x

    def where_known(self, x: np.ndarray) -> np.ndarray:
        return x if self.known is None else x * self.known

    def weighted(self, x: np.ndarray) -> np.ndarray:
        """Return floats `(n, m)`, each times how much its entry counts."""
        x = self.where_known(x)
        return x if self.weights is None else x * self.weights[:, None].astype(x.dtype)

    def count(self, labels: np.ndarray) -> Counts:
        """Return the counts of each entry under these predicted booleans, as sparse matrices."""
        from scipy import sparse

        return Counts.of_entries(*map(sparse.csr_array, (self.labels, self.where_known(labels))))

    def totals(self, counts: Counts) -> Counts:
        """Add up each label's counts over the weighted rows."""
        return Counts(*(self.row_weights @ count for count in counts))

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
