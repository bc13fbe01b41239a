"""Tables of text: reading them, TF-IDF, and models that take raw strings."""

import html
import itertools
import json
import re
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score

import fmeasure_keras as fk
from fmeasure_keras.cli import main
from fmeasure_keras.data._new_rows import read_texts
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.inputs._text import fit_tf_idf
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study._splits import load_splits

from processes import run_with_tensorflow
from support import ON_TENSORFLOW, comments

needs_strings = pytest.mark.skipif(not ON_TENSORFLOW, reason="only TensorFlow has strings")

SENTENCES = [f"Word {n} is here, and so on. Really!" for n in range(24)]
PHRASES = [f"just some plain words number {n}" for n in range(24)]
CHINESE = [f"这家餐厅的菜很好吃第{n}次" for n in range(24)]


def terms_of(text):
    words = re.findall(
        r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+|\S", text.lower().translate({0x2019: "'", 0xFE0F: ""})
    )
    pieces = [tuple(f"<{word}>"[i : i + 4]) for word in words for i in range(len(word) - 1)]
    return [*words, *map(" ".join, itertools.pairwise(words)), *map(str, pieces)]


@pytest.mark.colab
@needs_strings
def test_tf_idf_equals_scikit_learns():
    known = [
        "Don\u2019t STOP, don't stop!",
        "ÉTÉ\u00a0été\nstopping 🙂",
        "好吃 🙂!",
        "很好吃, Été",
        "",
    ]
    new = [*known, "stops, été stop stop", "unheard", "🙂\ufe0fstop"]
    oracle = TfidfVectorizer(analyzer=terms_of, min_df=2, sublinear_tf=True).fit(known)
    expected = oracle.transform(new).toarray()
    layer = fit_tf_idf(np.array(known, object))
    found = keras.ops.convert_to_numpy(layer(keras.ops.convert_to_tensor(new, "string")))
    # The columns are in another order.
    assert found.shape == expected.shape
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-6)
    np.testing.assert_allclose(np.sort(found), np.sort(expected), atol=1e-6)


@pytest.mark.smoke
@pytest.mark.backend
def test_a_table_of_text_trains_exports_and_predicts(few_epochs, rng, capsys, monkeypatch):
    frame = comments(rng)
    frame.to_csv("comments.csv", index=False)
    status = main(["compare", "comments.csv", "--average=macro", "--out=run"])
    if not ON_TENSORFLOW:
        assert status == 1
        assert "KERAS_BACKEND=tensorflow" in capsys.readouterr().err
        return
    assert status == 0
    report = json.loads(Path("run/report.json").read_bytes())
    written = pd.read_csv("run/test_predictions.csv", index_col="id")
    test = frame.set_index("id").loc[written.index]
    predictor = keras.saving.load_model("run/model.keras")
    labels = predictor.predict(test, verbose=0)["labels"]
    score = f1_score(test[["praise", "anger"]], labels, average="macro")
    assert report["methods"][report["selected"]]["test"] == pytest.approx(score)
    assert score > 0.75

    test[["comment"]].to_csv("new.csv")
    assert main(["predict", "run", "new.csv", "--out=tags.csv"]) == 0
    assert pd.read_csv("tags.csv", index_col="id").labels.equals(written.labels)
    (blank,) = predictor.predict_on_batch("")["marginals"]
    for texts in (pd.Series([None, ""]), (None, np.nan)):
        np.testing.assert_allclose(
            predictor.predict_on_batch(texts)["marginals"], [blank] * 2, 1e-5
        )

    page, worst = (Path(f"run/{x}.html").read_text("utf-8") for x in ("report", "mistakes"))
    assert 'class="text"' not in page
    shown = [
        html.unescape(text) for text in re.findall(r'<p class="text".*?>(.*?)</p>', worst, re.S)
    ]
    assert shown
    assert set(shown) <= set(test.comment[(test[["praise", "anger"]] != labels).any(axis=1)])
    assert page.count("<script") == 1
    _, serving = map(html.unescape, re.findall(r"<pre id=.*?>(.*?)</pre>", page, re.S))
    script = f"import sys\nx = sys.argv[1:]\n{serving}\nprint(labels.numpy().tolist())"
    assert json.loads(run_with_tensorflow(script, *test.comment, cwd="run")) == labels.tolist()


@pytest.mark.slow
@needs_strings
def test_the_tuned_recipe_on_text_is_one_model(few_epochs, rng, monkeypatch):
    monkeypatch.setattr("fmeasure_keras.study.recipes._columns._FEWEST_COLUMNS", 30)
    frame = comments(rng).set_index("id")
    report = fk.compare(frame[:200], test=frame[200:], recipe="tuned", out="run")
    assert re.search(r"only the 30 most informative of the \d+ features", " ".join(report["notes"]))
    assert set(report["training"]["br"]) == {"l1", "l2", "mlp"}
    labels = keras.saving.load_model("run/model.keras").predict(frame[200:], verbose=0)["labels"]
    score = f1_score(frame[200:][["praise", "anger"]], labels, average="samples", zero_division=1)
    assert report["methods"][report["selected"]]["test"] == pytest.approx(score)
    assert score > 0.75


@pytest.mark.parametrize("texts", [SENTENCES, PHRASES, CHINESE], ids=["prose", "bare", "Chinese"])
@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ("text,mood", {"index": False}),
        ("mood,Inhalt", {"index": False}),
        ("Inhalt,mood", {}),
        ("code,Inhalt,mood", {"index": False}),
        ("code,text,stars", {"index": False}),
        ("Inhalt,stars,code", {"index": False, "header": False, "sep": "\t"}),
        ("stars,Inhalt", {"index": False, "header": False}),
    ],
)
def test_the_text_is_found_in_any_place(columns, options, texts):
    values = {"mood": ["glad", "sad", "mad"] * 8, "stars": [3, 4, 5] * 8, "code": range(100, 124)}
    values["code"] = [f"c{number}" for number in values["code"]]
    frame = pd.DataFrame({name: values.get(name, texts) for name in columns.split(",")})
    frame.to_csv("table.csv", **options)
    splits = load_splits(Settings(data="table.csv"))
    truth = dict(
        zip(texts, map(str, values["mood" if "mood" in columns else "stars"]), strict=True)
    )
    parts = (splits.train, splits.validation, splits.test)
    names = np.array(splits.label_names)
    assert {x: names[y > 0].item() for p in parts for x, y in zip(p.x, p.y, strict=True)} == truth


def test_doubt_is_named_and_then_settled():
    frame = pd.DataFrame({"summary": PHRASES, "story": SENTENCES, "spam": [0, 1] * 12})
    with pytest.raises(ValueError, match=r"'summary', 'story'.*--text-column"):
        load_splits(Settings(data=frame))
    frame = frame.drop(columns="summary").assign(length=np.arange(24) / 2)
    frame = frame[["story", "length", "spam"]]
    with pytest.raises(ValueError, match=r"--text-column story.*--ignore-columns story"):
        load_splits(Settings(data=frame))
    splits = load_splits(Settings(data=frame, read_options={"ignore_columns": ["story"]}))
    assert splits.feature_names == ["length"]
    splits = load_splits(Settings(data=frame, read_options={"text_column": "story"}))
    assert set(splits.test.x) < set(SENTENCES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fine_tune_epochs": 1}, "Fine-tuning is for images, and these rows are text"),
        ({"images": ".", "text_column": "text"}, "images or text"),
        (
            {"text_column": "spam", "read_options": {"label_columns": ["spam"]}},
            "used for something else",
        ),
        ({"test": pd.DataFrame({"spam": [0, 1, 0]})}, "lacks columns of the training rows: 'text'"),
        ({"backbone": keras.Sequential([keras.layers.Conv2D(1, 1)])}, "must map strings"),
    ],
)
@needs_strings
def test_options_that_do_not_suit_text(options, message):
    with pytest.raises(ValueError, match=message):
        fk.compare(pd.DataFrame({"text": SENTENCES, "spam": [0, 1] * 12}), **options)


def test_a_heading_may_be_a_word_of_the_texts():
    pd.DataFrame({"Word": SENTENCES, "mood": ["glad", "sad"] * 12}).to_csv("a.csv", index=False)
    assert fk.data.read_labels("a.csv").names == ["glad", "sad"]
    frame = pd.DataFrame({"What words do you like most?": PHRASES, "mood": ["glad", "sad"] * 12})
    frame.to_csv("a.csv", index=False)
    assert load_splits(Settings(data="a.csv")).label_names == ["glad", "sad"]


def test_words_keep_their_role_where_no_text_is_needed():
    titles = pd.DataFrame({"name": PHRASES, "cat": [0, 1] * 12})
    labels = fk.data.read_labels(titles)
    assert labels.ids == PHRASES
    assert set(load_splits(Settings(data=labels)).test.x) < set(PHRASES)
    lists = [", ".join(tags) for tags in itertools.combinations("abcdef", 3)]
    frame = pd.DataFrame({"size": np.arange(20) / 3, "count": [2, 3, 4, 5] * 5, "objects": lists})
    splits = load_splits(Settings(data=frame))
    assert (splits.label_names, splits.feature_names) == ([*"abcdef"], ["size", "count"])


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        (
            "v1,v2,,",
            [f"{{}},{x}{',more of it,' if n == 22 else ',,'}" for n, x in enumerate(PHRASES)],
        ),
        (
            "label\ttext",
            ["{}\t" + '"' * (n == 3) + x + '"' * (n == 9) for n, x in enumerate(PHRASES)],
        ),
        ("text,label", [f"{PHRASES[n % 4]},{{}}" for n in range(24)]),
    ],
    ids=["spilt cells", "stray quotes", "repeats"],
)
def test_untidy_texts_keep_every_row(header, rows):
    classes = itertools.cycle(["ham", "ham", "spam"])
    Path("a.csv").write_text("\n".join([header, *(row.format(next(classes)) for row in rows)]))
    splits = load_splits(Settings(data="a.csv"))
    y = np.vstack([part.y for part in (splits.train, splits.validation, splits.test)])
    assert dict(zip(splits.label_names, y.sum(axis=0), strict=True)) == {"ham": 16, "spam": 8}


def test_a_few_test_rows_have_the_roles_of_the_training_rows():
    train = pd.DataFrame({"kind": ["k1", "k2"] * 12, "story": SENTENCES})
    test = pd.DataFrame({"kind": ["k2", "k1"], "story": ["so good", "very bad"]})
    splits = load_splits(Settings(data=train, test=test, read_options={"text_column": "story"}))
    assert (list(splits.test.x), splits.test.y.tolist()) == (list(test.story), [[0, 1], [1, 0]])


def test_a_long_document_and_one_label_a_line():
    texts = ["Long. " * 30_000 + "The end.", *SENTENCES[1:]]
    frame = pd.DataFrame({"id": range(24), "body": texts, "tag": "a"})
    pd.concat([frame, frame[:5].assign(tag="b")]).to_csv("table.csv", index=False)
    splits = load_splits(Settings(data="table.csv"))
    parts = (splits.train, splits.validation, splits.test)
    assert {x for part in parts for x in part.x[part.y[:, 1] > 0]} == set(texts[:5])


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "Well, yes\n\nNo, never\n", {"1": "Well, yes", "3": "No, never"}),
        (
            "a.txt",
            "i feel so sad\tsad\ni am very glad\tjoy",
            {"1": "i feel so sad", "2": "i am very glad"},
        ),
        ("a.csv", "Inhalt\nI love it\nI hate it\n", {"1": "I love it", "2": "I hate it"}),
        (
            "a.csv",
            'text\nWell, yes\n""\n"No,\nnever"',
            {"1": "Well, yes", "2": "", "3": "No,\nnever"},
        ),
        (
            "a.txt",
            "Nice text\nFun ;)\nOh; well",
            {"1": "Nice text", "2": "Fun ;)", "3": "Oh; well"},
        ),
        ("a.txt", "Oh, Inhalt; fun ;)", {"1": "Oh, Inhalt; fun ;)"}),
        ("a.csv", 'Good.\n"Fine, I think"', {"1": "Good.", "2": "Fine, I think"}),
        ("a.csv", "Our survey\nInhalt\n  \nLe cafe\u0301", {"1": "Le caf\u00e9"}),
        ("a.csv", "Inhalt,id\nok,7\nno,9", {"7": "ok", "9": "no"}),
        ("a.csv", "mood,tweet\nsad,so sad\nsad,oh no", {"1": "so sad", "2": "oh no"}),
        (
            "a.tsv",
            "It is, yes.\t4,27\tx1\nIs it so?\t2\tx2",
            {"x1": "It is, yes.", "x2": "Is it so?"},
        ),
    ],
)
def test_new_texts_as_people_save_them(name, content, expected):
    Path(name).write_text(content, "utf-8")
    ((ids, texts),) = read_texts(Path(name), "Inhalt", Options())
    assert dict(zip(ids, texts, strict=True)) == expected


def test_new_texts_that_cannot_be_found():
    Path("a.csv").write_text("id,a,b\n1,ok,fine\n2,no,bad")
    with pytest.raises(ValueError, match="--text-column"):
        list(read_texts(Path("a.csv"), "text", Options()))
    assert list(read_texts(Path("a.csv"), "text", Options(text_column="b"))) == [
        (["1", "2"], ["fine", "bad"])
    ]
    for content, message in [("text\n", "no rows"), ("title\nA day out", "heading or a text")]:
        Path("a.csv").write_text(content)
        with pytest.raises(ValueError, match=message):
            list(read_texts(Path("a.csv"), "text", Options()))


def test_goemotions_reads_as_text(real_data):
    train, test = (real_data / f"text/goemotions/{part}.tsv" for part in ("dev", "test"))
    splits = load_splits(Settings(data=train, test=test))
    expected = pd.read_csv(test, sep="\t", header=None)
    assert list(splits.test.x) == list(expected[0].str.strip().str.normalize("NFC"))
    assert (splits.test_ids, len(splits.label_names)) == (list(expected[2]), 28)
