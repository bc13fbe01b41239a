"""What a decision rule is, and those for labels, for `select_decoder` and `compare`."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

from fmeasure_keras.layers import (
    CalibratedDecoder,
    Decoder,
    GFMDecoder,
    LFPDecoder,
    ThresholdDecoder,
)
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.ops.outputs import OutputKind
from fmeasure_keras.rules import _thresholds
from fmeasure_keras.rules._calibrating import calibrate, calibrate_in_context
from fmeasure_keras.rules._held_out import HeldOut

# A ridge regression on all labels would take time cubic in their number.
_MOST_STACKED_LABELS = 256


def _always(held_out: HeldOut, objective: Objective) -> bool:
    return True


@dataclass(frozen=True)
class Rule:
    """What `select_decoder` and `compare` need to know of a rule.

    Attributes:
        description: Its name in reports.
        explanation: What it does, for someone who has not read the papers.
        fit: Returns its decoder.
        suits: Whether it is worth trying.
        can_overfit: Whether it must be judged on other rows than those it was fitted on.
    """

    description: str
    explanation: str
    fit: Callable[[HeldOut, Objective], Decoder]
    _: KW_ONLY
    suits: Callable[[HeldOut, Objective], bool] = _always
    can_overfit: bool = True


def calibrated(description: str, rule: Rule, in_context: bool = False) -> Rule:
    """Return the rule that first calibrates the marginals, and then applies `rule` to them."""
    how = calibrate_in_context if in_context else calibrate
    basis = "using the other labels" if in_context else "on corrected probabilities"

    def fit(held_out: HeldOut, objective: Objective) -> Decoder:
        calibration, corrected = held_out.once(how)
        return CalibratedDecoder(calibration, rule.fit(corrected, objective))

    def suits(held_out: HeldOut, objective: Objective) -> bool:
        # With one label, calibration keeps the order of rows, and there is no context.
        return not objective.is_binary and rule.suits(held_out, objective)

    return Rule(description, f"{rule.explanation}, {basis}", fit, suits=suits)


def _for_instance_wise(held_out: HeldOut, objective: Objective) -> bool:
    return objective.is_instance_wise


def _for_macro(held_out: HeldOut, objective: Objective) -> bool:
    return objective.averages_labels


def _for_micro_or_macro(held_out: HeldOut, objective: Objective) -> bool:
    return not objective.is_instance_wise


def _for_a_head(held_out: HeldOut, objective: Objective) -> bool:
    return objective.is_instance_wise and held_out.kind is OutputKind.JOINT


def _half(held_out: HeldOut, objective: Objective) -> Decoder:
    return ThresholdDecoder(0.5)


def _lfp(held_out: HeldOut, objective: Objective) -> Decoder:
    return LFPDecoder(objective.beta, zero_division=objective.zero_division)


def _lfp_with_fewest_labels(held_out: HeldOut, objective: Objective) -> Decoder:
    return LFPDecoder(
        objective.beta, min_labels=held_out.fewest_labels, zero_division=objective.zero_division
    )


def _gfm(held_out: HeldOut, objective: Objective) -> Decoder:
    return GFMDecoder(objective.beta, zero_division=objective.zero_division)


_GLOBAL = Rule("global threshold", "One tuned threshold", _thresholds.global_threshold)
_LFP = Rule(
    "LFP", "Each row's best set of labels", _lfp, suits=_for_instance_wise, can_overfit=False
)
_LIMITED_LFP = replace(_LFP, fit=_lfp_with_fewest_labels)
_EXPECTED = Rule(
    "expected-F cuts",
    "Thresholds from expected F",
    _thresholds.expected_f_thresholds,
    suits=_for_micro_or_macro,
)

# Simpler rules come first, and win ties. The keys are in users' reports, so they never change.
RULES = {
    "half": Rule("threshold 0.5", "Cut each probability at 0.5", _half, can_overfit=False),
    "global": _GLOBAL,
    "global_cal": calibrated("calibrated threshold", _GLOBAL),
    "per_label": Rule(
        "per-label thresholds",
        "A tuned threshold for each label",
        _thresholds.label_thresholds,
        suits=_for_macro,
    ),
    "average": Rule(
        "average threshold",
        "The mean of each row's best threshold",
        _thresholds.average_threshold,
        suits=_for_instance_wise,
    ),
    "stacked": Rule(
        "stacked thresholds",
        "A predicted threshold for each row",
        partial(_thresholds.stacked_threshold, most_labels=_MOST_STACKED_LABELS),
        suits=_for_instance_wise,
    ),
    "lfp": _LFP,
    "lfp_cal": calibrated("calibrated LFP", _LIMITED_LFP),
    "gfm": Rule(
        "GFM",
        "Each row's best set, from a model of its size",
        _gfm,
        suits=_for_a_head,
        can_overfit=False,
    ),
    "expected_cal": calibrated("expected-F thresholds", _EXPECTED),
    "expected_context": calibrated("expected F in context", _EXPECTED, in_context=True),
    "lfp_context": calibrated("LFP in context", _LIMITED_LFP, in_context=True),
}
