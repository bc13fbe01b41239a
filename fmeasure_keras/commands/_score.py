"""The `score` command, which measures the F of a file of predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.matrices import Matrix
from fmeasure_keras._utils.messages import quoted, tell
from fmeasure_keras.commands._arguments import read_options_for, request_for, weights_of
from fmeasure_keras.contest._request import Request
from fmeasure_keras.data._doubts import doubt, one_error, typed
from fmeasure_keras.data.formats._choice import read_table
from fmeasure_keras.data.outputs._predictions import on_the_same_labels, read_predicted_labels
from fmeasure_keras.data.tables._rows import UNKNOWN, LabelledRows
from fmeasure_keras.held_out._reading import group_numbers
from fmeasure_keras.held_out._rows import Truth
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._task_choice import may_be_classes
from fmeasure_keras.report._scorecard import scorecard, scorecard_of_two


def score_files(
    labels: StrPath,
    predictions: StrPath | None = None,
    new_predictions: StrPath | None = None,
    *,
    predicted_columns: Sequence[str] = (),
    read_options: dict[str, Any],
    unknown_labels: str | None = None,
    skip_unpredicted: bool = False,
    verbose: bool = True,
    **flags: Any,
) -> str:
    """Return the text that gives the F of a file of predictions, or that compares two."""
    files = [x for x in (predictions or labels, new_predictions) if x is not None]
    request = request_for(**flags)
    with one_error():
        options = read_options_for(read_options, request.task, unknown_labels)
        table = read_table(labels, options)
        truth, predicted, strays = on_the_same_labels(
            [
                read_predicted_labels(table, x, options, predicted_columns, skip_unpredicted)
                for x in files
            ]
        )
        weights, groups = weights_of(truth, unknown_labels), truth.groups()
        are_classes = [_are_classes(request, truth, x) for x in predicted]
    tell(f"{labels}: {truth}", verbose)
    for file, rows in zip(files, predicted, strict=True):
        tell(f"{file}: predictions in {rows.table.name_all(rows.schema.labels)}", verbose)

    names = truth.names
    if all(are_classes):
        contest = request.contest("classes", len(names), names)
        scored, counts = _count_classes(truth.y, [x.y for x in predicted], weights, groups)
    else:
        y_true, y_preds = truth.dense_y(), [x.dense_y() > 0 for x in predicted]
        tasks = {request.task_for(y_true, y_pred) for y_pred in y_preds}
        contest = request.contest(tasks.pop() if len(tasks) == 1 else "labels", len(names))
        decided = [
            contest.task.read(y_true, x, False, UNKNOWN, weights, groups, names) for x in y_preds
        ]
        scored, counts = decided[0], [x.count(x.marginals > 0) for x in decided]
        names = decided[0].label_names or names
    if len(counts) == 1:
        return scorecard(contest, scored, counts[0], names)
    return scorecard_of_two(contest, scored, counts[0], counts[1], names, strays)


def _are_classes(request: Request, truth: LabelledRows, predicted: LabelledRows) -> bool:
    """Whether each row has one class, true and predicted. Those are never made a dense matrix."""
    if request.task == "classes":
        predicted.check_one_class()
        return True
    may_be = request.task == "auto" and may_be_classes(request.average)
    if not (may_be and len(truth.names) > 1 and truth.has_one_each and predicted.sizes.max() == 1):
        return False
    if request.average == "auto":
        truth.doubt_two_classes()
    if not predicted.has_one_each and request.average == "auto":
        empty = truth.ids[predicted.sizes.argmin()]
        doubt(
            f"{predicted.table.path} has no class for row {quoted(empty)}. "
            f"To count such rows as misses, give {typed('average', 'macro')}."
        )
    return predicted.has_one_each


def _count_classes(
    y_true: Matrix,
    y_preds: Sequence[Matrix],
    weights: np.ndarray | None,
    groups: Sequence[str] | None,
) -> tuple[Truth, list[Counts]]:
    """All are one-hot and stay sparse. A true row that is empty has an unknown class."""
    truth = Truth(
        labels=y_true > 0,
        weights=weights,
        groups=None if groups is None else group_numbers(groups, len(groups)),
    )
    rows = np.flatnonzero(truth.labels.sum(axis=1) * truth.row_weights)
    if not len(rows):
        raise ValueError("No row has both a known class and a weight above 0.")
    truth = replace(truth[rows], labels=truth.labels[rows])
    return truth, [Counts.of_entries(truth.labels, y_pred[rows] > 0) for y_pred in y_preds]
