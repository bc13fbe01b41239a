"""What users are given beside F: classes to leave out, mean IoU, floors, and limits on rules."""

import itertools
import re

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import fmeasure_keras as fk
from fmeasure_keras.contest._request import Request
from fmeasure_keras.ops._ignored import Ignored
from fmeasure_keras.rules._class_rules import CLASS_RULES

import oracles
from support import segmentations, softmax_outputs, to_numpy

pytestmark = pytest.mark.usefixtures("op_by_op")

CLASSES = np.array(["none", "born in", "works at", "owns"])


def scored(rng, shape):
    p = (rng.random(shape) ** 2).astype("float32")
    return rng.random(shape) < p, p


def decided(decoder, p, key="labels"):
    return to_numpy(decoder(p)[key])


@pytest.mark.parametrize("average", ["micro", "macro", "weighted", None])
@pytest.mark.parametrize("lacks_a_class", [False, True])
def test_ignoring_classes_is_scikit_learns_labels(average, lacks_a_class, rng):
    y, p = softmax_outputs(rng, 300)
    if lacks_a_class:
        y, p = np.minimum(y, 2), p * [1, 1, 1, 0] / p[:, :3].sum(axis=1, keepdims=True)
    said, weights = p.argmax(axis=1), rng.random(300)
    options = {"beta": 2, "average": average}
    expected = metrics.fbeta_score(
        y, said, labels=[1, 2, 3], sample_weight=weights, zero_division=0, **options
    )
    named = pd.DataFrame(p, columns=CLASSES).iloc[:, np.s_[:] if average is None else np.s_[::-1]]
    forms = [(y, p, 0), (np.eye(4)[y], np.eye(4)[said], 0), (CLASSES[y], named, "none")]
    for truth, output, ignored in forms:
        metric = fk.metrics.FBeta(ignore_classes=[ignored], **options)
        metric = fk.metrics.FBeta.from_config(metric.get_config())
        score = fk.ops.fbeta_score(
            truth, output, ignore_classes=[ignored], sample_weight=weights, **options
        )
        for found in (score, metric(truth, output, weights)):
            np.testing.assert_allclose(to_numpy(found), expected, rtol=1e-5)
    if average and not lacks_a_class:
        for truth, output, ignored in ((y - 1, said - 1, -1), (CLASSES[y], CLASSES[said], "none")):
            score = fk.wrappers.fbeta_score(
                truth, output, ignore_classes=[ignored], sample_weight=weights, **options
            )
            assert score == pytest.approx(expected, rel=1e-5)


@pytest.mark.backend
def test_the_metric_ignores_classes_in_a_graph(rng):
    y, p = softmax_outputs(rng, 100)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Identity()])
    metric = fk.metrics.FBeta(average="micro", ignore_classes=[0])
    model.compile(loss="sparse_categorical_crossentropy", metrics=[metric])
    expected = metrics.f1_score(y, p.argmax(axis=1), labels=[1, 2, 3], average="micro")
    assert model.evaluate(p, y, verbose=0)[1] == pytest.approx(expected)


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_rules_raise_the_f_without_the_null_class(average, rng):
    y, p = softmax_outputs(rng, 4000)
    contest, held_out = Request(average=average, ignored=Ignored((0,))).read(y, p)

    def score(classes):
        return metrics.f1_score(y, classes, labels=[1, 2, 3], average=average)

    best = max(score((p * [x, 1, 1, 1]).argmax(axis=1)) for x in np.geomspace(0.05, 3, 30))
    for key, slack in (("bias", 0), ("expected_cal", 0.01)):
        decoder = CLASS_RULES[key].fit(held_out, contest.objective).layer()
        assert score(decided(decoder, p, "classes")) >= best - slack
    frame = pd.DataFrame(p, columns=CLASSES)
    report = fk.select_decoder(CLASSES[y], frame, average=average, ignore_classes="none").report
    assert report.rules["argmax"].fbeta == pytest.approx(score(p.argmax(axis=1)))
    assert report.selected != "argmax"
    assert "The overall F leaves out 'none'." in report.notes


def test_a_row_that_is_worth_no_class_gets_the_likeliest_ignored_one(rng):
    y, p = softmax_outputs(rng, 1000)
    contest, held_out = Request(ignored=Ignored((0, 1))).read(y, p)
    decoder = CLASS_RULES["expected_cal"].fit(held_out, contest.objective).layer()
    assert decided(decoder, np.eye(4)[:2], "classes").tolist() == [0, 1]


def test_the_wrapper_ignores_a_class_by_name(rng):
    y, p = softmax_outputs(rng, 300)
    tuned = fk.wrappers.TunedDecisionClassifierCV(
        LogisticRegression(), ignore_classes=["none"], cv=2
    )
    assert tuned.fit(np.log(p), CLASSES[y]).report_.ignore_classes == (1,)


def mean_iou(truth, said, known):
    return metrics.jaccard_score(truth[known], said[known], average="macro")


def test_mean_iou_is_logged_optimised_and_reported(rng):
    y, p = segmentations(rng, 60, sharpness=0.3)
    p = p * [3, 1, 1] / (p * [3, 1, 1]).sum(axis=-1, keepdims=True)
    y[:, 0] = 255
    options = {"average": "macro", "ignore_label": 255}
    decoder, report = fk.select_decoder(y[:30], p[:30], **options)
    argmax = report.rules["argmax"]
    assert argmax.iou == pytest.approx(mean_iou(y[:30], p[:30].argmax(axis=-1), y[:30] < 255))
    assert argmax.fbeta == pytest.approx(float(fk.ops.fbeta_score(y[:30], p[:30], **options)))
    assert str(report).startswith("Mean IoU (%)")
    assert f"{100 * argmax.iou:.2f}" in str(report)

    y, p = y[30:], p[30:]
    ours = mean_iou(y, decided(decoder, p, "classes"), y < 255)
    assert ours > mean_iou(y, p.argmax(axis=-1), y < 255) + 0.05
    assert ours == pytest.approx(report.rules[report.selected].iou, abs=0.05)
    metric = fk.metrics.FBeta(decoder=decoder, as_iou=True, **options)
    assert float(metric(y, p)) == pytest.approx(ours)


def test_dice_and_iou_both_skip_a_class_that_never_occurs(rng):
    y, p = segmentations(rng, 10, sharpness=0.3)
    _, report = fk.select_decoder(y, np.pad(p, [(0, 0)] * 3 + [(0, 1)]), average="macro", folds=2)
    argmax, said = report.rules["argmax"], p.argmax(axis=-1)
    assert argmax.iou == pytest.approx(mean_iou(y, said, y >= 0))
    assert argmax.fbeta == pytest.approx(metrics.f1_score(y.ravel(), said.ravel(), average="macro"))
    assert list(report.labels) == ["0", "1", "2"]


def test_each_tools_dice_has_its_options(rng):
    """Each is computed as that tool defines it, for a class map with a class that never occurs."""
    y, p = segmentations(rng, 12, sharpness=0.3)
    p = np.pad(p, [(0, 0)] * 3 + [(0, 1)])
    p[:6, 0, :2] = np.eye(4)[1:3]
    true, said = (np.eye(4, dtype=bool)[x] for x in (y, p.argmax(axis=-1)))
    hits, sizes, drawn = (x.sum(axis=(1, 2)) for x in (true & said, true, said))
    with np.errstate(invalid="ignore"):
        dice = 2 * hits / (sizes + drawn)
        iou = hits.sum(axis=0) / (sizes + drawn - hits).sum(axis=0)
    present = np.where(sizes > 0, dice, np.nan)

    def score(rows=np.s_[:], **options):
        return float(fk.ops.fbeta_score(y[rows], p[rows], **options))

    assert score() == pytest.approx(np.nan_to_num(dice, nan=1).mean())
    assert score(average="macro", as_iou=True) == pytest.approx(np.nanmean(iou))
    images = [np.s_[i : i + 1] for i in range(12)]
    monai = np.mean([score(image, ignore_empty=True) for image in images])
    assert monai == pytest.approx(np.nanmean(present, axis=1).mean())
    torchmetrics = np.mean([score(image, ignore_empty="both") for image in images])
    assert torchmetrics == pytest.approx(np.nanmean(dice, axis=1).mean())
    nnunet = np.mean(
        [score(ignore_empty="both", ignore_classes={0, 1, 2, 3} - {c}) for c in (1, 2)]
    )
    assert nnunet == pytest.approx(np.nanmean(dice[:, 1:3], axis=0).mean())
    assert len({round(x, 4) for x in (score(), monai, torchmetrics, nnunet)}) == 4


def test_each_label_keeps_its_own_floor(rng):
    y, p = (pd.DataFrame(x, columns=["spam", "rude"]) for x in scored(rng, (4000, 2)))
    floors = {"rude": 0.5, "spam": 0.85}
    decoder, report = fk.select_decoder(y, p, min_precision=floors)
    for name, floor in floors.items():
        alone = fk.select_decoder(y[name], p[name], min_precision=floor).report
        assert report.floor.cuts[name] == alone.floor.cuts[name]
    assert (report.average, report.floor.minima) == ("macro", floors)
    listed, _ = fk.select_decoder(y, p, average="macro", min_precision=np.array([0.85, 0.5]))
    np.testing.assert_array_equal(decided(listed, p), decided(decoder, p))
    assert re.search(r"spam .* 85\.00 ", str(report))


@pytest.mark.parametrize("average", ["samples", "micro", "macro"])
def test_no_rule_gives_a_row_more_labels_than_it_may(average, rng):
    y, p = scored(rng, (300, 6))
    contest, held_out = Request(average=average, max_labels=2).read(y, p)
    for rule in contest.task.suitable_rules(held_out, contest.objective).values():
        fitted = rule.fit(held_out, contest.objective)
        labels = decided(fitted.layer(), p)
        assert labels.sum(axis=1).max() == 2
        np.testing.assert_array_equal(fitted.counts(held_out).predicted_size.toarray(), labels)
    assert fk.select_decoder(y, p, average=average, max_labels=2).report.thresholds is None


def test_under_a_limit_lfp_finds_the_best_small_set(rng):
    y, p = scored(rng, (20, 5))
    contest, held_out = Request(max_labels=2).read(y, p)
    rule = contest.task.suitable_rules(held_out, contest.objective)["lfp"]
    sets = np.array([*itertools.product([0, 1], repeat=5)])
    small = sets[sets.sum(axis=1) <= 2]
    chances = np.where(sets, p[:, None], 1 - p[:, None]).prod(axis=-1)
    scores = np.array([oracles.f_measure(sets, np.broadcast_to(x, sets.shape), 1) for x in small])
    labels = decided(rule.fit(held_out, contest.objective).layer(), p)
    np.testing.assert_array_equal(labels, small[(chances @ scores.T).argmax(axis=1)])


def test_a_limit_keeps_the_labels_furthest_above_their_thresholds():
    decoder = fk.layers.ThresholdDecoder([0.7, 0.25, 0.25, 0.25], max_labels=2)
    p = np.array([[0.8, 0.5, 0.5, 0.5], [0.8, 0.1, 0.1, 0.1]])
    assert decided(decoder, p).tolist() == [[0, 1, 1, 0], [1, 0, 0, 0]]


@pytest.mark.parametrize("average", ["samples", "micro", "macro"])
def test_the_printed_thresholds_give_the_decoders_labels(average, rng):
    y, p = scored(rng, (500, 3))
    p, new = p ** [0.3, 1, 3], rng.random((100_000, 3), "float32")
    decoder, report = fk.select_decoder(y, p, average=average, rules="thresholds")
    assert type(decoder) is fk.layers.ThresholdDecoder
    printed = re.findall(r"^  \d .* (0\.\d+)$|the threshold (0\.\d+)\.$", str(report), re.M)
    for cuts in ([*report.thresholds.values()], [float("".join(x)) for x in printed]):
        np.testing.assert_array_equal(decided(decoder, new), new > np.float32(cuts))


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("labels", {"min_precision": [0.5, 0.6]}, "2 floors for 3 labels"),
        ("labels", {"min_precision": {"0": 0.5, "1": 0.6}}, "lacks labels .* '2'"),
        ("labels", {"min_recall": [0.5, 0.6, 60]}, "below 1"),
        ("labels", {"min_recall": [0.5] * 3, "average": "micro"}, "must be 'macro'"),
        ("labels", {"min_recall": 0.5, "average": "micro", "max_labels": 2}, "one of the two"),
        ("labels", {"rules": "thresholds", "max_labels": 2}, "cannot limit"),
        ("labels", {"max_labels": 0}, "at least 1"),
        ("labels", {"ignore_classes": [0], "task": "labels"}, "leave out its column"),
        ("labels", {"ignore_classes": [0]}, "one-hot"),
        ("classes", {"rules": "thresholds"}, "exactly one class"),
        ("classes", {"ignore_classes": ["none"]}, "must name some"),
        ("classes", {"ignore_classes": range(4)}, "but not all"),
        ("masks", {"ignore_empty": "both"}, "only for measuring"),
        ("masks", {"max_labels": 2}, "for a row's labels"),
    ],
)
def test_what_cannot_be_combined_is_refused(kind, options, message, rng):
    data = {
        "labels": scored(rng, (100, 3)),
        "classes": softmax_outputs(rng, 100),
        "masks": segmentations(rng, 6),
    }
    with pytest.raises(ValueError, match=message):
        fk.select_decoder(*data[kind], **options)
