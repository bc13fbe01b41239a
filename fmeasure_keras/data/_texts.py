"""New texts for `predict`: a table's column, or a file with one text a line."""

import csv
import itertools
from collections.abc import Iterator
from pathlib import Path

from fmeasure_keras._messages import listing, option
from fmeasure_keras.data._readers import is_table, read_table
from fmeasure_keras.data._text import open_text
from fmeasure_keras.data.tables import (
    Column,
    Table,
    find_id,
    ids_of,
    kind_of,
    may_be_classes,
    names_a_text,
    the_text_among,
)

_BLOCK_ROWS = 1024
_SAMPLE_LINES = 20
_PARQUET = (".parquet", ".pq")

_Block = tuple[list[str], list[str]]


def read_texts(
    path: Path, heading: str | None, text_column: Column | None, id_column: Column | None
) -> Iterator[_Block]:
    """Yield ids and texts, a block at a time. `heading` is that of the training texts."""
    if not is_table(path):
        raise ValueError(f"This model takes text, and {path} is no table or file of lines.")
    # A column's number says nothing of another file.
    named = text_column if text_column is not None else heading
    named = None if named is None or str(named).isdecimal() else str(named)
    lines = [] if path.suffix.lower() in _PARQUET else _first_lines(path)
    first = lines[0].strip('"') if lines else ""
    if first and (first == named or names_a_text(first)):
        return _blocks(_one_column(path))
    has_header = named is not None and any(named in _cells_of(line) for line in lines[:1])
    is_plain = text_column is None and id_column in (None, "none") and not has_header
    if path.suffix.lower() == ".txt" and is_plain and not _share_a_delimiter(lines):
        return _blocks(_lines(path))
    tables = read_table(path, True if has_header else None, _BLOCK_ROWS)
    return _table_blocks(tables, named, text_column, id_column)


def _table_blocks(
    tables: Iterator[Table], named: str | None, text_column: Column | None, id_column: Column | None
) -> Iterator[_Block]:
    first = 1
    for table in tables:
        if first == 1:
            column = _find_text(table, named, text_column)
            others = (i for i in range(len(table.headings)) if not may_be_classes(table, i))
            kinds = {i: kind_of(table.columns[i]) for i in sorted({column, *others})}
            ids = find_id(table, kinds, id_column, texts=[column])
        yield ids_of(table, ids, first), list(table.columns[column])
        first += len(table.lines)


def _find_text(table: Table, named: str | None, choice: Column | None) -> int:
    if choice is not None:
        return table.find(choice, "text_column")
    if named is not None and named in table.headings:
        return table.find(named, "text_column")
    column = the_text_among(table, range(len(table.headings)))
    if column is None:
        raise ValueError(
            f"This model takes text, and it is not plain which column of {table.path} has it: "
            f"{listing(table.headings)}. Say which with {option('text_column')}, or give a .txt "
            "file with one text a line."
        )
    return column


def _first_lines(path: Path) -> list[str]:
    with open_text(path) as file:
        return list(itertools.islice(filter(None, map(str.strip, file)), _SAMPLE_LINES))


def _cells_of(line: str) -> set[str]:
    return {cell.strip(' "') for mark in "\t,;|" for cell in line.split(mark)}


def _share_a_delimiter(lines: list[str]) -> bool:
    """Commas do not count, since a few sentences may well have one each."""
    return any(all(mark in line for line in lines) for mark in "\t;|")


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        yield from ((number, x.strip()) for number, x in enumerate(file, start=1) if x.strip())


def _one_column(path: Path) -> Iterator[tuple[int, str]]:
    """Nothing separates cells here, so a comma is the text's own, whether it is quoted or not."""
    with open_text(path) as file:
        rows = csv.reader(file, strict=True)
        try:
            # Read up to the heading.
            next(filter(None, rows))
            yield from enumerate((",".join(row).strip() for row in rows), start=1)
        except csv.Error as error:
            raise ValueError(
                f"{path}, line {rows.line_num}: {error}. Quote each text, or give a .txt file with "
                "one text a line and no heading."
            ) from error


def _blocks(rows: Iterator[tuple[int, str]]) -> Iterator[_Block]:
    while block := list(itertools.islice(rows, _BLOCK_ROWS)):
        yield [str(number) for number, _ in block], [text for _, text in block]
