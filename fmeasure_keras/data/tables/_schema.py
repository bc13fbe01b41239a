"""What was decided about a table's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from fmeasure_keras._utils.messages import listing
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._table import Table

# A column of 0 and 1 for each label, those in one cell, or the labels' names in cells.
Layout = Literal["flags", "vectors", "tags"]


@dataclass(frozen=True, kw_only=True)
class Schema:
    """Each role has the indices of its columns among `headings`."""

    options: Options = field(default_factory=Options)
    headings: Sequence[str] = ()
    has_header: bool = True
    id: int | None = None
    labels: Sequence[int] = ()
    layout: Layout = "flags"
    separator: str = "none"
    names: Sequence[str] = ()  # Of the tags or classes, as they are to be spelt
    features: Sequence[int] = ()
    texts: Sequence[int] = ()  # Each could be the input, until `for_training` has chosen.
    group: int | None = None
    weight: int | None = None
    split: int | None = None
    unused: Sequence[int] = ()  # Those with no role, which the user did not ask to ignore

    def for_test(self, table: Table) -> Self:
        """Return the same roles among another table's columns. Features are found by name."""
        position = {heading: column for column, heading in enumerate(table.headings)}

        def moved(column: int | None) -> int | None:
            if column is None or list(self.headings) == table.headings:
                return column
            return position.get(self.headings[column])

        needed = [*self.labels, *self.texts, *([] if self.group is None else [self.group])]
        if missing := [self.headings[column] for column in needed if moved(column) is None]:
            raise ValueError(
                f"{table.path} lacks columns of the training rows: {listing(missing)}."
            )
        return replace(
            self,
            headings=table.headings,
            id=moved(self.id),
            labels=[i for i in map(moved, self.labels) if i is not None],
            texts=[i for i in map(moved, self.texts) if i is not None],
            features=[i for i in map(moved, self.features) if i is not None],
            group=moved(self.group),
            split=None,
        )
