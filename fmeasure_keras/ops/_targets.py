"""True labels, classes or masks as 0 and 1, with what is known of them, and rows' weights."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras.ops._tasks import holds_class_numbers
from fmeasure_keras.ops._values import (
    as_columns,
    as_float32,
    check_labels,
    nan_unless,
    require,
    same_shape,
)

UNKNOWN_ADVICE = "If -1 or NaN marks an unknown entry, pass it as `ignore_label`."
_ADVICE_ON_LABELS = (
    "Encode labels as multi-hot, and divide masks of 0 and 255 by 255. For classes, pass "
    f"task='classes'. {UNKNOWN_ADVICE}"
)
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


def check_targets(targets: Targets) -> Tensor:
    return check_labels(targets.values, "y_true", _ADVICE_ON_LABELS)


def class_targets(
    y_true: Tensor, shape: Shape, ignore_label: float | None, is_multiclass: bool
) -> tuple[Targets, Tensor]:
    """Read class numbers, or 0 and 1, as targets of an output's shape, `(..., classes)`.

    Also return which rows or positions are valid, `(...)`.
    """
    has_numbers = holds_class_numbers(y_true.shape, shape)
    check_target_shape(y_true.shape, shape)
    if same_shape(y_true.shape, shape[:-1]):
        y_true = y_true[..., None]
    targets = split_unknown(y_true, ignore_label)
    if has_numbers:
        is_class = ops.equal(targets.values, as_float32(range(shape[-1])))
        valid = require(ops.any(is_class, axis=-1), y_true[..., 0], "y_true", numbers_rule(shape))
        return targets._replace(values=targets.where_known(ops.cast(is_class, "float32"))), valid
    valid = check_targets(targets)
    if not is_multiclass:
        return targets, valid

    targets, is_one_hot = one_hot_targets(targets)
    rule = (
        "must hold class numbers, or be one-hot, since the task has exactly one class for each. "
        "For labels, leave out `task` and `ignore_classes`."
    )
    return targets, ops.logical_and(valid, require(is_one_hot, y_true, "y_true", rule))


def one_hot_targets(targets: Targets) -> tuple[Targets, Tensor]:
    """Return targets that are known row by row, and whether each row has one class or is blank."""
    sizes = ops.sum(targets.values, axis=-1, keepdims=True)
    is_one_hot = ops.equal(sizes[..., 0], 1.0)
    if targets.known is None:
        return targets, is_one_hot
    is_blank = ops.logical_and(sizes[..., 0] < 1, ops.min(targets.known, axis=-1) < 1)
    return targets._replace(known=sizes), ops.logical_or(is_one_hot, is_blank)


def check_target_shape(true_shape: Shape, shape: Shape) -> None:
    forms = (shape, shape[:-1], (*shape[:-1], 1))
    if not any(same_shape(true_shape, form) for form in forms):
        raise ValueError(
            "`y_true` must have a 0 or 1 for each entry of the output, or a class number for each "
            "row or position. The output's last axis holds the classes. "
            f"Received: y_true.shape={tuple(true_shape)}, and an output of shape {tuple(shape)}"
        )


def numbers_rule(shape: Shape) -> str:
    return (
        f"must hold class numbers from 0 to {shape[-1] - 1}. If a value such as -1 or 255 marks "
        "an unknown class or void pixels, pass it as `ignore_label`."
    )


def checked_weights(sample_weight: Tensor | None, y_true: Tensor) -> Tensor:
    ones = ops.ones_like(y_true[:, 0])
    if sample_weight is None:
        return ones
    weight = as_float32(sample_weight)
    if len(weight.shape) and not same_shape(as_columns(weight).shape, (y_true.shape[0], 1)):
        raise ValueError(
            "`sample_weight` must have one weight for each row. Received: "
            f"sample_weight.shape={tuple(weight.shape)}, y_true.shape={tuple(y_true.shape)}"
        )
    return usable_weights(ops.reshape(weight, (-1,))) * ones


def usable_weights(weight: Tensor) -> Tensor:
    usable = ops.logical_and(weight >= 0, ops.isfinite(weight))
    require(usable, weight, "sample_weight", "must be finite and not negative.")
    return nan_unless(usable, weight)
