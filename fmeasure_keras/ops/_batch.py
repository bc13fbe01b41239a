"""One batch's precision and recall, which the adaptive loss and its metric must count alike."""

import keras
from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras.ops import _values

# Weighted counts this close, relatively, differ by rounding alone.
_TIE = 1e-6


def align_targets(y_true: Tensor, y_pred: Tensor) -> Tensor:
    """Return `y_true` in the shape of `y_pred`, which may have a last axis of 1 more or fewer."""
    true_shape, shape = tuple(y_true.shape), tuple(y_pred.shape)
    if _values.same_shape((*true_shape, 1), shape):
        y_true = y_true[..., None]
    elif _values.same_shape(true_shape, (*shape, 1)):
        y_true = y_true[..., 0]
    if not shape or not _values.same_shape(y_true.shape, shape):
        raise ValueError(
            "`y_pred` must have one probability or logit for each 0 or 1 in `y_true`. For the "
            "output of a GFM head, use its own loss and `metrics.FBeta`. "
            f"Received: y_true.shape={true_shape}, y_pred.shape={shape}"
        )
    return y_true


def row_weights(y_pred: Tensor, sample_weight: Tensor | None) -> Tensor:
    """Return the weight that Keras gives each row's loss, masks included."""
    return _Ones(name="weights", reduction=None, dtype="float32")(y_pred, y_pred, sample_weight)


def check_batch(y_true: Tensor, y_pred: Tensor, from_logits: bool) -> Tensor:
    """Map `(..., m)` to whether each row is valid, `(...)`."""
    if from_logits:
        usable = _values.require(ops.equal(y_pred, y_pred), y_pred, "y_pred", "must not be NaN.")
        valid = ops.all(usable, axis=-1)
    else:
        valid = _values.check_probabilities(y_pred, "y_pred", "pass from_logits=True")
    return ops.logical_and(_values.check_labels(y_true, "y_true"), valid)


def predicted(y_pred: Tensor, from_logits: bool) -> Tensor:
    return ops.cast(y_pred > (0.0 if from_logits else 0.5), "float32")


def batch_counts(y_true: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted hits, true positives and predicted positives of all entries, `(3,)`."""
    counts = ops.stack([y_true * labels, y_true, labels]) * weights[..., None]
    return ops.sum(ops.reshape(counts, (3, -1)), axis=1)


def precision_and_recall(counts: Tensor) -> tuple[Tensor, Tensor]:
    """Return the two from `batch_counts`. One that is undefined is 0."""
    hits, true_size, predicted_size = ops.unstack(counts)
    # β_opt jumps at p = r, so rounding must not choose the side.
    tied = ops.abs(true_size - predicted_size) <= _TIE * true_size
    predicted_size = ops.where(tied, true_size, predicted_size)
    return ops.divide_no_nan(hits, predicted_size), ops.divide_no_nan(hits, true_size)


class _Ones(keras.losses.Loss):
    """Keras applies masks and aligns weights only inside a loss, so this one costs 1 a row."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return ops.ones(ops.shape(_values.as_columns(y_pred))[:-1], "float32")
