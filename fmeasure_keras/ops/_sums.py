"""Float32 sums that lose little to rounding. Long ones run along the first axis, in short runs."""

import itertools
import math
import operator
from collections.abc import Iterator

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor, exact_matmul
from fmeasure_keras.ops._values import as_float32

_RUN = 32
# Up to here, one run is both accurate and quicker than padding and reshaping.
_SHORT = 128


def one_minus_exp(x: Tensor) -> Tensor:
    """Return 1 - exp(-x), accurately for small x too. Unlike expm1, tanh can be exported."""
    half = ops.tanh(x / 2)
    return 2 * half / (1 + half)


def each_power(x: Tensor, count: int) -> Iterator[Tensor]:
    """Yield x, x², ..., up to this many. One at a time, large tensors need little memory."""
    return itertools.accumulate([x] * count, operator.mul)


def total(x: Tensor) -> Tensor:
    while x.shape[0] > _SHORT:
        x = ops.sum(_runs(x), axis=1)
    return ops.sum(x, axis=0)


def prefix_sums(x: Tensor) -> Tensor:
    """Return `cumsum(x, axis=0)` for finite `x`. On a CPU, a triangular product is much faster."""
    length = x.shape[0]
    shape = ops.shape(x)
    x = ops.reshape(x, (length, -1))
    if length <= _SHORT:
        return ops.reshape(exact_matmul(as_float32(np.tri(length)), x), shape)
    runs = exact_matmul(as_float32(np.tri(_RUN)), _runs(x))
    before = prefix_sums(ops.concatenate([ops.zeros_like(x[:1]), runs[:-1, -1]]))
    sums = ops.reshape(runs + before[:, None], (runs.shape[0] * _RUN, -1))
    return ops.reshape(sums[:length], shape)


def _runs(x: Tensor) -> Tensor:
    count = math.ceil(x.shape[0] / _RUN)
    if padding := count * _RUN - x.shape[0]:
        x = ops.concatenate([x, ops.zeros_like(x[:padding])])
    return ops.reshape(x, (count, _RUN, *ops.shape(x)[1:]))
