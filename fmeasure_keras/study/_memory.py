"""Refusing a comparison that would not fit in memory, before it starts to train."""

import math
from contextlib import suppress

import numpy as np

from fmeasure_keras._utils.matrices import Matrix, stored_values
from fmeasure_keras.study.recipes._networks import GFM_HEADS, joint_size

# What a run holds at its peak, in bytes for each entry of the array.
_FOR_A_LABEL = 48
_FOR_A_DENSE_FEATURE = 20
_FOR_A_SPARSE_FEATURE = 48
_FOR_A_JOINT_ENTRY = 8
# A weight from each of 128 units, with its gradient, Adam's two moments and its best value.
_FOR_A_HEADS_OUTPUT = 128 * 5 * 4


def check_room_for_labels(num_rows: int, num_labels: int) -> None:
    what = f"{num_rows:,} rows × {num_labels:,} labels"
    _check(num_rows * num_labels * _FOR_A_LABEL, what, "Use fewer rows, or drop the rarest labels.")


def check_room_for_features(parts: list[Matrix], are_sparse: bool) -> None:
    shape = (sum(x.shape[0] for x in parts), parts[0].shape[1])
    if are_sparse:
        needed = sum(stored_values(x).size for x in parts) * _FOR_A_SPARSE_FEATURE
    else:
        needed = math.prod(shape) * _FOR_A_DENSE_FEATURE
    _check(needed, f"{shape[0]:,} rows × {shape[1]:,} features", "Use fewer rows or features.")


def check_room_for_gfm(y_train: np.ndarray, num_rows: int) -> None:
    """Both heads' outputs are kept for `num_rows` validation and test rows."""
    size = joint_size(y_train)
    for_an_output = num_rows * _FOR_A_JOINT_ENTRY + _FOR_A_HEADS_OUTPUT
    what = f"GFM heads with {size:,} outputs for each of {num_rows:,} rows"
    _check(len(GFM_HEADS) * size * for_an_output, what, "The tuned recipe leaves them out.")


def _check(needed: int, what: str, advice: str) -> None:
    import psutil

    free = psutil.virtual_memory().available
    # Windows can have its counters of swap turned off (psutil#2458).
    with suppress(RuntimeError, OSError):
        free += psutil.swap_memory().free
    if needed > free:
        raise MemoryError(
            f"{what} need about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. "
            f"{advice}"
        )
