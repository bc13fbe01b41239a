"""`fmeasure-keras predict`."""

import csv
import json

import keras
import numpy as np
import pytest
from PIL import Image

import fmeasure_keras as fk
from fmeasure_keras.cli import main

from support import encode, to_numpy, write_images

NAMES = ["=SUM(A1)", "é,\x1b", "NA"]


def run(*arguments):
    return main(["predict", *map(str, arguments), "--quiet"])


@pytest.fixture
def files(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, y = write_images(tmp_path, rng, count=6, side=5)
    stack = [keras.layers.GlobalAveragePooling2D(), keras.layers.Rescaling(1 / 255)]
    model = keras.Sequential([keras.Input((4, 4, 3)), *stack])
    fk.with_decoder(model, fk.layers.ThresholdDecoder(), label_names=NAMES).save("images.keras")
    model = keras.Sequential([keras.Input((2,)), keras.layers.Identity()])
    model.save("plain.keras")
    fk.with_decoder(model, fk.layers.LFPDecoder(), feature_names=["p", "q"]).save("table.keras")
    return {f"part{i % 2}/{i:03}.png": np.array(NAMES)[row].tolist() for i, row in enumerate(y)}


def test_images_in_each_format(files, tmp_path, capsys):
    assert run("images.keras", "images", "--out", "tags.jsonl") == 0
    rows = map(json.loads, (tmp_path / "tags.jsonl").read_text("utf-8").splitlines())
    assert {row["id"]: row["labels"] for row in rows} == files

    assert run("images.keras", "images") == 0
    printed = capsys.readouterr().out
    rows = csv.DictReader(printed.splitlines())
    assert {row["id"]: json.loads(row["labels"]) for row in rows} == files
    assert "\x1b" not in printed

    assert run("images.keras", "images", "--format", "kaggle") == 0
    header, *rows = csv.reader(capsys.readouterr().out.splitlines())
    assert (header, rows[0][0]) == (["image_name", "tags"], "000")
    assert {tags[:5] for _, tags in rows if "SUM" in tags} == {"'=SUM"}


@pytest.mark.parametrize("suffix", ["csv", "arff"])
def test_features_are_matched_by_name_a_block_at_a_time(suffix, files, rng, tmp_path, monkeypatch):
    monkeypatch.setattr("fmeasure_keras.data._new_rows._BLOCK_ROWS", 3)
    x = rng.random((7, 2)).astype("float32")
    header = "q,other,id,p"
    if suffix == "arff":
        header = "".join(f"@attribute {a}\n" for a in ("q real", "z real", "id string", "p real"))
        header += "@data"
    lines = [header, *(f"{q},5,00{row},{p}" for row, (p, q) in enumerate(x))]
    (tmp_path / f"new.{suffix}").write_text("\n".join(lines))
    assert fk.predict("table.keras", f"new.{suffix}", out="tags.csv") == 7
    labels, expected_f = to_numpy(fk.ops.lfp(x))
    rows = list(csv.DictReader((tmp_path / "tags.csv").read_text().splitlines()))
    assert [row["id"] for row in rows] == [f"00{row}" for row in range(7)]
    assert [json.loads(row["labels"]) for row in rows] == [
        [*map(str, y.nonzero()[0])] for y in labels
    ]
    np.testing.assert_allclose([float(row["expected_f"]) for row in rows], expected_f, atol=2e-6)


def test_every_file_is_tagged_or_named(files, tmp_path, capsys):
    for name, format in {"a.webp": "WEBP", "b.tif": "TIFF", "c.bmp": "BMP"}.items():
        red = Image.new("RGB", (3, 3), "red").quantize()
        red.save(tmp_path / "images" / name, format)
    for name in ("d.HEIC", "notes.txt"):
        (tmp_path / "images" / name).write_bytes(b"\0")
    assert run("images.keras", "images") == 1
    assert "d.HEIC'. Convert" in capsys.readouterr().err
    (tmp_path / "images/d.HEIC").unlink()
    assert run("images.keras", "images", "--format", "jsonl") == 0
    printed = capsys.readouterr()
    tags = {row["id"]: row["labels"] for row in map(json.loads, printed.out.splitlines())}
    assert tags == files | dict.fromkeys(("a.webp", "b.tif", "c.bmp"), NAMES[:1])

    (tmp_path / "images/b.jpg").write_bytes(encode("RGB", "JPEG"))
    assert run("images.keras", "images", "--format", "kaggle") == 0
    printed = capsys.readouterr()
    ids = [id_ for id_, _ in csv.reader(printed.out.splitlines())][1:]
    assert sorted(ids) == sorted([*tags, "b.jpg"])


def test_kaggle_keeps_files_of_one_name_apart(files, tmp_path, capsys):
    (tmp_path / "images/part1/000.png").write_bytes(encode("RGB", "PNG"))
    assert run("images.keras", "images", "--format=kaggle", "--headings=id,attribute_ids") == 0
    header, *rows = csv.reader(capsys.readouterr().out.splitlines())
    assert header == ["id", "attribute_ids"]
    assert sorted(id_ for id_, _ in rows) == sorted([*files, "part1/000.png"])


@pytest.mark.parametrize("format", ["csv", "kaggle"])
def test_only_an_id_that_could_run_is_altered(format, files, tmp_path, capsys):
    kept = ["-0DLPz", "--PJHxphWEs_30.000", "+4412345", "@user", "007", "a.b", "x/1.jpg", "-5"]
    formulas = ["=1+1", "-2+3+cmd|' /C calc'!A0", "@SUM(A1)", "+HYPERLINK(A1)"]
    (tmp_path / "new.csv").write_text("id,p,q\n" + "".join(f"{x},1,0\n" for x in kept + formulas))
    assert run("table.keras", "new.csv", f"--format={format}") == 0
    ids = [row[0] for row in csv.reader(capsys.readouterr().out.splitlines())][1:]
    assert ids == kept + [f"'{formula}" for formula in formulas]

    (tmp_path / "new.csv").write_text('id,p,q\nb;=1+1;,1,0\n"c;""@A(1)",1,0')
    assert run("table.keras", "new.csv", f"--format={format}") == 0
    cells = capsys.readouterr().out.split(";")
    assert [cell.lstrip('"')[:2] for cell in cells[1::2]] == ["'=", "'\""]


def test_probabilities_come_back_exactly(files, rng, tmp_path):
    x = (rng.random((5, 2)) ** 30).astype("float32")
    np.save("new.npy", x)
    for out in ("tags.csv", "tags.jsonl"):
        assert run("table.keras", "new.npy", "--probabilities", "--out", out) == 0
    rows = csv.DictReader((tmp_path / "tags.csv").read_text().splitlines())
    in_csv = [[row["prob_0"], row["prob_1"]] for row in rows]
    records = map(json.loads, (tmp_path / "tags.jsonl").read_text().splitlines())
    in_json = [[record["probabilities"][name] for name in "01"] for record in records]
    np.testing.assert_array_equal(np.array([in_csv, in_json], "float32"), [x, x])


@pytest.mark.parametrize("suffix", ["csv", "arff"])
def test_categories_match_in_any_spelling_or_are_refused(suffix, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("fmeasure_keras.data._new_rows._BLOCK_ROWS", 3)
    categories = ["north", "north east", "café", "2", "ab", "AB", "it's 1"]
    known = {"North": 0, "NORTH_EAST": 1, "North-east": 1, "CAFE\u0301": 2, "2.0": 3, "AB": 5}
    known |= {"It\u2019s 1": 6, "ab": 4}
    values = ["south", *known, "Ab", "south", "-2", "it\u2019s -1"]
    header = "region"
    if suffix == "arff":
        header = f"@attribute region {{{','.join(dict.fromkeys(values))}}}\n@data"
    (tmp_path / f"new.{suffix}").write_text("\n".join([header, *values]), "utf-8")
    predictor = fk.with_decoder(
        keras.Sequential([keras.Input((7,)), keras.layers.Identity()]),
        fk.layers.ThresholdDecoder(),
        feature_names=[f"region={category}" for category in categories],
    )
    with pytest.raises(ValueError, match="--allow-new-categories") as said:
        fk.predict(predictor, f"new.{suffix}", format="jsonl", verbose=False)
    fk.predict(predictor, f"new.{suffix}", format="jsonl", allow_new_categories=True)
    printed = capsys.readouterr()
    tags = [json.loads(line)["labels"] for line in printed.out.splitlines()]
    assert tags == [[str(known[value])] if value in known else [] for value in values]
    error = str(said.value)
    assert "'region': training never saw the value in 5 of the rows" in error
    assert "such as 'south', 'Ab', '-2', " in error


def test_corrupt_images_can_be_skipped(files, tmp_path, capsys):
    (tmp_path / "images/broken.jpg").write_text("no picture")
    assert run("images.keras", "images") == 1
    printed = capsys.readouterr()
    assert (printed.out, "broken.jpg" in printed.err) == ("", True)
    with pytest.warns(UserWarning, match=r"Skipped.*broken\.jpg"):
        assert fk.predict("images.keras", "images", skip_bad_images=True) == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.keras images", "does not exist"),
        ("labels.csv images", "not a whole .keras file"),
        ("plain.keras new.csv", "no decoder"),
        ("images.keras new.csv", "takes images"),
        ("table.keras images", "needs a table"),
        ("table.keras labels.csv", "lacks features that the model is trained on: 'p', 'q'"),
        ("table.keras new.csv --out kept.csv", "--overwrite"),
        ("table.keras new.csv --out new.csv --overwrite", "the input"),
        ("table.keras new.csv --out kept.csv --overwrite", "line 3, column 'q': 'oops'"),
        ("table.keras logits.csv", "no probabilities for '2'"),
        ("table.keras logits.csv", "is -3, in column 'p'"),
        ("table.keras logits.csv --format kaggle --probabilities", "choose csv or jsonl"),
        ("table.keras logits.csv --format kaggle --headings id", "the submission's two"),
        ("table.keras new.csv --out tags.xlsx", "suffix of another format"),
        ("table.keras new.csv --out tags.csv --format jsonl", "suffix of another format"),
        ("table.keras new.csv --like kept.csv --format csv", "takes the format from the sample"),
        ("table.keras logits.csv --headings id,tags", "are for the `format`"),
    ],
)
def test_an_error_is_one_line_and_loses_nothing(arguments, message, files, tmp_path, capsys):
    (tmp_path / "new.csv").write_text("p,q\n0.1,0.2\n0.3,oops")
    (tmp_path / "logits.csv").write_text("p,q\n0.1,0.2\n-3,2")
    (tmp_path / "kept.csv").write_text("mine")
    before = set(tmp_path.iterdir())
    assert run(*arguments.split()) == 1
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert message in printed.err
    assert (set(tmp_path.iterdir()), (tmp_path / "kept.csv").read_text()) == (before, "mine")


def test_data_in_memory_is_sent_to_the_predictor(files):
    with pytest.raises(TypeError, match=r"predictor's own `predict`.*ndarray"):
        fk.predict("table.keras", np.ones((2, 2)))


def two_labels(names=("cat", "dog"), decoder=None, features=("p", "q")):
    model = keras.Sequential([keras.Input((len(names),)), keras.layers.Identity()])
    decoder = decoder or fk.layers.ThresholdDecoder()
    return fk.with_decoder(model, decoder, label_names=names, feature_names=features[: len(names)])


def test_a_tilde_is_home_and_tsv_has_tabs(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "new.csv").write_text("id,p,q\na,1,0")
    fk.predict(two_labels(), "~/new.csv", out="~/tags.tsv")
    assert (tmp_path / "tags.tsv").read_text().startswith("id\tlabels\t")


def test_a_column_with_no_known_value_is_refused(tmp_path):
    (tmp_path / "new.csv").write_text("id,sex\na,F\nb,M")
    with pytest.raises(ValueError, match=r"'sex'.*stand for 'female', 'male'"):
        fk.predict(two_labels(features=["sex=female", "sex=male"]), tmp_path / "new.csv")


@pytest.mark.parametrize(
    ("names", "sample", "expected"),
    [
        ("cat dog", "image,tags/b.jpg,cat/a.jpg,cat", "image,tags/b.jpg,cat dog/a.jpg,dog"),
        ("cat dog", "Id,Labels/b,Cat|Dog/a,Cat", "Id,Labels/b,Cat|Dog/a,Dog"),
        ("cat dog", "dog,id,cat/0,b,0/0,a,0", "dog,id,cat/1,b,1/1,a,0"),
        ("cat dog", "id,tags/a,/b,", "id,tags/a,dog/b,cat dog"),
        ("cat", "id,Transported/b,False/a,False", "id,Transported/b,True/a,False"),
        ("cat", "id,target/a,0/b,0", "id,target/a,0/b,1"),
        ("churn=No", "id,churn/a,No/b,No", "id,churn/a,Yes/b,No"),
        ("spam", "id,label/a,Spam/b,ham", "id,label/a,ham/b,Spam"),
        ("spam", "id,label/a,ham/b,ham", "a row of each of its two classes"),
        ("cat dog", "id,tags/a,owl/b,owl", "has 'owl' under 'tags'"),
        ("cat dog", "id,cat,dog/a,0.5,0.5/b,0.5,0.5", "holds scores"),
        ("cat dog", "id,tags/a,cat/c,cat", "ids that the input lacks: 'c'"),
    ],
)
def test_a_sample_submission_gives_the_form(names, sample, expected, tmp_path, capsys):
    (tmp_path / "new.csv").write_text("id,p,q\na,0.1,0.9\nb,0.8,0.7\nextra,0,0")
    (tmp_path / "sample.csv").write_text(sample.replace("/", "\n"))
    arguments = (two_labels(names.split()), tmp_path / "new.csv")
    if "/" not in expected:
        with pytest.raises(ValueError, match=expected):
            fk.predict(*arguments, like=tmp_path / "sample.csv")
    else:
        assert fk.predict(*arguments, like=tmp_path / "sample.csv") == 2
        assert capsys.readouterr().out.splitlines() == expected.split("/")


def test_rows_without_ids_take_the_samples_and_classes_keep_their_spaces(tmp_path, capsys):
    np.save(tmp_path / "new.npy", [[0.2, 0.8], [0.9, 0.1]])
    (tmp_path / "sample.csv").write_text("id,Label\n2,hot dog\n1,hot dog")
    predictor = two_labels(["hot dog", "pug"], fk.layers.ClassDecoder())
    fk.predict(predictor, tmp_path / "new.npy", like=tmp_path / "sample.csv")
    assert capsys.readouterr().out.split("\n") == ["id,Label", "2,pug", "1,hot dog", ""]


@pytest.mark.parametrize("values", [["male"] * 30 + ["F"], ["male", "female"] * 30 + ["femle"]])
def test_a_respelt_category_is_refused_beside_known_ones(values, tmp_path):
    (tmp_path / "new.csv").write_text("\n".join(["sex", *values]))
    model = keras.Sequential([keras.Input((2,)), keras.layers.Identity()])
    names = ["sex=female", "sex=male"]
    predictor = fk.with_decoder(model, fk.layers.ThresholdDecoder(), feature_names=names)
    with pytest.raises(ValueError, match="stand for 'female', 'male', spell them so"):
        fk.predict(predictor, tmp_path / "new.csv", out=tmp_path / "tags.csv", verbose=False)
    assert not (tmp_path / "tags.csv").exists()
