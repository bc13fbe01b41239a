"""What `select_decoder` gains on public models that played no part in designing its rules.

    python benchmarks/fresh_models.py

It reads `more/scores/`, `more/classes/`, `masks/busi` and `masks/acdc` in the folder that
FMEASURE_DATA names. A rule is fitted on one half of the rows and scored on the other, both ways.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import fmeasure_keras as fk
from fmeasure_keras.contest._request import Request

from _tables import print_table


def problems() -> Iterator[tuple[Path, str]]:
    folder = Path(os.environ["FMEASURE_DATA"])
    for path in sorted(folder.glob("more/scores/*/scores.npz")):
        yield from ((path, average) for average in ("samples", "micro", "macro"))
    yield from ((path, "macro") for path in sorted(folder.glob("more/classes/*/scores.npz")))
    yield from ((folder / "masks" / name / "masks.npz", "samples") for name in ("busi", "acdc"))


def scores(data: Any, held: str, test: str, average: str) -> list[float]:
    """Return the F of no tuning, of the usual tuning, and of the selected rule."""
    y, p, y_test, p_test = (data[f"{x}_{half}"] for half in (held, test) for x in "yp")
    groups = data.get(f"groups_{held}")
    (task, objective, *_), rows = Request(average=average).read(y, p, groups=groups)
    decoders = [task.rules[x.key].fit(rows, objective).layer() for x in task.opponents]
    decoders.append(fk.select_decoder(y, p, average=average, groups=groups).decoder)
    options = {"average": average, "task": task.name}
    return [
        100 * float(fk.ops.fbeta_score(y_test, x(p_test)["labels"], **options)) for x in decoders
    ]


def main() -> None:
    rows = []
    for path, average in problems():
        data = dict(np.load(path))
        both = [scores(data, *halves, average) for halves in (("held", "test"), ("test", "held"))]
        gains = " and ".join(f"{ours - tuned:+.1f}" for _, tuned, ours in both)
        rows.append([path.parent.name, average, *(f"{x:.1f}" for x in np.mean(both, 0)), gains])
    print_table(
        ["Model", "Average", "Untuned", "Tuned", "Selected rule", "Its gains over tuning"], rows
    )


if __name__ == "__main__":
    main()
