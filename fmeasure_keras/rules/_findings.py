"""From a contest to its report: gains with intervals, each label's scores, and caveats."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fmeasure_keras._frames import numbers_as_names
from fmeasure_keras._messages import listing
from fmeasure_keras.ops import Counts, Objective
from fmeasure_keras.rules._catalogue import BASELINE, ONE_THRESHOLD, RULES
from fmeasure_keras.rules._evidence import Contest, bootstrap, interval_of
from fmeasure_keras.rules._held_out import HeldOut
from fmeasure_keras.rules._report import LabelScore, Report, RuleScore
from fmeasure_keras.rules._truth import Decisions, Truth


def report_on(contest: Contest, held_out: HeldOut, objective: Objective, seed: int) -> Report:
    resampled = bootstrap(held_out, contest.decisions, objective, seed)

    def gain(key: str, rival: str) -> tuple[float, tuple[float, float]]:
        interval = interval_of(resampled[key] - resampled[rival])
        return contest.scores[key] - contest.scores[rival], interval

    rules = {
        key: RuleScore(RULES[key].description, f, *gain(key, BASELINE), *gain(key, ONE_THRESHOLD))
        for key, f in contest.scores.items()
    }
    names = held_out.label_names or numbers_as_names(held_out.num_labels)
    labels = label_scores(held_out, names, contest.decisions[contest.winner], objective)
    return Report(
        selected=contest.winner,
        rules=rules,
        beta=objective.beta,
        average=str(objective.average),
        rows=len(held_out),
        zero_division=objective.zero_division,
        labels=labels,
        notes=(*notes_on(held_out, labels, objective), *_order_note(held_out)),
    )


def notes_on(truth: Truth, labels: dict[str, LabelScore], objective: Objective) -> tuple[str, ...]:
    notes = accuracy_note(truth, objective), _absence_note(labels, objective)
    return tuple(filter(None, notes))


def _order_note(held_out: HeldOut) -> list[str]:
    y = held_out.labels
    is_absent = held_out.where_known(~y)
    present, absent = (held_out.marginals.mean(where=x, dtype="float64") for x in (y, is_absent))
    if present >= absent:
        return []
    return [
        "Present labels have lower scores than absent ones, on average. The scores may be the "
        "other class's, or those of other rows or columns."
    ]


def accuracy_note(truth: Truth, objective: Objective) -> str | None:
    if not objective.is_instance_wise:
        return None
    if truth.num_labels == 1:
        return (
            "With one label, instance-wise F is only accuracy. For F, choose the average 'binary'."
        )
    if np.all(truth.labels.sum(axis=1) == 1):
        return (
            "Every row has exactly one label, so for one predicted label instance-wise F is only "
            "accuracy. For the F of each class, choose the average 'macro'."
        )
    return None


def label_scores(
    truth: Truth, names: Sequence[str], decisions: Decisions, objective: Objective
) -> dict[str, LabelScore]:
    """Score each label that is known in any row."""
    counts = Counts(*truth.totals(decisions, replace(objective, average=None)))

    def share_of_hits(sizes: np.ndarray) -> np.ndarray:
        undefined = np.full_like(sizes, objective.zero_division)
        return np.divide(counts.hits, sizes, out=undefined, where=sizes > 0)

    columns = zip(
        truth.labels.sum(axis=0).tolist(),
        share_of_hits(counts.predicted_size).tolist(),
        share_of_hits(counts.true_size).tolist(),
        objective.fbeta(counts).tolist(),
        strict=True,
    )
    entries = zip(names, columns, truth.known_labels, strict=True)
    return {name: LabelScore(*scores) for name, scores, is_known in entries if is_known}


def _absence_note(labels: dict[str, LabelScore], objective: Objective) -> str | None:
    free = [name for name, label in labels.items() if not label.support and label.fbeta]
    if objective.average != "macro" or not free:
        return None
    overall = np.mean([label.fbeta for label in labels.values()])
    present = np.mean([label.fbeta for label in labels.values() if label.support])
    return (
        f"Labels with no positives score 100 by never being predicted: {listing(free)}. Macro F is "
        f"{100 * overall:.2f}, but {100 * present:.2f} over the labels that have positives. With "
        "zero_division 0, such labels score 0."
    )
