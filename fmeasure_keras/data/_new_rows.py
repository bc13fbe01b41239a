"""New rows for `predict`, a block at a time: a table's features or texts, or a text a line."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fmeasure_keras._utils.matrices import dense
from fmeasure_keras._utils.messages import listing, option, quoted
from fmeasure_keras.data.formats._choice import read_blocks, reader_of
from fmeasure_keras.data.formats._delimited import csv_rows, read_delimited, share_in_columns
from fmeasure_keras.data.formats._files import File, Lines, in_blocks, open_file
from fmeasure_keras.data.inference._ids import find_id, is_text
from fmeasure_keras.data.tables._cells import composed
from fmeasure_keras.data.tables._features import Encoder
from fmeasure_keras.data.tables._headings import names_a_text
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._rows import RowNumber, ids_of
from fmeasure_keras.data.tables._table import Table

_BLOCK_ROWS = 1024
_BLOCK_ENTRIES = 2**24
_MOST_HEADER_LINES = 5
# So many sentences in a row never have a semicolon or a bar each.
_LINES_THAT_SHOW_A_TABLE = 10

_Texts = Iterator[tuple[list[str], list[str]]]


def blocks_with(path: Path, names: Sequence[str], options: Options) -> Iterator[Table]:
    """Yield blocks of a table that should have these features."""
    # A model that was trained without a header knows its features by their numbers from 1.
    headings = {name.partition("=")[0] for name in names}
    are_numbers = "0" not in headings and all(map(str.isdecimal, headings))
    options = replace(options, expected_headings=() if are_numbers else headings)
    return read_blocks(path, options, min(math.ceil(_BLOCK_ENTRIES / len(names)), _BLOCK_ROWS))


def feature_blocks(
    path: Path, names: Sequence[str], options: Options
) -> Iterator[tuple[list[str], np.ndarray]]:
    return encoded_blocks(blocks_with(path, names, options), names, options)


def encoded_blocks(
    tables: Iterable[Table], names: Sequence[str], options: Options
) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield ids and the named features. An array's are matched by position."""
    first = 1
    for table in tables:
        if first == 1:
            if table.is_array and (width := len(table.headings)) != len(names):
                raise ValueError(
                    f"{table.path} has {width} columns, and the model takes {len(names)}."
                )
            encoder = Encoder(table, table.headings if table.is_array else names)
            ids = find_id(table, sorted(table.texts.keys() - encoder.columns), options.id_column)
        yield ids_of(table, ids, first), dense(encoder.encode(table))
        first += len(table.lines)
    encoder.check_unseen(options.allow_new_categories)


def read_texts(path: Path, heading: str | None, options: Options) -> _Texts:
    """Yield ids and texts. `heading` is that of the training texts."""
    named = str(options.text_column or heading or "")
    # A column's number says nothing of another file.
    named = "" if named.isdecimal() else named
    if path.is_dir():
        raise ValueError(
            f"This model takes text, and {path} is a folder. Give a table, or a .txt file."
        )
    with open_file(path, options.encoding) as file:
        read = reader_of(file)
        if read is read_delimited and not _has_columns(file, named):
            for block in in_blocks(_texts_of_one_column(file, named, options), _BLOCK_ROWS, path):
                texts = [composed(text.strip()) for _, text in block]
                yield [RowNumber(number) for number, _ in block], texts
            return
        first = 1
        options = replace(options, expected_headings=[named] if named else [])
        for table in read(file, options, _BLOCK_ROWS):
            if first == 1:
                text = _find_text(table, named, options)
                ids = find_id(table, list(table.texts), options.id_column, text=text)
            yield ids_of(table, ids, first), list(map(composed, table.cells(text)))
            first += len(table.lines)


def _find_text(table: Table, named: str, options: Options) -> int:
    choice = options.text_column or table.stated.get("text_column")
    choice = choice or (named if named and named in table.headings else None)
    columns = table.find_all(choice, "text_column") or [i for i in table.texts if is_text(table, i)]
    if len(columns) != 1:
        raise ValueError(
            f"This model takes text, and it is not clear which column of {table.path} has it: "
            f"{listing(table.headings)}. Say which with {option('text_column')}, or give a .txt "
            "file with one text a line."
        )
    return columns[0]


def _has_columns(file: File, named: str) -> bool:
    """Tell the delimiters of a table from the punctuation of texts."""
    lines = file.sample
    start = _lines_of_header(lines, named)
    # A line that is only a heading may also be the title of a table.
    cells = [x.strip().strip('"') for x in re.split(r"[\t,;|]", "".join(lines[start : start + 1]))]
    has_heading = bool(named) and named in cells and len(lines) > 1
    if start:
        return has_heading
    if file.suffix != ".txt":
        return any(share_in_columns(lines, mark) > 0.5 for mark in "\t,;|")
    marks = "\t;|" if len(lines) >= _LINES_THAT_SHOW_A_TABLE else "\t"
    marks = "\t;|," if has_heading else marks
    return any(share_in_columns(lines, mark) == 1 for mark in marks)


def _lines_of_header(lines: list[str], named: str) -> int:
    """Count the lines of a single column's heading, and of any title above it."""
    texts = [line.strip().strip('"') for line in lines[:_MOST_HEADER_LINES]]
    if named and named in texts:
        return texts.index(named) + 1
    return int(names_a_text(texts[0]) and " " not in texts[0])


def _texts_of_one_column(file: File, named: str, options: Options) -> Lines:
    first = file.sample[0].strip()
    start = _lines_of_header(file.sample, named)
    if options.id_column not in (None, "none") or (options.text_column and named and not start):
        raise ValueError(f"{file.path} has one column, so leave the options for columns out.")
    if file.suffix == ".txt":
        # Such a file has no title, and a heading only if it is the very one.
        return itertools.islice(file.filled_lines(), int(first == named), None)
    if not start and not options.text_column and re.fullmatch(r"[\w-]+", first, re.ASCII):
        raise ValueError(
            f"{file.path} starts with {quoted(first)}, which may be a heading or a text. Give a "
            f"heading as {option('text_column')}. A .txt file needs none."
        )
    # A comma is the text's own. An empty text is written as "", and a blank line is no row.
    rows = csv_rows(file.lines(), "\x1f", file.path)
    texts = (text for _, cells in rows for text in cells)
    return enumerate(itertools.islice(texts, start, None), start=1)
