"""The thresholds on a model's own probabilities that a fitted rule comes to, if it has any."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from keras import ops

from fmeasure_keras.layers import CalibratedDecoder, Calibration, Decoder, ThresholdDecoder
from fmeasure_keras.layers._masks import MaskThresholdDecoder
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.ops.logit_terms import calibrated_marginals
from fmeasure_keras.rules._scan import cuts_where

_DIGITS = 4
_DIGITS_OF_A_LOGIT = 8
_LARGEST_LOGIT = float(np.finfo("float32").max)


def thresholds_of(decoder: Decoder, names: Sequence[str]) -> dict[str, float] | None:
    """Return each label's, or None if the rule reads more than that label's own probability.

    If the decoder rescales its logits, these are logits, since no probability could state them.
    """
    cuts = None
    if isinstance(decoder, ThresholdDecoder | MaskThresholdDecoder):
        cuts = decoder.threshold.numpy()
    elif isinstance(decoder, CalibratedDecoder) and isinstance(decoder.decoder, ThresholdDecoder):
        cuts = _before(decoder.calibration, decoder.threshold.numpy(), len(names))
    if cuts is None or (decoder._form.is_rescaled and decoder.from_logits == "softmax"):
        return None
    if decoder._form.is_rescaled:
        cuts = decoder._form.logits_at(cuts).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
    return dict(zip(names, np.broadcast_to(cuts, len(names)).tolist(), strict=True))


def _before(calibration: object, cuts: np.ndarray, num_labels: int) -> np.ndarray | None:
    """A calibration that keeps each label's order only moves its threshold."""
    if not isinstance(calibration, Calibration):
        return None
    weights = (calibration.low_slopes, calibration.high_slopes, calibration.intercepts)
    low, high, intercepts = map(ops.convert_to_tensor, weights)
    if ops.any(ops.minimum(low, high) < 0):
        return None

    def is_off(probabilities: np.ndarray) -> np.ndarray:
        corrected = calibrated_marginals(ops.array(probabilities), low, high, intercepts)
        return ops.convert_to_numpy(corrected) <= cuts

    return cuts_where(is_off, num_labels)


def threshold_text(threshold: float) -> str:
    """Give four digits of the distance from 0 or 1, so that 0.99997 does not read as 1."""
    if abs(threshold) > 1:
        return f"{threshold:.{_DIGITS_OF_A_LOGIT}g}"
    nines = math.floor(-math.log10(1 - threshold)) if 0.9 < threshold < 1 else 0
    return f"{threshold:.{_DIGITS + nines}g}"


def are_all_one(thresholds: Mapping[str, float]) -> bool:
    return len(set(thresholds.values())) == 1


def sentence_on(
    thresholds: Mapping[str, float] | None,
    objective: Objective,
    where: str = "in the table",
    are_logits: bool = False,
) -> str:
    if thresholds is None and objective.has_one_class:
        return "The rule has no threshold: it weighs the classes against each other, and picks one."
    if thresholds is None:
        others = "image's other pixels" if objective.has_positions else "row's other scores"
        return f"The rule has no fixed threshold: each decision depends on the {others} too."
    what = "a pixel" if objective.has_positions else "a label"
    what += " whose logit" if are_logits else " whose probability"
    if not are_all_one(thresholds):
        return f"It predicts {what} is above its own threshold, {where}."
    (threshold,) = set(thresholds.values())
    if threshold >= 1 and not are_logits:
        return "Its threshold is 1, which no probability passes."
    if threshold < 0 and not are_logits:
        return "Its threshold is below 0, so every probability passes it."
    return f"It predicts {what} is above the threshold {threshold_text(threshold)}."
