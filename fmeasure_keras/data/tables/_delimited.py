"""CSV, TSV and their relatives, as people and spreadsheets save them."""

import csv
import itertools
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fmeasure_keras._messages import option, quoted
from fmeasure_keras.data._text import open_text
from fmeasure_keras.data.tables import _headings
from fmeasure_keras.data.tables._cells import flag_of, is_number, shows_decimal_comma
from fmeasure_keras.data.tables._table import Table

_DELIMITERS = "\t,;|"
_SAMPLE_LINES = 500
_MOST_TITLE_ROWS = 20
_LONGEST_CELL = 2**31 - 1

_Row = tuple[int, list[str]]


def read_delimited(path: Path, header: bool | None, block_rows: int | None) -> Iterator[Table]:
    """Yield the table in blocks of rows, or whole if `block_rows` is None."""
    allow_long_cells()
    with open_text(path) as file:
        delimiter = _find_delimiter(list(itertools.islice(filter(str.strip, file), _SAMPLE_LINES)))
        file.seek(0)
        is_line_by_line = delimiter == "\t" and _have_equal_tabs(file)
        file.seek(0)
        well_quoted = not is_line_by_line and _is_well_quoted(file, delimiter)
        file.seek(0)
        rows = _rows(file, delimiter, well_quoted, path)
        sample = list(itertools.islice(rows, _SAMPLE_LINES))
        if not sample:
            raise ValueError(f"{path} has no rows.")
        cells = [cells for _, cells in sample]
        headings, start, notes = _find_headings(cells, header, f"{path}")
        if start == len(sample):
            raise ValueError(f"{path} has no rows below its header.")
        decimal_comma = any(
            "," in cell and shows_decimal_comma(cell, delimiter) for row in cells for cell in row
        )
        # Files that were joined end to end repeat their header. A row of numbers may equal it too.
        has_words = start and not all(map(is_number, cells[start - 1]))
        repeated_header = cells[start - 1] if has_words else None
        body = (row for row in itertools.chain(sample[start:], rows) if row[1] != repeated_header)
        while block := list(itertools.islice(body, block_rows)):
            fitted = (_fit(row, len(headings), delimiter, path) for row in block)
            columns, lines = list(zip(*fitted, strict=True)), [line for line, _ in block]
            yield Table(path, headings, columns, lines, notes, decimal_comma, has_header=start > 0)


def allow_long_cells() -> None:
    """A document may well pass the default of 131,072 characters. Only a global setting says so."""
    csv.field_size_limit(_LONGEST_CELL)


def share_in_columns(lines: list[str], delimiter: str) -> float:
    """Return the share of rows that have the commonest number of cells above 1."""
    try:
        rows = list(_reader((line.strip(" \n") + "\n" for line in lines), delimiter))
    except csv.Error:
        rows = []
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values(), default=0) / max(len(rows), 1)


def _reader(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _find_delimiter(lines: list[str]) -> str:
    """Return the delimiter that gives the most rows the same number of cells, above 1."""

    def rank(delimiter: str) -> tuple[float, bool, int]:
        # Where two fit, as in `id,cat;dog`, the later one is within a cell.
        first = lines[-1].find(delimiter) if lines else 0
        return share_in_columns(lines, delimiter), delimiter == "\t", -first

    best = max(_DELIMITERS, key=rank)
    return " " if rank(best)[0] < 0.25 and rank(" ")[0] > 0.5 else best


def _have_equal_tabs(lines: Iterable[str]) -> bool:
    """Then each line is a row, even if one text opens a quote and a later one closes it."""
    return len({line.count("\t") for line in lines if line.strip()}) == 1


def _is_well_quoted(lines: Iterable[str], delimiter: str) -> bool:
    try:
        deque(_reader(lines, delimiter, strict=True), maxlen=0)
    except csv.Error:
        return False
    return True


def _rows(lines: Iterable[str], delimiter: str, well_quoted: bool, path: Path) -> Iterator[_Row]:
    """Yield the line number and the cells of each row that is not blank."""

    def alone(line: str) -> list[str]:
        # Each line is read by itself, so that a stray quote cannot swallow the ones after it.
        cells = next(_reader([line], delimiter))
        is_plain_tsv = delimiter == "\t" and len(cells) <= line.count("\t")
        return line.split("\t") if is_plain_tsv else cells

    number = 0
    reader = _reader(lines, delimiter) if well_quoted else map(alone, lines)
    try:
        for cells in reader:
            stripped = list(map(str.strip, cells))
            if any(stripped):
                yield number + 1, stripped
            number = getattr(reader, "line_num", number + 1)
    except csv.Error as error:
        raise ValueError(f"{path}, line {number + 1}: {error}.") from error


def _find_headings(
    rows: list[list[str]], header: bool | None, path: str
) -> tuple[list[str], int, list[str]]:
    """Return the headings, the index of the first row of data, and notes on what was assumed."""
    usual = Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]
    filled = {i for row in rows if len(row) == usual for i, cell in enumerate(row) if cell}
    width = max(filled) + 1
    start = _skip_title(rows, width, len(filled))
    first = rows[start][:width]

    if header is not False and start and _is_header_without_id(rows[start - 1], first):
        start, first, header = start - 1, ["", *rows[start - 1]][:width], True
    if header is None:
        header = _headings.is_header(first, rows[start + 1 :]) if len(rows) > start + 1 else True
    if header is None:
        raise ValueError(
            f"{path} starts with {quoted(', '.join(first))}, which may be a header or a row. "
            f"Say which with {option('header')[:-1]} or --no-header)."
        )
    if not header:
        return [str(number + 1) for number in range(width)], 0, ["No header"]
    titles = [f"Skipped above the header: {quoted(' '.join(row).strip())}" for row in rows[:start]]
    return first + [""] * (width - len(first)), start + 1, titles


def _skip_title(rows: list[list[str]], width: int, filled: int) -> int:
    """Return the index of the row that would be the header."""
    full = [
        index
        for index, row in enumerate(rows[:_MOST_TITLE_ROWS])
        if len(row) >= width and not any(row[width:]) and 2 * sum(map(bool, row[1:]), 1) > filled
    ]
    for index in full:
        first, *others = rows[index]
        is_fuller = sum(map(bool, rows[index])) > sum(map(bool, rows[full[0]]))
        if _headings.id_rank(first) is not None and (
            is_fuller or any(map(_headings.names_tags, others))
        ):
            return index
    return full[0] if full else 0


def _is_header_without_id(above: Sequence[str], row: Sequence[str]) -> bool:
    """R and CelebA leave out the heading of the row names."""
    are_values = all(is_number(cell) or flag_of(cell) is not None for cell in row[1:])
    is_short = len(row) > 2 and sum(map(bool, above)) == len(row) - 1 and len(above) <= len(row)
    return (
        is_short
        and are_values
        and _headings.id_rank(above[0]) is None
        and not any(map(is_number, above))
    )


def _fit(row: _Row, width: int, delimiter: str, path: Path) -> list[str]:
    line, cells = row
    if len(cells) == width:
        return cells
    if len(cells) > width and not any(cells[width:]):
        return cells[:width]
    advice = (
        "Put quotes around a cell that holds" if len(cells) > width else "An empty cell needs its"
    )
    raise ValueError(
        f"{path}, line {line}: {len(cells)} cells, but most lines have {width}. "
        f"{advice} {delimiter!r}."
    )
