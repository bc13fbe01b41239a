"""Finding the largest entries of many short columns, and the likeliest labels of each row.

`top_k` handles one row at a time, and its branches are unpredictable. A sorting network takes
minima and maxima of whole vectors instead, with the batch along them, and is several times faster.

The batch is the last axis, so that every op runs along long vectors.
"""

import math

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor, min_with
from fmeasure_keras.ops._sums import each_power
from fmeasure_keras.ops._values import as_float32, shortcut, sizes_up_to

NETWORK_WIDTH = 8

# Batcher's odd-even merge sort, and the last three layers of his bitonic sort.
_SORT = "01 23 45 67 02 13 46 57 12 56 04 15 26 37 24 35 12 34 56"
_MERGE = "04 15 26 37 02 13 46 57 01 23 45 67"

# With fewer columns, starting the network's ops costs more than they save.
_FEWEST_COLUMNS = 512

# In longer rows, `top_k` rejects nearly every entry at once, and beats the sorting network.
_MOST_LABELS_FOR_NETWORK = 256
# Float32 holds every integer up to twice this.
_EXACT_INTEGERS = 2**23


def largest(x: Tensor, count: int) -> Tensor:
    """Map `(length, n)` to each column's largest entries, `(count, n)`, in falling order.

    Where `length` is above 8, no entry may be below -1.
    """
    length, columns = x.shape
    if count > NETWORK_WIDTH or (isinstance(columns, int) and columns < _FEWEST_COLUMNS):
        return ops.transpose(ops.top_k(ops.transpose(x), count)[0])
    if length <= NETWORK_WIDTH:
        return ops.concatenate(_run(_SORT, ops.split(x, length))[:count])

    # Sort groups of 8, then merge pairs of groups, keeping the larger half of each pair.
    groups = math.ceil(length / NETWORK_WIDTH)
    if padding := groups * NETWORK_WIDTH - length:
        x = ops.concatenate([x, ops.full((padding, ops.shape(x)[1]), -1.0, "float32")])
    wires = _run(_SORT, ops.split(x, NETWORK_WIDTH))
    while groups > 1:
        halves = [ops.split(wire[:-1] if groups % 2 else wire, 2) for wire in wires]
        kept = [ops.maximum(a[0], b[1]) for a, b in zip(halves, reversed(halves), strict=True)]
        merged = _run(_MERGE, kept)
        if groups % 2:
            merged = [ops.concatenate([a, b[-1:]]) for a, b in zip(merged, wires, strict=True)]
        wires = merged
        groups = math.ceil(groups / 2)
    return ops.concatenate(wires[:count])


def mark_largest(x: Tensor, counts: Tensor, smallest_kept: Tensor, axis: int) -> Tensor:
    """Return 1 at the `counts` largest entries along an axis, and among equals at the first."""
    counts = ops.expand_dims(counts, axis)
    smallest_kept = ops.expand_dims(smallest_kept, axis)
    kept = ops.cast(x >= smallest_kept, "float32")
    surplus = ops.sum(kept, axis, keepdims=True) - counts

    def break_ties() -> Tensor:
        tied = ops.cast(ops.equal(x, smallest_kept), "float32")
        room = ops.sum(tied, axis, keepdims=True) - surplus
        return kept - tied * ops.cast(ops.cumsum(tied, axis) > room, "float32")

    return shortcut(ops.all(surplus <= 0), kept, break_ties)


def entry_at(ranked: Tensor, counts: Tensor) -> Tensor:
    """Return entry `counts - 1` of each column of `(K, n)`, or infinity for a count of 0."""
    positions = sizes_up_to(ranked.shape[0])[:, None]
    return min_with(math.inf, ops.where(counts >= positions, ranked, math.inf), axis=0)


def _run(network: str, wires: list[Tensor]) -> list[Tensor]:
    wires = list(wires)
    for pair in network.split():
        i, j = map(int, pair)
        if j < len(wires):
            wires[i], wires[j] = ops.maximum(wires[i], wires[j]), ops.minimum(wires[i], wires[j])
    return wires


def top_marginals(marginals: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Return the largest of `(b, m)`, as `(width, b)`, and the next largest or 0, `(b,)`."""
    count = min(width + 1, marginals.shape[1])
    if _suits_network(marginals, count):
        top = largest(ops.transpose(marginals), count)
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
    keys = largest(ops.transpose(ops.ceil(marginals * scale) + fractions), count)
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
    return count <= NETWORK_WIDTH and marginals.shape[1] <= _MOST_LABELS_FOR_NETWORK
