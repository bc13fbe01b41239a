"""DataFrames, Parquet and JSON, read as text so that they are understood as a CSV file is."""

import itertools
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fmeasure_keras._utils.extras import import_extra
from fmeasure_keras._utils.messages import quoted
from fmeasure_keras.data._labels import check_entries
from fmeasure_keras.data._text import filled_lines, open_bytes, open_text
from fmeasure_keras.data.tables._headings import names_tags
from fmeasure_keras.data.tables._table import Choices, Table

_LISTS = list | tuple | set | frozenset | np.ndarray
# The keys that lead to a value, from the outermost object.
_Keys = tuple[str, ...]
# A line's or a row's number, and its cells.
_Record = tuple[int, dict[_Keys, str]]


def read_dataframe(frame: Any, name: Path) -> Table:
    if frame.empty:
        raise ValueError(f"{name} has no rows.")
    check_entries(len(frame), len(frame.columns), "columns", name)
    headings = [str(heading).strip() for heading in frame.columns]
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    index = range(len(headings), len(headings) + len(levels))
    # `set_index(..., drop=False)` leaves a column of the same name.
    headings += ["" if x.name is None or str(x.name) in headings else str(x.name) for x in levels]
    texts = {}
    for place, column in enumerate([*(column for _, column in frame.items()), *levels]):
        values = zip(column.tolist(), column.isna().tolist(), strict=True)
        texts[place] = ["" if is_blank else _text(value) for value, is_blank in values]
    return Table(name, headings, texts, range(1, len(frame) + 1), line_word="row", index=index)


def read_parquet(path: Path, choices: Choices, block_rows: int | None) -> Iterator[Table]:
    arrow = import_extra("pyarrow", "parquet", f"Reading {path}")
    parquet = import_extra("pyarrow.parquet", "parquet", f"Reading {path}")
    try:
        with open_bytes(path) as source, parquet.ParquetFile(source) as file:
            headings = [name.strip() for name in file.schema_arrow.names]
            if not file.metadata.num_rows:
                raise ValueError(f"{path} has no rows.")
            check_entries(block_rows or file.metadata.num_rows, len(headings), "columns", path)
            start = 1
            for block in file.iter_batches(block_rows) if block_rows else [file.read()]:
                texts = {i: list(map(_text, x.to_pylist())) for i, x in enumerate(block.columns)}
                lines = range(start, start := start + block.num_rows)
                yield Table(path, headings, texts, lines, line_word="row")
    except arrow.ArrowException as error:
        raise ValueError(f"{path} is not a whole Parquet file: {error}") from error


def read_json_lines(path: Path, choices: Choices, block_rows: int | None) -> Iterator[Table]:
    return _json_tables(path, partial(_records_of_lines, path), "line", block_rows)


def read_json_array(path: Path, choices: Choices, block_rows: int | None) -> Iterator[Table]:
    items = enumerate(read_json(path), start=1)
    records = [(number, _cells_of(item, f"{path}, row {number}")) for number, item in items]
    return _json_tables(path, partial(iter, records), "row", block_rows)


def _json_tables(
    path: Path, read: Callable[[], Iterator[_Record]], line_word: str, block_rows: int | None
) -> Iterator[Table]:
    """Each key is a column. An object such as spaCy's `cats` holds a column for each label."""
    columns = list(dict.fromkeys(keys for _, record in read() for keys in record))
    if not columns:
        raise ValueError(f"{path} has no rows.")
    owners = [keys[0] for keys in columns if len(keys) == 2]
    owner = next((key for key in owners if key == "cats" or names_tags(key)), None)
    labels = [i for i, keys in enumerate(columns) if len(keys) == 2 and keys[0] == owner]
    headings = [".".join(keys) for keys in columns]
    for column in labels:
        headings[column] = columns[column][1]

    def find_labels() -> tuple[list[int], str]:
        return labels, f"JSON objects, with labels in {quoted(str(owner))}"

    records = read()
    while block := list(itertools.islice(records, block_rows)):
        check_entries(len(block), len(columns), "columns", path)
        texts = {i: [record.get(keys, "") for _, record in block] for i, keys in enumerate(columns)}
        lines = [line for line, _ in block]
        yield Table(
            path,
            headings,
            texts,
            lines,
            line_word=line_word,
            find_labels=find_labels if labels else None,
        )


def _records_of_lines(path: Path) -> Iterator[_Record]:
    for number, line in filled_lines(path):
        with _naming_faults(path, number):
            item = json.loads(line)
        yield number, _cells_of(item, f"{path}, line {number}")


def read_json(path: Path, **options: Any) -> Any:
    with open_text(path) as file, _naming_faults(path, 1):
        return json.load(file, **options)


@contextmanager
def _naming_faults(path: Path, first_line: int) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise ValueError(f"{path}, line {line}, column {error.colno}: {error.msg}.") from None
    except RecursionError:
        raise ValueError(f"{path}, line {first_line} is nested too deeply.") from None


def _cells_of(item: Any, place: str) -> dict[_Keys, str]:
    if not isinstance(item, dict):
        raise ValueError(f'{place} must be an object, such as {{"labels": []}}.')
    try:
        return dict(_flattened(item, ()))
    except RecursionError:
        raise ValueError(f"{place} is nested too deeply.") from None


def _flattened(record: dict[str, Any], outer: _Keys) -> Iterator[tuple[_Keys, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, (*outer, key.strip()))
        else:
            # JSON can spell half of an emoji, which no file could hold.
            yield (*outer, key.strip()), _text(value).encode(errors="replace").decode()


def _text(value: Any) -> str:
    """Images and nested records are neither labels nor features, so they are blank."""
    if isinstance(value, _LISTS):
        is_flat = not any(isinstance(item, _LISTS | dict | bytes) for item in value)
        return json.dumps([str(x) for x in value if x is not None]) if is_flat else ""
    if value is None or isinstance(value, dict | bytes):
        return ""
    return "" if isinstance(value, float) and value != value else str(value).strip()
