"""The thresholds on a model's own probabilities that a fitted rule comes to, if it has any."""

from collections.abc import Sequence

import numpy as np

from fmeasure_keras.layers import CalibratedDecoder, Calibration, Decoder, ThresholdDecoder
from fmeasure_keras.layers._masks import MaskThresholdDecoder
from fmeasure_keras.rules._scan import cuts_before

_LARGEST_LOGIT = float(np.finfo("float32").max)


def thresholds_of(decoder: Decoder, names: Sequence[str]) -> dict[str, float] | None:
    """Return each label's, or None if the rule reads more than that label's own probability.

    If the decoder rescales its logits, these are logits, since no probability could state them.
    """
    if getattr(decoder, "max_labels", None):
        return None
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
    if min(calibration.low_slopes.numpy().min(), calibration.high_slopes.numpy().min()) < 0:
        return None
    return cuts_before(calibration._correct, cuts, num_labels)
