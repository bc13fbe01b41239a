"""`select` and `compare` under a floor, and `compare` on copies of rows."""

import json
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import precision_score, recall_score

import fmeasure_keras as fk
from fmeasure_keras import cli
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study._splits import load_splits

pytestmark = pytest.mark.usefixtures("few_epochs")


def table_of(rng, rows, names):
    x = rng.normal(size=(rows, 3))
    y = 3 * x[:, : len(names)] + rng.logistic(size=(rows, len(names))) > 1
    table = pd.DataFrame(x, columns=["a", "b", "c"])
    table[names] = y.astype(int)
    return table


def test_select_keeps_a_floor_for_each_label_and_predict_applies_it(rng, capsys):
    names = ["<b>cat", "dog", "noise"]
    p = special.expit(rng.normal(0, 2, (800, 3)))
    y = rng.random(p.shape) < np.where([True, True, False], p, 0.1)
    for name, values in (("labels.csv", y.astype(int)), ("scores.csv", p)):
        pd.DataFrame(values, columns=names).to_csv(name, index=False)
    floor = "--min-precision 0.85 --confidence 0.95 --average macro"
    assert cli.main(f"select labels.csv scores.csv {floor} --out rule".split()) == 0
    printed = capsys.readouterr()
    assert "Warning: No threshold keeps a precision of 0.85" in printed.err
    assert "2 of 3 labels keep a precision of 85%" in " ".join(printed.out.split())

    report = json.loads(Path("rule/report.json").read_text())
    cuts = report["floor"].pop("cuts")
    assert report["floor"].pop("minima") is None
    assert report["floor"] == {"measure": "precision", "minimum": 0.85, "confidence": 0.95}
    assert sum(note.startswith("No threshold") for note in report["notes"]) == 1
    page = Path("rule/report.html").read_text("utf-8")
    assert f"<td>{cuts['dog']['threshold']:.4g}</td>" in page
    assert "<b>cat" not in page
    assert "cross-validation" not in page

    assert cli.main(["predict", "rule", "scores.csv", "--out", "tags.jsonl"]) == 0
    tags = [json.loads(line)["labels"] for line in Path("tags.jsonl").read_text().splitlines()]
    assert not any("noise" in row for row in tags)
    has_dog = ["dog" in row for row in tags]
    assert precision_score(y[:, 1], has_dog) == pytest.approx(cuts["dog"]["precision"])


@pytest.mark.parametrize(
    ("names", "options"),
    [(["sick"], {}), (["y_1", "y_2"], {"average": "macro", "recipe": "tuned"})],
)
def test_compare_ships_the_floor_and_says_what_test_rows_made_of_it(names, options, rng):
    train, test = (table_of(rng, rows, names) for rows in (1500, 500))
    report = fk.compare(train, test=test, min_recall=0.9, out="run", verbose=False, **options)
    assert (report["selected"], list(report["methods"])) == ("floor", ["br", "br_glob", "floor"])
    assert list(report["floor"]["cuts"]) == names
    # The rows that set the cut are neither trained on nor, under the paper's recipe, stop training.
    rows = [report["data"][part]["rows"] for part in ("train", "validation")]
    assert rows == [1260 if "recipe" in options else 960, 240]
    predictor = keras.saving.load_model("run/model.keras")
    labels = predictor.predict(test[["a", "b", "c"]], verbose=0)["labels"]
    recalls = [recall_score(test[name], labels[:, place]) for place, name in enumerate(names)]
    assert 0.87 < min(recalls) <= max(recalls) < 1
    met = sum(recall >= 0.9 for recall in recalls)
    said = f"met by {met} of" if names[1:] else f"recall was {recalls[0]:.1%}"
    assert said in report["notes"][0]
    assert "90% confidence" in Path("run/report.html").read_text("utf-8")


def test_compare_refuses_a_floor_for_each_row_before_it_trains(rng, capsys):
    with pytest.raises(ValueError, match="for each row by itself"):
        fk.compare(table_of(rng, 50, ["y_1", "y_2"]), min_precision=0.8)
    assert "Training" not in capsys.readouterr().err


def test_copies_stay_on_one_side_of_every_split(rng):
    table = table_of(rng, 200, ["sick"])
    oversampled = pd.concat([table, *[table[table["sick"] == 1]] * 3], ignore_index=True)
    splits = load_splits(Settings(data=oversampled))
    parts = [set(rows.x[:, 0]) for rows in (splits.train, splits.validation, splits.test)]
    assert sum(map(len, parts)) == len(set.union(*parts)) == 200
    # One label would train the two heads of the adaptive loss as well.
    two_labels = oversampled.assign(old=(oversampled["b"] > 0).astype(int))
    report = fk.compare(
        two_labels, read_options={"label_columns": ["sick", "old"]}, average="micro", verbose=False
    )
    note = f"{len(oversampled) - 200} of the {len(oversampled)} rows are exact copies"
    assert any(x.startswith(note) for x in report["notes"])


def test_rare_classes_keep_their_share_beside_copies(rng):
    classes = np.repeat(list("abcde"), [300, 100, 10, 10, 10])
    table = pd.DataFrame(rng.normal(size=(430, 3)), columns=list("xyz")).assign(label=classes)
    copied = pd.concat([table, table[:40]], ignore_index=True)
    splits = load_splits(Settings(data=copied, is_multiclass=True))
    assert splits.is_copy.sum() == 40
    assert all(rows.y.any(axis=0).all() for rows in (splits.train, splits.validation, splits.test))
