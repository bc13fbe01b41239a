"""Reading a model's output: marginals, `(n, m)`, or that of a GFM head.

A head's output is `(n, m + 1, S + 1)`, and each of its m + 1 rows sums to 1. Row i < m is the
distribution of y_i·|y|: P(y_i = 0), then P(y_i = 1, |y| = s) for s = 1..S. The last row is the
distribution of |y|, which is the same thing for one more label, "y is not empty".
"""

import enum
from typing import NamedTuple

from keras import ops

from fmeasure_keras._backend import Shape, Tensor, min_with
from fmeasure_keras.ops import _values
from fmeasure_keras.ops.decoding import are_marginals, joint_marginals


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
            "head, (batch, labels + 1, sizes + 1). For segmentation, use `layers.MaskDecoder` as "
            "the decoder: it needs no fitting. "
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
