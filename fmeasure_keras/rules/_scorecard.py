"""The F of decisions that are already made, as text."""

from collections.abc import Sequence

from fmeasure_keras.rules._contest import Contest
from fmeasure_keras.rules._held_out import HeldOut
from fmeasure_keras.rules._label_scores import (
    commonest_confusions,
    confusion_table,
    label_columns,
    label_scores,
    label_table,
    notes_on,
)
from fmeasure_keras.rules._report import as_text, wrapped
from fmeasure_keras.rules._resampling import interval_of_score, record_of


def scorecard(contest: Contest, decided: HeldOut, names: Sequence[str]) -> str:
    """The rows' marginals are the decisions, 0 and 1."""
    task, objective, _, seed = contest
    counts = decided.count(decided.marginals > 0)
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
