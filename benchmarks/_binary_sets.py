"""The imbalanced binary problems of `adaptive_study.py`. Each is a function of a seed."""

import csv
import functools
import gzip
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import fmeasure_keras as fk

FASHION_MNIST = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
SHIRT, EXCITEMENT, AIRPLANE = 6, 13, 0
VOCABULARY = 1000
SIMULATED_ROWS = 6000


class Part(NamedTuple):
    """Features `(n, d)` and labels `(n,)`."""

    x: np.ndarray
    y: np.ndarray


Splits = tuple[Part, Part, Part]
Problem = Callable[[int], Splits]


def local_problems() -> dict[str, Problem]:
    """Return every problem whose files are on this machine."""
    problems: dict[str, Problem] = {}
    if "FMEASURE_DATA" in os.environ:
        root = Path(os.environ["FMEASURE_DATA"])
        for folder in sorted(path for path in (root / "binary").iterdir() if path.is_dir()):
            problems[folder.name] = functools.partial(table, folder)
        emotions = functools.partial(go_emotions, root / "text/goemotions")
        problems["goemotions"] = functools.partial(emotions, flipped=0)
        problems["goemotions-flipped"] = functools.partial(emotions, flipped=0.1)
    if FASHION_MNIST.is_dir():
        problems["fashion-mnist"] = fashion_mnist
    for thickness in (0.0313, 0.2817):
        problems[f"vessel-{thickness}"] = functools.partial(
            simulation, fk.data.simulate_pressure_vessels, head_thickness=thickness
        )
    for axes in ((3.2, 5.0), (3.8, 4.2105)):
        problems[f"tank-{axes[0]}"] = functools.partial(
            simulation, fk.data.simulate_tanks, semi_axes=axes
        )
    return problems


def table(folder: Path, seed: int) -> Splits:
    """Read a UCI set, as CSV or KEEL files whose last column is the class."""
    files = sorted([*folder.glob("*.csv"), *folder.glob("*.dat")], reverse=True)
    frames = [pd.read_csv(path, header=None, comment="@", skipinitialspace=True) for path in files]
    frame = pd.concat(frames)
    classes = frame.pop(frame.columns[-1]).astype(str).str.strip(" .")
    assert classes.nunique() == 2, folder
    y = (classes == classes.value_counts().idxmin()).to_numpy()
    rows = Part(pd.get_dummies(frame).to_numpy("float32"), y)
    if len(files) == 1:
        return _standardized(*_three_ways(rows, seed))
    is_train = np.arange(len(y)) < len(frames[0])
    return _standardized(*_hold_out(_take(rows, is_train), 0.2, seed), _take(rows, ~is_train))


def simulation(simulate: Callable[..., Any], seed: int, **options: Any) -> Splits:
    return _standardized(*_three_ways(Part(*simulate(SIMULATED_ROWS, seed=seed, **options)), seed))


def fashion_mnist(seed: int) -> Splits:
    def read(prefix: str) -> Part:
        pixels, labels = (
            np.frombuffer(gzip.decompress((FASHION_MNIST / name).read_bytes()), "uint8")
            for name in (f"{prefix}-images-idx3-ubyte.gz", f"{prefix}-labels-idx1-ubyte.gz")
        )
        return Part(pixels[16:].reshape(-1, 28 * 28).astype("float32") / 255, labels[8:] == SHIRT)

    return *_hold_out(read("train"), 0.2, seed), read("t10k")


def go_emotions(folder: Path, seed: int, *, flipped: float) -> Splits:
    def read(name: str) -> Part:
        rows = pd.read_csv(
            folder / name, sep="\t", header=None, quoting=csv.QUOTE_NONE, na_filter=False
        )
        y = [str(EXCITEMENT) in ids.split(",") for ids in rows[1]]
        return Part(rows[0].to_numpy(), np.array(y))

    train, validation, test = _bags_of_words(*map(read, ("train.tsv", "dev.tsv", "test.tsv")))
    flips = np.random.default_rng(seed).permutation(len(train.y)) < flipped * len(train.y)
    return Part(train.x, train.y ^ flips), validation, test


def cifar10(seed: int) -> Splits:
    train, test = (
        Part(x.reshape(len(x), -1).astype("float32") / 255, y == AIRPLANE)
        for x, y in _from_tfds("cifar10")
    )
    return *_hold_out(train, 0.2, seed), test


def imdb(seed: int) -> Splits:
    train, test = (Part(x, y == 1) for x, y in _from_tfds("imdb_reviews"))
    positives = np.random.default_rng(seed).permutation(np.flatnonzero(train.y))
    train = _take(train, np.concatenate([np.flatnonzero(~train.y), positives[:1000]]))
    return _bags_of_words(*_hold_out(train, 0.2, seed), test)


DOWNLOADS: dict[str, Problem] = {"cifar10": cifar10, "imdb": imdb}


def _from_tfds(name: str) -> Any:
    try:
        import tensorflow_datasets as tfds
    except ImportError:
        raise SystemExit("Run: pip install tensorflow-datasets importlib_resources") from None
    return tfds.as_numpy(
        tfds.load(name, split=["train", "test"], batch_size=-1, as_supervised=True)
    )


def _take(rows: Part, index: np.ndarray) -> Part:
    return Part(rows.x[index], rows.y[index])


def _hold_out(rows: Part, share: float, seed: int) -> tuple[Part, Part]:
    kept, held = train_test_split(
        np.arange(len(rows.y)), test_size=share, stratify=rows.y, random_state=seed
    )
    return _take(rows, kept), _take(rows, held)


def _three_ways(rows: Part, seed: int) -> Splits:
    rest, test = _hold_out(rows, 0.25, seed)
    return *_hold_out(rest, 1 / 3, seed), test


def _standardized(*parts: Part) -> Splits:
    return _transformed(StandardScaler().fit(parts[0].x).transform, *parts)


def _bags_of_words(*parts: Part) -> Splits:
    words = CountVectorizer(max_features=VOCABULARY, binary=True, dtype="float32").fit(parts[0].x)
    return _transformed(lambda texts: words.transform(texts).toarray(), *parts)


def _transformed(transform: Callable[[np.ndarray], np.ndarray], *parts: Part) -> Splits:
    train, validation, test = (Part(transform(part.x), part.y) for part in parts)
    return train, validation, test
