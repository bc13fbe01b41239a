"""Which columns of a table hold the id, the labels and the features."""

import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fmeasure_keras._messages import option
from fmeasure_keras.data.tables import _headings
from fmeasure_keras.data.tables._cells import (
    Kind,
    flag_of,
    is_missing,
    is_number,
    is_prose,
    kind_of,
)
from fmeasure_keras.data.tables._classes import find_classes, two_class_hint
from fmeasure_keras.data.tables._prose import text_columns
from fmeasure_keras.data.tables._table import Table

Column = str | int

ASK = f"Name the labels with {option('label_columns')} or {option('tag_column')}"
_MOST_CATEGORIES = 100


@dataclass(frozen=True)
class Choices:
    """What the user said of a table. All but the last are arguments of `read_labels`."""

    id_column: Column | None = None
    label_columns: Sequence[Column] | None = None
    tag_column: Column | None = None
    tag_separator: str | None = None
    ignore_columns: Sequence[Column] = ()
    positive_label: str | int | None = None
    group_column: Column | None = None
    text_column: Column | None = None
    keeps_unknown: bool = False  # Whether -1, a blank or N/A beside 0 is read as -1, or refused


@dataclass(frozen=True)
class Roles:
    """Column indices. The labels are in either `flags` or `tags`."""

    id: int | None
    flags: list[int]
    tags: int | None
    features: dict[int, Kind]
    group: int | None
    text: int | None


def assign_roles(table: Table, choices: Choices, not_labels: Collection[str]) -> Roles:
    if choices.label_columns is not None and choices.tag_column is not None:
        raise ValueError(f"Give {option('label_columns')} or {option('tag_column')}, not both.")
    flags = table.find_all(choices.label_columns or (), "label_columns")
    tags = None if choices.tag_column is None else table.find(choices.tag_column, "tag_column")
    ignored = {*table.find_all(choices.ignore_columns, "ignore_columns"), *(table.index or ())}
    group = None
    if choices.group_column is not None:
        group = table.find(choices.group_column, "group_column")
    text = None
    if choices.text_column is not None:
        text = table.find(choices.text_column, "text_column")
        if text in (*flags, tags, group):
            raise ValueError(f"{option('text_column')} names a column that has another role.")
        ignored |= {text, *text_columns(table, range(len(table.headings)))}
    has_classes = choices.positive_label is not None
    if has_classes:
        if len(flags) > 1:
            raise ValueError(f"{option('positive_label')} is for one column of classes.")
        tags = flags.pop() if flags else tags
        if tags is None:
            ids = [i for i, name in enumerate(table.headings) if _headings.id_rank(name) in (0, 1)]
            tags = find_classes(table, str(choices.positive_label), {*ignored, *ids, group})
    taken = {*flags, tags, group, *ignored}
    kinds = {i: kind_of(column) for i, column in enumerate(table.columns) if i not in taken}
    id_column = find_id(table, kinds, choices.id_column, among_features=has_classes, text=text)
    if choices.id_column is None:
        id_column = _index_or(id_column, table)
    kinds = {
        i: kind for i, kind in kinds.items() if i != id_column and may_hold_data(table, i, kind)
    }
    if not flags and tags is None:
        candidates = {i: k for i, k in kinds.items() if table.headings[i] not in not_labels}
        flags, tags = _find_labels(table, candidates)
    features: dict[int, Kind] = {}
    if text is not None:
        return Roles(id_column, flags, tags, features, group, text)
    for i in sorted(kinds.keys() - {tags, *flags}):
        is_text = kinds[i] == "text" or (kinds[i] == "flag" and _has_third_word(table.columns[i]))
        if not is_text or _is_category(table.columns[i], fewest=2):
            features[i] = "text" if is_text else kinds[i]
    return Roles(id_column, flags, tags, features, group, text)


def find_id(
    table: Table,
    kinds: dict[int, Kind],
    choice: Column | None,
    among_features: bool = False,
    text: int | None = None,
) -> int | None:
    """Return the id column among `kinds`, or None if rows are to be numbered."""
    if choice == "none" and choice not in table.headings:
        return None
    if choice is not None:
        return table.find(choice, "id_column")
    columns, headings = table.columns, table.headings

    def is_distinct(i: int) -> bool:
        return len(set(columns[i])) == len(columns[i])

    # Two rows' ids may be 0 and 1.
    usable = [i for i, k in kinds.items() if k != "empty" and (k != "flag" or is_distinct(i))]
    ranks = {i: rank for i in usable if (rank := _headings.id_rank(headings[i])) is not None}
    if ranks:
        return min(ranks, key=lambda i: (ranks[i], not is_distinct(i)))

    unnamed = [i for i in usable if _headings.is_unnamed(headings[i]) and is_distinct(i)]
    named = [i for i in kinds if i not in unnamed and kinds[i] != "empty"]
    others = [i for i in usable if i in named and not _headings.names_tags(headings[i])]
    if text is not None:
        return _id_beside_text(table, kinds, [*unnamed, *filter(is_distinct, others)], text)
    if unnamed and kinds[unnamed[0]] == "text":
        return unnamed[0]
    if others and others[0] == named[0] and len(headings) > 1 + len(unnamed):
        first, cells = others[0], columns[others[0]]
        has_numbers = any(kinds[i] == "number" for i in others[1:]) and len(named) > 2
        # Beside a column of classes the rest are features, even if one happens not to repeat.
        has_numbers |= among_features
        if kinds[first] == "text":
            is_id = not is_prose(cells) and not (has_numbers and _is_category(cells))
        elif all(map(str.isdecimal, cells)):
            counts_up = all(int(b) - int(a) == 1 for a, b in itertools.pairwise(cells))
            is_padded = any(len(cell) > 1 and cell[0] == "0" for cell in cells)
            is_id = (
                counts_up
                or is_padded
                or (not has_numbers and (len(named) == 2 or is_distinct(first)))
            )
        else:
            is_id = False
        if is_id:
            return first
    codes = [
        i
        for i in others
        if kinds[i] == "text" and is_distinct(i) and " " not in "".join(columns[i])
    ]
    return next(iter(codes[::-1] if len(named) > 2 and not unnamed else unnamed), None)


def _id_beside_text(
    table: Table, kinds: dict[int, Kind], distinct: list[int], text: int
) -> int | None:
    """Beside a text, a first column may be its class. An id is a code, or a number before it."""
    joined = {i: "".join(table.columns[i]) for i in distinct}
    codes = (i for i, cells in joined.items() if " " not in cells and any(map(str.isdigit, cells)))
    ids = (i for i in codes if kinds[i] == "text" or (i < text and not _has_fractions(table, i)))
    return next(ids, None)


def _index_or(guess: int | None, table: Table) -> int | None:
    """Return a DataFrame's index as its ids, unless a column is a better guess."""
    if table.index is None or len(table.index) > 1:
        return guess
    (index,) = table.index
    cells = table.columns[index]
    if len(set(cells)) < len(cells) or "" in cells:
        return guess
    if guess is None or may_be_classes(table, guess):
        return index
    is_users_own = bool(table.headings[index]) or not all(map(str.isdecimal, cells))
    is_headed_as_id = _headings.id_rank(table.headings[guess]) in (0, 1)
    return index if is_users_own and not is_headed_as_id else guess


def may_be_classes(table: Table, column: int) -> bool:
    """Whether a column has a few values, as the labels of new rows may, and no id's heading."""
    return _headings.id_rank(table.headings[column]) is None and _is_category(table.columns[column])


def _find_labels(table: Table, kinds: dict[int, Kind]) -> tuple[list[int], int | None]:
    headings = table.headings
    flags = [i for i, kind in kinds.items() if kind == "flag"]
    named = [i for i in kinds if _headings.names_tags(headings[i]) and not _has_fractions(table, i)]
    lists = [i for i in named if kinds[i] == "text" and _headings.names_several_tags(headings[i])]
    rivals = [i for i in named if i not in flags and _headings.names_a_target(headings[i])]
    if len(lists) == 1:
        return [], lists[0]
    if flags and (lists or rivals):
        raise ValueError(
            f"{table.path} may have its labels in {table.name_all(lists or rivals)}, or in the "
            f"columns of 0 and 1: {table.name_all(flags)}. {ASK}."
        )
    if flags:
        return _one_hot_columns(table, kinds, flags), None

    texts = [i for i, kind in kinds.items() if kind == "text"]
    candidates = (
        named
        or [i for i in texts if not is_prose(table.columns[i])]
        or [i for i in kinds if kinds[i] == "number" and not _has_fractions(table, i)]
    )
    if len(candidates) == 1:
        return [], candidates[0]
    if candidates:
        raise ValueError(
            f"{table.path} may have its labels in any of {table.name_all(candidates)}. {ASK}."
            f"{two_class_hint(table, candidates)}"
        )
    hint = f", or the text with {option('text_column')}" if texts else ""
    raise ValueError(f"{table.path} has no column of tags, and none of 0 and 1. {ASK}{hint}.")


def _one_hot_columns(table: Table, kinds: dict[int, Kind], flags: list[int]) -> list[int]:
    numbers = [i for i, kind in kinds.items() if kind == "number"]
    targets = [i for i in flags if _headings.names_a_target(table.headings[i])]
    if numbers and len(targets) == 1:
        return [i for i in flags if table.headings[i].startswith(table.headings[targets[0]])]
    if between := [i for i in numbers if flags[0] < i < flags[-1]]:
        raise ValueError(
            f"{table.path} has other numbers, in {table.name_all(between)}, between its columns "
            f"of 0 and 1, so some of those may be features. {ASK}."
        )
    if numbers and numbers[-1] > flags[-1] and (numbers[0] < flags[0] or len(flags) == 1):
        raise ValueError(
            f"{table.path} has 0 and 1 in {table.name_all(flags)}, which may be features like the "
            f"numbers that follow. {ASK}."
        )
    return flags


def may_hold_data(table: Table, column: int, kind: Kind) -> bool:
    heading = table.headings[column]
    is_another_id = (kind != "flag" and _headings.id_rank(heading) in (0, 1)) or (
        (kind != "flag" or column == 0) and _headings.is_unnamed(heading)
    )
    return kind != "empty" and not is_another_id and not _headings.names_a_split(heading)


def _is_category(cells: Sequence[str], fewest: int = 1) -> bool:
    return fewest <= len(set(cells)) <= min(_MOST_CATEGORIES, len(cells) // 2)


def _has_third_word(cells: Sequence[str]) -> bool:
    """Tell a category such as yes, no and maybe from a column of flags with a typo."""
    words = (cell for cell, count in Counter(cells).items() if count > 1 and not is_missing(cell))
    return any(flag_of(word) is None and not is_number(word) for word in words)


def _has_fractions(table: Table, column: int) -> bool:
    cells = table.columns[column]
    return kind_of(cells) == "number" and any("." in cell for cell in cells)
