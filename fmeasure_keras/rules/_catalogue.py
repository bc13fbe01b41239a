"""The rules that compete at labels, in `select_decoder` and `compare`."""

from dataclasses import replace
from functools import partial

from fmeasure_keras.layers import (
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
from fmeasure_keras.rules._rule import Rule, calibrated, for_instance_wise

# A ridge regression on all labels would take time cubic in their number.
_MOST_STACKED_LABELS = 256


def _for_macro(held_out: HeldOut, objective: Objective) -> bool:
    return objective.averages_labels


def _for_micro_or_macro(held_out: HeldOut, objective: Objective) -> bool:
    return not objective.is_instance_wise


def _for_one_label(held_out: HeldOut, objective: Objective) -> bool:
    return held_out.num_labels == 1 and not objective.is_instance_wise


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


_IN_CONTEXT = (calibrate_in_context, "using the other labels")
_GLOBAL = Rule("global threshold", "One tuned threshold", _thresholds.global_threshold)
_LFP = Rule(
    "LFP", "Each row's best set of labels", _lfp, suits=for_instance_wise, can_overfit=False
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
    "global_cal": calibrated("calibrated threshold", _GLOBAL, calibrate),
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
        suits=for_instance_wise,
    ),
    "stacked": Rule(
        "stacked thresholds",
        "A predicted threshold for each row",
        partial(_thresholds.stacked_threshold, most_labels=_MOST_STACKED_LABELS),
        suits=for_instance_wise,
    ),
    "lfp": _LFP,
    "lfp_cal": calibrated("calibrated LFP", _LIMITED_LFP, calibrate),
    "gfm": Rule(
        "GFM",
        "Each row's best set, from a model of its size",
        _gfm,
        suits=_for_a_head,
        can_overfit=False,
    ),
    "expected": Rule(
        "expected-F threshold",
        "One threshold, where corrected probabilities expect the highest F",
        _thresholds.smoothed_threshold,
        suits=_for_one_label,
    ),
    "expected_cal": calibrated("expected-F thresholds", _EXPECTED, calibrate),
    "expected_context": calibrated("expected F in context", _EXPECTED, *_IN_CONTEXT),
    "lfp_context": calibrated("LFP in context", _LIMITED_LFP, *_IN_CONTEXT),
}
