"""Time the decoders on a GPU, and print a table. It has never been run.

KERAS_BACKEND=jax python benchmarks/gpu.py
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import keras
import numpy as np

import fmeasure_keras as fk

import _inputs
from _rivals import dense_gfm
from _tables import print_table
from _timing import graph, seconds

# Rows and labels.
BATCHES = [(32, 80), (10000, 80), (1000, 1000)]
LARGEST_SET = 18


def cases() -> Iterator[tuple[str, Callable[..., Any], np.ndarray]]:
    for rows, labels in BATCHES:
        yield "GFM", fk.ops.gfm, _inputs.joint(rows, labels, LARGEST_SET, "sparse")
    for rows, labels in BATCHES:
        yield "LFP", fk.ops.lfp, _inputs.marginals(rows, labels, "sparse")
    noise = np.random.default_rng(0).random((16, 384, 384, 1), "float32") ** 4
    yield "Masks", partial(fk.ops.lfp, axis=(1, 2)), noise


def measure(device: str, op: Callable[..., Any], x: np.ndarray) -> tuple[Any, float]:
    """Return the op's result, and its milliseconds on an input that is on the device already."""
    with keras.device(device):
        call = graph(op, x)
        result = keras.tree.map_structure(keras.ops.convert_to_numpy, call())
        return result, 1e3 * seconds({"": call})[""]


def main() -> None:
    rows = []
    for name, op, x in cases():
        (on_cpu, cpu_time), (on_gpu, gpu_time) = (measure(d, op, x) for d in ("cpu:0", "gpu:0"))
        np.testing.assert_allclose(on_gpu.expected_f, on_cpu.expected_f, atol=1e-5)
        published = ""
        if name == "GFM":
            expected_f, dense_time = measure("gpu:0", dense_gfm, x)
            np.testing.assert_allclose(on_gpu.expected_f, np.minimum(expected_f, 1), atol=1e-5)
            published = f"{dense_time:.2f}"
        size = " × ".join(f"{length:,}" for length in x.shape)
        rows.append([name, size, f"{cpu_time:.2f}", f"{gpu_time:.2f}", published])
    print(f"Milliseconds a batch, on {keras.backend.backend()}:\n")
    print_table(["Decoder", "Batch", "CPU", "GPU", "The published algorithm, on the GPU"], rows)


if __name__ == "__main__":
    main()
