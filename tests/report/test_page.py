"""What the page says, against scikit-learn and against asking for what it offers."""

import base64
import dataclasses
import datetime
import io
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn import metrics

import fmeasure_keras as fk
from fmeasure_keras.report._thresholds import thresholds_of
from fmeasure_keras.report._wording import points, threshold_text

from support import page_text, segmentations, to_numpy


def scored(rng, shape):
    p = (rng.random(shape) ** 3).astype("float32")
    return rng.random(shape) < p, p


def saved(report):
    report.save("report.html", overwrite=True)
    return Path("report.html").read_text("utf-8")


another_rule_wins = pytest.mark.xfail(
    reason="the page lists one threshold for each β, though that β may select another rule",
    raises=AssertionError,
    strict=True,
)


@pytest.mark.parametrize("weighted", [False, pytest.param(True, marks=another_rule_wins)])
@pytest.mark.parametrize("num_labels", [1, 3])
def test_each_other_point_is_what_its_options_give(num_labels, weighted, rng):
    y, p = scored(rng, (1500, num_labels))
    weights = rng.integers(1, 4, 1500) if weighted else None
    _, report = fk.select_decoder(y, p, sample_weight=weights)
    rows = re.findall(
        r"[A-E]\. (\S+(?:, \S+)*) ([\d.]+) ([\d.]+) ([\d.]+)", page_text(saved(report))
    )
    assert len(rows) >= 3
    stakes = None if weights is None else np.repeat(weights, num_labels)
    for options, precision, recall, threshold in rows:
        decoder, other = eval(f"fk.select_decoder(y, p, sample_weight=weights, {options})")
        labels = to_numpy(decoder(p)["labels"]).ravel()
        found = metrics.precision_recall_fscore_support(
            y.ravel(), labels, sample_weight=stakes, average="binary"
        )
        listed = [float(precision), float(recall)]
        np.testing.assert_allclose(100 * np.array(found[:2]), listed, atol=0.051)
        assert {*map(threshold_text, (other.thresholds or {}).values())} == {threshold}


def test_a_floor_that_is_out_of_reach_is_shown_as_that(rng):
    p = rng.random(3000)
    _, report = fk.select_decoder(rng.random(3000) < 0.4 + 0.4 * p, p, min_precision=0.6)
    text = page_text(saved(report))
    assert re.findall(r"[A-E]\. min_precision=(\S+)", text) == ["0.7", "0.8"]
    assert "min_precision=0.8 Out of reach" in text


def test_the_curve_and_the_chosen_point_are_scikit_learns(rng):
    y, p = scored(rng, 600)
    _, report = fk.select_decoder(y, p, min_precision=0.7)
    precision, recall, _ = metrics.precision_recall_curve(y, p)
    known = {*zip(precision.round(5), recall.round(5), strict=True)}
    curve = report._page.__self__.trade_off.value.curve
    assert {(round(x.precision, 5), round(x.recall, 5)) for x in curve} <= known
    assert curve[0].recall == 1 > 0.02 > curve[-1].recall

    (threshold,) = report.thresholds.values()
    precision, recall = (
        f(y, p > threshold) for f in (metrics.precision_score, metrics.recall_score)
    )
    text = page_text(saved(report))
    assert f"Its precision is {precision:.1%}, and its recall is {recall:.1%}" in text
    assert f"Recall of {recall:.1%}, under a floor of 70% on precision" in text
    assert f"above the threshold {threshold:.4g}" in text


def test_both_kinds_of_mistake_are_shown_by_their_ids(rng):
    y, p = scored(rng, 2000)
    ids = pd.Index([f"case-{row}" for row in range(2000)])
    _, report = fk.select_decoder(pd.Series(y, ids), p, min_precision=0.9)
    labels = p > report.thresholds["0"]
    text = page_text(saved(report))
    counts, misses, alarms = re.split(" Misses | False alarms (?=Row)", text)
    assert f"missed: {np.sum(y & ~labels)}. False alarms: {np.sum(labels & ~y)}." in counts
    by_score = np.argsort(p)
    assert re.findall(r"case-\d+", misses) == [*ids[by_score[y[by_score]][:6]]]
    assert re.findall(r"case-\d+", alarms) == [*ids[by_score[(labels & ~y)[by_score]][::-1][:6]]]


@pytest.mark.parametrize("form", ["class_map", "masks", "batches", "volumes", "sequences"])
def test_the_worst_images_masks_are_drawn(form, rng):
    classes, p = segmentations(rng, 24)
    p[17] = p[3]
    classes[17] = (classes[3] + 1) % 3
    classes[17, 0, :5] = 255
    y, task = classes, "class_map"
    if form == "masks":
        y, task = np.where(classes[..., None] == 255, 255, classes[..., None] == range(3)), "masks"
    shapes = {"volumes": (24, 1, 16, 20), "sequences": (24, 320)}
    if form in shapes:
        y, p = y.reshape(shapes[form]), p.reshape(*shapes[form], 3)
    given = ([x[:10], x[10:]] if form == "batches" else x for x in (y, p))
    decoder, report = fk.select_decoder(*given, ignore_label=255, task=task)
    predicted = to_numpy(decoder(p[17:18])["labels"]).reshape(16, 20, 3)
    p[:] = 0

    page = saved(report)
    assert re.search(r"Image (\d+)", page)[1] == "17"
    files = re.findall(r"data:image/png;base64,([^\"]+)", page)[:2]
    pictures = [np.array(Image.open(io.BytesIO(base64.b64decode(file)))) for file in files]
    if form == "sequences":
        assert [x.shape for x in pictures] == [(20, 160, 3)] * 2
        return
    is_void = classes[17] == 255
    card = re.search("<article.*?</article>", page, re.S)[0]
    colours = np.zeros((3, 3), int)
    for colour, number in re.findall(r'background: #(\w+)"></span><bdi>(\d)', card):
        colours[int(number)] = [*bytes.fromhex(colour)]
    assert (pictures[0][is_void] == 255).all()
    np.testing.assert_array_equal(pictures[0][~is_void], colours[classes[17][~is_void]])
    has_one = ~is_void & (predicted.sum(axis=-1) == 1)
    np.testing.assert_array_equal(pictures[1][has_one], colours[predicted.argmax(axis=-1)[has_one]])


def test_masks_from_a_generator_say_why_none_is_drawn(rng):
    classes, p = segmentations(rng, 12)
    _, report = fk.select_decoder(iter([classes]), iter([p]))
    assert "read once" in page_text(saved(report))


def test_a_report_is_saved_shown_and_pickled_without_its_rows(rng):
    y, p = scored(rng, (20_000, 2))
    _, report = fk.select_decoder(y, p, average="micro")
    report.save("out/page.html", title="Claims & <co>")
    text = page_text(Path("out/page.html").read_text("utf-8"))
    assert text.startswith("Claims & <co>: Micro F1 of")
    assert str(datetime.date.today().year) in text
    with pytest.raises(FileExistsError, match="overwrite=True"):
        report.save("out/page.html")
    with pytest.raises(ValueError, match="is HTML"):
        report.save("out/page.pdf")
    assert json.loads(json.dumps(dataclasses.asdict(report)))["rows"] == 20_000
    pickled = pickle.dumps(report)
    assert len(pickled) < p.nbytes / 4
    assert pickle.loads(pickled)._repr_html_() == report._repr_html_()


@pytest.mark.parametrize(
    ("difference", "text"),
    [(-0.0004, "-0.04"), (0.00004, "+0.004"), (0.0123, "+1.2"), (-1e-12, "+0.0"), (0, "+0.0")],
)
def test_a_small_difference_keeps_its_sign(difference, text):
    assert points(difference, 1) == text


def test_thresholds_are_on_the_models_own_probabilities(rng):
    slopes = [[1.3, 0.2, 1, 1], [0.7, 2, 1, 1]]
    calibration = fk.layers.Calibration(*slopes, [-1, 0.5, 40, -40])
    decoder = fk.layers.CalibratedDecoder(calibration, fk.layers.ThresholdDecoder(0.3))
    thresholds = np.array([*thresholds_of(decoder, "abcd").values()], "float32")
    near = np.clip([thresholds * (1 + x) for x in (-1e-5, 1e-5)], 0, 1)
    p = np.vstack([rng.random((500, 4)), near, np.zeros(4), np.ones(4)]).astype("float32")
    np.testing.assert_array_equal(to_numpy(decoder(p)["labels"]), p > thresholds)
    calibration.low_slopes = [-1, 1, 1, 1]
    assert thresholds_of(decoder, "abcd") is None
    assert [*map(threshold_text, (0.123456, 0.99997123))] == ["0.1235", "0.99997123"]
