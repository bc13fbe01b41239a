"""What a decision rule is, and how one is made of a calibration and another rule."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.rules._calibrating import Calibrated
from fmeasure_keras.rules._fitted import CalibratedRule, FittedRule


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


def for_instance_wise(held_out: HeldOut, objective: Objective) -> bool:
    return objective.is_instance_wise
