"""`fmeasure-keras score`, against scikit-learn."""

import re
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import fmeasure_keras as fk
from fmeasure_keras import cli

from support import softmax_outputs, write_images

NAMES = np.array(["=cat", "dog", "owl"])
P = np.random.default_rng(0).random((200, 3)).round(3)
Y = (np.random.default_rng(1).random(P.shape) < P).astype(int)
H = (P > 0.5).astype(int)
IDS = [f"-x{row}" if row % 2 else f"={row}+1" for row in range(200)]


def frame(values, names=NAMES):
    return pd.DataFrame(values, pd.Index(IDS, name="id"), names)


def tags(values):
    return frame(["|".join(NAMES[row > 0]) for row in values], ["tags"])


def predict(scores, decoder, names, out="tags.csv", **options):
    model = keras.Sequential([keras.Input((len(names),)), keras.layers.Identity()])
    predictor = fk.with_decoder(model, decoder, label_names=names, feature_names=names)
    frame(scores, names)[::-1].to_csv("scores.csv")
    fk.predict(predictor, "scores.csv", out=out, verbose=False, **options)
    return out


@pytest.fixture
def score(capsys):
    def run(arguments, warning=None):
        capsys.readouterr()
        status = cli.main(["score", *arguments.split(), "--quiet"])
        run.out, run.err = capsys.readouterr()
        assert warning in run.err if warning else run.err == ""
        if not status:
            figures = re.search(r"([\d.]+)% \(95% interval: ([\d.]+) to ([\d.]+)\)", run.out)
            found, *run.interval = (float(x) / 100 for x in figures.groups())
            return pytest.approx(found, abs=6e-5)
        return None

    return run


@pytest.mark.parametrize("average", ["samples", "micro", "macro"])
def test_every_form_of_predictions_gives_scikit_learns_f(average, score):
    frame(Y).to_csv("one-hot.csv")
    tags(Y).to_csv("tagged.csv")
    cut, names = fk.layers.ThresholdDecoder(), NAMES.tolist()
    files = [
        predict(P, cut, names, probabilities=True),
        predict(P, cut, names, "tags.jsonl", probabilities=True),
        predict(P, cut, names, "kaggle.csv", format="kaggle"),
    ]
    frame(H).add_prefix("pred_").iloc[::-1, ::-1].to_csv("flags.csv")
    tags(H)[::-1].to_csv("mine.csv", sep=";")
    expected = metrics.fbeta_score(Y, H, beta=2, average=average, zero_division=1)
    for labels in ("one-hot.csv", "tagged.csv"):
        for file in (*files, "flags.csv", "mine.csv"):
            assert expected == score(f"{labels} {file} --beta 2 --average {average}"), file
    each = metrics.precision_recall_fscore_support(Y, H, beta=2, average=None)
    for name, *shares, support in zip(NAMES, *each, strict=True):
        row = " ".join([name, str(support), *(f"{100 * x:.2f}" for x in shares)])
        assert row in " ".join(score.out.split())


def test_the_interval_is_the_bootstraps_and_groups_widen_it(score):
    frame(Y).assign(ward=np.argsort(np.argsort((Y != H).sum(axis=1))) // 10).to_csv("labels.csv")
    tags(H).to_csv("tags.csv")
    score("labels.csv tags.csv --ignore-columns ward")
    of_rows = metrics.f1_score(Y.T, H.T, average=None, zero_division=1)
    expected = stats.bootstrap([of_rows], np.mean, method="percentile", random_state=0)
    np.testing.assert_allclose(score.interval, expected.confidence_interval, atol=0.006)
    narrow = np.ptp(score.interval)
    score("labels.csv tags.csv --group-column ward")
    assert np.ptp(score.interval) > 2 * narrow


def test_classes_and_one_of_them(score, rng):
    y, p = softmax_outputs(rng, 200, k=3)
    frame(NAMES[y], ["label"]).to_csv("labels.csv")
    predict(p, fk.layers.ClassDecoder(), NAMES.tolist())
    frame(NAMES[p.argmax(axis=1)], ["guess"]).to_csv("mine.csv")
    expected = metrics.f1_score(y, p.argmax(axis=1), average="macro")
    assert expected == score("labels.csv tags.csv")
    assert expected == score("labels.csv mine.csv --task classes")
    assert expected == score("labels.csv mine.csv")
    assert "taken for" in score.out
    of_dog = metrics.f1_score(y == 1, p.argmax(axis=1) == 1)
    for file in ("tags.csv", "mine.csv"):
        assert of_dog == score(f"labels.csv {file} --positive-label dog")


def test_one_label_under_any_name_and_in_one_file(score):
    expected = metrics.f1_score(Y[:, 0], H[:, 0])
    frame(Y[:, :1], ["churn"]).to_csv("labels.csv")
    predict(P[:, :1], fk.layers.ThresholdDecoder(), ["0"])
    assert expected == score("labels.csv tags.csv")
    frame(Y[:, :1], ["churn"]).assign(guess=H[:, 0], p=P[:, 0]).to_csv("both.csv")
    assert expected == score("labels.csv both.csv")
    assert expected == score("labels.csv both.csv --predicted-columns guess")
    assert expected == score("both.csv both.csv --label-columns churn --predicted-columns guess")
    assert score("labels.csv both.csv --predicted-columns churn") == 1
    assert score("labels.csv both.csv --predicted-columns p", "has scores in 'p'") is None
    predict(P[:, :1], fk.layers.ThresholdDecoder(1), ["churn"], "none.csv")
    assert score("labels.csv none.csv") == 0


def test_one_column_of_predictions_is_not_taken_for_another_label(score):
    frame(Y[:, :1], ["spam"]).to_csv("spam.csv")
    frame(["ham"] * 200, ["guess"]).to_csv("ham.csv")
    assert score("spam.csv ham.csv", "predicts labels that spam.csv lacks") is None
    frame(Y).to_csv("labels.csv")
    frame(H[:, 1], ["dog"]).to_csv("dog.csv")
    assert metrics.f1_score(Y[:, 1], H[:, 1]) == score("labels.csv dog.csv")
    frame(np.array(["ham", "spam"])[Y[:, 1]], ["label"]).to_csv("words.csv")
    found = score("words.csv dog.csv --positive-label spam")
    assert metrics.f1_score(Y[:, 1], H[:, 1]) == found
    assert score("words.csv dog.csv --positive-label ham", "If 1 stands for 'ham'") is None
    assert score("words.csv ham.csv --positive-label spam") == 0
    frame(["NA", *H[1:, 0]], ["guess"]).to_csv("blank.csv")
    assert score("spam.csv blank.csv", "no prediction for row '=0+1'") is None


def test_what_only_one_file_has_is_named(score):
    tags(H).to_csv("tags.csv")
    frame(Y)[:50].to_csv("some.csv")
    expected = metrics.f1_score(Y[:50], H[:50], average="micro")
    assert expected == score("some.csv tags.csv --average micro")
    assert score("tags.csv some.csv", "--skip-unpredicted") is None
    assert expected == score("tags.csv some.csv --average micro --skip-unpredicted", "the 50 rows")
    frame(Y[:, :2], NAMES[:2]).to_csv("two.csv")
    expected = metrics.f1_score(Y[:, :2], H[:, :2], average="micro")
    assert score("two.csv tags.csv", "lacks: 'owl'") is None
    assert expected == score("two.csv tags.csv --average micro --label-columns =cat,dog")
    tags(Y * [1, 1, 0]).to_csv("tagged.csv")
    expected = metrics.f1_score(Y * [1, 1, 0], H, average="micro")
    assert expected == score("tagged.csv tags.csv --average micro")

    frame(Y, list("012")).to_csv("numbered.csv")
    assert score("numbered.csv tags.csv", "--label-names") is None
    Path("names.txt").write_text("\n".join(NAMES))
    expected = metrics.f1_score(Y, H, average="micro")
    assert expected == score("numbered.csv tags.csv --average micro --label-names names.txt")


def test_unknown_labels_and_weights(score, rng):
    is_known, weights = rng.random(Y.shape) < 0.8, rng.integers(1, 5, 200)
    frame(np.where(is_known, Y, -1)).assign(w=weights).to_csv("labels.csv")
    tags(H).to_csv("tags.csv")
    stakes = (is_known * weights[:, None]).ravel()
    expected = metrics.f1_score(Y.ravel(), H.ravel(), sample_weight=stakes)
    flags = "--average micro --unknown-labels keep --weight-column w"
    assert expected == score(f"labels.csv tags.csv {flags}")


def test_images_are_found_by_their_names(score, rng, tmp_path):
    _, y = write_images(tmp_path, rng, side=4)
    stack = [keras.layers.GlobalAveragePooling2D(), keras.layers.Rescaling(1 / 255)]
    model = keras.Sequential([keras.Input((4, 4, 3)), *stack])
    names = ["red", "green", "blue"]
    predictor = fk.with_decoder(model, fk.layers.ThresholdDecoder([0.5, 0.5, 1]), label_names=names)
    fk.predict(predictor, "images", out="tags.csv", verbose=False)
    expected = metrics.f1_score(y, y * [1, 1, 0], average="micro")
    assert expected == score("labels.csv tags.csv --average micro")


def test_numbers_that_predict_gave_are_not_taken_for_ids_in_silence(score, rng):
    ids = rng.permutation(200) + 1
    pd.DataFrame({"id": ids, "owl": Y[:, 0]}).to_csv("labels.csv", index=False)
    lists = np.array(["[]", '["owl"]'])[H[:, 0]]
    pd.DataFrame({"id": np.sort(ids), "labels": lists, "expected_f": ""}).to_csv(
        "tags.csv", index=False
    )
    by_id, by_position = (metrics.f1_score(Y[:, 0], x) for x in (H[ids - 1, 0], H[:, 0]))
    assert score("labels.csv tags.csv", "only number its rows") is None
    assert score("labels.csv tags.csv --id-column id") == by_id
    assert score("labels.csv tags.csv --id-column none") == by_position


def test_some_rows_of_a_file_with_a_counter_are_matched_as_advised(score):
    pd.DataFrame(Y, columns=NAMES).to_csv("labels.csv")
    pd.DataFrame(H, columns=NAMES)[::3].to_csv("tags.csv", index_label="id")
    assert score("labels.csv tags.csv", "--id-column 1") is None
    expected = metrics.f1_score(Y[::3], H[::3], average="micro")
    assert (
        score("labels.csv tags.csv --id-column 1 --average micro --skip-unpredicted", "67 rows")
        == expected
    )


def test_a_file_with_both_is_named_once(score):
    frame(np.column_stack([Y[:, 0], H[:, 0]]), ["owl", "guess"]).to_csv("both.csv")
    assert score("both.csv --predicted-columns guess") == metrics.f1_score(Y[:, 0], H[:, 0])


@pytest.mark.parametrize(
    "headings", [("y_true", "y_pred"), ("Actual", "Predicted"), ("label", "pred")]
)
def test_a_true_and_a_predicted_column_need_no_flag(headings, score, rng):
    y, p = softmax_outputs(rng, 200, k=3)
    h = p.argmax(axis=1)

    def scored(true, predicted, flags="", error=None):
        pd.DataFrame(dict(zip(headings, (true, predicted), strict=True))).to_csv(
            "a.csv", index=False
        )
        return score(f"a.csv {flags}", error)

    words = np.array(["credit card", "Debt", "loan"])
    expected = metrics.f1_score(y, h, average="macro")
    assert expected == scored(y, h)
    assert expected == scored(words[y], np.char.upper(words)[h])
    y, h = 1 * (y > 0), 1 * (h > 0)
    assert metrics.f1_score(y, h) == scored(y, h)
    assert metrics.f1_score(y, h, average="macro") == scored(y, h, "--average macro")
    assert scored(words[y], words[h], error="--positive-label") is None


def test_very_many_classes_are_no_ids(score, rng):
    y, other = rng.integers(300, size=(2, 500))
    h = np.where(other % 3, y, other)
    ("c" + pd.DataFrame({"y_true": y, "y_pred": h}).astype(str)).to_csv("a.csv", index=False)
    assert metrics.f1_score(y, h, average="macro") == score("a.csv")


def test_each_label_may_have_its_truth_prediction_and_score_in_one_file(score):
    parts = [frame(x).add_suffix(end) for x, end in ((Y, "_true"), (H, "_pred"), (P, "_proba"))]
    pd.concat(parts, axis=1).to_csv("a.csv")
    assert metrics.f1_score(Y, H, average="micro") == score("a.csv --average micro")


def test_classes_with_weights_groups_and_unknown_rows(score, rng):
    y, h, weights = rng.integers(5, size=(3, 200))
    true = np.where(y == 4, "NA", y.astype(str))
    frame(np.c_[true, h, weights, weights * 9 + y], ["y_true", "y_pred", "w", "g"]).to_csv("a.csv")
    expected = metrics.f1_score(y[y < 4], h[y < 4], average="macro", sample_weight=weights[y < 4])
    assert expected == score("a.csv --unknown-labels keep --weight-column w --group-column g")


def test_ranked_candidates_are_no_predictions(score):
    frame(Y[:, :2], ["ash", "elm"]).to_csv("labels.csv")
    frame([["['elm', 'ash']", "[0.8, 0.2]"]] * 200, ["labels", "scores"]).to_csv("ranked.csv")
    assert score("labels.csv ranked.csv", "only ranks each row's candidates") is None


@pytest.mark.parametrize(
    ("truth", "predicted", "flags", "error"),
    [
        (
            {"label": "{y}"},
            {"label": "{y}", "model_a": "{h}"},
            "--predicted-columns model_a",
            "a copy of it",
        ),
        (
            {"species": "c{y}", "Label": "c{h}", "Score": "0.7"},
            None,
            "--predicted-columns Label",
            "columns Label",
        ),
        ({"label": "{y}"}, {"class": "{h}.000000000000000000e+00"}, "", None),
        ({"label": "{y}"}, {"label": "LABEL_{h}"}, "", None),
        ({"label": "c{y}"}, {"pred": "{h}"}, "--label-names names.txt", "--label-names"),
        (
            {"id": "{next}", "label": "{y}"},
            {"index": "{i}", "pred": "{h}"},
            "--id-column none",
            "--id-column none",
        ),
    ],
)
def test_files_of_classes_are_right_or_say_how(truth, predicted, flags, error, score, rng):
    y, other = rng.integers(3, size=(2, 60))
    h = np.where(np.arange(60) % 3, y, other)
    Path("names.txt").write_text("c0\nc1\nc2")
    files = {"a.csv": truth, "b.csv": predicted} if predicted else {"a.csv": truth}
    for name, columns in files.items():
        rows = [
            {k: x.format(y=y[i], h=h[i], i=i, next=i + 1) for k, x in columns.items()}
            for i in range(60)
        ]
        pd.DataFrame(rows).to_csv(name, index=False)
    assert error is None or score(" ".join(files), error) is None
    assert metrics.fbeta_score(y, h, beta=2, average="macro") == score(
        f"{' '.join(files)} --beta 2 {flags}"
    )


@pytest.mark.parametrize(
    ("classes", "error"), [(2, "lacks: '2'"), (3, "numbers its classes from 1")]
)
def test_classes_that_are_numbered_otherwise_are_refused(classes, error, score):
    y = np.arange(60) % classes
    pd.DataFrame({"y_true": y, "y_pred": y + 1}).to_csv("a.csv", index=False)
    assert score("a.csv", error) is None
