"""The F-measure of masks, `(n, *positions, m)`."""

import math

import keras
from keras import ops

from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras.ops._fbeta import check_targets, checked_weights, weighted_totals
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.ops._unknown import Targets, split_unknown
from fmeasure_keras.ops._values import nan_unless, require, same_shape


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
