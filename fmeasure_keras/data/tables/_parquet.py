"""Parquet files, read as text so that they are understood just as a CSV file is."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fmeasure_keras._extras import import_extra
from fmeasure_keras.data._labels import check_entries
from fmeasure_keras.data.tables._table import Table


def read_parquet(path: Path, block_rows: int | None) -> Iterator[Table]:
    arrow = import_extra("pyarrow", "parquet", f"Reading {path}")
    parquet = import_extra("pyarrow.parquet", "parquet", f"Reading {path}")
    try:
        with parquet.ParquetFile(path) as file:
            headings = [name.strip() for name in file.schema_arrow.names]
            if not file.metadata.num_rows:
                raise ValueError(f"{path} has no rows.")
            check_entries(block_rows or file.metadata.num_rows, len(headings), "columns", path)
            start = 1
            for block in file.iter_batches(block_rows) if block_rows else [file.read()]:
                columns = [_cells(column, arrow.types) for column in block.columns]
                lines = range(start, start := start + block.num_rows)
                yield Table(path, headings, columns, lines, line_word="row")
    except arrow.ArrowException as error:
        raise ValueError(f"{path} is not a whole Parquet file: {error}") from error


def _cells(column: Any, types: Any) -> list[str]:
    kind = column.type
    is_list = types.is_nested(kind) and hasattr(kind, "value_type")
    inner = kind.value_type if is_list else kind
    if types.is_nested(inner) or types.is_binary(inner) or types.is_large_binary(inner):
        # Images and records are neither labels nor features.
        return [""] * len(column)
    if is_list:
        return [json.dumps(value or [], default=str) for value in column.to_pylist()]
    return ["" if x is None or x != x else str(x).strip() for x in column.to_pylist()]
