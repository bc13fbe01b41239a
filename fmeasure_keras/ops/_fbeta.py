"""The F-measure of predicted labels or masks, whose targets may have unknown entries."""

import math
import numbers
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from fmeasure_keras._backend import Shape, Tensor, long_sum
from fmeasure_keras._utils.arguments import check_beta, check_choice
from fmeasure_keras._utils.frames import matched_to
from fmeasure_keras._utils.messages import warn
from fmeasure_keras.ops._objective import AVERAGES, Counts, Objective, check_zero_division
from fmeasure_keras.ops._values import (
    as_columns,
    as_float32,
    check_labels,
    nan_unless,
    require,
    same_shape,
)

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


def fbeta_score(
    y_true: Tensor,
    y_pred: Tensor,
    *,
    beta: float = 1.0,
    average: str | None = "samples",
    zero_division: float = 1.0,
    sample_weight: Tensor | None = None,
    ignore_label: float | None = None,
) -> Tensor:
    """Return the F-measure of predicted labels, which balances their precision and recall.

    Args:
        y_true: Multi-hot labels of any dtype, `(n, m)`; also `(n,)` if `average="binary"`.
        y_pred: Multi-hot predictions, of the same shape. Two DataFrames are matched by name.
        beta: How many times more recall matters than precision.
        average: `"samples"` is the mean of each row's F; `"micro"` pools all entries; `"macro"` is
            the mean of each label's F, and `"weighted"` weights that mean by each label's
            positives; `"binary"` is the F of the only label; `None` keeps each label's F.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1.
        sample_weight: A weight for each row, `(n,)`.
        ignore_label: The value in `y_true`, such as -1 or NaN, of entries that are unknown. They
            count nowhere, and a mean leaves out a row or label that has no other.

    Returns:
        A float32 scalar, or `(m,)` if `average=None`. In a graph, invalid values give NaN.

    Example:
        >>> score = fk.ops.fbeta_score([[1, 0], [1, 1]], [[1, 0], [0, 1]], average="micro")
        >>> print(f"{score:.2f}")
        0.80

    For true labels y and predicted labels h, F = (1 + β²) |y ∩ h| / (β² |y| + |h|).
    """
    objective = Objective(
        check_beta(beta),
        check_choice("average", average, AVERAGES),
        check_zero_division(zero_division),
    )
    y_true, ignore_label = masked_as_unknown(y_true, check_ignore_label(ignore_label))
    y_pred, sample_weight = matched_to(y_true, y_pred, sample_weight)
    y_true, y_pred = aligned_labels(y_true, y_pred, objective)
    if objective.is_instance_wise and y_true.shape[1] == 1:
        warn("With one label, instance-wise F is only accuracy. For F, pass average='binary'.")
    targets = split_unknown(y_true, ignore_label)
    return objective.score(fbeta_totals(targets, y_pred, sample_weight, objective))


def fbeta_totals(
    targets: Targets, y_pred: Tensor, sample_weight: Tensor | None, objective: Objective
) -> Tensor:
    """Return what `objective.score` takes, for float32 `(n, m)`. It adds up over batches."""
    valid = ops.logical_and(
        check_targets(targets),
        check_labels(y_pred, "y_pred", "Turn probabilities into labels with a decoder first."),
    )
    weights = nan_unless(valid, checked_weights(sample_weight, targets.values))
    counts = Counts.of_entries(targets.values, targets.where_known(y_pred))
    return weighted_totals(ops.stack(objective.row_terms(counts, targets.known)), weights)


def weighted_totals(terms: Tensor, weights: Tensor) -> Tensor:
    return long_sum(terms * weights[:, None], axis=1)


def check_targets(targets: Targets) -> Tensor:
    return check_labels(targets.values, "y_true", f"Encode labels as multi-hot. {UNKNOWN_ADVICE}")


def aligned_labels(y_true: Tensor, y_pred: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
    """Return both as float32 `(n, m)`, if the objective can score them."""
    y_true, y_pred = as_float32(y_true), as_float32(y_pred)
    received = f"Received: y_true.shape={tuple(y_true.shape)}, y_pred.shape={tuple(y_pred.shape)}"
    if objective.is_binary:
        y_true, y_pred = as_columns(y_true), as_columns(y_pred)
    if len(y_true.shape) != 2 or len(y_pred.shape) != 2:
        raise ValueError(
            "`y_true` and `y_pred` must be multi-hot, with shape (rows, labels). For one label "
            f"with shape (rows,), pass average='binary'. {received}"
        )
    if not same_shape(y_true.shape, y_pred.shape):
        raise ValueError(f"`y_true` and `y_pred` must have the same rows and labels. {received}")
    if objective.is_binary and y_pred.shape[1] != 1:
        raise ValueError(
            "average='binary' scores one label. For several, use 'samples', 'micro', 'macro' or "
            f"'weighted'. {received}"
        )
    return y_true, y_pred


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
    weight = ops.reshape(weight, (-1,))
    usable = ops.logical_and(weight >= 0, ops.isfinite(weight))
    require(usable, weight, "sample_weight", "must be finite and not negative.")
    return nan_unless(usable, weight) * ones


def padding_mask(x: Tensor) -> Tensor | None:
    """Return the Keras mask that a tensor carries."""
    return _MaskReader(name="mask", autocast=False)(x)


def zero_padding(x: Tensor, mask: Tensor | None) -> Tensor:
    """Return `x` with 0 wherever a mask over its leading axes is false."""
    if mask is None:
        return x
    if not same_shape(mask.shape, x.shape[: len(mask.shape)]):
        raise ValueError(
            "`mask` must have the shape of the input's leading axes. "
            f"Received: mask.shape={tuple(mask.shape)}, shape={tuple(x.shape)}"
        )
    trailing = tuple(range(len(mask.shape), len(x.shape)))
    return ops.where(ops.expand_dims(ops.cast(mask, "bool"), trailing), x, 0.0)


def holds_class_numbers(true_shape: Shape, shape: Shape) -> bool:
    """Whether targets of this shape give each position one class, instead of a 0 or 1 for each."""
    forms = (shape[:-1], (*shape[:-1], 1))
    return shape[-1] > 1 and any(same_shape(true_shape, form) for form in forms)


def mask_totals(
    y_true: Tensor,
    labels: Tensor,
    mask: Tensor | None,
    sample_weight: Tensor | None,
    ignore_label: float | None,
    objective: Objective,
) -> Tensor:
    """Return what `objective.score` takes, for float32 masks. It adds up over batches."""
    num_classes = labels.shape[-1]
    if objective.is_binary and num_classes > 1:
        raise ValueError(f"average='binary' scores one class, and there are {num_classes}.")
    targets, valid = _targets(y_true, labels.shape, mask, ignore_label)
    known = zero_padding(targets.where_known(ops.ones_like(labels)), mask)

    def by_position(x: Tensor) -> Tensor:
        num_rows, *lengths, _ = ops.shape(labels)
        return ops.reshape(x, (num_rows, math.prod(lengths), num_classes))

    terms = objective.mask_terms(*map(by_position, (targets.values, labels * known, known)))
    weights = checked_weights(sample_weight, terms[0])
    # A mask that could not be decoded is NaN all over.
    is_decoded = ops.logical_not(ops.any(ops.isnan(by_position(labels)[:, 0]), axis=1))
    return weighted_totals(terms, nan_unless(ops.logical_and(valid, is_decoded), weights))


def _targets(
    y_true: Tensor, shape: Shape, mask: Tensor | None, ignore_label: float | None
) -> tuple[Targets, Tensor]:
    """Return 0 or 1 for each position and class, and whether each row's are valid, `(n,)`."""
    has_numbers = holds_class_numbers(y_true.shape, shape)
    if same_shape(y_true.shape, shape[:-1]):
        y_true = y_true[..., None]
    if not has_numbers and not same_shape(y_true.shape, shape):
        raise ValueError(
            "`y_true` must have a 0 or 1 for each entry of `y_pred`, or a class number for each "
            f"position. Received: y_true.shape={tuple(y_true.shape)}, y_pred.shape={tuple(shape)}"
        )
    targets = split_unknown(zero_padding(y_true, mask), ignore_label)
    positions = tuple(range(1, len(shape) - 1))
    if not has_numbers:
        return targets, ops.all(check_targets(targets), axis=positions)

    is_class = ops.equal(targets.values, ops.arange(shape[-1], dtype="float32"))
    rule = (
        f"must hold class numbers from 0 to {shape[-1] - 1}. If a value such as 255 marks void "
        "pixels, pass it as `ignore_label`."
    )
    valid = require(ops.any(is_class, axis=-1), y_true[..., 0], "y_true", rule)
    one_hot = zero_padding(targets.where_known(ops.cast(is_class, "float32")), mask)
    return targets._replace(values=one_hot), ops.all(valid, axis=positions)


class _MaskReader(keras.layers.Layer):
    """Keras hands a tensor's mask only to a layer."""

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor | None:
        return mask

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        return None
