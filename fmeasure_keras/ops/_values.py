"""Conversions and checks of tensors, and eager calls that make those checks at a graph's speed.

A check of values raises where it can see them. A graph cannot raise portably, so there the check
returns which rows are valid, and the caller turns the other rows into NaN.
"""

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import keras
import numpy as np
from keras import ops

from fmeasure_keras._backend import (
    Shape,
    Tensor,
    has_values,
    is_stand_in,
    max_with,
    min_with,
    needs_plain_ops,
    replay,
)
from fmeasure_keras._utils.frames import values_of

# How far rounding may have pushed one probability, or a sum of half-precision ones, out of range.
SLACK = 2e-5
SUM_SLACK = 1e-2

APPLY_SIGMOID = "apply a sigmoid first"
PASS_FROM_LOGITS = "pass from_logits=True, or apply a sigmoid first"

_verdicts: ContextVar[list[Tensor] | None] = ContextVar("verdicts", default=None)


def as_tensor(x: Tensor) -> Tensor:
    """Convert an array or list to float32, but leave a tensor its Keras mask and logits."""
    if ops.is_tensor(x):
        return x
    if isinstance(x, Mapping):
        raise TypeError(f"Expected an array. Pass one entry of this dict, of {list(x)}.")
    if isinstance(x, keras.KerasTensor):
        raise TypeError("To build a model, use a layer such as `layers.LFPDecoder`, not an op.")
    x = x.toarray() if hasattr(x, "toarray") else values_of(x)
    return ops.convert_to_tensor(np.asarray(x, "float32"))


def as_float32(x: Tensor) -> Tensor:
    if not ops.is_tensor(x):
        return as_tensor(x)
    return ops.cast(ops.convert_to_tensor(x, sparse=False), "float32")


def sizes_up_to(last: int) -> Tensor:
    """Return 1, 2, ..., last as a float32 constant."""
    return as_float32(np.arange(1, last + 1))


def as_columns(x: Tensor) -> Tensor:
    """Read `(n,)` as `(n, 1)`: n rows with one label."""
    return x[:, None] if len(x.shape) == 1 else x


def same_shape(first: Shape, second: Shape) -> bool:
    """Whether two static shapes can be equal, where None is an unknown length."""
    return len(first) == len(second) and all(
        a is None or b is None or a == b for a, b in zip(first, second, strict=True)
    )


@contextmanager
def recording_checks() -> Iterator[list[Tensor]]:
    """Trace a graph that makes every check of an eager call. The list gets whether each passed."""
    verdicts: list[Tensor] = []
    token = _verdicts.set(verdicts)
    try:
        yield verdicts
    finally:
        _verdicts.reset(token)


def can_raise(x: Tensor) -> bool:
    """Whether a check of `x` is worth making even if its only use is to raise."""
    return has_values(x) or _verdicts.get() is not None


def can_see(x: Tensor) -> bool:
    """Whether `x` holds a user's own values."""
    return has_values(x) and not is_stand_in(x)


def require(valid: Tensor, values: Tensor, name: str, rule: str) -> Tensor:
    """Return `valid`, a mask over the leading axes of `values`, or raise at its first False."""
    if _visibly_fails(valid) and not is_stand_in(values):
        position = tuple(np.argwhere(~ops.convert_to_numpy(valid))[0].tolist())
        found = ops.convert_to_numpy(values)[position]
        if name != "y_true" and np.isnan(found).any():
            rule = "has a missing value, NaN. Fill it in, or leave its row out."
        value = np.array2string(found, threshold=6, precision=4)
        raise ValueError(f"`{name}` {rule} Received: {name}{list(position) or ''}={value}")
    return valid


def _visibly_fails(valid: Tensor) -> bool:
    if has_values(valid):
        return not ops.all(valid)
    verdicts = _verdicts.get()
    if verdicts is not None:
        verdicts.append(ops.all(valid))
    return False


def check_probabilities(x: Tensor, name: str, for_logits: str = APPLY_SIGMOID) -> Tensor:
    """Map `(..., m)` to whether each row holds probabilities, `(...)`."""
    return require_probabilities(rows_within(x, 1 + SLACK), x, name, for_logits)


def valid_rows(x: Tensor, name: str) -> Tensor:
    """Map `(batch, ..., m)` to whether each row of the batch holds only probabilities."""
    rows = ops.reshape(x, (ops.shape(x)[0], math.prod(ops.shape(x)[1:])))
    return require_probabilities(rows_within(rows, 1 + SLACK), x, name, PASS_FROM_LOGITS)


def require_probabilities(valid: Tensor, x: Tensor, name: str, for_logits: str) -> Tensor:
    """Return `valid`, which is what `rows_within` gave for `x` in any arrangement, or raise."""
    rule = f"must hold probabilities in [0, 1]. If these are logits, {for_logits}."
    if _visibly_fails(valid):
        require(is_probability(x), x, name, rule)
    return valid


def rows_within(x: Tensor, high: float) -> Tensor:
    """Map `(..., m)` to whether each row lies in [0, high], `(...)`."""
    # Reductions are cheaper than comparisons. Only the sum shows NaN on every device.
    low = min_with(0.0, x, axis=-1)
    top = max_with(0.0, x, axis=-1)
    within = ops.logical_and(low >= -SLACK, top <= high)
    return ops.logical_and(within, ops.sum(x, axis=-1) < math.inf)


def unit_interval(x: Tensor, name: str) -> Tensor:
    """Return `x` as float32, with NaN wherever it is outside [0, 1]."""
    x = as_float32(x)
    return nan_unless(require(is_probability(x), x, name, "must be in [0, 1]."), x)


def check_labels(y: Tensor, name: str, advice: str = "Encode labels as multi-hot.") -> Tensor:
    """Map `(..., m)` to whether each row holds only 0 and 1, `(...)`."""
    binary = ops.logical_or(ops.equal(y, 0.0), ops.equal(y, 1.0))
    return ops.all(require(binary, y, name, f"must hold only 0 and 1. {advice}"), axis=-1)


def check_soft_labels(y: Tensor, name: str, advice: str) -> Tensor:
    """Map `(..., m)` to whether each row lies in [0, 1], `(...)`."""
    rule = f"must hold 0 and 1, or soft targets between them. {advice}"
    return ops.all(require(is_probability(y), y, name, rule), axis=-1)


def nan_unless(valid: Tensor, x: Tensor, mark: float = math.nan) -> Tensor:
    """Replace each invalid row of `x` by NaN, or by another mark."""
    for _ in range(len(x.shape) - len(valid.shape)):
        valid = ops.expand_dims(valid, -1)
    return ops.where(valid, x, mark)


def spoil_rows(valid: Tensor, x: Tensor, mark: float = math.nan) -> Tensor:
    """Return `nan_unless(valid, x)`, without a pass over `x` if every row is valid."""
    return shortcut(ops.all(valid), x, lambda: nan_unless(valid, x, mark))


def shortcut(applies: Tensor, result: Tensor, compute: Callable[[], Tensor]) -> Tensor:
    """Return `compute()`, which equals `result` if the shortcut applies."""
    return compute() if needs_plain_ops() else ops.cond(applies, lambda: result, compute)


def is_probability(x: Tensor) -> Tensor:
    return ops.logical_and(x >= -SLACK, x <= 1 + SLACK)


def run_checked(
    function: Callable[..., Any], *tensors: Tensor, free_axes: Iterable[int], **options: Hashable
) -> Any:
    """Return `function(*tensors, **options)`, where the function checks values by `require`.

    Eagerly, it runs as one stored graph, which serves any lengths of the tensors' `free_axes`.
    """
    if needs_plain_ops() or not all(map(has_values, tensors)):
        return function(*tensors, **options)
    with_verdict = _with_verdict(function, tuple(options.items()))
    result, is_valid = replay(with_verdict, tensors, tuple(free_axes))
    # Run op by op, the failed check raises, and names the value.
    return result if is_valid else function(*tensors, **options)


# Graphs are stored by function, so equal options must give the same one.
@functools.lru_cache(maxsize=256)
def _with_verdict(
    function: Callable[..., Any], options: tuple[tuple[str, Hashable], ...]
) -> Callable[..., tuple[Any, Tensor]]:
    def run(*tensors: Tensor) -> tuple[Any, Tensor]:
        with recording_checks() as verdicts:
            result = function(*tensors, **dict(options))
        return result, functools.reduce(ops.logical_and, verdicts, True)

    return run
