"""Which columns and rows of real files `select` takes, and what its advice leads to."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import f1_score

import fmeasure_keras as fk
from fmeasure_keras import cli
from fmeasure_keras.data.formats._choice import read_table
from fmeasure_keras.data.outputs._scores import read_scored_labels
from fmeasure_keras.data.tables._options import Options

from support import read_scores, softmax_outputs

RNG = np.random.default_rng(0)
P = RNG.random((60, 2)).round(3)
Y = (RNG.random(P.shape) < P).astype(int)
IDS = [f"r{row:02}" for row in range(60)]
TAGS = ["|".join(np.array(["cat", "dog"])[row > 0]) or "No Pet" for row in Y]
TEXTS = [f"This is sentence number {row}." for row in range(60)]
(CAT, DOG), (P_CAT, P_DOG) = Y.T, P.T
ANIMALS = np.array(["cat", "dog"])[DOG]


def save(name, rows=slice(None), index=False, **columns):
    pd.DataFrame(columns)[rows].reset_index(drop=True).to_csv(name, index=index)
    return name


def read(labels, scores=None, **options):
    files = [save("labels.csv", **labels), save("scores.csv", **scores) if scores else "labels.csv"]
    return read_scores(*files, **options)


BOTH = {"id": IDS, "cat": CAT, "dog": DOG}


@pytest.mark.parametrize(
    ("labels", "scores", "options"),
    [
        (BOTH, {"id": IDS, "prob_dog": P_DOG, "age": P_DOG * 90, "prob_cat": P_CAT}, {}),
        (BOTH, {**BOTH, "cat_pred": P_CAT, "dog_pred": P_DOG}, {}),
        (BOTH, {"id": IDS, "is_cat": DOG, "is_dog": CAT, "p(cat)": P_CAT, "p(dog)": P_DOG}, {}),
        (
            {"id": IDS, "tags": TAGS},
            {**BOTH, "p_cat": P_CAT, "p_dog": P_DOG},
            {"score_columns": ["p_cat..p_dog"]},
        ),
        ({**BOTH, "fold": np.arange(60) % 5, "oof_cat": P_CAT, "oof_dog": P_DOG}, None, {}),
        (BOTH, {"id": IDS, "b": P_DOG, "a": P_CAT}, {"score_columns": ["a", "b"]}),
        (
            {**BOTH, "a": P_CAT, "b": P_DOG},
            None,
            {"label_columns": ["dog", "cat"], "score_columns": ["b", "a"]},
        ),
        (
            {**BOTH, "owl": CAT},
            {"id": IDS, "dog": P_DOG, "cat": P_CAT},
            {"score_columns": ["cat", "dog"]},
        ),
        (
            {"true_cat": CAT, "true_dog": DOG, "Pred Dog": P_DOG, "Pred Cat": P_CAT},
            None,
            {"score_columns": ["3..4"]},
        ),
    ],
)
def test_each_label_gets_its_own_scores(labels, scores, options):
    data = read(labels, scores, **options)
    order = np.argsort(data.truth.names)
    assert [data.truth.names[i][-3:] for i in order] == ["cat", "dog"]
    np.testing.assert_array_equal(data.truth.dense_y()[:, order], Y)
    np.testing.assert_allclose(data.scores[:, order], P)


@pytest.mark.parametrize(
    ("labels", "scores", "positive"),
    [
        (DOG, {"0": 1 - P_DOG, "1": P_DOG}, "0"),
        (DOG, {"1": P_DOG, "0": 1 - P_DOG}, "0"),
        (DOG + 1, {"prob_1": 1 - P_DOG, "prob_2": P_DOG}, "1"),
        (np.array(["no", "yes"])[DOG], {"No": 1 - P_DOG, "Yes": P_DOG}, "no"),
        (ANIMALS, {"cat": 1 - P_DOG, "dog": P_DOG}, "cat"),
        (ANIMALS, {"p_dog": P_DOG, "p_cat": 1 - P_DOG, "p_owl": 0 * P_DOG}, "cat"),
    ],
)
def test_the_positive_class_takes_the_column_with_its_name(labels, scores, positive):
    data = read({"id": IDS, "label": labels}, {"id": IDS, **scores}, positive_label=positive)
    np.testing.assert_array_equal(data.truth.dense_y()[:, 0], 1 - DOG)
    np.testing.assert_allclose(data.scores[:, -1], 1 - P_DOG, 1e-6)


@pytest.mark.parametrize("scores", ["scores.csv", "scores.npy"])
def test_a_rule_for_the_first_class_reads_new_scores_in_their_own_order(scores):
    pair = np.column_stack([1 - P_DOG, P_DOG])
    np.save("scores.npy", pair)
    pd.DataFrame(pair).to_csv("scores.csv", index=False)
    save("labels.csv", label=DOG)
    assert (
        cli.main(f"select labels.csv {scores} --positive-label 0 --header --out rule".split()) == 0
    )
    (threshold,) = json.loads(Path("rule/report.json").read_text())["thresholds"].values()
    fk.predict("rule", scores, out="tags.jsonl")
    tags = pd.read_json("tags.jsonl", lines=True).labels
    np.testing.assert_array_equal(tags.map(len), pair[:, 0] > threshold)


def test_classes_in_one_file_match_their_prefixed_scores(rng):
    y, p = softmax_outputs(rng, 60, k=3)
    data = read({"p2": p[:, 2], "target": y, "p0": p[:, 0], "p1": p[:, 1]}, is_multiclass=True)
    assert data.truth.names == ["2", "0", "1"]
    np.testing.assert_array_equal(data.truth.dense_y(), np.eye(3)[y][:, [2, 0, 1]])


ONE = {"id": IDS, "left": CAT}
BY_TEXT = {"text": TEXTS, "cat": CAT, "dog": DOG}
REVERSED = {"text": TEXTS[::-1], "cat": P_CAT[::-1], "dog": P_DOG[::-1]}


@pytest.mark.parametrize(
    ("labels", "scores", "options", "advice", "followed"),
    [
        (
            {**ONE, "a": P_CAT, "b": P_DOG},
            None,
            {"label_columns": ["left"]},
            "--score-columns",
            {"score_columns": ["a"]},
        ),
        (
            BOTH,
            {"id": IDS, "a_cat": P_CAT, "a_dog": P_DOG, "b_cat": P_DOG, "b_dog": P_CAT},
            {},
            "--score-columns",
            {"score_columns": ["a_cat", "a_dog"]},
        ),
        (
            {**ONE, "id": [*IDS[:30], *IDS[:30]], "p": P_CAT},
            None,
            {"score_columns": ["p"]},
            "--id-column",
            {"id_column": "none"},
        ),
        (
            ONE,
            {"id": [x.upper() for x in IDS], "p": P_CAT},
            {},
            "--id-column",
            {"id_column": "none"},
        ),
    ],
)
def test_advice_leads_to_the_right_scores(labels, scores, options, advice, followed):
    with pytest.raises(ValueError, match=advice) as raised:
        read(labels, scores, **options)
    assert "--ignore-columns" not in str(raised.value)
    data = read(labels, scores, **options, **followed)
    np.testing.assert_array_equal(data.truth.dense_y()[:, 0], CAT)
    np.testing.assert_allclose(data.scores[:, 0], P_CAT)


def test_a_rule_takes_neither_the_other_class_nor_the_truth(capsys):
    save("oof.csv", label=DOG, prob_0=1 - P_DOG, prob_1=P_DOG)
    assert cli.main(["select", "oof.csv", "--positive-label", "0", "--out", "rule"]) == 0
    assert sum(map(len, tagged(capsys, id=IDS, prob_0=1 - P_DOG)[0])) > 10
    for other in ({"prob_1": P_DOG}, {"y_true": DOG}):
        assert "lacks the rule's columns 'prob_0'" in tagged(capsys, id=IDS, **other)[1]


def test_texts_that_repeat_or_are_headed_otherwise_still_show_another_order():
    repeated = [*TEXTS[:-1], TEXTS[0]]
    with pytest.raises(ValueError, match="Add a column of ids"):
        read({**BY_TEXT, "text": repeated}, {**REVERSED, "text": repeated[::-1]})
    for heading, index in (("text", False), ("text", True), ("comment", False)):
        scores = {heading: TEXTS[::-1], "cat": P_CAT[::-1], "dog": P_DOG[::-1], "index": index}
        np.testing.assert_allclose(read({**BY_TEXT, "index": index}, scores).scores, P)
    np.testing.assert_allclose(read(BY_TEXT, REVERSED, id_column="none").scores, P[::-1])
    np.testing.assert_allclose(read(BY_TEXT, {"text": TEXTS, "cat": P_CAT, "dog": P_DOG}).scores, P)


@pytest.mark.parametrize("scores", [CAT, 1 - CAT])
def test_scores_that_equal_the_labels_are_named(scores):
    with pytest.raises(ValueError, match=r"'left' in scores.csv equal the labels"):
        read(ONE, {"id": IDS, "left": scores, "oof": P_CAT}, ignore_columns=["oof"])


def test_scores_that_were_filtered_by_score_are_refused():
    p = np.random.default_rng(0).random(400) ** 2
    labels = {"id": [f"r{row}" for row in range(400)], "cat": (np.arange(400) % 10 < 10 * p) * 1}
    scores = {"id": labels["id"], "p": p, "rows": p > 0.3}
    with pytest.raises(ValueError, match=r"filtered by score.*remove them from labels.csv"):
        read(labels, scores)
    assert len(read({**labels, "rows": p > 0.3}, scores).scores) == np.sum(p > 0.3)


def test_one_missing_row_with_a_rare_label_is_no_sign_of_filtering():
    labels = {"id": [f"r{row}" for row in range(2000)], "cat": (np.arange(2000) % 100 == 0) * 1}
    scores = {"id": labels["id"], "p": labels["cat"] * 0.5 + 0.1, "rows": np.s_[1:]}
    with pytest.warns(UserWarning, match="Only the 1,999 rows"):
        read(labels, scores)


def test_labels_without_scores_are_left_out_with_their_weights_and_groups():
    labels = {**ONE, "w": np.arange(60) + 2, "ward": np.arange(60) // 2}
    scores = {"id": IDS, "p": P_CAT, "rows": np.s_[:9:-1]}
    with pytest.warns(UserWarning, match="Only the 50 rows that both have"):
        data = read(labels, scores, weight_column="w", group_column="ward")
    assert data.truth.ids == IDS[10:]
    np.testing.assert_allclose(data.scores[:, 0], P_CAT[10:])
    assert (data.truth.weights()[0], data.truth.groups()[0]) == (12, "5")


def test_percentages_are_named_and_not_sent_to_logits():
    with pytest.raises(ValueError, match="likely percentages") as raised:
        read(ONE, {"id": IDS, "p": 100 * P_CAT})
    assert "logits" not in str(raised.value)
    # Logits may lie anywhere.
    margins = read(ONE, {"id": IDS, "p": 100 * P_CAT}, from_logits=True).scores
    np.testing.assert_allclose(margins[:, 0], 100 * P_CAT)


def tagged(capsys, **columns):
    header = columns.pop("header", True)
    pd.DataFrame(columns).to_csv("new.csv", index=False, header=header)
    capsys.readouterr()
    status = cli.main(["predict", "rule", "new.csv", "--format=jsonl", "--quiet"])
    printed = capsys.readouterr()
    rows = [json.loads(line)["labels"] for line in printed.out.splitlines()]
    return None if status else rows, printed.err


def test_a_rule_for_one_logit_shows_its_threshold_and_checks_new_scores(capsys):
    logits = special.logit(P_CAT)
    save("oof.csv", **ONE, oof=logits)
    assert (
        cli.main(["select", "oof.csv", "--score-columns", "oof", "--from-logits", "--out", "rule"])
        == 0
    )
    threshold = json.loads(Path("rule/report.json").read_text())["thresholds"]["left"]
    printed = " ".join(capsys.readouterr().out.split())
    assert f"above the threshold {threshold:.4g}" in printed
    assert "thresholds apply to probabilities" in printed

    expected = [["left"] if p > threshold else [] for p in P_CAT]
    assert tagged(capsys, id=IDS, oof=logits) == (expected, "")
    assert tagged(capsys, id=range(60), pred=logits)[0] == expected
    assert tagged(capsys, pred=logits, header=False)[0] == expected
    tags, error = tagged(capsys, id=IDS, oof=P_CAT)
    assert (tags, "This rule reads logits" in error) == (None, True)
    assert fk.predict("rule", "new.csv", trust_scores=True) == 60
    assert "lacks the rule's columns 'oof'" in tagged(capsys, a=logits, b=logits)[1]
    _, error = tagged(capsys, id=IDS, oof=np.where(np.arange(60) == 7, np.nan, logits))
    assert "no value for row 'r07', in column 'oof'" in error


def test_a_rule_finds_its_labels_under_another_prefix_and_names_a_bad_value(capsys):
    save("oof.csv", **BOTH, oof_cat=P_CAT, oof_dog=P_DOG)
    assert cli.main(["select", "oof.csv", "--average", "macro", "--out", "rule"]) == 0
    report = json.loads(Path("rule/report.json").read_text())
    assert report["rules"]["half"]["fbeta"] == pytest.approx(f1_score(Y, P > 0.5, average="macro"))
    assert (report["thresholds"] is None) == ("no fixed threshold" in capsys.readouterr().out)
    expected, _ = tagged(capsys, oof_cat=P_CAT, oof_dog=P_DOG)
    assert ["cat"] in expected
    assert tagged(capsys, pred_dog=P_DOG, pred_cat=P_CAT)[0] == expected
    _, error = tagged(capsys, id=["a", "b"], oof_cat=[0.1, 0.2], oof_dog=[0.3, -2.5])
    assert "has -2.5 for row 'b', in column 'oof_dog'" in error


@pytest.mark.parametrize("ids", [{}, {"id": IDS}])
def test_one_file_of_one_label_and_its_scores_needs_no_option(ids):
    found = read({**ids, "y_true": CAT, "y_prob": P_CAT})
    assert (found.truth.names, found.truth.dense_y()[:, 0].tolist()) == (["y_true"], CAT.tolist())
    np.testing.assert_allclose(found.scores[:, 0], P_CAT, atol=1e-6)


def test_a_rule_for_a_named_class_refuses_a_column_that_is_named_otherwise():
    both = save("both.csv", id=IDS, animal=ANIMALS, cat=1 - P_DOG, dog=P_DOG)
    assert cli.main(["select", both, "--positive-label", "dog", "--out", "rule", "--quiet"]) == 0
    fk.predict("rule", save("same.csv", id=IDS, prob_dog=P_DOG))
    with pytest.raises(ValueError, match="those of the predicted class in 'label'"):
        fk.predict("rule", save("top.csv", label=LAST, score=np.maximum(P_DOG, 1 - P_DOG)))
    with pytest.raises(ValueError, match="lacks the rule's columns 'dog'"):
        fk.predict("rule", save("other.csv", id=IDS, cat=1 - P_DOG))


LAST = np.where(P_DOG > 0.5, "dog", "cat")
PAIRS = [f"[{1 - p:.3f},{p}]" for p in P_DOG]


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ({"y_true": DOG, "y_pred": CAT, "y_prob": P_DOG}, {}),
        ({"churn": DOG, ".pred_No": 1 - P_DOG, ".pred_Yes": P_DOG, ".config": "Model1"}, {}),
        (
            {
                "pred": CAT,
                "obs": np.array(["no", "yes"])[DOG],
                "no": 1 - P_DOG,
                "yes": P_DOG,
                "mtry": 2,
            },
            {},
        ),
        (
            {"label": DOG, "rawPrediction": "[-1.5,1.5]", "probability": PAIRS, "prediction": CAT},
            {},
        ),
        ({"actual": ANIMALS, "label": LAST, "prob": P_DOG}, {"positive_label": "dog"}),
        ({"dog": DOG, "cat": 1 - DOG, "p": P_DOG}, {"positive_label": "dog"}),
        (
            {
                "pet": ANIMALS,
                "prediction_label": LAST,
                "prediction_score_cat": 1 - P_DOG,
                "prediction_score_dog": P_DOG,
            },
            {"positive_label": "dog"},
        ),
        (
            {
                "gold": ANIMALS,
                "labels": [str(["dog", "cat"][:: 1 if p > 0.5 else -1]) for p in P_DOG],
                "scores": [str(sorted([1 - p, p], reverse=True)) for p in P_DOG.tolist()],
            },
            {"positive_label": "dog"},
        ),
    ],
    ids=[
        "plain",
        "tidymodels",
        "caret",
        "Spark",
        "decisions",
        "one-hot",
        "PyCaret",
        "Transformers",
    ],
)
def test_what_other_tools_write_gives_the_positive_classs_score(table, options):
    data = read(table, **options)
    np.testing.assert_array_equal(data.truth.dense_y()[:, 0], DOG)
    np.testing.assert_allclose(data.scores[:, -1], P_DOG, atol=1e-6)


def test_a_pipelines_lists_and_sparks_vectors_are_scores():
    pairs = ([{"label": "dog", "score": p}, {"label": "cat", "score": 1 - p}] for p in P_DOG)
    Path("top.json").write_text(json.dumps(list(pairs)))
    data = read_scores(save("labels.csv", pet=ANIMALS), "top.json", positive_label="dog")
    np.testing.assert_allclose(data.scores[:, 0], P_DOG)
    vectors = [{"type": 1, "values": [1 - p, p]} for p in P_DOG]
    pd.DataFrame({"label": DOG, "prediction": CAT, "probability": vectors}).to_parquet("a.parquet")
    np.testing.assert_allclose(read_scores("a.parquet", "a.parquet").scores[:, 0], P_DOG)


def test_fasttexts_ranked_scores_go_to_their_labels():
    ranked = (sorted(zip(row, ["cat", "dog"], strict=True), reverse=True) for row in P)
    lines = (" ".join(f"__label__{name} {p}" for p, name in row) for row in ranked)
    Path("scores.txt").write_text("\n".join(lines))
    data = read_scores(save("labels.csv", cat=CAT, dog=DOG), "scores.txt")
    np.testing.assert_allclose(data.scores[:, np.argsort(data.truth.names)], P)


@pytest.mark.parametrize(
    ("labels", "scores", "options", "message"),
    [
        (
            {"actual": ANIMALS, "predicted": LAST, "prediction": np.maximum(P_DOG, 1 - P_DOG)},
            None,
            {"positive_label": "dog"},
            "predicted class in 'predicted'",
        ),
        (
            {"pet": ANIMALS, "label": LAST, "prob": P_DOG},
            None,
            {"positive_label": "dog"},
            "just what the scores predict",
        ),
        (
            {"id": IDS, "tags": TAGS},
            {"id": IDS, "cat": P_CAT, "dog": P_DOG, "No Pet": P_CAT, "loss": P_DOG},
            {},
            "'loss' beside",
        ),
        (
            {"pet": ANIMALS},
            {"0": 1 - P_DOG, "1": P_DOG},
            {"positive_label": "cat", "header": True},
            "--score-columns 0",
        ),
    ],
)
def test_scores_with_another_reading_are_refused(labels, scores, options, message):
    with pytest.raises(ValueError, match=message):
        read(labels, scores, **options)


@pytest.mark.parametrize("chosen", [(), ["logit_1"]])
def test_a_softmaxs_two_logits_are_read_together(chosen):
    table = {"label": DOG, "logit_1": P_DOG - 1, "logit_0": P_CAT}
    assert read(table, score_columns=chosen, from_logits=True).headings == ["logit_0", "logit_1"]


def test_scores_that_sum_to_one_show_which_columns_are_classes(rng):
    y, p = softmax_outputs(rng, 60, k=3)
    table = {"obs": np.array(["a1", "b2", "b2"])[y], "A1": p[:, 0], "B2": p[:, 1], "C3": p[:, 2]}
    assert read(table).truth.names == ["a1", "b2", "c3"]
    assert read({**table, "B2": 1 - p[:, 0]}).truth.names == ["a1", "b2"]


def test_a_warning_names_the_callers_line_and_is_in_the_report(no_saved_model):
    files = [save("labels.csv", **ONE), save("scores.csv", np.s_[5:], id=IDS, p=P_CAT)]
    with pytest.warns(UserWarning, match="Only the 55 rows") as said:
        read_scored_labels(read_table(files[0], Options()), files[1], Options())
    assert said[0].filename == __file__
    assert cli.main(["select", *files, "--out", "rule", "--quiet"]) == 0
    notes = json.loads(Path("rule/report.json").read_text())["notes"]
    assert notes.count("Rows without scores were left out: 5.") == 1
    assert not any(id_ in note for id_ in IDS[:5] for note in notes if len(id_) > 1)
