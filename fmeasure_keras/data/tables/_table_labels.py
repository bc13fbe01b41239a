"""A table's labels: one-hot columns, a column of tags, or one id and label a line."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fmeasure_keras._frames import only_count
from fmeasure_keras._messages import listing, option, quoted
from fmeasure_keras._progress import tell
from fmeasure_keras.data._labels import (
    Features,
    Labels,
    Reading,
    Texts,
    empty_labels,
    multi_hot,
    row_numbers,
)
from fmeasure_keras.data._text import composed
from fmeasure_keras.data.tables._categories import reporting_unseen, without_point_zero
from fmeasure_keras.data.tables._cells import flag_of, is_missing
from fmeasure_keras.data.tables._classes import from_classes, two_class_hint
from fmeasure_keras.data.tables._headings import id_rank, is_unnamed, names_a_target
from fmeasure_keras.data.tables._prose import read_text, text_columns
from fmeasure_keras.data.tables._roles import ASK, Choices, Column, Roles, assign_roles
from fmeasure_keras.data.tables._table import Table
from fmeasure_keras.data.tables._table_features import name_features, read_features
from fmeasure_keras.data.tables._tags import split_tags


def read_table_labels(table: Table, choices: Choices, like: Reading | None) -> Labels:
    """Read a table. `like` is how the training file was read, if this one holds test rows."""
    choices = replace(choices, **like.choices) if like else choices
    roles = assign_roles(table, choices, like.other_columns if like else ())
    ids = ids_of(table, roles.id)
    ids_repeat = len(set(ids)) < len(ids)
    if ids_repeat and (roles.tags is None or choices.positive_label is not None):
        raise _repeated_ids(table, ids, roles, "")
    if roles.tags is None:
        labels = _from_flags(table, ids, roles.flags, choices.keeps_unknown)
        if like is None and choices.label_columns is None:
            _hint_at_classes(table, roles)
    elif choices.positive_label is not None:
        labels = from_classes(
            table, ids, roles.tags, str(choices.positive_label), like, choices.keeps_unknown
        )
    else:
        if ids_repeat and roles.features and choices.id_column is None:
            _check_lines_belong_together(table, ids, roles.id or 0, roles.tags)
        separator = choices.tag_separator or (like.tag_separator if like else None)
        labels = _from_tags(table, ids, roles, separator, named=choices.tag_column is not None)
        if like is None and len(labels.names) == 2 and (labels.y.sum(axis=1) == 1).all():
            hint = two_class_hint(table, [roles.tags])
            tell(f"Warning: {table.path} is read as two labels.{hint}")

    # A column that is named after a tag repeats it, and several lines have no one set of features.
    names = set(labels.names) if table.has_header and choices.positive_label is None else set()
    kinds = {i: k for i, k in roles.features.items() if table.headings[i] not in names}
    kinds = {} if ids_repeat else kinds
    used = {roles.id, roles.tags, roles.group, roles.text, *roles.flags, *kinds}
    ignored = [
        i
        for i, cells in enumerate(table.columns)
        if i not in used and i not in (table.index or ()) and (table.headings[i] or any(cells))
    ]
    notes = [
        f"Ids: {_describe_ids(table, roles.id)}",
        *labels._reading.notes,
        *([] if roles.group is None else [f"Groups: column {table.name_all([roles.group])}"]),
        *[f"Features: {table.name_all(list(kinds))}"] * bool(kinds),
        *([] if roles.text is None else [f"Text: column {table.name_all([roles.text])}"]),
        f"Columns ignored: {table.name_all(ignored, 8) or 'none'}",
        *table.notes,
    ]

    def features(wanted: Sequence[str] | None) -> Features:
        chosen = name_features(table, kinds) if wanted is None else wanted
        with reporting_unseen(table.path) as unseen:
            return read_features(table, chosen, unseen)

    def texts(like: str | None) -> Texts | None:
        if roles.text is not None:
            return read_text(table, ids, [roles.text], False, None)
        dropped = table.find_all(choices.ignore_columns, "ignore_columns")
        unused = text_columns(table, (i for i in ignored if i not in dropped))
        has_column_of_ids = roles.id not in (None, *(table.index or ()))
        if has_column_of_ids and not unused and not kinds:
            # Without punctuation, a first column of texts passes for ids.
            unused = text_columns(table, [roles.id or 0])
        return read_text(table, ids, unused, bool(kinds), like)

    others = {table.headings[i] for i in (*kinds, *ignored) if not table.headings[i].isdecimal()}
    reading = replace(
        labels._reading,
        notes=notes,
        choices=_settled(table, roles, choices),
        has_ids=roles.id is not None,
        counts_rows=counts_rows(table, roles.id, choices.id_column),
        groups=None if roles.group is None else _groups_of(table, roles.group, ids),
        other_columns=others,
        features=None if ids_repeat else features,
        texts=texts,
        text_heading=None if roles.text is None else table.headings[roles.text],
        tag_heading=None if roles.tags is None else table.headings[roles.tags],
    )
    return replace(labels, _reading=reading)


def ids_of(table: Table, column: int | None, first: int = 1) -> list[str]:
    if column is None:
        return row_numbers(len(table.lines), first)
    if "" in table.columns[column]:
        raise table.bad_cell(column, "", "is empty, and each row needs an id")
    return list(table.columns[column])


def _describe_ids(table: Table, column: int | None) -> str:
    if column is None:
        return "row numbers"
    return "the index" if column in (table.index or ()) else f"column {table.name_all([column])}"


def _hint_at_classes(table: Table, roles: Roles) -> None:
    """One column of 0 and 1 may be a feature, beside a column of classes."""
    if len(roles.flags) > 1 or names_a_target(table.headings[roles.flags[0]]):
        return
    if hint := two_class_hint(table, [i for i, kind in roles.features.items() if kind == "text"]):
        tell(f"Warning: {table.path}'s label is taken to be {table.name_all(roles.flags)}.{hint}")


def _settled(table: Table, roles: Roles, choices: Choices) -> dict[str, Any]:
    """Return the choices that find the same classes and groups among test rows."""
    settled: dict[str, Any] = {}
    if choices.positive_label is not None and roles.tags is not None:
        settled |= {"positive_label": choices.positive_label, "label_columns": None}
        settled["tag_column"] = table.headings[roles.tags]
    if roles.group is not None:
        settled["group_column"] = table.headings[roles.group]
    return settled


def counts_rows(table: Table, column: int | None, choice: Column | None) -> bool:
    """Whether ids that were only guessed are the row counter that pandas or R writes."""
    if column is None or choice is not None or not is_unnamed(table.headings[column]):
        return False
    return only_count(table.columns[column], starts=(0, 1))


def _groups_of(table: Table, column: int, ids: list[str]) -> list[str]:
    """Return a group for each distinct id."""
    groups: dict[str, str] = {}
    for id_, cell in zip(ids, table.columns[column], strict=True):
        if is_missing(cell):
            raise table.bad_cell(column, cell, "is not a group, and each row needs one")
        group = without_point_zero(cell)
        if groups.setdefault(id_, group) != group:
            raise ValueError(f"{table.path} puts the id {quoted(id_)} in more than one group.")
    return list(groups.values())


def _from_flags(table: Table, ids: list[str], columns: list[int], keeps_unknown: bool) -> Labels:
    names = [composed(table.headings[column]) for column in columns]
    if "" in names:
        raise ValueError(
            f"{table.path}, column {columns[names.index('')] + 1}: a label needs a heading."
        )
    y = empty_labels(len(ids), names, table.path)
    values = {cell: flag_of(cell) for column in columns for cell in set(table.columns[column])}
    # A file marks absence in one way. Beside 0, a blank or -1 would mean "not known".
    if 0 not in values.values():
        absent = [cell for cell, value in values.items() if value == -1] or [""]
        values |= dict.fromkeys(absent, 0)
    allowed = {0, 1}
    if keeps_unknown:
        values |= {cell: -1 for cell, value in values.items() if value is None and is_missing(cell)}
        allowed.add(-1)
    for index, column in enumerate(columns):
        flags = [values[cell] for cell in table.columns[column]]
        if not set(flags) <= allowed:
            cell = next(cell for cell in table.columns[column] if values[cell] not in allowed)
            advice = (
                f"If this column is no label, name those that are with {option('label_columns')}"
            )
            raise table.bad_cell(column, cell, f"is not 0 or 1. {advice}")
        y[:, index] = flags
    return Labels(ids, names, y, _reading=Reading("one-hot columns", has_names=table.has_header))


def _from_tags(
    table: Table, ids: list[str], roles: Roles, separator: str | None, named: bool
) -> Labels:
    assert roles.tags is not None
    lines, heading = Counter(ids), quoted(table.headings[roles.tags])
    tags, separator = split_tags(table, roles.tags, separator, len(lines) < len(ids))
    sets = [tags[cell] for cell in table.columns[roles.tags]]
    names = sorted({name for row in tags.values() for name in row})
    if all(map(str.isdecimal, names)):
        names.sort(key=int)
    how = {
        "list": "as lists",
        "space": "separated by spaces",
        "none": "one a row",
        None: "one a row",
    }
    layout, notes = (
        f"tags in column {heading}, {how.get(separator, f'separated by {separator!r}')}",
        [],
    )

    if len(lines) < len(ids):
        if any(len(row) > 1 for row in tags.values()):
            advice = f" If each line has one label, set {option('tag_separator')} to 'none'."
            raise _repeated_ids(table, ids, roles, advice)
        if not named and (marks := [i for i, kind in roles.features.items() if kind == "flag"]):
            raise ValueError(
                f"{table.path} has one label a line, and {table.name_all(marks)} may "
                f"mark absent ones. Remove such lines. {ASK}."
            )
        merged: dict[str, list[str]] = {id_: [] for id_ in lines}
        for id_, row in zip(ids, sets, strict=True):
            merged[id_] += row
        repeated = [id_ for id_, count in lines.items() if count > 1]
        ids, sets = list(merged), list(merged.values())
        layout = f"one id and label a line, with labels in column {heading}"
        notes = [f"Repeated ids, whose lines were merged: {listing(repeated, 3)}"]
    if repeats := sum(len(row) - len(set(row)) for row in sets):
        notes.append(f"Tags that a row repeats, counted once: {repeats:,}")
    reading = Reading(
        layout, notes, names_every_label=False, has_order=False, tag_separator=separator
    )
    return Labels(ids, names, multi_hot(sets, names, table.path), _reading=reading)


def _check_lines_belong_together(table: Table, ids: list[str], column: int, tags: int) -> None:
    """Beside features, a column that repeats may be one more feature, or the owner of each row."""
    rank = id_rank(table.headings[column])
    are_pairs_new = 2 * len(set(zip(ids, table.columns[tags], strict=True))) > len(ids)
    if rank != 0 and not (rank == 1 and are_pairs_new):
        raise ValueError(
            f"{table.path} repeats values in column {table.name_all([column])}. To merge the lines "
            f"that share one, give it as {option('id_column')}. To keep each line, give 'none'."
        )


def _repeated_ids(table: Table, ids: list[str], roles: Roles, advice: str) -> ValueError:
    repeated = [id_ for id_, count in Counter(ids).items() if count > 1]
    first, second = np.asarray(table.lines)[np.asarray(ids, object) == repeated[0]][:2]
    return ValueError(
        f"{table.path} repeats ids in column {table.name_all([roles.id or 0])}: "
        f"{listing(repeated)} (first on {table.line_word}s {first} and {second}). Remove the "
        f"repeats, or choose another {option('id_column')}.{advice}"
    )
