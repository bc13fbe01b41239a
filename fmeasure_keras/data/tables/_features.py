"""A table's features or scores, as numbers."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from fmeasure_keras._utils.matrices import Matrix, is_sparse
from fmeasure_keras._utils.messages import listing, option, quoted
from fmeasure_keras.data._doubts import doubt
from fmeasure_keras.data._limits import check_distinct, check_entries
from fmeasure_keras.data.tables import _cells
from fmeasure_keras.data.tables._table import Table

LARGEST = float(np.finfo("float32").max)

# "NA" and "None" may be real categories.
_NO_CATEGORY = {"", "?"}
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_MOST_LISTED = 5


def holds_categories(table: Table, column: int) -> bool:
    if column in table.categories or table.kind(column) not in ("words", "flag"):
        return column in table.categories
    cells = table.cells(column)
    # A third word that recurs, as in yes, no and maybe, is no typo.
    recurring = (x for x, count in Counter(cells).items() if count > 1 and not _cells.is_missing(x))
    has_word = any(_cells.flag_of(x) is None and not _cells.is_number(x) for x in recurring)
    return (has_word or table.kind(column) == "words") and _cells.is_category(cells, fewest=2)


def name_features(table: Table, columns: Sequence[int]) -> list[str]:
    names = []
    for column in columns:
        heading = table.headings[column]
        if not holds_categories(table, column):
            names.append(heading)
            continue
        counts = Counter(cell for cell in table.cells(column) if cell not in _NO_CATEGORY)
        values = table.categories.get(column) or sorted(_cells.commonest_spellings(counts))
        names += [f"{heading}={value}" for value in values]
    check_distinct(names, "feature names", table.path)
    return names


def flag_words(table: Table, columns: Sequence[int]) -> dict[str, str] | None:
    """Return the cells that stand for 0 and 1 among these features, or None if all are numbers."""
    categories = {i for i in columns if i in table.texts and holds_categories(table, i)}
    words: dict[str, str] = {}
    for column in table.of_kind({*columns} - categories, "flag"):
        cells = [x.lower() for x in table.distinct(column)[0] if not _cells.is_number(x)]
        words |= {x: str(flag) for x in cells if (flag := _cells.flag_of(x)) is not None}
    return words if words or categories else None


def features_of(
    table: Table,
    names: Sequence[str],
    dtype: str = "float32",
    may_ignore: bool = False,
    allow_new_categories: bool = False,
) -> Matrix:
    encoder = Encoder(table, names, dtype)
    x = encoder.encode(table, may_ignore)
    encoder.check_unseen(allow_new_categories)
    return x


class Encoder:
    """Turns the blocks of one table into these features, matched by name, in constant memory."""

    def __init__(self, table: Table, names: Sequence[str], dtype: str = "float32") -> None:
        self._path = table.path
        self._width = len(names)
        self._dtype = dtype
        # By heading, the place among the features of a number, and of each category.
        self._numbers: dict[str, int] = {}
        self._categories: dict[str, dict[str, int]] = defaultdict(dict)
        self._unseen: dict[str, Counter[str]] = defaultdict(Counter)
        self._indices: set[str] = set()

        known = set(table.headings)
        missing = []
        for place, name in enumerate(names):
            # Either part of `heading=value` may hold another `=`.
            starts = (name[: match.start()] for match in re.finditer("=", name))
            if name in known or (table.omits_zeros and name.isdecimal()):
                self._numbers[name] = place
            elif (heading := next((x for x in starts if x in known), None)) is not None:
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
        numeric = (i for i in table.texts if table.headings[i] in self._numbers)
        self._has_decimal_commas = any(_shows_decimal_comma(table, i) for i in numeric)

    def encode(self, table: Table, may_ignore: bool = False) -> Matrix:
        """Return `(rows, features)`, sparse if the table is. A model in training `may_ignore`."""
        position = {heading: column for column, heading in enumerate(table.headings)}
        places = {position[h]: place for h, place in self._numbers.items() if h in position}
        ready = {column: place for column, place in places.items() if column not in table.texts}
        written = {column: place for column, place in places.items() if column in table.texts}
        num_dense = self._width - (len(self._numbers) - len(written)) * is_sparse(table.numbers)
        check_entries(len(table.lines), num_dense, "features", table.path)
        self._indices.update(filter(str.isdecimal, position) if table.omits_zeros else ())

        parts = [np.empty((len(table.lines), 0), self._dtype)]
        parts += [self._parse(table, column, may_ignore)[:, None] for column in written]
        order = list(written.values())
        for heading, categories in self._categories.items():
            parts.append(self._one_hot(table, position[heading], list(categories)))
            order += categories.values()
        if table.numbers is not None:
            parts.append(table.numbers[:, list(ready)].astype(self._dtype))
            order += ready.values()
        return _placed(parts, order, self._width)

    def check_unseen(self, allow_new_categories: bool) -> None:
        """After the last block, refuse the values and indices that training never saw."""
        for heading, counts in () if allow_new_categories else self._unseen.items():
            doubt(
                f"{self._path}, column {quoted(heading)}: training never saw the value in "
                f"{counts.total():,} of the rows, such as {listing(list(counts))}. If they stand "
                f"for {listing(list(self._categories[heading]))}, spell them so. If they are new, "
                f"empty those cells, or give {option('allow_new_categories')} to `predict` or "
                "`compare`."
            )
        if unseen := self._indices - self._numbers.keys():
            has_moved_up = "0" in self._numbers.keys() - self._indices
            if "0" in unseen or (has_moved_up and unseen == {str(self._width)}):
                doubt(
                    f"{self._path} counts its indices from {int(has_moved_up)}, and the training "
                    f"rows from {int(not has_moved_up)}. Write it as those were written."
                )

    def _parse(self, table: Table, column: int, may_ignore: bool) -> np.ndarray:
        cells = table.cells(column)
        if not self._has_decimal_commas and "_" not in "".join(cells):
            # Most columns need no more than this.
            with suppress(ValueError):
                numbers = np.array(cells, float)
                if not (np.abs(numbers) > LARGEST).any():
                    return numbers.astype(self._dtype)
        flags = {_cells.flag_of(cell) for cell in set(cells) if _cells.is_number(cell)}

        def meaning(cell: str) -> float:
            # Yes may stand beside 0 and 1, and an x beside 0. Among other numbers they are faults.
            flag = None if None in flags else _cells.flag_of(cell, letters=flags <= {0})
            return _number_of(cell, self._has_decimal_commas) if flag is None else flag

        advice = f". Mend such cells, or give {table.typed('ignore_columns', [column])}"
        return table.convert(column, meaning, self._dtype, advice if may_ignore else "")

    def _one_hot(self, table: Table, column: int, categories: list[str]) -> np.ndarray:
        heading = table.headings[column]
        cells, rows = table.distinct(column)
        spelt = _cells.spelt_as(categories, cells)
        encoded = np.zeros((len(cells), len(categories)), self._dtype)
        for cell, row, count in zip(cells, encoded, np.bincount(rows).tolist(), strict=True):
            if cell in _NO_CATEGORY:
                row[:] = np.nan
            elif spelt[cell] in categories:
                row[categories.index(spelt[cell])] = 1
            else:
                # Beyond a few examples, only the count is kept.
                counts = self._unseen[heading]
                counts[cell if len(counts) < _MOST_LISTED else next(iter(counts))] += count
        return encoded[rows]


def _shows_decimal_comma(table: Table, column: int) -> bool:
    """Unless the table has semicolons, 1,234 shows nothing."""
    cells = (cell for cell in table.cells(column) if "," in cell)
    decimals = filter(_cells.DECIMAL_COMMA.fullmatch, cells)
    return any(table.has_semicolons or not _THOUSANDS.fullmatch(cell) for cell in decimals)


def _number_of(cell: str, has_decimal_commas: bool) -> float:
    grouped = _THOUSANDS.fullmatch(cell)
    if grouped and (grouped[1] == ",") != has_decimal_commas:
        raise ValueError("may have a thousands separator or a decimal mark; write it as 1234.5")
    if _cells.is_missing(cell):
        return math.nan
    try:
        number = float(cell.replace(",", ".").replace("−", "-").replace("_", " "))
    except ValueError:
        raise ValueError("is not a plain number, such as 1234.5") from None
    if abs(number) > LARGEST:
        raise ValueError("is not a finite number")
    return number


def _placed(parts: list[Matrix], order: list[int], width: int) -> Matrix:
    """Return the parts' columns at these places, among zeros."""
    from scipy import sparse

    if not any(map(is_sparse, parts)):
        return np.hstack(parts)[:, np.argsort(np.array(order, int))]
    joined = sparse.hstack([sparse.csr_array(part) for part in parts], format="coo")
    places = (joined.row, np.array(order, int)[joined.col])
    return sparse.csr_array((joined.data, places), (joined.shape[0], width))
