"""Label tables with an id column and a one-hot column for each label."""

import csv
import io
from pathlib import Path

import numpy as np

from fmeasure_keras.data._labels import Labels
from fmeasure_keras.data._text import check_distinct, read_text

_DELIMITERS = "\t,;"
_FLAGS = {"0": 0, "0.0": 0, "false": 0, "no": 0, "1": 1, "1.0": 1, "true": 1, "yes": 1}
_LAYOUT = "A label table has a header, an id in the first column, and 0 or 1 in each other column."


def read_table(path: Path) -> Labels:
    rows = _rows(read_text(path), path)
    if len(rows) < 2:
        raise ValueError(f"{path} has no rows of labels. {_LAYOUT}")
    (header_line, header), body = rows[0], rows[1:]
    names = header[1:]
    if not names or not all(names) or all(name.lower() in _FLAGS for name in names):
        raise ValueError(f"{path}, line {header_line}: expected a name for each label. {_LAYOUT}")
    check_distinct(names, "label names", path)

    y = np.empty((len(body), len(names)), "int32")
    for row, (line, cells) in enumerate(body):
        if len(cells) != len(header):
            raise ValueError(
                f"{path}, line {line}: {len(cells)} cells, but the header has {len(header)}."
            )
        if not cells[0]:
            raise ValueError(f"{path}, line {line}: the id is empty.")
        flags = [_FLAGS.get(cell.lower()) for cell in cells[1:]]
        if None in flags:
            column = flags.index(None) + 1
            raise ValueError(
                f"{path}, line {line}, column {header[column]!r}: {cells[column]!r} is not 0 or 1. "
                f"{_LAYOUT}"
            )
        y[row] = flags
    ids = [cells[0] for _, cells in body]
    check_distinct(ids, "ids in its first column", path)
    return Labels(ids, names, y)


def _rows(text: str, path: Path) -> list[tuple[int, list[str]]]:
    """Return the line number and the cells of each row that is not blank."""
    # Names and ids may hold any delimiter, but the one before the last 0 or 1 is the real one.
    delimiter = max(_DELIMITERS, key=text.rstrip().rfind)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    stripped = ([cell.strip() for cell in cells] for cells in reader)
    try:
        return [(reader.line_num, cells) for cells in stripped if any(cells)]
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}. {_LAYOUT}") from error
