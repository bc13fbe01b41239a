"""Run `compare` over several seeds, and print the tables of docs/results.md.

python benchmarks/methods.py [--seeds N]

Sets other than the digits are looked for in the folder that FMEASURE_DATA names.
"""

import argparse
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import fmeasure_keras as fk


def data_sets() -> dict[str, dict[str, Any]]:
    sets: dict[str, dict[str, Any]] = {"Digits, F1": {}}
    if "FMEASURE_DATA" in os.environ:
        root = Path(os.environ["FMEASURE_DATA"])
        sets["UC Merced, F2"] = {
            "data": root / "ucmerced/LandUse_Multilabeled.txt",
            "images": root / "ucmerced/images",
            "backbone": "hf://timm/resnet18.a1_in1k",
            "beta": 2,
        }
        sets["Birds, F1"] = {
            "data": root / "multilabel/birds/birds-train.arff",
            "test": root / "multilabel/birds/birds-test.arff",
        }
    return sets


def summary(values: list[float]) -> str:
    return f"{100 * np.mean(values):.1f} ± {100 * np.std(values, ddof=1):.1f}"


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    with tempfile.TemporaryDirectory() as out:
        runs = {
            title: [fk.compare(**options, seed=seed, out=out, overwrite=True) for seed in seeds]
            for title, options in data_sets().items()
        }

    def print_table(key: str, last_row: str, last_value: Any) -> None:
        print_row("Method", *runs)
        print_row(*["---"] * (len(runs) + 1))
        for name in next(iter(runs.values()))[0]["methods"]:
            cells = [summary([r["methods"][name][key] for r in rs]) for rs in runs.values()]
            print_row(f"`{name}`", *cells)
        print_row(last_row, *(summary([last_value(r) for r in rs]) for rs in runs.values()))
        print()

    print_table("test", "Selected on validation", lambda r: r["methods"][r["selected"]]["test"])
    print_table("empty_share", "True labels", lambda r: r["data"]["test"]["empty_share"])


if __name__ == "__main__":
    main()
