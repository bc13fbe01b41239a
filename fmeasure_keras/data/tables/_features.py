"""A table's feature columns, as numbers."""

import functools
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress

import numpy as np

from fmeasure_keras._utils.matrices import Matrix, is_sparse
from fmeasure_keras._utils.messages import listing, option, quoted, warn
from fmeasure_keras.data._labels import Features, check_entries
from fmeasure_keras.data._text import check_distinct
from fmeasure_keras.data.tables._cells import (
    LARGEST,
    Kind,
    flag_of,
    is_number,
    looks_numeric,
    number_of,
    plain_spelling,
    shows_decimal_comma,
)
from fmeasure_keras.data.tables._table import Table

# "NA" and "None" may be real categories.
_UNKNOWN = {"", "?"}
_MOST_LISTED = 5
_SAMPLE = 500


def name_features(table: Table, kinds: Mapping[int, Kind]) -> list[str]:
    names = []
    for column, kind in kinds.items():
        heading = table.headings[column]
        if kind == "text":
            values = table.declared.get(column) or sorted(set(table.texts[column]) - _UNKNOWN)
            names += [f"{heading}={value}" for value in values]
            if twins := next((x for x in _by_spelling(values).values() if len(x) > 1), None):
                warn(
                    f"{table.path}, column {quoted(heading)}: {listing(twins)} differ only in "
                    "spelling, and count as different categories."
                )
        else:
            names.append(heading)
    check_distinct(names, "feature names", table.path)
    return names


def read_features(table: Table, names: Sequence[str]) -> Features:
    if not names:
        return Features([], np.empty((len(table.lines), 0), "float32"))
    encoder = Encoder(table, names)
    x = encoder.encode(table)
    encoder.warn_of_unseen_values()
    return Features(list(names), x)


class Encoder:
    """Turns the blocks of one table into these features, matched by name, in constant memory."""

    def __init__(self, table: Table, names: Sequence[str]) -> None:
        self._path = table.path
        self._width = len(names)
        # By heading, the place among the features of a number, and of each category.
        self._numbers: dict[str, int] = {}
        self._categories: dict[str, dict[str, int]] = defaultdict(dict)
        self._unseen_counts: Counter[str] = Counter()
        self._unseen_values: dict[str, list[str]] = defaultdict(list)
        self._unseen_features: set[str] = set()

        known = set(table.headings)
        missing = []
        for place, name in enumerate(names):
            if name in known or (table.omits_zeros and name.isdecimal()):
                self._numbers[name] = place
            elif (heading := _heading_of_category(name, known)) is not None:
                self._categories[heading][name[len(heading) + 1 :]] = place
            else:
                missing.append(name)
        if missing:
            raise ValueError(
                f"{table.path} lacks features that the model is trained on: {listing(missing)}."
            )
        used = {*self._numbers, *self._categories}
        self.columns = [i for i, heading in enumerate(table.headings) if heading in used]
        check_distinct((table.headings[i] for i in self.columns), "headings", table.path)
        numeric = [i for i in table.texts if table.headings[i] in self._numbers]
        self._parser = NumberParser(table, numeric)

    def encode(self, table: Table) -> Matrix:
        """Return float32 `(rows, features)`, which is sparse if the table is."""
        position = {heading: column for column, heading in enumerate(table.headings)}
        places = {position[h]: place for h, place in self._numbers.items() if h in position}
        ready = {column: place for column, place in places.items() if column not in table.texts}
        written = {column: place for column, place in places.items() if column in table.texts}
        num_dense = len(written) + sum(map(len, self._categories.values()))
        check_entries(len(table.lines), num_dense, "features", table.path)

        if table.omits_zeros and len(self._unseen_features) < _MOST_LISTED:
            self._unseen_features |= set(filter(str.isdecimal, position)) - self._numbers.keys()

        parts = [self._parser.parse(table, column)[:, None] for column in written]
        order = list(written.values())
        for heading, categories in self._categories.items():
            parts.append(self._one_hot(table, position[heading], list(categories)))
            order += categories.values()
        if table.numbers is not None:
            parts.append(table.numbers[:, list(ready)].astype("float32"))
            order += ready.values()
        return _placed(parts, order, self._width)

    def warn_of_unseen_values(self) -> None:
        for heading, count in self._unseen_counts.items():
            warn(
                f"{self._path}, column {quoted(heading)}: training never saw the value in "
                f"{count:,} of the rows, such as {listing(self._unseen_values[heading])}. They "
                "count as none of its categories."
            )

    def warn_of_unseen_features(self) -> None:
        if unseen := sorted(self._unseen_features, key=int)[:_MOST_LISTED]:
            warn(
                f"{self._path} has indices that the model's features lack, such as "
                f"{listing(unseen)}. They are ignored. "
                "Check that the training rows counted from the same 0 or 1."
            )

    def _one_hot(self, table: Table, column: int, categories: list[str]) -> np.ndarray:
        """A value matches its own spelling, or else the one category that is spelt alike."""
        alike = _by_spelling(categories)
        heading = table.headings[column]
        cells, rows = table.distinct(column)
        encoded = np.zeros((len(cells), len(categories)), "float32")
        for cell, row, count in zip(cells, encoded, np.bincount(rows).tolist(), strict=True):
            matches = [cell] if cell in categories else alike[plain_spelling(cell)]
            if cell in _UNKNOWN:
                row[:] = np.nan
            elif len(matches) == 1:
                row[categories.index(matches[0])] = 1
            else:
                self._unseen_counts[heading] += count
                values = dict.fromkeys([*self._unseen_values[heading], cell])
                self._unseen_values[heading] = list(values)[:_MOST_LISTED]
        return encoded[rows]


class NumberParser:
    """Reads columns of numbers in the way that a table's first block shows."""

    def __init__(self, table: Table, columns: Sequence[int]) -> None:
        self._decimal_comma = any(
            shows_decimal_comma(table.texts[column], table.has_semicolons) for column in columns
        )
        self._seen_numbers: dict[int, set[int | None]] = defaultdict(set)

    def parse(self, table: Table, column: int) -> np.ndarray:
        cells = table.texts[column]
        seen = self._seen_numbers[column]
        if None not in seen:
            seen.update(map(flag_of, filter(is_number, set(cells[:_SAMPLE]))))
        if not self._decimal_comma and "_" not in "".join(cells):
            # Most columns need no more than this.
            with suppress(ValueError):
                numbers = np.array(cells, float)
                if not (np.abs(numbers) > LARGEST).any():
                    return numbers.astype("float32")
        seen.update(map(flag_of, filter(is_number, set(cells))))
        # Yes may stand beside 0 and 1, and an x beside 0. Among other numbers they are faults.
        meaning = functools.partial(
            number_of,
            decimal_comma=self._decimal_comma,
            words=None not in seen,
            letters=seen <= {0},
        )
        return table.convert(column, meaning, "float32")


def warn_of_unread_numbers(table: Table, kinds: Mapping[int, Kind], dropped: Sequence[int]) -> None:
    """Name the first cell that cannot be read in each column that is mostly numbers."""
    numeric = [column for column, kind in kinds.items() if kind != "text" and column in table.texts]
    parser = NumberParser(table, numeric)
    outcomes = dict.fromkeys(dropped, "The column is ignored")
    outcomes |= {
        column: "The column is read as categories" for column in kinds if column in table.texts
    }
    outcomes = {
        column: outcome
        for column, outcome in outcomes.items()
        if not table.declared.get(column) and looks_numeric(table.texts[column])
    }
    outcomes |= dict.fromkeys(numeric, "No features can be read until that is mended")
    for column, outcome in outcomes.items():
        try:
            parser.parse(table, column)
        except ValueError as error:
            warn(f"{error} {outcome}. To do without it, give it in {option('ignore_columns')}.")


def _by_spelling(categories: Sequence[str]) -> dict[str, list[str]]:
    alike = defaultdict(list)
    for category in categories:
        alike[plain_spelling(category)].append(category)
    return alike


def _heading_of_category(name: str, headings: Container[str]) -> str | None:
    """Return the heading in `heading=value`. Either part may hold another `=`."""
    starts = (name[:cut] for cut, character in enumerate(name) if character == "=")
    return next((start for start in starts if start in headings), None)


def _placed(parts: list[Matrix], order: list[int], width: int) -> Matrix:
    """Return the parts' columns at these places, among zeros."""
    from scipy import sparse

    if not any(map(is_sparse, parts)):
        return np.hstack(parts)[:, np.argsort(order)]
    joined = sparse.hstack([sparse.csr_array(part) for part in parts], format="coo")
    places = (joined.row, np.array(order, int)[joined.col])
    return sparse.csr_array((joined.data, places), (joined.shape[0], width))
