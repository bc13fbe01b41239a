"""New texts for `predict`: a table's column, or a file with one text a line."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from fmeasure_keras._messages import listing, option, quoted
from fmeasure_keras._progress import tell
from fmeasure_keras.data._readers import PARQUET_SUFFIXES, is_table, read_table
from fmeasure_keras.data._text import composed, open_text
from fmeasure_keras.data.tables import (
    Column,
    Table,
    allow_long_cells,
    find_id,
    ids_of,
    kind_of,
    may_be_classes,
    names_a_text,
    share_in_columns,
    text_columns,
    the_only_text,
)

_BLOCK_ROWS = 1024
_SAMPLE_LINES = 50
_MOST_HEADER_LINES = 5
# So many sentences in a row never have a semicolon or a bar each.
_LINES_THAT_SHOW_A_TABLE = 10

_Block = tuple[list[str], list[str]]


def read_texts(
    path: Path, heading: str | None, text_column: Column | None, id_column: Column | None
) -> Iterator[_Block]:
    """Yield ids and texts, a block at a time. `heading` is that of the training texts."""
    if not is_table(path):
        raise ValueError(f"This model takes text, and {path} is no table or file of lines.")
    # A column's number says nothing of another file.
    named = heading if text_column is None else str(text_column)
    named = None if named is None or named.isdecimal() else named
    header = None
    if path.suffix.lower() not in PARQUET_SUFFIXES:
        lines = _first_lines(path)
        if not _has_columns(path, lines, named):
            return _blocks(path, _one_column(path, lines, named, text_column, id_column))
        header = True if named in _cells_of(lines[0]) else None
    return _table_blocks(read_table(path, header, _BLOCK_ROWS), named, text_column, id_column)


def _table_blocks(
    tables: Iterator[Table], named: str | None, text_column: Column | None, id_column: Column | None
) -> Iterator[_Block]:
    first = 1
    for table in tables:
        if first == 1:
            column = _find_text(table, named, text_column)
            others = (i for i in range(len(table.headings)) if not may_be_classes(table, i))
            kinds = {i: kind_of(table.columns[i]) for i in others if i != column}
            ids = find_id(table, kinds, id_column, text=column)
        yield ids_of(table, ids, first), list(map(composed, table.columns[column]))
        first += len(table.lines)


def _find_text(table: Table, named: str | None, choice: Column | None) -> int:
    if choice is not None:
        return table.find(choice, "text_column")
    if named is not None and named in table.headings:
        return table.find(named, "text_column")
    column = the_only_text(table, text_columns(table, range(len(table.headings))))
    if column is None:
        raise ValueError(
            f"This model takes text, and it is not plain which column of {table.path} has it: "
            f"{listing(table.headings)}. Say which with {option('text_column')}, or give a .txt "
            "file with one text a line."
        )
    tell(f"{table.path}: the texts are taken from column {table.name_all([column])}.")
    return column


def _first_lines(path: Path) -> list[str]:
    with open_text(path) as file:
        lines = list(itertools.islice(filter(str.strip, file), _SAMPLE_LINES))
    if not lines:
        raise ValueError(f"{path} has no rows.")
    return lines


def _cells_of(line: str) -> set[str]:
    return {cell.strip().strip('"') for cell in re.split(r"[\t,;|]", line)}


def _has_columns(path: Path, lines: list[str], named: str | None) -> bool:
    """Tell the delimiters of a table from the punctuation of texts."""
    if start := _lines_of_header(lines, named):
        # That line may be only the title of a table.
        return any(named in _cells_of(line) for line in lines[start : start + 1])
    if path.suffix.lower() != ".txt":
        return any(share_in_columns(lines, mark) > 0.5 for mark in "\t,;|")
    marks = "\t;|" if len(lines) >= _LINES_THAT_SHOW_A_TABLE else "\t"
    marks = "\t;|," if named in _cells_of(lines[0]) and len(lines) > 1 else marks
    return any(share_in_columns(lines, mark) == 1 for mark in marks)


def _lines_of_header(lines: list[str], named: str | None) -> int:
    """Count the lines of a single column's heading, and of any title above it."""
    texts = [line.strip().strip('"') for line in lines[:_MOST_HEADER_LINES]]
    if named in texts:
        return texts.index(named) + 1
    return int(names_a_text(texts[0]) and " " not in texts[0])


def _one_column(
    path: Path,
    lines: list[str],
    named: str | None,
    text_column: Column | None,
    id_column: Column | None,
) -> Iterator[tuple[int, str]]:
    first = lines[0].strip()
    start = _lines_of_header(lines, named)
    is_named = start > 0 and named in _cells_of(lines[start - 1])
    if not (is_named or text_column in (None, 1, "1")) or id_column not in (None, "none"):
        raise ValueError(f"{path} has one column, so leave the options for columns out.")
    if path.suffix.lower() == ".txt":
        # Such a file has no title, and a heading only if it is the very one.
        return _lines(path, int(is_named and start == 1))
    if not start and re.fullmatch(r"[\w-]+", first, re.ASCII):
        raise ValueError(
            f"{path} starts with {quoted(first)}, which may be a heading or a text. Give a heading "
            f"as {option('text_column')}. A .txt file needs none."
        )
    return _quoted_lines(path, start)


def _lines(path: Path, start: int) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        filled = ((number, x.strip()) for number, x in enumerate(file, start=1) if x.strip())
        yield from itertools.islice(filled, start, None)


def _quoted_lines(path: Path, start: int) -> Iterator[tuple[int, str]]:
    """Nothing separates cells here, so a comma is the text's own, whether it is quoted or not."""
    allow_long_cells()
    with open_text(path) as file:
        rows = csv.reader(file, strict=True)
        try:
            # An empty text is written as "", and a blank line is no row.
            filled = (x for x in (",".join(row) for row in rows if row) if not x.isspace())
            yield from enumerate(map(str.strip, itertools.islice(filled, start, None)), start=1)
        except csv.Error as error:
            raise ValueError(
                f"{path}, line {rows.line_num}: {error}. Quote each text, or give a .txt file with "
                "one text a line."
            ) from error


def _blocks(path: Path, rows: Iterator[tuple[int, str]]) -> Iterator[_Block]:
    block = list(itertools.islice(rows, _BLOCK_ROWS))
    if not block:
        raise ValueError(f"{path} has no rows below its header.")
    while block:
        yield [str(number) for number, _ in block], [composed(text) for _, text in block]
        block = list(itertools.islice(rows, _BLOCK_ROWS))
