"""Each command opens each of its tables once."""

import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fmeasure_keras import cli
from fmeasure_keras.runs._results import DisplayedReport
from fmeasure_keras.study._splits import load_splits

OPENED = Counter()


def _count_openings(event, arguments):
    if event == "open" and isinstance(arguments[0], str | os.PathLike):
        OPENED[Path(arguments[0]).name] += 1


@pytest.fixture(scope="module", autouse=True)
def _audit():
    sys.addaudithook(_count_openings)


def openings(command):
    """Return how often the command opens each file that it names."""
    files = {word for word in command.split() if Path(word).is_file()}
    OPENED.clear()
    assert cli.main([*command.split(), "--quiet"]) == 0
    return [OPENED[name] for name in files]


def test_select_predict_and_score(no_saved_model, rng):
    scores = pd.DataFrame(rng.random((60, 2)), columns=["cat", "dog"]).rename_axis("id")
    labels = rng.random((60, 2)) < scores
    labels.to_csv("labels.txt")
    labels.to_excel("labels.xlsx")
    labels.join(scores.add_prefix("p_")).to_csv("both.csv")
    scores.to_csv("scores.csv.zip")
    scores.reset_index().to_json("scores.jsonl", orient="records", lines=True)
    np.save("scores.npy", scores)
    assert openings("select labels.xlsx scores.csv.zip --average micro --out rule") == [1, 1]
    assert openings("select both.csv both.csv --average micro --out other") == [1]
    assert openings("predict rule scores.npy") == [1]
    assert openings("predict rule scores.jsonl --like labels.txt --out tags.csv") == [1, 1]
    assert openings("score labels.txt tags.csv") == [1, 1]


def test_compare(rng, monkeypatch):
    frame = pd.DataFrame({"size": rng.random(80), "target": rng.random(80) < 0.5})
    frame[:60].to_parquet("train.parquet")
    frame[60:].to_csv("test.csv.gz")

    # Training opens neither.
    def read_only(settings, *_):
        load_splits(settings)
        return report

    report = DisplayedReport(settings={"out": "run"})
    monkeypatch.setattr("fmeasure_keras.study._compare._run", read_only)
    assert openings("compare train.parquet --test test.csv.gz") == [1, 1]
