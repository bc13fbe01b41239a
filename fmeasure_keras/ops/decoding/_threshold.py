"""Thresholds and calibration."""

from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras.ops._values import nan_unless

# About the smallest 1 - p that float32 can hold.
_MARGIN = 1e-7


def above_threshold(marginals: Tensor, threshold: Tensor) -> Tensor:
    """Return 1 where a marginal is strictly above the threshold, else 0. NaN stays NaN."""
    labels = ops.cast(ops.greater(marginals, threshold), "float32")
    return nan_unless(ops.logical_not(ops.isnan(marginals)), labels)


def calibration_features(marginals: Tensor) -> tuple[Tensor, Tensor]:
    """Return log p and -log(1 - p), whose sum is the logit."""
    p = ops.clip(marginals, _MARGIN, 1 - _MARGIN)
    return ops.log(p), -ops.log(1 - p)
