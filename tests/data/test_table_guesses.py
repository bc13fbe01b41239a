"""The rules that find a table's header, ids and labels, and the warnings of doubt."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

import fmeasure_keras as fk
from fmeasure_keras.cli import main
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study._splits import load_splits

from support import read_content

pytestmark = pytest.mark.colab

UNKNOWN = "id,size,fox,owl\na,0.5,1,0\nb,1.5,{},1\nc,2.5,0,1"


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


def test_two_columns_could_be_the_ids():
    content = "user_id,item_id,tag\n7,50,fox\n7,50,owl\n7,60,elk\n8,50,elk"
    with pytest.warns(UserWarning, match="'user_id'.*could be in 'item_id'.*--id-column"):
        assert read_content(content).ids == ["7", "8"]
    expected = (["50", "60"], ["elk", "fox", "owl"], [[1, 1, 1], [1, 0, 0]])
    assert contents(read_content(content, id_column="item_id")) == expected


def test_tags_beside_one_hot_columns():
    content = "id,keywords,day,night\na,fox owl,1,0\nb,owl,0,1\nc,fox,1,1"
    with pytest.warns(UserWarning, match="'keywords', but could be in 'day', 'night'.*--label-col"):
        assert read_content(content).names == ["fox", "owl"]
    assert read_content(content, label_columns=["day", "night"]).y.tolist() == [
        [1, 0],
        [0, 1],
        [1, 1],
    ]
    assert read_content(content, tag_column="keywords").names == ["fox", "owl"]
    assert read_content(content.replace("day,night", "fox,owl")).names == ["fox", "owl"]


@pytest.mark.parametrize(
    "content",
    ["id,tags\na,fox owl\nb,owl\na,owl fox", "id,fox,owl\na,1,1\nb,0,1\nb,0,1"],
)
def test_a_repeated_row_counts_once(content):
    labels = read_content(content)
    assert contents(labels) == (["a", "b"], ["fox", "owl"], [[1, 1], [0, 1]])
    assert "Repeated rows, counted once: 1" in str(labels)


@pytest.mark.parametrize("cell", ["x", "y", "t", "yes"])
def test_a_letter_among_numbers_is_no_flag(cell):
    message = f"line 3, column 'size': '{cell}' is not a plain number"
    with pytest.warns(UserWarning, match=message):
        labels = read_content(f"id,size,fox\na,0.5,1\nb,{cell},0\nc,3.5,1\nd,7,0")
    with pytest.raises(ValueError, match=message):
        _ = labels.x


@pytest.mark.parametrize("spelling", ["({})", "{}kg", "USD {}", "1'00{}", "1 00{}", "<{}", "{}%"])
@pytest.mark.parametrize("num_values", [3, 12])
def test_numbers_in_another_spelling_are_named(spelling, num_values):
    rows = (f"r{row},{spelling.format(row % num_values + 2)},{row % 2}" for row in range(12))
    content = "\n".join(["id,amount,fox", *rows])
    with pytest.warns(UserWarning, match="line 2, column 'amount'.*--ignore-columns"):
        read_content(content)
    assert read_content(content, ignore_columns=["amount"]).feature_names == []


def test_categories_that_differ_only_in_spelling_are_named():
    labels = read_content("size,city,fox\n" + "0.5,Rome,1\n1.5,ROME,0\n" * 2, label_columns="fox")
    with pytest.warns(UserWarning, match="'ROME', 'Rome' differ only in spelling"):
        assert labels.feature_names == ["size", "city=ROME", "city=Rome"]


def test_a_cell_of_tags_is_no_decimal_comma():
    labels = read_content("id\tsize\ttags\na\t1.125\t2,30\nb\t0.5\t4", "labels.tsv")
    assert (labels.names, labels.x.tolist()) == (["2", "4", "30"], [[1.125], [0.5]])


def test_tags_that_carry_scores_get_a_warning():
    rows = (f"r{row},fox:0.{row}1|owl:0.{row}2" for row in range(9))
    with pytest.warns(UserWarning, match="18 of 18 labels occur only once"):
        read_content("\n".join(["id,tags", *rows]))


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
    assert "in 1 dropped rows" in str(rest)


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
        (UNKNOWN.format(0), "zero", "must be 'absent', 'drop' or 'keep'"),
        ("id,fox,owl\na,0,\nb,,1", "drop", "none is left"),
    ],
)
def test_what_unknown_labels_cannot_settle(content, choice, message):
    with pytest.raises(ValueError, match=message):
        read_content(content, unknown_labels=choice)


def test_compare_drops_unknown_rows_from_both_files(rng):
    frame = pd.DataFrame({"size": rng.random(60), "fox": [0, 1, -1] * 20, "owl": [0, 1] * 30})
    files = {"data": frame[:45], "test": frame[45:]}
    splits = load_splits(Settings(**files, read_options={"unknown_labels": "drop"}))
    assert len(splits.train.y) + len(splits.validation.y) == 30
    np.testing.assert_array_equal(splits.test.y, frame[45:].query("fox >= 0")[["fox", "owl"]])
    with pytest.raises(ValueError, match="needs every label"):
        load_splits(Settings(**files, read_options={"unknown_labels": "keep"}))


def test_quiet_hides_no_warning(capsys):
    Path("a.csv").write_text("id,keywords,day,night\na,fox owl,1,0\nb,owl,0,1\nc,fox,1,1")
    assert main(["compare", "a.csv", "--quiet", "--unknown-labels", "absent"]) == 1
    warning, error = capsys.readouterr().err.splitlines()
    assert warning.startswith("Warning: a.csv: the labels are taken to be 'keywords'")
    assert "20 or more" in error


def test_a_warning_points_at_the_callers_line():
    Path("labels.csv").write_text("a,fox|owl\nb,owl")
    with pytest.warns(UserWarning, match="is read as a row") as said:
        fk.data.read_labels("labels.csv")
    assert said[0].filename == __file__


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
    with pytest.raises(ValueError, match=r"line 3, .*fewer than the 3 values"):
        read_content('id,labels\na,"[1, 0, 0]"\nb,"[0, 1]"')


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image,label,confidence\na,fox,0.9\na,owl,0\nb,elk,0.8", "'confidence' may mark absent"),
        ("id,class\n" + "".join(f"s{i},fox\ns{i},owl\n" for i in range(10)), "every id and label"),
        ("image,blur,fold,bubble\na,1,0,0\nb,0,1,0\nc,0,1,1", "could be in 'fold'"),
        ("file,main_label,other_labels\na,fox,elk|owl\nb,owl,elk", "could be in 'main_label'"),
        ("id,tags\na,<fox><owl>\nb,<fox>\nc,<owl>", "'<fox><owl>' may each be several"),
        ("id,tags\na,fox#owl\nb,fox\nc,owl", "'fox#owl' may each be several"),
        ('id,tags\na,"c(fox, owl)"\nb,fox\nc,owl', "or part of one"),
    ],
)
@pytest.mark.filterwarnings("ignore:.* in every row:UserWarning")
def test_labels_that_may_be_misread_are_named(content, message):
    with pytest.warns(UserWarning, match=message):
        read_content(content)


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
    with pytest.raises(ValueError, match=r"Give 2\.\.4 as `tag_column`"):
        read_content("id,tags,,\na,fox,,\nb,fox,owl,fox\nc,owl,fox,", **options)


@pytest.mark.parametrize("separator", [None, "none", "space"])
def test_a_mapping_is_no_list_of_tags(separator):
    with pytest.raises(ValueError, match=r"line 2, .*is a mapping"):
        read_content("id,tags\na,\"{'NORM': 100.0, 'SR': 0.0}\"", tag_separator=separator)


def test_a_title_above_a_table_without_a_header():
    with pytest.warns(UserWarning, match="'Survey' is skipped as a title"):
        labels = read_content("Survey\n0.5,1,0\n1.5,0,1\n2.5,1,1")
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
    assert labels.names == [str(dtype(number)) for number in range(3)]
    assert labels.y.tolist() == np.eye(3)[wine["target"].astype(int)].tolist()
    assert labels.feature_names == list(wine.columns[:-1])


@pytest.mark.parametrize("classes", [3, 5])
def test_a_row_of_totals_under_numbered_classes(classes):
    rows = [f"k{i},{i / 4},{i % classes}" for i in range(15)]
    with pytest.warns(UserWarning, match="ends with the id 'Total'.*delete it"):
        read_content("\n".join(["id,size,target", *rows, "Total,26.25,30"]))


def test_a_category_of_1_and_2_is_no_label():
    rows = [f"{20.5 + i},{1 + (i % 3 == 0)},{i / 4},{i % 2},{int(i > 5)}" for i in range(12)]
    labels = read_content("\n".join(["age,sex,size,fox,owl", *rows]))
    assert (labels.names, labels.feature_names) == (["fox", "owl"], ["age", "sex", "size"])


@pytest.mark.parametrize(("heading", "twos"), [("target", 2), ("fox", 20)])
def test_a_2_among_0_and_1_may_be_a_typo_or_a_third_answer(heading, twos):
    rows = [f"{i / 4},{2 if i < twos else i % 2}" for i in range(100)]
    with pytest.raises(ValueError, match=r"'2' is not 0 or 1.*--tag-column"):
        read_content("\n".join([f"size,{heading}", *rows]))
