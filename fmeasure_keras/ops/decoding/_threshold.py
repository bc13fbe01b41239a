"""Cutting probabilities at a threshold."""

from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras.ops._values import nan_unless


def above_threshold(marginals: Tensor, threshold: Tensor) -> Tensor:
    """Return 1 where a marginal is strictly above the threshold, else 0. NaN stays NaN."""
    labels = ops.cast(ops.greater(marginals, threshold), "float32")
    return nan_unless(ops.logical_not(ops.isnan(marginals)), labels)
