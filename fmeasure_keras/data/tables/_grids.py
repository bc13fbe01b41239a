"""Finding the table in a text file's or a sheet's rows: its titles, its header and its width."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fmeasure_keras._utils.frames import numbers_as_names
from fmeasure_keras._utils.messages import option, quoted, warn
from fmeasure_keras.data.tables import _headings
from fmeasure_keras.data.tables._cells import flag_of, is_number
from fmeasure_keras.data.tables._table import Choices, Table

SAMPLE_ROWS = 500
_MOST_TITLE_ROWS = 20
_ASK = f"{option('header')[:-1]} or --no-header), or add headings such as `id` and `text`"

# A line's number, and its stripped cells, which are not all blank.
Row = tuple[int, list[str]]


class MisshapenError(ValueError):
    """A text file's lines do not form a table."""

    def __init__(self, path: Path, fault: str, advice: str) -> None:
        super().__init__(f"{path}, {fault}. {advice}")
        self.fault = fault


def grid_tables(
    path: Path,
    rows: Iterator[Row],
    choices: Choices,
    block_rows: int | None,
    delimiter: str | None = None,
    comment: Sequence[str] = (),
) -> Iterator[Table]:
    """Yield blocks of rows. `comment` has the cells of a comment that may head them."""
    sample = list(itertools.islice(rows, SAMPLE_ROWS))
    if not sample:
        raise ValueError(f"{path} has no rows.")
    header = choices.header
    if header is not False and _heads(comment, [cells for _, cells in sample]):
        sample.insert(0, (0, list(comment)))
        header = True
    rows = itertools.chain(sample, rows)
    last = _last_column_of_tags([cells for _, cells in sample], delimiter, choices)
    if delimiter is not None and last is not None:
        rows = ((line, [*x[:last], delimiter.join(filter(None, x[last:]))]) for line, x in rows)
    sample = list(itertools.islice(rows, len(sample)))

    cells = [cells for _, cells in sample]
    if delimiter == " " and header is not False:
        # A header's trailing space is no cell.
        cells = [
            x[:-1] if not x[-1] and _is_shorter_header(x[:-1], cells[-1]) else x for x in cells
        ]
    headings, has_header, start, notes = _find_headings(cells, header, path)
    if start == len(sample):
        raise ValueError(f"{path} has no rows below its header.")
    # Files that were joined end to end repeat their header. A row of numbers may equal it too.
    has_words = has_header and not all(map(is_number, cells[start - 1]))
    repeated_header = cells[start - 1] if has_words else None
    body = (row for row in itertools.chain(sample[start:], rows) if row[1] != repeated_header)
    while block := list(itertools.islice(body, block_rows)):
        fitted = (_fit(row, len(headings), delimiter, path) for row in block)
        yield Table(
            path,
            headings,
            dict(enumerate(zip(*fitted, strict=True))),
            [line for line, _ in block],
            notes=notes,
            line_word="row" if delimiter is None else "line",
            has_header=has_header,
            has_semicolons=delimiter == ";",
        )


def _heads(comment: Sequence[str], rows: list[list[str]]) -> bool:
    """Whether a comment has a heading for each column, and no header follows it."""
    if len(comment) != len(rows[0]):
        return False
    is_header, is_sure = _headings.is_header(rows[0], rows[1:]) if rows[1:] else (False, False)
    return not (is_header and is_sure) and _headings.is_header(comment, rows)[0] is not False


def _last_column_of_tags(
    rows: list[list[str]], delimiter: str | None, choices: Choices
) -> int | None:
    """Return the column from which tags run on, if they are separated as the columns are."""
    if delimiter != (" " if choices.tag_separator == "space" else choices.tag_separator):
        return None
    choice = str(choices.tag_column)
    if choice.isdecimal() and int(choice) > 0 and len(set(map(len, rows))) > 1:
        return int(choice) - 1
    last = max(i for i, cell in enumerate(rows[0]) if cell)
    return last if rows[0][last] == choice or _headings.names_tags(rows[0][last]) else None


class _Top(NamedTuple):
    """What stands above a table's rows."""

    headings: list[str]
    has_header: bool
    first_row: int
    notes: list[str]  # On what was assumed


def _find_headings(rows: list[list[str]], header: bool | None, path: Path) -> _Top:
    usual = Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]
    filled = {i for row in rows if len(row) == usual for i, cell in enumerate(row) if cell}
    width = max(filled) + 1
    start = _skip_title(rows, width, filled)
    first = rows[start][:width]
    if header is not False and start and _is_header_without_id(rows[start - 1], first):
        start -= 1
        first = ["", *rows[start]][:width]
    elif header is None and len(rows) > start + 1:
        header, is_sure = _headings.is_header(first, rows[start + 1 :])
        doubt = f"{path} starts with {quoted(', '.join(first))}, which may be a header or a row."
        if header is None:
            raise ValueError(f"{doubt} Say which with {_ASK}.")
        if not is_sure:
            warn(
                f"{doubt} It is read as {'a header' if header else 'a row'}. Settle it with {_ASK}."
            )
    if header is False:
        # Without a header, a title may as well be a row that was cut short.
        start = start if width > 2 and all(len(row) == 1 for row in rows[:start]) else 0
        for (title,) in rows[:start]:
            warn(f"{path}: {quoted(title)} is skipped as a title. If it is a row, complete it.")
        return _Top(numbers_as_names(width, 1), False, start, ["No header"])
    titles = [f"Skipped above the header: {quoted(' '.join(row).strip())}" for row in rows[:start]]
    return _Top(first + [""] * (width - len(first)), True, start + 1, titles)


def _skip_title(rows: list[list[str]], width: int, filled: set[int]) -> int:
    """Return the index of the row that would be the header, given which columns are in use."""

    def is_full(row: list[str]) -> bool:
        # A first column needs no heading.
        count = sum(map(bool, row[1:])) + (0 in filled)
        return len(row) >= width and not any(row[width:]) and 2 * count > len(filled)

    full = [index for index, row in enumerate(rows[:_MOST_TITLE_ROWS]) if is_full(row)]
    for index, (first, *others) in enumerate(rows[:_MOST_TITLE_ROWS]):
        is_fuller = index in full and sum(map(bool, rows[index])) > sum(map(bool, rows[full[0]]))
        has_tags = len(others) >= width - 1 and any(map(_headings.names_tags, others))
        if _headings.id_rank(first) is not None and (is_fuller or has_tags):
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


def _is_shorter_header(above: Sequence[str], row: Sequence[str]) -> bool:
    has_only_names = all(flag_of(cell) is None for cell in above)
    return has_only_names and _is_header_without_id(above, list(filter(None, row)))


def _fit(row: Row, width: int, delimiter: str | None, path: Path) -> list[str]:
    line, cells = row
    if len(cells) == width:
        return cells
    if len(cells) > width and not any(cells[width:]):
        return cells[:width]
    if delimiter is None:
        raise ValueError(f"{path}, row {line} has cells beyond the table's {width} columns.")
    advice = f"An empty cell needs its {delimiter!r}."
    if len(cells) > width:
        advice = (
            f"Put quotes around a cell that holds {delimiter!r}. If tags run on from the last "
            f"column, give {delimiter!r} as {option('tag_separator')}."
        )
    raise MisshapenError(
        path, f"line {line}: {len(cells)} cells, but most lines have {width}", advice
    )
