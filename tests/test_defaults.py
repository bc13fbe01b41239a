"""A default means the same wherever F is measured or a rule is chosen."""

import keras
import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import f1_score

import fmeasure_keras as fk
from fmeasure_keras import cli

from support import assert_close, segmentations, softmax_outputs, to_numpy


def identity(*shape):
    return keras.Sequential([keras.Input(shape), keras.layers.Identity()])


def metric(y, p, **options):
    return fk.metrics.FBeta(**options)(y, p)


def evaluated(y, p, **options):
    """Return what the metric logs, from batches so small that each may look like anything."""
    model = identity(*p.shape[1:])
    model.compile(loss=lambda y, p: 0 * keras.ops.sum(p), metrics=[fk.metrics.FBeta(**options)])
    return model.evaluate(p, y, batch_size=2, verbose=0)[1]


def untuned_f(y, p, **options):
    baseline, *_ = fk.select_decoder(y, p, **options).report.rules.values()
    return baseline.fbeta


def scored_by_the_command(y, h, capsys, *flags):
    for name, x in (("y.csv", y), ("h.csv", h)):
        pd.DataFrame(x.astype(int)).add_prefix("tag_").to_csv(name, index=False)
    assert cli.main(["score", "y.csv", "h.csv", "--quiet", *flags]) == 0
    return float(capsys.readouterr().out.rpartition("% (95%")[0].split()[-1]) / 100


@pytest.fixture
def one_label(rng):
    p = rng.beta(1, 3, 400).astype("float32")
    return rng.random(400) < p, p


@pytest.mark.parametrize(("average", "of_nothing"), [("samples", 1), ("macro", 0), ("micro", 0)])
def test_zero_over_zero_is_one_only_for_a_row(average, of_nothing, rng, capsys, op_by_op):
    p = rng.random((80, 3)) * [1, 0.8, 0]
    y = rng.random(p.shape) < p
    expected = f1_score(y, p > 0.5, average=average, zero_division=of_nothing)
    scores = [
        *(f(y, p > 0.5, average=average) for f in (fk.ops.fbeta_score, fk.wrappers.fbeta_score)),
        metric(y, p, average=average),
        untuned_f(y, p, average=average),
        scored_by_the_command(y, p > 0.5, capsys, "--average", average),
    ]
    assert [*map(float, scores)] == pytest.approx([expected] * 5, abs=1e-4)
    assert float(fk.ops.fbeta_score(0 * y, 0 * y, average=average)) == of_nothing
    assert fk.select_decoder(y, p, average=average).report.labels["2"].precision == 0


@pytest.mark.filterwarnings("ignore:.*equal the labels")
@pytest.mark.parametrize("average", ["auto", "binary", "micro", "macro", "weighted"])
def test_one_column_is_scored_as_scikit_learn_scores_it(average, one_label, capsys):
    y, p = one_label
    expected = f1_score(y, p > 0.5, average="binary" if average == "auto" else average)
    scores = [scored_by_the_command(y, p > 0.5, capsys, "--average", average)]
    for truth, output in [(y, p), (y[:, None], p[:, None]), (y, np.c_[1 - p, p])]:
        scores += [
            metric(truth, output, average=average),
            untuned_f(truth, output, average=average),
        ]
        scores.append(fk.ops.fbeta_score(truth, output > 0.5, average=average))
    scores.append(fk.wrappers.fbeta_score(y[:, None], p[:, None] > 0.5, average=average))
    assert [*map(float, scores)] == pytest.approx([expected] * 11, abs=1e-4)


@pytest.mark.parametrize("shift", [None, 0, 40])
def test_one_sigmoid_gets_one_threshold_for_both_classes(shift, one_label):
    y, p = one_label
    expected = fk.select_decoder(y, np.c_[1 - p, p], average="macro").decoder(np.c_[1 - p, p])
    scores = p[:, None] if shift is None else special.logit(p)[:, None] + shift
    decoder, report = fk.select_decoder(y, scores, average="macro", from_logits=shift is not None)
    labels = to_numpy(fk.with_decoder(identity(1), decoder)(scores)["labels"])
    ours, theirs = (
        f1_score(y, to_numpy(x), average="macro") for x in (labels, expected["classes"])
    )
    assert ours == pytest.approx(theirs, abs=0.02 if shift else 1e-6)
    untuned = scores > (0.5 if shift is None else 0)
    assert report.rules["argmax"].fbeta == pytest.approx(f1_score(y, untuned, average="macro"))
    cuts = report.logit_thresholds if shift else report.thresholds
    np.testing.assert_array_equal(labels, (scores if shift else p[:, None]) > cuts["1"])


def test_what_takes_only_labels_refuses_an_average_over_one_columns_classes(one_label):
    for function in (fk.thresholds.fit_global, fk.plots.threshold_curve):
        with pytest.raises(ValueError, match=r"counts both classes.*'binary'"):
            function(*one_label, average="macro")
    floor = fk.select_decoder(*one_label, average="macro", min_recall=0.5).report
    assert (floor.task, len(floor.floor.cuts)) == ("labels", 1)


@pytest.mark.backend
@pytest.mark.parametrize("options", [{}, {"average": "micro"}, {"from_logits": True}])
def test_one_hot_rows_beside_a_softmax_are_classes(options, rng, unoptimised_graphs):
    y, p = softmax_outputs(rng, 60)
    scores = np.log(p) + 3 if "from_logits" in options else p
    expected = f1_score(y, p.argmax(axis=1), average=options.get("average", "macro"))
    for score in (metric, evaluated, untuned_f):
        assert_close(score(np.eye(4)[y], scores, **options), expected)


def test_one_hot_decisions_and_unknown_rows_are_classes_too(rng, capsys):
    y, p = softmax_outputs(rng, 60)
    one_hot, decided = np.eye(4)[y], np.eye(4)[p.argmax(axis=1)]
    expected = f1_score(y, p.argmax(axis=1), average="macro")
    assert_close(fk.ops.fbeta_score(one_hot, decided), expected)
    assert scored_by_the_command(one_hot, decided, capsys) == pytest.approx(expected, abs=1e-4)
    with_unknown = np.vstack([one_hot, -np.ones((3, 4))]), np.vstack([p, p[:3]])
    for score in (metric, fk.ops.fbeta_score, untuned_f):
        assert_close(score(*with_unknown, ignore_label=-1), expected)


def test_one_row_with_two_labels_makes_every_batch_labels(rng, unoptimised_graphs):
    y, p = softmax_outputs(rng, 60)
    labels = np.eye(4)[y]
    labels[31] = [1, 1, 0, 0]
    assert_close(evaluated(labels, p), f1_score(labels, p > 0.5, average="samples"))


def test_two_one_hot_classes_need_an_average(rng, unoptimised_graphs):
    y, p = softmax_outputs(rng, 200, k=2)
    for score in (metric, evaluated, fk.ops.fbeta_score, untuned_f):
        with pytest.raises(ValueError, match=r"`average`.*'macro'.*'binary'.*`task`"):
            score(np.eye(2)[y], p)
        for average in ("macro", "binary"):
            expected = f1_score(y, p.argmax(axis=1), average=average)
            assert_close(score(np.eye(2)[y], p, average=average), expected)


def test_a_one_hot_class_map_scores_as_its_numbers_do(rng, unoptimised_graphs):
    y, p = segmentations(rng, 6)
    expected = metric(y, p)
    assert abs(metric(np.eye(3)[y], p, task="masks") - expected) > 1e-3
    for score in (metric, evaluated, fk.ops.fbeta_score, untuned_f):
        assert_close(score(np.eye(3)[y], p), expected)


@pytest.mark.parametrize("unknown", [-1, np.nan])
def test_no_answer_is_a_miss_and_no_class(unknown):
    y, h = [0, 1, 2, 1, unknown], [0, 1, 2, unknown, 2]
    expected = f1_score(y[:4], [0, 1, 2, 9], labels=[0, 1, 2], average="macro")
    assert_close(fk.ops.fbeta_score(y, h, ignore_label=unknown), expected)
    for score in (fk.ops.fbeta_score, fk.wrappers.fbeta_score):
        assert_close(score([0, 1, 1, unknown], [0, 1, unknown, 1], ignore_label=unknown), 2 / 3)
    with pytest.raises(ValueError, match="pass `average`"):
        fk.wrappers.fbeta_score(y, h, ignore_label=unknown)


@pytest.mark.backend
def test_the_mask_decoder_draws_no_absent_class_and_takes_an_empty_batch(op_by_op):
    faint = np.full((1, 12, 20, 2), 0.05, "float32")
    assert not to_numpy(fk.layers.MaskDecoder()(faint)["labels"]).any()
    assert to_numpy(fk.layers.MaskDecoder(min_peak=0)(faint)["labels"]).any()
    for options in ({}, {"exclusive": True}):
        assert fk.layers.MaskDecoder(**options)(faint[:0])["labels"].shape == faint[:0].shape
    assert metric(faint[:0] > 0, faint[:0]) == fk.ops.fbeta_score(faint[:0], faint[:0]) == 0


@pytest.mark.backend
def test_soft_targets_for_a_gfm_head_are_refused_in_fit(unoptimised_graphs):
    model = keras.Sequential([keras.Input((2,)), fk.layers.GFMMultinomial(2, 2)])
    model.compile("sgd", fk.losses.GFMMultinomialLoss(), metrics=[fk.metrics.FBeta()])
    with pytest.raises(ValueError, match="soft"):
        model.fit(np.ones((4, 2)), np.full((4, 2), 0.4), verbose=0)


def test_the_metric_tells_probabilities_from_an_untrained_models_logits(one_label, rng):
    y, p = one_label
    narrow = np.tile(y[:, None], 3), rng.uniform(0.4, 0.6, (400, 3))
    for truth, scores in [(y, p), (y, 0.45 * p), (y, 0.1 + 0.8 * p), narrow]:
        with pytest.raises(ValueError, match=r"every score lies in \[0, 1\]"):
            metric(truth, scores, from_logits=True)
    logits = rng.normal(0.4, 0.1, 400)
    assert_close(metric(y, logits, from_logits=True), f1_score(y, logits > 0))


@pytest.mark.parametrize("heading", ["{}", "class_{}", "p{}"])
def test_numbered_headings_in_text_order_are_matched_by_their_numbers(heading, rng):
    y, p = softmax_outputs(rng, 300, k=12)
    frame = pd.DataFrame(p).rename(columns=heading.format).sort_index(axis=1)
    for score in (metric, fk.ops.fbeta_score, untuned_f):
        assert_close(score(y, frame), f1_score(y, p.argmax(axis=1), average="macro"))


def test_class_names_are_matched_without_case_or_prefix(rng):
    y, p = softmax_outputs(rng, 100, k=3)
    frame = pd.DataFrame(p, columns=["p_Cat", "p_Sea_Eel", "p_Dog"])
    names = np.array(["cat", "sea eel", "dog"])[y]
    assert_close(fk.ops.fbeta_score(names, frame), fk.ops.fbeta_score(y, p))


@pytest.mark.parametrize("average", ["binary", "macro"])
@pytest.mark.parametrize("headings", [("yes", "no"), ("spam", "not_spam"), ("fraud", "ok")])
def test_a_labels_own_column_is_found_among_two(headings, average, one_label):
    y, p = one_label
    frame = pd.DataFrame(np.c_[p, 1 - p], columns=headings)
    for score in (metric, fk.ops.fbeta_score):
        found = score(pd.Series(y, name="fraud"), frame, average=average)
        assert_close(found, f1_score(y, p > 0.5, average=average))


def test_a_rounded_softmax_is_still_one(rng):
    y, p = softmax_outputs(rng, 300, k=20)
    assert_close(metric(np.eye(20)[y], p.round(2)), metric(y, p.round(2)))


@pytest.mark.backend
def test_probabilities_that_rounding_pushed_out_of_range_are_taken(op_by_op):
    exact = np.array([[1, 0, 0.45, 0.3], [1, 1, 0, 0]], "float32")
    pushed = exact + 1e-5 * np.sign(exact - 0.5, dtype="float32")
    for decoder, axis in [(fk.layers.LFPDecoder(), ...), (fk.layers.MaskDecoder(), (..., None))]:
        ours, theirs = (to_numpy(decoder(x[axis])) for x in (pushed, exact))
        np.testing.assert_array_equal(ours["labels"], theirs["labels"])
        np.testing.assert_allclose(ours["expected_f"], theirs["expected_f"], atol=1e-3)


def test_only_the_truth_tells_images_without_a_class_axis_from_sequences(rng):
    p = rng.random((2, 40, 64))
    with pytest.raises(ValueError, match="Add a last axis"):
        metric(p > 0.5, p, task="masks")
    tokens = rng.dirichlet(np.ones(64), (2, 64))
    assert metric(tokens.argmax(axis=-1), tokens, task="class_map") == 1
