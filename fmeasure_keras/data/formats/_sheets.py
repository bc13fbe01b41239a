"""Excel workbooks."""

import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from fmeasure_keras._utils.messages import listing, quoted, summary_of, warn
from fmeasure_keras.data._text import open_bytes
from fmeasure_keras.data.tables._grids import SAMPLE_ROWS, Row, grid_tables
from fmeasure_keras.data.tables._table import Choices, Table

_TOP = 30
_MOST_CELLS = 10**8
# A workbook may unpack to the larger of these. Real ones grow about tenfold.
_MOST_BYTES = 50 * 10**6
_MOST_GROWTH = 50

_ASKS_FOR_COMPUTING = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
_END_OF_ROW = re.compile(rb"</(?:\w+:)?row>")
# A cell's column, and the value that is saved beside its formula.
_FORMULA = re.compile(rb'<c r="([A-Z]+)\d+"[^<]*<f\b[^<]*(?:</f>)?<v>([^<]*)</v>')
# A range, and its last row.
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+(\d+))"')
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, SyntaxError, TypeError, ValueError)


def read_sheet(path: Path, choices: Choices, block_rows: int | None) -> Iterator[Table]:
    """Read the first visible sheet that holds a table, and not only a cover's few lines."""
    asks_for_computing = _inspect_archive(path)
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
        markup = _markup_of(book[title], path)
        if asks_for_computing:
            _warn_of_placeholders(markup, path)
        rows = _rows(book[title], formulas[title], path)
        sample = list(itertools.islice(rows, SAMPLE_ROWS))
        width = max(len(cells) for _, cells in sample)
        _check_cell_count(markup, width, path)
        padded = ((n, x + [""] * (width - len(x))) for n, x in itertools.chain(sample, rows))
        tables = grid_tables(path, padded, choices, block_rows)
        first = next(tables)
        _warn_of_merged_cells(markup, first.lines[0], path)
        yield first
        yield from tables


def _inspect_archive(path: Path) -> bool:
    """Refuse a workbook that expands hugely, and return whether it asks to be computed anew."""
    with open_bytes(path) as file, _naming_damage(path), zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        most = max(_MOST_BYTES, _MOST_GROWTH * path.stat().st_size)
        # openpyxl reports the request wherever it is absent too.
        books = (x for x in archive.namelist() if x.endswith("workbook.xml") and size <= most)
        asks_for_computing = any(_ASKS_FOR_COMPUTING.search(archive.read(x)) for x in books)
    if size > most:
        raise ValueError(
            f"{path} unpacks to {size // 10**6:,} MB, and the limit for a workbook of its size is "
            f"{most // 10**6:,} MB. Save the table as CSV."
        )
    return asks_for_computing


def _markup_of(sheet: Any, path: Path) -> bytes:
    """Openpyxl tells of merged cells only if it holds an object for every cell."""
    with _naming_damage(path), sheet._get_source() as source:
        return source.read()


def _check_cell_count(markup: bytes, width: int, path: Path) -> None:
    """A file of a few scattered cells can describe a vast grid."""
    height = len(_END_OF_ROW.findall(markup))
    if height * width > _MOST_CELLS:
        raise ValueError(
            f"{path} has {height:,} rows × {width:,} columns, and the limit for a sheet is "
            f"{_MOST_CELLS:,} cells. Delete any stray cells, or save the table as CSV."
        )


def _warn_of_placeholders(markup: bytes, path: Path) -> None:
    """A library that cannot compute formulas, such as XlsxWriter, saves 0 for each."""
    results = set(_FORMULA.findall(markup))
    computed = {column for column, value in results if value != b"0"}
    if columns := sorted({column.decode() for column, _ in results if column not in computed}):
        warn(
            f"{path}: every formula in column {listing(columns)} is read as its saved value, 0, "
            "but seems never to have been computed. Open the workbook in a spreadsheet program, "
            "recalculate it, and save it again."
        )


def _warn_of_merged_cells(markup: bytes, first_row: int, path: Path) -> None:
    """Titles and headings may be merged, but rows may not."""
    ranges = [x.decode() for x, last_row in _MERGED.findall(markup) if int(last_row) >= first_row]
    if ranges:
        warn(
            f"{path} has merged cells, in {listing(ranges, 3)}. Only the first of each is read as "
            "filled. Unmerge them, and give each its value."
        )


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
        texts = [_text(cell) for cell in cells]
        # An empty cell with a style can lie thousands of columns away.
        while texts and not texts[-1]:
            texts.pop()
        if texts:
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
