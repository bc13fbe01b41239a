"""`fbeta_score`, which lines a user's truth and predictions up, and scores them."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor, has_values
from fmeasure_keras._utils.arguments import check_beta, check_choice
from fmeasure_keras._utils.class_names import class_numbers, numbered_together
from fmeasure_keras._utils.frames import absent_first, headings_of, matched_to, shape_of
from fmeasure_keras.ops._class_choice import best_classes
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._dice import check_mask_shape, mask_totals
from fmeasure_keras.ops._ignored import Ignored, IgnoreEmpty
from fmeasure_keras.ops._misread_masks import check_mask_axes
from fmeasure_keras.ops._objective import AVERAGES, Objective, ZeroDivision, check_zero_division
from fmeasure_keras.ops._targets import (
    check_ignore_label,
    checked_weights,
    masked_as_unknown,
    split_unknown,
)
from fmeasure_keras.ops._task_choice import (
    second_class_if_binary,
    settle_task_of_decisions,
)
from fmeasure_keras.ops._tasks import (
    SEGMENTATION_TASKS,
    check_several_classes,
    check_task,
    is_one_column,
)
from fmeasure_keras.ops._totals import DECODE_FIRST, aligned_labels, class_totals, fbeta_totals
from fmeasure_keras.ops._values import (
    as_columns,
    as_float32,
    can_see,
    check_labels,
    nan_unless,
    require,
    same_shape,
)


def fbeta_score(
    y_true: Tensor,
    y_pred: Tensor,
    *,
    beta: float = 1.0,
    average: str | None = "auto",
    zero_division: ZeroDivision = "auto",
    sample_weight: Tensor | None = None,
    ignore_label: float | None = None,
    task: str = "auto",
    ignore_classes: Iterable[int | str] = (),
    ignore_empty: IgnoreEmpty = False,
    as_iou: bool = False,
) -> Tensor:
    """Return the F-measure of predictions, which balances their precision and recall.

    Args:
        y_true: Multi-hot labels of any dtype, `(n, m)`, or `(n,)` for one label. For
            classes, their numbers or names, `(n,)`. For masks, 0 and 1 in the shape of `y_pred`, or
            each position's class number.
        y_pred: Multi-hot predictions, of the same shape. Two DataFrames are matched by name. For
            classes, their numbers or names, or scores `(n, m)`, of which the highest is taken. For
            masks, 0 and 1, `(n, *positions, classes)`, or for a class map scores in that shape.
        beta: How many times more recall matters than precision.
        average: `"samples"` is the mean of each row's F, or each mask's; `"micro"` pools all
            entries; `"macro"` is the mean of each label's F, and `"weighted"` weights that mean by
            each label's positives; `"binary"` is the F of the only label; `None` keeps each label's
            F. `"auto"` is `"binary"` for one label, `"macro"` for classes, and otherwise
            `"samples"`. For one column of 0 and 1, the others score both classes.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1. `"auto"` is 1 for
            the mean of each row's or mask's F, and 0 for every other average. A mean over classes
            leaves such a class out, as scikit-learn does.
        sample_weight: A weight for each row, `(n,)`, or for each position of a mask.
        ignore_label: The value in `y_true`, such as -1 or NaN, of entries that are unknown. They
            count nowhere, and a mean leaves out a row or label that has no other. In `y_pred`, it
            is no answer, and so predicts nothing.
        task: `"labels"`, `"classes"` for exactly one a row, `"masks"`, or `"class_map"` for one
            class a position. `"auto"` goes by the shapes, and reads one-hot truth beside one-hot
            predictions or a softmax as classes.
        ignore_classes: The classes to leave out of F, by number or name, such as "no relation" or
            the background. The others are then what scikit-learn calls `labels`.
        ignore_empty: For masks, whether to leave out those whose truth is empty. `"both"` leaves
            out only those whose prediction is empty too.
        as_iou: Whether to give intersection over union, the Jaccard index, in place of F1. For a
            class map, average="macro" then gives the mean IoU of Cityscapes and VOC.

    Returns:
        A float32 scalar, or `(m,)` if `average=None`. In a graph, invalid values give NaN.

    Example:
        >>> score = fk.ops.fbeta_score([[1, 0], [1, 1]], [[1, 0], [0, 1]], average="micro")
        >>> print(f"{score:.2f}")
        0.80
        >>> print(f"{fk.ops.fbeta_score([0, 1, 2, 2], [0, 2, 2, 2]):.2f}")
        0.60

    For true labels y and predicted labels h, F = (1 + β²) |y ∩ h| / (β² |y| + |h|).
    """
    beta = check_beta(beta)
    check_zero_division(zero_division)
    check_choice("average", average, AVERAGES)
    ignored = Ignored.checked(ignore_classes, ignore_empty)
    y_true, ignore_label = masked_as_unknown(y_true, check_ignore_label(ignore_label))
    y_pred, sample_weight = matched_to(y_true, y_pred, sample_weight)
    if check_task(task) == "auto":
        y_true = second_class_if_binary(y_true, y_pred, average)
        task = ignored.implied_task(settle_task_of_decisions(y_true, y_pred, average, ignore_label))
    ignored.check_task(task)
    is_one_label = is_one_column(shape_of(y_true)) and task == "labels"
    if is_one_label and shape_of(y_pred)[1:] == (2,):
        y_pred = _highest(as_float32(absent_first(y_pred)))[:, 1:]
    shape = shape_of(y_pred)
    width = (shape[-1] or 0) if len(shape) > 1 else 1
    objective = Objective.settled(width, beta, average, zero_division, task, as_iou)

    if task in SEGMENTATION_TASKS:
        y_true, y_pred = as_float32(y_true), as_float32(y_pred)
        if objective.is_multiclass:
            _check_not_two_maps(y_true, y_pred)
        labels = _as_masks(y_true, y_pred, objective)
        totals = mask_totals(y_true, labels, None, sample_weight, ignore_label, objective, ignored)
    elif task == "classes" and is_one_column(shape):
        return _score_of_pairs(y_true, y_pred, sample_weight, ignore_label, objective, ignored)
    elif task == "classes":
        objective = replace(objective, ignore_classes=ignored.columns(width, headings_of(y_pred)))
        y_true = as_float32(class_numbers(y_true, y_pred, ignore_label))
        labels = _highest(as_float32(y_pred))
        totals = class_totals(y_true, labels, sample_weight, ignore_label, objective)
    else:
        y_true, y_pred = aligned_labels(y_true, y_pred)
        y_pred = split_unknown(y_pred, ignore_label).values
        totals = fbeta_totals(split_unknown(y_true, ignore_label), y_pred, sample_weight, objective)
    return as_float32(objective.score(totals))


def _as_masks(y_true: Tensor, y_pred: Tensor, objective: Objective) -> Tensor:
    check_mask_shape(y_pred.shape, "For masks, `fbeta_score`")
    check_several_classes(objective.task, y_pred.shape)
    check_mask_axes(y_pred.shape, y_pred, y_true.shape)
    if objective.is_multiclass:
        return _highest(y_pred)
    return nan_unless(check_labels(y_pred, "y_pred", DECODE_FIRST), y_pred)


def _check_not_two_maps(y_true: Tensor, y_pred: Tensor) -> None:
    """A map of class numbers does not say how many classes there are, and each one counts."""
    if not (can_see(y_true) and same_shape(y_true.shape, y_pred.shape)):
        return
    if ops.any(ops.sum(ops.cast(ops.equal(y_true, 1.0), "int32"), axis=-1) > 1):
        raise ValueError(
            "`y_true` has the shape of `y_pred`, and is not one-hot. For a class map, `y_pred` "
            "needs a last axis of classes, as a decoder's `labels` has. For class numbers, pass "
            "`np.eye(classes)[y_pred]`."
        )


def _highest(scores: Tensor) -> Tensor:
    """Return the best class as one-hot. What holds only 0 and 1 is decided already, and stays."""
    is_number = require(ops.logical_not(ops.isnan(scores)), scores, "y_pred", "must have no NaN.")
    labels = best_classes(scores, ops.all(is_number, axis=-1))["labels"]
    is_flag = ops.logical_or(ops.equal(scores, 0.0), ops.equal(scores, 1.0))
    return ops.where(ops.all(is_flag, axis=-1, keepdims=True), scores, labels)


def _score_of_pairs(
    y_true: Tensor,
    y_pred: Tensor,
    sample_weight: Tensor | None,
    ignore_label: float | None,
    objective: Objective,
    ignored: Ignored,
) -> Tensor:
    """Score two vectors of classes, which would be far larger as one-hot rows."""
    from scipy import sparse

    if any(ops.is_tensor(x) and not has_values(x) for x in (y_true, y_pred)):
        # A graph cannot count the classes, so it can take only 0 and 1.
        decided = as_columns(as_float32(y_pred))
        labels = ops.concatenate([1 - decided, decided], axis=1)
        objective = replace(objective, ignore_classes=ignored.columns(2))
        totals = class_totals(as_float32(y_true), labels, sample_weight, ignore_label, objective)
        return objective.score(totals)
    rows, classes, pair = numbered_together(y_true, y_pred, ignore_label)
    objective.check_label_count(len(classes))
    objective = replace(objective, ignore_classes=ignored.among(classes.tolist()))
    blank = ops.zeros((shape_of(y_true)[0], 1))
    weights = ops.convert_to_numpy(checked_weights(sample_weight, blank)).astype("float64")[rows]
    shape = (len(weights), len(classes))
    answered = ((np.flatnonzero(x >= 0), x[x >= 0]) for x in pair)
    one_hot = (sparse.csr_array((np.ones(len(x[0])), x), shape) for x in answered)
    terms = objective.row_terms(Counts.of_entries(*one_hot))
    return as_float32(objective.score(np.stack([weights @ x for x in terms])))
