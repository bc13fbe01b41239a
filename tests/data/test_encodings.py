"""Files that are not Unicode."""

import json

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
    with pytest.raises(ValueError, match=r"line 1 .*--encoding cp1252"):
        fk.data.read_labels(path)
    assert fk.data.read_labels(path, encoding=encoding).names == NAMES[encoding]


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
    (tmp_path / "scores.csv").write_text(scores, "utf-8")
    (tmp_path / "new.csv").write_text(scores, "cp1251")
    option = ["--encoding", "cp1251"]
    assert cli.main(["select", "labels.csv", "scores.csv", "--out", "rule", *option]) == 0
    assert keras.saving.load_model("rule/model.keras").label_names == NAMES["cp1251"]
    assert cli.main(["predict", "rule", "new.csv", "--out", "tags.jsonl", *option]) == 0
    rows = (tmp_path / "tags.jsonl").read_text("utf-8").splitlines()
    assert json.loads(rows[5])["labels"] == NAMES["cp1251"]
    assert "Warning" not in capsys.readouterr().err

    assert cli.main(["select", "labels.csv", "new.csv", "--out", "garbled"]) == 1
    assert capsys.readouterr().err.count("--encoding") == 1
