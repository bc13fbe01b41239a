"""The main job, from Python and from the command line."""

import json
import shutil
import subprocess
import sysconfig
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from matplotlib.figure import Figure
from sklearn.metrics import f1_score

import fmeasure_keras as fk
from fmeasure_keras.cli import main
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study._splits import load_splits

import oracles
from support import (
    RESNET,
    STORED,
    downloaded,
    each_recipe,
    serve_without_the_package,
    write_arff,
    write_images,
    write_voc,
)

NAMES = ["br", "br_avg", "br_glob", "br_stack", "global_cal", "lfp", "lfp_cal", "lfp_context"]
NAMES += ["gfm_mr", "gfm_or"]


def command(*args, cwd):
    executable = shutil.which("fmeasure-keras", path=sysconfig.get_path("scripts"))
    return subprocess.run([executable, *map(str, args)], capture_output=True, text=True, cwd=cwd)


def test_the_command_with_no_arguments(few_epochs, tmp_path, monkeypatch, capsys):
    # CI runs it at full size, from the wheel.
    monkeypatch.setattr("fmeasure_keras.study._splits._DIGIT_COUNTS", (1500, 500, 1000))
    monkeypatch.chdir(tmp_path)
    assert main(["compare"]) == 0
    result = capsys.readouterr()
    folder = tmp_path / "fmeasure-run-1"
    written = {path.name for path in folder.iterdir()}
    assert written == {
        "report.json",
        "report.html",
        "mistakes.html",
        "model.keras",
        "saved_model",
        "figures",
        "test_predictions.csv",
    }
    assert len(list(folder.glob("figures/*.png"))) == 4
    report = json.loads((folder / "report.json").read_text())
    methods = report["methods"]
    assert list(methods) == NAMES
    assert methods[report["selected"]]["validation"] == max(
        m["validation"] for m in methods.values()
    )
    assert methods[report["selected"]]["test"] > methods["br"]["test"] > 0.55
    for name in NAMES:
        (line,) = [line for line in result.out.splitlines() if line[2:].split()[:1] == [name]]
        assert f"{100 * methods[name]['test']:.2f}" in line
    for page, photos in (("report.html", 0), ("mistakes.html", 12)):
        assert (folder / page).read_text("utf-8").count("data:image/jpeg;base64,/9j/") == photos
    gain = 100 * (methods[report["selected"]]["test"] - methods["br"]["test"])
    assert f"its gain over 0.5 is {gain:+.2f} points" in result.out
    assert (
        f"{report['selected']}, the selected method, and its report in {folder.name}" in result.err
    )
    assert "Training gfm_or" in result.err
    assert "Training" not in result.out


def test_an_error_is_one_line_on_standard_error(tmp_path):
    result = command("compare", "absent.csv", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == "fmeasure-keras: error: absent.csv does not exist.\n"
    assert not list(tmp_path.iterdir())


@each_recipe
def test_test_rows_choose_nothing_and_are_matched_by_name(
    recipe, few_epochs, no_saved_model, rng, tmp_path
):
    x = rng.normal(size=(300, 3)).astype("float32")
    y = x[:, :2] + rng.normal(0, 1, (300, 2)) > 0.5
    train = write_arff(tmp_path / "toy-train.arff", x[:200], y[:200])
    test = write_arff(tmp_path / "toy-test.arff", x[200:], y[200:], order=[4, 2, 0, 3, 1])
    report = fk.compare(train, test=test, beta=2, recipe=recipe, out=tmp_path / "out")
    assert report == json.loads((tmp_path / "out/report.json").read_text())
    released = json.loads((STORED / "report.json").read_text())
    for part in ("data", "settings", "versions", "methods"):
        assert released[part].keys() <= report[part].keys()
    assert released["methods"]["br"].keys() <= report["methods"]["br"].keys()
    rows = [report["data"][part]["rows"] for part in ("train", "validation", "test")]
    assert rows == {"paper": [160, 40, 100], "tuned": [200, 200, 100]}[recipe]
    for figures in report["methods"].values():
        assert figures["test_interval"][0] < figures["test"] < figures["test_interval"][1]
    model = keras.saving.load_model(tmp_path / "out/model.keras")
    assert model.label_names == ["a", "b"]
    labels = model.predict(x[200:], verbose=0)["labels"]
    score = oracles.f_measure(y[200:], labels, 2).mean()
    assert report["methods"][report["selected"]]["test"] == pytest.approx(score)

    write_arff(test, 3 * x[200:], ~y[200:])
    with pytest.raises(FileExistsError, match="earlier run"):
        fk.compare(train, test=test, out=tmp_path / "out")
    (tmp_path / "out/notes.txt").write_text("mine")
    again = fk.compare(
        train, test=test, beta=2, recipe=recipe, out=tmp_path / "out", overwrite=True
    )
    assert (tmp_path / "out/notes.txt").read_text() == "mine"
    assert again["selected"] == report["selected"]
    assert list(again["methods"]) == NAMES + ["gfm_mix"] * (recipe == "tuned")
    for name in again["methods"]:
        assert again["methods"][name]["validation"] == report["methods"][name]["validation"]
        assert again["methods"][name]["test"] < report["methods"][name]["test"]


def test_one_label_means_binary_f(few_epochs, rng, tmp_path, monkeypatch, capsys):
    frame = pd.DataFrame({"dose": rng.normal(size=1500).round(3)})
    frame["target"] = (frame.dose + rng.normal(size=1500) > 2.2).astype(int)
    train, test = frame[:1000], frame[1000:]
    monkeypatch.chdir(tmp_path)
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    legends, savefig = {}, Figure.savefig

    def recording(figure, path, **options):
        legends[path.name] = figure.axes[0].get_legend_handles_labels()[1]
        savefig(figure, path, **options)

    monkeypatch.setattr(Figure, "savefig", recording)
    assert main(["compare", "train.csv", "--test", "test.csv", "--out", "run"]) == 0
    assert "Binary F1 (%)" in capsys.readouterr().out
    report = json.loads(Path("run/report.json").read_text())
    selected = report["methods"][report["selected"]]
    outputs = keras.saving.load_model("run/model.keras").predict(test[["dose"]].values, verbose=0)
    assert report["average"] == "binary"
    adaptive = ["adaptive_uniform", "adaptive_gaussian"]
    assert list(report["methods"]) == ["br", "br_glob", "expected", *adaptive]
    assert legends["batch_history.png"] == ["Batch", "Epoch mean"]
    assert selected["test"] == pytest.approx(f1_score(test.target, outputs["labels"]))
    assert selected["test_interval"][0] < selected["test"] < selected["test_interval"][1] < 0.7
    # Accuracy would be above 0.9, and would favour a threshold near 0.5.
    assert max(figures["validation"] for figures in report["methods"].values()) < 0.7
    fitted = report["methods"]["br_glob"]
    assert fitted["threshold"] < 0.4
    marked = f"Fitted on other rows, {fitted['threshold']:.3f}: {100 * fitted['test']:.1f}"
    assert legends["threshold.png"][0] == "Not chosen. " * (selected is not fitted) + marked


def test_every_part_gets_its_share_of_one_rare_label(tmp_path):
    def split(positives, seed=0):
        rows = (f"{row}.5,{int(row < positives)}" for row in range(200))
        (tmp_path / "rare.csv").write_text("\n".join(["dose,target", *rows]))
        splits = load_splits(Settings(data=tmp_path / "rare.csv", seed=seed))
        return [int(rows.y.sum()) for rows in (splits.train, splits.validation, splits.test)]

    assert [split(6, seed) for seed in range(5)] == [[4, 1, 1]] * 5
    with pytest.raises(ValueError, match="validation rows has the label"):
        split(2)


@pytest.mark.slow
@pytest.mark.colab
@pytest.mark.backend
def test_the_tuned_recipe_on_images_in_mixed_precision(few_epochs, rng, tmp_path):
    pixels, y = write_images(tmp_path, rng, count=100, side=4)
    backbone = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Identity()])
    options = {"recipe": "tuned", "device": "cpu", "mixed_precision": True, "out": tmp_path}
    report = fk.compare(
        tmp_path / "labels.csv", images=tmp_path / "images", backbone=backbone, **options
    )
    assert report["settings"]["dtype_policy"] == "mixed_bfloat16"
    assert min(report["methods"][name]["test"] for name in ("br", "lfp_cal", "gfm_mix")) > 0.95
    outputs = keras.saving.load_model(tmp_path / "model.keras").predict(pixels, verbose=0)
    assert {value.dtype.name for value in outputs.values()} == {"float32"}
    assert oracles.f_measure(y, outputs["labels"], 1).mean() > 0.95
    served = serve_without_the_package(tmp_path / "saved_model", pixels, tmp_path)
    np.testing.assert_array_equal(served["labels"], outputs["labels"])


def test_tables_from_training_to_predictions(few_epochs, no_saved_model, rng, tmp_path, capsys):
    frame = pd.DataFrame({"id": [f"{row:04}" for row in range(300)], "size": rng.normal(size=300)})
    frame["colour"] = rng.choice(["red", "blue"], 300)
    frame["tags"] = np.where(frame["size"] > 0, "big|", "") + np.where(
        frame.colour == "red", "hot dog", ""
    )
    frame.loc[[3, 250], "size"] = np.nan
    frame.loc[299, "tags"] = "brand new"
    frame.loc[200:, "colour"] = frame.colour.str.title()
    frame.loc[298, "colour"] = "green"
    frame[:200].to_csv(tmp_path / "train.csv", index=False)
    test = frame[200:].iloc[:, ::-1]
    test.to_csv(tmp_path / "test.csv", index=False, sep=";", decimal=",")
    with pytest.raises(ValueError, match="never saw the value in 1 of the rows, such as 'green'"):
        fk.compare("train.csv", test="test.csv", out="run")
    report = fk.compare("train.csv", test="test.csv", out="run", allow_new_categories=True)
    assert report["data"]["unseen_labels"] == ["brand new"]
    said = capsys.readouterr().err
    assert "never saw, which count as misses: 'brand new'" in said

    assert (
        main(
            [
                "predict",
                str(tmp_path / "run"),
                "test.csv",
                "--format",
                "jsonl",
                "--allow-new-categories",
            ]
        )
        == 0
    )
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [row["id"] for row in rows] == test.id.tolist()
    pairs = [
        (set(tags.split("|")) - {""}, set(row["labels"]))
        for tags, row in zip(test.tags, rows, strict=True)
    ]
    score = np.mean([2 * len(y & h) / (len(y) + len(h)) if y or h else 1 for y, h in pairs])
    assert 0.85 < score == pytest.approx(report["methods"][report["selected"]]["test"])


def test_a_voc_folder_brings_its_images_and_test_split(rng, tmp_path):
    marks = {"trainval": rng.integers(-1, 2, (30, 2)), "test": np.ones((5, 2), int)}
    root = write_voc(tmp_path, marks)
    (root / "JPEGImages/test004.jpg").unlink()
    with pytest.warns(UserWarning, match="Skipped.*'test004'"):
        splits = load_splits(Settings(data=tmp_path, skip_bad_images=True))
    assert [Path(path).stem for path in splits.test.x] == [f"test00{row}" for row in range(4)]
    assert (len(splits.train.y), splits.skipped_ids) == (24, ["test004"])


def test_the_splits_partition_the_rows(rng, tmp_path):
    write_images(tmp_path, rng, count=50, side=4)
    splits = load_splits(Settings(data=tmp_path / "labels.csv", images=tmp_path / "images"))
    parts = [splits.train.x, splits.validation.x, splits.test.x]
    assert [len(part) for part in parts] == [32, 8, 10]
    assert len(set(np.concatenate(parts))) == 50


@pytest.mark.slow
def test_vgg16_through_both_stages(vgg16_weights, few_epochs, fine_tuning_kept, rng, tmp_path):
    pixels, y = write_images(tmp_path, rng, count=100, side=40)
    out = tmp_path / "out"
    arguments = [tmp_path / "labels.csv", "--images", tmp_path / "images", "--out", out]
    arguments += ["--backbone", vgg16_weights, "--image-size", 32, "--fine-tune-epochs", 1]
    # This trains one head. `test_training` takes the others through both stages.
    arguments += ["--average", "micro"]
    assert main(["compare", *map(str, arguments)]) == 0
    report = json.loads((out / "report.json").read_text())
    for history in report["training"].values():
        assert history["epochs"] > 5
        assert history["fine_tuning"]["epochs"] == 1
        assert history["fine_tuning"]["validation_loss"] != history["validation_loss"]
    labels = keras.saving.load_model(out / "model.keras").predict(pixels, verbose=0)["labels"]
    assert oracles.f_measure(y, labels, 1).mean() > 0.85
    served = serve_without_the_package(out / "saved_model", pixels, tmp_path)
    np.testing.assert_array_equal(served["labels"], labels)
    assert served["label_names"].tolist() == ["red", "green", "blue"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("labels.csv", "with --images"),
        ("images", "is a folder, but"),
        ("--images images", "need a data file"),
        ("labels.csv --images absent", "does not exist"),
        ("labels.csv --images images/part0", "'001', '003'"),
        ("labels.csv --images images --test labels.csv --skip-bad-images", "shares rows"),
        ("labels.csv --images images --backbone tiny.keras", "read 'images/part1/007"),
        ("labels.csv --images images --out labels.csv/run", "is a file"),
        ("labels.csv --tag-column absent", "--tag-column) names 'absent'"),
        ("--recipe tuned --fine-tune-epochs 1", "keeps the backbone frozen"),
        ("--device gpu:99", "'gpu:99' is absent"),
        ("--device tpu", "must be 'auto'"),
        ("--beta 0", "positive"),
        ("--seed -1", "at least 0"),
        ("--fine-tune-epochs -1", "at least 0"),
    ],
)
def test_the_command_names_what_is_wrong(arguments, message, rng, tmp_path, monkeypatch, capsys):
    write_images(tmp_path, rng, side=4)
    (tmp_path / "images/part1/007.png").write_text("not a picture")
    monkeypatch.chdir(tmp_path)
    keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Flatten()]).save("tiny.keras")
    assert main(["compare", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("fmeasure-run*"))


def test_gfm_predicts_empty_sets_on_birds(real_data, tmp_path):
    folder = real_data / "multilabel/birds"
    report = fk.compare(folder / "birds-train.arff", test=folder / "birds-test.arff", out=tmp_path)
    # The optimal share is above the true one: over half of the recordings have no sound segment,
    # and for each of those the empty set is the best answer, though a quarter do have a bird.
    true_share = report["data"]["test"]["empty_share"]
    for name in ("gfm_mr", "gfm_or"):
        assert true_share - 0.05 < report["methods"][name]["empty_share"] < true_share + 0.2


def test_a_pretrained_backbone_on_uc_merced(real_data, tmp_path):
    pytest.importorskip("keras_hub")
    downloaded(RESNET)
    # A third of the images at half their size. benchmarks/methods.py runs them all.
    header, *rows = (real_data / "ucmerced/LandUse_Multilabeled.txt").read_text().splitlines()
    table, images = tmp_path / "labels.txt", real_data / "ucmerced/images"
    table.write_text("\n".join([header, *rows[::3]]))
    report = fk.compare(table, images=images, backbone=RESNET, image_size=112, beta=2, out=tmp_path)
    scores = {name: figures["test"] for name, figures in report["methods"].items()}
    assert min(scores["lfp"], scores["gfm_mr"], scores["gfm_or"]) > max(0.8, scores["br"] + 0.01)

    test = load_splits(Settings(data=table, images=images)).test
    pixels = [tf.io.decode_image(tf.io.read_file(path), channels=3).numpy() for path in test.x]
    same_size = [index for index, image in enumerate(pixels) if image.shape == (256, 256, 3)][:64]
    x = np.array([pixels[index] for index in same_size])
    labels = keras.saving.load_model(tmp_path / "model.keras").predict(x, verbose=0)["labels"]
    assert oracles.f_measure(test.y[same_size], labels, 2).mean() > 0.8
    served = serve_without_the_package(tmp_path / "saved_model", x, tmp_path)
    np.testing.assert_array_equal(served["labels"], labels)
