"""ARFF, PASCAL VOC and COCO, and the published files of every format."""

import json

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

import fmeasure_keras as fk
from fmeasure_keras.data.digits import compose_digits

from support import needed, write_voc

pytestmark = pytest.mark.colab

TEXT = st.text("abé0 ,%{\"'", min_size=1, max_size=5).map(lambda text: f"x{text}y")
NAMES = st.lists(TEXT, min_size=3, max_size=3, unique=True)
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
XML = '<labels xmlns="urn:x"><label name="it\'s b"/><label name="a"></label></labels>'
HEADER = """% a comment
@RELATION 'toy'
@attribute size numeric
@attribute colour {red, 'dark, blue'}
@attribute a {0,1}
@attribute 'it\\'s b' {1,0}

@data
"""


def write_arff(folder, text, xml=XML):
    (folder / "toy.xml").write_text(xml)
    (folder / "toy-train.arff").write_text(text)
    return folder / "toy-train.arff"


@given(NAMES, NAMES, arrays(bool, (3, 3)), st.booleans(), st.sampled_from([3, -3]), ENCODINGS)
def test_meka_arff_reads_back(tmp_path_factory, ids, names, y, sparse, count, encoding):
    def quote(text):
        return "'" + text.replace("'", "\\'") + "'"

    def in_order(labels, others):
        return [*labels, *others] if count > 0 else [*others, *labels]

    attributes = in_order([f"{quote(name)} {{0,1}}" for name in names], ["id string", "f real"])
    lines = [f"@relation 'toy: -C {count}'", *(f"@attribute {a}" for a in attributes), "@data"]
    for id_, row, value in zip(ids, y.astype(int), ["?", "0", "2.5"], strict=True):
        cells = in_order(map(str, row), [quote(id_), value])
        pairs = (f"{index} {cell}" for index, cell in enumerate(cells) if cell != "0")
        lines.append("{" + ",".join(pairs) + "}" if sparse else ",".join(cells))
    path = tmp_path_factory.getbasetemp() / "meka.arff"
    path.write_text("\n".join(lines), encoding, newline="\r\n")
    labels = fk.data.read_labels(path, encoding=needed(encoding))
    assert (labels.ids, labels.names, labels.feature_names) == (ids, names, ["f"])
    np.testing.assert_array_equal(labels.y, y)
    np.testing.assert_array_equal(labels.x[:, 0], [np.nan, 0, 2.5])


@pytest.mark.parametrize(
    "rows",
    [
        "1.5, 'dark, blue', 1, 0 % why not\n0,red,0,1\n",
        "{0 1.5, 1 'dark, blue', 2 1, 3 0}\n{}\n",
    ],
)
def test_dense_and_sparse_arff(tmp_path, rows):
    labels = fk.data.read_labels(write_arff(tmp_path, HEADER + rows))
    assert (labels.ids, labels.names) == (["1", "2"], ["a", "it's b"])
    assert labels.y.tolist() == [[1, 0], [0, 1]]
    assert labels.feature_names == ["size", "colour=red", "colour=dark, blue"]
    assert labels.x.tolist() == [[1.5, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("text", "xml", "message"),
    [
        (HEADER + "1,red,?,1", XML, "line 9, column 'a': '.' is not 0 or 1.*unknown_labels"),
        (HEADER + "nan,red,0,1", XML, "not a finite number"),
        (HEADER + "1,green,0,1", XML, "column 'colour': 'green' is not one of"),
        (HEADER + "1,red,0", XML, "3 values"),
        (HEADER + "{0 1, 9 1}", XML, "index below 4"),
        (HEADER + "{0 1, 2 1", XML, "a sparse row"),
        (HEADER, XML, "no rows"),
        (HEADER.replace("@data", ""), XML, "no @data"),
        (HEADER.replace("numeric", "relational") + "x,red,0,1", XML, "type 'relational'"),
        (HEADER + "2,red,0,1", '<label name="size"/>', "line 9, column 'size': '2' is not 0 or 1"),
        (HEADER + "1,red,0,1", '<label name="c"/>', "lacks labels .*'c'"),
        (HEADER + "1,red,0,1", "<labels>", "not valid XML"),
        (HEADER + "1,red,0,1", '<!DOCTYPE l [<!ENTITY e "a">]><label name="&e;"/>', "entities"),
    ],
)
def test_a_bad_arff_is_refused(tmp_path, text, xml, message):
    with pytest.raises(ValueError, match=message):
        fk.data.read_labels(write_arff(tmp_path, text, xml))


def test_an_arff_needs_its_xml(tmp_path):
    (tmp_path / "toy-test.arff").write_text(HEADER + "1,red,0,1")
    with pytest.raises(FileNotFoundError, match="XML file beside it"):
        fk.data.read_labels(tmp_path / "toy-test.arff")


@given(arrays("int8", (4, 2), elements=st.integers(-1, 1)), st.booleans(), st.booleans())
def test_voc_reads_back(tmp_path_factory, marks, lists, include_difficult):
    marks[0] = 1
    root = write_voc(tmp_path_factory.mktemp("voc"), {"trainval": marks}, class_lists=lists)
    labels = fk.data.read_labels(root.parent, include_difficult=include_difficult)
    assert (labels.ids[0], labels.names) == ("trainval000", ["cat", "dog"])
    np.testing.assert_array_equal(labels.y, marks >= (0 if include_difficult else 1))


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("ImageSets/Main/cat_test.txt", "test000 1\ntest001 2", r"cat_test\.txt, line 2"),
        ("ImageSets/Main/cat_test.txt", "test000 1", "lacks ids of its split: 'test001'"),
        ("Annotations/test000.xml", '<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', "entities"),
        ("Annotations/test000.xml", "<annotation><object>", "not valid XML"),
    ],
)
def test_a_bad_voc_folder_is_refused(tmp_path, file, text, message):
    root = write_voc(tmp_path, {"test": np.ones((2, 2), int)}, class_lists=file.endswith("txt"))
    (root / file).write_text(text)
    with pytest.raises(ValueError, match=message):
        fk.data.read_labels(root / "ImageSets/Main/test.txt")


def coco(files, names, counts):
    return {
        "images": [{"id": 9 - row, "file_name": file} for row, file in enumerate(files)],
        "categories": [{"id": 5 * i, "name": name} for i, name in enumerate(names)][::-1],
        "annotations": [
            {"image_id": 9 - row, "category_id": 5 * i, "bbox": [0, 0, 1, 1]}
            for (row, i), count in np.ndenumerate(counts)
            for _ in range(count)
        ],
    }


@given(NAMES, NAMES, arrays(int, (3, 3), elements=st.integers(0, 2)), ENCODINGS)
def test_coco_reads_back(tmp_path_factory, files, names, counts, encoding):
    path = tmp_path_factory.getbasetemp() / "instances.json"
    path.write_text(json.dumps(coco(files, names, counts), ensure_ascii=False), encoding)
    labels = fk.data.read_labels(path, encoding=needed(encoding))
    assert (labels.ids, labels.names) == (files, names)
    np.testing.assert_array_equal(labels.y, counts > 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"images": [', "line 1, column 13"),
        ("[]", "has no rows"),
        ("{}", "no list of 'images'"),
        (json.dumps(coco(["a"], ["cat"], [[1, 1]])), r"annotations\[1\]: the category '5'"),
        (json.dumps(coco(["a", "a"], ["cat"], [[1]])), "repeats file names"),
    ],
)
def test_a_bad_coco_file_is_refused(tmp_path, text, message):
    (tmp_path / "instances.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        fk.data.read_labels(tmp_path / "instances.json")


def test_composed_digits_are_seeded_and_have_dependent_labels():
    ((images, y),), ((again, _),) = compose_digits([2000], 1), compose_digits([2000], 1)
    np.testing.assert_array_equal(images, again)
    assert np.corrcoef(y[:, 6], y[:, 8])[0, 1] > 0.5
    assert not (y[:, 6] & y[:, 7]).any()
    assert np.corrcoef(images.mean(axis=(1, 2, 3)), y.sum(1))[0, 1] > 0.7


@pytest.mark.parametrize(
    ("pattern", "parts", "rows", "num_labels"),
    [
        ("ucmerced/LandUse_Multilabeled.txt", [""], [2100], 17),
        ("multilabel/scene/scene-{}.arff", ["train", "test"], [1211, 1196], 6),
        ("multilabel/yeast/yeast-{}.arff", ["train", "test"], [1500, 917], 14),
        ("multilabel/enron/enron-{}.arff", ["train", "test"], [1123, 579], 53),
        ("multilabel/medical/medical-{}.arff", ["train", "test"], [333, 645], 45),
        ("multilabel/birds/birds-{}.arff", ["train", "test"], [322, 323], 19),
        ("multilabel/bibtex/bibtex-{}.arff", ["train", "test"], [4880, 2515], 159),
        ("labels/planet/train_v2.csv", [""], [40479], 17),
        ("labels/voc2007/{}", ["", "ImageSets/Main/test.txt"], [5011, 4952], 20),
        ("labels/coco/instances_train2017.json", [""], [50], 80),
        ("text/goemotions/{}.tsv", ["train", "dev", "test"], [43410, 5426, 5427], 28),
    ],
)
def test_published_files(real_data, pattern, parts, rows, num_labels):
    shapes = [fk.data.read_labels(real_data / pattern.format(part)).y.shape for part in parts]
    assert shapes == [(count, num_labels) for count in rows]


def test_published_contents(real_data):
    def read(path):
        return fk.data.read_labels(real_data / path)

    # The file holds 116,278 tags, but some rows repeat one.
    planet = read("labels/planet/train_v2.csv")
    assert (planet.y.sum(), "counted once: 73" in str(planet)) == (116278 - 73, True)
    assert (~read("labels/coco/instances_train2017.json").y.any(axis=1)).sum() == 1
    assert (~read("multilabel/medical/medical-train.arff").y.any(axis=0)).sum() == 7
    emotions = read("text/goemotions/dev.tsv")
    assert (emotions.ids[1], emotions.y[1].nonzero()[0].tolist()) == ("ee84bjg", [4, 27])


def test_a_dense_arff_equals_scipy(real_data):
    from scipy.io.arff import loadarff

    path = real_data / "multilabel/yeast/yeast-test.arff"
    labels, (table, _) = fk.data.read_labels(path), loadarff(path)
    for names, values in [(labels.names, labels.y), (labels.feature_names, labels.x)]:
        expected = np.column_stack([table[name].astype(float) for name in names])
        np.testing.assert_allclose(values, expected, rtol=1e-6)
