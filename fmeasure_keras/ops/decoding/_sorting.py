"""Finding the largest entries of many short columns.

`top_k` handles one row at a time, and its branches are unpredictable. A sorting network takes
minima and maxima of whole vectors instead, with the batch along them, and is several times faster.
"""

import math

from keras import ops

from fmeasure_keras._backend import Tensor, min_with
from fmeasure_keras.ops._values import shortcut, sizes_up_to

NETWORK_WIDTH = 8

# Batcher's odd-even merge sort, and the last three layers of his bitonic sort.
_SORT = "01 23 45 67 02 13 46 57 12 56 04 15 26 37 24 35 12 34 56"
_MERGE = "04 15 26 37 02 13 46 57 01 23 45 67"

# With fewer columns, starting the network's ops costs more than they save.
_FEWEST_COLUMNS = 512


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
