"""One batch's precision and recall, which the adaptive loss and its metric must count alike."""

from typing import NamedTuple

import keras
from keras import ops

from fmeasure_keras._backend import Tensor, fused, long_sum, sum_over_replicas
from fmeasure_keras.ops import _values
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._unknown import UNKNOWN_ADVICE, Targets
from fmeasure_keras.ops.adaptive._knee import knee_height
from fmeasure_keras.ops.adaptive._priors import GaussianPrior, UniformPrior

STATISTICS = ("precision", "recall", "fbeta", "beta_opt")

# Weighted counts this close, relatively, differ by rounding alone.
_TIE = 1e-6


def align_targets(y_true: Tensor, y_pred: Tensor) -> Tensor:
    """Return `y_true` in the shape of `y_pred`, which may have a last axis of 1 more or fewer."""
    true_shape = tuple(y_true.shape)
    shape = tuple(y_pred.shape)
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


def check_batch(targets: Targets, y_pred: Tensor, from_logits: bool) -> Tensor:
    """Map `(..., m)` to whether each row is valid, `(...)`."""
    if from_logits:
        usable = _values.require(ops.equal(y_pred, y_pred), y_pred, "y_pred", "must not be NaN.")
        valid = ops.all(usable, axis=-1)
    else:
        valid = _values.check_probabilities(y_pred, "y_pred", "pass from_logits=True")
    has_targets = _values.check_soft_labels(targets.values, "y_true", UNKNOWN_ADVICE)
    return ops.logical_and(has_targets, valid)


def labels_at_half(y_pred: Tensor, from_logits: bool) -> Tensor:
    return ops.cast(y_pred > (0.0 if from_logits else 0.5), "float32")


def batch_counts(targets: Targets, labels: Tensor, weights: Tensor) -> Counts:
    """Return the weighted counts of the whole batch, over all the devices that share it."""
    counts = Counts.of_entries(targets.values, targets.where_known(labels))
    entries = ops.stack(list(counts)) * weights[..., None]
    totals = long_sum(ops.reshape(entries, (len(Counts._fields), -1)), axis=1)
    return Counts(*ops.unstack(ops.stop_gradient(sum_over_replicas(totals))))


class Balance(NamedTuple):
    """A batch's precision and recall, which are 0 where undefined, and the β_opt that they give."""

    precision: Tensor
    recall: Tensor
    beta_opt: Tensor


@fused
def balance_of(counts: Counts, prior: UniformPrior | GaussianPrior) -> Balance:
    hits, true_size, predicted_size = counts
    # β_opt jumps at p = r, so rounding must not choose the side.
    tied = ops.abs(true_size - predicted_size) <= _TIE * true_size
    precision = ops.divide_no_nan(hits, ops.where(tied, true_size, predicted_size))
    recall = ops.divide_no_nan(hits, true_size)
    return Balance(precision, recall, knee_height(precision, recall, prior=prior))


class _Ones(keras.losses.Loss):
    """Keras applies masks and aligns weights only inside a loss, so this one costs 1 a row."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return ops.ones(ops.shape(_values.as_columns(y_pred))[:-1], "float32")
