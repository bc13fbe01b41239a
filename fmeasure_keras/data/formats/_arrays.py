"""NumPy's `.npy` files, which have neither ids nor names."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fmeasure_keras._utils.frames import numbers_as_names
from fmeasure_keras._utils.messages import summary_of
from fmeasure_keras.data._limits import check_entries, check_width
from fmeasure_keras.data.formats._files import File
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._table import Table


def read_array(file: File, options: Options, block_rows: int | None) -> Iterator[Table]:
    """Columns are named from 0, as NumPy numbers them. Pickled objects are refused."""
    path, npy = file.path, np.lib.format
    try:
        is_old = npy.read_magic(file.stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
        shape, is_by_column, dtype = read_header(file.stream)
        if file.name != path:
            raise ValueError("it must be unpacked first")
        if dtype.kind not in "biuf":
            raise ValueError(f"it holds {dtype}")
        order = "F" if is_by_column else "C"
        values = np.memmap(file.stream, dtype, "r", file.stream.tell(), shape, order)  # type: ignore[call-overload]
    except ValueError as error:
        raise ValueError(
            f"{path} is not a whole .npy file of numbers ({summary_of(error)})."
        ) from None
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(
            f"{path} has the shape {shape}, and needs (rows, labels), or (rows,) for one label. "
            "Of two classes for each label, save only the second."
        )
    values = values.reshape(len(values), -1)
    step = min(block_rows or len(values), len(values))
    check_entries(step, values.shape[1], "columns", path)
    check_width(values.shape[1], path)
    columns = list(range(values.shape[1]))
    table = Table(path, numbers_as_names(len(columns)), {}, [], line_word="row", has_header=False)
    for start in range(0, len(values), step):
        block = np.array(values[start : start + step])
        lines = range(start + 1, start + len(block) + 1)
        yield replace(table, lines=lines, numbers=block, find_labels=columns.copy)
