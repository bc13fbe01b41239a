"""A table's rows, once their labels are read."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fmeasure_keras._utils.matrices import Matrix, dense
from fmeasure_keras._utils.messages import counted, listing, option, quoted
from fmeasure_keras.data._doubts import doubt, typed
from fmeasure_keras.data._limits import check_entries
from fmeasure_keras.data.tables._cells import classes_named, is_missing, without_point_zero
from fmeasure_keras.data.tables._features import features_of, name_features
from fmeasure_keras.data.tables._schema import Schema
from fmeasure_keras.data.tables._table import Table

UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """The table has one line for each row."""

    table: Table
    schema: Schema
    ids: list[str]
    names: list[str]
    y: Matrix  # Sparse, so that classes cost memory by the row. An unknown label is -1.
    is_blank: np.ndarray  # Whether none of a row's labels is known. Its `y` is then empty.
    notes: Sequence[str] = ()

    def take(self, rows: Sequence[int]) -> Self:
        ids = [self.ids[row] for row in rows]
        table, y, is_blank = self.table.take(rows), self.y[rows], self.is_blank[rows]
        return replace(self, table=table, ids=ids, y=y, is_blank=is_blank)

    def dense_y(self) -> np.ndarray:
        check_entries(len(self.ids), len(self.names), "labels", self.table.path)
        y = self.y.astype("int32").toarray()
        y[self.is_blank] = UNKNOWN
        return y

    @property
    def has_two_sides(self) -> bool:
        """Whether there is one label, and no other could be missing, as it could from tags."""
        is_whole = self.schema.layout != "tags" or self.schema.options.positive_label is not None
        return len(self.names) == 1 and is_whole

    def two_sides(self) -> tuple[list[str], str]:
        """For one label, return the classes that its cells name, and the positive one."""
        classes, positive = list(self.schema.names), self.schema.options.positive_label
        if positive is None or not classes:
            return ["0", "1"], "1"
        return classes, classes_named(classes, str(positive))[0]

    @property
    def sizes(self) -> np.ndarray:
        return (self.y > 0).sum(axis=1)

    @property
    def used_names(self) -> list[str]:
        return [self.names[place] for place in np.unique(self.y.indices)]

    @property
    def has_unknown(self) -> np.ndarray:
        return self.is_blank | ((self.y < 0).sum(axis=1) > 0)

    @property
    def has_one_each(self) -> bool:
        return bool(np.all((self.sizes == 1) | ((self.sizes == 0) & self.has_unknown)))

    @functools.cached_property
    def feature_names(self) -> list[str]:
        return name_features(self.table, self.schema.features)

    @functools.cached_property
    def features(self) -> Matrix:
        return features_of(self.table, self.feature_names, may_ignore=True)

    def groups(self) -> list[str] | None:
        if self.schema.group is None:
            return None
        cells = self.table.cells(self.schema.group)
        for blank in filter(is_missing, dict.fromkeys(cells)):
            self.table.doubt_cell(
                self.schema.group, blank, "does not name a group, and each row needs one"
            )
        return [*map(without_point_zero, cells)]

    def weights(self) -> np.ndarray | None:
        if (column := self.schema.weight) is None:
            return None
        weights = dense(features_of(self.table, [self.table.headings[column]]))[:, 0]
        if not (is_usable := weights >= 0).all():
            cell = self.table.cells(column)[int(is_usable.argmin())]
            self.table.doubt_cell(column, cell, "is not a weight of 0 or more")
        return weights

    def check_one_class(self) -> None:
        if not self.has_one_each:
            row = np.argmax((self.sizes != 1) & ~self.is_blank)
            raise ValueError(
                f"{self.table.path} has {counted(self.sizes[row], 'label')} for row "
                f"{quoted(self.ids[row])}, and the task 'classes' needs exactly one. Leave "
                f"{option('task')} out, or give a file with a column of classes."
            )

    def doubt_two_classes(self) -> None:
        """For a command that was not told which F is meant."""
        if len(self.names) == 2 and self.has_one_each:
            rarer = self.names[(self.y > 0).sum(axis=0).argmin()]
            doubt(
                f"{self.table.path} has two classes, {listing(self.names)}. For the F of one, give "
                f"it as in {typed('positive_label', rarer)}. For the mean over both, give "
                f"{typed('average', 'macro')}."
            )

    def __str__(self) -> str:
        table, schema, sizes = self.table, self.schema, self.sizes
        shape = f"{counted(len(self.ids), 'row')} and {counted(len(self.names), 'label')}"
        source = f"{schema.layout} in {table.name_all(schema.labels, 3)}"
        singles = {"Ids": schema.id, "Groups": schema.group, "Weights": schema.weight}
        roles = {
            role: [i] for role, i in (singles | {"Split": schema.split}).items() if i is not None
        }
        roles |= {"Features": [*schema.features], "Text": [*schema.texts]}
        used = {*schema.labels, *table.index}.union(*roles.values())
        roles["Columns ignored"] = [i for i, x in enumerate(table.headings) if x and i not in used]
        lines = [
            f"{shape}, from {source if schema.labels else 'arrays'}",
            f"Labels: {listing(self.names, 8)}",
            f"Labels a row: {sizes.mean():.2f} on average, {sizes.min()} to {sizes.max()}",
            *(f"{role}: {table.name_all(x, 8)}" for role, x in roles.items() if x),
            *self.notes,
            *table.notes,
        ]
        return "\n  ".join(lines)


class RowNumber(str):
    """What stands for the id of a row that has none."""


def ids_of(table: Table, column: int | None, first: int = 1) -> list[str]:
    if column is None:
        return [*map(RowNumber, range(first, first + len(table.lines)))]
    ids = list(table.cells(column))
    if "" in ids:
        table.doubt_cell(column, "", "is empty, and each row needs an id")
    return ids
