"""Putting a report together, from decisions on rows whose truth is known."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import NamedTuple, Self

from fmeasure_keras.contest._standings import Standings
from fmeasure_keras.held_out._rows import Truth
from fmeasure_keras.layers import Decoder
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.report._label_scores import (
    Confusion,
    LabelScore,
    commonest_confusions,
    label_scores,
)
from fmeasure_keras.report._notes import notes_on
from fmeasure_keras.report._report import Report
from fmeasure_keras.report._thresholds import thresholds_of


class Findings(NamedTuple):
    """How some decisions did, label by label. Every report holds this."""

    labels: dict[str, LabelScore]
    confusions: tuple[Confusion, ...]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, truth: Truth, names: Sequence[str], counts: Counts, objective: Objective) -> Self:
        labels = label_scores(truth, names, counts, objective)
        confusions = commonest_confusions(truth, names, counts, objective)
        return cls(labels, confusions, tuple(notes_on(truth, names, labels, objective)))


def report_on(
    standings: Standings,
    findings: Findings,
    num_rows: int,
    decoder: Decoder,
    label_names: Sequence[str],
    notes: Iterable[str],
) -> Report:
    """Report on the selected rule, whose decoder this is, and which decides these labels."""
    thresholds = thresholds_of(decoder, label_names)
    is_rescaled = decoder._form.is_rescaled
    notes = [*findings.notes, *notes]
    if is_rescaled:
        notes.append(
            "These logits are too far from 0 for a sigmoid or softmax to keep their order, so the "
            f"rule first subtracts {decoder.logit_offset:g} from each, and divides it by "
            f"{decoder.logit_scale:g}. The decoder's probabilities are computed from these "
            "rescaled logits."
        )
    elif thresholds and decoder.from_logits:
        notes.append(
            "The thresholds apply to probabilities. Put the model's logits through their sigmoid "
            "or softmax before you compare them."
        )
    return Report(
        **asdict(standings.objective),
        selected=standings.selected,
        rules=standings.rules,
        rows=num_rows,
        labels=findings.labels,
        notes=tuple(dict.fromkeys(notes)),
        confusions=findings.confusions,
        floor=standings.floor,
        thresholds=None if is_rescaled else thresholds,
        logit_thresholds=thresholds if is_rescaled else None,
        beats_guessing=standings.beats_guessing,
        thresholds_only=standings.thresholds_only,
    )
