"""Rows of a table as text, whatever file they came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fmeasure_keras._messages import listing, option, quoted


@dataclass(frozen=True)
class Table:
    """Columns of stripped cells. Without a header, they are named by their numbers, from 1."""

    path: Path
    headings: list[str]
    columns: Sequence[Sequence[str]]
    lines: Sequence[int]
    notes: Sequence[str] = ()
    decimal_comma: bool = False
    line_word: str = "line"
    has_header: bool = True
    # The last columns of a DataFrame's table, which hold its index. None for a file.
    index: Sequence[int] | None = None

    def find(self, column: str | int, name_of_option: str) -> int:
        """Return the index of a column, given its heading or its number from 1."""
        if self.headings.count(str(column)) > 1:
            raise ValueError(f"{self.path} repeats the heading {quoted(str(column))}.")
        # A DataFrame's headings may be integers themselves.
        if (column if self.index is None else str(column)) in self.headings:
            return self.headings.index(str(column))
        if str(column).isdecimal() and 1 <= int(column) <= len(self.headings):
            return int(column) - 1
        raise ValueError(
            f"{option(name_of_option)} names {quoted(str(column))}, but the columns of {self.path} "
            f"are {listing(self.headings, 8)}. Give a heading, or a number from 1."
        )

    def find_all(self, columns: Sequence[str | int], name_of_option: str) -> list[int]:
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
        line = self.lines[self.columns[column].index(cell)]
        return ValueError(
            f"{self.path}, {self.line_word} {line}, column {quoted(self.headings[column])}: "
            f"{quoted(cell)} {problem}."
        )
