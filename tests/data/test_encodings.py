"""Files that are not Unicode."""

import json
import warnings

import keras
import pytest

import fmeasure_keras as fk
from fmeasure_keras import cli

NAMES = {"cp1251": ["кошка", "собака"], "gbk": ["狗", "猫"], "shift_jis": ["「犬」、", "猫"]}


def table(first, second):
    return f"id,{first},{second}\n" + "".join(f"r{i},{i % 2},{i % 3 // 2}\n" for i in range(30))


@pytest.mark.parametrize("encoding", NAMES)
def test_a_message_names_the_option_that_reads_it(encoding, tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text(table(*NAMES[encoding]), encoding)
    with (
        warnings.catch_warnings(action="error"),
        pytest.raises((UserWarning, ValueError), match="--encoding"),
    ):
        fk.data.read_labels(path)
    assert fk.data.read_labels(path, encoding=encoding).names == NAMES[encoding]


def test_one_warning_names_what_was_assumed(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text(table("café", "thé"), "cp1252")
    with pytest.warns(UserWarning, match="Windows-1252") as said:
        assert fk.data.read_labels(path).names == ["café", "thé"]
    assert [warning.filename for warning in said] == [__file__]
    path.write_bytes("id,tags\na,café\nb,x\n".encode() + "c,café\n".encode("cp1252"))
    with pytest.warns(UserWarning, match="mixes encodings"):
        fk.data.read_labels(path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"id": "a", "tags": ["кот"]}\n{"id": "b", "tags": []}\n'),
        ("a.json", '[{"id": "a", "tags": ["кот"]}]'),
        ("a.txt", "__label__кот one text\n"),
        ("a.arff", "@relation 'a: -C 1'\n@attribute кот {0,1}\n@attribute x real\n@data\n1,2\n"),
    ],
)
def test_every_format_of_text_takes_it(name, text, tmp_path):
    (tmp_path / name).write_text(text, "cp1251")
    assert fk.data.read_labels(tmp_path / name, encoding="cp1251").names == ["кот"]


@pytest.mark.parametrize("encoding", ["cp9999", "hex", 1251, "utf-8", "utf-16"])
def test_a_wrong_encoding_is_an_error(encoding, tmp_path):
    (tmp_path / "labels.csv").write_text(table(*NAMES["cp1251"]), "cp1251")
    with pytest.raises(ValueError, match="--encoding"):
        fk.data.read_labels(tmp_path / "labels.csv", encoding=encoding)


def test_the_commands_take_it_beside_unicode_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = table(*NAMES["cp1251"])
    (tmp_path / "labels.csv").write_text(text, "cp1251")
    scores = text.replace(",1", ",0.9").replace(",0,", ",0.1,")
    # Scores that are right in every row would get a warning of their own.
    scores = scores.replace("0.9", "0.4", 1)
    (tmp_path / "scores.csv").write_text(scores, "utf-8")
    (tmp_path / "new.csv").write_text(scores, "cp1251")
    option = ["--encoding", "cp1251"]
    assert cli.main(["select", "labels.csv", "scores.csv", "--out", "rule", *option]) == 0
    assert keras.saving.load_model("rule/model.keras").label_names == NAMES["cp1251"]
    assert cli.main(["predict", "rule", "new.csv", "--out", "tags.jsonl", *option]) == 0
    rows = (tmp_path / "tags.jsonl").read_text("utf-8").splitlines()
    assert json.loads(rows[5])["labels"] == NAMES["cp1251"]
    assert "Warning" not in capsys.readouterr().err

    assert cli.main(["select", "labels.csv", "new.csv", "--out", "garbled"]) == 0
    notes = json.loads((tmp_path / "garbled/report.json").read_bytes())["notes"]
    assert sum("Windows-1252" in note for note in notes) == 1
