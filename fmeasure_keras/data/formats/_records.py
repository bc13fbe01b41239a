"""DataFrames, Parquet and JSON, read as text so that they are understood as a CSV file is."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fmeasure_keras._utils.extras import import_extra
from fmeasure_keras.data._limits import check_entries
from fmeasure_keras.data.formats._files import File, in_blocks
from fmeasure_keras.data.tables._headings import names_tags
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._table import Table

_LISTS = list | tuple | set | frozenset | np.ndarray
# The keys that lead to a value, from the outermost object.
_Keys = tuple[str, ...]


def needs_encoding(frame: Any, feature_names: Sequence[str]) -> bool:
    """Whether a DataFrame has words or categories, where a model has features such as `a=b`."""
    headings = {str(heading) for heading in frame.columns}
    lacks_categories = any("=" in name and name not in headings for name in feature_names)
    return lacks_categories or not frame.select_dtypes(exclude=["number", "bool"]).empty


def read_dataframe(frame: Any) -> Table:
    name = Path(f"<{type(frame).__name__}>")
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


def read_parquet(source: File, options: Options, block_rows: int | None) -> Iterator[Table]:
    path = source.path
    arrow = import_extra("pyarrow", "parquet", f"Reading {path}")
    parquet = import_extra("pyarrow.parquet", "parquet", f"Reading {path}")
    try:
        with parquet.ParquetFile(source.stream) as file:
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


def read_json_lines(file: File, options: Options, block_rows: int | None) -> Iterator[Table]:
    items = ((n, _parsed(line, file.path, n)) for n, line in file.filled_lines())
    return _json_tables(file.path, items, "line", block_rows)


def read_json_array(file: File, options: Options, block_rows: int | None) -> Iterator[Table]:
    return _json_tables(file.path, enumerate(read_json(file), start=1), "row", block_rows)


def read_json(file: File, **options: Any) -> Any:
    return _parsed("".join(line for _, line in file.lines()), file.path, 1, **options)


def _parsed(text: str, path: Path, first_line: int, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise ValueError(f"{path}, line {line}, column {error.colno}: {error.msg}.") from None
    except RecursionError:
        raise ValueError(f"{path}, line {first_line} is nested too deeply.") from None


def _json_tables(
    path: Path, items: Iterator[tuple[int, Any]], line_word: str, block_rows: int | None
) -> Iterator[Table]:
    """Each key is a column. An object such as spaCy's `cats` holds a column for each label."""
    records = ((n, _cells_of(item, f"{path}, {line_word} {n}")) for n, item in items)
    columns: dict[_Keys, str] = {}
    for block in map(dict, in_blocks(records, block_rows, path)):
        for record in block.values():
            columns |= record
        check_entries(len(block), len(columns), "columns", path)
        owners = (keys[0] for keys in columns if len(keys) == 2)
        owner = next((key for key in owners if key == "cats" or names_tags(key)), None)
        labels = [i for i, keys in enumerate(columns) if keys[:-1] == (owner,)]
        headings = [keys[1] if keys[:-1] == (owner,) else ".".join(keys) for keys in columns]
        texts = {i: [x.get(keys, "") for x in block.values()] for i, keys in enumerate(columns)}
        yield Table(path, headings, texts, [*block], line_word=line_word, find_labels=labels.copy)


def _cells_of(item: Any, place: str) -> dict[_Keys, str]:
    if _is_ranking(item):
        item = {"score": item}
    if not isinstance(item, dict):
        raise ValueError(f'{place} must be an object, such as {{"labels": []}}.')
    try:
        return dict(_flattened(item, ()))
    except RecursionError:
        raise ValueError(f"{place} is nested too deeply.") from None


def _flattened(record: dict[str, Any], outer: _Keys) -> Iterator[tuple[_Keys, str]]:
    for key, value in record.items():
        value = {str(x["label"]): x["score"] for x in value} if _is_ranking(value) else value
        if isinstance(value, dict) and not _is_vector(value):
            yield from _flattened(value, (*outer, key.strip()))
        else:
            # JSON can spell half of an emoji, which no file could hold.
            yield (*outer, key.strip()), _text(value).encode(errors="replace").decode()


def _is_ranking(value: Any) -> bool:
    """Whether this is what a Transformers pipeline gives for one text."""
    keys = [x.keys() if isinstance(x, dict) else None for x in value] if type(value) is list else []
    return bool(keys) and all(x == {"label", "score"} for x in keys)


def _is_vector(value: Any) -> bool:
    """Whether this is one of Spark's dense vectors."""
    return isinstance(value, dict) and value.get("type") == 1 and "values" in value


def _text(value: Any) -> str:
    """Images and nested records are neither labels nor features, so they are blank."""
    value = value["values"] if _is_vector(value) else value
    if isinstance(value, _LISTS):
        is_flat = not any(isinstance(item, _LISTS | dict | bytes) for item in value)
        return json.dumps([str(x) for x in value if x is not None]) if is_flat else ""
    if value is None or isinstance(value, dict | bytes):
        return ""
    return "" if isinstance(value, float) and value != value else str(value).strip()
