"""Measures of time, which hold up on a busy machine, and of memory."""

import ctypes
import multiprocessing
import re
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np


def graph(function: Callable[..., Any], x: np.ndarray, xla: bool = False) -> Callable[[], Any]:
    """Return a call of the function on `x` as a tensor, compiled unless the backend is PyTorch."""
    tensor = keras.ops.convert_to_tensor(x)
    if keras.backend.backend() == "torch":
        import torch

        def call() -> Any:
            result = function(tensor)
            if tensor.is_cuda:
                torch.cuda.synchronize()
            return result

        return call
    if keras.backend.backend() == "jax":
        import jax

        jitted = jax.jit(function)
        return lambda: jax.block_until_ready(jitted(tensor))
    import tensorflow as tf

    return partial(tf.function(function, jit_compile=xla), tensor)


def seconds(calls: Mapping[str, Callable[[], Any]], repeats: int = 9) -> dict[str, float]:
    """Return each call's median time after a warm-up. They take turns, so drift hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats + 1):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: float(np.median(values[1:])) for name, values in times.items()}


def peak_megabytes(call: Callable[[], Any]) -> float:
    """Return how far a call raises this process's memory, on Linux."""

    def megabytes(field: str) -> float:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3

    # Give freed memory back, and then restart the record of the peak.
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    call()
    return megabytes("VmHWM") - before


def in_new_processes(function: Callable[[Any], Any], cases: Sequence[Any]) -> list[Any]:
    """Give each case a process of its own, since TensorFlow keeps the memory that it has used."""
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        return pool.map(function, cases, chunksize=1)
