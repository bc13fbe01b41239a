"""The rules that compete at labels, in `select_decoder` and `compare`."""

from dataclasses import replace
from functools import partial

from fmeasure_keras.held_out._far_logits import marginal_at_half
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.ops.outputs import OutputKind
from fmeasure_keras.rules import _thresholds
from fmeasure_keras.rules._calibrating import calibrate, calibrate_in_context
from fmeasure_keras.rules._fitted import BestSets, Thresholds
from fmeasure_keras.rules._rule import Rule, as_thresholds, calibrated, for_instance_wise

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


def _half(held_out: HeldOut, objective: Objective) -> Thresholds:
    return Thresholds(marginal_at_half(held_out.form))


def _lfp(held_out: HeldOut, objective: Objective) -> BestSets:
    return BestSets(objective)


def _lfp_with_fewest_labels(held_out: HeldOut, objective: Objective) -> BestSets:
    return BestSets(objective, held_out.fewest_labels)


def _gfm(held_out: HeldOut, objective: Objective) -> BestSets:
    return BestSets(objective, uses_joint=True)


_IN_CONTEXT = (
    calibrate_in_context,
    "corrected by how often each label was true, and by the row's other labels",
)
_GLOBAL = Rule(
    "global threshold",
    "Predicts the labels above one threshold, which is tuned for the highest F",
    _thresholds.global_threshold,
)
_LFP = Rule(
    "LFP",
    "Gives each row the set of labels whose F is expected to be highest",
    _lfp,
    suits=for_instance_wise,
    can_overfit=False,
)
_LIMITED_LFP = replace(_LFP, fit=_lfp_with_fewest_labels)
_EXPECTED = Rule(
    "expected-F cuts",
    "Sets the thresholds that would give the highest F if the probabilities were exact",
    _thresholds.expected_f_thresholds,
    suits=_for_micro_or_macro,
)

# Simpler rules come first, and win ties. The keys are in users' reports, so they never change.
LABEL_RULES = {
    "half": Rule(
        "threshold 0.5",
        "Predicts the labels whose probability is above 0.5, as most code does",
        _half,
        can_overfit=False,
    ),
    "global": _GLOBAL,
    "global_cal": calibrated("calibrated threshold", _GLOBAL, calibrate),
    "per_label": Rule(
        "per-label thresholds",
        "Tunes a threshold for each label, for that label's own F",
        _thresholds.label_thresholds,
        suits=_for_macro,
    ),
    "average": Rule(
        "average threshold",
        "Finds the best threshold for each held-out row, and uses their mean",
        _thresholds.average_threshold,
        suits=for_instance_wise,
    ),
    "stacked": Rule(
        "stacked thresholds",
        "Predicts a threshold for each row from that row's probabilities",
        partial(_thresholds.stacked_threshold, most_labels=_MOST_STACKED_LABELS),
        suits=for_instance_wise,
    ),
    "lfp": _LFP,
    "lfp_cal": calibrated("calibrated LFP", _LIMITED_LFP, calibrate),
    "gfm": Rule(
        "GFM",
        "Gives each row its best set, from a model that knows which labels come together",
        _gfm,
        suits=_for_a_head,
        can_overfit=False,
    ),
    "expected": Rule(
        "expected-F threshold",
        "Sets one threshold from smoothed probabilities, which is steadier than tuning it",
        _thresholds.smoothed_threshold,
        suits=_for_one_label,
    ),
    "expected_cal": calibrated("expected-F thresholds", _EXPECTED, calibrate),
    "expected_context": calibrated("expected F in context", _EXPECTED, *_IN_CONTEXT),
    "lfp_context": calibrated("LFP in context", _LIMITED_LFP, *_IN_CONTEXT),
}
THRESHOLD_RULES = {
    key: as_thresholds(LABEL_RULES[key])
    for key in ("half", "global", "global_cal", "per_label", "average", "expected", "expected_cal")
}
