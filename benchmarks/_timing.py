"""Timing that holds up on a busy machine."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def seconds(calls: Mapping[str, Callable[[], Any]], repeats: int = 9) -> dict[str, float]:
    """Return each call's median time after a warm-up. They take turns, so drift hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats + 1):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: float(np.median(values[1:])) for name, values in times.items()}
