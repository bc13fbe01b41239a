"""Score every method under both recipes, and print the tables of docs/results.md.

python benchmarks/methods.py [SET ...] [--seeds N] [--keep DIR]

The sets are looked for in the folder that FMEASURE_DATA names. This trains and scores as `compare`
does, but scores F1 and F2 from one training, and saves no model.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fmeasure_keras.models._placement import choose_placement
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.study._methods import compare_methods
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study._splits import load_splits
from fmeasure_keras.study.recipes._networks import HEADS
from fmeasure_keras.study.recipes._recipes import RECIPES
from fmeasure_keras.study.recipes._training import Trainer

from _tables import print_table

SETS = ("ucmerced", "scene", "yeast", "enron", "medical", "birds", "bibtex")
BETAS = ("1", "2")


def run(name: str, recipe: str, seed: int) -> dict[str, Any]:
    root = Path(os.environ["FMEASURE_DATA"])
    if name == "ucmerced":
        sources = {
            "data": root / "ucmerced/LandUse_Multilabeled.txt",
            "images": root / "ucmerced/images",
            "backbone": "hf://timm/resnet18.a1_in1k",
        }
    else:
        stem = root / "multilabel" / name / name
        sources = {"data": f"{stem}-train.arff", "test": f"{stem}-test.arff"}
    placement = choose_placement("auto", False)
    settings = Settings(**sources, recipe=recipe, seed=seed, placement=placement)

    keras.utils.set_random_seed(seed)
    start = time.monotonic()
    splits = load_splits(settings)
    trained = RECIPES[recipe](Trainer(splits.train, splits.validation, settings), HEADS)
    result = {}
    for beta in BETAS:
        comparison = compare_methods(trained, splits.test, Objective(float(beta)), settings)
        result[beta] = {"selected": comparison.selected, "methods": comparison.results}
    return {**result, "seconds": time.monotonic() - start}


def kept_run(name: str, recipe: str, seed: int, folder: Path | None) -> dict[str, Any]:
    path = folder and folder / f"{name}-{recipe}-{seed}.json"
    if path and path.exists():
        return json.loads(path.read_text())
    result = run(name, recipe, seed)
    print(name, recipe, seed, f"{result['seconds']:.0f} s", file=sys.stderr)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return result


def cell(runs: list[dict[str, Any]], method: str | None) -> str:
    scores = [100 * run["methods"][method or run["selected"]]["test"] for run in runs]
    spread = f" ± {np.std(scores, ddof=1):.1f}" if method is None and len(runs) > 1 else ""
    return f"{np.mean(scores):.1f}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help=", ".join(SETS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--keep", type=Path, help="keep each run here, and reuse those already kept"
    )
    arguments = parser.parse_args()
    names, seeds = arguments.sets or SETS, range(arguments.seeds)
    if "FMEASURE_DATA" not in os.environ or set(names) - set(SETS):
        parser.error(f"set FMEASURE_DATA, and choose among {', '.join(SETS)}")

    for recipe in RECIPES:
        runs = [[kept_run(name, recipe, seed, arguments.keep) for seed in seeds] for name in names]
        for beta in BETAS:
            columns = [[run[beta] for run in column] for column in runs]
            methods = columns[0][0]["methods"]
            rows = [[f"`{m}`", *(cell(column, m) for column in columns)] for m in methods]
            rows.append(["Selected", *(cell(column, None) for column in columns)])
            print_table([f"F{beta}, {recipe}", *names], rows)
        seconds = [f"{max(run['seconds'] for run in column):.0f}" for column in runs]
        print_table([recipe, *names], [["Longest run, s", *seconds]])


if __name__ == "__main__":
    main()
