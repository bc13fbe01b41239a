"""A decision rule: a way to get a decoder from held-out rows."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from fmeasure_keras.layers import CalibratedDecoder, Decoder
from fmeasure_keras.ops import Objective
from fmeasure_keras.rules._calibration import Calibrated, calibrate
from fmeasure_keras.rules._held_out import HeldOut


def _always(objective: Objective, held_out: HeldOut) -> bool:
    return True


@dataclass(frozen=True)
class Rule:
    """What `select_decoder` and `compare` need to know of a rule.

    Attributes:
        description: Its name in reports.
        fit: Returns its decoder.
        suits: Whether it is worth trying.
        can_overfit: Whether it must be judged on other rows than those it was fitted on.
    """

    description: str
    fit: Callable[[HeldOut, Objective], Decoder]
    _: KW_ONLY
    suits: Callable[[Objective, HeldOut], bool] = _always
    can_overfit: bool = True


def calibrated(
    description: str, rule: Rule, how: Callable[[HeldOut], Calibrated] = calibrate
) -> Rule:
    """Return the rule that first calibrates the marginals, and then applies `rule` to them."""

    def fit(held_out: HeldOut, objective: Objective) -> Decoder:
        calibration, corrected = held_out.once(how)
        return CalibratedDecoder(calibration, rule.fit(corrected, objective))

    def suits(objective: Objective, held_out: HeldOut) -> bool:
        # With one label, calibration keeps the order of rows, and there is no context.
        return objective.average != "binary" and rule.suits(objective, held_out)

    return Rule(description, fit, suits=suits)
