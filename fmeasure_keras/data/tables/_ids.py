"""Which column of a table holds the ids."""

import itertools
from collections.abc import Mapping, Sequence

from fmeasure_keras._utils.frames import only_count
from fmeasure_keras._utils.messages import option
from fmeasure_keras.data._labels import row_numbers
from fmeasure_keras.data.tables._cells import (
    Kind,
    has_fractions,
    is_category,
    is_distinct,
    is_prose,
    kind_of,
    looks_numeric,
)
from fmeasure_keras.data.tables._headings import id_rank, is_unnamed, names_an_id, names_tags
from fmeasure_keras.data.tables._table import Column, Table

_MANY_LINES = 10


def find_id(
    table: Table,
    kinds: Mapping[int, Kind],
    choice: Column | None,
    among_features: bool = False,
    text: int | None = None,
) -> int | None:
    """Return the id column among `kinds`, or None if rows are to be numbered."""
    choice = table.stated.get("id_column") if choice is None else choice
    if choice == "none" and choice not in table.headings:
        return None
    if choice is not None:
        return table.find(choice, "id_column")
    if table.numbers is not None:
        return next((i for i in table.texts if i in kinds and _is_declared_id(table, i)), None)
    return _index_or(_guess_id(table, kinds, among_features, text), table)


def find_id_of_new_rows(
    table: Table, inputs: Sequence[int], choice: Column | None, text: int | None = None
) -> int | None:
    """Return the id column of rows to be tagged, which may bring their classes along."""
    others = sorted(table.texts.keys() - inputs)
    kinds = {i: kind_of(table.texts[i]) for i in others if not _may_be_classes(table, i)}
    return find_id(table, kinds, choice, text=text)


def doubt_about_id(table: Table, column: int, kinds: Mapping[int, Kind]) -> str | None:
    """Return the other reading of ids that the user did not choose, if there is one."""
    cells = table.cells(column)
    taken = f"{table.path}: the ids are taken from column {table.name_all([column])}"
    advice = (
        f"Say which column holds them with {option('id_column')}, or 'none' to number the rows."
    )
    rivals = [i for i in table.texts if i != column and names_an_id(table.headings[i])]
    rivals = [i for i in rivals if kinds.get(i) in ("number", "text")]
    is_headed = id_rank(table.headings[column]) is not None or is_unnamed(table.headings[column])
    if not is_distinct(cells) and (rivals or not is_headed):
        other = f"They could be in {table.name_all(rivals)}" if rivals else "It could be a feature"
        return f"{taken}, and the lines that share one are merged. {other}. {advice}"
    if not is_headed and looks_numeric(cells) and not _are_serial_numbers(cells):
        return f"{taken}, whose numbers could be a feature. {advice}"
    return None


def ids_of(table: Table, column: int | None, first: int = 1) -> list[str]:
    if column is None:
        return row_numbers(len(table.lines), first)
    ids = list(table.cells(column))
    if "" in ids:
        raise table.bad_cell(column, "", "is empty, and each row needs an id")
    return ids


def counts_rows(table: Table, column: int | None, choice: Column | None) -> bool:
    """Whether ids that were only guessed are the row counter that pandas or R writes."""
    if column is None or choice is not None or not is_unnamed(table.headings[column]):
        return False
    return only_count(table.cells(column), starts=(0, 1))


def _guess_id(
    table: Table, kinds: Mapping[int, Kind], among_features: bool, text: int | None
) -> int | None:
    """A heading decides, or else the first column, or else the last one of codes."""
    columns, headings = table.texts, table.headings
    filled = [i for i, kind in kinds.items() if kind != "empty"]
    # Two rows' ids may be 0 and 1.
    usable = [i for i in filled if kinds[i] != "flag" or is_distinct(columns[i])]
    if (headed := _headed_as_ids(table, usable)) is not None:
        return headed

    unnamed = [i for i in usable if is_unnamed(headings[i]) and is_distinct(columns[i])]
    named = [i for i in filled if i not in unnamed]
    candidates = [i for i in usable if i in named and not names_tags(headings[i])]
    if text is not None:
        return _id_beside_text(table, kinds, [*unnamed, *candidates], text)
    if unnamed and kinds[unnamed[0]] == "text":
        return unnamed[0]
    starts_with_candidate = bool(candidates) and candidates[0] == named[0]
    if starts_with_candidate and len(headings) > 1 + len(unnamed):
        first, *later = candidates
        has_numbers = any(kinds[i] == "number" for i in later) and len(named) > 2
        if _could_be_ids(columns[first], kinds[first], among_features or has_numbers, len(named)):
            return first
    if unnamed or len(named) <= 2:
        return next(iter(unnamed), None)
    codes = [i for i in candidates if kinds[i] == "text" and _are_codes(columns[i])]
    return codes[-1] if codes else None


def _headed_as_ids(table: Table, usable: list[int]) -> int | None:
    # An export's constant, such as `_view_id`, would make all its rows one.
    is_short = len(table.lines) < _MANY_LINES
    varied = [i for i in usable if is_short or len(set(table.texts[i])) > 1]
    ranks = {i: rank for i in varied if (rank := id_rank(table.headings[i])) is not None}
    return min(ranks, key=lambda i: (ranks[i], not is_distinct(table.texts[i])), default=None)


def _id_beside_text(
    table: Table, kinds: Mapping[int, Kind], candidates: list[int], text: int
) -> int | None:
    """A first column may be the text's class. An id is a code, or a number before the text."""
    for column in candidates:
        cells = table.texts[column]
        has_digits = _are_codes(cells) and any(map(str.isdigit, "".join(cells)))
        if has_digits and (kinds[column] == "text" or (column < text and not has_fractions(cells))):
            return column
    return None


def _could_be_ids(cells: Sequence[str], kind: Kind, among_features: bool, num_named: int) -> bool:
    """Judge a first column. Among features, one may happen not to repeat."""
    if kind == "text":
        return not is_prose(cells) and not (among_features and is_category(cells))
    if _are_serial_numbers(cells):
        return True
    tells_rows_apart = num_named == 2 or is_distinct(cells)
    return not among_features and tells_rows_apart and all(map(str.isdecimal, cells))


def _is_declared_id(table: Table, column: int) -> bool:
    """An attribute named "id" or "image" may be a word of a bag of words."""
    cells = table.texts[column]
    if names_an_id(table.headings[column]):
        return is_distinct(cells) or len(set(cells)) > max(len(cells) // 2, 2)
    return column not in table.declared and _are_codes(cells)


def _index_or(guess: int | None, table: Table) -> int | None:
    """Return a DataFrame's index as its ids, unless a column is a better guess."""
    if table.index is None or len(table.index) > 1:
        return guess
    (index,) = table.index
    cells = table.texts[index]
    if not is_distinct(cells) or "" in cells:
        return guess
    if guess is None or _may_be_classes(table, guess):
        return index
    is_users_own = bool(table.headings[index]) or not all(map(str.isdecimal, cells))
    return index if is_users_own and not names_an_id(table.headings[guess]) else guess


def _may_be_classes(table: Table, column: int) -> bool:
    return id_rank(table.headings[column]) is None and is_category(table.texts[column])


def _are_codes(cells: Sequence[str]) -> bool:
    return is_distinct(cells) and " " not in "".join(cells)


def _are_serial_numbers(cells: Sequence[str]) -> bool:
    """Whether they count up, or have leading zeros."""
    if not all(map(str.isdecimal, cells)):
        return False
    is_padded = any(len(cell) > 1 and cell[0] == "0" for cell in cells)
    return is_padded or all(int(b) - int(a) == 1 for a, b in itertools.pairwise(cells))
