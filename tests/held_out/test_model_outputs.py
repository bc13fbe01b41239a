"""Logits, two classes for a label, DataFrames and several outputs."""

from contextlib import nullcontext

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import layers
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.tree import DecisionTreeClassifier

import fmeasure_keras as fk

from instances import CALIBRATIONS, DECODERS
from support import assert_close, head_output, to_numpy

FITS = [getattr(fk.thresholds, name) for name in fk.thresholds.__all__ if name != "fit_expected_f"]
NAMES = ["cat", "dog", "owl", "yak"]


@pytest.fixture
def scored(rng):
    """Labels, and logits whose bias differs by label."""
    logits = rng.normal(-1, 2, (300, 4)).astype("float32")
    return rng.random(logits.shape) < special.expit(logits + np.array([-2, 0, 1, 2])), logits


def stack(*steps):
    return keras.Sequential([keras.Input((4,)), *steps])


@pytest.mark.backend
@pytest.mark.parametrize("name", DECODERS | CALIBRATIONS)
def test_every_decoder_reads_logits(name, rng):
    plain = (DECODERS | CALIBRATIONS)[name](5, 3)
    of_logits = plain.from_config(plain.get_config() | {"from_logits": True})
    joint = head_output(rng, 7, 5, 3)
    assert_close(of_logits(np.log(joint) + 3), plain(joint))
    if name != "GFMDecoder":
        logits = rng.normal(0, 3, (7, 5)).astype("float32")
        logits[0, :2] = -np.inf, np.inf
        assert_close(of_logits(logits), plain(special.expit(logits)))


@pytest.mark.parametrize("fit", [*FITS, lambda *a, **k: fk.select_decoder(*a, **k).decoder])
def test_a_fitted_rule_remembers_logits(fit, scored):
    y, logits = scored
    p = to_numpy(keras.ops.sigmoid(logits))
    assert_close(fit(y, logits, from_logits=True)(logits), fit(y, p)(p))
    with pytest.raises(ValueError, match="from_logits=True"):
        fit(y, logits)


def test_probabilities_that_are_called_logits_are_refused(scored):
    with pytest.raises(ValueError, match=r"every score lies in \[0, 1\]"):
        fk.thresholds.fit_global(scored[0], special.expit(scored[1]), from_logits=True)


def test_a_calibrated_decoder_applies_one_sigmoid(scored):
    y, logits = scored
    calibration = fk.thresholds.fit_calibration(y, logits, from_logits=True)
    for options in ({}, {"from_logits": True}):
        decoder = fk.layers.CalibratedDecoder(calibration, fk.layers.ThresholdDecoder(), **options)
        assert_close(decoder(logits)["marginals"], calibration(logits))
    with pytest.raises(ValueError, match="must not read logits"):
        fk.layers.CalibratedDecoder(calibration, fk.layers.LFPDecoder(from_logits=True))


def test_logits_from_training_to_serving(rng, tmp_path):
    x = rng.normal(size=(200, 4)).astype("float32")
    y = (x[:, :3] + rng.normal(size=(200, 3)) > 1).astype("float32")
    model = stack(layers.Dense(3))
    cuts = [fk.layers.ThresholdDecoder(), fk.layers.ThresholdDecoder(from_logits=True)]
    metrics = [
        fk.metrics.FBeta(from_logits=True, name="a"),
        fk.metrics.FBeta(decoder=cuts[0], from_logits=True, name="b"),
        fk.metrics.FBeta(decoder=cuts[1], from_logits=True, name="c"),
    ]
    model.compile("sgd", keras.losses.BinaryCrossentropy(from_logits=True), metrics=metrics)
    refit = fk.callbacks.RefitDecoder((x, y), average="macro", from_logits=True)
    logs = model.fit(x, y, validation_data=(x, y), callbacks=[refit], verbose=0).history
    logits = to_numpy(model(x))
    for name in "abc":
        assert logs[f"val_{name}"] == pytest.approx([float(fk.ops.fbeta_score(y, logits > 0))])

    refit.predictor.save(tmp_path / "model.keras")
    fk.export_saved_model(keras.saving.load_model(tmp_path / "model.keras"), tmp_path / "saved")
    served = tf.saved_model.load(tmp_path / "saved")
    decoder, _ = fk.select_decoder(y, special.expit(logits), average="macro")
    np.testing.assert_array_equal(
        served.serve(x)["labels"], decoder(special.expit(logits))["labels"]
    )


class Hidden(keras.Model):
    def __init__(self, last):
        super().__init__()
        self.dense = layers.Dense(3)
        self.last = last

    def call(self, x):
        return self.last(self.dense(x))


def built(model):
    model(np.ones((1, 4), "float32"))
    return model


def compiled_for_logits():
    model = stack(layers.Dense(3), layers.Rescaling(2))
    model.compile("sgd", keras.losses.BinaryCrossentropy(from_logits=True))
    return model


def through_an_op():
    inputs = keras.Input((4,))
    return keras.Model(inputs, keras.ops.sigmoid(layers.Dense(3)(inputs)))


@pytest.mark.smoke
@pytest.mark.backend
@pytest.mark.parametrize(
    ("build", "gives_logits"),
    [
        (lambda: stack(layers.Dense(3)), True),
        (lambda: stack(stack(layers.Dense(3)), layers.Dropout(0.1), layers.Activation(None)), True),
        (compiled_for_logits, True),
        (lambda: stack(layers.Dense(3), layers.BatchNormalization(), layers.Rescaling(2)), True),
        (lambda: built(Hidden(lambda x: x)), True),
        (lambda: stack(layers.Dense(3, "sigmoid"), layers.Flatten()), False),
        (lambda: stack(layers.Dense(3), layers.Softmax()), False),
        (lambda: stack(fk.layers.GFMOrdinal(3, 2)), False),
        (through_an_op, False),
        (lambda: built(Hidden(keras.ops.sigmoid)), False),
        (lambda: stack(layers.Identity()), None),
    ],
)
def test_a_decoder_on_the_wrong_scale_is_refused(build, gives_logits):
    for from_logits in (False, True):
        is_wrong = gives_logits == (not from_logits)
        with pytest.raises(ValueError, match="from_logits") if is_wrong else nullcontext():
            fk.with_decoder(build(), fk.layers.LFPDecoder(from_logits=from_logits))


def test_a_linear_layer_can_be_said_to_give_probabilities():
    mean = layers.Dense(1, kernel_initializer=keras.initializers.Constant(0.25))
    predictor = fk.with_decoder(stack(mean, layers.ReLU(max_value=1)), fk.layers.ThresholdDecoder())
    assert to_numpy(predictor(np.full((1, 4), 0.6))["labels"]).tolist() == [[1]]


@pytest.mark.parametrize(("shape", "advice"), [((6, 2), "two_class=True"), ((4, 3), "each token")])
def test_three_axes_without_a_head_are_refused(shape, advice):
    model = stack(layers.Dense(12), layers.Reshape(shape), layers.Softmax())
    with pytest.raises(ValueError, match=advice):
        fk.with_decoder(model, fk.layers.LFPDecoder())
    assert "expected_f" in fk.with_decoder(model, fk.layers.GFMDecoder()).output


def test_the_labels_show_that_three_axes_are_no_head(rng):
    tokens = rng.dirichlet(np.ones(3), (20, 5))
    with pytest.raises(ValueError, match=r"Masks need an axis.*For tokens, set `task`"):
        fk.select_decoder(tokens.argmax(-1) > 0, tokens)
    with pytest.raises(ValueError, match="For tokens, pass task='class_map'"):
        fk.metrics.FBeta()(tokens.argmax(-1) > 0, tokens)


def test_a_softmax_for_each_label_is_decoded_and_saved(rng, tmp_path):
    model, x = stack(layers.Dense(6), layers.Reshape((3, 2))), rng.normal(size=(200, 4))
    logits = to_numpy(model(x))
    p = special.softmax(logits, -1)[..., 1]
    y = rng.random(p.shape) < p**2
    decoder = fk.thresholds.fit_per_label(y, logits, from_logits=True)
    fk.with_decoder(model, decoder).save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(loaded.predict(x, verbose=0), fk.thresholds.fit_per_label(y, p)(p))
    assert_close(fk.metrics.FBeta(from_logits=True)(y, logits), fk.metrics.FBeta()(y, p))


@pytest.mark.parametrize("is_binary", [True, False])
def test_predict_proba_is_taken_as_it_comes(is_binary, scored):
    y, x = scored
    y = y[:, 0] if is_binary else y
    classifier = LogisticRegression() if is_binary else MultiOutputClassifier(LogisticRegression())
    proba = classifier.fit(x, y).predict_proba(x)
    p = np.array(proba)[..., 1].T
    decoder, report = fk.select_decoder(y, proba, average="binary" if is_binary else "micro")
    expected = fk.select_decoder(y, p, average="binary" if is_binary else "micro")
    assert report == expected.report
    for scores in (proba, p):
        assert_close(decoder(scores), expected.decoder(p))


def test_a_label_that_scikit_learn_never_saw_is_never_predicted(scored):
    y, x = scored
    y[:, 2] = False
    proba = DecisionTreeClassifier().fit(x, y).predict_proba(x)
    np.testing.assert_array_equal(fk.thresholds.fit_global(y, proba)(proba)["labels"], y)
    # One that it always saw has the same output, and only the truth can tell them apart.
    with pytest.raises(ValueError, match=r"outputs at \[2\] have only one class"):
        fk.layers.ThresholdDecoder(two_class=True)(proba)
    y[:, 2] = True
    with pytest.raises(ValueError, match=r"outputs at \[2\] have only one class"):
        fk.thresholds.fit_global(y, proba)


def test_two_columns_that_are_not_two_classes_are_refused(scored):
    with pytest.raises(ValueError, match="must sum to 1"):
        fk.select_decoder(scored[0][:, 0], special.expit(scored[1][:, :2]))


def test_one_label_a_row_can_stay_labels(rng):
    p = rng.dirichlet(np.ones(3), 60)
    y = rng.multinomial(1, p)
    for scores, options in [(p, {"task": "labels"}), (p, {"average": "samples"}), (p**2, {})]:
        report = fk.select_decoder(y, scores, **options).report
        assert report.task == "labels"
        assert "exactly one label" in report.notes[0]
    with pytest.raises(ValueError, match="task='classes'"):
        fk.thresholds.fit_global(y.argmax(1), p)


@pytest.fixture
def frames(scored):
    index = [f"row{row}" for row in range(300)]
    return (pd.DataFrame(x, index, NAMES) for x in (scored[0], special.expit(scored[1])))


def test_dataframes_are_matched_by_name(frames):
    y, p = frames
    expected = fk.select_decoder(y.to_numpy(), p.to_numpy(), average="macro")
    decoder, report = fk.select_decoder(y[NAMES[::-1]], p[::-1], average="macro")
    assert report.rules == expected.report.rules
    assert report.labels == dict(zip(NAMES, expected.report.labels.values(), strict=True))
    assert "  owl  " in str(report)

    labels = pd.DataFrame(to_numpy(expected.decoder(p.to_numpy())["labels"]), y.index, NAMES)
    rotated = [*NAMES[1:], NAMES[0]]
    np.testing.assert_array_equal(decoder(p[rotated])["labels"], labels[rotated])
    for score in (fk.ops.fbeta_score, fk.metrics.FBeta()):
        assert_close(score(y, labels[rotated][::-1]), fk.ops.fbeta_score(y.values, labels.values))
    with pytest.raises(ValueError, match="another order"):
        fk.with_decoder(stack(layers.Identity()), decoder, label_names=rotated)
    with pytest.raises(ValueError, match="another order"):
        fk.with_decoder(stack(layers.Identity()), decoder, label_names=map(str.title, rotated))


def test_numbered_columns_are_matched_by_their_numbers(frames):
    y, p = (frame.set_axis(range(4), axis=1) for frame in frames)
    decoder = fk.thresholds.fit_per_label(y, p)
    assert_close(fk.ops.fbeta_score(y, y.iloc[:, ::-1]), 1)
    assert_close(decoder(p.iloc[:, ::-1])["labels"][:, ::-1], decoder(p)["labels"])


def test_names_hold_in_the_metric_the_predictor_and_the_callback(frames):
    y, p = frames
    decoder, backward = fk.thresholds.fit_per_label(y, p), NAMES[::-1]
    expected = decoder(p)["labels"]
    metric = fk.metrics.FBeta(decoder=decoder, from_logits=True)
    assert_close(metric(y[backward], special.logit(p)[backward]), fk.ops.fbeta_score(y, expected))
    model = stack(layers.Identity())
    predictor = fk.with_decoder(model, decoder, feature_names=NAMES)
    assert_close(predictor.predict(p[backward], verbose=0)["labels"], expected)
    refit = fk.callbacks.RefitDecoder(
        (p.to_numpy(), y[backward]), average="micro", label_names=NAMES
    )
    refit.set_model(model)
    assert refit.report.rules["half"].fbeta == pytest.approx(
        float(fk.metrics.FBeta(1, "micro")(y, p))
    )


def test_rows_that_cannot_be_matched_are_named(frames):
    y, p = frames
    with pytest.raises(ValueError, match=r"lacks ids .* 'row7'.* has ids .* 'other'"):
        fk.select_decoder(y, p.rename(index={"row7": "other"})[::-1])
    with pytest.raises(ValueError, match="repeat ids: 'row8'"):
        fk.select_decoder(*(x.rename(index={"row7": "row8"}) for x in (y, p[::-1])))
    with pytest.raises(ValueError, match=r"'index' holds others.*set_index"):
        fk.select_decoder(y.reset_index(), p.reset_index())


def test_two_labels_are_not_taken_for_two_classes(scored):
    y, p = scored[0][:, :2], special.expit(scored[1][:, :2])
    proba = [np.c_[1 - column, column] for column in p.T]
    assert_close(fk.thresholds.fit_global(y, proba)(p), fk.thresholds.fit_global(y, p)(p))
    assert_close(fk.thresholds.fit_expected_f(proba)(proba), fk.thresholds.fit_expected_f(p)(p))
    with pytest.raises(ValueError, match=r"shape \(rows, labels\)"):
        fk.thresholds.fit_expected_f(np.stack(proba, axis=1))


def test_a_sigmoid_for_the_logits_of_a_softmax_is_refused():
    model = stack(layers.Dense(3))
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    with pytest.raises(ValueError, match="trained for a softmax"):
        fk.with_decoder(model, fk.layers.LFPDecoder(from_logits=True))


@pytest.mark.parametrize("heading", ["pred_{}", "{}_score", "P({})", "prob {}"])
def test_headings_are_matched_without_their_case_or_shared_words(heading, frames):
    y, _ = frames
    predicted = y[NAMES[::-1]].rename(columns=lambda name: heading.format(name.title()))
    assert_close(fk.ops.fbeta_score(y, predicted, average="micro"), 1)
    numbered = y.set_axis([heading.format(place) for place in range(4)], axis=1)
    assert_close(fk.ops.fbeta_score(y, numbered, average="micro"), 1)


def test_dataframes_that_do_not_match_are_refused(frames):
    y, p = frames
    with pytest.raises(ValueError, match=r"lacks columns .* 'cat'.* has columns .* 'kitten'"):
        fk.thresholds.fit_global(y.rename(columns={"cat": "kitten"}), p)
    with pytest.raises(ValueError, match="has ids that"):
        fk.thresholds.fit_global(y, p.rename(index="other {}".format))
    backwards, p = y.set_axis(range(300)[::-1]), p.reset_index(drop=True)
    with pytest.raises(ValueError, match=r"index.*another order.*sort_index.*to_numpy"):
        fk.thresholds.fit_per_label(backwards, p)
    expected = fk.thresholds.fit_per_label(y, p).threshold
    assert_close(fk.thresholds.fit_per_label(backwards, p.to_numpy()).threshold, expected)


def two_headed(as_dict):
    inputs = keras.Input((4,))
    outputs = {
        "age": layers.Dense(1, name="age")(inputs),
        "tags": layers.Dense(3, "sigmoid", name="tags")(inputs),
    }
    return keras.Model(inputs, outputs if as_dict else list(outputs.values()))


@pytest.mark.smoke
@pytest.mark.backend
@pytest.mark.parametrize(("as_dict", "output"), [(True, "tags"), (False, 1)])
def test_one_of_several_outputs_is_decoded(as_dict, output, rng, tmp_path):
    model, x = two_headed(as_dict), rng.normal(size=(9, 4)).astype("float32")
    age, tags = keras.tree.flatten(to_numpy(model(x)))
    predictor = fk.with_decoder(model, fk.layers.ThresholdDecoder(), output=output)
    predictor.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    fk.export_saved_model(loaded, tmp_path / "saved")
    served = tf.saved_model.load(tmp_path / "saved")
    for outputs in (loaded.predict(x, verbose=0), served.serve(x)):
        assert_close(outputs, {"age": age, "marginals": tags, "labels": tags > 0.5})


def test_the_output_to_decode_must_be_named():
    for output in (None, "colour", 2):
        with pytest.raises(ValueError, match="'age', 'tags'"):
            fk.with_decoder(two_headed(False), fk.layers.LFPDecoder(), output=output)
    model = two_headed(False)
    clashing = keras.Model(model.input, dict(zip(["labels", "tags"], model.outputs, strict=True)))
    with pytest.raises(ValueError, match="needs 'labels'"):
        fk.with_decoder(clashing, fk.layers.LFPDecoder(), output="tags")


@pytest.mark.parametrize("as_dataset", [False, True])
def test_the_callback_takes_several_outputs_weights_and_unknown_labels(as_dataset, rng):
    model, x = two_headed(as_dataset), rng.normal(size=(80, 4)).astype("float32")
    tags, weights = rng.integers(-1, 2, (80, 3)), rng.random(80).astype("float32")
    held = (x, {"tags": tags, "age": x[:, 0]} if as_dataset else [x[:, 0], tags], weights)
    held = tf.data.Dataset.from_tensor_slices(held).batch(40) if as_dataset else held
    options = {"average": "micro", "ignore_label": -1, "zero_division": 0}
    refit = fk.callbacks.RefitDecoder(held, output="tags", **options)
    refit.set_model(model)
    p = keras.tree.flatten(model(x))[1]
    expected = fk.select_decoder(tags, p, sample_weight=weights, **options).report
    assert refit.report.rules["global"] == expected.rules["global"]
    assert "age" in refit.predictor.output
