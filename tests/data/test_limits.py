"""Input that would fill the memory is refused before it is read."""

import gzip
import zipfile

import keras
import numpy as np
import openpyxl
import pytest

import fmeasure_keras as fk
from fmeasure_keras import cli
from fmeasure_keras.inputs._text import fit_tf_idf

from processes import run_with_tensorflow
from support import ON_TENSORFLOW


def write_packed(path, megabyte, count):
    path.write_bytes(gzip.compress(megabyte) * count)
    return path


@pytest.mark.parametrize(
    ("name", "piece", "megabytes", "message"),
    [
        ("a.csv.gz", b"ab", 400, "line past the limit of 40 MB"),
        ("a.csv.gz", b"a\n", 2000, "unpacks to more than 500 MB"),
        ("a.json.gz", b"  ", 2000, "unpacks to more than 500 MB"),
    ],
)
def test_a_small_file_that_unpacks_to_gigabytes(name, piece, megabytes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        fk.data.read_labels(write_packed(tmp_path / name, piece * 500_000, megabytes))


def test_a_line_of_too_many_cells(tmp_path):
    with pytest.raises(ValueError, match="columns, and the limit is 1,000,000"):
        fk.data.read_labels(write_packed(tmp_path / "a.csv.gz", b"0," * 500_000, 3))


@pytest.mark.parametrize("shape", [(2 * 10**6, 1000), (2 * 10**9,), (2, 10**8)])
def test_an_array_of_too_many_entries(shape, tmp_path, capsys):
    # The file is sparse, and takes no room.
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "bool", shape)
    with pytest.raises(ValueError, match="the limit"):
        fk.data.read_labels(tmp_path / "a.npy")
    np.save(tmp_path / "y.npy", np.eye(2))
    files = [tmp_path / "y.npy", tmp_path / "a.npy", "--out", tmp_path / "rule"]
    assert cli.main(["select", *map(str, files)]) == 1
    assert "the limit" in capsys.readouterr().err


def test_a_workbook_that_expands_hugely(tmp_path):
    book = openpyxl.Workbook()
    for row in range(1, 7001):
        book.active.cell(row, 1, "a")
    book.active["XFD1"] = "far"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="7,000 rows × 16,384 columns, and the limit"):
        fk.data.read_labels(tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", b" " * 60_000_000)
    with pytest.raises(ValueError, match="unpacks to 60 MB, and the limit"):
        fk.data.read_labels(tmp_path / "a.xlsx")


def test_a_far_cell_with_only_a_style_widens_no_row(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    for row in [["id", "cat"], ["a", 1], ["b", 0]]:
        book.active.append(row)
    book.active["XFD1"].font = openpyxl.styles.Font(bold=True)
    book.save(tmp_path / "a.xlsx")
    monkeypatch.setattr("fmeasure_keras.data.formats._sheets._MOST_CELLS", 6)
    assert fk.data.read_labels(tmp_path / "a.xlsx").y.tolist() == [[1], [0]]


@pytest.mark.skipif(not ON_TENSORFLOW, reason="only TensorFlow has strings")
def test_a_long_text_is_tagged_and_a_vast_one_refused(tmp_path):
    stack = [fit_tf_idf(np.array(["a cat"] * 2, object)), keras.layers.Dense(1, "sigmoid")]
    model = keras.Sequential([keras.Input((), dtype="string"), *stack])
    predictor = fk.with_decoder(model, fk.layers.ThresholdDecoder(), feature_names=["text"])
    predictor.save(tmp_path / "model.keras")
    (tmp_path / "a.csv").write_text(f"id,text\nx,{'a cat ' * 22_000}\ny,a dog\n")
    # The limit of `csv` is global, and an earlier test may have raised it.
    script = "import fmeasure_keras as fk; fk.predict('model.keras', 'a.csv')"
    assert [row[0] for row in run_with_tensorflow(script, cwd=tmp_path).splitlines()[1:]] == [
        "x",
        "y",
    ]

    (tmp_path / "a.txt").write_text("a cat " * 2_000_000)
    with pytest.raises(ValueError, match="characters, and the limit is 10,000,000"):
        fk.predict(predictor, tmp_path / "a.txt")
