"""What `select_decoder` claims and chooses from few rows, and how it keeps a floor.

    python benchmarks/few_rows.py [claims] [choices] [floors]

Held-out rows are drawn again and again from a large pool, on which each rule's true score is then
measured. The real pools are the `scores.npz` files under `rare/` and `scores/` in the folder that
FMEASURE_DATA names, as `rules.py` describes them.
"""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from sklearn.metrics import precision_recall_curve

import fmeasure_keras as fk
from fmeasure_keras.contest._request import Request

from _tables import parse_sections, print_table

RUNS = 50
POOL_ROWS = 20_000
# A gain that is called clear must be this large, in points.
LEAST_TRUE_GAIN = 0.1


class Pool(NamedTuple):
    """Booleans, and a model's probabilities for them."""

    y: np.ndarray
    p: np.ndarray

    def drawn(self, rng: np.random.Generator, rows: int, copies: int = 1) -> "Pool":
        places = rng.integers(len(self.y), size=rows).repeat(copies)
        return Pool(self.y[places], self.p[places])


class Trial(NamedTuple):
    """The selected rule's true gains over the baseline and the rival, and which seemed clear."""

    gains: list[float]
    are_clear: list[bool]


def real_pool(folder: str) -> Pool:
    data = np.load(Path(os.environ["FMEASURE_DATA"], folder, "scores.npz"))
    y, p = (np.concatenate([data[f"{kind}_held"], data[f"{kind}_test"]]) for kind in "yp")
    return Pool(y.reshape(len(y), -1) > 0, p.reshape(len(p), -1))


def simulated_labels(rng: np.random.Generator, means: Any, spread: float) -> Pool:
    p = special.expit(rng.normal(means, spread, (POOL_ROWS, len(means)))).astype("float32")
    return Pool(rng.random(p.shape) < p, p)


def simulated_classes(rng: np.random.Generator) -> Pool:
    logits = rng.normal(np.linspace(1, -1, 5), 2, (POOL_ROWS, 5))
    classes = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return Pool(np.eye(5, dtype=bool)[classes], special.softmax(logits, 1).astype("float32"))


def simulated_masks(rng: np.random.Generator) -> Pool:
    p = special.expit(rng.normal(-3, 6, (POOL_ROWS // 10, 8, 8, 2))).astype("float32")
    return Pool(rng.random(p.shape) < p, p)


def trials(
    rng: np.random.Generator, pool: Pool, rows: int, runs: int, copies: int = 1, **options: Any
) -> Iterator[Trial]:
    for _ in range(runs):
        held = pool.drawn(rng, rows, copies)
        selected, report = fk.select_decoder(*held, verbose=False, **options)
        (task, objective, *_), held_out = Request(**options).read(*held)
        opponents = (
            task.rules[x.key].fit(held_out, objective).layer() for x in (task.baseline, task.rival)
        )
        ours, *theirs = (true_score(pool, x, objective.average) for x in (selected, *opponents))
        over_rival = report.rules[report.selected].gain_over_threshold_interval
        yield Trial([ours - score for score in theirs], [report.has_gain, over_rival[0] > 0])


def true_score(pool: Pool, decoder: Any, average: str | None) -> float:
    labels = np.array(decoder(pool.p)["labels"]) > 0
    of_a_row = (1, 2) if pool.y.ndim > 2 else 1
    axis = {"samples": of_a_row, "macro": 0}.get(str(average))
    hits, sizes = (pool.y & labels).sum(axis), pool.y.sum(axis) + labels.sum(axis)
    return 100 * np.mean(np.where(sizes > 0, 2 * hits / np.maximum(sizes, 1), 1))


def claims(rng: np.random.Generator) -> None:
    common = simulated_labels(rng, np.linspace(-3, 0, 6), 2)
    sure = simulated_labels(rng, [-2.5] * 6, 6)
    rare = simulated_labels(rng, [-1, -2, -4, -6, -7, -7], 2.5)
    cases: dict[str, tuple[Pool, int, dict[str, Any]]] = {
        "One label": (simulated_labels(rng, [-1], 2.5), 300, {}),
        "Common labels, micro": (common, 300, {"average": "micro"}),
        "A sure model, instance-wise": (sure, 80, {}),
        "Rare labels, macro": (rare, 200, {"average": "macro"}),
        "Each row five times, macro": (common, 100, {"average": "macro", "copies": 5}),
        "Five classes": (simulated_classes(rng), 150, {"task": "classes"}),
        "Masks": (simulated_masks(rng), 30, {}),
        "PASCAL VOC, instance-wise": (real_pool("scores/voc2012"), 1000, {}),
    }
    table = []
    for name, (pool, rows, options) in cases.items():
        gains, are_clear = map(
            np.array, zip(*trials(rng, pool, rows, RUNS, **options), strict=True)
        )
        false = (are_clear & (gains < LEAST_TRUE_GAIN)).any(axis=1).sum()
        pairs = zip(gains.mean(axis=0), are_clear.mean(axis=0), strict=True)
        table.append([name, f"{rows:,}", str(false), *(f"{a:+z.1f}, {b:.0%}" for a, b in pairs)])
    gains_over = ["Over 0.5 or argmax", "Over tuning"]
    print_table(["", "Rows", f"False claims in {RUNS} runs", *gains_over], table)


def choices(rng: np.random.Generator) -> None:
    def lead(pool: Pool, rows: int, runs: int, **options: Any) -> str:
        return f"{np.mean([x.gains[1] for x in trials(rng, pool, rows, runs, **options)]):+z.1f}"

    counts = (20, 50, 200)
    table = []
    for name in ("bank", "pneumothorax"):
        pool = real_pool(f"rare/{name}")
        table.append([name, *(lead(pool, int(n / pool.y.mean()), 2 * RUNS) for n in counts)])
    print_table(["Gain over one threshold", *(f"{n} positives" for n in counts)], table)

    averages = ("samples", "micro", "macro")
    table = []
    for name in ("goemotions", "ptbxl", "voc2012"):
        pool = real_pool(f"scores/{name}")
        table.append([name, *(lead(pool, 200, RUNS // 5, average=x) for x in averages)])
    print_table(["From 200 rows", *averages], table)


def precision_and_recall(pool: Pool, labels: Any) -> dict[str, float]:
    labels = np.array(labels) > 0
    hits = np.sum(pool.y & labels)
    return {"precision": hits / labels.sum() if labels.any() else 1, "recall": hits / pool.y.sum()}


def cut_without_margin(held: Pool, measure: str, floor: float) -> float:
    precisions, recalls, cuts = precision_recall_curve(held.y.ravel(), held.p.ravel())
    if measure == "precision":
        return cuts[precisions[:-1] >= floor].min(initial=np.inf)
    return cuts[recalls[:-1] >= floor].max()


def floors(rng: np.random.Generator) -> None:
    table = []
    for folder, rows, measure, floor in (
        ("rare/bank", 5000, "precision", 0.7),
        ("rare/pneumothorax", 5000, "precision", 0.4),
        ("scores/voc2012", 1000, "precision", 0.9),
        ("scores/goemotions", 1000, "precision", 0.7),
        ("rare/bank", 1000, "recall", 0.9),
        ("scores/ptbxl", 500, "recall", 0.8),
    ):
        pool = real_pool(folder)
        other = "recall" if measure == "precision" else "precision"
        options: dict[str, Any] = {f"min_{measure}": floor, "average": "micro", "verbose": False}
        outcomes = []
        for _ in range(4 * RUNS):
            held = pool.drawn(rng, rows)
            usual = pool.p >= cut_without_margin(held, measure, floor)
            try:
                ours = fk.select_decoder(*held, **options).decoder(pool.p)["labels"]
            except ValueError:
                # A refusal misses no floor, and gives none of the other measure.
                ours = np.full(pool.y.shape, measure == "recall")
            found = (precision_and_recall(pool, labels) for labels in (usual, ours))
            outcomes.append([(x[measure] < floor, 100 * x[other]) for x in found])
        cells = [x for a, b in np.mean(outcomes, axis=0) for x in (f"{a:.0%}", f"{b:.1f}")]
        table.append([Path(folder).name, f"{rows:,}", f"{measure} {floor}", *cells])
    columns = ["No margin: missed", "The other measure", "Ours: missed", "The other measure"]
    print_table(["Data", "Rows", "Floor", *columns], table)


def main() -> None:
    sections = {"claims": claims, "choices": choices, "floors": floors}
    warnings.simplefilter("ignore")
    for name in parse_sections(__doc__, sections).sections:
        sections[name](np.random.default_rng(0))


if __name__ == "__main__":
    main()
