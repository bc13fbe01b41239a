"""Measure `select_decoder` on several models, and print the tables of docs/several-models.md.

python benchmarks/blends.py [SECTION ...]

`gain` reads each `blends/NAME/scores.npz` in the folder that FMEASURE_DATA names. Such a file has
`y_held` and `y_test`, and `models_held` and `models_test`, which are `(models, rows, labels)`.
"""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np

import fmeasure_keras as fk
from fmeasure_keras.contest._request import Request

from _inputs import marginals
from _tables import parse_sections, print_table


def by_name(models: Any) -> dict[str, np.ndarray]:
    return {f"model {number}": p for number, p in enumerate(models, start=1)}


def cells_of(data: Any, average: str) -> list[str]:
    y, held, new = data["y_held"], by_name(data["models_held"]), by_name(data["models_test"])

    def score(decoder: Any, p: Any) -> str:
        labels = decoder(p)["labels"]
        return f"{100 * float(fk.ops.fbeta_score(data['y_test'], labels, average=average)):.1f}"

    def tuned(p: np.ndarray) -> Any:
        (task, objective, *_), rows = Request(average=average).read(y, p)
        return task.rules[task.rival.key].fit(rows, objective).layer()

    decoder, report = fk.select_decoder(y, held, average=average)
    best = next(name for name, model in report.models.items() if not model.is_blend)
    return [
        score(tuned(held[best]), new[best]),
        score(tuned(data["models_held"].mean(axis=0)), data["models_test"].mean(axis=0)),
        score(decoder, new),
        "The blend" if report.selected_model == "blend" else "One model",
    ]


def gain() -> None:
    rows = []
    for path in sorted(Path(os.environ["FMEASURE_DATA"]).glob("blends/*/scores.npz")):
        data = np.load(path)
        averages = {(): ["macro"], (1,): ["binary"]}.get(
            data["y_held"].shape[1:], ["samples", "macro"]
        )
        size = "{} × {:,}".format(*data["models_held"].shape)
        rows += [[path.parent.name, size, x, *cells_of(data, x)] for x in averages]
    rivals = ["Best model, tuned", "Plain mean, tuned"]
    print_table(["Data", "Models × rows", "Average", *rivals, "Selected", "It uses"], rows)


def speed() -> None:
    """Time a selection on 5,000 rows of 50 labels. Each model sees the truth through noise."""
    rng = np.random.default_rng(1)
    p = marginals(5000, 50, "sparse")
    y = rng.random(p.shape) < p
    models = [p ** rng.lognormal(0, 0.3, p.shape).astype("float32") for _ in range(10)]
    fk.select_decoder(y, by_name(models[:2]))
    counts, seconds = (1, 2, 4, 6, 10), []
    for count in counts:
        start = time.perf_counter()
        fk.select_decoder(y, by_name(models[:count]))
        seconds.append(f"{time.perf_counter() - start:.1f}")
    print_table(["Models", *map(str, counts)], [["Seconds", *seconds]])


def main() -> None:
    sections = {f.__name__: f for f in (gain, speed)}
    for name in parse_sections(__doc__, sections).sections:
        sections[name]()


if __name__ == "__main__":
    main()
