"""What F adds up over rows, for labels and for classes."""

from keras import ops

from fmeasure_keras._backend import Tensor, long_sum
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.ops._targets import Targets, check_targets, checked_weights, class_targets
from fmeasure_keras.ops._tasks import check_class_shape
from fmeasure_keras.ops._values import as_columns, as_float32, check_labels, nan_unless, same_shape

DECODE_FIRST = "Turn probabilities into labels with a decoder first."


def class_totals(
    y_true: Tensor,
    labels: Tensor,
    sample_weight: Tensor | None,
    ignore_label: float | None,
    objective: Objective,
) -> Tensor:
    """Return `fbeta_totals` for class numbers or one-hot rows."""
    objective.check_label_count(check_class_shape(labels.shape))
    targets, valid = class_targets(y_true, labels.shape, ignore_label, is_multiclass=True)
    return fbeta_totals(targets, nan_unless(valid, labels), sample_weight, objective)


def fbeta_totals(
    targets: Targets, y_pred: Tensor, sample_weight: Tensor | None, objective: Objective
) -> Tensor:
    """Return what `objective.score` takes, for float32 `(n, m)`. It adds up over batches."""
    valid = ops.logical_and(check_targets(targets), check_labels(y_pred, "y_pred", DECODE_FIRST))
    weights = nan_unless(valid, checked_weights(sample_weight, targets.values))
    counts = Counts.of_entries(targets.values, targets.where_known(y_pred))
    # Classes are known row by row.
    known = None if targets.known is None else targets.known * ops.ones_like(targets.values)
    terms = ops.stack(objective.row_terms(counts, known))
    return long_sum(terms * weights[:, None], axis=1)


def aligned_labels(y_true: Tensor, y_pred: Tensor) -> tuple[Tensor, Tensor]:
    """Return both as float32 `(n, m)`, or raise."""
    y_true, y_pred = as_float32(y_true), as_float32(y_pred)
    received = f"Received: y_true.shape={tuple(y_true.shape)}, y_pred.shape={tuple(y_pred.shape)}"
    y_true, y_pred = as_columns(y_true), as_columns(y_pred)
    if len(y_true.shape) != 2 or len(y_pred.shape) != 2:
        raise ValueError(
            "`y_true` and `y_pred` must be multi-hot, with shape (rows, labels). Masks need a last "
            f"axis for the classes, as in `masks[..., None]`. {received}"
        )
    if not same_shape(y_true.shape, y_pred.shape):
        raise ValueError(f"`y_true` and `y_pred` must have the same rows and labels. {received}")
    return y_true, y_pred
