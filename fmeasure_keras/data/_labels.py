"""What the readers return, and the limits on its size."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fmeasure_keras._utils.frames import numbers_as_names
from fmeasure_keras._utils.matrices import Matrix, dense
from fmeasure_keras._utils.messages import counted, listing, option, quoted
from fmeasure_keras.data._text import check_distinct

MOST_LABELS = 100_000
MOST_ENTRIES = 10**9
_MOST_COLUMNS = 10**6
UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class Features:
    """Named float32 columns, `(n, d)`, with NaN for a missing value."""

    names: list[str]
    x: Matrix


@dataclass(frozen=True, eq=False)
class Texts:
    """A column of free text."""

    heading: str
    cells: Sequence[str]


class Summary(NamedTuple):
    """How a file was understood, in words."""

    layout: str
    notes: Sequence[str] = ()


class Naming(NamedTuple):
    """How far a file's ids and names can be trusted, in matching it to another."""

    # Whether ids and names are more than the numbers of rows and columns.
    has_ids: bool = True
    has_names: bool = True
    # Whether the ids were guessed to be in a column that may only count the rows.
    counts_rows: bool = False
    # Whether the file names every label, so that one which it does not name is unknown, not absent.
    names_every_label: bool = True
    # Whether the order of the labels is the file's or the user's, and not only alphabetical.
    has_order: bool = True


class Precedent(NamedTuple):
    """What reading a training file settled, for its test file."""

    choices: Mapping[str, Any] = {}
    other_columns: Collection[str] = ()
    tag_separator: str | None = None
    text_heading: str | None = None
    tag_heading: str | None = None
    classes: Sequence[str] = ()


class OtherColumns(NamedTuple):
    """What a table holds beside its labels. Inputs are read only if they are asked for."""

    groups: Sequence[str] | None = None
    weights: np.ndarray | None = None
    # From the names wanted, or None for all, to the features.
    features: Callable[[Sequence[str] | None], Features] | None = None
    # From the heading of the training texts, or None in training, to the text that is the input.
    texts: Callable[[str | None], Texts | None] = lambda heading: None


@dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """The labels of a data set, with rows in file order. Printing it says what was understood.

    Attributes:
        ids: Each row's id, as text. Rows without one are numbered from 1.
        names: The m label names.
        y: Multi-hot int32, `(n, m)`, with -1 for an unknown label that was kept.
        x: The features beside the labels, float32 `(n, d)`, with NaN for a missing value. A
            category has a column for each of its values.
        feature_names: Their d names. A category's are `column=value`.

    Example:
        >>> labels = fk.data.Labels(["a", "b"], ["cat", "dog"], np.array([[1, 0], [1, 1]]))
        >>> print(labels)
        2 rows and 2 labels, from arrays
          Labels: 'cat', 'dog'
          Labels a row: 1.50 on average, 1 to 2
    """

    ids: list[str]
    names: list[str]
    y: np.ndarray
    _: KW_ONLY
    _summary: Summary = Summary("arrays")
    _naming: Naming = Naming()
    _precedent: Precedent = Precedent()
    _others: OtherColumns = OtherColumns()

    @property
    def x(self) -> np.ndarray:
        return self._dense_features

    @property
    def feature_names(self) -> list[str]:
        return self._features.names

    def __repr__(self) -> str:
        sizes = np.sum(self.y > 0, axis=1)
        shape = f"{counted(len(self.ids), 'row')} and {counted(len(self.names), 'label')}"
        lines = [
            f"{shape}, from {self._summary.layout}",
            f"Labels: {listing(self.names, 8)}",
            f"Labels a row: {sizes.mean():.2f} on average, {sizes.min()} to {sizes.max()}",
            *self._summary.notes,
        ]
        return "\n  ".join(lines)

    @functools.cached_property
    def _dense_features(self) -> np.ndarray:
        check_entries(len(self.ids), len(self.feature_names), "features", "`Labels.x`")
        return dense(self._features.x)

    @functools.cached_property
    def _features(self) -> Features:
        read = self._others.features
        return read(None) if read else Features([], np.empty((len(self.ids), 0), "float32"))


def check_hand_made(labels: Labels) -> None:
    shape = (len(labels.ids), len(labels.names))
    if np.shape(labels.y) != shape or not np.isin(labels.y, (0, 1)).all():
        raise ValueError(
            f"`Labels.y` must hold 0 and 1, with a row for each id and a column for each name: "
            f"{shape}. Received: y.shape={np.shape(labels.y)}"
        )
    check_distinct(labels.ids, "ids", "`Labels`")
    check_distinct(labels.names, "label names", "`Labels`")


def check_one_class(y: np.ndarray, ids: Sequence[str], source: Path | str) -> None:
    """Raise unless each row has exactly one label, or its class is unknown."""
    sizes = np.sum(y > 0, axis=1)
    is_wrong = (sizes > 1) | ((sizes == 0) & (y != UNKNOWN).all(axis=1))
    if is_wrong.any():
        row = is_wrong.argmax()
        raise ValueError(
            f"{source} has {counted(sizes[row], 'label')} for row {quoted(ids[row])}, and the task "
            f"'classes' needs exactly one. Name the column of classes with {option('tag_column')}, "
            f"or leave {option('task')} out."
        )


def row_numbers(count: int, first: int = 1) -> list[str]:
    return numbers_as_names(count, first)


def empty_labels(num_rows: int, names: Sequence[str], source: Path | str) -> np.ndarray:
    """Return zeros for these rows and labels, or refuse them."""
    if not num_rows or not names:
        raise ValueError(f"{source} has no {'labels' if num_rows else 'rows'}.")
    if len(names) > MOST_LABELS:
        raise ValueError(
            f"{source} has {len(names):,} labels, and the limit is {MOST_LABELS:,}. "
            "Check that they are labels, and not ids or free text."
        )
    check_distinct(names, "label names", source)
    check_entries(num_rows, len(names), "labels", source)
    return np.zeros((num_rows, len(names)), "int32")


def check_entries(num_rows: int, num_columns: int, what: str, source: Path | str) -> None:
    if num_rows * num_columns > MOST_ENTRIES:
        raise ValueError(
            f"{source} has {num_rows:,} rows × {num_columns:,} {what} or more, and the limit on "
            f"that product is {MOST_ENTRIES:,}."
        )


def check_width(num_columns: int, source: Path) -> None:
    if num_columns > _MOST_COLUMNS:
        raise ValueError(
            f"{source} has {num_columns:,} columns, and the limit is {_MOST_COLUMNS:,}."
        )


def multi_hot(
    sets: Sequence[Iterable[str]], names: Sequence[str], source: Path | str
) -> np.ndarray:
    y = empty_labels(len(sets), names, source)
    position = {name: index for index, name in enumerate(names)}
    y.flat[
        [row * len(names) + position[name] for row, tags in enumerate(sets) for name in tags]
    ] = 1
    return y
