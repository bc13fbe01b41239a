"""What `read_labels` returns."""

import functools
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fmeasure_keras._utils.matrices import dense
from fmeasure_keras.data._limits import check_distinct, check_entries
from fmeasure_keras.data.tables._rows import LabelledRows
from fmeasure_keras.data.tables._schema import Schema
from fmeasure_keras.data.tables._table import Table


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
    _rows: LabelledRows | None = field(default=None, kw_only=True)

    @functools.cached_property
    def x(self) -> np.ndarray:
        check_entries(len(self.ids), len(self.feature_names), "features", "`Labels.x`")
        return dense((self._rows or rows_of(self)).features)

    @property
    def feature_names(self) -> list[str]:
        return self._rows.feature_names if self._rows else []

    def __repr__(self) -> str:
        return str(rows_of(self))


def rows_of(labels: Labels) -> LabelledRows:
    """Return the rows of labels that were read, made by hand, or changed since."""
    from scipy import sparse

    ids, y = [*map(str, labels.ids)], np.asarray(labels.y)
    shape = (len(ids), len(labels.names))
    if y.shape != shape or not np.isin(y, (-1, 0, 1)).all():
        raise ValueError(
            f"`Labels.y` must hold 0 and 1, with a row for each id and a column for each name: "
            f"{shape}. Received: y.shape={y.shape}"
        )
    check_distinct(ids, "ids", "`Labels`")
    check_distinct(labels.names, "label names", "`Labels`")
    if (read := labels._rows) is None or read.ids != ids:
        table = Table(Path("<Labels>"), [], {}, range(1, len(ids) + 1))
        read = LabelledRows(table, Schema(), ids, [], None, np.zeros(len(ids), bool))
    return replace(read, names=labels.names, y=sparse.csr_array(y.astype("int8")))
