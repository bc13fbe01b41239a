"""`--onnx`: what it writes is served by ONNX Runtime alone, and it fails before the work."""

import html
import json
import re
import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest

import fmeasure_keras as fk
from fmeasure_keras import cli
from fmeasure_keras.models._onnx import write_onnx

from processes import run_python
from support import ON_TENSORFLOW, comments, write_images

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not ON_TENSORFLOW, reason="the converter reads TensorFlow"),
]

P = np.random.default_rng(0).random((60, 2)).round(3)
Y = (np.random.default_rng(1).random(P.shape) < P).astype(int)
(CAT, DOG), P_DOG = Y.T, P[:, 1]


def save(name, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)
    return name


def served_by_onnx_runtime(folder, x):
    """Run the page's own example, where nothing but the runtime and NumPy can be imported."""
    page = Path(folder, "report.html").read_text("utf-8")
    example = html.unescape(re.search(r'<pre id="onnx">(.*?)</pre>', page, re.S)[1])
    np.save(Path(folder, "x.npy"), x)
    script = f"""
import sys
class OnlyTheRuntime:
    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] not in {{"onnxruntime", "numpy", *sys.stdlib_module_names}}:
            raise ImportError(name)
sys.meta_path.insert(0, OnlyTheRuntime())
import numpy
x = numpy.load("x.npy")
{example}
print(json.dumps([names, globals().get("labels", globals().get("classes")).tolist()]))
"""
    return json.loads(run_python(script, cwd=folder))


@pytest.mark.parametrize("flags", ["", "--average macro --min-recall 0.6", "--task classes"])
def test_select_writes_a_rule_that_onnx_runtime_serves_alone(flags, capsys):
    has_classes = "classes" in flags
    p = np.column_stack([1 - P_DOG, P_DOG]) if has_classes else P
    names = ["chaté", "dog"]
    truth = {"label": np.array(names)[DOG]} if has_classes else dict(zip(names, Y.T, strict=True))
    files = save("labels.csv", **truth), save("scores.csv", **dict(zip(names, p.T, strict=True)))
    command = ["select", *files, "--out=rule", "--quiet", "--header", *flags.split()]
    assert cli.main([*command, "--onnx"]) == 0
    assert capsys.readouterr().err == ""
    outputs = keras.saving.load_model("rule/model.keras").predict_on_batch(p)
    expected = outputs["classes" if has_classes else "labels"].tolist()
    assert served_by_onnx_runtime("rule", p) == [names, expected]
    if not flags:
        assert cli.main([*command, "--overwrite"]) == 0
        assert not Path("rule/model.onnx").exists()


@pytest.mark.parametrize("kind", ["features", "images"])
def test_compare_writes_a_model_that_onnx_runtime_serves_alone(kind, few_epochs, rng, tmp_path):
    if kind == "images":
        x, _ = write_images(tmp_path, rng, side=6)
        backbone = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Conv2D(2, 1)])
        options = {"images": "images", "backbone": backbone, "average": "macro"}
    else:
        x, options = np.where(P > 0.95, np.nan, P), {"average": "micro"}
        options["read_options"] = {"label_columns": ["cat", "dog"]}
        save("labels.csv", a=x[:, 0], b=x[:, 1], cat=CAT, dog=DOG)
    fk.compare("labels.csv", onnx=True, out="run", verbose=False, **options)
    predictor = keras.saving.load_model("run/model.keras")
    expected = predictor.predict_on_batch(x.astype("float32"))["labels"].tolist()
    assert served_by_onnx_runtime("run", x) == [predictor.label_names, expected]


def test_onnx_is_checked_before_the_work_starts(rng, tmp_path, monkeypatch, capsys):
    with pytest.raises(ValueError, match="raw text"):
        fk.compare(comments(rng, 60), onnx=True)
    with pytest.raises(ValueError, match="16 bits"):
        fk.compare(onnx=True, mixed_precision=True)
    write_images(tmp_path, rng, side=6)
    unknown = keras.layers.Resizing(3, 3, interpolation="lanczos3")
    backbone = keras.Sequential([keras.Input((4, 4, 3)), unknown])
    with pytest.raises(ValueError, match="cannot be converted to ONNX"):
        fk.compare("labels.csv", images="images", backbone=backbone, onnx=True)
    assert "Training" not in capsys.readouterr().err

    Path("mine").mkdir()
    Path("mine/model.onnx").write_text("mine")
    assert cli.main(["select", "labels.csv", "--onnx", "--out", "mine"]) == 1
    assert "'model.onnx', which no run wrote" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    assert cli.main(["select", "labels.csv", "--onnx"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "pip install '.[onnx]'" in line


@pytest.mark.parametrize("shift", [-18, 25])
def test_far_logits_get_the_same_labels(shift, rng):
    y = rng.random(2000) < 0.2
    z = (rng.normal(size=2000) + 2 * y + shift).astype("float32")
    command = ["select", save("h.csv", churn=1 * y, z=z), "--from-logits", "--onnx", "--out=rule"]
    assert cli.main(command) == 0
    expected = keras.saving.load_model("rule/model.keras").predict_on_batch(z[:, None])["labels"]
    assert 0.1 < expected.mean() < 0.4
    assert served_by_onnx_runtime("rule", z[:, None])[1] == expected.tolist()


def test_a_tiny_threshold_holds_and_a_file_with_other_labels_is_refused(monkeypatch):
    z = np.linspace(-20, -17, 500, dtype="float32")[:, None]
    decoder = fk.layers.ThresholdDecoder(1e-8, from_logits=True)
    model = keras.Sequential([keras.Input((1,)), keras.layers.Identity()])
    write_onnx(fk.with_decoder(model, decoder), [z], Path("right.onnx"))
    monkeypatch.setattr("fmeasure_keras.ops.outputs.sigmoid", keras.ops.sigmoid)
    with pytest.raises(ValueError, match=r"other labels than Keras for \d+ of 500"):
        write_onnx(fk.with_decoder(model, decoder), [z], Path("wrong.onnx"))


def test_the_pages_code_runs_on_the_users_own_columns_and_no_row_is_named(
    few_epochs, rng, monkeypatch
):
    x = pd.DataFrame({"size": rng.normal(size=200), "colour": rng.choice(["red", "Blue"], 200)})
    x["member"] = rng.choice(["yes", "no"], 200)
    x.loc[3, ["size", "colour"]] = np.nan
    tags = np.where(x["size"] + (x.colour == "red") - (x.member == "yes") > 0, "a|b", "b|c")
    Path("ward 7").mkdir()
    table = x.assign(id=[f"jane{row}" for row in range(200)], tags=tags)
    table.to_csv("ward 7/people.csv", index=False)
    options = {"average": "micro", "onnx": True, "out": "ward 7/run", "verbose": False}
    report = fk.compare(Path("ward 7/people.csv").resolve(), **options)
    monkeypatch.chdir(report.folder)
    page = Path("report.html").read_text("utf-8")
    for text in (page, Path("report.json").read_text("utf-8")):
        assert not re.search("jane|ward 7", text)

    fk.predict(".", "../people.csv", out="tags.jsonl", verbose=False)
    rows = [json.loads(line)["labels"] for line in Path("tags.jsonl").read_text().splitlines()]
    expected = [[name in row for name in report["data"]["label_names"]] for row in rows]
    snippets = re.findall(r'<pre id="\w+">(.*?)</pre>', page, re.S)
    assert len(snippets) == 3
    for code in snippets:
        variables = {"x": pd.read_csv("../people.csv").iloc[:, ::-1]}
        exec(html.unescape(code), variables)
        np.testing.assert_array_equal(variables["labels"], expected)
