"""Conversions and checks of tensors.

A check of values raises where it can see them. A graph cannot raise portably, so there the check
returns which rows are valid, and the caller turns the other rows into NaN.
"""

import math

import numpy as np
from keras import ops

from fmeasure_keras._backend import Shape, Tensor, has_values

# How far rounding may have pushed one probability, or a sum of half-precision ones, out of range.
SLACK = 1e-6
SUM_SLACK = 1e-2

PROBABILITY_RULE = (
    "must hold probabilities in [0, 1], with no NaN. If these are logits, apply a sigmoid first."
)


def as_float32(x: Tensor) -> Tensor:
    if not ops.is_tensor(x):
        x = np.asarray(x, "float32")
    return ops.cast(ops.convert_to_tensor(x, sparse=False), "float32")


def as_columns(x: Tensor) -> Tensor:
    """Read `(n,)` as `(n, 1)`: n rows with one label."""
    return x[:, None] if len(x.shape) == 1 else x


def same_shape(first: Shape, second: Shape) -> bool:
    """Whether two static shapes can be equal, where None is an unknown length."""
    return len(first) == len(second) and all(
        a is None or b is None or a == b for a, b in zip(first, second, strict=True)
    )


def require(valid: Tensor, values: Tensor, name: str, rule: str) -> Tensor:
    """Return `valid`, a mask over the leading axes of `values`, or raise at its first False."""
    if has_values(valid) and not ops.all(valid):
        position = tuple(np.argwhere(~ops.convert_to_numpy(valid))[0].tolist())
        value = np.array2string(ops.convert_to_numpy(values)[position], threshold=6, precision=4)
        raise ValueError(f"`{name}` {rule} Received: {name}{list(position) or ''}={value}")
    return valid


def check_probabilities(x: Tensor, name: str) -> Tensor:
    """Map `(..., m)` to whether each row holds probabilities, `(...)`."""
    in_range = ops.logical_and(x >= -SLACK, x <= 1 + SLACK)
    return ops.all(require(in_range, x, name, PROBABILITY_RULE), axis=-1)


def check_labels(y: Tensor, name: str, advice: str = "Encode labels as multi-hot.") -> Tensor:
    """Map `(..., m)` to whether each row holds only 0 and 1, `(...)`."""
    binary = ops.logical_or(ops.equal(y, 0.0), ops.equal(y, 1.0))
    return ops.all(require(binary, y, name, f"must hold only 0 and 1. {advice}"), axis=-1)


def nan_unless(valid: Tensor, x: Tensor) -> Tensor:
    """Replace each invalid row of `x` by NaN."""
    for _ in range(len(x.shape) - len(valid.shape)):
        valid = ops.expand_dims(valid, -1)
    return ops.where(valid, x, math.nan)
