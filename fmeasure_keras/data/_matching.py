"""Lining a file of scores up with a file of labels: by id and name, or else by position."""

from pathlib import Path

import numpy as np

from fmeasure_keras._frames import describe_mismatch
from fmeasure_keras._messages import option
from fmeasure_keras._progress import tell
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
    if scores.ids is None or not labels._reading.has_ids:
        if len(scores.values) != len(labels.y):
            raise ValueError(
                f"{path} has {len(labels.y):,} rows and {scores.path} has {len(scores.values):,}. "
                "Without ids in both, they must have the same rows in the same order."
            )
        if scores.ids is not None or labels._reading.has_ids:
            tell("Warning: only one of the files has ids, so rows are matched by position.")
        return np.arange(len(labels.y))
    position = {composed(id_): row for row, id_ in enumerate(scores.ids)}
    wanted = dict.fromkeys(map(composed, labels.ids))
    missing = [id_ for id_ in wanted if id_ not in position]
    extra = [id_ for id_ in position if id_ not in wanted]
    if missing or extra:
        raise ValueError(describe_mismatch("ids", missing, extra, scores.path, path))
    return np.array([position[composed(id_)] for id_ in labels.ids])


def _match_columns(labels: Labels, path: Path, scores: Scores) -> Labels:
    headings = [composed(heading) for heading in scores.headings]
    are_both_single = len(labels.names) == len(headings) == 1
    # Labels that are numbered from 0 name the columns of an array, or of a table that was one.
    is_named_alike = (
        set(labels.names) <= set(headings) and labels._reading.has_names and "0" in headings
    )
    if are_both_single and labels._reading.has_names:
        return labels
    if (scores.has_names and labels._reading.has_names) or is_named_alike:
        return _by_name(labels, path, scores, headings)
    if not labels._reading.has_order:
        raise ValueError(
            f"{scores.path} does not name its columns, and {path} does not give the labels an "
            f"order. List them in the order of the scores, in a file for {option('label_names')}."
        )
    is_two_classes = len(labels.names) == 1 and len(headings) == 2 and not scores.has_names
    if len(labels.names) != len(headings) and not is_two_classes:
        raise ValueError(
            f"{path} has {len(labels.names):,} labels and {scores.path} has {len(headings):,} "
            "columns. Without names in both, they must have the same labels in the same order."
        )
    names = headings if scores.has_names else labels.names
    return Labels(labels.ids, names, labels.y)


def _by_name(labels: Labels, path: Path, scores: Scores, headings: list[str]) -> Labels:
    position = {name: column for column, name in enumerate(headings)}
    missing = [name for name in labels.names if name not in position]
    extra = sorted(position.keys() - set(labels.names), key=position.__getitem__)
    # A column of tags does not show a label that no row has.
    if missing or (extra and labels._reading.names_every_label):
        problem = describe_mismatch("columns", missing, extra, scores.path, path)
        raise ValueError(f"{problem} Leave a column out with {option('ignore_columns')}.")
    if extra:
        problem = describe_mismatch("columns", [], extra, scores.path, path)
        tell(f"Warning: {problem} They count as labels that no row has.")
    y = np.zeros((len(labels.y), len(headings)), labels.y.dtype)
    y[:, [position[name] for name in labels.names]] = labels.y
    return Labels(labels.ids, headings, y)
