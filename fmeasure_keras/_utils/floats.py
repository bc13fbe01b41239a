"""Searching among float32 values."""

from collections.abc import Callable

import numpy as np


def highest_floats_where(holds: Callable[[np.ndarray], np.ndarray], count: int) -> np.ndarray:
    """Find, by bisection, the last float32 below 1 at which each of some conditions holds."""
    low, high = (np.full(count, end, "float32").view("int32") for end in (0, 1))
    for _ in range(low.itemsize * 8):
        middle = low + (high - low) // 2
        is_within = holds(middle.view("float32"))
        low, high = np.where(is_within, middle, low), np.where(is_within, high, middle)
    return low.view("float32")
