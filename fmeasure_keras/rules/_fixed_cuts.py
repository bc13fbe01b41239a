"""The thresholds on a model's own probabilities that a fitted rule comes to, if it has any."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from keras import ops

from fmeasure_keras.layers import CalibratedDecoder, Calibration, Decoder, ThresholdDecoder
from fmeasure_keras.layers._masks import MaskThresholdDecoder
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.ops.logit_terms import calibrated_marginals
from fmeasure_keras.rules._scan import BELOW_ALL, highest_floats_where

_DIGITS = 4


def thresholds_of(decoder: Decoder, names: Sequence[str]) -> dict[str, float] | None:
    """Return each label's, or None if the rule reads more than that label's own probability."""
    cuts = None
    if isinstance(decoder, ThresholdDecoder | MaskThresholdDecoder):
        cuts = decoder.threshold.numpy()
    elif isinstance(decoder, CalibratedDecoder) and isinstance(decoder.decoder, ThresholdDecoder):
        cuts = _before(decoder.calibration, decoder.threshold.numpy(), len(names))
    if cuts is None:
        return None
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

    at_0, at_1 = (is_off(np.full(num_labels, end, "float32")) for end in (0, 1))
    return np.select([at_1, at_0], [1.0, highest_floats_where(is_off, num_labels)], BELOW_ALL)


def threshold_text(threshold: float) -> str:
    """Give four digits of the distance from 0 or 1, so that 0.99997 does not read as 1."""
    nines = math.floor(-math.log10(1 - threshold)) if 0.9 < threshold < 1 else 0
    return f"{threshold:.{_DIGITS + nines}g}"


def are_all_one(thresholds: Mapping[str, float]) -> bool:
    return len(set(thresholds.values())) == 1


def sentence_on(
    thresholds: Mapping[str, float] | None, objective: Objective, where: str = "in the table"
) -> str:
    if thresholds is None and objective.has_one_class:
        return "The rule has no threshold: it weighs the classes against each other, and picks one."
    if thresholds is None:
        others = "image's other pixels" if objective.has_positions else "row's other scores"
        return f"The rule has no fixed threshold: each decision depends on the {others} too."
    what = "a pixel" if objective.has_positions else "a label"
    if not are_all_one(thresholds):
        return f"It predicts {what} whose probability is above its own threshold, {where}."
    (threshold,) = set(thresholds.values())
    if threshold >= 1:
        return "Its threshold is 1, which no probability passes."
    if threshold < 0:
        return "Its threshold is below 0, so every probability passes it."
    text = threshold_text(threshold)
    return f"It predicts {what} whose probability is above the threshold {text}."
