"""The one form that every source of rows takes, and what its user may say of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fmeasure_keras._utils.matrices import Matrix, dense
from fmeasure_keras._utils.messages import listing, option, quoted

Column = str | int


@dataclass(frozen=True)
class Choices:
    """What the user said of a file. All but the last two are arguments of `read_labels`."""

    header: bool | None = None
    id_column: Column | None = None
    label_columns: Sequence[Column] | None = None
    tag_column: Column | None = None
    tag_separator: str | None = None
    ignore_columns: Sequence[Column] = ()
    positive_label: str | int | None = None
    group_column: Column | None = None
    text_column: Column | None = None
    unknown_labels: str | None = None
    weight_column: Column | None = None
    has_one_class: bool = False  # Whether the task is "classes"

    def __post_init__(self) -> None:
        if self.has_one_class and self.positive_label is not None:
            raise ValueError(
                f"{option('positive_label')} scores one class, and the task 'classes' scores them "
                "all. Leave one of the two out."
            )
        if self.has_one_class and self.unknown_labels == "absent":
            raise ValueError(
                f"A row's class cannot be absent. Set {option('unknown_labels')} to 'drop'."
            )
        if self.unknown_labels not in (None, "absent", "drop", "keep"):
            raise ValueError(
                f"{option('unknown_labels')} must be 'absent', 'drop' or 'keep'. "
                f"Received: unknown_labels={self.unknown_labels!r}"
            )


@dataclass(frozen=True)
class Table:
    """Rows of cells. Without a header, columns are named by their numbers."""

    path: Path
    headings: list[str]
    # Stripped cells, by column. Any other column is in `numbers`, which may be sparse.
    texts: Mapping[int, Sequence[str]]
    lines: Sequence[int]
    numbers: Matrix | None = None
    notes: Sequence[str] = ()
    line_word: str = "line"
    has_header: bool = True
    # Spreadsheets write semicolons because their numbers have decimal commas.
    has_semicolons: bool = False
    # Whether a numbered column that is never mentioned holds zeros.
    omits_zeros: bool = False
    # The last columns of a DataFrame's table, which hold its index. None for a file.
    index: Sequence[int] | None = None
    # What the format itself says: choices, the features among `texts` with their categories if
    # they have any, and how to find the one-hot columns and the name of their layout.
    stated: Mapping[str, Any] = field(default_factory=dict)
    declared: Mapping[int, Sequence[str]] = field(default_factory=dict)
    find_labels: Callable[[], tuple[list[int], str]] | None = None

    def cells(self, column: int) -> Sequence[str]:
        if column in self.texts:
            return self.texts[column]
        return self.convert(column, str, object).tolist()

    def distinct(self, column: int) -> tuple[list[str], np.ndarray]:
        """Return a column's different cells in their order, and which of them each row has."""
        if column in self.texts:
            codes = {cell: code for code, cell in enumerate(dict.fromkeys(self.texts[column]))}
            return list(codes), np.fromiter(map(codes.__getitem__, self.texts[column]), int)
        import pandas as pd

        assert self.numbers is not None
        rows, values = pd.factorize(dense(self.numbers[:, [column]])[:, 0], use_na_sentinel=False)
        return [str(value).removesuffix(".0").replace("nan", "?") for value in values], rows

    def convert(self, column: int, meaning: Callable[[str], Any], dtype: Any) -> np.ndarray:
        """Return each cell's meaning. A `ValueError` from that gets the cell's line and column."""
        cells, rows = self.distinct(column)
        meanings = []
        for cell in cells:
            try:
                meanings.append(meaning(cell))
            except ValueError as error:
                raise self.bad_cell(column, cell, str(error)) from None
        return np.array(meanings, dtype)[rows]

    def take(self, rows: Sequence[int]) -> "Table":
        texts = {column: [cells[row] for row in rows] for column, cells in self.texts.items()}
        numbers = None if self.numbers is None else self.numbers[rows, :]
        return replace(self, texts=texts, numbers=numbers, lines=[self.lines[row] for row in rows])

    def find(self, column: Column, name_of_option: str) -> int:
        """Return the index of a column, given its heading or its number from 1."""
        if self.headings.count(str(column)) > 1:
            raise ValueError(f"{self.path} repeats the heading {quoted(str(column))}.")
        # A DataFrame's headings may be integers themselves, and a header may be a comment.
        for heading in (column if self.index is None else str(column), f"# {column}"):
            if heading in self.headings:
                return self.headings.index(str(heading))
        if str(column).isdecimal() and 1 <= int(column) <= len(self.headings):
            return int(column) - 1
        raise ValueError(
            f"{option(name_of_option)} names {quoted(str(column))}, but the columns of {self.path} "
            f"are {listing(self.headings, 8)}. Give a heading, or a number from 1."
        )

    def find_all(self, columns: Sequence[Column], name_of_option: str) -> list[int]:
        """Return the indices of these columns, where `first..last` is a range."""
        found: list[int] = []
        for column in [columns] if isinstance(columns, str | int) else columns:
            ends = [column] if column in self.headings else str(column).split("..", 1)
            indices = [self.find(end, name_of_option) for end in ends]
            found += range(min(indices), max(indices) + 1)
        return found

    def name_all(self, columns: Sequence[int], limit: int = 5) -> str:
        return listing([self.headings[column] for column in columns], limit)

    def bad_cell(self, column: int, cell: str, problem: str) -> ValueError:
        """Return the error for the first cell of a column that has this text."""
        line = self.lines[self.cells(column).index(cell)]
        return ValueError(
            f"{self.path}, {self.line_word} {line}, column {quoted(self.headings[column])}: "
            f"{quoted(cell)} {problem}."
        )
