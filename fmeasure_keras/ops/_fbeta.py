"""The F-measure of predicted labels, classes or masks."""

from collections.abc import Iterable

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor, has_values, long_sum
from fmeasure_keras._utils.arguments import check_beta, check_choice
from fmeasure_keras._utils.class_names import class_numbers, has_names, numbered_together
from fmeasure_keras._utils.frames import matched_to, shape_of
from fmeasure_keras._utils.messages import warn
from fmeasure_keras.ops._classes import best_classes
from fmeasure_keras.ops._dice import Ignored, check_mask_shape, mask_totals
from fmeasure_keras.ops._misread_masks import warn_of_misread_masks
from fmeasure_keras.ops._objective import AVERAGES, Counts, Objective, check_zero_division
from fmeasure_keras.ops._targets import (
    Targets,
    check_ignore_label,
    check_targets,
    checked_weights,
    class_targets,
    masked_as_unknown,
    split_unknown,
)
from fmeasure_keras.ops._tasks import (
    check_class_shape,
    check_several_classes,
    check_task,
    task_shown_by,
    warn_if_one_hot,
)
from fmeasure_keras.ops._values import (
    as_columns,
    as_float32,
    can_see,
    check_labels,
    nan_unless,
    require,
    same_shape,
)

_DECODE_FIRST = "Turn probabilities into labels with a decoder first."


class _Unstated(str):
    """A default that can be told from the same text when a user passes it.

    `fbeta_score` was released with a default that is not `"auto"`, and that classes do not share.
    """


def fbeta_score(
    y_true: Tensor,
    y_pred: Tensor,
    *,
    beta: float = 1.0,
    average: str | None = _Unstated("samples"),
    zero_division: float = 1.0,
    sample_weight: Tensor | None = None,
    ignore_label: float | None = None,
    task: str = "auto",
    ignore_classes: Iterable[int] = (),
    ignore_empty: bool = False,
) -> Tensor:
    """Return the F-measure of predictions, which balances their precision and recall.

    Args:
        y_true: Multi-hot labels of any dtype, `(n, m)`; also `(n,)` if `average="binary"`. For
            classes, their numbers or names, `(n,)`. For masks, 0 and 1 in the shape of `y_pred`, or
            each position's class number.
        y_pred: Multi-hot predictions, of the same shape. Two DataFrames are matched by name. For
            classes, their numbers or names, or scores `(n, m)`, of which the highest is taken. For
            masks, 0 and 1, `(n, *positions, classes)`, or for a class map scores in that shape.
        beta: How many times more recall matters than precision.
        average: `"samples"` is the mean of each row's F, or each mask's; `"micro"` pools all
            entries; `"macro"` is the mean of each label's F, and `"weighted"` weights that mean by
            each label's positives; `"binary"` is the F of the only label; `None` keeps each label's
            F. For classes, the default is `"macro"`.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1. A mean over
            classes leaves such a class out, as scikit-learn does.
        sample_weight: A weight for each row, `(n,)`, or for each position of a mask.
        ignore_label: The value in `y_true`, such as -1 or NaN, of entries that are unknown. They
            count nowhere, and a mean leaves out a row or label that has no other.
        task: `"labels"`, `"classes"` for exactly one a row, `"masks"`, or `"class_map"` for one
            class a position. `"auto"` goes by the shapes, and reads one-hot rows as labels.
        ignore_classes: For masks, the numbers of classes to leave out, such as the background.
        ignore_empty: For masks, whether to leave out those whose truth is empty.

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
    zero_division = check_zero_division(zero_division)
    check_choice("average", average, AVERAGES)
    ignored = Ignored.checked(ignore_classes, ignore_empty)
    y_true, ignore_label = masked_as_unknown(y_true, check_ignore_label(ignore_label))
    y_pred, sample_weight = matched_to(y_true, y_pred, sample_weight)
    is_guess = check_task(task) == "auto"
    if is_guess:
        task = _task_of(y_true, y_pred, average)
    ignored.check_task(task)
    if task == "classes" and isinstance(average, _Unstated):
        average = "macro"
    objective = Objective(beta, average, zero_division, task)

    if objective.has_positions:
        y_true, y_pred = as_float32(y_true), as_float32(y_pred)
        if objective.has_one_class:
            _check_not_two_maps(y_true, y_pred)
        labels = _as_masks(y_pred, objective)
        totals = mask_totals(y_true, labels, None, sample_weight, ignore_label, objective, ignored)
    elif objective.has_one_class and shape_of(y_pred)[1:] in ((), (1,)):
        totals = _totals_of_pairs(y_true, y_pred, sample_weight, ignore_label, objective)
    elif objective.has_one_class:
        y_true = as_float32(class_numbers(y_true, y_pred, ignore_label))
        labels = _highest(as_float32(y_pred))
        totals = class_totals(y_true, labels, sample_weight, ignore_label, objective)
    else:
        y_true, y_pred = aligned_labels(y_true, y_pred, objective)
        if is_guess:
            warn_if_one_hot(y_true)
        if objective.is_instance_wise and y_true.shape[1] == 1:
            warn("With one label, instance-wise F is only accuracy. For F, pass average='binary'.")
        totals = fbeta_totals(split_unknown(y_true, ignore_label), y_pred, sample_weight, objective)
    return as_float32(objective.score(totals))


def _task_of(y_true: Tensor, y_pred: Tensor, average: str | None) -> str:
    """Two vectors are classes too, unless they may be one label and the average does not say."""
    are_vectors = len(shape_of(y_true)) == len(shape_of(y_pred)) == 1
    if not are_vectors or has_names(y_true):
        return task_shown_by(y_true, y_pred, average)
    if average != "samples":
        return "labels" if average == "binary" else "classes"
    values = as_float32(y_true)
    has_third = has_values(values) and bool(ops.any(values > 1))
    return "classes" if has_third else "labels"


def _as_masks(y_pred: Tensor, objective: Objective) -> Tensor:
    objective.check_label_count(check_mask_shape(y_pred.shape, "For masks, `fbeta_score`"))
    check_several_classes(objective.task, y_pred.shape)
    warn_of_misread_masks(y_pred.shape, y_pred)
    if objective.has_one_class:
        return _highest(y_pred)
    return nan_unless(check_labels(y_pred, "y_pred", _DECODE_FIRST), y_pred)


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


def _totals_of_pairs(
    y_true: Tensor,
    y_pred: Tensor,
    sample_weight: Tensor | None,
    ignore_label: float | None,
    objective: Objective,
) -> np.ndarray:
    """Count two vectors of classes, which would be far larger as one-hot rows."""
    from scipy import sparse

    if any(ops.is_tensor(x) and not has_values(x) for x in (y_true, y_pred)):
        raise ValueError("In a graph, `y_pred` must have a column for each class.")
    rows, classes, pair = numbered_together(y_true, y_pred, ignore_label)
    objective.check_label_count(len(classes))
    blank = ops.zeros((shape_of(y_true)[0], 1))
    weights = ops.convert_to_numpy(checked_weights(sample_weight, blank)).astype("float64")[rows]
    places = np.arange(len(weights))
    shape = (len(weights), len(classes))
    one_hot = (sparse.csr_array((np.ones(len(x)), (places, x)), shape) for x in pair)
    return np.stack([weights @ x for x in objective.row_terms(Counts.of_entries(*one_hot))])


def class_totals(
    y_true: Tensor,
    labels: Tensor,
    sample_weight: Tensor | None,
    ignore_label: float | None,
    objective: Objective,
) -> Tensor:
    """Return `fbeta_totals` for class numbers or one-hot rows."""
    objective.check_label_count(check_class_shape(labels.shape))
    targets, valid = class_targets(y_true, labels.shape, ignore_label, has_one_class=True)
    if targets.known is not None:
        targets = targets._replace(known=targets.known * ops.ones_like(labels))
    return fbeta_totals(targets, nan_unless(valid, labels), sample_weight, objective)


def fbeta_totals(
    targets: Targets, y_pred: Tensor, sample_weight: Tensor | None, objective: Objective
) -> Tensor:
    """Return what `objective.score` takes, for float32 `(n, m)`. It adds up over batches."""
    valid = ops.logical_and(check_targets(targets), check_labels(y_pred, "y_pred", _DECODE_FIRST))
    weights = nan_unless(valid, checked_weights(sample_weight, targets.values))
    counts = Counts.of_entries(targets.values, targets.where_known(y_pred))
    terms = ops.stack(objective.row_terms(counts, targets.known))
    return long_sum(terms * weights[:, None], axis=1)


def aligned_labels(y_true: Tensor, y_pred: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
    """Return both as float32 `(n, m)`, if the objective can score them."""
    y_true, y_pred = as_float32(y_true), as_float32(y_pred)
    received = f"Received: y_true.shape={tuple(y_true.shape)}, y_pred.shape={tuple(y_pred.shape)}"
    if objective.is_binary:
        y_true, y_pred = as_columns(y_true), as_columns(y_pred)
    if len(y_true.shape) != 2 or len(y_pred.shape) != 2:
        raise ValueError(
            "`y_true` and `y_pred` must be multi-hot, with shape (rows, labels). For one label "
            f"with shape (rows,), pass average='binary', and for classes task='classes'. {received}"
        )
    if not same_shape(y_true.shape, y_pred.shape):
        raise ValueError(f"`y_true` and `y_pred` must have the same rows and labels. {received}")
    if objective.is_binary and y_pred.shape[1] != 1:
        raise ValueError(
            "average='binary' scores one label. For several, use 'samples', 'micro', 'macro' or "
            f"'weighted'. {received}"
        )
    return y_true, y_pred
