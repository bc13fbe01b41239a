"""NumPy's `.npy` files, which have neither ids nor names."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fmeasure_keras._frames import numbers_as_names
from fmeasure_keras._messages import option, summary_of
from fmeasure_keras.data._labels import Labels, Reading, empty_labels, row_numbers


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def open_array(path: Path) -> np.ndarray:
    """Map a file's numbers, `(rows, columns)`, into memory. Pickled objects are refused."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(
            f"{path} is not a whole .npy file of numbers ({summary_of(error)})."
        ) from error
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
        raise ValueError(
            f"{path} must hold numbers in the shape (rows, labels), or (rows,) for one label. It "
            f"holds {array.dtype} in the shape {array.shape}. Of two classes for each label, save "
            "only the second."
        )
    return array.reshape(len(array), -1)


def read_array_labels(path: Path) -> Labels:
    """Read 0 and 1, with -1 for each entry that is -1 or NaN."""
    values = open_array(path)
    names = numbers_as_names(values.shape[1])
    y = empty_labels(len(values), names, path)
    is_unknown = np.isnan(values) | (values == -1)
    if (is_wrong := ~is_unknown & (values != 0) & (values != 1)).any():
        row, column = np.argwhere(is_wrong)[0]
        raise ValueError(
            f"{path} has {values[row, column]} at [{row}, {column}], and labels must be 0 or 1. "
            "Turn class numbers into one-hot rows."
        )
    y[values == 1] = 1
    y[is_unknown] = -1
    return Labels(
        row_numbers(len(y)), names, y, _reading=Reading("an array", has_ids=False, has_names=False)
    )


def array_blocks(
    path: Path, num_columns: int, id_column: object, block_rows: int
) -> Iterator[tuple[list[str], np.ndarray]]:
    values = open_array(path)
    if id_column not in (None, "none"):
        raise ValueError(f"{path} has no ids, so leave {option('id_column')} out.")
    if values.shape[1] != num_columns:
        raise ValueError(
            f"{path} has {values.shape[1]} columns, and the model takes {num_columns}."
        )
    for start in range(0, len(values), block_rows):
        block = np.array(values[start : start + block_rows], "float32")
        yield row_numbers(len(block), start + 1), block
