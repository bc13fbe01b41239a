"""Losses on multi-hot targets: those of the GFM heads, and the β-adaptive cross-entropy."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import keras
from keras import ops

from fmeasure_keras._backend import Tensor, sum_over_replicas
from fmeasure_keras._utils.arguments import check_finite, check_label_count, check_sigmoid_logits
from fmeasure_keras._utils.frames import check_unmasked
from fmeasure_keras._utils.serialization import register
from fmeasure_keras.ops._targets import check_ignore_label, split_unknown
from fmeasure_keras.ops._values import (
    as_columns,
    as_float32,
    as_tensor,
    check_labels,
    nan_unless,
    same_shape,
)
from fmeasure_keras.ops.adaptive import (
    GaussianPrior,
    UniformPrior,
    align_targets,
    balance_of,
    batch_counts,
    check_batch,
    check_prior,
    labels_at_half,
    row_weights,
)
from fmeasure_keras.ops.heads import NO_UNKNOWN_ADVICE, cross_entropies, truncated_cross_entropies
from fmeasure_keras.ops.outputs import OutputKind, output_kind, read_head

__all__ = ["AdaptiveBetaBCE", "GFMMultinomialLoss", "GFMOrdinalLoss"]


class _Float32Loss(keras.losses.Loss):
    """A loss that stays float32 under any dtype policy."""

    def __init__(self, reduction: str | None, name: str | None) -> None:
        super().__init__(name=name, reduction=reduction, dtype="float32")

    def __call__(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> Tensor:
        # Keras would drop a mask unseen.
        for x in (y_true, y_pred, sample_weight):
            check_unmasked(x)
        return super().__call__(y_true, y_pred, sample_weight)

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
        y_true = as_columns(as_float32(y_true))
        self._check_shapes(y_true, y_pred)
        has_labels = check_labels(y_true, "y_true", NO_UNKNOWN_ADVICE)
        _, has_distributions = read_head(y_pred, "y_pred")
        valid = ops.logical_and(has_labels, has_distributions)
        terms = self._terms(y_true, y_pred)
        if self.label_weights is not None:
            terms = terms * as_float32([*self.label_weights, 1])
        return nan_unless(valid, ops.sum(terms, axis=1))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "label_weights": self.label_weights}

    def _terms(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        """Return the loss of each of the head's rows, `(n, m + 1)`."""
        raise NotImplementedError

    def _check_shapes(self, y_true: Tensor, y_pred: Tensor) -> None:
        received = (
            f"Received: y_true.shape={tuple(y_true.shape)}, y_pred.shape={tuple(y_pred.shape)}"
        )
        if output_kind(y_pred.shape) is not OutputKind.JOINT:
            raise ValueError(
                f"`{type(self).__name__}` takes the output of `GFMMultinomial` or `GFMOrdinal`. "
                "End the model with one of them or, for a sigmoid output, use "
                f"`keras.losses.BinaryCrossentropy`. {received}"
            )
        num_labels = y_pred.shape[1] - 1
        if not same_shape(y_true.shape, (y_pred.shape[0], num_labels)):
            raise ValueError(
                f"`y_true` must be multi-hot with shape (batch, {num_labels}), to match the head's "
                f"`num_labels`. {received}"
            )
        if self.label_weights is not None:
            check_label_count("label_weights", len(self.label_weights), "the head", num_labels)


@register
class GFMMultinomialLoss(_GFMLoss):
    """The loss for a model that ends in `layers.GFMMultinomial`.

    It rewards the layer for knowing whether each label is present and, if so, the number of labels
    in the row. Targets are ordinary vectors of 0 and 1, `(batch, m)`, of any dtype. Every label
    must be known, since the head learns how many a row has. In a graph, other targets give NaN,
    and `metrics.FBeta` raises an error for them as the epoch ends.

    Args:
        label_weights: A weight for each label's part of the loss. Use it instead of `fit`'s
            `class_weight`, which looks at only one label of each row.
        reduction: How the rows' losses become one number, such as `"sum_over_batch_size"` or
            `"sum"`. `None` keeps one for each row.
        name: The name of the loss.

    Example:
        >>> model = keras.Sequential([keras.Input((8,)), fk.layers.GFMMultinomial(3, 2)])
        >>> model.compile("adam", fk.losses.GFMMultinomialLoss())
        >>> x, y = np.ones((2, 8)), np.array([[1, 0, 1], [0, 0, 0]])
        >>> first, last = model.fit(x, y, epochs=2, verbose=0).history["loss"]
        >>> last < first
        True

    The formula is -Σ_i w_i log P(y_i·|y|) - log P(|y|) (Decubber et al., 2018).
    """

    def _terms(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return cross_entropies(y_true, y_pred)


@register
class GFMOrdinalLoss(_GFMLoss):
    """The loss for a model that ends in `layers.GFMOrdinal`.

    It rewards the layer for knowing whether each label is present and, if so, the number of labels
    in the row. Targets are ordinary vectors of 0 and 1, `(batch, m)`, of any dtype. Every label
    must be known, since the head learns how many a row has. In a graph, other targets give NaN,
    and `metrics.FBeta` raises an error for them as the epoch ends.

    Args:
        label_weights: A weight for each label's part of the loss. Use it instead of `fit`'s
            `class_weight`, which looks at only one label of each row.
        reduction: How the rows' losses become one number, such as `"sum_over_batch_size"` or
            `"sum"`. `None` keeps one for each row.
        name: The name of the loss.

    Example:
        >>> model = keras.Sequential([keras.Input((8,)), fk.layers.GFMOrdinal(3, 2)])
        >>> model.compile("adam", fk.losses.GFMOrdinalLoss())
        >>> x, y = np.ones((2, 8)), np.array([[1, 0, 1], [0, 0, 0]])
        >>> first, last = model.fit(x, y, epochs=2, verbose=0).history["loss"]
        >>> last < first
        True

    The formula is Σ_i w_i [BCE(y_i) - y_i T(P(|y| | y_i = 1))] (Decubber et al., 2018). T is log z
    for z > 0, and log 1e-10 where cut points have crossed. One more term of that form, for "y is
    not empty", trains P(y = 0).
    """

    def _terms(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return truncated_cross_entropies(y_true, y_pred)


class _WeightedTargets(NamedTuple):
    y_true: Tensor
    weights: Tensor
    shares: Tensor  # How much each row counts in the divisor of a mean


@register
class AdaptiveBetaBCE(_Float32Loss):
    """Binary cross-entropy that adapts to each batch's precision and recall, for rare positives.

    Use it in place of `BinaryCrossentropy`. A negative that the model calls positive costs more,
    and any other negative costs less. A model trained on it does not give calibrated probabilities.

    Targets have any dtype, and are `(batch,)`, `(batch, 1)` or `(batch, ..., m)`. A soft target y,
    as from mixup, is y of a positive and 1 - y of a negative. A row's value is the mean over the
    last axis. In a graph, a row with invalid values gives NaN.

    Args:
        prior: The assumed spread of β: `ops.UniformPrior()` or `ops.GaussianPrior(rate, variance)`.
        from_logits: Whether the model gives logits instead of probabilities.
        ignore_label: The target, such as -1 or NaN, of entries that are unknown. They count
            nowhere, so a reduction that averages gives the mean over the known entries.
        reduction: How the rows' losses become one number, such as `"sum_over_batch_size"` or
            `"sum"`. `None` keeps one for each row.
        name: The name of the loss.

    Example:
        >>> loss = fk.losses.AdaptiveBetaBCE(reduction=None)
        >>> print(np.round(loss(np.array([1, 1, 0]), np.array([0.9, 0.4, 0.4])), 2))
        [0.11 0.92 0.32]

    A negative's cost is multiplied by w above 0.5, and divided by it otherwise. w = 1 + β_opt²,
    where β_opt is `ops.optimal_beta` of the batch's precision and recall at 0.5 (Ramdhani, 2022).
    Those pool all labels, count each row by its `sample_weight`, and pass no gradient.
    """

    def __init__(
        self,
        prior: UniformPrior | GaussianPrior = UniformPrior(),
        from_logits: bool = False,
        *,
        ignore_label: float | None = None,
        reduction: str | None = "sum_over_batch_size",
        name: str | None = None,
    ) -> None:
        super().__init__(reduction, name)
        self.prior = check_prior(prior)
        self.from_logits = check_sigmoid_logits(from_logits)
        self.ignore_label = check_ignore_label(ignore_label)

    def __call__(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> Tensor:
        y_pred = as_tensor(y_pred)
        # Keras does not show `call` the weights, so they travel with the targets.
        weights = row_weights(y_pred, sample_weight)
        divides_by_weights = self.reduction == "mean_with_sample_weight"
        shares = weights if divides_by_weights else row_weights(y_pred, None)
        targets = _WeightedTargets(as_float32(y_true), weights, shares)
        return super().__call__(targets, y_pred, sample_weight)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        if not isinstance(y_true, _WeightedTargets):
            ones = row_weights(y_pred, None)
            y_true = _WeightedTargets(y_true, ones, ones)
        y_true, weights, shares = y_true
        targets = split_unknown(as_columns(align_targets(y_true, y_pred)), self.ignore_label)
        valid = check_batch(targets, as_columns(y_pred), self.from_logits)

        labels = labels_at_half(as_columns(y_pred), self.from_logits)
        counts = batch_counts(targets, labels, weights)
        beta_opt = balance_of(counts, self.prior).beta_opt
        penalty = 1 + beta_opt * beta_opt
        negative_factors = ops.where(labels > 0, penalty, 1 / penalty)

        # Weighting an entry's negative part is the same as one cross-entropy to a moved target.
        factors = targets.values + (1 - targets.values) * negative_factors
        moved = align_targets(targets.values / factors, y_pred)
        # `y_pred` keeps its shape, so that Keras can still find the logits behind a sigmoid.
        entropies = as_columns(ops.binary_crossentropy(moved, y_pred, self.from_logits))
        costs = targets.where_known(factors * entropies)
        return nan_unless(valid, self._row_means(costs, targets.known, shares))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **keras.saving.serialize_keras_object(self._options())}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))

    def _options(self) -> dict[str, Any]:
        return {
            "prior": self.prior,
            "from_logits": self.from_logits,
            "ignore_label": self.ignore_label,
        }

    def _row_means(self, costs: Tensor, known: Tensor | None, shares: Tensor) -> Tensor:
        if known is None:
            return ops.mean(costs, axis=-1)
        sizes = ops.sum(known, axis=-1)
        if self.reduction not in (None, "none", "sum"):
            # With the batch's mean size as every row's, Keras' mean is that of the known entries.
            totals = sum_over_replicas(ops.stack([ops.sum(sizes * shares), ops.sum(shares)]))
            sizes = ops.divide_no_nan(totals[0], totals[1])
        return ops.sum(costs, axis=-1) / ops.where(sizes > 0, sizes, 1.0)
