"""The text on decisions that no rule of ours made, and that so have no standings."""

from collections.abc import Sequence

from fmeasure_keras.contest._contest import Contest
from fmeasure_keras.contest._resampling import Record, interval_of_score, record_of
from fmeasure_keras.contest._standings import paired_gains
from fmeasure_keras.held_out._rows import Truth
from fmeasure_keras.ops._counts import Counts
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
    contest: Contest, truth: Truth, old: Counts, new: Counts, names: Sequence[str]
) -> str:
    """Say whether the new decisions are better than the old, and for which labels."""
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
    return as_text([table], after.notes, lines)


def _with_interval(contest: Contest, truth: Truth, record: Record) -> str:
    low, high = interval_of_score(record, truth, contest.objective, contest.seed)
    return f"{100 * record.score:.2f}% (95% interval: {100 * low:.2f} to {100 * high:.2f})"
