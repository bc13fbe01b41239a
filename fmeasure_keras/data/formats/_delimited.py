"""CSV, TSV and their relatives, as people and spreadsheets save them."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from fmeasure_keras.data._labels import check_width
from fmeasure_keras.data._text import NotTextError, first_lines, open_text
from fmeasure_keras.data.tables._grids import SAMPLE_ROWS, Row, grid_tables
from fmeasure_keras.data.tables._table import Choices, Table

_DELIMITERS = "\t,;|"
_COMMENT = re.compile(r"#(\s|#|$)")
_LONGEST_CELL = 2**31 - 1
_BLOCK = 2**18


def read_delimited(path: Path, choices: Choices, block_rows: int | None) -> Iterator[Table]:
    sample = first_lines(path, SAMPLE_ROWS)
    comments = list(itertools.takewhile(_COMMENT.match, sample))
    if len(comments) == len(sample):
        comments = []
    delimiter = _find_delimiter(sample[len(comments) :])
    check_width(len(_cells_of_line(max(sample, key=len), delimiter)), path)
    last_comment = _cells_of_line(comments[-1], delimiter) if comments else []
    headings = [cell.strip() for cell in last_comment if cell != "#" or delimiter != " "]
    with open_text(path) as file:
        rows = _rows(file, len(comments), delimiter, path)
        yield from grid_tables(path, rows, choices, block_rows, delimiter, headings)


def csv_reader(lines: Iterable[str], **dialect: Any) -> Any:
    # A document may well pass the default of 131,072 characters. Only a global setting says so.
    csv.field_size_limit(_LONGEST_CELL)
    return csv.reader(lines, **dialect)


def share_in_columns(lines: list[str], delimiter: str) -> float:
    """Return the share of rows that have the commonest number of cells above 1."""
    rows = list(_reader((line.strip(" ") + "\n" for line in lines), delimiter))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values(), default=0) / max(len(rows), 1)


def _find_delimiter(lines: list[str]) -> str:
    """Return the delimiter that gives the most rows the same number of cells, above 1."""

    def rank(delimiter: str) -> tuple[float, bool, int]:
        # Where two fit, as in `id,cat;dog`, the later one is within a cell.
        return share_in_columns(lines, delimiter), delimiter == "\t", -lines[-1].find(delimiter)

    best = max(_DELIMITERS, key=rank)
    return " " if rank(best)[0] < 0.25 and rank(" ")[0] > 0.5 else best


def _rows(file: TextIO, num_comments: int, delimiter: str, path: Path) -> Iterator[Row]:
    """Yield the line number and the cells of each row that is not blank."""

    def rewind() -> int:
        file.seek(0)
        filled = (number for number, line in enumerate(file, start=1) if line.strip())
        return max(itertools.islice(filled, num_comments), default=0)

    has_quotes = False
    while block := file.read(_BLOCK):
        if "\0" in block:
            raise NotTextError(path)
        has_quotes |= '"' in block

    def are_lines_rows() -> bool:
        """With equal tabs they are, even if one text opens a quote and a later one closes it."""
        rewind()
        if delimiter == "\t" and len({x.count("\t") for x in file if x.strip()}) == 1:
            return True
        rewind()
        return not _is_well_quoted(file, delimiter)

    by_lines = has_quotes and are_lines_rows()
    line = rewind() + 1
    parsed = (_cells_of_line(x, delimiter) for x in file) if by_lines else _reader(file, delimiter)
    for cells in parsed:
        if any(stripped := list(map(str.strip, cells))):
            yield line, stripped
        line += 1 + "".join(cells).count("\n")


def _is_well_quoted(lines: Iterable[str], delimiter: str) -> bool:
    try:
        deque(_reader(lines, delimiter, strict=True), maxlen=0)
    except csv.Error:
        return False
    return True


def _cells_of_line(line: str, delimiter: str) -> list[str]:
    """Read a line by itself, so that a stray quote cannot swallow the ones after it."""
    line = line.removesuffix("\n")
    cells = next(_reader([line], delimiter))
    is_plain_tsv = delimiter == "\t" and len(cells) <= line.count("\t")
    return line.split("\t") if is_plain_tsv else cells


def _reader(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    return csv_reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
