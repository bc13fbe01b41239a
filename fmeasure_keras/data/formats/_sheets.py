"""Excel workbooks."""

import itertools
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from fmeasure_keras._messages import listing, quoted, summary_of, warn
from fmeasure_keras.data._text import open_bytes
from fmeasure_keras.data.tables import SAMPLE_ROWS, Choices, Row, Table, grid_tables

_TOP = 30
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, SyntaxError, TypeError, ValueError)


def read_sheet(path: Path, choices: Choices, block_rows: int | None) -> Iterator[Table]:
    """Read the first visible sheet that holds a table, and not only a cover's few lines."""
    with _open(path, values=True) as book, _open(path, values=False) as formulas:
        visible = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
        tops = {x: list(itertools.islice(_rows(book[x], formulas[x], path), _TOP)) for x in visible}
        filled = [title for title, top in tops.items() if top]
        if not filled:
            raise ValueError(f"{path} has no rows.")
        title = next((title for title in filled if _has_columns(tops[title])), filled[0])
        if others := [other for other in filled if other != title]:
            warn(
                f"{path}: the sheet {quoted(title)} is read, and not {listing(others)}. To read "
                "another, save it alone."
            )
        rows = _rows(book[title], formulas[title], path)
        sample = list(itertools.islice(rows, SAMPLE_ROWS))
        width = max(len(cells) for _, cells in sample)
        padded = ((n, x + [""] * (width - len(x))) for n, x in itertools.chain(sample, rows))
        yield from grid_tables(path, padded, choices, block_rows)


def _has_columns(rows: list[Row]) -> bool:
    return sum(len(cells) - cells.count("") > 1 for _, cells in rows) > 1


@contextmanager
def _open(path: Path, values: bool) -> Iterator[Any]:
    import openpyxl

    with open_bytes(path) as file:
        # It warns of styles and extensions that it would not write back.
        with _naming_damage(path), warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=values)
        with closing(book):
            yield book


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        raise ValueError(
            f"{path} is not a whole .xlsx workbook without a password: {summary_of(error)}."
        ) from error


def _rows(values: Any, formulas: Any, path: Path) -> Iterator[Row]:
    pairs = zip(_cells(values, path), _cells(formulas, path), strict=True)
    for number, (cells, sources) in enumerate(pairs, start=1):
        for cell, source in zip(cells, sources, strict=True):
            if source.data_type == "f" and cell.data_type == "n" and cell.value is None:
                raise ValueError(
                    f"{path}, row {number}, column {cell.column_letter}: the formula has no saved "
                    "value. Open the workbook in a spreadsheet program, and save it again."
                )
        if any(texts := [_text(cell) for cell in cells]):
            yield number, texts


def _cells(sheet: Any, path: Path) -> Iterator[Any]:
    # Some programs state a wrong size, which would cut the table short.
    sheet.reset_dimensions()
    with _naming_damage(path):
        yield from sheet.iter_rows()


def _text(cell: Any) -> str:
    if cell.value is None:
        return ""
    # The id 007 is stored as 7, with the format 000.
    is_padded = type(cell.value) is int and not cell.number_format.strip("0")
    return str(cell.value).strip().zfill(len(cell.number_format) if is_padded else 0)
