"""`select`, `compare` and `predict` with a column of classes."""

import csv
import json
import re
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, metrics

import fmeasure_keras as fk
from fmeasure_keras import cli
from fmeasure_keras.data._training_files import TrainingFiles
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.study.recipes._regression import fit_logistic

from support import each_recipe, page_text, softmax_outputs, to_numpy, write_arff, write_images

NAMES = np.array(["owl, barn", "<b>cat", "=dog", "hot dog"])


def read(content, name="labels.csv", test=None, **options):
    Path(name).write_text(content, "utf-8")
    return TrainingFiles.read(name, test, Options(is_multiclass=True, **options), True, False).each[
        -1
    ]


def classes_in(rows):
    return [rows.names[row.argmax()] if row.max() > 0 else None for row in rows.dense_y()]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('id,label\na,hot dog\nb,"owl, barn"\nc,dog', {}, ["hot dog", "owl, barn", "dog"]),
        ("id,label\na,0\nb,1\nc,1", {}, ["0", "1", "1"]),
        ("id,sick\na,no\nb,yes\nc,yes", {}, ["no", "yes", "yes"]),
        ("id,label\na,10.0\nb,2\nc,10", {}, ["10", "2", "10"]),
        ("id,label\na,-1\nb,1\nc,1", {}, ["-1", "1", "1"]),
        ("id,male,age,target\na,1,0.5,2\nb,0,0.7,0\nc,1,0.1,1", {}, ["2", "0", "1"]),
        ("id,x,y\na,1,0\nb,0,1\nc,0,1", {}, ["x", "y", "y"]),
        ("id,x,y\na,1,0\nb,0,1\nc,0,1", {"label_columns": ["x"]}, ["1", "0", "0"]),
        ("id,labels\na,['x']\nb,['y z']", {}, ["x", "y z"]),
        ("id,label\na,x\nb,\nc,NA\nd,-1\ne,y", {"unknown_labels": "drop"}, ["x", "y"]),
        ("id,label\na,x\nb,?\nc,y", {"unknown_labels": "keep"}, ["x", None, "y"]),
        ("__label__x one\n__label__y two", {"name": "train.txt"}, ["x", "y"]),
        ("2 1:0.5\n0 2:1\n2 1:1", {"name": "train.libsvm"}, ["2", "0", "2"]),
        (
            "@relation r\n@attribute f numeric\n@attribute k {y,x}\n@data\n1,x\n2,y",
            {"name": "weka.arff"},
            ["x", "y"],
        ),
    ],
)
def test_a_column_of_classes_is_read_whole(content, options, expected):
    assert classes_in(read(content, **options)) == expected


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("id,label\na,x\nb,\nc,y", {}, "line 3.*unknown.*'drop'"),
        ("id,label\na,x\nb,\nc,y", {"unknown_labels": "absent"}, "cannot be read as absent"),
        ("id,label\na,x\nb,y", {"positive_label": "x"}, "Leave one of the two out"),
        ("id,x,y\na,1,1\nb,0,1", {}, "2 labels for row 'a'"),
        ("id,x,y\na,1,0\nb,0,0\nc,0,1", {}, "0 labels for row 'b'"),
        ("id,label\na,x\na,y\nb,y", {}, "2 labels for row 'a'"),
        ("id,labels\na,x|y\nb,y", {"tag_separator": "|"}, "2 labels for row 'a'"),
    ],
)
def test_rows_without_one_class_are_refused(content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


def test_a_file_of_several_labels_does_not_pass_for_classes(rng):
    path = write_arff(Path("toy.arff"), rng.random((9, 3)), np.ones((9, 2)))
    with pytest.raises(ValueError, match="2 labels"):
        read(path.read_text(), path)


def test_a_test_file_may_spell_the_classes_otherwise():
    Path("test.csv").write_text("id,kind\nc,<=50k.\nd,other")
    assert classes_in(read("id,kind\na,>50K\nb,<=50K", test="test.csv")) == ["<=50K", "other"]


@pytest.mark.parametrize("form", ["names", "numbers", "arrays"])
def test_select_and_predict_equal_the_python_call(form, rng, capsys):
    y, p = softmax_outputs(rng, 300)
    ids = pd.Index([f"r{row}" for row in range(300)], name="id")
    files = ["labels.npy", "scores.npy"] if form == "arrays" else ["labels.csv", "scores.csv"]
    names = np.array(list("0123")) if form == "arrays" else NAMES
    np.save("labels.npy", y)
    np.save("scores.npy", p)
    pd.Series(y if form == "numbers" else NAMES[y], ids, name="kind").to_csv("labels.csv")
    pd.DataFrame(p, ids, NAMES).to_csv("scores.csv")
    assert cli.main(["select", *files, "--task", "classes", "--out", "rule"]) == 0
    decoder, report = fk.select_decoder(y, pd.DataFrame(p, columns=names))
    output = capsys.readouterr()
    assert str(report) in output.out
    assert "Warning" not in output.err

    stored = json.loads(Path("rule/report.json").read_text("utf-8"))
    assert (stored["task"], stored["confusions"][0]) == ("classes", vars(report.confusions[0]))
    page = Path("rule/report.html").read_text("utf-8")
    assert "The commonest confusions" in page
    assert "<b>cat" not in page
    expected = names[to_numpy(decoder(p)["classes"])].tolist()
    fk.predict("rule", files[1], out="classes.jsonl")
    assert pd.read_json("classes.jsonl", lines=True, dtype=False)["class"].tolist() == expected
    for format, heading in (("csv", "class"), ("kaggle", "tags")):
        fk.predict("rule", files[1], out=f"{format}.csv", format=format)
        rows = csv.DictReader(Path(f"{format}.csv").read_text("utf-8").splitlines())
        assert [row[heading] for row in rows] == [x.replace("=", "'=") for x in expected]


def test_select_scores_both_of_two_classes_however_they_are_given(rng, no_saved_model):
    y, p = softmax_outputs(rng, 200, k=2)
    expected = metrics.f1_score(y, p.argmax(axis=1), average="macro")
    for truth, scores in [(np.eye(2)[y], p), (y, p), (y, p[:, 1])]:
        np.save("y.npy", truth)
        np.save("p.npy", scores)
        command = ["select", "y.npy", "p.npy", "--average", "macro", "--out", "x", "--overwrite"]
        assert cli.main(command) == 0
        rules = json.loads(Path("x/report.json").read_text("utf-8"))["rules"]
        assert rules["argmax"]["fbeta"] == pytest.approx(expected)
        assert fk.predict("x", "p.npy", out="tags.csv", overwrite=True) == 200


def test_the_softmax_regression_equals_scikit_learns(rng):
    y, p = softmax_outputs(rng, 500)
    x = np.log(p) @ rng.normal(size=(4, 6)).astype("float32") / 3
    ours = fit_logistic(x, np.eye(4)[y], l2=1, tolerance=1e-7, is_multiclass=True)
    theirs = linear_model.LogisticRegression(tol=1e-8, max_iter=500).fit(x.astype(float), y)
    np.testing.assert_allclose(ours.probabilities(x, True), theirs.predict_proba(x), atol=5e-3)


def table(rng):
    y, p = softmax_outputs(rng, 300)
    frame = pd.DataFrame(np.log(p), columns=list("abcd")).assign(flag=rng.integers(0, 2, 300))
    frame.assign(label=NAMES[y]).to_csv("data.csv", index_label="id")
    return [], "data.csv"


def texts(rng):
    y = rng.choice(4, 300, p=[0.5, 0.3, 0.1, 0.1])
    cues = np.array(["hoots", "purrs", "barks", "sizzles"])
    words = ["the", "one", "that", "we", "saw", "today", "often"]
    sentences = [" ".join([*rng.choice(words, 5), cues[k]]) + "." for k in y]
    pd.DataFrame({"text": sentences, "label": NAMES[y]}).to_csv("data.csv", index_label="id")
    return [], "data.csv"


def images(rng):
    _, y = write_images(Path(), rng, count=100, side=4)
    classes = {"id": [f"{row:03}" for row in range(100)], "label": NAMES[y[:, :2] @ [1, 2]]}
    pd.DataFrame(classes).to_csv("data.csv", index=False)
    keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Conv2D(6, 1)]).save("backbone.keras")
    return ["--images", "images", "--backbone", "backbone.keras"], "images"


@each_recipe
@pytest.mark.parametrize("write", [table, texts, images])
def test_compare_trains_a_softmax(write, recipe, few_epochs, rng, capsys):
    flags, inputs = write(rng)
    options = ["--task", "classes", "--recipe", recipe, "--out", "run"]
    assert cli.main(["compare", "data.csv", *flags, *options]) == 0
    output = capsys.readouterr()
    assert "gain over argmax" in output.out
    assert "Warning" not in output.err
    report = json.loads(Path("run/report.json").read_text("utf-8"))
    assert (report["task"], report["average"], *report["training"]) == (
        "classes",
        "macro",
        "softmax",
    )

    truth = pd.read_csv("data.csv", dtype=str).set_index("id")["label"]
    tested = pd.read_csv("run/test_predictions.csv", dtype=str).set_index("id")["class"]
    score = metrics.f1_score(truth[tested.index], tested.str.lstrip("'"), average="macro")
    assert report["methods"][report["selected"]]["test"] == pytest.approx(score)
    assert score > 0.35
    fk.predict("run", inputs, out="new.csv")
    new = pd.read_csv("new.csv", dtype=str)
    new = new.set_index(new["id"].map(lambda x: Path(x).stem))["class"]
    assert new[tested.index].tolist() == tested.tolist()
    if write is table:
        model = keras.saving.load_model("run/model.keras").model
        np.testing.assert_allclose(model.predict(np.ones((2, 5)), verbose=0).sum(axis=1), 1, 1e-5)


def test_compare_counts_a_class_that_only_test_rows_have(few_epochs, no_saved_model, rng):
    y, p = softmax_outputs(rng, 200)
    frame = pd.DataFrame(np.log(p), columns=list("abcd")).assign(label=y.astype(str))
    frame.loc[199, "label"] = "new"
    report = fk.compare(frame[:150], test=frame[150:], task="classes", average="weighted")
    assert (report["data"]["unseen_labels"], report["labels"]["new"]["fbeta"]) == (["new"], 0)
    report = fk.compare(frame[:150])
    assert (report["task"], report["average"]) == ("classes", "macro")
    with pytest.raises(ValueError, match="counts both classes"):
        fk.compare(frame[:150].assign(label=y[:150] > 0), average="macro")
    with pytest.raises(ValueError, match="composed digits"):
        fk.compare(task="classes")


@pytest.mark.parametrize("is_one_hot", [False, True])
def test_the_pages_way_to_a_floor_works_for_names_with_spaces(is_one_hot, rng):
    y, p = softmax_outputs(rng, 1500)
    classes = pd.Series(NAMES[y], name="kind")
    truth = pd.get_dummies(classes, dtype=int) if is_one_hot else classes
    truth.to_csv("y.csv", index_label="id")
    pd.DataFrame(p, columns=NAMES).to_csv("p.csv", index_label="id")
    assert cli.main(["select", "y.csv", "p.csv", "--task", "classes", "--out", "rule"]) == 0
    text = page_text(Path("rule/report.html").read_text("utf-8"))
    advice = re.search(r"as labels: (.*?) ?\. ", text)
    assert cli.main(["select", "y.csv", "p.csv", *advice[1].split(), "--out", "floor"]) == 0
    report = json.loads(Path("floor/report.json").read_text("utf-8"))
    assert report["selected"] == "floor"
    supports = {name: label["support"] for name, label in report["labels"].items()}
    assert supports == dict(classes.value_counts())
