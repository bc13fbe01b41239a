"""The rules that find a table's header, ids and labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

import fmeasure_keras as fk
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study._splits import load_splits

from support import read_content

pytestmark = pytest.mark.colab

UNKNOWN = "image,size,fox,owl\na,0.5,1,0\nb,1.5,{},1\nc,2.5,0,1"


def contents(labels):
    return labels.ids, labels.names, labels.y.tolist()


@pytest.mark.parametrize(
    "content",
    [
        '# Made today\n# rows=2, a=1, b=2\n# KEY, start, tags\nk1, 30.0, "fox,owl"\nk2, 5.0, "owl"',
        '# A "note\n\n#\nid,fox,owl\nk1,1,1\nk2,0,1',
        "# Three, short, words\nid,fox,owl\nk1,1,1\nk2,0,1",
        "# id,fox,owl\nk1,1,1\nk2,0,1",
        "# id fox owl\nk1 1 1\nk2 0 1",
        "#id,fox,owl\nk1,1,1\nk2,0,1",
        "#,fox,owl\nk1,1,1\nk2,0,1",
        "2\nfox owl \nk1  1  1\nk2 -1  1\nk2 -1  1\n",
        "fox owl \nk1  1  1 \nk2 -1  1 \n",
        "id fox owl \nk1 1 1\nk2 0 1 \n",
    ],
)
def test_comments_and_a_trailing_space_above_the_rows(content):
    assert contents(read_content(content)) == (["k1", "k2"], ["fox", "owl"], [[1, 1], [0, 1]])


def test_a_row_may_start_as_a_comment_does():
    assert read_content("id,tags\n# 1,fox|owl\n# 2,owl").ids == ["# 1", "# 2"]


def test_lines_are_counted_through_comments_and_quoted_breaks():
    with pytest.raises(ValueError, match="line 8, column 'fox': '7'"):
        read_content('# One\n\n# Two\nid,note,fox\na,"x\n\ny",1\nb,z,7\nc,z,0')


@pytest.mark.parametrize(
    "content",
    ["id,tags\na,fox owl\nb,owl\na,owl fox", "id,fox,owl\na,1,1\nb,0,1\nb,0,1"],
)
def test_a_repeated_row_counts_once(content):
    labels = read_content(content)
    assert contents(labels) == (["a", "b"], ["fox", "owl"], [[1, 1], [0, 1]])
    assert "Repeated rows, counted once: 1" in str(labels)


def test_a_cell_of_tags_is_no_decimal_comma():
    labels = read_content("id\tsize\ttags\na\t1.125\t2,30\nb\t0.5\t4", "labels.tsv")
    assert (labels.names, labels.x.tolist()) == (["2", "4", "30"], [[1.125], [0.5]])


def test_tags_may_run_on_from_the_last_column():
    content = "id,tags\na,fox,owl\nb,owl\nc,owl"
    with pytest.raises(ValueError, match=r"line 2: 3 cells.*--tag-separator"):
        read_content(content)
    assert read_content(content, tag_separator=",").y.tolist() == [[1, 1], [0, 1], [0, 1]]


@pytest.mark.parametrize("cell", ["-1", "-1.0", "", "N/A", "NaN", "?"])
def test_unknown_labels(cell):
    content = UNKNOWN.format(cell)
    with pytest.raises(ValueError, match=r"line 3, column 'fox'.*--unknown-labels"):
        read_content(content)
    assert read_content(content, unknown_labels="absent").y.tolist() == [[1, 0], [0, 1], [0, 1]]
    assert read_content(content, unknown_labels="keep").y.tolist() == [[1, 0], [-1, 1], [0, 1]]
    rest = read_content(content, unknown_labels="drop")
    assert contents(rest) == (["a", "c"], ["fox", "owl"], [[1, 0], [0, 1]])
    assert rest.x.tolist() == [[0.5], [2.5]]
    assert "unknown labels, under 'drop': 1" in str(rest)


def test_unknown_labels_in_other_layouts():
    arff = "@relation 'r -C 1'\n@attribute fox {0,1}\n@attribute x real\n@data\n1,2\n?,3\n0,4"
    assert read_content(arff, "a.arff", unknown_labels="drop").x.tolist() == [[2], [4]]
    classes = "size,state\n0.5,sick\n1.5,\n2.5,well"
    labels = read_content(classes, positive_label="sick", unknown_labels="keep")
    assert labels.y.tolist() == [[1], [-1], [0]]
    named = read_content(UNKNOWN.format(-1), unknown_labels="keep", label_names=["owl", "fox"])
    assert named.y.tolist() == [[0, 1], [1, -1], [1, 0]]


@pytest.mark.parametrize(
    ("content", "choice", "message"),
    [
        (UNKNOWN.format(2), "absent", "'2' is not 0 or 1"),
        (UNKNOWN.format(0), "zero", "one of .'absent', 'drop', 'keep'"),
        ("id,fox,owl\na,0,\nb,,1", "drop", "none is left"),
    ],
)
def test_what_unknown_labels_cannot_settle(content, choice, message):
    with pytest.raises(ValueError, match=message):
        read_content(content, unknown_labels=choice)


def test_compare_drops_unknown_rows_from_both_files(rng):
    frame = pd.DataFrame({"size": rng.random(60), "fox": [0, 1, -1] * 20, "owl": [0, 1] * 30})
    options = {"label_columns": ["fox", "owl"]}
    files = {"data": frame[:45], "test": frame[45:]}
    splits = load_splits(Settings(**files, read_options={**options, "unknown_labels": "drop"}))
    assert len(splits.train.y) + len(splits.validation.y) == 30
    np.testing.assert_array_equal(splits.test.y, frame[45:].query("fox >= 0")[["fox", "owl"]])
    with pytest.raises(ValueError, match="needs every label"):
        load_splits(Settings(**files, read_options={**options, "unknown_labels": "keep"}))


@pytest.mark.parametrize(
    "cells",
    [("[1, 0, 0]", "[0, 1, 0]"), ("[ 1 -1 -1]", "[-1  1 -1]"), ("1 0 0", "0 1 0")],
)
def test_a_vector_marks_each_label_by_its_place(cells):
    labels = read_content('id,labels\na,"{}"\nb,"{}"\nc,'.format(*cells))
    assert contents(labels) == (list("abc"), list("012"), [[1, 0, 0], [0, 1, 0], [0, 0, 0]])


def test_a_vector_may_have_unknown_labels_but_no_other_length():
    content = 'id,labels\na,"[1, 0, -1]"\nb,"[0, 1, 0]"'
    with pytest.raises(ValueError, match=r"line 2, .*unknown_labels"):
        read_content(content)
    assert read_content(content, unknown_labels="keep").y.tolist() == [[1, 0, -1], [0, 1, 0]]
    with pytest.raises(ValueError, match=r"line 3, .*not have the 3 values"):
        read_content('id,labels\na,"[1, 0, 0]"\nb,"[0, 1]"')


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("id,tags,,\na,fox,,\nb,fox,owl,elk\nc,owl,elk,", {"tag_column": "2..4"}),
        ("id,tags,,\na,fox,,\nb,fox,owl,elk\nc,owl,elk,", {"tag_separator": ","}),
        ("id,one,two,three\na,fox,,\nb,fox,owl,elk\nc,owl,elk,", {"tag_column": "one..three"}),
        ("id,kin\na,fox\nb,fox,owl,elk\nc,owl,elk", {"tag_column": "kin", "tag_separator": ","}),
        (
            "a,fox\nb,fox,owl,elk\nc,owl,elk",
            {"tag_column": 2, "tag_separator": ",", "header": False},
        ),
    ],
)
def test_tags_in_several_columns(content, options):
    expected = (list("abc"), ["elk", "fox", "owl"], [[0, 1, 0], [1, 1, 1], [1, 0, 1]])
    assert contents(read_content(content, **options)) == expected


@pytest.mark.parametrize("options", [{}, {"tag_column": "2..3"}])
def test_no_column_of_further_tags_is_passed_over(options):
    with pytest.raises(ValueError, match=r"Give --tag-column 2\.\.4"):
        read_content("id,tags,,\na,fox,,\nb,fox,owl,fox\nc,owl,fox,", **options)


@pytest.mark.parametrize("separator", [None, "none", "space"])
def test_a_mapping_is_no_list_of_tags(separator):
    with pytest.raises(ValueError, match=r"line 2, .*is a mapping"):
        read_content("id,tags\na,\"{'NORM': 100.0, 'SR': 0.0}\"", tag_separator=separator)


def test_a_title_above_a_table_without_a_header():
    labels = read_content("Survey\n0.5,1,0\n1.5,0,1\n2.5,1,1", label_columns=[2, 3])
    assert "Skipped as a title: 'Survey'" in str(labels)
    assert (labels.x.tolist(), labels.y.tolist()) == (
        [[0.5], [1.5], [2.5]],
        [[1, 0], [0, 1], [1, 1]],
    )


def test_a_constant_is_not_taken_for_ids():
    rows = [f"choice,k{row},{'fox' if row % 2 else 'elk|owl'}" for row in range(10)]
    assert read_content("\n".join(["view_id,key,tags", *rows])).ids == [
        f"k{row}" for row in range(10)
    ]


def test_keels_missing_value():
    header = "@relation r -C -1\n@attribute x real\n@attribute y {0,1}\n@data\n"
    assert np.isnan(read_content(header + "<null>,1\n2,0", "a.arff").x).tolist() == [
        [True],
        [False],
    ]


@pytest.mark.parametrize("dtype", [int, float])
def test_a_target_of_three_numbered_classes(dtype):
    wine = load_wine(as_frame=True).frame.astype({"target": dtype})
    labels = fk.data.read_labels(wine, verbose=False)
    assert labels.names == ["0", "1", "2"]
    assert labels.y.tolist() == np.eye(3)[wine["target"].astype(int)].tolist()
    assert labels.feature_names == list(wine.columns[:-1])


def test_a_category_of_1_and_2_is_no_label():
    rows = [f"{20.5 + i},{1 + (i % 3 == 0)},{i / 4},{i % 2},{int(i > 5)}" for i in range(12)]
    labels = read_content("\n".join(["age,sex,size,saw_fox,saw_owl", *rows]))
    assert (labels.names, labels.feature_names) == (["saw_fox", "saw_owl"], ["age", "sex", "size"])


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("image,blur,fold,bubble\na,1,0,0\nb,0,1,0\nc,0,1,1", "blur|fold|bubble"),
        ("id,keywords,fox,owl\na,fox owl,1,1\nb,owl,0,1\nc,fox,1,0", "fox|owl"),
        ("age,member,Class1,Class2\n1.5,7,1,0\n2.5,9,0,1", "Class1|Class2"),
        ("age,loan,y\n1.5,1,0\n2.5,0,1", "y"),
        ("age,loan,target,paid\n1.5,1,0,1\n2.5,0,1,1", "target"),
        ("age,target,obs\n1.5,1,0\n2.5,0,1", "target"),
        ("Class Index,size,town\n" + "3,0.5,Ayr\n4,1.5,Ely\n" * 2, "3|4"),
        ("churn,age\n1,1.5\n0,2.5\n1,3.5", "churn"),
        ("path,age,cat,dog\na,31,1,0\nb,52,0,1\nc,47,1,1", "cat|dog"),
        ("id,label\n" + "".join(f"a{i},so so\nb{i},good\n" for i in range(3)), "good|so so"),
        ("id,label\na,cat\nb,dog\nc,cat dog", "cat|dog"),
        ("id,tags\na,cat\nb,cat\nc,dog|Cat\nd,cat.\ne,\uff43at", "cat|dog"),
        ("id,label\na,A\nb,a\nc,a", "A|a"),
        ("id,target\n" + "".join(f"r{i},{2 if i < 2 else i % 2}\n" for i in range(99)), "0|1|2"),
    ],
)
def test_the_one_sensible_reading_is_taken_in_silence(content, names):
    assert read_content(content).names == names.split("|")


def test_label_names_keep_spellings_apart_and_make_na_a_label():
    names = ["CO", "Co", "NA"]
    labels = read_content("id,label\na,Co\nb,CO\nc,NA", label_names=names)
    assert labels.y.tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1]]


def test_a_category_in_two_spellings_is_one_feature():
    content = "size,city,fox\n" + "0.5,Rome,1\n1.5,ROME,0\n2.5,Rome,1\n3.5,Oslo,0\n" * 2
    labels = read_content(content, label_columns="fox")
    assert labels.feature_names == ["size", "city=Oslo", "city=Rome"]
    assert labels.x[:4, 2].tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("total", ["Total,26.25,30", "Grand total:,,30"])
def test_a_row_of_totals_is_no_row(total):
    rows = [f"k{i},{i / 4},{i % 3}" for i in range(15)]
    labels = read_content("\n".join(["id,size,target", *rows, total]))
    assert (len(labels.ids), labels.names) == (15, ["0", "1", "2"])
    assert "row of totals: line 17" in str(labels)


def test_a_repeated_owner_is_no_id():
    labels = read_content("patient_id,size,target\n7,0.5,1\n7,1.5,0\n8,2.5,0")
    assert (labels.ids, labels.feature_names) == (["1", "2", "3"], ["size"])


def test_a_second_spelling_of_the_label_is_no_feature():
    rows = ["0.5,0,sad", "1.5,1,glad", "2.5,0,sad", "3.5,1,glad"]
    assert read_content("\n".join(["size,label,label_text", *rows])).feature_names == ["size"]


def test_a_vector_of_classes_is_read_as_classes():
    np.save("y.npy", [0, 2, 1, 2])
    assert fk.data.read_labels("y.npy").y.tolist() == np.eye(3)[[0, 2, 1, 2]].tolist()
