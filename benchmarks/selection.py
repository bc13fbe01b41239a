"""The time and memory of `select_decoder`, and of saving its report.

    python benchmarks/selection.py [SECTION ...]

Each case runs in a process of its own. Memory is what the call adds to that process, which already
holds the imports and the data. Only public names are used, so with `PYTHONPATH` set to a checkout
of an earlier release, this measures that.
"""

import itertools
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import fmeasure_keras as fk

from _tables import parse_sections, print_table
from _timing import in_new_processes, peak_megabytes, seconds

SHAPES = [(10_000, 100), (100_000, 100), (10_000, 1_000)]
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


def simulate_classes(*shape: int) -> tuple[np.ndarray, np.ndarray]:
    """Return classes of unequal sizes, and the softmax of a model that is too sure."""
    rng = np.random.default_rng(shape)
    logits = 3 * rng.standard_normal(shape, "float32") - np.linspace(0, 4, shape[-1], dtype="f")
    return (logits + rng.gumbel(size=shape)).argmax(axis=-1), special.softmax(1.5 * logits, axis=-1)


def costs(call: Callable[[], Any]) -> tuple[float, float]:
    """Return its seconds and megabytes."""
    start = time.perf_counter()
    megabytes = peak_megabytes(call)
    return time.perf_counter() - start, megabytes


def warm_up() -> None:
    """The first calls import scikit-learn and SciPy."""
    fk.select_decoder(*simulate(100, 10), average="micro")


def _of_labels(case: tuple[tuple[int, int], str]) -> list[str]:
    shape, average = case
    y, p = simulate(*shape)
    sort = seconds({"sort": partial(np.argsort, p, axis=None)}, repeats=3)["sort"]
    warm_up()
    taken, megabytes = costs(lambda: fk.select_decoder(y, p, average=average, verbose=False))
    size = "{:,} × {:,}".format(*shape)
    return [size, average, f"{taken:.1f}", f"{taken / sort:.0f}", f"{megabytes:.0f}"]


def labels() -> None:
    rows = in_new_processes(_of_labels, [*itertools.product(SHAPES, AVERAGES)])
    print_table(["Rows × labels", "Average", "Seconds", "In sorts of the scores", "MB"], rows)


def small() -> None:
    y, p = simulate(300, 10)
    calls = {x: partial(fk.select_decoder, y, p, average=x) for x in AVERAGES}
    calls["classes"] = partial(fk.select_decoder, *simulate_classes(300, 10))
    print_table(["300 × 10", "Seconds"], [[x, f"{t:.2f}"] for x, t in seconds(calls).items()])


def _of_classes(shape: tuple[int, ...]) -> list[str]:
    num_rows, *others = shape
    if len(others) == 1:
        y, p = simulate_classes(*shape)
    else:
        # Each batch has a length of its own, and so a seed.
        lengths = [size for k in range(1, num_rows // 100 + 1) for size in (50 - k, 50 + k)]
        y, p = map(list, zip(*(simulate_classes(n, *others) for n in lengths), strict=True))
    warm_up()
    taken, megabytes = costs(lambda: fk.select_decoder(y, p, verbose=False))
    return [" × ".join(f"{x:,}" for x in shape), f"{taken:.1f}", f"{megabytes:.0f}"]


def classes() -> None:
    rows = in_new_processes(_of_classes, [(10_000, 100), (100_000, 100), (10_000, 1_000)])
    print_table(["Rows × classes", "Seconds", "MB"], rows)


def class_maps() -> None:
    rows = in_new_processes(_of_classes, [(200, 16, 16, 150), (2_000, 16, 16, 150)])
    print_table(["Images, in batches", "Seconds", "MB"], rows)


def page() -> None:
    y, p = simulate(5_000, 5_000)
    start = time.perf_counter()
    report = fk.select_decoder(y, p, verbose=False).report
    selecting = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        saving, megabytes = costs(partial(report.save, Path(folder, "report.html")))
    row = ["5,000 × 5,000", f"{selecting:.1f}", f"{saving:.1f}", f"{megabytes:.0f}"]
    print_table(["Rows × labels", "Seconds to select", "To save the page", "MB to save it"], [row])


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
    sections = {f.__name__: f for f in (labels, small, classes, class_maps, page, commands)}
    for name in parse_sections(__doc__, sections).sections:
        print(f"## {name}\n", flush=True)
        sections[name]()


if __name__ == "__main__":
    main()
