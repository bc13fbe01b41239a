"""The F-measure of hard predictions."""

import math
import warnings

from keras import ops

from fmeasure_keras._arguments import check_beta, check_choice
from fmeasure_keras._backend import Tensor, long_sum
from fmeasure_keras.ops._values import (
    as_columns,
    as_float32,
    check_labels,
    nan_unless,
    require,
    same_shape,
)

AVERAGES = ("samples", "micro", "macro", "weighted", "binary", None)


def size_weights(beta: float | Tensor) -> tuple[Tensor, Tensor]:
    """Return β² / (1 + β²) and 1 / (1 + β²), without overflow at any β."""
    if ops.is_tensor(beta):
        return 1 / (1 + 1 / (beta * beta)), 1 / (1 + beta * beta)
    norm = math.hypot(1, beta)
    return (beta / norm) ** 2, (1 / norm) ** 2


def fbeta_ratio(hits: Tensor, true_size: Tensor, predicted_size: Tensor, beta: Tensor) -> Tensor:
    """Return (1 + β²) hits / (β² true_size + predicted_size), for tensors or NumPy arrays."""
    true_weight, predicted_weight = size_weights(beta)
    return hits / (true_weight * true_size + predicted_weight * predicted_size)


def fbeta_score(
    y_true: Tensor,
    y_pred: Tensor,
    *,
    beta: float = 1.0,
    average: str | None = "samples",
    zero_division: float = 1.0,
    sample_weight: Tensor | None = None,
) -> Tensor:
    """F = (1 + β²) |y ∩ h| / (β² |y| + |h|), for true labels y and predicted labels h.

    Args:
        y_true: Multi-hot labels of any dtype, `(n, m)`; also `(n,)` if `average="binary"`.
        y_pred: Multi-hot predictions, of the same shape.
        beta: How many times more recall matters than precision.
        average: `"samples"` is the mean of each row's F; `"micro"` pools all entries; `"macro"` is
            the mean of each label's F, and `"weighted"` weights that mean by each label's
            positives; `"binary"` is the F of the only label; `None` keeps each label's F.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1.
        sample_weight: A weight for each row, `(n,)`.

    Returns:
        A float32 scalar, or `(m,)` if `average=None`. In a graph, invalid values give NaN.
    """
    beta, zero_division = check_beta(beta), check_zero_division(zero_division)
    check_choice("average", average, AVERAGES)
    y_true = as_float32(y_true)
    totals = fbeta_totals(y_true, y_pred, sample_weight, beta, average, zero_division)
    if average == "samples" and y_true.shape[1] == 1:
        warnings.warn(
            "With one label, instance-wise F is only accuracy. For F, pass average='binary'.",
            stacklevel=2,
        )
    return fbeta_from_totals(totals, beta, average, zero_division)


def resolve_auto(average: str | None, num_labels: int) -> str | None:
    if average == "auto":
        return "binary" if num_labels == 1 else "samples"
    return average


def objective(average: str, num_labels: int) -> str:
    """Return the kind of F that a fitted rule is to maximise."""
    check_choice("average", average, ("auto", "samples", "micro", "macro", "binary"))
    if average == "binary" and num_labels > 1:
        raise ValueError(
            f"average='binary' is for one label, and there are {num_labels}. Use 'samples', "
            "'micro' or 'macro'."
        )
    return str(resolve_auto(average, num_labels))


def title_of(average: str, beta: float) -> str:
    return f"{'Instance-wise' if average == 'samples' else average.capitalize()} F{beta:g}"


def check_zero_division(zero_division: float) -> float:
    return float(check_choice("zero_division", zero_division, (0, 1)))


def fbeta_totals(
    y_true: Tensor,
    y_pred: Tensor,
    sample_weight: Tensor | None,
    beta: float,
    average: str | None,
    zero_division: float,
) -> Tensor:
    """Return statistics that add up over batches.

    For `"samples"` they are the sums of F and of weight, `(2,)`. Otherwise they are each label's
    hits, true positives and predicted positives, `(3, m)`.
    """
    y_true, y_pred = _aligned(as_float32(y_true), as_float32(y_pred), average)
    valid = ops.logical_and(
        check_labels(y_true, "y_true"),
        check_labels(y_pred, "y_pred", "Turn probabilities into labels with a decoder first."),
    )
    weight = nan_unless(valid, _row_weights(sample_weight, y_true))
    counts = ops.stack([y_true * y_pred, y_true, y_pred])
    if average == "samples":
        scores = _fbeta(long_sum(counts, axis=2), beta, zero_division)
        return long_sum(ops.stack([scores * weight, weight]), axis=1)
    return long_sum(counts * weight[:, None], axis=1)


def fbeta_from_totals(
    totals: Tensor, beta: float, average: str | None, zero_division: float
) -> Tensor:
    if average == "samples":
        return ops.divide_no_nan(totals[0], totals[1])
    if average in ("micro", "binary"):
        return _fbeta(ops.sum(totals, axis=1), beta, zero_division)
    scores = _fbeta(totals, beta, zero_division)
    if average is None:
        return scores
    if average == "macro":
        return ops.mean(scores)
    # With no positives at all there is nothing to weight by, and labels count equally.
    support = ops.where(ops.sum(totals[1]) > 0, totals[1], 1.0)
    return ops.sum(scores * support) / ops.sum(support)


def _fbeta(counts: Tensor, beta: float, zero_division: float) -> Tensor:
    hits, true_size, predicted_size = counts[0], counts[1], counts[2]
    # Dividing one rounded sum by another could leave a perfect score just short of 1.
    perfect = ops.logical_and(ops.equal(hits, true_size), ops.equal(hits, predicted_size))
    score = ops.where(perfect, 1.0, fbeta_ratio(hits, true_size, predicted_size, beta))
    without_hits = ops.where(perfect, zero_division, ops.zeros_like(hits))
    return ops.where(ops.equal(hits, 0.0), without_hits, score)


def _aligned(y_true: Tensor, y_pred: Tensor, average: str | None) -> tuple[Tensor, Tensor]:
    received = f"Received: y_true.shape={tuple(y_true.shape)}, y_pred.shape={tuple(y_pred.shape)}"
    if average == "binary":
        y_true, y_pred = as_columns(y_true), as_columns(y_pred)
    if len(y_true.shape) != 2 or len(y_pred.shape) != 2:
        raise ValueError(
            "`y_true` and `y_pred` must be multi-hot, with shape (rows, labels). For one label "
            f"with shape (rows,), pass average='binary'. {received}"
        )
    if not same_shape(y_true.shape, y_pred.shape):
        raise ValueError(f"`y_true` and `y_pred` must have the same rows and labels. {received}")
    if average == "binary" and y_pred.shape[1] != 1:
        raise ValueError(
            "average='binary' scores one label. For several, use 'samples', 'micro', 'macro' or "
            f"'weighted'. {received}"
        )
    return y_true, y_pred


def _row_weights(sample_weight: Tensor | None, y_true: Tensor) -> Tensor:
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
