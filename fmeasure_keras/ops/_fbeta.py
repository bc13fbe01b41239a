"""The F-measure of hard predictions."""

from keras import ops

from fmeasure_keras._arguments import check_beta, check_choice
from fmeasure_keras._backend import Tensor, long_sum
from fmeasure_keras._frames import matched_to
from fmeasure_keras._messages import warn
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import AVERAGES, Objective, check_zero_division
from fmeasure_keras.ops._unknown import (
    UNKNOWN_ADVICE,
    Targets,
    check_ignore_label,
    masked_as_unknown,
    split_unknown,
)
from fmeasure_keras.ops._values import (
    as_columns,
    as_float32,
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
