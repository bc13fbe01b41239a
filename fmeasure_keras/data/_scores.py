"""What `fmeasure-keras select` reads: a file of scores, lined up with a file of labels."""

import itertools
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.frames import describe_mismatch, only_count
from fmeasure_keras._utils.matrices import dense
from fmeasure_keras._utils.messages import DataWarning, listing, option, tell, warn
from fmeasure_keras.data._labels import Labels, check_entries
from fmeasure_keras.data._readers import existing, is_table, read_like
from fmeasure_keras.data._text import check_distinct, composed
from fmeasure_keras.data.formats._arrays import open_array
from fmeasure_keras.data.formats._choice import format_of, read_tables
from fmeasure_keras.data.tables._features import Encoder
from fmeasure_keras.data.tables._ids import counts_rows, find_id, ids_of
from fmeasure_keras.data.tables._roles import kind_in, may_hold_data
from fmeasure_keras.data.tables._table import Choices, Column, Table

# Only this many rows are held as text at a time.
_BLOCK_ROWS = 1024


class Scores(NamedTuple):
    """Float32 `(n, k)`, with NaN for a blank cell."""

    path: Path
    values: np.ndarray
    ids: list[str] | None
    headings: list[str]  # An array's are its columns' numbers, from 0.
    has_names: bool  # Whether the headings are more than the columns' numbers
    summary: str
    counts_rows: bool = False  # Whether the ids may only count the rows


def read_scores(
    path: Path,
    label_names: Collection[str],
    *,
    header: bool | None,
    id_column: Column | None,
    ignore_columns: Collection[str],
) -> Scores:
    """Read every column that is named after a label, and every other column of numbers."""
    if format_of(path) == "array":
        num_rows, num_columns = open_array(path).shape
        check_entries(num_rows, num_columns, "scores", path)
        # It has no ids, even if the labels have.
        id_column = None
    blocks = read_tables(path, Choices(header=header, id_column=id_column), _BLOCK_ROWS)
    first = next(blocks)
    has_names = first.has_header and not only_count(first.headings)
    wanted = set(label_names) if has_names else set()
    column_of_ids, columns = _roles(first, wanted, id_column, ignore_columns)
    headings = [first.headings[column] for column in columns]
    encoder = Encoder(first, headings)
    ids: list[str] = []
    parts = []
    for table in itertools.chain([first], blocks):
        ids += ids_of(table, column_of_ids, len(ids) + 1)
        check_entries(len(ids), len(headings), "scores", path)
        parts.append(dense(encoder.encode(table)))
    check_distinct(ids, "ids", path)

    values = np.concatenate(parts)
    ignored = set(first.headings) - {"", *headings}
    notes = ["Ids: none"]
    if column_of_ids is not None:
        ignored.discard(first.headings[column_of_ids])
        notes = [f"Ids: column {first.name_all([column_of_ids])}"]
    notes += [f"Columns ignored: {listing(sorted(ignored), 8) or 'none'}", *first.notes]
    has_names = first.has_header and not only_count(headings)
    given_ids = None if column_of_ids is None else ids
    is_counter = counts_rows(first, column_of_ids, id_column)
    return Scores(path, values, given_ids, headings, has_names, _summary(values, notes), is_counter)


def _roles(
    table: Table, label_names: set[str], id_column: Column | None, ignored: Collection[str]
) -> tuple[int | None, list[int]]:
    """Return the column of ids, and those of scores."""
    columns = [i for i, heading in enumerate(table.headings) if heading not in ignored]
    named = {i for i in columns if composed(table.headings[i]) in label_names}
    kinds = {i: kind_in(table, i) for i in columns if i not in named}
    column_of_ids = find_id(table, kinds, id_column)
    numeric = {i for i, kind in kinds.items() if kind != "text" and may_hold_data(table, i, kind)}
    if not (scores := sorted((named | numeric) - {column_of_ids})):
        raise ValueError(f"{table.path} has no column of scores.")
    return column_of_ids, scores


def _summary(values: np.ndarray, notes: list[str]) -> str:
    return "\n  ".join([f"{len(values):,} rows and {values.shape[1]:,} columns of scores", *notes])


class ScoredLabels(NamedTuple):
    """Arrays with the same rows. Unknown labels are -1."""

    labels: Labels
    scores: np.ndarray
    score_names: list[str]  # What a later table of scores must head its columns with
    weights: np.ndarray | None
    groups: Sequence[str] | None


def read_scored_labels(
    labels_file: StrPath,
    scores_file: StrPath,
    *,
    weight_column: str | None = None,
    group_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    header: bool | None = None,
    id_column: str | None = None,
    verbose: bool = True,
    **label_options: Any,
) -> ScoredLabels:
    """Read both files. `ignore_columns` and `id_column` apply to whichever has those headings."""
    paths = [existing(labels_file), existing(scores_file)]
    if paths[0].samefile(paths[1]):
        raise ValueError(f"{paths[0]} cannot be both the labels and the scores. Give two files.")
    in_labels, in_scores = (_headings(path, header) for path in paths)
    set_aside = [*ignore_columns, *filter(None, (weight_column, group_column))]
    if absent := [name for name in set_aside if name not in (*in_labels, *in_scores)]:
        raise ValueError(f"Neither {paths[0]} nor {paths[1]} has a column {listing(absent)}.")

    def id_column_among(own: list[str], others: list[str]) -> str | None:
        return None if id_column in others and id_column not in own else id_column

    labels = read_like(
        None,
        paths[0],
        header=header,
        id_column=id_column_among(in_labels, in_scores),
        ignore_columns=[name for name in set_aside if name in in_labels],
        group_column=group_column,
        weight_column=weight_column,
        verbose=verbose,
        **label_options,
    )
    scores = read_scores(
        paths[1],
        labels.names,
        header=header,
        id_column=id_column_among(in_scores, in_labels),
        ignore_columns=set_aside,
    )
    tell(f"{paths[1]}: {scores.summary}", verbose)
    others = labels._others
    if label_options.get("has_one_class"):
        labels = _numbers_as_places(labels, scores)
    labels, values = matched(labels, paths[0], scores)

    is_array = format_of(paths[1]) == "array"
    takes_label_names = is_array and len(labels.names) == len(scores.headings)
    score_names = labels.names if takes_label_names else scores.headings
    return ScoredLabels(labels, values, score_names, others.weights, others.groups)


def _numbers_as_places(labels: Labels, scores: Scores) -> Labels:
    """Class numbers from 0 are the places of as many columns that are headed otherwise."""
    are_places = only_count(labels.names) and len(labels.names) == len(scores.headings)
    if not are_places or any(map(str.isdecimal, scores.headings)):
        return labels
    return replace(labels, names=[*map(composed, scores.headings)])


def _headings(path: Path, header: bool | None) -> list[str]:
    # The full reading repeats any doubt.
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return next(read_tables(path, Choices(header), 1)).headings if is_table(path) else []


def matched(labels: Labels, path: Path, scores: Scores) -> tuple[Labels, np.ndarray]:
    """Return the labels in the order of the scores' columns, and the scores in that of their rows.

    Raises:
        ValueError: If only one of the files has some ids or columns. It names both kinds.
    """
    try:
        rows = _match_rows(labels, path, scores)
    except ValueError as error:
        try:
            _match_columns(labels, path, scores)
        except ValueError as second:
            raise ValueError(f"{error}\n{second}") from None
        raise
    return _match_columns(labels, path, scores), scores.values[rows]


def _match_rows(labels: Labels, path: Path, scores: Scores) -> np.ndarray:
    naming = labels._naming
    if scores.ids is None or not naming.has_ids:
        if len(scores.values) != len(labels.y):
            raise ValueError(
                f"{path} has {len(labels.y):,} rows and {scores.path} has {len(scores.values):,}. "
                "Without ids in both, they must have the same rows in the same order. If a header "
                f"was read as a row, pass {option('header')}."
            )
        if scores.ids is not None or naming.has_ids:
            warn("Only one of the files has ids, so rows are matched by position.")
        return np.arange(len(labels.y))

    found, wanted = ([*map(composed, ids)] for ids in (scores.ids, labels.ids))
    if found != wanted and (scores.counts_rows or naming.counts_rows):
        raise ValueError(
            f"The column without a heading in {scores.path if scores.counts_rows else path} may "
            f"only number its rows, and the other file's ids differ. Set {option('id_column')} to "
            "'none' to match the rows by position, or to that column's number to match them by it."
        )
    if problem := describe_mismatch("ids", found, wanted, scores.path, path):
        raise ValueError(problem)
    position = {id_: row for row, id_ in enumerate(found)}
    return np.array([position[id_] for id_ in wanted])


def _match_columns(labels: Labels, path: Path, scores: Scores) -> Labels:
    naming = labels._naming
    headings = [composed(heading) for heading in scores.headings]
    if not naming.has_names:
        return _by_position(labels, path, scores, headings if scores.has_names else labels.names)
    if len(labels.names) == len(headings) == 1:
        return labels
    # Labels that are numbered from 0 name the columns of an array, or of a table that was one.
    are_numbered_alike = headings[0] == "0" and set(labels.names) <= set(headings)
    if scores.has_names or are_numbered_alike:
        return _by_name(labels, path, scores, headings)
    return _by_position(labels, path, scores, labels.names)


def _by_position(labels: Labels, path: Path, scores: Scores, names: list[str]) -> Labels:
    if not labels._naming.has_order:
        raise ValueError(
            f"{scores.path} does not name its columns, and {path} does not give the labels an "
            f"order. List them in the order of the scores, in a file for {option('label_names')}."
        )
    counts = len(labels.names), len(scores.headings)
    is_two_classes = counts == (1, 2) and not scores.has_names
    if counts[0] != counts[1] and not is_two_classes:
        raise ValueError(
            f"{path} has {counts[0]:,} labels and {scores.path} has {counts[1]:,} columns. "
            "Without names in both, they must have the same labels in the same order."
        )
    return Labels(labels.ids, names, labels.y)


def _by_name(labels: Labels, path: Path, scores: Scores, headings: list[str]) -> Labels:
    if problem := describe_mismatch("columns", headings, labels.names, scores.path, path):
        # A column of tags does not show a label that no row has.
        if labels._naming.names_every_label or not set(labels.names) <= set(headings):
            alone = (
                " One label needs only its own class's column." if len(labels.names) == 1 else ""
            )
            advice = f"Leave a column out with {option('ignore_columns')}"
            if all(map(str.isdecimal, labels.names)):
                advice += f", or name labels that are numbered from 0 with {option('label_names')}"
            raise ValueError(f"{problem}{alone} {advice}.")
        warn(f"{problem} They count as labels that no row has.")
    position = {name: column for column, name in enumerate(headings)}
    y = np.zeros((len(labels.y), len(headings)), labels.y.dtype)
    y[:, [position[name] for name in labels.names]] = labels.y
    return Labels(labels.ids, headings, y)
