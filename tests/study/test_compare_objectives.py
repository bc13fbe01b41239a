"""`compare` for any F, on groups, classes and data in memory, and the page that it writes."""

import html
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import fmeasure_keras as fk
from fmeasure_keras.cli import main
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study._splits import load_splits

NAMES = ["<script>alert(1)</script>", "=1+1", "{{ 7 * 7 }} & co"]
LABELS = {"label_columns": NAMES}


def patients(rng, count=300):
    x = rng.normal(size=(count, 3)).round(3)
    frame = pd.DataFrame(x, [f"<v{row}>" for row in range(count)], ["age", "dose", "weight"])
    frame[NAMES] = x + rng.normal(size=x.shape) > [0, 1, 2]
    return frame.assign(patient=np.arange(count) // 5)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = [], [], ""
        self.feed(Path(path).read_text("utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]
        self.text += " " * (tag in ("td", "th"))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(("average", "recipe"), [("macro", "paper"), ("micro", "tuned")])
def test_a_dataframe_under_any_average(average, recipe, few_epochs, rng, monkeypatch):
    frame = patients(rng)
    options = {"average": average, "zero_division": 0, "beta": 2}
    report = fk.compare(frame, read_options=LABELS, recipe=recipe, out="run", **options)
    expected = {"br", "br_glob", "global_cal", "expected_cal", "expected_context"}
    assert set(report["methods"]) == expected | ({"per_label"} if average == "macro" else set())
    assert report == json.loads(Path("run/report.json").read_bytes())

    written = pd.read_csv("run/test_predictions.csv", index_col="id")
    test = frame.loc[written.index]
    assert set(test.patient.value_counts()) == {5}
    x = test[report["data"]["feature_names"]].to_numpy()
    examples = re.findall(
        r"<pre id=.*?>(.*?)</pre>", Path("run/report.html").read_text("utf-8"), re.S
    )
    monkeypatch.chdir("run")
    in_python, served = ({"x": x} for _ in examples)
    for example, variables in zip(examples, (in_python, served), strict=True):
        exec(html.unescape(example), variables)
    labels = in_python["labels"]
    np.testing.assert_array_equal(served["labels"], labels)
    assert [np.array(NAMES)[row > 0].tolist() for row in labels] == [
        *map(json.loads, written.labels)
    ]
    best = report["methods"][report["selected"]]
    assert best["test"] == pytest.approx(metrics.fbeta_score(test[NAMES], labels, **options))

    page = Page("report.html")
    assert page.tags.count("script") == 1
    assert len(page.sources) == 1
    assert all(source.startswith("data:image/png") for source in page.sources)
    assert f"It scores {100 * best['test']:.1f}%" in page.text
    each = metrics.precision_recall_fscore_support(
        test[NAMES], labels, beta=2, average=None, zero_division=0
    )
    for name, *scores, support in zip(NAMES, *each, strict=True):
        assert " ".join([name, f"{support:.0f}", *(f"{100 * x:.1f}" for x in scores)]) in page.text
    mistaken = test.index[(test[NAMES] != labels).any(axis=1)]
    assert not re.search(r"<v\d+>", page.text)
    assert len(set(re.findall(r"<v\d+>", Page("mistakes.html").text)) & set(mistaken)) == 12
    assert html.escape(Path("report.html").read_text("utf-8")) in report._repr_html_()


def test_select_writes_the_page_too(rng):
    p = rng.random((100, 2))
    np.save("y.npy", rng.random(p.shape) < p**4)
    np.save("p.npy", p)
    assert main(["select", "y.npy", "p.npy", "--average=micro", "--out=rule"]) == 0
    report = json.loads(Path("rule/report.json").read_bytes())
    gain = report["rules"][report["selected"]]["gain"]
    assert f"its gain over 0.5 is {100 * gain:+.2f} points" in Page("rule/report.html").text


def test_a_group_stays_on_one_side_of_every_split(rng):
    frame, options = patients(rng), {"read_options": {"group_column": "patient", **LABELS}}
    splits = load_splits(Settings(data=frame, **options))
    parts = [set(rows.groups) for rows in (splits.train, splits.validation, splits.test)]
    assert [len(part) for part in parts] == pytest.approx([38, 10, 12], abs=1)
    assert sum(map(len, parts)) == 60
    assert len(set.union(*parts)) == 60
    with pytest.raises(ValueError, match="share groups: '40'"):
        load_splits(
            Settings(data=frame[:202], test=frame[202:].astype({"patient": float}), **options)
        )
    with pytest.raises(ValueError, match=r"Only [89] groups"):
        load_splits(Settings(data=frame[:55], **options))


@pytest.mark.parametrize("seed", range(4))
def test_uneven_groups_still_share_out_rows_and_positives(seed, rng):
    groups = np.r_[np.zeros(100, int), np.arange(1, 51).repeat(2)]
    frame = pd.DataFrame({"dose": rng.normal(size=200), "target": np.isin(groups, [1, 2, 3, 4])})
    frame.index = pd.Index(groups, name="patient")
    splits = load_splits(Settings(data=frame, read_options={"group_column": "patient"}, seed=seed))
    assert len(splits.test.y) == pytest.approx(40, abs=4)
    assert [rows.y.sum() for rows in (splits.train, splits.validation, splits.test)] == [4, 2, 2]


def test_an_index_is_no_feature_and_shifts_no_column(rng):
    frame = patients(rng)[["patient", "age", NAMES[0]]].set_axis(pd.RangeIndex(300, name="record"))
    frame = frame.sample(frac=1, random_state=0)
    for table, group in ((frame, 1), (frame.set_axis([2, 1, 0], axis=1), 2)):
        labels = fk.data.read_labels(table, group_column=group)
        assert labels.ids == [*map(str, frame.index)]
        np.testing.assert_allclose(labels.x, frame[["age"]], atol=1e-6)


def test_test_rows_are_read_as_the_training_rows_were(rng):
    frame = patients(rng)[["age"]].assign(state=lambda x: np.where(x.age > 0, "sick", "well"))
    labels = fk.data.read_labels(frame[:200], positive_label="sick")
    splits = load_splits(Settings(data=labels, test=frame[200:]))
    np.testing.assert_array_equal(splits.test.y, frame[200:][["state"]] == "sick")
    with pytest.raises(ValueError, match=r"--label-columns sex.*--positive-label (sick|well)"):
        fk.data.read_labels(frame.assign(sex=np.arange(300) % 2), verbose=False)


def test_labels_and_dataframes_read_as_their_files_do(rng):
    frame = patients(rng).drop(columns=NAMES).astype({"patient": "Int64"})
    frame = frame.rename(columns={"patient": "week"})
    frame["tags"] = [["a b", "c"][: row % 3] for row in range(300)]
    frame.iloc[0, :4] = None
    frame.to_csv("patients.csv")
    sources = ["patients.csv", frame, fk.data.read_labels(frame)]
    expected, *others = (load_splits(Settings(data=source)) for source in sources)
    assert (expected.label_names, expected.test_ids[0][:2]) == (["a b", "c"], "<v")
    for splits in others:
        assert (splits.test_ids, splits.feature_names) == (expected.test_ids, list(frame)[:4])
        np.testing.assert_array_equal(splits.train.x, expected.train.x)
        np.testing.assert_array_equal(splits.train.y, expected.train.y)
    with pytest.raises(ValueError, match="shares rows"):
        load_splits(Settings(data=frame, test=frame))
    with pytest.raises(ValueError, match="must hold 0 and 1"):
        fk.compare(fk.data.Labels(["a"], ["cat"], np.array([[2]])))


@pytest.mark.parametrize(
    ("text", "positive", "name", "features"),
    [
        ("age,smokes,state\n3,1,sick\n5,0,well\n9,0,Sick", "sick", "sick", ["age", "smokes"]),
        ("3.5,0.5,'1'\n2,0.2,'-1'\n9.5,0.1,'1'", 1, "1", ["1", "2"]),
        ("dose,age,grade\n7,3,2\n3.5,5,4\n1.5,9,2", 2, "grade=2", ["dose", "age"]),
        ("dose,age,sick\n2.5,3,False\n3,5,True\n7,9,False", 0, "sick=0", ["dose", "age"]),
        ("dose,smokes,target\n2.5,1,1\n3,0,0\n1,0,1", 1, "target", ["dose", "smokes"]),
    ],
)
def test_a_column_of_classes_is_one_label(text, positive, name, features):
    Path("table.csv").write_text(text)
    labels = fk.data.read_labels("table.csv", positive_label=positive)
    assert (labels.names, labels.y.ravel().tolist()) == ([name], [1, 0, 1])
    assert labels.feature_names == features


@pytest.mark.parametrize(
    ("text", "positive", "message"),
    [
        ("dose,state\n1.5,sick\n2.5,well", "ill", "The last has 'sick', 'well'"),
        ("dose,state\n1.5,sick\n2.5,?\n3.5,well", "sick", "line 3, column 'state'"),
        ("dose,sick,sex\n1.5,True,0\n2.5,,1\n3.5,False,1", 1, "'sick', 'sex'.*--tag-column"),
        ("dose,smokes,ill\n1.5,no,yes\n2.5,yes,no", "yes", "'smokes', 'ill'.*--tag-column"),
    ],
)
def test_doubtful_classes_are_named(text, positive, message):
    Path("table.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        fk.data.read_labels("table.csv", positive_label=positive, header=True)


def test_predict_does_not_take_classes_for_ids(capsys):
    Path("table.csv").write_text("dose,state\n0.1,sick\n0.9,well\n0.2,sick\n0.8,well")
    model = keras.Sequential([keras.Input((1,)), keras.layers.Identity()])
    predictor = fk.with_decoder(model, fk.layers.ThresholdDecoder(), feature_names=["dose"])
    fk.predict(predictor, "table.csv", format="jsonl")
    assert [json.loads(row)["id"] for row in capsys.readouterr().out.splitlines()] == [*"1234"]


def test_every_other_class_is_negative():
    Path("table.csv").write_text("dose,state\n1.5,sick\n2.5,well\n3.5,sikc")
    labels = fk.data.read_labels("table.csv", positive_label="sick", verbose=False)
    assert "Negative: 'sikc', 'well'" in str(labels)
    assert labels.y.ravel().tolist() == [1, 0, 0]


def test_real_files_of_two_classes_get_a_hint_and_then_read(real_data):
    train, test = (real_data / f"binary/adult/adult-{part}.csv" for part in ("train", "test"))
    with pytest.raises(ValueError, match=r"--tag-column 15.*--positive-label '>50K'"):
        fk.data.read_labels(train)
    with pytest.raises(ValueError, match=r"two classes.*--positive-label"):
        fk.compare(real_data / "binary/mammography/mammography.csv", verbose=False)
    splits = load_splits(Settings(data=train, test=test, read_options={"positive_label": ">50K"}))
    assert splits.test.y.sum() == pd.read_csv(test, header=None)[14].eq(" >50K.").sum()


@pytest.mark.slow
def test_the_tuned_recipe_and_train_taggers_offer_the_adaptive_loss(
    few_epochs, no_saved_model, rng
):
    frame = patients(rng)[["age", "dose"]].assign(state=lambda x: np.where(x.age > 1, "sick", "ok"))
    report = fk.compare(
        frame[:200], test=frame[200:], positive_label="sick", recipe="tuned", out="run"
    )
    assert Path("run/figures/batch_history.png").exists()
    x, y = frame[["age", "dose"]].to_numpy(), frame[["state"]].to_numpy() == "sick"
    labels = keras.saving.load_model("run/model.keras").predict(x[200:], verbose=0)["labels"]
    assert report["methods"][report["selected"]]["test"] == pytest.approx(
        metrics.f1_score(y[200:], labels)
    )
    assert min(method["test"] for method in report["methods"].values()) > 0.6

    models = fk.train_taggers(x, y, validation_data=(x, y), heads=["adaptive_gaussian"])
    assert metrics.roc_auc_score(y, models["adaptive_gaussian"](x)) > 0.95
