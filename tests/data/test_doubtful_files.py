"""Files that tools export, which either read rightly or say what is in doubt."""

import json
import re
import zipfile

import numpy as np
import openpyxl
import pytest

import fmeasure_keras as fk

from support import comments, read_content


def write_lines(path, records):
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def sentence(row):
    return f"The lamp in room {row} is broken."


def test_a_label_that_every_row_has(tmp_path):
    answers = ["accept", "reject", "reject"] * 5
    records = [{"text": sentence(i), "label": "FIX", "answer": x} for i, x in enumerate(answers)]
    path = write_lines(tmp_path / "a.jsonl", records)
    with pytest.warns(UserWarning, match="'FIX' in every row.*positive_label"):
        fk.data.read_labels(path, text_column="text", tag_column="label")
    advised = fk.data.read_labels(path, text_column="text", positive_label="accept")
    assert advised.y[:, 0].tolist() == [1, 0, 0] * 5


@pytest.mark.parametrize("joiner", "_-+/")
def test_tags_that_are_joined_by_another_mark(joiner, tmp_path):
    cells = [*"abcdefgh", f"a{joiner}b"] * 3
    path = tmp_path / "a.csv"
    path.write_text("id,mood\n" + "".join(f"r{i},{x}\n" for i, x in enumerate(cells)))
    with pytest.warns(UserWarning, match="tag_separator"):
        fk.data.read_labels(path)
    assert fk.data.read_labels(path, tag_separator=joiner).names == [*"abcdefgh"]
    assert len(fk.data.read_labels(path, tag_separator="none").names) == 9


@pytest.mark.parametrize("twin", ["Cat", "cat.", "\uff43at"])
def test_tags_that_differ_only_in_spelling(twin):
    with pytest.warns(UserWarning, match="are read as different labels"):
        assert len(read_content(f"id,tags\na,cat\nb,dog|{twin}\nc,dog").names) == 3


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
    with pytest.raises(ValueError, match=r"line 4.*has several labels"):
        fk.data.read_labels(write_lines(tmp_path / "a.jsonl", records), positive_label="fix")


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


def test_merged_rows_but_not_a_merged_title(tmp_path):
    rows = [["My tags"], ["id", "tags"], ["a", "cat"], ["b", None], ["c", "dog"]]
    assert fk.data.read_labels(write_sheet(tmp_path / "a.xlsx", rows, ["A1:B1"])).y.sum() == 2
    with pytest.warns(UserWarning, match="merged cells, in 'B3:B4'"):
        fk.data.read_labels(write_sheet(tmp_path / "a.xlsx", rows, ["A1:B1", "B3:B4"]))


def test_formulas_that_were_never_computed(tmp_path):
    rows = [["id", "old", "sick"], ["a", "=1+0", 1], ["b", "=0+0", 0]]
    zeros = (rb"<v ?/>|<v></v>", b"<v>0</v>")
    with pytest.warns(UserWarning, match="formula in column 'B'"):
        fk.data.read_labels(write_sheet(tmp_path / "a.xlsx", rows, replacements=[zeros]))
    for computed in [(rb'fullCalcOnLoad="1"', b""), (rb"1\+0</f><v>0", b"1+0</f><v>1")]:
        path = write_sheet(tmp_path / "a.xlsx", rows, replacements=[zeros, computed])
        assert fk.data.read_labels(path).names == ["old", "sick"]


@pytest.mark.filterwarnings("ignore:.*is not used:UserWarning")
def test_a_runs_warnings_are_in_its_report_even_if_hidden(few_epochs, rng, tmp_path):
    frame = comments(rng, 100).assign(town=rng.choice(["Ayr", "Ely", "Rye"], 100))
    frame["size"] = np.round(rng.normal(size=100), 2)
    options = {"read_options": {"label_columns": ["praise", "anger"]}, "average": "micro"}
    report = fk.compare(frame, out=tmp_path, **options)
    assert sum("its text in 'comment' is not used" in note for note in report["notes"]) == 1
    assert "To learn from the text instead" in (tmp_path / "report.html").read_text("utf-8")
