"""`fbeta_score`, `FBeta` and `ClassDecoder` with one class a row."""

import keras
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from sklearn import metrics

import fmeasure_keras as fk

from support import ON_TENSORFLOW, assert_close, compiled, needs_graphs, softmax_outputs, to_numpy

NAMES = np.array(["owl", "cat", "=dog", "hot dog", "élan"])


def metric_of(*arguments, **options):
    metric = fk.metrics.FBeta(**options)
    for rows in (slice(7), slice(7, None)):
        metric.update_state(*(x[rows] for x in arguments))
    return metric.result()


@pytest.mark.colab
@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_every_form_of_input_equals_scikit_learn(average, rng):
    y, p = softmax_outputs(rng, 60, k=5)
    # The last class is neither true nor predicted, and the one before it only predicted.
    y, p[:, 4], p[0] = np.minimum(y, 2), 0, np.eye(5)[3]
    weights, predicted = rng.random(60), p.argmax(axis=1)
    options = {"beta": 2, "average": average}
    expected = metrics.fbeta_score(y, predicted, sample_weight=weights, zero_division=0, **options)

    frame = pd.DataFrame(p, columns=NAMES)
    for pair in [(y, p), (y[:, None], p), (NAMES[y], frame), (pd.Series(NAMES[y]), frame)]:
        assert_close(fk.ops.fbeta_score(*pair, sample_weight=weights, **options), expected)
        assert_close(metric_of(*pair, weights, **options), expected)
    logits = np.log(p + 1e-9) + 5
    for pair in [(y, predicted), (NAMES[y].tolist(), NAMES[predicted]), (y, logits)]:
        assert_close(fk.ops.fbeta_score(*pair, sample_weight=weights, **options), expected)
    options |= {"task": "classes"}
    assert_close(fk.ops.fbeta_score(np.eye(5)[y], p, sample_weight=weights, **options), expected)
    assert_close(metric_of(np.eye(5)[y], logits, weights, from_logits=True, **options), expected)


@given(
    st.lists(st.tuples(st.integers(-1, 6), st.integers(0, 6)), min_size=1).filter(
        lambda x: x[0][0] >= 0
    )
)
def test_unknown_rows_count_nowhere(pairs):
    y, predicted = np.transpose(pairs)
    expected = metrics.f1_score(y[y >= 0], predicted[y >= 0], average="macro", zero_division=0)
    one_hot = np.where(y[:, None] < 0, -1, np.eye(7)[y])
    for pair in [(y, predicted), (y, np.eye(7)[predicted]), (one_hot, np.eye(7)[predicted])]:
        assert_close(fk.ops.fbeta_score(*pair, ignore_label=-1, task="classes"), expected)


@pytest.mark.backend
def test_the_default_is_macro_and_none_keeps_each_class(rng):
    y, p = softmax_outputs(rng, 300)
    each = metrics.f1_score(y, p.argmax(axis=1), average=None)
    for score in (fk.ops.fbeta_score, metric_of):
        assert_close(score(y, p), each.mean())
        assert_close(score(y, p, average=None), each)
        assert_close(score(y, p, average="samples"), np.mean(y == p.argmax(axis=1)))
    assert_close(fk.ops.fbeta_score(y, p.argmax(axis=1)), each.mean())


@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_a_mean_over_two_classes_has_both(average, rng):
    y, p = softmax_outputs(rng, 300, k=2)
    expected = metrics.f1_score(y, p.argmax(axis=1), average=average)
    positive = metrics.f1_score(y, p.argmax(axis=1))
    assert expected > positive + 0.1
    assert_close(metric_of(y, p, average=average), expected)
    assert_close(fk.ops.fbeta_score(y, p, average=average), expected)
    of_one_label = fk.layers.ThresholdDecoder(two_class=True)
    assert_close(metric_of(y, p, average=average, decoder=of_one_label), expected)
    report = fk.select_decoder(y, p, average=average).report
    assert report.rules["argmax"].fbeta == pytest.approx(expected)

    assert_close(metric_of(y, p), positive)
    assert_close(metric_of(y, p, average=average, task="labels"), positive)


@pytest.mark.parametrize(
    ("y_true", "y_pred", "options", "message"),
    [
        ([1, 2, 3], np.eye(3), {}, r"from 0 to 2.*y_true\[2\]=3"),
        ([0, 0.5, 1], np.eye(3), {}, "from 0 to 2"),
        ([[1, 1, 0]], [[0.2, 0.3, 0.5]], {"task": "classes"}, "one-hot"),
        ([[0, 0, 0]], [[0.2, 0.3, 0.5]], {"task": "classes"}, "one-hot"),
        ([0, 1], np.eye(3), {"task": "classes"}, r"y_true.shape=\(2,\)"),
        (["a", "b", "c"], np.eye(3), {}, "must be a DataFrame"),
        (["a", "x"], pd.DataFrame(np.eye(2), columns=["a", "b"]), {}, "no column for: 'x'"),
        (["a", None], pd.DataFrame(np.eye(2), columns=["a", "b"]), {}, "no class in row 1"),
        ([0, 1, 2], np.eye(3), {"average": "binary"}, "for one label"),
        ([0, 1, 2], np.eye(3), {"ignore_empty": True}, "is for masks"),
        ([0, 1, 2], np.full((3, 3), np.nan), {}, "NaN"),
        ([0, 1, 2], np.eye(3), {"task": "multiclass"}, "`task` must be"),
    ],
)
def test_misuse_is_explained(y_true, y_pred, options, message):
    with pytest.raises(ValueError, match=message):
        fk.ops.fbeta_score(y_true, y_pred, **options)
    with pytest.raises(ValueError, match=message):
        fk.metrics.FBeta(**options)(y_true, y_pred)


def test_vectors_that_are_no_classes_are_refused():
    with pytest.raises(ValueError, match=r"has 0\.3"):
        fk.ops.fbeta_score([0, 1], [0.3, 0.9], average="macro")
    with pytest.raises(ValueError, match="both hold names"):
        fk.ops.fbeta_score(["0", "1"], [0, 1], task="classes")


@pytest.mark.backend
@needs_graphs
def test_a_graph_gives_the_score_or_nan(rng):
    y, p = softmax_outputs(rng, 50)
    score = compiled(fk.ops.fbeta_score, xla=True)
    assert_close(score(y.astype("int32"), p), fk.ops.fbeta_score(y, p))
    assert np.isnan(score(y.astype("int32") - 1, p))


@pytest.mark.backend
def test_the_decoder_takes_the_first_highest_line(rng):
    p = rng.integers(0, 5, (40, 6, 4)) / 4
    scales, offsets = np.array([1, 2, 1, 0.5]), np.array([0, 0.25, 0, -0.25])
    for decoder, lines in [
        (fk.layers.ClassDecoder(), p),
        (fk.layers.ClassDecoder(scales, offsets), p * scales - offsets),
    ]:
        for part in (np.s_[:, 0], np.s_[:]):
            outputs = to_numpy(decoder(p[part]))
            np.testing.assert_array_equal(outputs["classes"], lines[part].argmax(axis=-1))
            np.testing.assert_array_equal(outputs["labels"], np.eye(4)[outputs["classes"]])


def test_the_decoder_reads_softmax_logits_and_named_columns(rng):
    _, p = softmax_outputs(rng, 30, k=5)
    scales = [1, 2, 3, 4, 5]
    expected = to_numpy(fk.layers.ClassDecoder(scales)(p))
    assert_close(fk.layers.ClassDecoder(scales, from_logits=True)(np.log(p) + 3), expected)

    shuffled = pd.DataFrame(p, columns=NAMES).iloc[:, [2, 0, 4, 1, 3]]
    outputs = to_numpy(fk.layers.ClassDecoder(scales, label_names=NAMES.tolist())(shuffled))
    assert list(shuffled.columns[outputs["classes"]]) == list(NAMES[expected["classes"]])
    np.testing.assert_array_equal(outputs["labels"].argmax(axis=1), outputs["classes"])
    with pytest.raises(ValueError, match="1 - p and p"):
        fk.layers.ClassDecoder()(p[:, :1])


@pytest.mark.backend
def test_padding_gets_no_class():
    stack = [keras.layers.Embedding(5, 4, mask_zero=True), keras.layers.Dense(3, "softmax")]
    model = keras.Sequential([keras.Input((4,), dtype="int32"), *stack])
    tokens = np.array([[1, 2, 0, 0], [3, 4, 1, 0]], "int32")
    for decoder in (fk.layers.ClassDecoder(), fk.layers.MaskDecoder(exclusive=True)):
        outputs = fk.with_decoder(model, decoder).predict(tokens, verbose=0)
        np.testing.assert_array_equal(outputs["labels"].sum(axis=-1), tokens > 0)
        np.testing.assert_array_equal(outputs["classes"] >= 0, tokens > 0)


def test_numerals_and_one_hot_rows_can_be_labels(rng):
    y = rng.integers(0, 2, 80)
    assert_close(fk.ops.fbeta_score(y.astype(str), y.astype(str), average="binary"), 1.0)
    assert fk.select_decoder(y.astype(str), (y + rng.random(80)) / 2).report.task == "labels"
    classes, p = softmax_outputs(rng, 80)
    one_hot = np.eye(4)[classes]
    expected = metrics.f1_score(one_hot, p > 0.5, average="micro")
    assert_close(fk.ops.fbeta_score(one_hot, p > 0.5, average="micro"), expected)
    assert_close(fk.metrics.FBeta(average="micro", task="labels")(one_hot, p), expected)


@pytest.mark.skipif(not ON_TENSORFLOW, reason="only TensorFlow traces unknown widths")
def test_targets_of_unknown_width_are_labels(rng):
    import tensorflow as tf

    y, p = (rng.random((2, 30, 4)) < 0.5).astype("float32")
    metric = fk.metrics.FBeta()
    specs = [tf.TensorSpec((None, None)), tf.TensorSpec((None, 4))]
    tf.function(metric.update_state, input_signature=specs)(y, p)
    assert_close(metric.result(), fk.ops.fbeta_score(y, p))
