"""Matrices, which are NumPy arrays or, if large and mostly 0, SciPy's CSR arrays."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Matrix: TypeAlias = Any

# With more entries than this share that are not 0, a plain array is quicker and hardly larger.
_SPARSE_SHARE = 0.25
# Work on this many entries at a time stays in the cache, and bounds its temporaries.
_BLOCK_ENTRIES = 2**17


def is_sparse(x: Matrix) -> bool:
    return hasattr(x, "toarray")


def dense(x: Matrix) -> np.ndarray:
    return x.toarray() if is_sparse(x) else x


def stored_values(x: Matrix) -> np.ndarray:
    return x.data if is_sparse(x) else x


def is_mostly_zero(x: Matrix) -> bool:
    return bool(np.count_nonzero(stored_values(x)) < _SPARSE_SHARE * math.prod(x.shape))


def sparse_if_mostly_zero(x: Matrix) -> Matrix:
    from scipy import sparse

    return sparse.csr_array(x) if is_sparse(x) or is_mostly_zero(x) else x


def stacked(parts: Sequence[Matrix]) -> Matrix:
    """Return the rows of each part in turn, sparse if any part is."""
    from scipy import sparse

    if any(map(is_sparse, parts)):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def running_sums(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the cumulative sum along the last axis, among the values with the same key."""
    order = keys.argsort(kind="stable")
    keys, ordered = keys[order], values[..., order]
    totals = ordered.cumsum(axis=-1)
    sums = np.empty_like(values)
    sums[..., order] = totals - (totals - ordered)[..., keys.searchsorted(keys)]
    return sums


def as_sparse(flags: Matrix) -> Matrix:
    """Return booleans as a CSR array, ten times as fast as SciPy's own conversion."""
    from scipy import sparse

    if is_sparse(flags):
        return flags
    num_rows, width = flags.shape
    places = np.flatnonzero(flags)
    starts = np.searchsorted(places, width * np.arange(num_rows + 1))
    indices = (
        x.astype("int32" if flags.size < 2**31 else "int64") for x in (places % width, starts)
    )
    return sparse.csr_array((np.ones(len(places), bool), *indices), flags.shape)


def row_blocks(array: np.ndarray, entries: int = _BLOCK_ENTRIES) -> list[slice]:
    """Return slices of rows that hold about this many entries each."""
    step = max(entries // math.prod(array.shape[1:]), 1)
    return [slice(start, start + step) for start in range(0, len(array), step)]
