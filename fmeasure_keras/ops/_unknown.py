"""Targets with unknown entries, which count nowhere."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor

UNKNOWN_ADVICE = "If -1 or NaN marks an unknown entry, pass it as `ignore_label`."
# No user's targets hold this, so a stray -1 or NaN is still refused.
_MASKED = -(2.0**100)


class Targets(NamedTuple):
    """Float32 targets, and which of them are known."""

    values: Tensor  # 0 where unknown
    known: Tensor | None  # 1 or 0. None means that all are.

    def where_known(self, x: Tensor) -> Tensor:
        return x if self.known is None else x * self.known


def check_ignore_label(ignore_label: Any) -> float | None:
    if ignore_label is None:
        return None
    if not isinstance(ignore_label, numbers.Real) or 0 <= float(ignore_label) <= 1:
        raise ValueError(
            "`ignore_label` must be a number outside [0, 1], such as -1 or NaN. "
            f"Received: {ignore_label=}"
        )
    return float(ignore_label)


def split_unknown(y_true: Tensor, ignore_label: float | None) -> Targets:
    if ignore_label is None:
        return Targets(y_true, None)
    is_unknown = ops.isnan(y_true) if math.isnan(ignore_label) else ops.equal(y_true, ignore_label)
    return Targets(ops.where(is_unknown, 0.0, y_true), 1 - ops.cast(is_unknown, "float32"))


def masked_as_unknown(y_true: Tensor, ignore_label: float | None) -> tuple[Tensor, float | None]:
    """Return targets and their `ignore_label`, which now also marks what NumPy had masked."""
    if not isinstance(y_true, np.ma.MaskedArray) or not np.ma.is_masked(y_true):
        return y_true, ignore_label
    marker = _MASKED if ignore_label is None else ignore_label
    return np.ma.filled(y_true.astype("float32"), marker), marker
