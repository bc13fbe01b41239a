"""A table's feature columns, as numbers."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fmeasure_keras._messages import listing
from fmeasure_keras.data._labels import Features, check_entries
from fmeasure_keras.data._text import check_distinct
from fmeasure_keras.data.tables._categories import UnseenValues, one_hot
from fmeasure_keras.data.tables._cells import Kind, number_of
from fmeasure_keras.data.tables._table import Table

# "NA" and "None" may be real categories.
_UNKNOWN = {"", "?"}


def name_features(table: Table, kinds: dict[int, Kind]) -> list[str]:
    names = []
    for column, kind in kinds.items():
        heading = table.headings[column]
        if kind == "text":
            names += [
                f"{heading}={value}" for value in sorted(set(table.columns[column]) - _UNKNOWN)
            ]
        else:
            names.append(heading)
    check_distinct(names, "feature names", table.path)
    return names


def source_of(name: str, headings: Sequence[str] | dict[str, int]) -> tuple[str, str | None] | None:
    """Return the heading behind a feature and, for `heading=value`, the value."""
    if name in headings:
        return name, None
    cuts = (index for index, character in enumerate(name) if character == "=")
    return next(((name[:cut], name[cut + 1 :]) for cut in cuts if name[:cut] in headings), None)


def lacks_features(path: object, names: Sequence[str]) -> ValueError:
    return ValueError(f"{path} lacks features that the model is trained on: {listing(names)}.")


def read_features(table: Table, names: Sequence[str], unseen: UnseenValues) -> Features:
    """Return these features, matched by name."""
    position = {heading: index for index, heading in enumerate(table.headings)}
    sources = {name: source for name in names if (source := source_of(name, position))}
    if missing := [name for name in names if name not in sources]:
        raise lacks_features(table.path, missing)
    used = {heading for heading, _ in sources.values()}
    check_distinct((h for h in table.headings if h in used), "headings", table.path)
    check_entries(len(table.lines), len(names), "features", table.path)

    x = np.empty((len(table.lines), len(names)), "float32")
    categories: dict[str, dict[str, int]] = defaultdict(dict)
    for index, (heading, value) in enumerate(sources.values()):
        if value is None:
            x[:, index] = _numbers(table, position[heading])
        else:
            categories[heading][value] = index
    for heading, indices in categories.items():
        cells = [None if cell in _UNKNOWN else cell for cell in table.columns[position[heading]]]
        x[:, list(indices.values())] = one_hot(heading, cells, list(indices), unseen)
    return Features(list(names), x)


def _numbers(table: Table, column: int) -> list[float]:
    numbers = {}
    for cell in dict.fromkeys(table.columns[column]):
        try:
            numbers[cell] = number_of(cell, table.decimal_comma)
        except ValueError as error:
            raise table.bad_cell(column, cell, str(error)) from None
    return [numbers[cell] for cell in table.columns[column]]
