"""The `score` command, which measures the F of a file of predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.matrices import Matrix
from fmeasure_keras._utils.messages import quoted, tell
from fmeasure_keras.commands._arguments import read_options_for, weights_of
from fmeasure_keras.contest._contest import Contest
from fmeasure_keras.contest._request import Request
from fmeasure_keras.data._doubts import doubt, one_error, typed
from fmeasure_keras.data.outputs._predictions import read_predicted_labels
from fmeasure_keras.data.tables._rows import UNKNOWN, LabelledRows
from fmeasure_keras.held_out._reading import group_numbers
from fmeasure_keras.held_out._rows import Truth
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import ZeroDivision
from fmeasure_keras.ops._task_choice import may_be_classes
from fmeasure_keras.report._assembly import scorecard


def score_files(
    labels: StrPath,
    predictions: StrPath | None = None,
    *,
    predicted_columns: Sequence[str] = (),
    read_options: dict[str, Any],
    task: str = "auto",
    beta: float = 1.0,
    average: str = "auto",
    zero_division: ZeroDivision = "auto",
    unknown_labels: str | None = None,
    skip_unpredicted: bool = False,
    seed: int = 0,
    verbose: bool = True,
) -> str:
    """Return the text that gives the F of a file of predictions."""
    predictions = labels if predictions is None else predictions
    request = Request(
        task=task,
        beta=beta,
        average=average,
        zero_division=zero_division,
        ignore_label=UNKNOWN,
        seed=seed,
    )
    with one_error():
        options = read_options_for(read_options, task, unknown_labels)
        truth, predicted = read_predicted_labels(
            labels, predictions, options, predicted_columns, skip_unpredicted
        )
        weights, groups = weights_of(truth, unknown_labels), truth.groups()
        are_classes = _are_classes(request, truth, predicted)
    source = predicted.table.name_all(predicted.schema.labels)
    tell(f"{labels}: {truth}\n{predictions}: predictions in {source}", verbose)
    if are_classes:
        contest = request.contest("classes", len(truth.names))
        return _scorecard_of_classes(contest, truth.y, predicted.y, weights, groups, truth.names)
    y_true, y_pred = truth.dense_y(), predicted.dense_y() > 0
    contest = request.contest(request.task_for(y_true, y_pred), len(truth.names))
    decided = contest.task.read(y_true, y_pred, False, UNKNOWN, weights, groups, truth.names)
    counts = decided.count(decided.marginals > 0)
    return scorecard(contest, decided, counts, decided.label_names or truth.names)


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


def _scorecard_of_classes(
    contest: Contest,
    y_true: Matrix,
    y_pred: Matrix,
    weights: np.ndarray | None,
    groups: Sequence[str] | None,
    names: Sequence[str],
) -> str:
    """Both are one-hot and stay sparse. A true row that is empty has an unknown class."""
    truth = Truth(
        labels=y_true > 0,
        weights=weights,
        groups=None if groups is None else group_numbers(groups, len(groups)),
    )
    rows = np.flatnonzero(truth.labels.sum(axis=1) * truth.row_weights)
    if not len(rows):
        raise ValueError("No row has both a known class and a weight above 0.")
    truth = replace(truth[rows], labels=truth.labels[rows])
    return scorecard(contest, truth, Counts.of_entries(truth.labels, y_pred[rows] > 0), names)
