"""Label tables, as people save them."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays

import fmeasure_keras as fk

from support import needed, read_content

pytestmark = pytest.mark.colab

TEXT = st.text("abé0 ,;|\"'", min_size=1, max_size=5).map(lambda text: f"x{text}y")
WORD = st.text("abéß", min_size=2, max_size=5) | st.sampled_from(["None", "=1+1", "n_a"])
IDS = st.lists(TEXT | st.sampled_from(["007", "NA", "1e5"]), min_size=4, max_size=4, unique=True)
SAVED = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t"),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "newline": st.sampled_from(["\n", "\r\n"]),
        "title": st.sampled_from([[], [["My labels"], []]]),
    }
)
SETS = {"a": {"cat", "dog"}, "b": {"dog"}, "c": set()}


def save(path, rows, delimiter, encoding, newline, title):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter, lineterminator=newline).writerows([*title, *rows, []])
    return path


def read_saved(tmp_path_factory, rows, saved, **options):
    path = save(tmp_path_factory.getbasetemp() / "table.csv", rows, **saved)
    return fk.data.read_labels(path, encoding=needed(saved["encoding"]), **options)


def read_or_settle(tmp_path_factory, rows, saved, separator):
    """A few rows may not show whether a space is within a name. They are never misread."""
    try:
        return read_saved(tmp_path_factory, rows, saved)
    except ValueError as error:
        if "--tag-separator space" not in str(error):
            raise
    return read_saved(tmp_path_factory, rows, saved, tag_separator=separator)


def sets_of(labels):
    names = np.array(labels.names, object)
    return {id_: set(names[row > 0]) for id_, row in zip(labels.ids, labels.y, strict=True)}


@settings(max_examples=150)
@given(
    names=st.lists(TEXT | WORD | st.just("NA"), min_size=2, max_size=2, unique=True),
    ids=IDS,
    y=arrays(bool, (4, 2)),
    x=arrays("float32", 4, elements=st.integers(2, 10**4).map(lambda i: i / 4), unique=True),
    spell=st.sampled_from([int, float, bool, lambda flag: "yes" if flag else "no"]),
    saved=SAVED,
)
def test_one_hot_columns_read_back(tmp_path_factory, names, ids, y, x, spell, saved):
    mark = "," if saved["delimiter"] == ";" else "."
    numbers = [str(value).replace(".", mark) for value in x]
    rows = [[id_, size, *map(spell, row)] for id_, size, row in zip(ids, numbers, y, strict=True)]
    rows = [["id", "size", *names], *rows]
    labels = read_saved(tmp_path_factory, rows, saved, label_columns=[3, 4])
    assert (labels.ids, labels.names, labels.feature_names) == (ids, names, ["size"])
    np.testing.assert_array_equal(labels.y, y)
    np.testing.assert_array_equal(labels.x[:, 0], x)


@settings(max_examples=200)
@given(
    ids=IDS,
    sets=st.lists(st.lists(WORD, max_size=3, unique=True), min_size=4, max_size=4).filter(any),
    join=st.sampled_from([*(mark.join for mark in (" ", ",", "; ", "|")), repr, json.dumps]),
    saved=SAVED,
)
def test_a_tag_column_reads_back(tmp_path_factory, ids, sets, join, saved):
    rows = [["image", "tags"], *([id_, join(tags)] for id_, tags in zip(ids, sets, strict=True))]
    labels = read_or_settle(tmp_path_factory, rows, saved, "space")
    assert sets_of(labels) == dict(zip(ids, map(set, sets), strict=True))
    assert labels.ids == ids


@settings(max_examples=100)
@given(
    pairs=st.lists(
        st.tuples(st.sampled_from(["007", "é b"]), WORD | st.just("hot dog")), min_size=3
    ),
    saved=SAVED,
)
def test_one_label_a_line_reads_back(tmp_path_factory, pairs, saved):
    labels = read_or_settle(tmp_path_factory, [["id", "label"], *pairs], saved, "none")
    expected = {id_: {name for other, name in pairs if other == id_} for id_, _ in pairs}
    assert sets_of(labels) == expected


@pytest.mark.parametrize(
    "content",
    [
        "id,cat,dog\na,1,1\nb,0,1\nc,0,0",
        "Pets,,\nExported,2024-05-01,\n,,\nid,cat,dog\na,1,1\n\nb,0,1\nc,0,0\n,,\n",
        "sep=;\nid ; cat ; dog ;\n a ; 1,0 ; WAHR ;\nb;0,0;yes;\nc;0;FALSE;",
        "id,cat,dog\na,x,x\nb,,x\nc,,",
        "3\ncat dog\na  1  1\nb -1  1\nc -1 -1\n",
        ",cat,dog\na,1,1\nb,0,1\nc,0,0",
        ",file,cat,dog\n0,a,1,1\n1,b,0,1\n2,c,0,0",
        "fname,labels,is_valid\na,cat dog,True\nb,dog,False\nc,,False",
        "id,note,cat,dog\na,hello there,1,1\nb,,0,1\nc,what,0,0",
        "tags,id\n['cat' 'dog'],a\n\"('dog',)\",b\nset(),c",
        "id,tags\na,\"[np.str_('cat'), np.str_('dog')]\"\nb,[np.str_('dog')]\nc,[]",
        'id,tags\na,"[cat, dog]"\nb,[dog]\nc,[]',
        "id,tags\na,cat dog\nid,tags\nb,dog\nc,",
        "image,label,xmin\na,cat,5\na,dog,7\na,dog,9\nb,dog,3\nc,,",
        "a,cat|dog\nb,dog\nc,",
        'id,tags\na,"cat,dog" \nb,dog\nc,',
        'text\ttags\tid\n"Stray quote\tcat,dog\ta\nok\tdog\tb\nfine\t\tc',
    ],
)
def test_what_is_unambiguous_is_inferred(content):
    assert sets_of(read_content(content)) == SETS


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        ("id,tags\na,cat|dog\nb,fish; chips", "--tag-separator", None),
        (
            "id,tags\na,cat dog\nb,dog cat\nc,cat; dog",
            "--tag-separator space",
            {"tag_separator": "space"},
        ),
        ("id,label\na,cat dog\nb,bird\nc,", "read in two ways", {"tag_separator": "space"}),
        (
            "id,p,q\na,cat dog,u\nb,dog,v\nc,cat,w",
            "--tag-column p",
            {"tag_column": "p"},
        ),
        (
            "id,sex,age,cat,dog\na,1,30,1,1\nb,0,41,0,1\nc,0,52,0,0",
            "--label-columns cat,dog",
            {"label_columns": ["cat..dog"]},
        ),
        ("a,cat\nb,dog\nc,bird", "header or a row.*--header", {"header": False}),
        (
            "id,label,sure\na,cat,1\na,dog,0\nb,dog,1",
            "'sure' may mark absent",
            {"ignore_columns": [3]},
        ),
    ],
)
def test_an_ambiguity_names_the_option_that_settles_it(content, message, options):
    with pytest.raises(ValueError, match=message):
        read_content(content)
    assert {"cat"} <= sets_of(read_content(content, **options or {"tag_separator": "|"}))["a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"id,a\n", "no rows"),
        (b"id,a\nx,1\ny,0\nz,2", r"labels\.csv, line 4, column 'a': '2' is not 0 or 1"),
        (b"id,a,b\nx,1,0\n\ny,1,", "line 4, column 'b': '' is not"),
        (b"id,a,b\nx,1,0\ny,-1,1", "line 3, column 'a': '-1' is not"),
        (b"id,a,b\nx,1,0\ny,1\nz,0,0", "line 3: 2 cells"),
        (b"id,tags\nx,a\ny,a,b\nz,b", "line 3: 3 cells.*quotes"),
        (b"id,a,a\nx,1,0", "repeats label names: 'a'"),
        (b"id,a\nx,1\ny,1\nx,0", "repeats ids in column 'id': 'x' is on lines 2 and 4"),
        (b"id,tags\nx,a|b\nx,a", "repeats ids"),
        (b"id,a\nx,0\n,1", "line 3, column 'id': '' is empty"),
        (b"id,tags\nx,['a']\ny,['b']\nz,['c'", "line 4, column 'tags'.* is not a list"),
        (b"id,tags\nx,[]\ny,[]\nz,[__import__('os')]", "is not a list"),
        (b"id,size\nx,0.5\ny,0.7", "no column of tags"),
        (b"PK\x03\x04\x00\x00", "is not text"),
    ],
)
def test_a_bad_table_is_refused(content, message):
    with pytest.raises(ValueError, match=message):
        read_content(content)


def test_it_says_what_it_understood(capsys):
    read_content("image,note,size,\x1b[2Jcat,dog\na,hi,0.5,1,1\nb,ho,1.5,0,1\nc,he,2.5,0,0")
    printed = capsys.readouterr()
    for fact in ["3 rows and 2 labels", "1.00 on average", "Features: 'size'", "ignored: 'note'"]:
        assert fact in printed.err
    assert not printed.out
    assert "\x1b" not in printed.err


@pytest.mark.parametrize(
    ("header", "rows", "message", "options", "names"),
    [
        (
            "age,sex,chol,grade",
            ["50,1,2.5,3", "61,0,3.5,4"],
            "--label-columns sex",
            {"tag_column": 4},
            "3|4",
        ),
        (
            "x,label",
            ["0.5,a b", "1.5,c b", "2.5,a d", "3.5,c d"],
            "read in two ways",
            {"tag_separator": "none"},
            "a b|a d|c b|c d",
        ),
        (
            "x,labels",
            ["0.5,hot dog", "1.5,pug"],
            "read in two ways",
            {"tag_separator": "none"},
            "hot dog|pug",
        ),
        ("0,1", ["1,1", "0,1", "1,0"], "header or a row", {"header": True}, "0|1"),
    ],
)
def test_a_table_of_features_is_not_guessed_at(header, rows, message, options, names):
    content = "\n".join([header, *rows * 15])
    with pytest.raises(ValueError, match=message):
        read_content(content)
    labels = read_content(content, **options)
    assert (len(labels.ids), labels.names) == (15 * len(rows), names.split("|"))


def test_yes_no_and_a_third_word_are_a_category():
    rows = ["0.5,Yes,1,0", "1.5,No,0,1", "2.5,No line,0,0", "3.5,?,1,1"]
    labels = read_content("\n".join(["x,tv,target,target2", *rows * 3]))
    assert labels.names == ["target", "target2"]
    assert labels.feature_names == ["x", "tv=No", "tv=No line", "tv=Yes"]


def test_a_constant_remark_is_no_feature():
    assert read_content("id,cat,remark\na,1,checked\nb,0,checked\nc,0,checked").feature_names == []


def test_features_have_categories_and_missing_values():
    labels = read_content(
        "size,colour,tags\n1.5,red,a b\nNA,blue,a\n-2e3,red,b\n7,,\n8,red,a\n9,red,a"
    )
    assert labels.ids == list("123456")
    assert labels.feature_names == ["size", "colour=blue", "colour=red"]
    expected = [[1.5, 0, 1], [np.nan, 1, 0], [-2000, 0, 1], [7, np.nan, np.nan]]
    np.testing.assert_array_equal(labels.x[:4], expected)


def test_numbered_labels_take_names():
    content = "What a day. So good!\t0,10\tab1\nNo, not at all.\t2\tcd2\nIs it so? Yes.\t10\tef3"
    assert read_content(content).names == ["0", "2", "10"]
    assert sets_of(read_content(content, label_names=list("abcdefghijk")))["ab1"] == {"a", "k"}
    with pytest.raises(ValueError, match="lacks: '10'"):
        read_content(content, label_names=list("abc"))
    assert read_content('id,y\na,"[0, 1, 1]"\nb,"[1, 0, 0]"').y.tolist() == [[0, 1, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    "columns",
    [
        {"cat": [True, False, False], "dog": [1.0, 1.0, 0.0]},
        {"labels": [["cat", "dog"], ["dog"], None], "image": [{"bytes": b"1"}] * 3},
    ],
)
def test_parquet(columns, tmp_path):
    path = tmp_path / "labels.parquet"
    pd.DataFrame({"size": [0.1, None, 3], **columns}, index=list("abc")).to_parquet(path)
    labels = fk.data.read_labels(path, label_columns=["cat", "dog"] if "cat" in columns else None)
    assert sets_of(labels) == SETS
    np.testing.assert_array_equal(labels.x[:, 0], np.float32([0.1, np.nan, 3]))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="not a whole Parquet file"):
        fk.data.read_labels(path)


@pytest.mark.parametrize(("rows", "message"), [(100_001, "limit is 100,000"), (40_000, "product")])
def test_limits(rows, message):
    with pytest.raises(ValueError, match=message):
        read_content(
            "id,tags\n" + "".join(f"r{row},t{row}\n" for row in range(rows)), tag_separator="none"
        )
