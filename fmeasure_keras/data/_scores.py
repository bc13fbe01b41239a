"""A file of a model's scores: a table with a column for each label, or an array."""

import itertools
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fmeasure_keras._frames import only_count
from fmeasure_keras._matrices import dense
from fmeasure_keras._messages import listing
from fmeasure_keras.data._labels import check_entries
from fmeasure_keras.data._text import check_distinct, composed
from fmeasure_keras.data.formats import format_of, open_array, read_tables
from fmeasure_keras.data.tables import (
    Choices,
    Column,
    Encoder,
    Table,
    counts_rows,
    find_id,
    ids_of,
    kind_in,
    may_hold_data,
)

# Only this many rows are held as text at a time.
_BLOCK_ROWS = 1024


class Scores(NamedTuple):
    """Float32 `(n, k)`, with NaN for a blank cell."""

    path: Path
    values: np.ndarray
    ids: list[str] | None
    headings: list[str]  # An array's are its columns' numbers, from 0.
    has_names: bool  # Whether the headings are more than the columns' numbers
    summary: str
    counts_rows: bool = False  # Whether the ids may only count the rows


def read_scores(
    path: Path,
    label_names: Collection[str],
    *,
    header: bool | None,
    id_column: Column | None,
    ignore_columns: Collection[str],
) -> Scores:
    """Read every column that is named after a label, and every other column of numbers."""
    if format_of(path) == "array":
        num_rows, num_columns = open_array(path).shape
        check_entries(num_rows, num_columns, "scores", path)
        # It has no ids, even if the labels have.
        id_column = None
    blocks = read_tables(path, Choices(header=header, id_column=id_column), _BLOCK_ROWS)
    first = next(blocks)
    has_names = first.has_header and not only_count(first.headings)
    wanted = set(label_names) if has_names else set()
    column_of_ids, columns = _roles(first, wanted, id_column, ignore_columns)
    headings = [first.headings[column] for column in columns]
    encoder = Encoder(first, headings)
    ids: list[str] = []
    parts = []
    for table in itertools.chain([first], blocks):
        ids += ids_of(table, column_of_ids, len(ids) + 1)
        check_entries(len(ids), len(headings), "scores", path)
        parts.append(dense(encoder.encode(table)))
    check_distinct(ids, "ids", path)

    values = np.concatenate(parts)
    ignored = set(first.headings) - {"", *headings}
    notes = ["Ids: none"]
    if column_of_ids is not None:
        ignored.discard(first.headings[column_of_ids])
        notes = [f"Ids: column {first.name_all([column_of_ids])}"]
    notes += [f"Columns ignored: {listing(sorted(ignored), 8) or 'none'}", *first.notes]
    has_names = first.has_header and not only_count(headings)
    given_ids = None if column_of_ids is None else ids
    is_counter = counts_rows(first, column_of_ids, id_column)
    return Scores(path, values, given_ids, headings, has_names, _summary(values, notes), is_counter)


def _roles(
    table: Table, label_names: set[str], id_column: Column | None, ignored: Collection[str]
) -> tuple[int | None, list[int]]:
    """Return the column of ids, and those of scores."""
    columns = [i for i, heading in enumerate(table.headings) if heading not in ignored]
    named = {i for i in columns if composed(table.headings[i]) in label_names}
    kinds = {i: kind_in(table, i) for i in columns if i not in named}
    column_of_ids = find_id(table, kinds, id_column)
    numeric = {i for i, kind in kinds.items() if kind != "text" and may_hold_data(table, i, kind)}
    if not (scores := sorted((named | numeric) - {column_of_ids})):
        raise ValueError(f"{table.path} has no column of scores.")
    return column_of_ids, scores


def _summary(values: np.ndarray, notes: list[str]) -> str:
    return "\n  ".join([f"{len(values):,} rows and {values.shape[1]:,} columns of scores", *notes])
