"""Score every method under both recipes, and print the tables of docs/results.md.

python benchmarks/methods.py [SET ...] [--recipes NAME ...] [--seeds N] [--keep DIR]
    [--image-size N] [--fine-tune-epochs N]

The sets are looked for in the folder that FMEASURE_DATA names. This trains and scores as `compare`
does, but scores every objective from one training, and saves no model. F1 judges any fine-tuning.
"""

import argparse
import json
import os
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fmeasure_keras.contest._contest import Contest
from fmeasure_keras.contest._tasks import LABELS
from fmeasure_keras.inputs._kind import Rows
from fmeasure_keras.models._placement import choose_placement
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.study._methods import compare_methods
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study._splits import load_splits
from fmeasure_keras.study.recipes._networks import HEADS
from fmeasure_keras.study.recipes._recipes import RECIPES, Trained
from fmeasure_keras.study.recipes._training import Trainer

from _tables import print_table

BACKBONES = {
    "ucmerced-vgg16": "vgg16",
    "ucmerced-resnet18": "hf://timm/resnet18.a1_in1k",
    "ucmerced-dinov2": "hf://facebook/dinov2-small",
}
SETS = (*BACKBONES, "scene", "yeast", "enron", "medical", "birds", "bibtex")
OBJECTIVES = {
    "F1": Objective(1.0),
    "F2": Objective(2.0),
    "Macro F1": Objective(1.0, "macro", zero_division=0.0),
    "Micro F1": Objective(1.0, "micro", zero_division=0.0),
}


def run(name: str, recipe: str, seed: int, options: dict[str, int]) -> dict[str, Any]:
    root = Path(os.environ["FMEASURE_DATA"])
    if name in BACKBONES:
        sources = {
            "data": root / "ucmerced/LandUse_Multilabeled.txt",
            "images": root / "ucmerced/images",
            "backbone": BACKBONES[name],
        }
    else:
        stem = root / "multilabel" / name / name
        sources = {"data": f"{stem}-train.arff", "test": f"{stem}-test.arff"}
    placement = choose_placement("auto", False)
    settings = Settings(**sources, **options, recipe=recipe, seed=seed, placement=placement)

    keras.utils.set_random_seed(seed)
    start = time.monotonic()
    splits = load_splits(settings)
    for_f1 = Contest(LABELS, OBJECTIVES["F1"], folds=5, seed=seed)
    trained = RECIPES[recipe](Trainer(splits.train, splits.validation, settings, for_f1), HEADS)
    return {**scores_of(trained, splits.test, seed), "seconds": time.monotonic() - start}


def scores_of(trained: Trained, test: Rows, seed: int) -> dict[str, Any]:
    result = {}
    sigmoids = replace(
        trained, taggers={"br": trained.taggers["br"]}, held_out={"br": trained.held_out["br"]}
    )
    for title, objective in OBJECTIVES.items():
        heads = trained if objective.is_instance_wise else sigmoids
        contest = Contest(LABELS, objective, folds=5, seed=seed)
        comparison = compare_methods(heads, test, contest, verbose=False)
        result[title] = {"selected": comparison.selected, "methods": comparison.results}
    training = {head: tagger.history for head, tagger in trained.taggers.items()}
    return {**result, "training": training}


def kept_run(
    name: str, recipe: str, seed: int, options: dict[str, int], folder: Path | None
) -> dict[str, Any]:
    parts = [name, recipe, str(seed), *(f"{key}={value}" for key, value in options.items())]
    path = folder and folder / f"{'-'.join(parts)}.json"
    if path and path.exists():
        return json.loads(path.read_text())
    result = run(name, recipe, seed, options)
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
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--keep", type=Path, help="keep each run here, and reuse those already kept"
    )
    parser.add_argument("--image-size", type=int)
    parser.add_argument("--fine-tune-epochs", type=int)
    arguments = parser.parse_args()
    given = {"image_size": arguments.image_size, "fine_tune_epochs": arguments.fine_tune_epochs}
    options = {key: value for key, value in given.items() if value}
    names, seeds = arguments.sets or SETS, range(arguments.seeds)
    if "FMEASURE_DATA" not in os.environ or set(names) - set(SETS):
        parser.error(f"set FMEASURE_DATA, and choose among {', '.join(SETS)}")

    for recipe in arguments.recipes:
        runs = [
            [kept_run(name, recipe, seed, options, arguments.keep) for seed in seeds]
            for name in names
        ]
        for title in OBJECTIVES:
            columns = [[run[title] for run in column] for column in runs]
            methods = columns[0][0]["methods"]
            rows = [[f"`{m}`", *(cell(column, m) for column in columns)] for m in methods]
            rows.append(["Selected", *(cell(column, None) for column in columns)])
            print_table([f"{title}, {recipe}", *names], rows)
        seconds = [f"{max(run['seconds'] for run in column):.0f}" for column in runs]
        print_table([recipe, *names], [["Longest run, s", *seconds]])


if __name__ == "__main__":
    main()
