"""The kinds of decision that rules compete at. The contest and the reports know no more of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fmeasure_keras._utils.matrices import Matrix, as_sparse
from fmeasure_keras._utils.once import once
from fmeasure_keras.held_out._masks import HeldOutMasks
from fmeasure_keras.held_out._reading import read_classes, read_held_out
from fmeasure_keras.held_out._reading_masks import read_masks
from fmeasure_keras.held_out._rows import HeldOut, Truth
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.rules._class_rules import CLASS_RULES, suits_argmax
from fmeasure_keras.rules._floor_cuts import floor_thresholds
from fmeasure_keras.rules._floors import Floor
from fmeasure_keras.rules._label_rules import LABEL_RULES, THRESHOLD_RULES
from fmeasure_keras.rules._mask_rules import CLASS_MAP_RULES, MASK_RULES, MASK_THRESHOLD_RULES
from fmeasure_keras.rules._rule import Rule, capped

FLOOR_RULE = "floor"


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
        terms: Maps rows' sparse counts, `(n, m)`, to what adds up over rows, for `Objective.score`.
        rules: Those that compete, by their keys in reports.
        threshold_rules: Those that compete where the result must be plain thresholds.
        baseline: What users do with no tuning.
        rival: What a careful user does.
        favourites: Returns the keys of the rules that are usually best, the best first.
        floor: What must be kept, by the rule `FLOOR_RULE`, which then wins whatever its F.
    """

    name: str
    read: Callable[..., HeldOut]
    terms: Callable[[Truth, Counts, Objective], list[Matrix]]
    rules: Mapping[str, Rule]
    threshold_rules: Mapping[str, Rule]
    baseline: Opponent
    rival: Opponent
    favourites: Callable[[HeldOut, Objective], list[str]]
    floor: Floor | None = None
    thresholds_only: bool = False

    @property
    def opponents(self) -> tuple[Opponent, Opponent]:
        return self.baseline, self.rival

    def with_floor(self, floor: Floor) -> Self:
        rule = Rule(
            f"{floor.measure} floor",
            f"Takes the threshold with the most {floor.other} that safely keeps the floor",
            partial(floor_thresholds, floor=floor),
            # Its tests allow for the fitting, and on four fifths of the rows it would be stricter.
            can_overfit=False,
        )
        opponents = {x.key: self.rules[x.key] for x in self.opponents}
        return replace(self, rules=opponents | {FLOOR_RULE: rule}, floor=floor)

    def with_thresholds_only(self) -> Self:
        return replace(self, rules=self.threshold_rules, thresholds_only=True)

    def suitable_rules(self, held_out: HeldOut, objective: Objective) -> dict[str, Rule]:
        rules = {key: rule for key, rule in self.rules.items() if rule.suits(held_out, objective)}
        return {key: capped(x) for key, x in rules.items()} if objective.max_labels else rules


def _terms_of_labels(truth: Truth, counts: Counts, objective: Objective) -> list[Matrix]:
    if objective.averages_labels and truth.known is not None:
        # A label that is never known has no F to take the mean of.
        counts = Counts(*(count[:, truth.known_labels] for count in counts))
    return objective.row_terms(counts)


def _terms_of_classes(truth: Truth, counts: Counts, objective: Objective) -> list[Matrix]:
    """Average every rule over the same classes: those that are true, or that argmax predicts.

    Otherwise a rule would gain by never predicting a class that these rows happen to lack.
    """
    is_true = counts.true_size.sum(axis=0) > 0
    may_differ = objective.averages_labels and not objective.ignore_classes
    if is_true.all() or not (may_differ and isinstance(truth, HeldOut)):
        return objective.row_terms(counts)
    hits, true_size, predicted_size = (count.multiply(is_true).tocsr() for count in counts)
    # A class without hits scores 0 wherever it is predicted, so argmax's rows do for every rule.
    return [hits, true_size, predicted_size + _likeliest(truth).multiply(~is_true)]


@once
def _likeliest(held_out: HeldOut) -> Matrix:
    return as_sparse(held_out.marginals.argmax(axis=1)[:, None] == np.arange(held_out.num_labels))


def _terms_of_masks(truth: Truth, counts: Counts, objective: Objective) -> list[Matrix]:
    dense = Counts(*(count.toarray() for count in counts))
    if objective.as_iou and isinstance(truth, HeldOutMasks) and truth.likeliest is not None:
        # As for rows, every rule is averaged over the classes that are true or that argmax draws.
        is_true = truth.labels.any(axis=0)
        sizes = np.where(is_true, dense.predicted_size, truth.likeliest[:, 1])
        dense = dense._replace(predicted_size=sizes)
    return objective.mask_terms(dense, truth.where_known(np.ones_like(dense.hits)))


def _suits_calibration(truth: HeldOut) -> bool:
    """The favourites are calibrated, which pays with rough probabilities of independent rows."""
    return not (truth.form.is_rescaled or truth.has_runs)


def _favourites_for_labels(truth: HeldOut, objective: Objective) -> list[str]:
    if not _suits_calibration(truth):
        return []
    if truth.num_labels == 1:
        return ["expected"]
    return ["lfp_context", "expected_context", "expected_cal"]


def _favourites_for_classes(truth: HeldOut, objective: Objective) -> list[str]:
    if suits_argmax(truth, objective):
        return ["argmax"]
    return ["expected_context", "expected_cal"] if _suits_calibration(truth) else []


LABELS = Task(
    name="labels",
    read=read_held_out,
    terms=_terms_of_labels,
    rules=LABEL_RULES,
    threshold_rules=THRESHOLD_RULES,
    baseline=Opponent("half", "0.5"),
    rival=Opponent("global", "one threshold"),
    favourites=_favourites_for_labels,
)
CLASSES = Task(
    name="classes",
    read=read_classes,
    terms=_terms_of_classes,
    rules=CLASS_RULES,
    # These serve one sigmoid's two classes, between which any rule is a threshold.
    threshold_rules=CLASS_RULES,
    baseline=Opponent("argmax", "argmax"),
    rival=Opponent("bias", "tuned biases"),
    favourites=_favourites_for_classes,
)
MASKS = replace(
    LABELS,
    name="masks",
    read=partial(read_masks, task="masks"),
    terms=_terms_of_masks,
    rules=MASK_RULES,
    threshold_rules=MASK_THRESHOLD_RULES,
    favourites=lambda truth, objective: [],
)
CLASS_MAP = replace(
    MASKS,
    name="class_map",
    read=partial(read_masks, task="class_map"),
    rules=CLASS_MAP_RULES,
    threshold_rules={},
    favourites=lambda truth, objective: ["expected_context"] if objective.averages_labels else [],
    baseline=CLASSES.baseline,
    rival=Opponent("per_class", "tuned thresholds"),
)
TASKS = {task.name: task for task in (LABELS, CLASSES, MASKS, CLASS_MAP)}
