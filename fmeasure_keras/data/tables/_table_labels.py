"""From a table to `Labels`. For a model without images, its input is features or else text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fmeasure_keras._utils.matrices import dense
from fmeasure_keras._utils.messages import listing, option, quoted, warn
from fmeasure_keras.data._labels import (
    UNKNOWN,
    Features,
    Labels,
    OtherColumns,
    Precedent,
    Summary,
    Texts,
)
from fmeasure_keras.data.tables._cells import is_distinct, is_missing, without_point_zero
from fmeasure_keras.data.tables._classes import classes_in_cells, from_classes, two_class_hint
from fmeasure_keras.data.tables._features import (
    name_features,
    read_features,
    warn_of_unread_numbers,
)
from fmeasure_keras.data.tables._flags import are_vectors, from_flags, from_vectors, settle_unknown
from fmeasure_keras.data.tables._headings import names_tags
from fmeasure_keras.data.tables._ids import counts_rows, ids_of
from fmeasure_keras.data.tables._prose import read_text, text_columns, text_like, the_only_text
from fmeasure_keras.data.tables._repeats import settle_repeats
from fmeasure_keras.data.tables._roles import ASK, Roles, assign_roles
from fmeasure_keras.data.tables._table import Choices, Table
from fmeasure_keras.data.tables._tags import check_no_more_tags_follow, from_tags, split_tags

_TOTALS = ("total", "totals", "grand total", "sum")
_FEWEST_TO_JUDGE = 10

_SAMPLE = 500


def read_table_labels(table: Table, choices: Choices, like: Precedent | None) -> Labels:
    """Read a table. `like` is how the training file was read, if this one holds test rows."""
    choices = replace(choices, **like.choices) if like else choices
    roles = assign_roles(table, choices, like.other_columns if like else ())
    table, labels = _read_rows(table, roles, choices, like)
    are_merged = len(labels.ids) < len(table.lines)

    # A column that is named after a tag repeats it, and several lines have no one set of features.
    names = set(labels.names) if table.has_header and choices.positive_label is None else set()
    names = names if table.numbers is None else set()
    kinds = {i: k for i, k in roles.features.items() if table.headings[i] not in names}
    if are_merged:
        kinds = {}
    else:
        warn_of_unread_numbers(table, kinds, roles.dropped)
    if labels.ids[-1].casefold().rstrip(":") in _TOTALS:
        warn(
            f"{table.path} ends with the id {quoted(labels.ids[-1])}, which is read like any "
            "other. If that row sums the rest, delete it."
        )
    if like is None:
        _warn_of_other_readings(table, roles, labels, choices)
    used = {roles.id, roles.tags, roles.group, roles.weight, roles.text, *roles.flags, *kinds}
    ignored = [
        i for i in range(len(table.headings)) if i not in used and i not in (table.index or ())
    ]
    ignored = [i for i in ignored if table.headings[i] or any(table.cells(i))]

    def features(wanted: Sequence[str] | None) -> Features:
        return read_features(table, name_features(table, kinds) if wanted is None else wanted)

    def texts(like: str | None) -> Texts | None:
        ids = ids_of(table, roles.id)
        if roles.text is not None:
            return read_text(table, ids, [roles.text], False, None)
        unwanted = table.find_all(choices.ignore_columns, "ignore_columns")
        unused = text_columns(table, (i for i in ignored if i not in unwanted))
        if roles.id not in (None, *(table.index or ())) and not unused and not kinds:
            # Without punctuation, a first column of texts passes for ids.
            unused = text_columns(table, [roles.id or 0])
        return read_text(table, ids, unused, bool(kinds), like)

    notes = _notes(table, roles, labels._summary.notes, list(kinds), ignored)
    headings = {table.headings[i] for i in (*kinds, *ignored)}
    precedent = labels._precedent._replace(
        choices=_settled(table, roles, choices),
        other_columns={heading for heading in headings if not heading.isdecimal()},
        text_heading=None if roles.text is None else table.headings[roles.text],
        tag_heading=None if roles.tags is None else table.headings[roles.tags],
    )
    naming = labels._naming._replace(
        has_ids=roles.id is not None, counts_rows=counts_rows(table, roles.id, choices.id_column)
    )
    others = OtherColumns(
        groups=None if roles.group is None else _groups_of(table, roles.group, roles.id),
        weights=None if roles.weight is None else _weights_of(table, roles.weight, are_merged),
        features=None if are_merged else features,
        texts=texts,
    )
    summary = Summary(roles.layout or labels._summary.layout, notes)
    return replace(labels, _summary=summary, _naming=naming, _precedent=precedent, _others=others)


def _read_rows(
    table: Table, roles: Roles, choices: Choices, like: Precedent | None
) -> tuple[Table, Labels]:
    """Return the lines that count, and their labels."""
    tags = None
    separator = choices.tag_separator or table.stated.get("tag_separator")
    separator = separator or (like.tag_separator if like else None)
    has_classes = choices.has_one_class and separator in (None, "none")
    if roles.tags is not None and has_classes and not _holds_lists(table, roles.tags):
        tags = classes_in_cells(table, roles.tags, like, choices.unknown_labels is not None)
    elif roles.tags is not None and choices.positive_label is None:
        has_classes = False
        tags, separator = split_tags(table, roles.tags, roles.id, separator)
        check_no_more_tags_follow(table, roles.tags, tags, choices)
    has_vectors = tags is not None and are_vectors(tags)
    table, repeats = settle_repeats(table, roles, choices, None if has_vectors else tags)
    ids = ids_of(table, roles.id)
    allows_unknown = choices.unknown_labels is not None
    if roles.tags is None:
        labels = from_flags(table, ids, roles.flags, allows_unknown)
    elif tags is None:
        positive = str(choices.positive_label)
        labels = from_classes(table, ids, roles.tags, positive, like, allows_unknown)
    elif has_vectors:
        labels = from_vectors(table, ids, roles.tags, tags, allows_unknown)
    else:
        labels = from_tags(table, ids, roles.tags, tags, separator)
        if has_classes:
            labels.y[~labels.y.any(axis=1)] = UNKNOWN
            labels = replace(labels, _precedent=labels._precedent._replace(classes=labels.names))

    y, stays, unknown = settle_unknown(labels.y, choices.unknown_labels)
    if not stays.any():
        raise ValueError(f"Every row of {table.path} has an unknown label, so none is left.")
    if not stays.all():
        rows = np.flatnonzero(stays).tolist()
        table = table.take(rows)
        labels = replace(labels, ids=[ids[row] for row in rows])
        y = y[rows]
    notes = [*labels._summary.notes, *repeats, *unknown]
    return table, replace(labels, y=y, _summary=labels._summary._replace(notes=notes))


def _holds_lists(table: Table, column: int) -> bool:
    return all(cell.startswith("[") and cell.endswith("]") for cell in table.distinct(column)[0])


def _warn_of_other_readings(table: Table, roles: Roles, labels: Labels, choices: Choices) -> None:
    if roles.doubt_about_id:
        warn(roles.doubt_about_id)
    taken = roles.flags if roles.tags is None else [roles.tags]
    # One-hot columns that only repeat the tags are no other reading.
    if rivals := [i for i in roles.rivals if table.headings[i] not in labels.names]:
        hint = two_class_hint(table, rivals) if roles.flags else ""
        warn(
            f"{table.path}: the labels are taken to be {table.name_all(taken)}, but could be in "
            f"{table.name_all(rivals)}. {ASK}.{hint}"
        )
    is_always = (labels.y > 0).all(axis=0)
    if is_always.any() and len(labels.y) >= _FEWEST_TO_JUDGE:
        names = [name for name, always in zip(labels.names, is_always, strict=True) if always]
        warn(
            f"{table.path} has {listing(names)} in every row, so that may be no label, or another "
            f"column may say where it holds. {ASK}, and for a column of two classes give the one "
            f"that matters as {option('positive_label')}."
        )
    is_one_of_two = len(labels.names) == 2 and (labels.y.sum(axis=1) == 1).all()
    if (
        roles.tags is not None
        and is_one_of_two
        and not (choices.tag_separator or choices.has_one_class)
    ):
        warn(f"{table.path} is read as two labels.{two_class_hint(table, taken)}")


def _notes(
    table: Table, roles: Roles, notes: Sequence[str], features: list[int], ignored: list[int]
) -> list[str]:
    ids = "row numbers" if roles.id is None else f"column {table.name_all([roles.id])}"
    others = {"Groups": roles.group, "Weights": roles.weight, "Text": roles.text}
    return [
        f"Ids: {'the index' if roles.id in (table.index or ()) else ids}",
        *notes,
        *([f"Features: {table.name_all(features)}"] if features else []),
        *(f"{role}: column {table.name_all([i])}" for role, i in others.items() if i is not None),
        f"Columns ignored: {table.name_all(ignored, 8) or 'none'}",
        *table.notes,
    ]


def _settled(table: Table, roles: Roles, choices: Choices) -> dict[str, Any]:
    """Return the choices that find the same classes and groups among test rows."""
    settled: dict[str, Any] = {}
    if choices.positive_label is not None and roles.tags is not None:
        settled |= {"positive_label": choices.positive_label, "label_columns": None}
        settled["tag_column"] = table.headings[roles.tags]
    elif choices.has_one_class and roles.tags is not None and table.has_header:
        settled |= {"tag_column": table.headings[roles.tags], "label_columns": None}
    if roles.group is not None:
        settled["group_column"] = table.headings[roles.group]
    if choices.unknown_labels is not None:
        settled["unknown_labels"] = choices.unknown_labels
    return settled


def _groups_of(table: Table, column: int, id_column: int | None) -> list[str]:
    """Return a group for each distinct id."""
    groups: dict[str, str] = {}
    for id_, cell in zip(ids_of(table, id_column), table.cells(column), strict=True):
        if is_missing(cell):
            raise table.bad_cell(column, cell, "is not a group, and each row needs one")
        group = without_point_zero(cell)
        if groups.setdefault(id_, group) != group:
            raise ValueError(f"{table.path} puts the id {quoted(id_)} in more than one group.")
    return list(groups.values())


def _weights_of(table: Table, column: int, are_merged: bool) -> np.ndarray:
    if are_merged:
        raise ValueError(
            f"For {option('weight_column')}, {table.path} needs one line for each row."
        )
    weights = dense(read_features(table, [table.headings[column]]).x)[:, 0]
    if not (is_usable := weights >= 0).all():
        cell = table.cells(column)[int(is_usable.argmin())]
        raise table.bad_cell(column, cell, "is not a weight of 0 or more")
    return weights


def read_input_table(table: Table, choices: Choices, like: Precedent | None) -> Labels:
    """Find the text before any other column, which could otherwise be taken for ids or tags."""
    if like is None:
        is_settled = choices.text_column is not None or "text_column" in table.stated
        text = None if is_settled else _find_text(table, choices)
    else:
        text = None if like.text_heading is None else text_like(table, like.text_heading)
        choices = replace(choices, text_column=None)
        # A few test rows may not show what the training rows did.
        if text is not None and table.has_header and like.tag_heading in table.headings:
            choices = replace(choices, tag_column=like.tag_heading, label_columns=None)
    if text is not None:
        choices = replace(choices, text_column=table.headings[text] or text + 1)
    return read_table_labels(table, choices, like)


def _find_text(table: Table, choices: Choices) -> int | None:
    named = (choices.tag_column, choices.group_column, choices.id_column)
    taken = {i for i, heading in enumerate(table.headings) if heading in named}
    taken |= {*table.find_all(choices.ignore_columns, "ignore_columns"), *(table.index or ())}
    columns = text_columns(table, (i for i in table.texts if i not in taken))
    if not columns or _reads_without_text(table, choices, columns):
        return None
    return the_only_text(table, columns)


def _reads_without_text(table: Table, choices: Choices, texts: list[int]) -> bool:
    """Whether the table makes sense as labels and features, or as the tags of images."""
    try:
        roles = assign_roles(table, choices, ())
    except ValueError:
        return False
    are_tags_guessed = choices.tag_column is None and len(roles.features) <= 1
    if roles.tags is not None and are_tags_guessed and not _reuses_words(table, roles.tags):
        return False
    has_ids = roles.id is None or is_distinct(table.cells(roles.id))
    return has_ids and (bool(roles.features) or roles.tags in texts)


def _reuses_words(table: Table, column: int) -> bool:
    """Most tags recur. In a sample of texts or codes, most words turn up only once."""
    counts = Counter(re.findall(r"\w+", " ".join(table.cells(column)[:_SAMPLE])))
    is_headed = names_tags(table.headings[column])
    return is_headed or 2 * sum(count > 1 for count in counts.values()) >= len(counts)
