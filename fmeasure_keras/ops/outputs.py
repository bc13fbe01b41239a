"""From a model's output, in any form, to probabilities and labels.

A head's output is `(n, m + 1, S + 1)`, and each of its m + 1 rows sums to 1. Row i < m is the
distribution of y_i·|y|: P(y_i = 0), then P(y_i = 1, |y| = s) for s = 1..S. The last row is the
distribution of |y|, which is the same thing for one more label, "y is not empty".
"""

import enum
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from keras import ops

from fmeasure_keras._backend import Shape, Tensor, min_with
from fmeasure_keras._utils.arguments import FromLogits, check_from_logits
from fmeasure_keras.ops import _values
from fmeasure_keras.ops._values import nan_unless, run_checked
from fmeasure_keras.ops.decoding._gfm import are_marginals, joint_marginals, search_gfm
from fmeasure_keras.ops.decoding._lfp_search import search_lfp
from fmeasure_keras.ops.decoding._search import allowed_sizes, score_of_empty
from fmeasure_keras.ops.decoding._sorting import mark_largest
from fmeasure_keras.ops.logit_terms import sigmoid

ONE_CLASS_SOFTMAX = "A softmax over one class is always 1. Pass from_logits=True."


class OutputKind(enum.Enum):
    """What a model's output holds."""

    MARGINALS = enum.auto()
    JOINT = enum.auto()


class Output(NamedTuple):
    """A model's output, once it is read."""

    values: Tensor
    kind: OutputKind
    marginals: Tensor  # (n, m), with NaN in invalid rows


def output_kind(shape: Shape) -> OutputKind | None:
    """Return what probabilities of this shape are, if anything. Only this tells the two apart."""
    if len(shape) == 1 or (len(shape) == 2 and shape[1]):
        return OutputKind.MARGINALS
    if len(shape) == 3 and all(length is not None and length >= 2 for length in shape[1:]):
        return OutputKind.JOINT
    return None


def count_labels(shape: Shape, name: str) -> int:
    """Return m, or raise if no output has this shape."""
    kind = output_kind(shape)
    if kind is None:
        raise ValueError(
            f"`{name}` must be probabilities with shape (batch, labels), or the output of a GFM "
            "head, (batch, labels + 1, sizes + 1). For masks, (batch, height, width, classes), "
            "use `layers.MaskDecoder`, or a rule that is selected for them. "
            f"Received: shape={tuple(shape)}"
        )
    if kind is OutputKind.JOINT:
        return shape[1] - 1
    return shape[1] if len(shape) == 2 else 1


def read_output(values: Tensor, name: str) -> Output:
    """Check an output, and find its marginals."""
    values = _values.as_columns(_values.as_float32(values))
    count_labels(values.shape, name)
    if output_kind(values.shape) is OutputKind.JOINT:
        marginals, valid = read_head(values, name)
        return Output(values, OutputKind.JOINT, _values.spoil_rows(valid, marginals))
    valid = _values.check_probabilities(values, name, _values.PASS_FROM_LOGITS)
    return Output(values, OutputKind.MARGINALS, _values.spoil_rows(valid, values))


def read_head(output: Tensor, name: str) -> tuple[Tensor, Tensor]:
    """Return the marginals, `(n, m)`, and whether each batch row holds distributions, `(n,)`.

    A graph reads the output once, so it checks the marginals and the last row, not every entry.
    """

    def are_distributions(x: Tensor) -> Tensor:
        sums_to_1 = ops.abs(ops.sum(x, axis=-1) - 1) <= _values.SUM_SLACK
        return ops.logical_and(sums_to_1, min_with(0.0, x, axis=-1) >= -_values.SLACK)

    if _values.can_raise(output):
        rule = (
            "has three axes, so it must be the output of `GFMMultinomial` or `GFMOrdinal`: "
            "probabilities, not logits or NaN, that sum to 1 along the last axis."
        )
        _values.require(ops.all(are_distributions(output), axis=1), output, name, rule)
    marginals = joint_marginals(output, first_size=0)[:, :-1]
    valid = ops.logical_and(are_marginals(marginals), are_distributions(output[:, -1]))
    return ops.minimum(marginals, 1.0), valid


def squashed(values: Tensor, from_logits: FromLogits) -> Tensor:
    """Return probabilities: by a softmax over the last axis, by a sigmoid, or as they are."""
    if from_logits != "softmax":
        return sigmoid(values) if from_logits else values
    if _values.as_columns(values).shape[-1] == 1:
        raise ValueError(ONE_CLASS_SOFTMAX)
    return ops.softmax(values)


@dataclass(frozen=True)
class Form:
    """How an output becomes marginals, or a GFM head's distributions."""

    from_logits: FromLogits = False
    two_class: bool = False  # A last axis of 2 is "absent" and "present".
    is_one_label: bool = True  # As far as is known. If not, `(n, 2)` is two labels.
    # A logit z is read as (z - offset) / scale, where float32 probabilities still keep its order.
    logit_offset: float = 0.0
    logit_scale: float = 1.0

    @classmethod
    def shown_by(cls, true_shape: Shape, shape: Shape, from_logits: FromLogits) -> Self:
        """Return the form of an output for labels `(n, m)`, by whether it has two numbers each."""
        labels = tuple(true_shape[1:])
        shapes_of_pairs = [(1, 2), (2,)] if labels == (1,) else [(*labels, 2)]
        return cls(check_from_logits(from_logits), two_class=tuple(shape[1:]) in shapes_of_pairs)

    def shape_of(self, shape: Shape) -> Shape:
        """Return the shape of the probabilities that an output of this shape states."""
        return tuple(shape[:-1]) if self._has_pairs(shape) else shape

    @property
    def is_rescaled(self) -> bool:
        return (self.logit_offset, self.logit_scale) != (0, 1)

    @property
    def rescaling(self) -> dict[str, float]:
        """The arguments that make a layer rescale logits alike."""
        arguments = {"logit_offset": self.logit_offset, "logit_scale": self.logit_scale}
        return arguments if self.is_rescaled else {}

    def logits(self, values: Tensor) -> Tensor:
        """Return each label's own logit, from two classes' if need be."""
        return values[..., 1] - values[..., 0] if self._has_pairs(values.shape) else values

    def rescaled(self, logits: Tensor) -> Tensor:
        return (logits - self.logit_offset) / self.logit_scale if self.is_rescaled else logits

    def logits_at(self, thresholds: Any) -> np.ndarray:
        """Return the model's own logits at these thresholds on the rescaled marginals."""
        from scipy.special import logit

        rescaled = logit(np.clip(np.asarray(thresholds, "float64"), 0, 1))
        return self.logit_offset + self.logit_scale * rescaled

    def probabilities_at(self, thresholds: Any) -> Any:
        """Return the model's own probabilities at those, in float64."""
        from scipy.special import expit

        return expit(self.logits_at(thresholds)).tolist() if self.is_rescaled else thresholds

    def probabilities(self, values: Tensor, name: str) -> Tensor:
        values = _values.as_float32(values)
        has_pairs = self._has_pairs(values.shape)
        if self.is_rescaled:
            return squashed(self.rescaled(self.logits(values)), has_pairs or self.from_logits)
        has_classes = has_pairs or output_kind(values.shape) is OutputKind.JOINT
        values = squashed(
            values, "softmax" if self.from_logits and has_classes else self.from_logits
        )
        if not has_pairs:
            return values
        rule = (
            "is read as the probabilities of two classes, absent and present, which must sum to 1. "
            "For logits, pass from_logits=True."
        )
        sums_to_1 = ops.abs(ops.sum(values, axis=-1) - 1) <= _values.SUM_SLACK
        return _values.nan_unless(_values.require(sums_to_1, values, name, rule), values[..., 1])

    def read(self, values: Tensor, name: str) -> Output:
        return read_output(self.probabilities(values, name), name)

    def _has_pairs(self, shape: Shape) -> bool:
        may_have_classes = len(shape) > 2 or (len(shape) == 2 and self.is_one_label)
        return self.two_class and may_have_classes and shape[-1] == 2


@dataclass(frozen=True)
class Decoding:
    """Whatever shapes the graph of GFM or LFP on a model's output."""

    form: Form
    uses_joint: bool  # GFM, or else LFP
    zero_division: float
    limits: tuple[int, int | None] = (0, None)

    def best_sets(self, values: Tensor, beta: Tensor, name: str) -> dict[str, Tensor]:
        """Return `labels`, `expected_f` and `marginals`. Errors call the values by `name`."""
        beta = ops.convert_to_tensor(beta, "float32")
        return run_checked(_best_sets, values, beta, free_axes=[0], decoding=self, name=name)


def _best_sets(values: Tensor, beta: Tensor, *, decoding: Decoding, name: str) -> dict[str, Tensor]:
    joint, _, marginals = decoding.form.read(values, name)
    valid = ops.logical_not(ops.isnan(marginals[:, 0]))
    sizes = allowed_sizes(marginals.shape[1], *decoding.limits)
    zero_division = decoding.zero_division
    if decoding.uses_joint:
        empty_score = score_of_empty(joint[:, -1, 0], zero_division)
        found = search_gfm(joint, marginals, empty_score, valid, beta, sizes=sizes, first_size=0)
    else:
        found = search_lfp(marginals, valid, beta, sizes=sizes, zero_division=zero_division)
    return {**found._asdict(), "marginals": marginals}


def above_threshold(marginals: Tensor, threshold: Tensor, max_labels: int | None = None) -> Tensor:
    """Return 1 where a marginal is strictly above the threshold, else 0. NaN stays NaN."""
    labels = ops.cast(ops.greater(marginals, threshold), "float32")
    if max_labels is not None:
        labels = labels * highest_margins(ops.subtract(marginals, threshold), max_labels)
    return nan_unless(ops.logical_not(ops.isnan(marginals)), labels)


def highest_margins(margins: Tensor, count: int) -> Tensor:
    """Return 1 at the `count` highest entries of each row, and among equals at the first."""
    count = min(count, margins.shape[1])
    lowest = ops.top_k(margins, count)[0][:, -1]
    return mark_largest(margins, count * ops.ones_like(lowest), lowest, axis=1)


def thresholds_of_rows(
    marginals: Tensor, coefficients: Tensor, intercept: Tensor, means: Tensor
) -> Tensor:
    """Return each row's own threshold, `(n, 1)`, which is linear in its marginals."""
    terms = ops.multiply(ops.subtract(marginals, means), coefficients)
    return ops.add(ops.sum(terms, axis=1, keepdims=True), intercept)
