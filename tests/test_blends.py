"""Several models at once: choosing among them, and shipping the result."""

import json
import pickle
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn import metrics

import fmeasure_keras as fk
from fmeasure_keras import cli
from fmeasure_keras.inputs._features import _files_of_models

from support import ON_TENSORFLOW, assert_close, compiled, head_output, page_text, to_numpy

pytestmark = pytest.mark.usefixtures("op_by_op")

NAMES = ["cat", "dog", "owl"]


def two_views(rng, n, m=3, classes=False):
    """Return a truth that has two causes, and two models that each see only one."""
    causes = rng.normal(0, 1.6, (2, n, m))
    if classes:
        y = (causes.sum(axis=0) + rng.gumbel(size=(n, m))).argmax(axis=1)
        return y, dict(zip("ab", softmax(causes, axis=-1).astype("float32"), strict=True))
    y = rng.random((n, m)) < expit(causes.sum(axis=0) - 1)
    return y, dict(zip("ab", expit(causes - 1).astype("float32"), strict=True))


def labels_of(decoder, outputs):
    return to_numpy(decoder(outputs)["labels"])


@pytest.mark.parametrize(
    ("m", "classes", "average"),
    [(3, False, "samples"), (3, False, "macro"), (1, False, "binary"), (3, True, "weighted")],
)
def test_a_blend_wins_where_it_knows_more_and_reports_what_new_rows_give(m, classes, average, rng):
    (y, held), (y_new, new) = (two_views(rng, n, m, classes) for n in (1000, 20_000))
    decoder, report = fk.select_decoder(y, held, average=average)
    assert (report.selected_model, next(iter(report.models))) == ("blend", "blend")
    assert report.thresholds is None
    blend, best, _ = report.models.values()
    assert blend.gain == pytest.approx(blend.fbeta - best.fbeta)
    assert 0 < blend.gain_interval[0] < blend.gain < blend.gain_interval[1]
    labels = labels_of(decoder, new)
    labels = labels.argmax(axis=1) if classes else labels
    score = metrics.f1_score(y_new, labels, average=average, zero_division=1)
    assert score == pytest.approx(blend.fbeta, abs=0.035)
    assert score > best.fbeta + 0.04

    alone = fk.select_decoder(y, held["a"], average=average).report
    assert report.models["a"].fbeta == alone.rules[alone.selected].fbeta
    assert "The decoder uses a blend" in str(report)
    assert pickle.loads(pickle.dumps(report)) == report


@pytest.mark.parametrize("other", ["noise", "copy"])
def test_a_blend_that_adds_nothing_loses_and_only_the_best_model_is_needed(other, rng):
    y, held = two_views(rng, 2000)
    useless = rng.permutation(held["b"]) if other == "noise" else held["a"]
    decoder, report = fk.select_decoder(y, {"a": held["a"], "blend": useless}, average="micro")
    assert (report.selected_model, decoder.models_used) == ("a", ["a"])
    assert [name for name, x in report.models.items() if x.is_blend] == ["new blend"]
    alone, _ = fk.select_decoder(y, held["a"], average="micro")
    np.testing.assert_array_equal(labels_of(decoder, {"a": held["a"]}), labels_of(alone, held["a"]))


def test_the_blend_is_never_judged_on_rows_that_it_was_fitted_on(rng):
    y = rng.random((60, 2)) < 0.5
    noise = {str(i): rng.random((60, 2)) for i in range(8)}
    decoder, report = fk.select_decoder(y, noise, average="micro", trust_scores=True)
    # Seventeen slopes a label would fit sixty rows well. Predicting everything scores 2/3.
    assert report.models["blend"].fbeta < 0.72
    assert not report.has_gain
    assert decoder.model_names == list(noise)


def test_each_model_is_read_in_its_own_form(rng):
    y, held = two_views(rng, 500, m=1)
    expected = labels_of(fk.select_decoder(y, held).decoder, held)
    pairs = {"a": held["a"][:, 0], "b": np.hstack([1 - held["b"], held["b"]])}
    logits = {name: logit(p) for name, p in held.items()}
    for outputs, options in ((pairs, {}), (logits, {"from_logits": True})):
        decoder, _ = fk.select_decoder(y, outputs, **options)
        assert np.mean(labels_of(decoder, outputs) == expected) > 0.99

    decoder, report = fk.select_decoder(y, held, average="macro")
    score = metrics.f1_score(y, labels_of(decoder, held), average="macro")
    assert (report.selected_model, score) == (
        "blend",
        pytest.approx(report.models["blend"].fbeta, abs=0.02),
    )


def test_a_gfm_head_competes_under_its_own_rule(rng):
    y, held = two_views(rng, 200)
    outputs = {"a": held["a"], "head": head_output(rng, 200, 3, 2)}
    decoder, report = fk.select_decoder(y, outputs, folds=2)
    assert report.models.keys() == {"a", "head", "blend"}
    assert labels_of(decoder, outputs).shape == (200, 3)


@pytest.mark.parametrize("is_blend", [True, False])
def test_columns_are_matched_by_name_and_an_array_keeps_its_models_order(is_blend, rng):
    y, held = two_views(rng, 600)
    held["a"] = held["a"] if is_blend else rng.permutation(held["a"])
    expected = labels_of(fk.select_decoder(y, held, average="micro").decoder, held)
    frames = {name: pd.DataFrame(p, columns=NAMES) for name, p in held.items()}
    frames["b"] = frames["b"][["dog", "owl", "cat"]]
    decoder, report = fk.select_decoder(pd.DataFrame(y, columns=NAMES), frames, average="micro")
    assert report.selected_model == ("blend" if is_blend else "b")
    assert list(report.labels) == decoder.label_names == NAMES
    np.testing.assert_array_equal(labels_of(decoder, frames), expected)
    arrays = {name: frame.to_numpy() for name, frame in frames.items()}
    np.testing.assert_array_equal(labels_of(decoder, arrays), expected)
    np.testing.assert_array_equal(labels_of(decoder, frames | {"a": arrays["a"]}), expected)
    turned = {name: frame[NAMES[::-1]] for name, frame in frames.items()}
    np.testing.assert_array_equal(labels_of(decoder, turned), expected[:, ::-1])


def test_under_a_floor_the_rows_that_choose_do_not_set_the_threshold(rng):
    (y, held), (y_new, new) = (two_views(rng, n, m=1) for n in (3000, 50_000))
    decoder, report = fk.select_decoder(y, held, min_precision=0.85)
    assert (report.selected_model, report.rows) == ("blend", 2000)
    labels = labels_of(decoder, new)
    assert metrics.precision_score(y_new, labels) >= 0.85
    assert metrics.recall_score(y_new, labels) > report.models["a"].recall + 0.2


@pytest.mark.parametrize("rules", ["all", "thresholds"])
def test_under_a_floor_a_model_that_adds_nothing_is_left_out(rules, rng):
    (y, held), (y_new, new) = (two_views(rng, n, m=1) for n in (3000, 50_000))
    models = {"noise": rng.permutation(held["b"]), "a": held["a"]}
    decoder, report = fk.select_decoder(y, models, min_precision=0.7, rules=rules)
    assert (report.selected_model, report.rows) == ("a", 2000)
    assert ("blend" in report.models) == (rules == "all")
    assert metrics.precision_score(y_new, labels_of(decoder, {"a": new["a"]})) >= 0.7


def test_plain_thresholds_take_the_best_model_alone(rng):
    y, held = two_views(rng, 400)
    decoder, report = fk.select_decoder(y, held, average="macro", rules="thresholds")
    assert report.models.keys() == {"a", "b"}
    by_hand = held[report.selected_model] > [*report.thresholds.values()]
    np.testing.assert_array_equal(labels_of(decoder, held), by_hand)


def test_misuse_is_explained(rng):
    y, held = two_views(rng, 200)
    decoder, _ = fk.select_decoder(y, held, average="micro", folds=2)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "sigmoid")])
    wider = keras.Sequential([keras.Input((5,)), keras.layers.Dense(3, "sigmoid")])
    of_logits = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
    ids = [f"row{i}" for i in range(200)]
    moved = {"a": pd.DataFrame(held["a"], ids), "b": pd.DataFrame(held["b"], ids)[::-1]}
    masks = rng.random((8, 4, 4, 1))
    for call, message in [
        (lambda: fk.select_decoder(y, {}), "each model's name"),
        (lambda: fk.select_decoder(y, held | {"c": held["a"][1:]}), "For the model 'c'"),
        (lambda: fk.select_decoder(y, held | {"c": logit(held["a"])}), "'c'.*logits"),
        (lambda: fk.select_decoder(y, moved), "different orders"),
        (lambda: fk.select_decoder(masks > 0.5, {"a": masks}), "not for masks"),
        (lambda: decoder(held["a"]), "needs a dict"),
        (lambda: decoder({"a": held["a"]}), "Missing: 'b'"),
        (lambda: decoder(held | {"b": held["b"][:1]}), "the same rows"),
        (lambda: fk.with_decoder(model, decoder), "needs a dict"),
        (lambda: fk.with_decoder({"a": model, "b": wider}, decoder), "the same input"),
        (lambda: fk.with_decoder({"a": model, "b": of_logits}, decoder), "'b'.*give logits"),
        (lambda: fk.metrics.FBeta(decoder=decoder), "several models"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def joined(rng, classes):
    """Return a predictor of two Keras models, some input, and the labels that it must give."""
    y, held = two_views(rng, 400, classes=classes)
    x = np.hstack([np.log(p) if classes else logit(p) for p in held.values()])
    models = {}
    for name, kernel in zip(held, np.split(np.eye(6), 2, axis=1), strict=True):
        dense = keras.layers.Dense(3, "softmax" if classes else "sigmoid", use_bias=False)
        models[name] = keras.Sequential([keras.Input((6,)), dense], name="same")
        dense.set_weights([kernel])
    decoder, report = fk.select_decoder(y, held, average="macro", max_labels=2, folds=2)
    assert report.selected_model == "blend"
    return fk.with_decoder(models, decoder, label_names=NAMES), x, labels_of(decoder, held)


@pytest.mark.backend
@pytest.mark.parametrize("classes", [False, True])
def test_two_keras_models_and_their_blend_are_saved_as_one(classes, rng):
    predictor, x, expected = joined(rng, classes)
    predictor.save("both.keras")
    loaded = keras.saving.load_model("both.keras")
    np.testing.assert_array_equal(loaded.predict(x, verbose=0)["labels"], expected)


@pytest.mark.parametrize("one_input", [True, False])
def test_models_that_share_a_layer_load_again(one_input, rng):
    y, held = two_views(rng, 300)
    decoder, _ = fk.select_decoder(y, held, average="micro", folds=2)
    shared, first = keras.Sequential([keras.layers.Dense(4)]), keras.Input((6,))
    models = {}
    for name, inputs in (("a", first), ("b", first if one_input else keras.Input((6,)))):
        outputs = {
            "tags": keras.layers.Dense(3, "sigmoid")(shared(inputs)),
            "features": shared(inputs),
        }
        models[name] = keras.Model(inputs, outputs if name == "a" else outputs["tags"])
    fk.with_decoder(models, decoder, output="tags").save("both.keras")
    x = rng.normal(size=(50, 6)).astype("float32")
    expected = decoder({"a": models["a"](x)["tags"], "b": models["b"](x)})["marginals"]
    assert_close(keras.saving.load_model("both.keras")(x)["marginals"], expected)


@pytest.mark.parametrize(
    ("files", "order"),
    [
        ("x y", [0, 1]),
        ("new-new new-old", [1, 0]),
        ("new-old new-new", [0, 1]),
        ("x old", [1, 0]),
        ("old-1 old-2", None),
    ],
)
def test_files_go_to_the_models_that_they_are_named_for(files, order):
    paths = [Path(f"{name}.csv") for name in files.split()]
    decoder = SimpleNamespace(model_names=["old", "new"], models_used=["old", "new"])
    if order is None:
        with pytest.raises(ValueError, match="not named for those models"):
            _files_of_models(decoder, paths)
    else:
        assert [*_files_of_models(decoder, paths).values()] == [paths[i] for i in order]


def test_a_bad_row_is_nan_in_a_graph(rng):
    y, held = two_views(rng, 300)
    decoder, _ = fk.select_decoder(y, held, average="micro", folds=2)
    held["b"][1, 0] = 7
    labels = compiled(lambda a, b: decoder({"a": a, "b": b}))(*held.values())["labels"]
    assert np.isnan(labels).all(axis=1).tolist() == (np.arange(300) == 1).tolist()


@pytest.mark.slow
@pytest.mark.skipif(not ON_TENSORFLOW, reason="the converter reads TensorFlow")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_blend_exports_with_the_same_labels(rng):
    import onnxruntime
    import tensorflow as tf

    predictor, x, expected = joined(rng, classes=False)
    fk.export_saved_model(predictor, "served")
    served = tf.saved_model.load("served")
    np.testing.assert_array_equal(served.serve(x)["labels"], expected)
    predictor.export("both.onnx", format="onnx", verbose=False)
    session = onnxruntime.InferenceSession("both.onnx")
    (labels,) = session.run(["labels"], {session.get_inputs()[0].name: x})
    np.testing.assert_array_equal(labels, expected)


def test_select_and_predict_take_a_file_for_each_model(no_saved_model, rng, capsys):
    y, held = two_views(rng, 500)
    ids = pd.Index([f"jane{i}@example.org" for i in range(500)], name="id")
    Path("private").mkdir()
    pd.DataFrame(y.astype(int), ids, NAMES).to_csv("private/labels.csv")
    pd.DataFrame(held["a"], ids, NAMES).to_csv("private/cnn.csv")
    pd.DataFrame(held["b"], ids, NAMES).iloc[::-1, ::-1].add_prefix("p_").to_csv("trees.csv")
    files = ["private/cnn.csv", "trees.csv"]
    options = ["--average", "micro", "--out", "private/rule", "--quiet"]
    assert cli.main(["select", "private/labels.csv", *files, *options]) == 0
    texts = [
        Path("private/rule", name).read_text("utf-8") for name in ("report.json", "report.html")
    ]
    assert json.loads(texts[0])["models"].keys() == {"cnn", "trees", "blend"}
    assert "predict . new-cnn.csv new-trees.csv --out" in page_text(texts[1])
    assert not any(word in text for text in texts for word in ("private/", '"private', "jane"))

    expected = labels_of(fk.select_decoder(y, held, average="micro").decoder, held)
    np.save("array.npy", held["b"][:, ::-1])
    for given in (files, files[::-1], ["array.npy", files[0]]):
        fk.predict("private/rule", given, out="tags.jsonl", overwrite=True, verbose=False)
        rows = [json.loads(line) for line in Path("tags.jsonl").read_text().splitlines()]
        assert [row["id"] for row in rows] == list(ids)
        assert [[name in row["labels"] for name in NAMES] for row in rows] == expected.tolist()

    pd.read_csv("trees.csv")[1:].to_csv("new-trees.csv", index=False)
    for given, message in (
        (files[:1], "one file of scores for each"),
        ([files[0], "new-trees.csv"], "lacks ids"),
    ):
        assert cli.main(["predict", "private/rule", *given, "--quiet"]) == 1
        assert message in capsys.readouterr().err
