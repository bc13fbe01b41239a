"""What a decision rule is, and how one is made of a calibration and another rule."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.rules._calibrating import Calibrated
from fmeasure_keras.rules._fitted import CalibratedRule, FittedRule, Thresholds
from fmeasure_keras.rules._scan import cuts_before


def _always(held_out: HeldOut, objective: Objective) -> bool:
    return True


@dataclass(frozen=True)
class Rule:
    """What `select_decoder` and `compare` need to know of a rule.

    Attributes:
        description: Its name in reports.
        explanation: What it does, for someone who has not read the papers.
        fit: Fits it to rows as its task reads them.
        suits: Whether it is worth trying.
        can_overfit: Whether it must be judged on other rows than those it was fitted on.
    """

    description: str
    explanation: str
    fit: Callable[[Any, Objective], FittedRule]
    _: KW_ONLY
    suits: Callable[[Any, Objective], bool] = _always
    can_overfit: bool = True


def calibrated(
    description: str,
    rule: Rule,
    how: Callable[[HeldOut], Calibrated],
    basis: str = "corrected by how often each was true",
) -> Rule:
    """Return the rule that first calibrates the marginals, and then applies `rule` to them."""

    def fit(held_out: HeldOut, objective: Objective) -> FittedRule:
        calibration, corrected = how(held_out)
        return CalibratedRule(calibration, rule.fit(corrected, objective))

    def suits(held_out: HeldOut, objective: Objective) -> bool:
        # With one label, calibration keeps the order of rows, and there is no context.
        return not objective.is_binary and rule.suits(held_out, objective)

    return Rule(
        description, f"{rule.explanation}. The probabilities are first {basis}", fit, suits=suits
    )


def as_thresholds(rule: Rule) -> Rule:
    """Return the rule whose calibration, if it has one, is folded into its thresholds."""

    def fit(held_out: HeldOut, objective: Objective) -> FittedRule:
        fitted: Any = rule.fit(held_out, objective)
        if not isinstance(fitted, CalibratedRule):
            return fitted
        assert isinstance(fitted.rule, Thresholds)
        return Thresholds(
            cuts_before(fitted.calibration.correct, fitted.rule.cuts, held_out.num_labels)
        )

    return replace(rule, fit=fit)


def capped(rule: Rule) -> Rule:
    """Return the rule that gives a row no more labels than the objective allows."""

    def with_cap(fitted: Any, max_labels: int | None) -> FittedRule:
        if isinstance(fitted, CalibratedRule):
            return replace(fitted, rule=with_cap(fitted.rule, max_labels))
        return replace(fitted, max_labels=max_labels)

    def fit(held_out: HeldOut, objective: Objective) -> FittedRule:
        return with_cap(rule.fit(held_out, objective), objective.max_labels)

    return replace(rule, fit=fit)


def for_instance_wise(held_out: HeldOut, objective: Objective) -> bool:
    return objective.is_instance_wise
