"""A pandas DataFrame, read as text so that it is understood just as a CSV file is."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from fmeasure_keras.data._labels import check_entries
from fmeasure_keras.data.tables._table import Table


def read_dataframe(frame: Any, name: Path) -> Table:
    if frame.empty:
        raise ValueError(f"{name} has no rows.")
    check_entries(len(frame), len(frame.columns), "columns", name)
    headings = [str(heading).strip() for heading in frame.columns]
    columns = [_cells(column) for _, column in frame.items()]
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    index = range(len(columns), len(columns) + len(levels))
    # `set_index(..., drop=False)` leaves a column of the same name.
    headings += ["" if x.name is None or str(x.name) in headings else str(x.name) for x in levels]
    columns += [_cells(level.to_series()) for level in levels]
    return Table(name, headings, columns, range(1, len(frame) + 1), line_word="row", index=index)


def _cells(column: Any) -> list[str]:
    values = zip(column.tolist(), column.isna().tolist(), strict=True)
    return ["" if is_blank else _text(value) for value, is_blank in values]


def _text(value: Any) -> str:
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return json.dumps([str(item) for item in value])
    return str(value).strip()
