"""Excel workbooks."""

import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from fmeasure_keras._utils.messages import listing, quoted, summary_of
from fmeasure_keras.data._doubts import doubt
from fmeasure_keras.data.formats._files import SAMPLE_LINES, File
from fmeasure_keras.data.formats._grids import Row, grid_tables
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._table import Table

_TOP = 30
_BLOCK = 2**20
_MOST_CELLS = 10**8
# A workbook may unpack to the larger of these. Real ones grow about tenfold.
_MOST_BYTES = 50 * 10**6
_MOST_GROWTH = 50

_ASKS_FOR_COMPUTING = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
_END_OF_ROW = re.compile(rb"</(?:\w+:)?row>")
# A formula's column and attributes, and any value that is saved beside it.
_FORMULA = re.compile(rb'<c r="([A-Z]+)\d+"([^<]*)<f\b[^<]*(?:</f>)?(?:<v>([^<]*))?')
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, SyntaxError, TypeError, ValueError)


def read_sheet(file: File, options: Options, block_rows: int | None) -> Iterator[Table]:
    import openpyxl

    path = file.path
    asks_for_computing = _inspect_archive(file)
    # It warns of styles and extensions that it would not write back.
    with _naming_damage(path), warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(file.stream, read_only=True, data_only=True)
    sheet, notes = _choose_sheet(book, path)
    height, ranges = _scan(sheet, asks_for_computing, path)
    merged = [*map(openpyxl.worksheet.cell_range.CellRange, ranges)]
    rows = _rows(sheet, [x for x in merged if x.min_col == x.max_col], path)
    sample = list(itertools.islice(rows, SAMPLE_LINES))
    width = max(len(cells) for _, cells in sample)
    # A file of a few scattered cells can describe a vast grid.
    if height * width > _MOST_CELLS:
        raise ValueError(
            f"{path} has {height:,} rows × {width:,} columns, and the limit for a sheet is "
            f"{_MOST_CELLS:,} cells. Delete any stray cells, or save the table as CSV."
        )
    padded = ((n, x + [""] * (width - len(x))) for n, x in itertools.chain(sample, rows))
    for table in grid_tables(path, padded, options, block_rows):
        # Titles and headings may span columns, but a row's cells may not.
        if wide := [
            x.coord for x in merged if x.min_col < x.max_col and x.max_row >= table.lines[0]
        ]:
            doubt(f"{path} has cells merged across columns, in {listing(wide, 3)}. Unmerge them.")
        yield replace(table, notes=[*table.notes, *notes])


def _inspect_archive(file: File) -> bool:
    """Refuse a workbook that expands hugely, and return whether it asks to be computed anew."""
    with _naming_damage(file.path), zipfile.ZipFile(file.stream) as archive:
        size = sum(member.file_size for member in archive.infolist())
        most = max(_MOST_BYTES, _MOST_GROWTH * file.path.stat().st_size)
        # openpyxl reports the request wherever it is absent too.
        books = (x for x in archive.namelist() if x.endswith("workbook.xml") and size <= most)
        asks_for_computing = any(_ASKS_FOR_COMPUTING.search(archive.read(x)) for x in books)
    if size > most:
        raise ValueError(
            f"{file.path} unpacks to {size // 10**6:,} MB, and the limit for a workbook of its "
            f"size is {most // 10**6:,} MB. Save the table as CSV."
        )
    return asks_for_computing


def _choose_sheet(book: Any, path: Path) -> tuple[Any, list[str]]:
    """Take the first visible table, if any others are narrower or wider, and no longer."""
    visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
    tops = {
        x.title: [cells for _, cells in itertools.islice(_rows(x, [], path), _TOP)] for x in visible
    }
    # A cover has a few lines, and no columns.
    tables = [x for x, top in tops.items() if sum(sum(map(bool, row)) > 1 for row in top) > 1]
    if not (tables := tables or [title for title, top in tops.items() if top]):
        raise ValueError(f"{path} has no rows.")
    (rows, width), *others = ((len(tops[x]), max(map(len, tops[x]))) for x in tables)
    if any(other[0] > rows or other[1] == width for other in others):
        doubt(f"{path} has tables in the sheets {listing(tables)}. Join them, or save one alone.")
    return book[tables[0]], [f"Sheet: {quoted(tables[0])}"] * (len(tops) > 1)


def _scan(sheet: Any, asks_for_computing: bool, path: Path) -> tuple[int, list[str]]:
    """Check the formulas, and return the number of rows and the merged ranges.

    Openpyxl tells of those only if it holds an object for every cell.
    """
    height, rest = 0, b""
    results: set[tuple[bytes, bytes]] = set()
    with _naming_damage(path), sheet._get_source() as source:
        while block := source.read(_BLOCK):
            *rows, rest = _END_OF_ROW.split(rest + block)
            height += len(rows)
            formulas = _FORMULA.findall(b"".join(rows))
            # A formula's text may be empty.
            results |= {
                (x, b"1" if b't="str"' in kind else value[:2]) for x, kind, value in formulas
            }
    # A library that cannot compute formulas saves nothing for each, or 0, as XlsxWriter does.
    computed = {column for column, value in results if value != b"0" or not asks_for_computing}
    if stale := sorted({x.decode() for x, value in results if not value or x not in computed}):
        raise ValueError(
            f"{path}: a formula in column {listing(stale)} has never been computed. Open the "
            "workbook in a spreadsheet program, recalculate it, and save it again."
        )
    return height, [x.decode() for x in _MERGED.findall(rest)]


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        raise ValueError(
            f"{path} is not a whole .xlsx workbook without a password: {summary_of(error)}."
        ) from error


def _rows(sheet: Any, merged: list[Any], path: Path) -> Iterator[Row]:
    """A cell that is merged over several rows gives each of them its value."""
    # Some programs state a wrong size, which would cut the table short.
    sheet.reset_dimensions()
    last_rows = {(x.min_row, x.min_col - 1): x.max_row for x in merged}
    spanning: dict[int, tuple[str, int]] = {}
    with _naming_damage(path):
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            texts = {i: text for i, text in enumerate(map(_text, cells)) if text}
            spanning |= {
                i: (x, last_rows[number, i]) for i, x in texts.items() if (number, i) in last_rows
            }
            texts |= {i: text for i, (text, last) in spanning.items() if number <= last}
            if texts:
                yield number, [texts.get(i, "") for i in range(max(texts) + 1)]


def _text(cell: Any) -> str:
    if cell.value is None:
        return ""
    # The id 007 is stored as 7, with the format 000.
    is_padded = type(cell.value) is int and not cell.number_format.strip("0")
    return str(cell.value).strip().zfill(len(cell.number_format) if is_padded else 0)
