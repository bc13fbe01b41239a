"""The one form that every source of rows takes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fmeasure_keras._utils.matrices import Matrix, dense
from fmeasure_keras._utils.messages import listing, option, quoted
from fmeasure_keras.data._doubts import doubt, typed
from fmeasure_keras.data.tables._cells import Kind, kind_of
from fmeasure_keras.data.tables._options import Column

# Joined by this, which no text file holds, cells take a tenth of the memory of a list.
CELL_END = "\0"


@dataclass(frozen=True)
class Table:
    """Rows of cells. Without a header, columns are named by their numbers."""

    path: Path
    headings: list[str]
    # Stripped cells by column, listed or joined. Any other column is in `numbers`.
    texts: Mapping[int, Sequence[str] | str]
    lines: Sequence[int]
    numbers: Matrix | None = None
    notes: Sequence[str] = ()
    line_word: str = "line"
    has_header: bool = True
    # Spreadsheets write semicolons because their numbers have decimal commas.
    has_semicolons: bool = False
    # Whether a numbered column that is never mentioned holds zeros.
    omits_zeros: bool = False
    # The last columns of a DataFrame's table, which hold its index.
    index: Sequence[int] = ()
    # What the format itself says: options, its labels' names, columns' categories, and which
    # columns are one-hot labels.
    stated: Mapping[str, Any] = field(default_factory=dict)
    label_names: Sequence[str] = ()
    categories: Mapping[int, Sequence[str]] = field(default_factory=dict)
    find_labels: Callable[[], list[int]] | None = None
    _kinds: dict[int, Kind] = field(default_factory=dict, init=False)

    @property
    def is_array(self) -> bool:
        return not self.has_header and not self.texts

    def cells(self, column: int) -> Sequence[str]:
        if column not in self.texts:
            return self.convert(column, str, object).tolist()
        cells = self.texts[column]
        return cells.split(CELL_END) if isinstance(cells, str) else cells

    def kind(self, column: int) -> Kind:
        if column not in self.texts:
            return "fraction"
        if column not in self._kinds:
            self._kinds[column] = kind_of(self.cells(column))
        return self._kinds[column]

    def of_kind(self, columns: Iterable[int], *kinds: Kind) -> list[int]:
        return [column for column in columns if self.kind(column) in kinds]

    def headed(self, columns: Iterable[int], *tests: Callable[[str], bool]) -> list[int]:
        """Return those whose headings pass the first of these tests that any passes."""
        columns = list(columns)
        passing = ([i for i in columns if test(self.headings[i])] for test in tests)
        return next(filter(None, passing), [])

    def count(self, column: int) -> int:
        return len(set(self.cells(column)))

    def distinct(self, column: int) -> tuple[list[str], np.ndarray]:
        """Return a column's different cells in their order, and which of them each row has."""
        if column in self.texts:
            cells = self.cells(column)
            codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
            return list(codes), np.fromiter(map(codes.__getitem__, cells), int)
        import pandas as pd

        assert self.numbers is not None
        values = dense(self.numbers[:, [column]])[:, 0].astype("float32")
        rows, values = pd.factorize(values, use_na_sentinel=False)
        return [str(value).removesuffix(".0").replace("nan", "?") for value in values], rows

    def convert(
        self, column: int, meaning: Callable[[str], Any], dtype: Any, advice: str = ""
    ) -> np.ndarray:
        """Return each cell's meaning. A `ValueError` from that becomes a doubt about the cell."""
        cells, rows = self.distinct(column)
        meanings = np.zeros(len(cells), dtype)
        for place, cell in enumerate(cells):
            try:
                meanings[place] = meaning(cell)
            except ValueError as error:
                self.doubt_cell(column, cell, f"{error}{advice}")
                break
        return meanings[rows]

    def doubt_cell(self, column: int, cell: str, problem: str) -> None:
        """Name the first cell of a column that has this text, once for each problem of a file."""
        line = self.lines[self.cells(column).index(cell)]
        place = f"{self.path}, {self.line_word} {line}, column {self.name_all([column])}"
        doubt(f"{place}: {quoted(cell)} {problem}.", topic=f"{self.path} {problem}")

    def take(self, rows: Sequence[int]) -> "Table":
        if list(rows) == list(range(len(self.lines))):
            return self
        texts = {i: np.array(self.cells(i), object)[rows].tolist() for i in self.texts}
        numbers = None if self.numbers is None else self.numbers[rows, :]
        return replace(self, texts=texts, numbers=numbers, lines=[self.lines[row] for row in rows])

    def find(self, column: Column | None, name_of_option: str) -> int | None:
        """Return the index of a column, given its heading or its number from 1."""
        if self.headings.count(str(column)) > 1:
            raise ValueError(f"{self.path} repeats the heading {quoted(str(column))}.")
        if column is None or (column == "none" and column not in self.headings):
            return None
        # A DataFrame's headings may be integers themselves.
        if (str(column) if self.index else column) in self.headings:
            return self.headings.index(str(column))
        if str(column).isdecimal() and 1 <= int(column) <= len(self.headings):
            return int(column) - 1
        raise ValueError(
            f"{option(name_of_option)} names {quoted(str(column))}, but the columns of {self.path} "
            f"are {listing(self.headings, 8)}. Give a heading, or a number from 1."
        )

    def find_all(self, columns: Sequence[Column] | Column | None, name_of_option: str) -> list[int]:
        """Return the indices of these columns, where `first..last` is a range."""
        found: list[int] = []
        for column in [columns] if isinstance(columns, str | int) else columns or ():
            ends = [column] if column in self.headings else str(column).split("..", 1)
            if indices := [i for x in ends if (i := self.find(x, name_of_option)) is not None]:
                found += range(min(indices), max(indices) + 1)
        return found

    def name_all(self, columns: Sequence[int], limit: int = 5) -> str:
        return listing([self.headings[column] for column in columns], limit)

    def typed(self, name_of_option: str, columns: Sequence[int]) -> str:
        """Return what a user would type to give these columns as an option."""
        names = [self.headings[i] for i in columns]
        if any(not name or "," in name or not name.isprintable() for name in names):
            names = [str(column + 1) for column in columns]
        if len(names) > 3 and list(columns) == list(range(columns[0], columns[-1] + 1)):
            names = [f"{names[0]}..{names[-1]}"]
        return typed(name_of_option, names if name_of_option.endswith("s") else names[0])
