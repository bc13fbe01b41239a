"""What `fmeasure-keras score` reads: a file of predicted labels, lined up with the true ones."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.frames import only_count
from fmeasure_keras._utils.messages import listing, option, quoted, spreadsheet_text, tell, warn
from fmeasure_keras.data._labels import (
    UNKNOWN,
    Labels,
    Naming,
    Precedent,
    check_one_class,
    multi_hot,
)
from fmeasure_keras.data._readers import is_table, read_like
from fmeasure_keras.data._text import composed, reading_as
from fmeasure_keras.data.formats._choice import format_of, read_tables
from fmeasure_keras.data.images._image_files import ImageIndex, is_image_name
from fmeasure_keras.data.outputs._columns import Offered, groups_named_for, match_columns
from fmeasure_keras.data.outputs._pair import OutputRows, Pair, read_pair, shared_rows, top_of
from fmeasure_keras.data.outputs._scores import warn_if_outputs_are_the_labels
from fmeasure_keras.data.outputs._writers import PREDICTED_HEADINGS
from fmeasure_keras.data.tables._cells import (
    has_fractions,
    is_missing,
    is_prose,
    without_point_zero,
)
from fmeasure_keras.data.tables._classes import class_of
from fmeasure_keras.data.tables._ids import find_id, ids_of
from fmeasure_keras.data.tables._roles import kind_in, may_hold_data
from fmeasure_keras.data.tables._table import Choices, Table
from fmeasure_keras.data.tables._table_labels import read_table_labels
from fmeasure_keras.data.tables._tags import split_tags

_OPTION = "predicted_columns"
_ASK = f"Name the predictions with {option(_OPTION)}."


class PredictedLabels(NamedTuple):
    """The true labels, with -1 for unknown ones, and booleans for the same rows and names."""

    labels: Labels
    predicted: np.ndarray


class _Reading(NamedTuple):
    """A file's predictions, before they are lined up."""

    labels: Labels
    headings: list[str]
    are_flags: bool = False  # Whether each label has a column, and is not named in cells


def has_predicted_classes(path: Path, encoding: str | None) -> bool:
    """Whether `predict` wrote this file for a model that gives one class a row."""
    with reading_as(encoding):
        top = top_of(path, None, 1)
    return top is not None and top.headings[:4] == [*PREDICTED_HEADINGS, "class"]


def read_predicted_labels(
    labels_file: StrPath,
    predictions_file: StrPath,
    *,
    predicted_columns: Sequence[str] = (),
    verbose: bool = True,
    **read_options: Any,
) -> PredictedLabels:
    """Read both files, which may be one."""
    pair = read_pair(
        labels_file, predictions_file, predicted_columns, _OPTION, verbose=verbose, **read_options
    )
    reading = _read(pair, predicted_columns)
    given = reading.labels
    is_from_predict = reading.headings == PREDICTED_HEADINGS
    columns = listing(["labels"] if is_from_predict else reading.headings)
    tell(f"{pair.path}: predictions for {len(given.ids):,} rows, in {columns}", verbose)
    ids = _spelled_like(pair.labels.ids, given.ids) if given._naming.has_ids else None
    rows = OutputRows(len(given.ids), ids, given._naming.counts_rows, reading.headings)
    labels, places = shared_rows(pair, rows, may_lack_labels=True)
    _warn_if_ids_are_made_up(pair, ids, places)
    pair = pair._replace(labels=labels)
    given = replace(given, y=given.y[places])
    if (is_blank := (given.y == UNKNOWN).any(axis=1)).any():
        raise ValueError(
            f"{pair.path} has no prediction for row {quoted(labels.ids[is_blank.argmax()])}. Fill "
            "such rows in, or delete them."
        )
    if is_from_predict and len(labels.names) == len(given.names) == 1:
        # A model of one label may call it anything.
        is_one_label = labels._naming.names_every_label and not pair.choices.has_one_class
        given = replace(given, names=labels.names) if is_one_label else given
    if reading.are_flags:
        labels, predicted = _by_columns(pair, given, reading.headings, bool(predicted_columns))
    else:
        labels, predicted = _by_tags(pair, given)
    if pair.choices.has_one_class:
        check_one_class(predicted, labels.ids, pair.path)
    if np.array_equal(predicted, labels.y) and not is_from_predict:
        y = labels.y.reshape(-1, 1)
        warn_if_outputs_are_the_labels(y, y, reading.headings[:1], pair.path, _OPTION)
    return PredictedLabels(labels, predicted > 0)


def _warn_if_ids_are_made_up(pair: Pair, ids: list[str] | None, places: np.ndarray) -> None:
    is_numbered = ids is not None and only_count(ids, starts=(1,))
    is_in_place = np.array_equal(places, np.arange(len(pair.labels.y)))
    may_be_in_order = len(ids or ()) == len(pair.labels.y)
    if is_numbered and may_be_in_order and not is_in_place and pair.choices.id_column is None:
        warn(
            f"The rows are matched by id, but those in {pair.path} only count from 1, as `predict` "
            f"numbers rows that have none. If the files' rows are in one order, set "
            f"{option('id_column')} to 'none', and otherwise to the ids' heading."
        )


def _read(pair: Pair, chosen: Sequence[str]) -> _Reading:
    if not is_table(pair.path):
        return _Reading(read_like(None, pair.path, verbose=False), ["annotations"])
    is_array = format_of(pair.path) == "array"
    id_choice = None if is_array else pair.choices.id_column
    choices = replace(pair.choices, id_column=id_choice, ignore_columns=(), label_columns=None)
    (table,) = read_tables(pair.path, choices, None)
    if table.headings[: len(PREDICTED_HEADINGS)] == PREDICTED_HEADINGS and not chosen:
        return _Reading(_from_predict(table, pair), PREDICTED_HEADINGS)

    id_column, columns = _columns_of(table, pair, id_choice, chosen)
    headings = [table.headings[column] for column in columns]
    if scores := [i for i in columns if has_fractions([*map(without_point_zero, table.cells(i))])]:
        raise ValueError(
            f"{pair.path} has scores in {table.name_all(scores)}, and not labels. Turn them into "
            "labels with `fmeasure-keras predict`, or find a rule with `fmeasure-keras select`."
        )
    are_flags = len(columns) > 1 or _marks_one_label(table, columns[0], pair)
    if not (are_flags or any(table.cells(columns[0]))):
        return _Reading(_from_sets(table, id_column, [[]] * len(table.lines)), headings)
    names = [heading or column + 1 for heading, column in zip(headings, columns, strict=True)]
    choices = replace(
        Choices(label_columns=names) if are_flags else replace(choices, tag_column=names[0]),
        id_column="none" if id_column is None else id_choice,
        unknown_labels="keep",
        ignore_columns=[
            i + 1 for i in range(len(table.headings)) if i not in (id_column, *columns)
        ],
    )
    like = Precedent(classes=pair.labels._precedent.classes)
    return _Reading(read_table_labels(table, choices, like), headings, are_flags)


def _marks_one_label(table: Table, column: int, pair: Pair) -> bool:
    """Whether a column's 0 and 1 say if a label is there, and are no names of tags or classes."""
    values = {class_of(cell) for cell in table.distinct(column)[0] if not is_missing(cell)}
    if pair.choices.has_one_class or not values or not values <= {"0", "1", "-1"}:
        return False
    if pair.choices.positive_label is None:
        return len(pair.labels.names) == 1 or values.isdisjoint(pair.labels.names)
    if values <= set(pair.labels._precedent.classes):
        return False
    warn(f"In {pair.path}, 1 is read as {quoted(str(pair.choices.positive_label))}.")
    return True


def _from_predict(table: Table, pair: Pair) -> Labels:
    id_column = find_id(table, {}, pair.choices.id_column or PREDICTED_HEADINGS[0])
    if "class" in table.headings and pair.choices.positive_label is not None:
        choices = Choices(tag_column="class", positive_label=pair.choices.positive_label)
        choices = replace(choices, id_column="none" if id_column is None else id_column + 1)
        like = Precedent(classes=pair.labels._precedent.classes)
        return read_table_labels(table, choices, like)
    tags, _ = split_tags(table, 1, id_column, "list")
    return _from_sets(table, id_column, [tags[cell] for cell in table.cells(1)])


def _from_sets(table: Table, id_column: int | None, sets: Sequence[Sequence[str]]) -> Labels:
    """Unlike true labels, predictions may all be empty."""
    names = sorted({name for tags in sets for name in tags})
    y = multi_hot(sets, names, table.path) if names else np.zeros((len(sets), 0), "int32")
    naming = Naming(has_ids=id_column is not None)
    return Labels(ids_of(table, id_column), names, y, _naming=naming)


def _columns_of(
    table: Table, pair: Pair, id_choice: str | int | None, chosen: Sequence[str]
) -> tuple[int | None, list[int]]:
    """Return the ids' column, and the predictions': those chosen, or named, or the only ones."""
    columns = table.find_all(chosen, _OPTION)
    ignored = pair.choices.ignore_columns
    rest = [i for i, x in enumerate(table.headings) if i not in columns and x not in ignored]
    kinds = {i: kind_in(table, i) for i in rest}
    id_column = find_id(table, kinds, id_choice)
    if columns:
        return id_column, columns
    kinds.pop(-1 if id_column is None else id_column, None)
    columns = [i for i, kind in kinds.items() if may_hold_data(table, i, kind)]
    columns = [i for i in columns if not is_prose(table.cells(i))] or list(kinds)
    flags = {table.headings[i]: i for i in columns if kinds[i] == "flag"}
    groups = groups_named_for(pair.labels.names, list(flags))
    is_all_numbered = not table.has_header and "text" not in kinds.values()
    if len(columns) == 1 or (columns and (len(flags) == len(columns) or is_all_numbered)):
        return id_column, columns
    if len(groups) == 1:
        return id_column, [flags[heading] for heading in groups[0]]
    found = f"may have its predictions in any of {table.name_all(columns)}"
    raise ValueError(f"{pair.path} {found if columns else 'has no predictions'}. {_ASK}")


def _by_columns(
    pair: Pair, given: Labels, headings: list[str], are_chosen: bool
) -> tuple[Labels, np.ndarray]:
    has_names = given._naming.has_names and not only_count(headings)
    match = match_columns(
        pair, Offered(headings, has_names, are_chosen or len(headings) == 1, _OPTION)
    )
    position = {heading: place for place, heading in enumerate(headings)}
    places = [position[heading] for heading in match.headings[-len(match.names) :]]
    return match.applied_to(pair.labels), given.y[:, places]


def _by_tags(pair: Pair, given: Labels) -> tuple[Labels, np.ndarray]:
    labels = pair.labels
    names = _spelled_like(labels.names, given.names)
    # Then it was read as that one class.
    if pair.choices.positive_label is not None and given._precedent.classes:
        names = labels.names
    known = set(labels.names)
    if others := [name for name in names if name not in known]:
        problem = f"{pair.path} predicts labels that {pair.labels_path} lacks: {listing(others)}."
        if len(others) == len(names):
            raise ValueError(
                f"{problem} That has {listing(labels.names)}. Name labels that are numbered from 0 "
                f"with {option('label_names')}, and for one class of two give "
                f"{option('positive_label')}."
            )
        # A column of tags does not show a label that no row has.
        if labels._naming.names_every_label and not pair.choices.has_one_class:
            warn(f"{problem} They are not scored.")
        else:
            warn(f"{problem} They count as false alarms.")
            y = np.pad(labels.y, ((0, 0), (0, len(others))))
            y[(labels.y == UNKNOWN).all(axis=1)] = UNKNOWN
            labels = replace(labels, names=labels.names + others, y=y)
    columns = dict(zip(names, given.y.T, strict=True))
    nothing = np.zeros(len(given.y), given.y.dtype)
    return labels, np.stack([columns.get(name, nothing) for name in labels.names], axis=1)


def _spelled_like(wanted: list[str], found: list[str]) -> list[str]:
    """Undo what `predict` does to an id or a name: it marks formulas, and gives images' paths."""
    spellings = {spreadsheet_text(text): text for text in wanted}
    if found and all(map(is_image_name, found)):
        index = ImageIndex(Path(), found)
        spellings |= {x[0]: id_ for id_ in wanted if len(x := index.matches(id_)) == 1}
    elif all(map(is_image_name, wanted)):
        index = ImageIndex(Path(), wanted)
        spellings |= {id_: x[0] for id_ in found if len(x := index.matches(id_)) == 1}
    exact = set(wanted)
    return [text if composed(text) in exact else spellings.get(text, text) for text in found]
