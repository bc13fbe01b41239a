"""The time to read real label files, and the memory that `predict` needs as its input grows.

It also measures the memory that `score` needs for very many classes.

    python benchmarks/reading.py

The label files are looked for in the folder that FMEASURE_DATA names.
"""

import contextlib
import os
import tempfile
from functools import partial
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from sklearn.datasets import dump_svmlight_file

import fmeasure_keras as fk
from fmeasure_keras import cli

from _tables import print_table
from _timing import in_new_processes, peak_megabytes, seconds

LABEL_FILES = {
    "Planet": "labels/planet/train_v2.csv",
    "GoEmotions": "text/goemotions/train.tsv",
    "delicious": "multilabel/delicious/delicious-train.arff",
}
FEATURES = [str(number) for number in range(1, 11)]
SIZES = (20_000, 200_000)
WRITERS = {
    ".csv": partial(pd.DataFrame.to_csv, index=False),
    ".csv.gz": partial(pd.DataFrame.to_csv, index=False),
    ".jsonl": partial(pd.DataFrame.to_json, orient="records", lines=True),
    ".xlsx": partial(pd.DataFrame.to_excel, index=False),
    ".svm": lambda x, path: dump_svmlight_file(x, np.ones(len(x)), str(path), zero_based=False),
}


def time_to_read(name: str) -> list[str]:
    path = Path(os.environ["FMEASURE_DATA"], LABEL_FILES[name])
    read = partial(fk.data.read_labels, path, verbose=False)
    return [name, f"{len(read().ids):,}", f"{seconds({name: read}, repeats=3)[name]:.2f}"]


def memory_to_predict(path: Path) -> str:
    model = keras.Sequential([keras.Input((len(FEATURES),)), keras.layers.Dense(3, "sigmoid")])
    predictor = fk.with_decoder(model, fk.layers.ThresholdDecoder(), feature_names=FEATURES)
    options = {"out": f"{path}.out", "id_column": "none", "verbose": False}
    return f"{peak_megabytes(partial(fk.predict, predictor, path, **options)):.0f}"


def memory_to_score(path: Path) -> str:
    with contextlib.redirect_stdout(None):
        return f"{peak_megabytes(partial(cli.main, ['score', str(path), '--quiet'])):.0f}"


def main() -> None:
    if "FMEASURE_DATA" in os.environ:
        print_table(["File", "Rows", "Seconds to read"], map(time_to_read, LABEL_FILES))
    rows = []
    x = pd.DataFrame(np.random.default_rng(0).random((max(SIZES), len(FEATURES))), columns=FEATURES)
    with tempfile.TemporaryDirectory() as folder:
        for suffix, write in WRITERS.items():
            paths = [Path(folder, f"{size}{suffix}") for size in SIZES]
            for size, path in zip(SIZES, paths, strict=True):
                write(x[:size].round(4), path)
            rows.append([f"`{suffix}`", *in_new_processes(memory_to_predict, paths)])
        true, other = np.random.default_rng(0).integers(5000, size=(2, 50_000))
        columns = {"y_true": true, "y_pred": np.where(other % 4, true, other)}
        ("c" + pd.DataFrame(columns).astype(str)).to_csv(path := Path(folder, "a.csv"), index=False)
        classes = ["50,000", "5,000", *in_new_processes(memory_to_score, [path])]
    print_table(["Format", *(f"Peak MB for {size:,} rows" for size in SIZES)], rows)
    print_table(["Rows", "Classes", "Peak MB to score"], [classes])


if __name__ == "__main__":
    main()
