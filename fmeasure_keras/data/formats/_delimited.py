"""CSV, TSV and their relatives, as people and spreadsheets save them."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fmeasure_keras.data._limits import check_width
from fmeasure_keras.data.formats._files import File, Lines
from fmeasure_keras.data.formats._grids import Row, grid_tables
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._table import Table

_DELIMITERS = "\t,;|"
_COMMENT = re.compile(r"#(\s|#|$)")
_LONGEST_CELL = 2**31 - 1


def read_delimited(file: File, options: Options, block_rows: int | None) -> Iterator[Table]:
    sample = file.sample
    comments = list(itertools.takewhile(_COMMENT.match, sample[:-1]))
    delimiter = _find_delimiter(sample[len(comments) :])
    check_width(len(next(_reader([max(sample, key=len)], delimiter))), file.path)
    last_comment = next(_reader([comments[-1].lstrip("# ")], delimiter)) if comments else []
    lines = file.lines()
    for comment in comments:
        next(line for _, line in lines if line.startswith(comment))
    rows = csv_rows(lines, delimiter, file.path)
    filled = ((n, cells) for n, row in rows if any(cells := [cell.strip() for cell in row]))
    headings = [cell.strip() for cell in last_comment]
    return grid_tables(file.path, filled, options, block_rows, delimiter, headings)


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


def csv_rows(lines: Lines, delimiter: str, path: Path) -> Iterator[Row]:
    """Yield each row's cells, and the number of its first line."""
    following = next(lines, None)
    while following:
        (number, line), following = following, next(lines, None)
        next_line = following[1] if following else ""
        if (cells := _cells_of_whole_row(line, next_line, delimiter)) is None:
            rest = itertools.chain([line, next_line], (text for _, text in lines))
            try:
                cells = next(_reader(rest, delimiter, strict=True))
            except csv.Error:
                raise ValueError(
                    f"{path}, line {number} has a quotation mark that is never closed."
                ) from None
            following = next(lines, None)
        yield number, cells


def _cells_of_whole_row(line: str, next_line: str, delimiter: str) -> list[str] | None:
    """Return None if a quoted cell goes on in the next line."""
    try:
        return [] if line.isspace() else next(_reader([line], delimiter, strict=True))
    except csv.Error as error:
        is_open = "end of data" in str(error)
    if delimiter != "\t":
        return None if is_open else next(_reader([line], delimiter))
    # TSV is often written without quoting, so a text may start with a quote of its own.
    is_a_row = not is_open or 0 < line.count("\t") == (next_line or line).count("\t")
    return line.split("\t") if is_a_row else None


def _reader(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    # A document may well pass the default of 131,072 characters. Only a global setting says so.
    csv.field_size_limit(_LONGEST_CELL)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
