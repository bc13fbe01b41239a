"""Time a training step of `fit` with the β-adaptive loss, against binary cross-entropy.

python benchmarks/adaptive_step.py
"""

import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

import fmeasure_keras as fk

from _tables import print_table
from _timing import seconds

BATCH_SIZE, STEPS = 256, 100
NETWORKS = [(784, 256, 128), (100, 128, 64), (20, 32, 32)]
LOSSES = {
    "BCE": keras.losses.BinaryCrossentropy(),
    "Uniform": fk.losses.AdaptiveBetaBCE(),
    "Gaussian": fk.losses.AdaptiveBetaBCE(fk.ops.GaussianPrior(0.5, 0.5)),
}


def epochs(widths: tuple[int, ...], xla: bool) -> dict[str, Callable[[], Any]]:
    """Return, for each loss, a function that trains its own network for an epoch."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((BATCH_SIZE * STEPS, widths[0]), "float32")
    y = (x[:, :1] + rng.normal(size=(len(x), 1)) > 1.8).astype("float32")
    calls = {}
    for name, loss in LOSSES.items():
        hidden = [keras.layers.Dense(width, "relu") for width in widths[1:]]
        model = keras.Sequential([*hidden, keras.layers.Dense(1, "sigmoid")])
        model.compile("adam", loss, jit_compile=xla)
        calls[name] = functools.partial(model.fit, x, y, BATCH_SIZE, verbose=0)
    return calls


def main() -> None:
    rows = []
    for xla in (False, True) if keras.backend.backend() == "tensorflow" else (True,):
        for widths in NETWORKS:
            baseline, *others = seconds(epochs(widths, xla), repeats=15).values()
            cells = ["-".join(map(str, (*widths, 1))), "yes" if xla else "no"]
            cells.append(f"{1e3 * baseline / STEPS:.2f}")
            rows.append(cells + [f"{other / baseline - 1:+.0%}" for other in others])
    changes = [f"Change with the {prior} prior" for prior in list(LOSSES)[1:]]
    print_table(["Layer sizes", "XLA", "Cross-entropy, milliseconds a step", *changes], rows)


if __name__ == "__main__":
    main()
