"""Losses on multi-hot targets: those of the GFM heads, and the β-adaptive cross-entropy."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from fmeasure_keras._arguments import check_finite, check_label_count
from fmeasure_keras._backend import Tensor
from fmeasure_keras._serialization import register
from fmeasure_keras.ops import _batch, _heads, _values
from fmeasure_keras.ops._priors import GaussianPrior, UniformPrior, check_prior

__all__ = ["AdaptiveBetaBCE", "GFMMultinomialLoss", "GFMOrdinalLoss"]


class _Float32Loss(keras.losses.Loss):
    """A loss that stays float32 under any dtype policy."""

    def __init__(self, reduction: str | None, name: str | None) -> None:
        super().__init__(name=name, reduction=reduction, dtype="float32")

    def get_config(self) -> dict[str, Any]:
        # From 3.16, Keras' own config has the dtype too, which is no argument here.
        return {"name": self.name, "reduction": self.reduction}


class _GFMLoss(_Float32Loss):
    def __init__(
        self,
        *,
        label_weights: Sequence[float] | None = None,
        reduction: str | None = "sum_over_batch_size",
        name: str | None = None,
    ) -> None:
        super().__init__(reduction, name)
        self.label_weights = None
        if label_weights is not None:
            weights = check_finite("label_weights", label_weights, ranks=(1,))
            if weights.min() < 0:
                raise ValueError(f"`label_weights` must not be negative. Received: {weights}")
            self.label_weights = weights.tolist()

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        y_true = _values.as_columns(_values.as_float32(y_true))
        self._check_shapes(y_true, y_pred)
        valid = ops.logical_and(
            _values.check_labels(y_true, "y_true"), _heads.read_head(y_pred, "y_pred")[1]
        )
        terms = self._terms(y_true, y_pred)
        if self.label_weights is not None:
            terms = terms * np.array([*self.label_weights, 1], "float32")
        return _values.nan_unless(valid, ops.sum(terms, axis=1))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "label_weights": self.label_weights}

    def _terms(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        """Return the loss of each of the head's rows, `(n, m + 1)`."""
        raise NotImplementedError

    def _check_shapes(self, y_true: Tensor, y_pred: Tensor) -> None:
        received = (
            f"Received: y_true.shape={tuple(y_true.shape)}, y_pred.shape={tuple(y_pred.shape)}"
        )
        if not _heads.is_head_shape(y_pred.shape):
            raise ValueError(
                f"`{type(self).__name__}` takes the output of `GFMMultinomial` or `GFMOrdinal`. "
                "End the model with one of them or, for a sigmoid output, use "
                f"`keras.losses.BinaryCrossentropy`. {received}"
            )
        num_labels = y_pred.shape[1] - 1
        if not _values.same_shape(y_true.shape, (y_pred.shape[0], num_labels)):
            raise ValueError(
                f"`y_true` must be multi-hot with shape (batch, {num_labels}), to match the head's "
                f"`num_labels`. {received}"
            )
        if self.label_weights is not None:
            check_label_count("label_weights", len(self.label_weights), "the head", num_labels)


@register
class GFMMultinomialLoss(_GFMLoss):
    """-Σ_i w_i log P(y_i·|y|) - log P(|y|): the cross-entropies of `layers.GFMMultinomial`.

    It takes multi-hot targets of any dtype, `(batch, m)`, and the head's output, and gives one
    value for each row. In a graph, a row with invalid values gives NaN.

    Args:
        label_weights: w, a weight for each label's term. Use it instead of `fit`'s `class_weight`,
            which looks at only one label of each row.
        reduction: As for `keras.losses.Loss`.
        name: As for `keras.losses.Loss`.
    """

    def _terms(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return _heads.cross_entropies(y_true, y_pred)


@register
class GFMOrdinalLoss(_GFMLoss):
    """Σ_i w_i [BCE(y_i) - y_i T(P(|y| | y_i = 1))]: the loss of `layers.GFMOrdinal`.

    T is the truncated logarithm: log z for z > 0, and log 1e-10 where cut points have crossed. One
    more term of the same form, for "y is not empty", trains P(y = 0). Arguments and shapes are
    those of `GFMMultinomialLoss`.
    """

    def _terms(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return _heads.truncated_cross_entropies(y_true, y_pred)


class _WeightedTargets(NamedTuple):
    y_true: Tensor
    weights: Tensor


@register
class AdaptiveBetaBCE(_Float32Loss):
    """Binary cross-entropy with each negative's cost times w if f > 0.5, and over w otherwise.

    w = 1 + β_opt², where β_opt is `ops.optimal_beta` of the batch's precision and recall at 0.5
    (Ramdhani, 2022). Those pool all labels, count each row by its `sample_weight`, and pass no
    gradient. A model trained on this loss does not give calibrated probabilities.

    Targets are 0 or 1, of any dtype: `(batch,)`, `(batch, 1)` or `(batch, ..., m)`. A row's value
    is the mean over the last axis. In a graph, a row with invalid values gives NaN.

    Args:
        prior: As for `ops.optimal_beta`.
        from_logits: Whether the model gives logits instead of probabilities.
        reduction: As for `keras.losses.Loss`.
        name: As for `keras.losses.Loss`.
    """

    def __init__(
        self,
        prior: UniformPrior | GaussianPrior = UniformPrior(),
        from_logits: bool = False,
        *,
        reduction: str | None = "sum_over_batch_size",
        name: str | None = None,
    ) -> None:
        super().__init__(reduction, name)
        self.prior = check_prior(prior)
        self.from_logits = bool(from_logits)

    def __call__(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> Tensor:
        y_pred = _values.as_tensor(y_pred)
        # Keras does not show `call` the weights, so they travel with the targets.
        weights = _batch.row_weights(y_pred, sample_weight)
        targets = _WeightedTargets(_values.as_float32(y_true), weights)
        return super().__call__(targets, y_pred, sample_weight)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        y_true, weights = y_true if isinstance(y_true, _WeightedTargets) else (y_true, ops.ones(()))
        y_true = _batch.align_targets(y_true, y_pred)
        # Before any reshaping, so that Keras can still find the logits behind a sigmoid.
        entropies = ops.binary_crossentropy(y_true, y_pred, self.from_logits)
        y_true, y_pred, entropies = map(_values.as_columns, (y_true, y_pred, entropies))
        valid = _batch.check_batch(y_true, y_pred, self.from_logits)

        labels = _batch.predicted(y_pred, self.from_logits)
        counts = _batch.batch_counts(y_true, labels, weights)
        beta = _batch.statistics(ops.stop_gradient(counts), self.prior)[2]
        w = 1 + beta * beta
        factors = ops.where(y_true > 0, 1.0, ops.where(labels > 0, w, 1 / w))
        return _values.nan_unless(valid, ops.mean(factors * entropies, axis=-1))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **keras.saving.serialize_keras_object(self._options())}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))

    def _options(self) -> dict[str, Any]:
        return {"prior": self.prior, "from_logits": self.from_logits}
