"""The kinds of decision that rules compete at. The contest and the reports know no more of them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fmeasure_keras._utils.matrices import Matrix
from fmeasure_keras.ops._objective import Counts, Objective
from fmeasure_keras.rules._catalogue import RULES, Rule
from fmeasure_keras.rules._held_out import HeldOut, Truth
from fmeasure_keras.rules._reading import read_held_out


class Opponent(NamedTuple):
    """A rule that gains are measured against, and the words that follow "gain over"."""

    key: str
    name: str


@dataclass(frozen=True, kw_only=True)
class Task:
    """How one kind of decision is read, judged and compared.

    Attributes:
        name: Its name in reports, which its decoders give as their `task`.
        read: Checks a user's truth and outputs. It takes the arguments of `read_held_out`.
        count: Maps some rows and a decoder's labels for them to sparse counts, `(n, m)`.
        terms: Maps those counts to what adds up over rows, for `Objective.score`.
        notes: Yields the caveats about its F on these rows.
        rules: Those that compete, by their keys in reports.
        baseline: What users do with no tuning.
        rival: What a careful user does.
    """

    name: str
    read: Callable[..., HeldOut]
    count: Callable[[Truth, np.ndarray], Counts]
    terms: Callable[[Truth, Counts, Objective], list[Matrix]]
    notes: Callable[[Truth, Objective], Iterator[str]]
    rules: Mapping[str, Rule]
    baseline: Opponent
    rival: Opponent

    def suitable_rules(self, held_out: HeldOut, objective: Objective) -> dict[str, Rule]:
        return {key: rule for key, rule in self.rules.items() if rule.suits(held_out, objective)}


def _terms_of_labels(truth: Truth, counts: Counts, objective: Objective) -> list[Matrix]:
    if objective.averages_labels and truth.known is not None:
        # A label that is never known has no F to take the mean of.
        counts = Counts(*(count[:, truth.known_labels] for count in counts))
    return objective.row_terms(counts)


def _notes_on_labels(truth: Truth, objective: Objective) -> Iterator[str]:
    if not objective.is_instance_wise:
        return
    if truth.num_labels == 1:
        yield (
            "With one label, instance-wise F is only accuracy. For F, choose the average 'binary'."
        )
    elif np.all(truth.labels.sum(axis=1) == 1):
        yield (
            "Every row has exactly one label, so for one predicted label instance-wise F is only "
            "accuracy. For the F of each class, choose the average 'macro'."
        )


LABELS = Task(
    name="labels",
    read=read_held_out,
    count=Truth.count,
    terms=_terms_of_labels,
    notes=_notes_on_labels,
    rules=RULES,
    baseline=Opponent("half", "0.5"),
    rival=Opponent("global", "one threshold"),
)
TASKS = {LABELS.name: LABELS}
