"""`fmeasure-keras select`, and `predict` with the rule that it writes."""

import json
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from scipy import special

import fmeasure_keras as fk
from fmeasure_keras import cli

from support import STORED, key_paths, read_scores, serve_without_the_package, to_numpy

LABELS = "id,cat,dog\na,1,0\nb,0,1\nc,1,1"
SCORES = "id,cat,dog\na,0.9,0.1\nb,0.2,0.8\nc,0.7,0.6"
Y = [[1, 0], [0, 1], [1, 1]]
P = [[0.9, 0.1], [0.2, 0.8], [0.7, 0.6]]


def write(name, content):
    if isinstance(content, str):
        Path(f"{name}.csv").write_text(content, "utf-8")
        return f"{name}.csv"
    np.save(f"{name}.npy", content)
    return f"{name}.npy"


def predicted(rule, scores, capsys):
    capsys.readouterr()
    assert cli.main(["predict", rule, str(scores), "--format", "jsonl"]) == 0
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def tags(labels, names):
    return [np.array(names)[row > 0].tolist() for row in to_numpy(labels)]


def test_voc_through_files_equals_the_python_call(real_data, tmp_path, capsys):
    folder = real_data / "scores/voc2012"
    files = [folder / f"{name}.csv" for name in ("held-labels", "held-scores", "test-scores")]
    y, p, p_test = (pd.read_csv(path, index_col=0) for path in files)
    assert cli.main(["select", *map(str, files[:2]), "--out", "rule"]) == 0
    decoder, report = fk.select_decoder(y, p)
    assert str(report) in capsys.readouterr().out
    assert report.rules[report.selected].gain_over_threshold_interval[0] > 0.01

    expected = decoder(p_test)["labels"]
    rows = predicted("rule", files[2], capsys)
    assert [row["id"] for row in rows] == list(p_test.index)
    assert [row["labels"] for row in rows] == tags(expected, p.columns)
    served = serve_without_the_package("rule/saved_model", p_test.to_numpy(), tmp_path)
    np.testing.assert_array_equal(served["labels"], expected)


def test_every_option_reaches_the_selection(rng, capsys):
    names = ["cat", "=dog", "owl"]
    logits = pd.DataFrame(rng.normal(size=(120, 3)), columns=names).rename_axis("id")
    y = (
        (logits - 1 + rng.logistic(size=(120, 3)) > 0)
        .astype(float)
        .mask(rng.random((120, 3)) < 0.1)
    )
    extra = {"patient": np.arange(120) // 3, "weight": rng.integers(1, 4, 120)}
    y[names[::-1]].assign(**extra).to_csv("labels.csv")
    logits.assign(patient=extra["patient"])[::-1].to_csv("scores.csv", sep=";", decimal=",")
    options = {"average": "macro", "beta": 2, "zero_division": 0, "folds": 3, "seed": 4}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    flags += ["--from-logits", "--group-column=patient", "--weight-column=weight"]
    command = ["select", "labels.csv", "scores.csv", "--out=rule", *flags]
    assert cli.main(command) == 1
    assert "--unknown-labels" in capsys.readouterr().err

    options |= {"from_logits": True, "ignore_label": np.nan, "groups": extra["patient"]}
    for choice, labels, weights in (
        ("absent", y.fillna(0), extra["weight"]),
        ("drop", y, extra["weight"] * y.notna().all(axis=1)),
        ("keep", y, extra["weight"]),
    ):
        assert cli.main([*command, "--unknown-labels", choice, "--overwrite"]) == 0
        decoder, report = fk.select_decoder(labels, logits, sample_weight=weights, **options)
        assert str(report) in capsys.readouterr().out
    written = json.loads(Path("rule/report.json").read_bytes())
    assert written["zero_division"] == 0
    assert written["labels"]["=dog"] == vars(report.labels["=dog"])
    rows = predicted("rule", write("new", logits.to_numpy()), capsys)
    assert [row["labels"] for row in rows] == tags(decoder(logits)["labels"], names)
    assert cli.main([*command, "--unknown-labels", "keep"]) == 1
    assert "--overwrite" in capsys.readouterr().err


def test_arrays_from_a_binary_classifier(rng, capsys):
    proba = special.softmax(rng.normal(size=(80, 2)), axis=1)
    y = rng.random(80) < proba[:, 1] ** 2
    assert cli.main(["select", write("y", y), write("p", proba), "--out", "rule"]) == 0
    expected = fk.select_decoder(y, proba[:, 1]).decoder(proba[:, 1])["labels"]
    assert [row["labels"] for row in predicted("rule", "p.npy", capsys)] == tags(expected, ["0"])
    assert keras.saving.load_model("rule/model.keras").decoder.two_class
    assert cli.main(["predict", "rule", write("wide", np.ones((2, 3)))]) == 1
    assert "3 columns, and the model takes 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("labels", "scores", "names"),
    [
        ("id,dog,cat\na,0,1\nb,1,0\nc,1,1", "id,cat,dog\nc,.7,.6\na,.9,.1\nb,.2,.8", "cat dog"),
        ("id,tags\na,cat\nb,dog\nc,dog cat", SCORES, "cat dog"),
        (LABELS, ",image,cat,dog,note\n0,a,.9,.1,x\n1,b,.2,.8,x\n2,c,.7,.6,y", "cat dog"),
        (LABELS.replace("cat", "café"), SCORES.replace("cat", "cafe\u0301"), "café dog"),
        (LABELS, "cat,dog\n.9,.1\n.2,.8\n.7,.6", "cat dog"),
        (LABELS, "a,.9,.1\nb,.2,.8\nc,.7,.6", "cat dog"),
        (LABELS, "id,0,1\nb,.2,.8\na,.9,.1\nc,.7,.6", "cat dog"),
        (LABELS, P, "cat dog"),
        (Y, SCORES, "cat dog"),
        ('id,tags\na,[0]\nb,[1]\nc,"[0, 1]"', P, "0 1"),
    ],
)
def test_files_are_lined_up(labels, scores, names):
    data = read_scores(write("labels", labels), write("scores", scores))
    assert (data.truth.dense_y().tolist(), data.truth.names) == (Y, names.split())
    np.testing.assert_allclose(data.scores, P)


def test_a_label_that_no_row_is_tagged_with_keeps_its_column():
    labels = write("labels", "id,tags\na,dog\nb,dog\nc,")
    data = read_scores(labels, write("scores", SCORES), ["cat", "dog"])
    assert data.truth.dense_y().tolist() == [[0, 1], [0, 1], [0, 0]]


@pytest.mark.parametrize(
    ("labels", "scores", "messages"),
    [
        (
            LABELS,
            SCORES.replace("b,", "z,").replace("dog", "owl"),
            ["'b'", "'z'", "'dog'", "'owl'"],
        ),
        (LABELS, SCORES + "\nd,0,0", ["has ids that labels.csv lacks: 'd'"]),
        (LABELS, SCORES + "\nc,0,0", ["repeats ids: 'c'"]),
        (LABELS, SCORES.replace("0.8", ""), ["row 'b', in column 'dog'", "needs a score"]),
        (LABELS, SCORES.replace("0.8", "high"), ["line 3, column 'dog'"]),
        (LABELS, SCORES.replace("0.8", "3"), ["--from-logits"]),
        (LABELS, P[:2], ["3 rows", "has 2"]),
        (LABELS, np.ones((3, 3)), ["2 labels", "3 columns"]),
        (LABELS, np.ones((3, 2, 2)), ["(3, 2, 2)"]),
        (LABELS, np.array([{}, {}, {}]), ["not a whole .npy file of numbers"]),
        ("id,tags\na,cat\nb,dog\nc,dog cat", P, ["--label-names"]),
        ([0, 1, 2], P, ["one-hot"]),
        (",cat\n2,1\n0,0\n1,1", ",cat\n0,.9\n1,.2\n2,.7", ["may only number", "--id-column"]),
    ],
)
def test_what_does_not_match_is_named(labels, scores, messages, tmp_path, capsys):
    files = write("labels", labels), write("scores", scores)
    assert cli.main(["select", *files, "--out", "rule", "--quiet"]) == 1
    error = capsys.readouterr().err
    assert [message for message in messages if message not in error] == []
    assert not (tmp_path / "rule").exists()


def test_the_report_has_every_key_of_a_stored_one(rng):
    p = rng.random((60, 2))
    files = [write("labels", rng.random(p.shape) < p), write("scores", p)]
    assert cli.main(["select", *files, "--average", "macro", "--out", "rule", "--quiet"]) == 0
    stored = json.loads((STORED / "select-report.json").read_text())
    assert key_paths(stored) <= key_paths(json.loads(Path("rule/report.json").read_text()))
