import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import fmeasure_keras as fk
from fmeasure_keras.data._digits import compose_digits
from fmeasure_keras.data._images import find_images
from fmeasure_keras.data._readers import read_file

TEXT = st.text("abé0 ,;\"'", min_size=1, max_size=5).map(lambda text: f"x{text}y")
XML = '<labels xmlns="urn:x"><label name="it\'s b"/><label name="a"></label></labels>'
HEADER = """% a comment
@RELATION 'toy'
@attribute size numeric
@attribute colour {red, 'dark, blue'}
@attribute a {0,1}
@attribute 'it\\'s b' {1,0}

@data
"""


@given(
    names=st.lists(TEXT, min_size=2, max_size=2, unique=True),
    ids=st.lists(TEXT | st.sampled_from(["007", "NA"]), min_size=3, max_size=3, unique=True),
    y=arrays(bool, (3, 2)),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    spell=st.sampled_from([int, float, bool]),
)
def test_a_table_reads_back(tmp_path_factory, names, ids, y, delimiter, encoding, newline, spell):
    path = tmp_path_factory.mktemp("table") / "labels.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        rows = [[id_, *map(spell, row)] for id_, row in zip(ids, y, strict=True)]
        writer = csv.writer(file, delimiter=delimiter, lineterminator=newline)
        writer.writerows([["id", *names], *rows, []])
    labels = fk.data.read_labels(path)
    assert (labels.ids, labels.names) == (ids, names)
    np.testing.assert_array_equal(labels.y, y)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"id,a\nx,2", "line 2, column 'a': '2' is not 0 or 1"),
        (b"id,a,b\n\nx,1,", "line 3, column 'b': '' is not"),
        (b"id,a,b\nx,1", "line 2: 2 cells"),
        (b"x,1,0\ny,0,1", "a name for each label"),
        (b"id,a,a\nx,1,0", "repeats label names: 'a'"),
        (b"id,a\nx,1\nx,0", "repeats ids in its first column: 'x'"),
        (b"id,a\n,1", "id is empty"),
        (b"id,caf\xe9\nx,1", "Save it as UTF-8"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, content, message):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        fk.data.read_labels(tmp_path / "labels.csv")


def write_arff(folder, text, xml=XML):
    (folder / "toy.xml").write_text(xml)
    (folder / "toy-train.arff").write_text(text)
    return folder / "toy-train.arff"


@pytest.mark.parametrize(
    "rows",
    [
        "1.5, 'dark, blue', 1, 0 % why not\n0,red,0,1\n",
        "{0 1.5, 1 'dark, blue', 2 1, 3 0}\n{}\n",
    ],
)
def test_dense_and_sparse_arff(tmp_path, rows):
    labels, features = read_file(write_arff(tmp_path, HEADER + rows))
    assert (labels.ids, labels.names) == (["1", "2"], ["a", "it's b"])
    assert labels.y.tolist() == [[1, 0], [0, 1]]
    assert features.names == ["size", "colour=red", "colour=dark, blue"]
    assert features.x.tolist() == [[1.5, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("text", "xml", "message"),
    [
        (HEADER + "?,red,0,1", XML, "line 9, column 'size': missing"),
        (HEADER + "nan,red,0,1", XML, "not a finite number"),
        (HEADER + "1,green,0,1", XML, "column 'colour': 'green' is not one of"),
        (HEADER + "1,red,0", XML, "3 values"),
        (HEADER + "{0 1, 9 1}", XML, "index below 4"),
        (HEADER + "{0 1, 2 1", XML, "a sparse row"),
        (HEADER, XML, "no rows"),
        (HEADER.replace("@data", ""), XML, "no @data"),
        (HEADER.replace("numeric", "string") + "x,red,0,1", XML, "type 'string'"),
        (HEADER + "2,red,0,1", '<label name="size"/>', "must be 0 or 1"),
        (HEADER + "1,red,0,1", '<label name="c"/>', "lacks labels .*'c'"),
        (HEADER + "1,red,0,1", "<labels>", "not valid XML"),
        (HEADER + "1,red,0,1", '<!DOCTYPE l [<!ENTITY e "a">]><label name="&e;"/>', "entities"),
    ],
)
def test_a_bad_arff_is_refused(tmp_path, text, xml, message):
    with pytest.raises(ValueError, match=message):
        fk.data.read_labels(write_arff(tmp_path, text, xml))


def test_an_arff_needs_its_xml(tmp_path):
    (tmp_path / "toy-test.arff").write_text(HEADER)
    with pytest.raises(FileNotFoundError, match=r"toy\.xml"):
        fk.data.read_labels(tmp_path / "toy-test.arff")


def test_images_are_found_by_name_or_path(tmp_path):
    for name in ["a/1.jpg", "b/1.png", "b/v1.2.JPG", ".checkpoints/v1.2.jpg"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = find_images(tmp_path, ["a/1", "1.png", "v1.2"])
    assert found.tolist() == [str(tmp_path / name) for name in ["a/1.jpg", "b/1.png", "b/v1.2.JPG"]]
    with pytest.raises(ValueError, match="several images"):
        find_images(tmp_path, ["1"])
    with pytest.raises(FileNotFoundError, match="'2', '3'"):
        find_images(tmp_path, ["a/1", "2", "3"])


def test_composed_digits_are_seeded_and_have_dependent_labels():
    ((images, y),), ((again, _),) = compose_digits([2000], 1), compose_digits([2000], 1)
    np.testing.assert_array_equal(images, again)
    assert np.corrcoef(y[:, 6], y[:, 8])[0, 1] > 0.5
    assert not (y[:, 6] & y[:, 7]).any()
    assert np.corrcoef(images.mean(axis=(1, 2, 3)), y.sum(1))[0, 1] > 0.7


@pytest.mark.parametrize(
    ("file", "shape"),
    [
        ("ucmerced/LandUse_Multilabeled.txt", (2100, 17)),
        ("multilabel/scene/scene-train.arff", (1211, 6)),
        ("multilabel/yeast/yeast-test.arff", (917, 14)),
        ("multilabel/enron/enron-train.arff", (1123, 53)),
        ("multilabel/medical/medical-train.arff", (333, 45)),
        ("multilabel/birds/birds-test.arff", (323, 19)),
        ("multilabel/bibtex/bibtex-train.arff", (4880, 159)),
    ],
)
def test_published_files(real_data, file, shape):
    assert fk.data.read_labels(real_data / file).y.shape == shape


def test_a_dense_arff_equals_scipy(real_data):
    from scipy.io.arff import loadarff

    path = real_data / "multilabel/yeast/yeast-test.arff"
    (labels, features), (table, _) = read_file(path), loadarff(path)
    for names, values in [(labels.names, labels.y), (features.names, features.x)]:
        expected = np.column_stack([table[name].astype(float) for name in names])
        np.testing.assert_allclose(values, expected, rtol=1e-6)
