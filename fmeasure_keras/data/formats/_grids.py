"""Finding the table in a text file's or a sheet's rows: its titles, its header and its width."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fmeasure_keras._utils.frames import numbers_as_names
from fmeasure_keras._utils.messages import quoted
from fmeasure_keras.data._doubts import doubt, typed
from fmeasure_keras.data.formats._files import SAMPLE_LINES
from fmeasure_keras.data.formats._headers import is_header, is_value
from fmeasure_keras.data.tables import _cells, _headings
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._table import CELL_END, Table

_MOST_TITLE_ROWS = 20
_ROWS_A_JOIN = 1024
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)

# A line's number, and its stripped cells, which are not all blank.
Row = tuple[int, list[str]]


def grid_tables(
    path: Path,
    rows: Iterator[Row],
    options: Options,
    block_rows: int | None,
    delimiter: str | None = None,
    comment: Sequence[str] = (),
) -> Iterator[Table]:
    """Yield blocks of rows. `comment` has the cells of a comment that may head them."""
    sample = list(itertools.islice(rows, SAMPLE_LINES))
    if not sample:
        raise ValueError(f"{path} has no rows.")
    cells = [cells for _, cells in sample]
    may_head = len(comment) == len(cells[0]) and options.header is not False
    if may_head and not is_header(cells[0], cells[1:]) and is_header(comment, cells) is not False:
        sample.insert(0, (0, list(comment)))
        options = replace(options, header=True)
    rows = itertools.chain(sample, rows)
    if delimiter and (last := _last_column_of_tags(cells, delimiter, options)) is not None:
        rows = ((line, [*x[:last], delimiter.join(filter(None, x[last:]))]) for line, x in rows)
    if delimiter == " ":
        # A trailing space is no cell.
        rows = ((line, x[:-1] if not x[-1] else x) for line, x in rows)
    sample = list(itertools.islice(rows, len(sample)))

    cells = [cells for _, cells in sample]
    header, start, width = _find_header(cells, options, path)
    if start == len(sample):
        raise ValueError(f"{path} has no rows below its header.")
    titles = cells[: start - bool(header)]
    empty = Table(
        path,
        header or numbers_as_names(width, 1),
        {},
        [],
        notes=[f"Skipped as a title: {quoted(' '.join(title).strip())}" for title in titles],
        line_word="row" if delimiter is None else "line",
        has_header=bool(header),
        has_semicolons=delimiter == ";",
    )
    # Files that were joined end to end repeat their header. A row of numbers may equal it too.
    repeated = cells[start - 1] if not all(map(_cells.is_number, header)) else None
    body = (row for row in itertools.chain(sample[start:], rows) if row[1] != repeated)
    fitted = (_fit(row, width, delimiter, path) for row in body)
    while (table := _filled(empty, itertools.islice(fitted, block_rows))).lines:
        yield table if block_rows else _without_totals(table)


def _filled(table: Table, rows: Iterator[Row]) -> Table:
    lines: list[int] = []
    columns: list[list[str]] = [[] for _ in table.headings]
    while batch := list(itertools.islice(rows, _ROWS_A_JOIN)):
        lines += (line for line, _ in batch)
        for column, cells in zip(
            columns, zip(*(cells for _, cells in batch), strict=True), strict=True
        ):
            column.append(CELL_END.join(cells))
    return replace(table, lines=lines, texts=dict(enumerate(map(CELL_END.join, columns))))


def _without_totals(table: Table) -> Table:
    first, *others = (str(cells).rpartition(CELL_END)[2] for cells in table.texts.values())
    sums = [cell for cell in others if cell]
    is_total = _TOTAL.fullmatch(first) and len(table.lines) > 1 and all(map(_cells.is_number, sums))
    if not is_total or table.cells(0).count(first) > 1:
        return table
    notes = [*table.notes, f"Skipped as a row of totals: {table.line_word} {table.lines[-1]}"]
    return replace(table.take(range(len(table.lines) - 1)), notes=notes)


def _last_column_of_tags(rows: list[list[str]], delimiter: str, options: Options) -> int | None:
    """Return the column from which tags run on, if they are separated as the columns are."""
    if delimiter != (" " if options.tag_separator == "space" else options.tag_separator):
        return None
    choice = str(options.tag_column)
    if choice.isdecimal() and int(choice) > 0 and len(set(map(len, rows))) > 1:
        return int(choice) - 1
    last = max(i for i, cell in enumerate(rows[0]) if cell)
    return last if rows[0][last] == choice or _headings.names_tags(rows[0][last]) else None


def _find_header(rows: list[list[str]], options: Options, path: Path) -> tuple[list[str], int, int]:
    """Return the headings if there are any, the index of the table's first row, and its width."""
    usual = Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]
    filled = {i for row in rows if len(row) == usual for i, cell in enumerate(row) if cell}
    width = max(filled) + 1
    start = _skip_titles(rows[:_MOST_TITLE_ROWS], width, filled)
    first = rows[start][:width]
    header = options.header
    if header is not False and start and _is_header_without_id(rows[start - 1], first):
        return ["", *rows[start - 1]][:width], start, width
    if header is None and not set(options.expected_headings) & set(first):
        header = is_header(first, rows[start + 1 :])
        if header is None:
            doubt(
                f"{path} starts with {quoted(', '.join(first))}, which may be a header or a row. "
                "Add headings such as `id`. For a file of labels, --header or --no-header "
                "(header=True or False) settles it too."
            )
    if header is False:
        # Without a header, a title may as well be a row that was cut short.
        return [], start if width > 2 and all(len(row) == 1 for row in rows[:start]) else 0, width
    return first + [""] * (width - len(first)), start + 1, width


def _skip_titles(rows: list[list[str]], width: int, filled: set[int]) -> int:
    """Return the index of the row that would be the header, given which columns are in use."""

    def is_full(row: list[str]) -> bool:
        # A first column needs no heading.
        count = sum(map(bool, row[1:])) + (0 in filled)
        return len(row) >= width and not any(row[width:]) and 2 * count > len(filled)

    full = [index for index, row in enumerate(rows) if is_full(row)]
    for index, (first, *others) in enumerate(rows):
        is_fuller = index in full and sum(map(bool, rows[index])) > sum(map(bool, rows[full[0]]))
        has_tags = len(others) >= width - 1 and any(map(_headings.names_tags, others))
        is_id = _headings.names_an_id(first) or _headings.may_name_an_id(first)
        if is_id and (is_fuller or has_tags):
            return index
    return full[0] if full else 0


def _is_header_without_id(above: Sequence[str], row: Sequence[str]) -> bool:
    """R and CelebA leave out the heading of the row names."""
    is_short = len(row) > 2 and sum(map(bool, above)) == len(row) - 1 and len(above) <= len(row)
    are_names = not any(map(is_value, above)) and not _headings.names_an_id(above[0])
    return is_short and are_names and all(map(is_value, row[1:]))


def _fit(row: Row, width: int, delimiter: str | None, path: Path) -> Row:
    line, cells = row
    if len(cells) >= width and not any(cells[width:]):
        return line, cells[:width]
    if delimiter is None:
        raise ValueError(f"{path}, row {line} has cells beyond the table's {width} columns.")
    advice = f"An empty cell needs its {delimiter!r}."
    if len(cells) > width:
        advice = (
            f"Put quotes around a cell that holds {delimiter!r}. If tags run on from the last "
            f"column, give {typed('tag_separator', delimiter)}."
        )
    raise ValueError(
        f"{path}, line {line}: {len(cells)} cells, but most lines have {width}. {advice}"
    )
