"""Lining a file of scores up with a file of labels: by id and name, or else by position."""

from pathlib import Path

import numpy as np

from fmeasure_keras._frames import describe_mismatch
from fmeasure_keras._messages import option, warn
from fmeasure_keras.data._labels import Labels
from fmeasure_keras.data._scores import Scores
from fmeasure_keras.data._text import composed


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
            raise ValueError(
                f"{problem}{alone} Leave a column out with {option('ignore_columns')}."
            )
        warn(f"{problem} They count as labels that no row has.")
    position = {name: column for column, name in enumerate(headings)}
    y = np.zeros((len(labels.y), len(headings)), labels.y.dtype)
    y[:, [position[name] for name in labels.names]] = labels.y
    return Labels(labels.ids, headings, y)
