"""The time and memory of `select_decoder`, against one `np.argsort` of all the scores.

    python benchmarks/selection.py

Each case runs in a process of its own, so the peak memory includes Python and the backend.
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import sysconfig
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import fmeasure_keras as fk

from _tables import print_table
from _timing import seconds

SHAPES = [(1_000, 1_000), (10_000, 100), (10_000, 1_000)]
AVERAGES = ["samples", "macro", "micro"]
TOPICS = 8


def simulate(num_rows: int, num_labels: int) -> tuple[np.ndarray, np.ndarray]:
    """Return long-tailed labels that share topics, and a noisy, distorted model's scores."""
    rng = np.random.default_rng(0)
    normal = partial(rng.standard_normal, dtype="float32")
    logits = normal((num_rows, TOPICS)) @ (0.6 * normal((TOPICS, num_labels)))
    logits -= 1 + np.log(np.arange(1, num_labels + 1, dtype="float32"))
    y = rng.random(logits.shape, "float32") < 1 / (1 + np.exp(-logits))
    return y, 1 / (1 + np.exp(1 - 0.8 * (logits + normal(logits.shape))))


def measure(shape: tuple[int, int], average: str) -> list[str]:
    y, p = simulate(*shape)
    sort = seconds({"sort": partial(np.argsort, p, axis=None)}, repeats=3)["sort"]
    # The first call imports scikit-learn and SciPy.
    fk.select_decoder(y[:100, :10], p[:100, :10], average=average)
    start = time.perf_counter()
    fk.select_decoder(y, p, average=average)
    taken = time.perf_counter() - start
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    size = f"{shape[0]:,} × {shape[1]:,}"
    return [size, average, f"{taken:.1f}", f"{taken / sort:.0f}", f"{gigabytes:.2f}"]


def commands() -> None:
    """Time the installed command, on one label's files of 2,000,000 rows with ids."""
    y, p = simulate(2_000_000, 1)
    ids = pd.Index([f"r{row}" for row in range(len(y))], name="id")
    command = Path(sysconfig.get_path("scripts"), "fmeasure-keras")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, x in (("labels", y.astype(int)), ("scores", p)):
            pd.DataFrame(x, ids, ["fraud"]).to_csv(Path(folder, f"{name}.csv"))
        for line in ("--help", "select absent.csv scores.csv", "select labels.csv scores.csv"):
            process = subprocess.Popen([command, *line.split()], cwd=folder, stdout=sys.stderr)
            usage = os.wait4(process.pid, 0)[2]
            rows.append([f"`{line}`", f"{usage.ru_utime + usage.ru_stime:.1f}"])
    print_table(["`fmeasure-keras`", "CPU seconds"], rows)


def main() -> None:
    cases = [(shape, average) for shape in SHAPES for average in AVERAGES]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        rows = list(pool.map(measure, *zip(*cases, strict=True)))
    costs = ["Seconds", "Time, in sorts of the scores", "Peak memory (GB)"]
    print_table(["Rows × labels", "Average", *costs], rows)
    commands()


if __name__ == "__main__":
    main()
