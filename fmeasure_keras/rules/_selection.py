"""Choosing the best decision rule for a model that is already trained."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from fmeasure_keras._backend import Tensor
from fmeasure_keras._utils.arguments import FromLogits, check_beta, check_choice, check_integer
from fmeasure_keras._utils.frames import numbers_as_names
from fmeasure_keras._utils.messages import stage, warn
from fmeasure_keras.layers import Decoder
from fmeasure_keras.ops._objective import Counts, Objective
from fmeasure_keras.rules._contest import Contest, Entrant, winner_of
from fmeasure_keras.rules._held_out import HeldOut
from fmeasure_keras.rules._report import Report, label_scores, notes_on
from fmeasure_keras.rules._standings import Standings
from fmeasure_keras.rules._tasks import LABELS

# From here on, the wait is long enough to want progress.
_MANY_ENTRIES = 10**6
_FEWEST_ROWS = 4


class Selection(NamedTuple):
    """The best decoder, and the evidence for it."""

    decoder: Decoder
    report: Report


class Outcome(NamedTuple):
    """A selection, with the standings behind its report and its rule's counts out of fold."""

    decoder: Decoder
    report: Report
    standings: Standings
    counts: Counts


def select_decoder(
    y_true: Tensor,
    y_prob: Tensor,
    *,
    beta: float = 1.0,
    average: str = "auto",
    zero_division: float = 1.0,
    from_logits: FromLogits = False,
    ignore_label: float | None = None,
    sample_weight: Tensor | None = None,
    groups: Any = None,
    folds: int = 5,
    seed: int = 0,
    verbose: bool | str = "auto",
) -> Selection:
    """Find the decision rule that gives a trained model its highest F, with no retraining.

    Every rule that suits the objective is cross-validated on these rows, and the best is fitted on
    all of them. The probabilities may come from any framework. GFM and LFP maximise each row's F,
    so they compete only for `average="samples"`.

    Args:
        y_true: The true labels of rows that the model was not trained on, as 0 and 1, `(n, m)`.
            With one label, `(n,)` will do.
        y_prob: The model's output for those rows: each label's probability, in the same shape;
            what scikit-learn's `predict_proba` gives; or the output of a GFM head. Two DataFrames
            are matched by name, and the decoder has the order of this one.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        average: Which F to raise: `"samples"` is the mean of each row's F, `"micro"` pools all
            entries, `"macro"` is the mean of each label's F, and `"binary"` is the F of a single
            label. `"auto"` is `"samples"` for several labels, and `"binary"` for one.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1.
        from_logits: Whether `y_prob` holds logits. The decoder then reads logits too. They go
            through a sigmoid, or with `"softmax"` through a softmax over the labels.
        ignore_label: The value in `y_true`, such as -1 or NaN, of entries that are unknown.
        sample_weight: A weight for each row, `(n,)`.
        groups: An id for each row, `(n,)`, where rows such as one patient's belong together. A
            group stays in one fold, and the bootstrap draws it whole.
        folds: The number of folds that each rule is cross-validated on.
        seed: Seeds the folds and the bootstrap.
        verbose: Whether to show progress on standard error. `"auto"` shows it from a million
            scores on.

    Returns:
        A named tuple `(decoder, report)`. The report prints as a table, and has `selected`,
        `has_gain`, `notes`, `rules`, with each rule's F and its gains over 0.5 and over one
        threshold, and `labels`, with each label's support, precision, recall and F.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> y_prob = rng.random((400, 3))
        >>> y_true = rng.random((400, 3)) < np.sqrt(y_prob)  # The model is too doubtful.
        >>> decoder, report = fk.select_decoder(y_true, y_prob, average="micro")
        >>> report.has_gain
        True
    """
    check_beta(beta)
    check_choice("verbose", verbose, ("auto", True, False))
    task = LABELS
    held_out = task.read(y_true, y_prob, from_logits, ignore_label, sample_weight, groups)
    objective = Objective.to_maximise(held_out.num_labels, beta, average, zero_division)
    outcome = select_rule(Contest(task, objective, folds, seed), held_out, verbose)
    for note in task.notes(held_out, objective):
        warn(note)
    return Selection(outcome.decoder, outcome.report)


def select_rule(contest: Contest, held_out: HeldOut, verbose: bool | str) -> Outcome:
    task, objective, folds, seed = contest
    check_enough_rows(held_out, check_integer("folds", folds, 2))
    check_integer("seed", seed, 0)
    is_shown = held_out.labels.size >= _MANY_ENTRIES if verbose == "auto" else bool(verbose)
    rules = task.suitable_rules(held_out, objective)
    records = contest.run({key: Entrant(rule, held_out) for key, rule in rules.items()}, is_shown)
    winner = winner_of(records)
    counts = records[winner].counts

    with stage("Measuring the gains", is_shown):
        opponents = (task.baseline, task.rival)
        standings = Standings.measure(records, held_out, objective, opponents, winner, seed)
        names = held_out.label_names or numbers_as_names(held_out.num_labels)
        labels = label_scores(held_out, names, counts, objective)
        report = Report(
            **objective.report_fields,
            selected=winner,
            rules=standings.rules,
            rows=len(held_out),
            labels=labels,
            notes=(*notes_on(task, held_out, labels, objective), *_notes_on_order(held_out)),
            task=task.name,
        )
    del records
    with stage(f"Fitting the best: {rules[winner].description}", is_shown):
        decoder = held_out.for_model(rules[winner].fit(held_out, objective))
    return Outcome(decoder, report, standings, counts)


def _notes_on_order(held_out: HeldOut) -> Iterator[str]:
    kinds_of_entry = (held_out.labels, held_out.where_known(~held_out.labels))
    present, absent = (held_out.marginals.mean(where=x, dtype="float64") for x in kinds_of_entry)
    if present < absent:
        yield (
            "Present labels have lower scores than absent ones, on average. The scores may be the "
            "other class's, or those of other rows or columns."
        )


def check_enough_rows(held_out: HeldOut, folds: int) -> None:
    needed = max(folds, _FEWEST_ROWS)
    kinds_of_entry = (held_out.labels, held_out.where_known(~held_out.labels))
    counts = [held_out.any_in_group(entries).any(axis=1).sum() for entries in kinds_of_entry]
    if min(counts) < needed:
        unit = "rows" if held_out.groups is None else "groups"
        raise ValueError(
            f"To compare rules, `y_true` needs {needed} or more {unit} with a 1, and as many "
            f"with a 0. Hold out more {unit}."
        )
