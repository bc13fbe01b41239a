"""Files that tools export, which either read rightly or get one error that gives the way out."""

import ast
import json
import re
import zipfile
from contextlib import nullcontext

import openpyxl
import pandas as pd
import pytest

import fmeasure_keras as fk

from support import read_content


def write_lines(path, records):
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def table(heading, rows, times=1):
    return "\n".join([heading, *(x.format(i=i) for i in range(times) for x in rows)])


def advice_in(message):
    """Return the first value that a message gives for each option, as Python spells it."""
    pairs = re.findall(r"\((\w+)=('[^']*'|\[[^]]*\])\)", message)
    return {name: ast.literal_eval(value) for name, value in reversed(pairs)}


@pytest.mark.parametrize(
    ("content", "cause", "names"),
    [
        (table("age,member,churn", ["{i}.5,1,0", "{i}.7,0,1"], 5), "churn", "member|churn"),
        (table("bmi,smoker,illness", ["{i}.5,1,flu", "{i}.7,0,cold"], 5), "illness", None),
        (
            table("survived,age,class,fare", ["1,{i}.5,First,3.5", "0,{i}.7,Third,2.5"], 5),
            "columns survived",
            "Third",
        ),
        (table("city,tag", ["Rome,a", "Oslo,b", "Rome,c"], 5), "'city'", "a|b|c"),
        ("user_id,item_id,tag\n7,50,fox\n7,50,owl\n8,50,elk", "'item_id'", "elk|fox|owl"),
        ("id,keywords,day,night\na,fox owl,1,0\nb,owl,0,1", "day,night", "fox|owl"),
        ("file,main_label,other_labels\na,fox,elk|owl\nb,owl,elk", "other_labels", "fox|owl"),
        ("image,label,confidence\na,fox,0.9\na,owl,0\nb,elk,0.8", "absent", "elk|fox|owl"),
        (
            table("id,label", ["a{i},good", "b{i},very good", "c{i},very bad", "d{i},bad"], 3),
            "read in two ways",
            "bad|good|very",
        ),
        *(
            (table("id,mood", ["a{i},a", "b{i},b", f"c{{i}},a{x}b"], 3), "several labels", "a|b")
            for x in "_-+/#"
        ),
        ("id,tags\na,cat\nb,NA\nc,dog|cat", "'NA' names no label", "cat|dog"),
        (table("id,tags", ["r{i},fox:0.{i}1|owl:0.{i}2"], 9), "only once", None),
        *(
            (
                table("id,size,fox", ["a,0.5,1", f"b,{x},0", "c,3.5,1", "d,7,0"]),
                f"line 3, column 'size': '{x}'",
                "fox",
            )
            for x in ("x", "yes", "4O", "12%")
        ),
        *(
            (
                table("id,size,fox", [f"a{{i}},{x},1", f"b{{i}},{x}0,0"], 6),
                "line 2, column 'size'",
                "fox",
            )
            for x in ("({i})", "USD {i}", "1'00{i}", "<{i}")
        ),
        ('id,size,fox\na,5,1\nb,"1,234",0\nc,7,1\nd,8,0', "thousands", "fox"),
    ],
)
def test_following_an_errors_advice_ends_the_doubt(content, cause, names):
    with pytest.raises(ValueError, match=cause) as raised:
        read_content(content)
    advice = advice_in(str(raised.value))
    if "label_columns" in advice and "tag_column" in advice:
        # These are two ways out, of which one is to be taken.
        del advice["label_columns"]
    labels = read_content(content, **advice)
    assert names is None or labels.names == names.split("|")


def test_one_error_settles_every_doubt():
    rows = ["a{i},{i}1 kg,{i}.5,1,", "b{i},{i}2 kg,{i}.7,0,1", "c{i},{i}3 kg,{i}.9,1,0"]
    content = table("id,poids,size,café,thé", rows, 4).encode("cp1252")
    with pytest.raises(ValueError, match="--encoding cp1252") as raised:
        read_content(content)
    advice = advice_in(str(raised.value))
    assert advice.keys() == {"encoding", "label_columns", "unknown_labels", "ignore_columns"}
    labels = read_content(content, **advice)
    assert (labels.names, labels.feature_names, len(labels.y)) == (["café", "thé"], ["size"], 8)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table("id,class", ["s{i},fox", "s{i},owl"], 10), "every id and label"),
        ("id,cat\na,1\nb,0\nc,1\nd,x", "'x' is not 0 or 1"),
        (table("id,fox", ["a{i},1", "b{i},0"], 9) + "\nc,2", "'2' is not 0 or 1"),
        ('id,tags\na,"cat\nb,dog\nc,"owl"', "line 2 has a quotation mark"),
    ],
)
def test_what_no_option_can_mend_is_refused(content, cause):
    with pytest.raises(ValueError, match=cause):
        read_content(content)


def test_a_label_that_every_row_has(tmp_path):
    answers = ["accept", "reject", "reject"] * 5
    records = [
        {"text": f"Lamp {i} is out.", "label": "FIX", "answer": x} for i, x in enumerate(answers)
    ]
    path = write_lines(tmp_path / "a.jsonl", records)
    with pytest.raises(ValueError, match=r"every row of 'label'.*positive_label"):
        fk.data.read_labels(path)
    assert fk.data.read_labels(path, positive_label="accept").y[:, 0].tolist() == [1, 0, 0] * 5


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_array_of_rows(indent, tmp_path):
    path = tmp_path / "a.json"
    records = [{"id": "x", "tags": ["b", "a"]}, {"id": "y", "tags": []}, {"id": "z", "tags": ["b"]}]
    path.write_text(json.dumps(records, indent=indent))
    labels = fk.data.read_labels(path)
    assert (labels.ids, labels.names) == (["x", "y", "z"], ["a", "b"])
    assert labels.y.tolist() == [[1, 1], [0, 0], [0, 1]]
    path.write_text(json.dumps([*records, 4], indent=indent))
    with pytest.raises(ValueError, match="row 4 must be an object"):
        fk.data.read_labels(path)


def test_a_class_in_a_list_of_one(tmp_path):
    lists = [["fix"], ["fine"], ["fine"]]
    records = [{"id": f"r{i}", "label": x} for i, x in enumerate(lists)]
    labels = fk.data.read_labels(write_lines(tmp_path / "a.jsonl", records), positive_label="fix")
    assert (labels.names, labels.y.tolist()) == (["fix"], [[1], [0], [0]])
    records.append({"id": "both", "label": ["late", "fix"]})
    labels = fk.data.read_labels(write_lines(tmp_path / "a.jsonl", records), positive_label="fix")
    assert labels.y.tolist() == [[1], [0], [0], [1]]


def write_sheet(path, rows, merged=(), replacements=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            for old, new in replacements:
                content = re.sub(old, new, content)
            archive.writestr(name, content)
    return path


def test_formulas_that_were_never_computed(tmp_path):
    rows = [["id", "old", "sick"], ["a", "=1+0", 1], ["b", "=0+0", 0]]
    zeros = (rb"<v ?/>|<v></v>", b"<v>0</v>")
    with pytest.raises(ValueError, match="formula in column 'B'"):
        fk.data.read_labels(write_sheet(tmp_path / "a.xlsx", rows, replacements=[zeros]))
    for computed in [(rb'fullCalcOnLoad="1"', b""), (rb"1\+0</f><v>0", b"1+0</f><v>1")]:
        path = write_sheet(tmp_path / "a.xlsx", rows, replacements=[zeros, computed])
        assert fk.data.read_labels(path).names == ["old", "sick"]


def test_a_merged_cell_fills_its_rows(tmp_path):
    rows = [["My tags"], ["id", "tags"], ["a", "cat"], ["b", None], ["c", "dog"], ["d", None]]
    labels = fk.data.read_labels(write_sheet(tmp_path / "a.xlsx", rows, ["A1:B1", "B3:B4"]))
    assert labels.y.tolist() == [[1, 0], [1, 0], [0, 1], [0, 0]]
    with pytest.raises(ValueError, match="merged across columns, in 'A6:B6'"):
        fk.data.read_labels(write_sheet(tmp_path / "a.xlsx", rows, ["A6:B6"]))


def test_a_table_that_goes_on_in_a_second_sheet():
    frame = pd.DataFrame({"id": list("abcdef"), "cat": [0, 1] * 3, "dog": [1, 1, 0] * 2})
    for other, is_read in ((frame[4:], False), (frame[["id", "cat"]][:2], True)):
        with pd.ExcelWriter("a.xlsx") as book:
            frame[:4].to_excel(book, sheet_name="May", index=False)
            other.to_excel(book, sheet_name="Other", index=False)
        with nullcontext() if is_read else pytest.raises(ValueError, match="'May', 'Other'"):
            assert fk.data.read_labels("a.xlsx").ids == list("abcd")
