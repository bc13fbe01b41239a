"""True labels, with their rows' weights and groups, and a model's outputs for those rows."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras._utils.matrices import Matrix, as_sparse
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops.outputs import Form, OutputKind

# This near to 0 or 1, different rows often round to the same scores.
_SURE = 1e-3


class TooFewRowsError(ValueError):
    """Rules cannot be compared on these rows."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Truth:
    """NumPy arrays with a row for each example. None stands for the plain case."""

    labels: Matrix  # Boolean, (n, m), and False where unknown. Only a scorecard's may be sparse.
    known: np.ndarray | None = None  # Boolean, (n, m)
    weights: np.ndarray | None = None  # (n,), positive and near 1 on average
    groups: np.ndarray | None = None  # (n,), integers

    def __len__(self) -> int:
        return self.labels.shape[0]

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

    def commonest_labels(self, most: int) -> np.ndarray:
        return np.sort(np.argsort(-self.labels.sum(axis=0), kind="stable")[:most])

    def any_in_group(self, flags: np.ndarray) -> np.ndarray:
        """Map booleans for each row to whether any row of each group has them."""
        if self.groups is None:
            return flags
        order = np.argsort(self.groups, kind="stable")
        starts = np.unique(self.groups[order], return_index=True)[1]
        return np.logical_or.reduceat(flags[order], starts)

    def sum_in_groups(self, x: Matrix) -> Matrix:
        """Map a matrix with a row for each row to one with a row for each group."""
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
        return Counts.of_entries(as_sparse(self.labels), as_sparse(self.where_known(labels)))

    def totals(self, counts: Counts) -> Counts:
        """Add up each label's counts over the weighted rows."""
        return Counts(*(self.row_weights @ count for count in counts))


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOut(Truth):
    """The truth, and what a model made of it. `read_held_out` checks a user's."""

    marginals: np.ndarray  # (n, m), exactly as a decoder will see them
    places: np.ndarray  # (n,), of these rows among those that the user gave
    joint: np.ndarray | None = None  # The output of a GFM head
    form: Form = field(default_factory=Form)  # Of the output that these were read from
    label_names: list[str] | None = None
    class_names: list[str] | None = None  # The headings of one label's two classes
    is_copy: np.ndarray | None = None  # (n,), of an earlier row in its group
    has_runs: bool = False  # Whether the groups are runs of neighbours, which may be related too
    notes: tuple[str, ...] = ()  # On how the rows were grouped

    @property
    def kind(self) -> OutputKind:
        return OutputKind.MARGINALS if self.joint is None else OutputKind.JOINT

    @property
    def outputs(self) -> np.ndarray:
        return self.marginals if self.joint is None else self.joint

    def identities(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the outputs and targets that copies share, and which rows those can tell apart."""
        is_sure = (self.marginals < _SURE) | (self.marginals > 1 - _SURE)
        return self.marginals, self.labels, ~is_sure.all(axis=1)

    def check_enough(self, needed: int) -> None:
        """Raise unless rules can be compared on these rows."""
        kinds_of_entry = (self.labels, self.where_known(~self.labels))
        counts = [self.any_in_group(entries).any(axis=1).sum() for entries in kinds_of_entry]
        if min(counts) < needed:
            unit = "rows" if self.groups is None else "groups"
            raise TooFewRowsError(
                f"To compare rules, `y_true` needs {needed} or more {unit} with a 1, and as many "
                f"with a 0. Hold out more {unit}."
            )


def as_marginals(probabilities: Tensor) -> np.ndarray:
    """Return probabilities as an array that holds just what a graph would see."""
    marginals = np.minimum(ops.convert_to_numpy(probabilities), 1, order="C")
    # Graphs read denormal numbers as 0.
    marginals[marginals < np.finfo("float32").tiny] = 0
    return marginals
