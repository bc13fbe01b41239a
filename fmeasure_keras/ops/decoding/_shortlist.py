"""The likeliest labels of each row.

From here on the batch is the last axis, so that every op runs along long vectors.
"""

import math

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras.ops._sums import each_power
from fmeasure_keras.ops._values import as_float32
from fmeasure_keras.ops.decoding import _sorting

# In longer rows, `top_k` rejects nearly every entry at once, and beats the sorting network.
_MOST_LABELS_FOR_NETWORK = 256
# Float32 holds every integer up to twice this.
_EXACT_INTEGERS = 2**23


def top_marginals(marginals: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Return the largest of `(b, m)`, as `(width, b)`, and the next largest or 0, `(b,)`."""
    count = min(width + 1, marginals.shape[1])
    if _suits_network(marginals, count):
        top = _sorting.largest(ops.transpose(marginals), count)
    else:
        top = ops.transpose(ops.top_k(marginals, count)[0])
    return top[:width], ops.sum(top[width:], axis=0)


def top_labels(marginals: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Return the indices of the likeliest labels, `(width, b)`, and a bound on the others, `(b,)`.

    Among equals the lower index comes first. A narrow shortlist rounds the marginals, to 16 bits
    or more, to choose and order its labels.
    """
    num_labels = marginals.shape[1]
    count = min(width + 1, num_labels)
    if not _suits_network(marginals, count):
        top, labels = map(ops.transpose, ops.top_k(marginals, count))
        return labels[:width], ops.sum(top[width:], axis=0)

    # A network moves values only, so each index rides in the fraction of a whole number.
    slots = 2 ** math.ceil(math.log2(num_labels))
    scale = _EXACT_INTEGERS // slots
    fractions = as_float32(np.arange(slots - 1, slots - 1 - num_labels, -1) / slots)
    # Transposed last: where TensorFlow 2.20's XLA folds constants, it rounds a transpose wrongly.
    keys = _sorting.largest(ops.transpose(ops.ceil(marginals * scale) + fractions), count)
    whole = ops.floor(keys)
    labels = ops.cast(slots - 1 - (keys - whole)[:width] * slots, "int32")
    # An invalid row's keys may be anything.
    return ops.clip(labels, 0, num_labels - 1), ops.sum(whole[width:], axis=0) / scale


def power_sums(marginals: Tensor, ceiling: Tensor, count: int) -> Tensor:
    """Return Σ_j min(p_j, ceiling)^n for n = 1..count: `(count, b)` from `(b, m)` and `(b,)`."""
    axis = int(marginals.shape[1] > _MOST_LABELS_FOR_NETWORK)
    base = ops.minimum(
        marginals if axis else ops.transpose(marginals), ops.expand_dims(ceiling, axis)
    )
    return ops.stack([ops.sum(power, axis) for power in each_power(base, count)])


def _suits_network(marginals: Tensor, count: int) -> bool:
    return count <= _sorting.NETWORK_WIDTH and marginals.shape[1] <= _MOST_LABELS_FOR_NETWORK
