"""A decision rule: a way to get a decoder from held-out rows."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from fmeasure_keras.layers import CalibratedDecoder, Decoder
from fmeasure_keras.ops import Objective
from fmeasure_keras.rules._calibration import calibration_of
from fmeasure_keras.rules._held_out import HeldOut, decide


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

    def cross_validate(
        self, held_out: HeldOut, objective: Objective, fold_of: np.ndarray
    ) -> np.ndarray:
        """Return each row's labels, decided so that fitting gives the rule no advantage."""
        if not self.can_overfit:
            return decide(self.fit(held_out, objective), held_out.outputs)
        decisions = np.empty(held_out.labels.shape, bool)
        for fold in np.unique(fold_of):
            in_fold = fold_of == fold
            decoder = self.fit(held_out[~in_fold], objective)
            decisions[in_fold] = decide(decoder, held_out.outputs[in_fold])
        return decisions


def calibrated(description: str, rule: Rule) -> Rule:
    """Return the rule that first calibrates the marginals, and then applies `rule` to them."""

    def fit(held_out: HeldOut, objective: Objective) -> Decoder:
        calibration = calibration_of(held_out)
        corrected = HeldOut.of(held_out.labels, calibration(held_out.outputs))
        return CalibratedDecoder(calibration, rule.fit(corrected, objective))

    def suits(objective: Objective, held_out: HeldOut) -> bool:
        # With one label, calibration keeps the order of rows, so it cannot help binary F.
        return objective.average != "binary" and rule.suits(objective, held_out)

    return Rule(description, fit, suits=suits)
