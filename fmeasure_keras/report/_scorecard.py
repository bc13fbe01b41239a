"""The F of decisions that are already made, as text."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fmeasure_keras._utils.matrices import Matrix
from fmeasure_keras.contest._contest import Contest
from fmeasure_keras.contest._resampling import interval_of_score, record_of
from fmeasure_keras.held_out._reading import group_numbers
from fmeasure_keras.held_out._rows import Truth
from fmeasure_keras.ops._objective import Counts
from fmeasure_keras.report._label_scores import (
    commonest_confusions,
    confusion_table,
    label_columns,
    label_scores,
    label_table,
    notes_on,
)
from fmeasure_keras.report._report import as_text, wrapped


def scorecard_of_classes(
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


def scorecard(contest: Contest, decided: Truth, counts: Counts, names: Sequence[str]) -> str:
    task, objective, _, seed = contest
    record = record_of(task, decided, counts, objective)
    low, high = (100 * end for end in interval_of_score(record, decided, objective, seed))
    headline = (
        f"{objective.title}: {100 * record.score:.2f}% (95% interval: {low:.2f} to {high:.2f}), "
        f"on {len(decided):,} rows"
    )
    scored = (decided, names, counts, objective)
    labels = label_scores(*scored)
    table = label_table(list(labels), label_columns(labels, objective, decimals=2), objective)
    notes = (f"Note: {note}" for note in notes_on(task, decided, names, labels, objective))
    return as_text(
        table, confusion_table(commonest_confusions(*scored)), wrapped([*notes, headline])
    )
