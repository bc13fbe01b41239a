"""Output layers that estimate P(y_i = 1, |y| = s) and P(y = 0)."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras._utils.arguments import check_choice, check_integer
from fmeasure_keras._utils.serialization import for_any_keras, register
from fmeasure_keras.layers._base import Float32Layer
from fmeasure_keras.ops.heads import (
    independent_joint,
    proportional_odds,
    row_softmax,
    with_presence,
)


class _GFMHead(Float32Layer):
    _stored: ClassVar[Sequence[str]] = (
        "num_labels",
        "max_cardinality",
        "kernel_initializer",
        "kernel_regularizer",
    )

    def __init__(
        self,
        num_labels: int,
        max_cardinality: int,
        *,
        kernel_initializer: Any = "glorot_uniform",
        kernel_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_labels = check_integer("num_labels", num_labels, 1)
        self.max_cardinality = check_integer("max_cardinality", max_cardinality, 1)
        if self.max_cardinality > self.num_labels:
            raise ValueError(
                "`max_cardinality` is the most labels that one row has, so it must be at most "
                f"`num_labels`. Received: {num_labels=}, {max_cardinality=}"
            )
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.num_labels + 1, self.max_cardinality + 1)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**for_any_keras(config))

    def _build_projection(self, input_shape: Shape, units_a_row: int) -> None:
        if len(input_shape) != 2 or input_shape[1] is None:
            raise ValueError(
                f"`{type(self).__name__}` takes features with shape (batch, features). Pool or "
                f"flatten them first. Received: shape={tuple(input_shape)}"
            )
        units = (self.num_labels + 1) * units_a_row
        self.kernel = self.add_weight(
            name="kernel",
            shape=(input_shape[1], units),
            initializer=self.kernel_initializer,
            regularizer=self.kernel_regularizer,
        )
        self.bias = self.add_weight(name="bias", shape=(units,), initializer="zeros")
        self.input_spec = keras.InputSpec(ndim=2, axes={1: input_shape[1]})

    def _project(self, inputs: Tensor) -> Tensor:
        return ops.add(ops.matmul(inputs, self.kernel), self.bias)


@register
class GFMMultinomial(_GFMHead):
    """An output layer for multi-label models that learns how the labels go together.

    Use it in place of `Dense(m, "sigmoid")`. Besides whether each label is present, it learns how
    many labels the row then has in all, which is what `GFMDecoder` needs to find the set with the
    highest expected F. Train it with `losses.GFMMultinomialLoss`.

    Args:
        num_labels: The number of labels, m.
        max_cardinality: The most labels that one row has, S: usually `y.sum(axis=1).max()`. A row
            with more counts as having S.
        kernel_initializer: The initializer of the weights, or its name, such as `"he_normal"`.
        kernel_regularizer: A penalty on the weights, or its name, such as `"l2"`.

    Input shape:
        `(batch, features)`.

    Output shape:
        Float32 probabilities, `(batch, m + 1, S + 1)`. For i < m, `[:, i, 0]` is P(y_i = 0) and
        `[:, i, s]` is P(y_i = 1, |y| = s). `[:, m, s]` is P(|y| = s), so `[:, m, 0]` is P(y = 0).

    Example:
        >>> model = keras.Sequential([keras.Input((8,)), fk.layers.GFMMultinomial(3, 2)])
        >>> model.compile("adam", fk.losses.GFMMultinomialLoss())
        >>> model.output_shape
        (None, 4, 3)

    This is GFM-MR of Decubber et al. (2018): for each label i, a softmax over the values of
    y_i·|y|.
    """

    def build(self, input_shape: Shape) -> None:
        self._build_projection(input_shape, self.max_cardinality + 1)

    def call(self, inputs: Tensor) -> Tensor:
        shape = (-1, self.num_labels + 1, self.max_cardinality + 1)
        return row_softmax(ops.reshape(self._project(inputs), shape))


@register
class GFMOrdinal(_GFMHead):
    """A compact output layer for multi-label models that learns how the labels go together.

    Use it in place of `Dense(m, "sigmoid")`. It learns whether each label is present and, as an
    ordered quantity, how many labels the row then has in all. So it has far fewer weights than
    `GFMMultinomial`, and is usually the better choice. Train it with `losses.GFMOrdinalLoss`, and
    decode it with `GFMDecoder`.

    Args:
        num_labels: The number of labels, m.
        max_cardinality: The most labels that one row has, S: usually `y.sum(axis=1).max()`. A row
            with more counts as having S.
        cut_points: `"ordered"` keeps the boundaries between sizes rising. `"free"` leaves them
            unconstrained, as the paper does; a size whose boundaries cross then has probability 0.
        kernel_initializer: The initializer of the weights, or its name, such as `"he_normal"`.
        kernel_regularizer: A penalty on the weights, or its name, such as `"l2"`.

    Input shape:
        `(batch, features)`.

    Output shape:
        Float32 probabilities, `(batch, m + 1, S + 1)`. For i < m, `[:, i, 0]` is P(y_i = 0) and
        `[:, i, s]` is P(y_i = 1, |y| = s). `[:, m, s]` is P(|y| = s), so `[:, m, 0]` is P(y = 0).

    Example:
        >>> model = keras.Sequential([keras.Input((8,)), fk.layers.GFMOrdinal(3, 2)])
        >>> model.compile("adam", fk.losses.GFMOrdinalLoss())
        >>> model.output_shape
        (None, 4, 3)

    This is GFM-OR of Decubber et al. (2018): a sigmoid for P(y_i = 1), times proportional odds,
    P(|y| ≤ s | y_i = 1) = σ(b_is - w_i·x).
    """

    _stored = (*_GFMHead._stored, "cut_points")

    def __init__(
        self, num_labels: int, max_cardinality: int, *, cut_points: str = "ordered", **kwargs: Any
    ) -> None:
        super().__init__(num_labels, max_cardinality, **kwargs)
        self.cut_points = check_choice("cut_points", cut_points, ("ordered", "free"))

    def build(self, input_shape: Shape) -> None:
        # With one size there is no order to model.
        self._build_projection(input_shape, min(self.max_cardinality, 2))
        if self.max_cardinality == 1:
            return
        # Cut points start 1 apart, with small sets the likeliest.
        initial = np.arange(self.max_cardinality - 1) - 0.5
        if self.cut_points == "ordered":
            initial[1:] = np.log(np.expm1(1))
        self.cuts = self.add_weight(
            name="cuts",
            shape=(self.num_labels + 1, self.max_cardinality - 1),
            initializer=keras.initializers.Constant(initial.tolist()),
        )

    def call(self, inputs: Tensor) -> Tensor:
        if self.max_cardinality == 1:
            return with_presence(self._project(inputs), 1.0)
        logits, locations = ops.split(self._project(inputs), 2, axis=1)
        cuts = ops.convert_to_tensor(self.cuts)
        if self.cut_points == "ordered":
            # The weight holds the first cut point, then each gap before its softplus.
            cuts = ops.cumsum(ops.concatenate([cuts[:, :1], ops.softplus(cuts[:, 1:])], 1), axis=1)
        return proportional_odds(logits, locations, cuts, self.cut_points == "free")


@register
class IndependentJoint(Float32Layer):
    """Puts marginals in a head's layout, as if labels were independent, so they can be averaged."""

    _stored = ("max_cardinality",)

    def __init__(self, max_cardinality: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_cardinality = check_integer("max_cardinality", max_cardinality, 1)

    def call(self, inputs: Tensor) -> Tensor:
        return independent_joint(inputs, self.max_cardinality)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], input_shape[1] + 1, self.max_cardinality + 1)
