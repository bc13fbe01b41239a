"""The text on decisions that no rule of ours made, and that so have no standings."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fmeasure_keras._utils.matrices import Matrix, as_sparse
from fmeasure_keras._utils.messages import listing
from fmeasure_keras.contest._contest import Contest
from fmeasure_keras.contest._resampling import Record, interval_of_score, record_of
from fmeasure_keras.contest._standings import paired_gains
from fmeasure_keras.contest._tasks import Task
from fmeasure_keras.held_out._rows import Truth
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.report._assembly import Findings
from fmeasure_keras.report._tables import as_text, confusion_table, label_columns, label_table
from fmeasure_keras.report._wording import points, points_with_interval, title_of

_MOST_CHANGES_SHOWN = 10


def scorecard(contest: Contest, truth: Truth, counts: Counts, names: Sequence[str]) -> str:
    task, objective, *_ = contest
    record = record_of(task, truth, counts, objective)
    headline = (
        f"{title_of(objective)}: {_with_interval(contest, truth, record)}, on {len(truth):,} rows"
    )
    labels, confusions, notes = Findings.of(truth, names, counts, objective)
    table = label_table(list(labels), label_columns(labels, objective, decimals=2), objective)
    return as_text([table, confusion_table(confusions)], notes, [headline])


def scorecard_of_two(
    contest: Contest,
    truth: Truth,
    old: Counts,
    new: Counts,
    names: Sequence[str],
    strays: Sequence[str],
) -> str:
    """Say whether the new decisions are better than the old, and for which labels.

    `strays` are the names that no true row has, and that only one of the two predicts.
    """
    if has_strays := bool(strays) and contest.objective.averages_labels:
        terms = partial(_terms_without_absent, contest.task, np.isin(names, strays))
        contest = contest._replace(task=replace(contest.task, terms=terms))
    task, objective, *_ = contest
    records = {
        key: record_of(task, truth, counts, objective)
        for key, counts in (("old", old), ("new", new))
    }
    gain = paired_gains(contest, records, truth, "old", claimed="new")["new"]
    verdict = "The difference may be noise."
    if gain.is_clear or gain.is_clear_loss:
        verdict = f"The new predictions are clearly {'better' if gain.is_clear else 'worse'}."
    lines = [
        f"{title_of(objective)} on {len(truth):,} rows",
        *(f"{key.capitalize()}: {_with_interval(contest, truth, x)}" for key, x in records.items()),
        f"New minus old: {points_with_interval(gain)}. {verdict}",
    ]

    before, after = (Findings.of(truth, names, x, objective) for x in (old, new))
    shared = [name for name in after.labels if name in before.labels]
    changes = {name: after.labels[name].fbeta - before.labels[name].fbeta for name in shared}
    moved = sorted(filter(changes.get, changes), key=lambda name: -abs(changes[name]))
    moved = moved[:_MOST_CHANGES_SHOWN]
    columns = {
        "support": {name: f"{after.labels[name].support:,}" for name in moved},
        "old F": {name: f"{100 * before.labels[name].fbeta:.2f}" for name in moved},
        "new F": {name: f"{100 * after.labels[name].fbeta:.2f}" for name in moved},
        "change": {name: points(changes[name]) for name in moved},
    }
    table = ["What changed most", *label_table(moved, columns, objective)] if moved else []
    note = (
        f"No row has {listing(strays)}, which only one file predicts. Each such name adds a 0 to "
        "that file's mean."
    )
    return as_text([table], [*after.notes, *[note] * has_strays], lines)


def _terms_without_absent(
    task: Task, is_stray: np.ndarray, truth: Truth, counts: Counts, objective: Objective
) -> list[Matrix]:
    """Add the term that says which labels count. A stray counts only where it is predicted."""
    is_unseen = (counts.true_size.sum(axis=0) == 0) & ~is_stray
    in_every_row = as_sparse(np.ones((len(truth), 1), bool)) @ as_sparse(is_unseen[None])
    counted = counts.true_size + counts.predicted_size + in_every_row
    of_counted, *_ = task.terms(truth, Counts(counted, counted, counted), objective)
    return [*task.terms(truth, counts, objective), of_counted]


def _with_interval(contest: Contest, truth: Truth, record: Record) -> str:
    low, high = interval_of_score(record, truth, contest.objective, contest.seed)
    return f"{100 * record.score:.2f}% (95% interval: {100 * low:.2f} to {100 * high:.2f})"
