"""NumPy's `.npy` files, which have neither ids nor names."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fmeasure_keras._utils.frames import numbers_as_names
from fmeasure_keras._utils.messages import option, summary_of
from fmeasure_keras.data._labels import check_entries, check_width
from fmeasure_keras.data.tables._table import Choices, Table


def read_array(path: Path, choices: Choices, block_rows: int | None) -> Iterator[Table]:
    """Columns are named from 0, as NumPy numbers them."""
    values = open_array(path)
    if choices.id_column not in (None, "none"):
        raise ValueError(f"{path} has no ids, so leave {option('id_column')} out.")
    step = min(block_rows or len(values), len(values))
    check_entries(step, values.shape[1], "columns", path)
    check_width(values.shape[1], path)
    names = numbers_as_names(values.shape[1])
    for start in range(0, len(values), step):
        block = np.array(values[start : start + step], "float32")
        yield Table(
            path,
            names,
            {},
            range(start + 1, start + len(block) + 1),
            block,
            line_word="row",
            has_header=False,
            find_labels=lambda: (list(range(len(names))), "an array"),
        )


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
