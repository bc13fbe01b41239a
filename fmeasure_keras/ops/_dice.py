"""The counts behind the Dice of masks, `(batch, *positions, classes)`, and their padding."""

import math
from collections.abc import Sequence

import keras
from keras import ops

from fmeasure_keras._backend import Shape, Tensor, long_sum
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._ignored import Ignored
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.ops._targets import (
    check_target_shape,
    checked_weights,
    class_targets,
    usable_weights,
)
from fmeasure_keras.ops._values import as_float32, nan_unless, same_shape


def by_position(x: Tensor) -> Tensor:
    """Join the axes between the first and the last."""
    num_rows, *lengths, _ = ops.shape(x)
    return ops.reshape(x, (num_rows, math.prod(lengths), x.shape[-1]))


def check_mask_shape(shape: Shape, subject: str) -> int:
    """Return the number of classes."""
    if len(shape) < 3 or not shape[-1] or 0 in shape[1:]:
        raise ValueError(
            f"{subject} takes (batch, *positions, classes), with a known number of classes, "
            "which may be 1. For (batch, labels), use `LFPDecoder`. "
            f"Received: shape={tuple(shape)}"
        )
    return shape[-1]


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


def mask_totals(
    y_true: Tensor,
    labels: Tensor,
    mask: Tensor | None,
    sample_weight: Tensor | None,
    ignore_label: float | None,
    objective: Objective,
    ignored: Ignored,
    names: Sequence[str] | None = None,
) -> Tensor:
    """Return what `objective.score` takes, for float32 masks. It adds up over batches."""
    check_target_shape(y_true.shape, labels.shape)
    y_true = zero_padding(y_true, mask)
    targets, valid = class_targets(y_true, labels.shape, ignore_label, is_multiclass=False)
    position_weights, row_weights = _split_weights(sample_weight, labels)
    position_weights = by_position(zero_padding(targets.where_known(position_weights), mask))
    values, labels = by_position(targets.values), by_position(labels)

    entries = (*Counts.of_entries(values, labels), 1.0)
    *sizes, known_size = (long_sum(x * position_weights, axis=1) for x in entries)
    counts = Counts(*sizes)
    size = counts.true_size + counts.predicted_size if ignored.empty == "both" else counts.true_size
    terms = objective.mask_terms(counts, ignored.are_scored(size, known_size, names))
    valid = ops.all(valid, axis=tuple(range(1, len(valid.shape))))
    # A mask that could not be decoded is NaN all over, and so are sums with a bad weight.
    valid = ops.logical_and(valid, ops.all(ops.isfinite(counts.predicted_size), axis=1))
    weights = nan_unless(valid, checked_weights(row_weights, known_size))
    return long_sum(ops.stack(terms) * weights[:, None], axis=1)


def _split_weights(sample_weight: Tensor | None, labels: Tensor) -> tuple[Tensor, Tensor | None]:
    """Return a weight for each entry, and what is left to weight whole rows."""
    ones = ops.ones_like(labels)
    if sample_weight is None:
        return ones, None
    weight = as_float32(sample_weight)
    num_rows, *positions, _ = labels.shape
    if any(same_shape(weight.shape, x) for x in ((), (num_rows,), (num_rows, 1))):
        return ones, weight
    if same_shape(weight.shape, labels.shape[:-1]):
        weight = weight[..., None]
    if not any(same_shape(weight.shape, x) for x in (labels.shape, (num_rows, *positions, 1))):
        raise ValueError(
            "`sample_weight` must have one weight for each image, or for each position. Received: "
            f"sample_weight.shape={tuple(weight.shape)}, y_pred.shape={tuple(labels.shape)}"
        )
    return ones * usable_weights(weight), None


class _MaskReader(keras.layers.Layer):
    """Keras hands a tensor's mask only to a layer."""

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor | None:
        return mask

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        return None
