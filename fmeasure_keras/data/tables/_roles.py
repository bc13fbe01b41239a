"""Which columns of a table hold the labels and the features."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from fmeasure_keras._utils.messages import option
from fmeasure_keras.data.tables import _headings
from fmeasure_keras.data.tables._cells import (
    Kind,
    flag_of,
    has_fractions,
    is_category,
    is_missing,
    is_number,
    is_prose,
    kind_of,
    looks_numeric,
    without_point_zero,
)
from fmeasure_keras.data.tables._classes import find_classes, two_class_hint
from fmeasure_keras.data.tables._ids import doubt_about_id, find_id
from fmeasure_keras.data.tables._prose import text_columns
from fmeasure_keras.data.tables._table import Choices, Table

ASK = f"Name the labels with {option('label_columns')} or {option('tag_column')}"
# As a share of a column's cells.
_MOST_TYPOS = 0.05


@dataclass(frozen=True)
class Roles:
    """Column indices. The labels are in either `flags` or `tags`."""

    id: int | None
    flags: list[int]
    tags: int | None
    features: dict[int, Kind]
    group: int | None
    weight: int | None
    text: int | None
    # Columns that are of no use, though the user did not say so.
    dropped: list[int]
    # Columns that could be the labels in place of those that were taken.
    rivals: list[int]
    doubt_about_id: str | None
    # How the format names the labels, if it does.
    layout: str | None


def assign_roles(table: Table, choices: Choices, not_labels: Collection[str]) -> Roles:
    def chosen(name: str) -> int | None:
        choice = getattr(choices, name)
        if choice is None and not (name == "tag_column" and choices.label_columns):
            choice = table.stated.get(name)
        return None if choice is None else table.find(choice, name)

    if choices.label_columns is not None and choices.tag_column is not None:
        raise ValueError(f"Give {option('label_columns')} or {option('tag_column')}, not both.")
    flags = table.find_all(choices.label_columns or (), "label_columns")
    tags = chosen("tag_column")
    group = chosen("group_column")
    weight = chosen("weight_column")
    text = chosen("text_column")
    if text is not None and text in (*flags, tags, group):
        raise ValueError(f"{option('text_column')} names a column that has another role.")
    taken = {group, weight, text, *table.find_all(choices.ignore_columns, "ignore_columns")}
    taken |= {*(table.index or ()), *([] if text is None else text_columns(table, table.texts))}

    has_classes = choices.positive_label is not None
    if has_classes and len(flags) > 1:
        raise ValueError(f"{option('positive_label')} is for one column of classes.")
    if has_classes and tags is None:
        tags = flags.pop() if flags else find_classes(table, str(choices.positive_label), taken)
    layout = None
    if not flags and tags is None and table.find_labels:
        listed, layout = table.find_labels()
        flags = [i for i in listed if i not in taken]
    if choices.has_one_class and tags is None and len(flags) <= 1:
        tags = flags.pop() if flags else _headed_as_the_target(table, taken)
        has_classes = tags is not None

    taken |= {*flags, tags}
    kinds = {i: kind_in(table, i) for i in range(len(table.headings)) if i not in taken}
    id_column = find_id(table, kinds, choices.id_column, has_classes, text)
    is_guess = choices.id_column is None and id_column in kinds
    doubt = doubt_about_id(table, id_column or 0, kinds) if is_guess else None
    others = {i: kind for i, kind in kinds.items() if i != id_column}
    kinds = {i: kind for i, kind in others.items() if may_hold_data(table, i, kind)}
    rivals = []
    if not flags and tags is None:
        candidates = {i: k for i, k in kinds.items() if table.headings[i] not in not_labels}
        candidates |= {i: "number" for i in candidates if _holds_codes(table, i, kinds[i])}
        flags, tags = _find_labels(table, candidates)
        rivals = _rival_labels(table, candidates, flags, tags)
        rivals += [i for i in _lookalikes(table, others, flags, tags) if i not in rivals]
        if choices.has_one_class and len(flags) == 1:
            tags = flags.pop()

    # A model reads text or features.
    left = [] if text is not None else sorted(kinds.keys() - {tags, *flags})
    features = {i: kind for i in left if (kind := _feature_kind(table, i, kinds[i]))}
    dropped = [i for i in left if i not in features]
    return Roles(
        id_column, flags, tags, features, group, weight, text, dropped, rivals, doubt, layout
    )


def _headed_as_the_target(table: Table, taken: Collection[int | None]) -> int | None:
    headed = (i for i, name in enumerate(table.headings) if _headings.names_a_target(name))
    columns = [
        i
        for i in headed
        if i not in taken and not has_fractions([*map(without_point_zero, table.distinct(i)[0])])
    ]
    return columns[0] if len(columns) == 1 else None


def kind_in(table: Table, column: int) -> Kind:
    if _is_declared(table, column):
        return "text" if table.declared.get(column) else "number"
    return kind_of(table.texts[column])


def may_hold_data(table: Table, column: int, kind: Kind) -> bool:
    """Whether a column is more than another id, a row counter or a split."""
    if _is_declared(table, column):
        return True
    heading = table.headings[column]
    is_another_id = kind != "flag" and _headings.names_an_id(heading)
    is_counter = (kind != "flag" or column == 0) and _headings.is_unnamed(heading)
    return not (kind == "empty" or is_another_id or is_counter or _headings.names_a_split(heading))


def _is_declared(table: Table, column: int) -> bool:
    return column in table.declared or column not in table.texts


def _feature_kind(table: Table, column: int, kind: Kind) -> Kind | None:
    if table.numbers is not None:
        return kind if _is_declared(table, column) else None
    cells = table.texts[column]
    if kind == "text" or (kind == "flag" and _has_third_word(cells)):
        return "text" if is_category(cells, fewest=2) else None
    return kind


def _holds_codes(table: Table, column: int, kind: Kind) -> bool:
    """Whether what passes for flags is a target of 0, 1 and 2, or a category of 1 and 2."""
    if kind != "flag":
        return False
    cells = table.cells(column)
    spellings = {without_point_zero(cell): count for cell, count in Counter(cells).items()}
    twos = spellings.get("2", 0)
    if twos < 2 or twos < _MOST_TYPOS * len(cells):
        return False
    return spellings.keys() == {"1", "2"} or _headings.names_a_target(table.headings[column])


def _find_labels(table: Table, kinds: Mapping[int, Kind]) -> tuple[list[int], int | None]:
    headings = table.headings
    flags = [i for i, kind in kinds.items() if kind == "flag"]
    named = _headed_as_tags(table, kinds)
    lists = [i for i in named if kinds[i] == "text" and _headings.names_several_tags(headings[i])]
    targets = [i for i in named if i not in flags and _headings.names_a_target(headings[i])]
    if len(lists) == 1:
        return [], lists[0]
    if flags and (lists or targets):
        raise ValueError(
            f"{table.path} may have its labels in {table.name_all(lists or targets)}, or in the "
            f"columns of 0 and 1: {table.name_all(flags)}. {ASK}."
        )
    if flags:
        return _one_hot_columns(table, kinds, flags), None

    whole = (i for i in kinds if kinds[i] == "number" and not has_fractions(table.cells(i)))
    candidates = named or _words(table, kinds) or list(whole)
    if len(candidates) == 1:
        return [], candidates[0]
    if candidates:
        raise ValueError(
            f"{table.path} may have its labels in any of {table.name_all(candidates)}. {ASK}."
            f"{two_class_hint(table, candidates)}"
        )
    hint = f", or the text with {option('text_column')}" if "text" in kinds.values() else ""
    raise ValueError(f"{table.path} has no column of tags, and none of 0 and 1. {ASK}{hint}.")


def _rival_labels(
    table: Table, kinds: Mapping[int, Kind], flags: list[int], tags: int | None
) -> list[int]:
    named = [i for i in _headed_as_tags(table, kinds) if i != tags and i not in flags]
    if tags is not None:
        return sorted({*named, *(i for i, kind in kinds.items() if kind == "flag")})
    # One column of 0 and 1 is as likely to be a feature.
    if len(flags) == 1 and not _headings.names_a_target(table.headings[flags[0]]):
        words = [i for i in _words(table, kinds) if not looks_numeric(table.texts[i])]
        return named or [i for i in words if 1 < len(set(table.texts[i])) < len(table.lines)]
    return named


def _lookalikes(
    table: Table, kinds: Mapping[int, Kind], flags: list[int], tags: int | None
) -> list[int]:
    """Return the other columns of the labels' own kind whose headings may name labels too."""
    headed = (i for i in kinds if _headings.may_name_labels(table.headings[i]))
    if tags is None:
        return [i for i in headed if kinds[i] == "flag" and i not in flags]
    words = (i for i in headed if kinds[i] == "text" and i != tags)
    return [i for i in words if not _headings.names_a_split(table.headings[i])]


def _headed_as_tags(table: Table, kinds: Mapping[int, Kind]) -> list[int]:
    named = (i for i in kinds if _headings.names_tags(table.headings[i]))
    return [i for i in named if not has_fractions(table.cells(i))]


def _words(table: Table, kinds: Mapping[int, Kind]) -> list[int]:
    return [i for i, kind in kinds.items() if kind == "text" and not is_prose(table.texts[i])]


def _one_hot_columns(table: Table, kinds: Mapping[int, Kind], flags: list[int]) -> list[int]:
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


def _has_third_word(cells: Sequence[str]) -> bool:
    """Tell a category such as yes, no and maybe from a column of flags with a typo."""
    words = (cell for cell, count in Counter(cells).items() if count > 1 and not is_missing(cell))
    return any(flag_of(word) is None and not is_number(word) for word in words)
