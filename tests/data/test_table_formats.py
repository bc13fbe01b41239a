"""JSON Lines, workbooks, compressed files, LIBSVM, fastText, and formats that are not read."""

import gzip
import json
import pickle
import zipfile
from pathlib import Path

import keras
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import dump_svmlight_file

import fmeasure_keras as fk
from fmeasure_keras.data._new_rows import read_texts
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study._splits import load_splits

from support import needed, read_content

pytestmark = pytest.mark.colab

Y = [[1, 1], [0, 1], [0, 0]]
FRAME = pd.DataFrame(
    {"id": ["007", "é b", "NA"], "size": [0.5, None, 3], "fox": [1, 0, 0], "owl": [1, 1, 0]}
)
ARFF = (
    "@relation 'r: -C -1'\n@attribute id string\n@attribute x real\n@attribute fox {0,1}\n@data\n"
)
SAVED = st.tuples(
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), st.sampled_from(["\n", "\r\n"])
)


def save(frame, name):
    if ".jsonl" in name or ".json" in name:
        frame.to_json(name, orient="records", lines=True, force_ascii=False)
    elif name.endswith(".xlsx"):
        frame.to_excel(name, index=False)
    else:
        frame.to_csv(name, index=False, sep="\t" if ".tsv" in name else ",")
    return name


def workbook(*sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"S{number}")
        for row in rows:
            sheet.append(row)
    return book


TABLES = ["a.jsonl", "a.json", "a.xlsx", "a.csv.gz", "a.tsv.bz2", "a.jsonl.xz", "a.csv.zip"]


@pytest.mark.parametrize("name", TABLES)
def test_a_table_reads_alike_in_each_format(name):
    labels = fk.data.read_labels(save(FRAME, name), label_columns=["fox", "owl"])
    assert (labels.ids, labels.names, labels.y.tolist()) == (list(FRAME.id), ["fox", "owl"], Y)
    np.testing.assert_array_equal(labels.x, FRAME[["size"]])


@pytest.mark.parametrize("name", TABLES)
def test_a_file_that_is_cut_short_is_refused(name):
    with pytest.raises(ValueError, match=name):
        read_content(Path(save(FRAME, name)).read_bytes()[:-12], name)


@pytest.mark.parametrize("name", [*TABLES, "a.svm", "a.txt.gz"])
def test_predict_reads_features_a_block_at_a_time(name, rng, monkeypatch, capsys):
    monkeypatch.setattr("fmeasure_keras.data._new_rows._BLOCK_ROWS", 3)
    x = rng.random((8, 3)).round(3)
    # The first block of a sparse file never mentions this feature.
    x[:3, 2] = 0
    names = ["p", "q", "r"]
    if name in TABLES:
        save(pd.DataFrame(x, columns=names)[["r", "p", "q"]], name)
    else:
        names = ["1", "2", "3"]
        with (gzip.open if name.endswith("gz") else open)(name, "wb") as file:
            dump_svmlight_file(x, np.zeros(8), file, zero_based=False)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Identity()])
    predictor = fk.with_decoder(model, fk.layers.ThresholdDecoder(), feature_names=names)
    fk.predict(predictor, name, format="jsonl", verbose=False)
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [row["id"] for row in rows] == list("12345678")
    assert [row["labels"] for row in rows] == [[*map(str, r.nonzero()[0])] for r in x > 0.5]


@pytest.mark.parametrize("name", [*TABLES, "a.train"])
def test_predict_reads_texts(name):
    texts = ["Well, it is café time", "No; never again", "so so"]
    if name in TABLES:
        save(pd.DataFrame({"text": texts}), name)
    else:
        Path(name).write_text("".join(f"__label__a {text}\n" for text in texts), "utf-8")
    assert list(read_texts(Path(name), "text", Options())) == [(["1", "2", "3"], texts)]


@given(SAVED, st.sampled_from(["labels", "cats", "flags"]))
def test_json_lines(tmp_path_factory, saved, layout):
    def record(id_, row):
        flags = dict(zip(["fox", "öwl"], row, strict=True))
        if layout == "labels":
            return {
                "meta": {"id": id_},
                "labels": [x for x in flags if flags[x]],
                "spans": [[0, 1]],
            }
        return {"id": id_, "cats": flags} if layout == "cats" else {"id": id_, **flags}

    lines = (json.dumps(record(*row), ensure_ascii=False) for row in zip("abc", Y, strict=True))
    path = tmp_path_factory.getbasetemp() / "rows.jsonl"
    path.write_text("\n\n".join(lines), saved[0], newline=saved[1])
    labels = fk.data.read_labels(path, encoding=needed(saved[0]))
    assert (labels.ids, labels.names, labels.y.tolist()) == (list("abc"), ["fox", "öwl"], Y)


def test_a_key_may_first_turn_up_late():
    content = '{"id": 9007199254740993}\n{"id": 2, "tags": ["fox"]}\n{"tags": null, "id": 3}'
    labels = read_content(content, "a.jsonl")
    assert (labels.ids[0], labels.y.tolist()) == ("9007199254740993", [[0], [1], [0]])


def test_a_workbook_as_people_lay_it_out():
    rows = [[None, "Sightings"], [], [None, "id", "fox", "owl"], [None, 7, True, "yes"]]
    book = workbook([["A cover"], ["Notes"]], [*rows, [], [None, 8, None, "yes"], [None, 10]])
    for row in (4, 6, 7):
        book["S1"].cell(row, 2).number_format = "000"
    book.save("a.xlsx")
    labels = fk.data.read_labels("a.xlsx")
    assert (labels.ids, labels.names) == (["007", "008", "010"], ["fox", "owl"])
    assert labels.y.tolist() == Y


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (5, "row 3, column 'fox': '5' is not 0"),
        ("=B2", "formula in column 'B' has never"),
    ],
)
def test_a_bad_cell_of_a_workbook_is_named(cell, message):
    workbook([["id", "fox"], ["a", 1], ["b", cell], ["c", 0]]).save("a.xlsx")
    with pytest.raises(ValueError, match=message):
        fk.data.read_labels("a.xlsx")


def test_a_file_that_was_unpacked_may_keep_its_name():
    assert read_content("id,fox\na,1\nb,0", "a.csv.gz").ids == ["a", "b"]


def test_a_packed_array_is_refused_and_not_misread(rng):
    with gzip.open("a.npy.gz", "wb") as file:
        np.save(file, rng.integers(2, size=(3, 2), dtype="int8"))
    with pytest.raises(ValueError, match="unpacked first"):
        fk.data.read_labels("a.npy.gz")


def test_a_zip_file_holds_one_table():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("data/rows.arff", ARFF + "a,1,1\nb,2,0")
        archive.writestr("__MACOSX/data/._rows.arff", "\0")
    assert fk.data.read_labels("a.zip").ids == ["a", "b"]
    with zipfile.ZipFile("a.zip", "a") as archive:
        archive.writestr("other.csv", "")
    with pytest.raises(ValueError, match="must hold one file"):
        fk.data.read_labels("a.zip")


@given(
    x=arrays("float32", (4, 3), elements=st.sampled_from([0, 0.5, -2e3])),
    y=arrays("int8", (4, 3), elements=st.integers(0, 1)),
    first=st.integers(0, 1),
    top=st.sampled_from(["", "4 3 3\n", "# A comment\n"]),
    name=st.sampled_from(["a.svm", "a.txt", "a"]),
    saved=SAVED,
)
def test_libsvm_reads_back(tmp_path_factory, x, y, first, top, name, saved):
    x[0], x[:, 1], y[0] = 1, 0.25, 1
    path = tmp_path_factory.getbasetemp() / name
    dump_svmlight_file(x, y, str(path), zero_based=not first, multilabel=True)
    path.write_text(top + path.read_text(), saved[0], newline=saved[1])
    labels = fk.data.read_labels(path, encoding=needed(saved[0]))
    assert labels.feature_names == [str(first + index) for index in range(3)]
    np.testing.assert_array_equal(labels.x, x)
    np.testing.assert_array_equal(labels.y, y)


def test_libsvm_test_rows_need_not_mention_every_feature():
    Path("train.svm").write_text("+1 1:2 3:4\n-1 2:1\n" * 15)
    Path("test.svm").write_text("-1 2:5\n+1 1:6\n")
    options = {"positive_label": 1}
    test = load_splits(Settings(data="train.svm", test="test.svm", read_options=options)).test
    assert (test.x.tolist(), test.y.tolist()) == ([[0, 5, 0], [6, 0, 0]], [[0], [1]])


def test_predict_refuses_libsvm_indices_that_count_from_another_number():
    Path("a.svm").write_text("0 1:0.5 2:0.5")
    model = keras.Sequential([keras.Input((2,)), keras.layers.Identity()])
    predictor = fk.with_decoder(model, fk.layers.ThresholdDecoder(), feature_names=["0", "1"])
    with pytest.raises(ValueError, match="indices from 1, and the training rows from 0"):
        fk.predict(predictor, "a.svm", verbose=False)


@given(SAVED)
def test_fasttext(tmp_path_factory, saved):
    lines = ['__label__fox __label__ö,wl a "cat, b', "late\t__label__ö,wl one", "no label"] * 8
    path = tmp_path_factory.getbasetemp() / "rows.train"
    path.write_text("\n".join(lines), saved[0], newline=saved[1])
    labels = fk.data.read_labels(path, encoding=needed(saved[0]))
    assert (labels.names, labels.y.tolist()) == (["fox", "ö,wl"], Y * 8)
    texts = set(
        load_splits(Settings(data=path, read_options={"encoding": needed(saved[0])})).train.x
    )
    assert texts == {'a "cat, b', "late\tone", "no label"}


@pytest.mark.parametrize("rows", ["a,1,1,{2}\nb,2,0", "{0 a, 1 1, 2 1}, {0.5}\n{0 b,1 2} {3}"])
def test_arff_weights(rows):
    labels = read_content(ARFF + rows, "a.arff")
    assert "weights are not used" in str(labels)
    assert (labels.x.tolist(), labels.y.tolist()) == ([[1], [2]], [[1], [0]])


def test_arff_escapes():
    rows = r"'a\tb\nc',1,1" + "\n" + r"'5\% \\n \'s',2,0"
    assert read_content(ARFF + rows, "a.arff").ids == ["a\tb\nc", "5% \\n 's"]


@pytest.mark.parametrize("classes", [("sick", "well"), ("Y", "N"), ("-1", "1")])
def test_the_last_attribute_holds_the_classes(classes):
    header = f"@relation r\n@attribute x real [0, 9]\n@attribute c {{{','.join(classes)}}}\n"
    content = f"{header}@inputs x\n@outputs c\n@data\n1,{classes[1]}\n2,{classes[0]}"
    labels = read_content(content, "a.dat", positive_label=classes[0])
    assert (labels.x.tolist(), labels.y.tolist()) == ([[1], [2]], [[0], [1]])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"tags": ["a"]}\n\n{"tags": [a]}', "line 3, column 11"),
        ("a.jsonl", '{"tags": ["a"]}\n["b"]', "line 2 must be an object"),
        ("a.jsonl", '{"a":' * 100_000, "line 1 is nested too deeply"),
        ("a.jsonl", '{"cats": {"a": 1}}\n{"cats": {"a": 0.3}}', "line 2, column 'a': '0.3'"),
        ("a.jsonl", '{"cats": {"a": 0}}\n{"cats": {"b": 1}}', "line 2, column 'a'.*unknown_labels"),
        ("a.jsonl", "\n", "no rows"),
        ("a.svm", "1 1:2\n\n0 1:2\n1 1:x\n0 1:2", "line 4: '1 1:x' is not LIBSVM"),
        ("a.svm", "1 1:2\n0 3:1e99", "line 2.*Feature 3 is not a finite"),
        ("a.svm", "1 1:2\n0 99999999:1", "line 2.*limit"),
        ("a.svm", "# Nothing", "no rows"),
        ("a.xlsx", "id,fox\na,1", r"not a whole \.xlsx"),
        ("a.csv.bz2", "BZ, and no more", "cannot be unpacked"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused(name, content, message):
    with pytest.raises(ValueError, match=message):
        read_content(content, name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.pkl", pickle.dumps(FRAME)),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(50)),
        ("a.csv", b"\x89HDF\r\n\x1a\n" + bytes(50)),
        ("a.xml", "<a>\n<b>1 0</b>\n</a>"),
        ("a", '<?xml version="1.0"?>\n<a b="c"/>'),
        ("a.yaml", "a: 1\nb: 0"),
        ("a.json", '{"data": [{"id": 1, "tags": ["a"]}]}'),
    ],
    ids=lambda value: value[:8] if isinstance(value, str) else "bytes",
)
def test_any_other_format_is_named_as_unsupported(name, content):
    with pytest.raises(ValueError, match="unsupported") as error:
        read_content(content, name)
    assert "quote" not in str(error.value)
    assert "UTF" not in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_may_first_turn_up_late(encoding):
    content = "id,fox\n" + "".join(f"row-{row:020},1\n" for row in range(20_000)) + "é,0\n"
    assert read_content(content.encode(encoding), "a.csv", encoding=needed(encoding)).ids[-1] == "é"
