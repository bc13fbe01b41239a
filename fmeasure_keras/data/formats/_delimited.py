"""CSV, TSV and their relatives, as people and spreadsheets save them."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from fmeasure_keras.data._labels import check_width
from fmeasure_keras.data._text import NotTextError, first_lines, open_text
from fmeasure_keras.data.tables import SAMPLE_ROWS, Choices, Row, Table, grid_tables

_DELIMITERS = "\t,;|"
_COMMENT = re.compile(r"#(\s|#|$)")
_LONGEST_CELL = 2**31 - 1
_CELLS_A_CHUNK = 2**18
_MOST_ROWS_A_CHUNK = 1024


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

    if any("\0" in line for line in file):
        raise NotTextError(path)
    rewind()
    # With equal tabs each line is a row, even if one text opens a quote and a later one closes it.
    has_equal_tabs = delimiter == "\t" and len({x.count("\t") for x in file if x.strip()}) == 1
    rewind()
    width = None if has_equal_tabs else _width_if_well_quoted(file, delimiter)
    check_width(width or 0, path)
    line = rewind() + 1
    parsed = (
        _parse(file, delimiter, width) if width else (_cells_of_line(x, delimiter) for x in file)
    )
    for cells in parsed:
        if any(stripped := list(map(str.strip, cells))):
            yield line, stripped
        line += 1 + "".join(cells).count("\n")


def _parse(file: TextIO, delimiter: str, width: int) -> Iterator[list[str]]:
    import pandas as pd

    # Only the Python engine tells a short row from one whose last cells are empty.
    with pd.read_csv(
        file,
        sep=delimiter,
        engine="python",
        header=None,
        names=range(width),
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        chunksize=min(_CELLS_A_CHUNK // width + 1, _MOST_ROWS_A_CHUNK),
    ) as chunks:
        for chunk in chunks:
            for cells in chunk.to_numpy().tolist():
                yield cells if cells[-1] is not None else cells[: cells.index(None)]


def _width_if_well_quoted(lines: Iterable[str], delimiter: str) -> int | None:
    try:
        return max(map(len, _reader(lines, delimiter, strict=True)))
    except csv.Error:
        return None


def _cells_of_line(line: str, delimiter: str) -> list[str]:
    """Read a line by itself, so that a stray quote cannot swallow the ones after it."""
    line = line.removesuffix("\n")
    cells = next(_reader([line], delimiter))
    is_plain_tsv = delimiter == "\t" and len(cells) <= line.count("\t")
    return line.split("\t") if is_plain_tsv else cells


def _reader(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    return csv_reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
