"""New rows for `predict`, a block at a time: a table's features or texts, or a text a line."""

import csv
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.matrices import dense
from fmeasure_keras._utils.messages import listing, option, quoted, tell
from fmeasure_keras.data._readers import existing, is_table
from fmeasure_keras.data._text import composed, filled_lines, first_lines, open_text, unpacked_name
from fmeasure_keras.data.formats._choice import format_of, read_tables
from fmeasure_keras.data.formats._delimited import csv_reader, share_in_columns
from fmeasure_keras.data.tables._features import Encoder
from fmeasure_keras.data.tables._headings import names_a_text
from fmeasure_keras.data.tables._ids import find_id_of_new_rows, ids_of
from fmeasure_keras.data.tables._prose import text_columns, the_only_text
from fmeasure_keras.data.tables._table import Choices, Column, Table

_BLOCK_ROWS = 1024
_BLOCK_ENTRIES = 2**24
_SAMPLE_LINES = 50
_MOST_HEADER_LINES = 5
# So many sentences in a row never have a semicolon or a bar each.
_LINES_THAT_SHOW_A_TABLE = 10

_Block = tuple[list[str], list[str]]


def feature_blocks(
    path: StrPath, names: Sequence[str], id_column: Column | None
) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield ids and the named features. An array's are matched by position."""
    path = existing(path)
    block_rows = min(math.ceil(_BLOCK_ENTRIES / len(names)), _BLOCK_ROWS)
    # A model that was trained without a header knows its features by their numbers.
    are_numbers = "0" not in names and all(name.partition("=")[0].isdecimal() for name in names)
    choices = Choices(header=None if are_numbers else True, id_column=id_column)
    first = 1
    for table in read_tables(path, choices, block_rows):
        if first == 1:
            is_array = format_of(path) == "array"
            encoder = Encoder(table, _columns_of_array(table, names) if is_array else names)
            ids = find_id_of_new_rows(table, encoder.columns, id_column)
        yield ids_of(table, ids, first), dense(encoder.encode(table))
        first += len(table.lines)
    encoder.warn_of_unseen_values()
    encoder.warn_of_unseen_features()


def _columns_of_array(table: Table, names: Sequence[str]) -> list[str]:
    if len(table.headings) != len(names):
        raise ValueError(
            f"{table.path} has {len(table.headings)} columns, and the model takes {len(names)}."
        )
    return table.headings


def read_texts(
    path: Path, heading: str | None, text_column: Column | None, id_column: Column | None
) -> Iterator[_Block]:
    """Yield ids and texts. `heading` is that of the training texts."""
    if not is_table(path) or format_of(path) in ("array", "libsvm"):
        raise ValueError(f"This model takes text, and {path} is no table or file of lines.")
    # A column's number says nothing of another file.
    named = heading if text_column is None else str(text_column)
    named = None if named is None or named.isdecimal() else named
    header = None
    if format_of(path) == "delimited":
        lines = first_lines(path, _SAMPLE_LINES)
        if not _has_columns(path, lines, named):
            return _blocks(path, _one_column(path, lines, named, text_column, id_column))
        header = True if named in _cells_of(lines[0]) else None
    tables = read_tables(path, Choices(header=header, id_column=id_column), _BLOCK_ROWS)
    return _table_blocks(tables, named, text_column, id_column)


def _table_blocks(
    tables: Iterator[Table], named: str | None, text_column: Column | None, id_column: Column | None
) -> Iterator[_Block]:
    first = 1
    for table in tables:
        if first == 1:
            column = _find_text(table, named, text_column)
            ids = find_id_of_new_rows(table, [column], id_column, text=column)
        yield ids_of(table, ids, first), list(map(composed, table.cells(column)))
        first += len(table.lines)


def _find_text(table: Table, named: str | None, choice: Column | None) -> int:
    choice = table.stated.get("text_column") if choice is None else choice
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


def _cells_of(line: str) -> set[str]:
    return {cell.strip().strip('"') for cell in re.split(r"[\t,;|]", line)}


def _has_columns(path: Path, lines: list[str], named: str | None) -> bool:
    """Tell the delimiters of a table from the punctuation of texts."""
    if start := _lines_of_header(lines, named):
        # That line may be only the title of a table.
        return any(named in _cells_of(line) for line in lines[start : start + 1])
    if unpacked_name(path).suffix.lower() != ".txt":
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
    if unpacked_name(path).suffix.lower() == ".txt":
        # Such a file has no title, and a heading only if it is the very one.
        texts = ((number, line.strip()) for number, line in filled_lines(path))
        return itertools.islice(texts, int(is_named and start == 1), None)
    if not start and re.fullmatch(r"[\w-]+", first, re.ASCII):
        raise ValueError(
            f"{path} starts with {quoted(first)}, which may be a heading or a text. Give a heading "
            f"as {option('text_column')}. A .txt file needs none."
        )
    return _quoted_lines(path, start)


def _quoted_lines(path: Path, start: int) -> Iterator[tuple[int, str]]:
    """Nothing separates cells here, so a comma is the text's own, whether it is quoted or not."""
    with open_text(path) as file:
        rows = csv_reader(file, strict=True)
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
