"""Comparing two files of predictions, and constraints on the command line."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from fmeasure_keras import cli

from support import page_text, softmax_outputs

pytestmark = pytest.mark.usefixtures("no_saved_model", "op_by_op")

NAMES = ["cat", "dog", "owl"]
CLASSES = np.array(["none", "born", "works", "owns"])


def save(name, values, columns=NAMES, rows=np.s_[:]):
    ids = pd.Index([f"r{row}" for row in range(len(values))], name="id")
    pd.DataFrame(values, ids, columns).iloc[rows].to_csv(name)


def printed(command, capsys, status=0):
    assert cli.main([*command.split(), "--quiet"]) == status
    out, err = capsys.readouterr()
    return " ".join((err if status else out).split())


def test_score_gives_the_paired_difference_and_what_changed(rng, capsys):
    y = rng.random((600, 3)) < 0.3
    old = y ^ (rng.random(y.shape) < 0.2)
    new = old.copy()
    new[:150, 1], new[:30, 2] = y[:150, 1], y[:30, 2]
    save("labels.csv", y * 1)
    save("old.csv", old * 1)
    save("new.csv", new[:, ::-1] * 1, NAMES[::-1], np.s_[::-1])
    text = printed("score labels.csv old.csv new.csv --average macro", capsys)
    before, after = (100 * metrics.f1_score(y, x, average="macro") for x in (old, new))
    assert f"Old: {before:.2f}%" in text
    assert f"New minus old: {after - before:+.2f} points" in text
    assert "clearly better" in text
    assert re.findall(r"cat|dog|owl", text) == ["dog", "owl"]

    resamples = rng.integers(600, size=(150, 600))
    gains = [
        np.subtract(*(metrics.f1_score(y[i], x[i], average="macro") for x in (new, old)))
        for i in resamples
    ]
    ends = [*map(float, re.search(r"interval: (\+\S+) to (\S+)\)", text).groups())]
    np.testing.assert_allclose(ends, 100 * np.quantile(gains, [0.025, 0.975]), atol=0.5)
    assert "clearly worse" in printed("score labels.csv new.csv old.csv", capsys)
    assert "may be noise" in printed("score labels.csv old.csv old.csv", capsys)

    save("part.csv", new * 1, rows=np.s_[100:])
    assert "--skip-unpredicted" in printed("score labels.csv old.csv part.csv", capsys, 1)
    text = printed("score labels.csv old.csv part.csv --average micro --skip-unpredicted", capsys)
    assert f"Old: {100 * metrics.f1_score(y[100:], old[100:], average='micro'):.2f}%" in text


@pytest.mark.parametrize("options", ["--task labels --average macro", "--ignore-classes none"])
def test_a_stray_label_costs_only_the_file_that_has_it(options, rng, capsys):
    y, p = softmax_outputs(rng, 200)
    said = CLASSES[p.argmax(axis=1)]
    save("labels.csv", CLASSES[y], ["label"])
    save("old.csv", said, ["label"])
    save("new.csv", np.where(np.arange(200) < 5, "stray", said), ["label"])
    both = printed(f"score labels.csv old.csv new.csv {options}", capsys)
    for name in ("old", "new"):
        (alone,) = re.findall(
            r"F1: (\S+)%", printed(f"score labels.csv {name}.csv {options}", capsys)
        )
        assert f"{name.capitalize()}: {alone}%" in both
    assert "No row has 'stray'" in both


def test_the_commands_leave_a_class_out(few_epochs, rng, capsys):
    y, p = softmax_outputs(rng, 300)
    said = CLASSES[p.argmax(axis=1)]
    save("labels.csv", CLASSES[y], ["label"])
    save("old.csv", said, ["label"])
    save("new.csv", np.where(np.arange(300) < 9, "other", said), ["label"])
    save("scores.csv", p, CLASSES)
    options = "--average micro --ignore-classes none"
    expected = metrics.f1_score(CLASSES[y], said, labels=CLASSES[1:], average="micro")
    assert f"Old: {100 * expected:.2f}%" in printed(
        f"score labels.csv old.csv new.csv {options}", capsys
    )
    printed(f"select labels.csv scores.csv {options} --out rule", capsys)
    report = json.loads(Path("rule/report.json").read_text())
    assert report["rules"]["argmax"]["fbeta"] == pytest.approx(expected)

    pd.DataFrame(p).add_prefix("x").assign(label=CLASSES[y]).to_csv("table.csv", index_label="id")
    printed(f"compare table.csv {options} --out run", capsys)
    report, tested = (
        json.loads(Path("run/report.json").read_text()),
        pd.read_csv("run/test_predictions.csv"),
    )
    expected = metrics.f1_score(
        CLASSES[y][tested["id"]], tested["class"], labels=CLASSES[1:], average="micro"
    )
    assert report["methods"][report["selected"]]["test"] == pytest.approx(expected)


def test_floors_for_each_label_limits_and_plain_thresholds(few_epochs, rng, capsys):
    p = rng.random((1500, 3))
    y = rng.random(p.shape) < p
    save("labels.csv", y * 1)
    save("scores.csv", p)
    select = "select labels.csv scores.csv --out rule --overwrite"
    floors = "--min-recall owl=0.5,cat=0.9,dog=0.7"
    printed(f"{select} {floors}", capsys)
    cuts = json.loads(Path("rule/report.json").read_text())["floor"]["cuts"]
    np.testing.assert_allclose([cuts[x]["bound"] for x in NAMES], [0.9, 0.7, 0.5], atol=0.01)
    assert "under each label's own floor on recall" in page_text(
        Path("rule/report.html").read_text("utf-8")
    )
    assert "above" in printed(f"{select} --rules thresholds", capsys)
    assert "at most 1 label." in printed(f"{select} --max-labels 1", capsys)
    with pytest.raises(SystemExit):
        cli.main(f"{select} --min-recall cat=0.9,0.7".split())
    assert "spam=0.99,rude=0.8" in capsys.readouterr().err

    save("table.csv", np.hstack([y, p]), [*NAMES, "x1", "x2", "x3"])
    compare = "compare table.csv --label-columns cat..owl --out run --overwrite"
    assert "of 3 labels that occur" in printed(f"{compare} {floors}", capsys)
    printed(f"{compare} --average micro --max-labels 1", capsys)
    assert all(
        x["mean_labels"] <= 1
        for x in json.loads(Path("run/report.json").read_text())["methods"].values()
    )
