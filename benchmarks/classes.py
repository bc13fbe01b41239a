"""Measure the rules for one class a row, and print the tables of the manual.

python benchmarks/classes.py [SECTION ...]

`gain` reads each `classes/NAME/scores.npz` in the folder that FMEASURE_DATA names: class numbers
and probabilities, as `y_held`, `p_held`, `y_test` and `p_test`. `comparisons` needs it too.
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier

import fmeasure_keras as fk
from fmeasure_keras.contest._request import Request
from fmeasure_keras.rules._class_rules import CLASS_RULES

from _tables import parse_sections, print_table

# Two halves, each of classes and their probabilities.
Halves = list[tuple[np.ndarray, np.ndarray]]

ADULT = "age work weight school years marriage job role race sex gain loss hours country income"


def data(path: str) -> Path:
    return Path(os.environ["FMEASURE_DATA"], path)


def macro_f1(y: np.ndarray, classes: Any) -> float:
    return 100 * f1_score(y, np.asarray(classes), average="macro")


def print_gains(models: dict[str, Halves]) -> None:
    """Fit on each half, and score the other."""
    rows, means = [], []
    for name, halves in models.items():
        scores = []
        for held, (y, p) in (halves, halves[::-1]):
            contest, held_out = Request().read(*held)
            rival = CLASS_RULES["bias"].fit(held_out, contest.objective).layer()
            decoders = (fk.layers.ClassDecoder(), rival, fk.select_decoder(*held).decoder)
            scores.append([macro_f1(y, decoder(p)["classes"]) for decoder in decoders])
        means.append(np.mean(scores, axis=0))
        gains = " and ".join(f"{ours - plain:+.1f}" for plain, _, ours in scores)
        rows.append([name, f"{len(y):,} × {p.shape[1]}", *(f"{x:.1f}" for x in means[-1]), gains])
    rows.append(["Mean", "", *(f"{x:.1f}" for x in np.mean(means, axis=0)), ""])
    rules = ["Argmax", "Tuned biases", "Selected rule"]
    print_table(["Model", "Rows × classes", *rules, "Its gains over argmax"], rows)


def gain() -> None:
    files = {path.parent.name: np.load(path) for path in sorted(data("classes").glob("*/*.npz"))}
    parts = ("held", "test")
    print_gains({name: [(x[f"y_{k}"], x[f"p_{k}"]) for k in parts] for name, x in files.items()})


def balanced() -> None:
    """Where the classes are equally common, argmax is nearly the best rule."""
    rng = np.random.default_rng(1)
    x, y = load_digits(return_X_y=True)
    train, *halves = np.array_split(rng.permutation(len(y)), 3)
    x = x / 16 + rng.normal(0, 0.3, x.shape)
    models = {
        "Digits, linear": LogisticRegression(max_iter=500),
        "Digits, naive Bayes": GaussianNB(),
        "Digits, a network": MLPClassifier(max_iter=2000, random_state=0),
    }
    fitted = {name: model.fit(x[train], y[train]) for name, model in models.items()}
    print_gains({k: [(y[i], m.predict_proba(x[i])) for i in halves] for k, m in fitted.items()})


def sources() -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    files = sorted(data("ucmerced/images").rglob("*.jpg"))
    scenes = pd.DataFrame(
        {"image": [x.stem for x in files], "label": [x.parent.name for x in files]}
    )
    backbone = {"backbone": "hf://timm/resnet18.a1_in1k", "image_size": 64}
    yield "UC Merced's scenes", scenes, {"images": data("ucmerced/images"), **backbone}

    options = {"sep": "\t", "names": ["text", "label", "id"], "dtype": str, "quoting": 3}
    texts = pd.read_csv(data("text/goemotions/train.tsv"), **options)
    yield "GoEmotions", texts[~texts["label"].str.contains(",")][:12_000], {}

    people = pd.read_csv(data("binary/adult/adult-train.csv"), names=ADULT.split())
    people = people[people["job"].str.strip() != "?"][:12_000].drop(columns="weight")
    yield "Adult's occupations", people.rename(columns={"job": "label"}), {}


def comparisons() -> None:
    rows = []
    for name, frame, options in sources():
        for recipe in ("paper", "tuned"):
            with tempfile.TemporaryDirectory() as out:
                report = fk.compare(frame, task="classes", recipe=recipe, out=out, **options)
            keys = ("argmax", "bias", report["selected"])
            plain, rival, ours = (report["methods"][key] for key in keys)
            ends = " to ".join(f"{100 * end:+.1f}" for end in ours["gain_interval"])
            scores = (f"{100 * method['test']:.1f}" for method in (plain, rival, ours))
            rows.append([name, recipe, *scores, ends])
    rules = ["Argmax", "Tuned biases", "Selected rule"]
    print_table(["Data", "Recipe", *rules, "Its gain over argmax"], rows)


def main() -> None:
    sections = {f.__name__: f for f in (gain, balanced, comparisons)}
    for name in parse_sections(__doc__, sections).sections:
        print(f"## {name}\n", flush=True)
        if name == "balanced" or "FMEASURE_DATA" in os.environ:
            sections[name]()
        else:
            print("Skipped: FMEASURE_DATA is not set.\n")


if __name__ == "__main__":
    main()
