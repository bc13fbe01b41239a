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

from support import page_text, segmentations, softmax_outputs, to_numpy


def scored(rng, shape):
    p = (rng.random(shape) ** 3).astype("float32")
    return rng.random(shape) < p, p


def saved(report, page="report"):
    report.save("report.html", overwrite=True)
    return Path(f"{page}.html").read_text("utf-8")


@pytest.mark.parametrize("num_labels", [1, 3])
def test_each_other_point_is_what_its_options_give(num_labels, rng):
    y, p = scored(rng, (1500, num_labels))
    _, report = fk.select_decoder(y, p)
    rows = re.findall(
        r"[A-E]\. (\S+(?:, \S+)*) ([\d.]+) ([\d.]+) ([\d.]+)", page_text(saved(report))
    )
    assert len(rows) >= 3
    for options, precision, recall, threshold in rows:
        decoder, other = eval(f"fk.select_decoder(y, p, {options})")
        labels = to_numpy(decoder(p)["labels"]).ravel()
        found = metrics.precision_recall_fscore_support(y.ravel(), labels, average="binary")
        listed = [float(precision), float(recall)]
        np.testing.assert_allclose(100 * np.array(found[:2]), listed, atol=0.051)
        assert {*map(threshold_text, (other.thresholds or {}).values())} == {threshold}


@pytest.mark.parametrize("case", ["weights", "limit", "models", "masks"])
def test_no_point_is_listed_that_its_options_would_not_give(case, rng):
    y, p = scored(rng, (300, 3))
    options = {"weights": {"sample_weight": rng.random(300)}, "limit": {"max_labels": 1}}
    if case == "masks":
        y, p = scored(rng, (8, 4, 4, 1))
    p = {"a": p} if case == "models" else p
    page = saved(fk.select_decoder(y, p, average="micro", **options.get(case, {})).report)
    assert 'class="curve"' in page
    assert 'id="points"' not in page


def test_the_headline_says_how_many_labels_a_floor_silences(rng):
    y, p = scored(rng, (2000, 3))
    p[:, 1:] = rng.random((2000, 2))
    with pytest.warns(UserWarning, match="No threshold keeps"):
        _, report = fk.select_decoder(y, p, average="macro", min_precision=0.7)
    assert "<h1>2 of 3 labels predict nothing, since they cannot keep a floor of 70%" in saved(
        report
    )


def test_ties_and_the_chosen_threshold_are_shown(rng):
    y = rng.random(400) < 0.3
    _, report = fk.select_decoder(y, np.where(y, 0.9, 0.1) + rng.normal(0, 0.01, 400))
    assert "tied with global threshold" in " ".join(str(report).split())
    assert "(chosen) Tied with global threshold" in page_text(saved(report))
    _, report = fk.select_decoder(*scored(rng, 1500))
    cell = threshold_text(report.thresholds["0"])
    assert re.search(rf"The chosen method [\d.]+ [\d.]+ {cell} ", page_text(saved(report)))


def test_each_weak_class_has_its_own_worst_rows(rng):
    classes, p = softmax_outputs(rng, 1500)
    _, report = fk.select_decoder(classes, p)
    _, *sections = page_text(saved(report, "mistakes")).split("A weak class: ")
    mean = np.mean([label.fbeta for label in report.labels.values()])
    assert {x[0] for x in sections} == {k for k, x in report.labels.items() if x.fbeta < mean}
    for section in sections:
        rows = [*map(int, re.findall(r"Row (\d+)", section))]
        assert classes[rows].tolist() == [int(section[0])] * 6


def test_each_weak_class_has_its_own_worst_images(rng):
    classes, p = segmentations(rng, 40)
    missed = np.flatnonzero(~(classes == 2).any(axis=(1, 2)))[:8]
    for width, image in enumerate(missed, start=7):
        classes[image, :4, :width] = 2
    p[missed] = np.eye(3)[np.where(classes == 2, 0, classes)[missed]]
    text = page_text(saved(fk.select_decoder(classes, p).report, "mistakes"))
    assert "judged out of fold" in text
    shown = re.findall(r"Image (\d+)", text.split("A weak class: ")[1])
    # All eight score 0, so the largest misses come first.
    assert [*map(int, shown)] == missed[::-1][:6].tolist()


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
    assert "case-" not in saved(report) + report._repr_html_()
    text = page_text(saved(report, "mistakes"))
    assert text.index("This page shows your data") < text.index("case-")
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

    assert "data:image" not in saved(report)
    page = saved(report, "mistakes")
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
    assert "read once" in page_text(saved(report, "mistakes"))


def test_a_report_is_saved_shown_and_pickled_without_its_rows(rng):
    y, p = scored(rng, (20_000, 2))
    _, report = fk.select_decoder(y, p, average="micro")
    report.save("out/page.html", title="Claims & <co>")
    text = page_text(Path("out/page.html").read_text("utf-8"))
    assert text.startswith("Claims & <co>: Micro F1 of")
    assert str(datetime.date.today().year) in text
    with pytest.raises(FileExistsError, match="overwrite=True"):
        report.save("out/page.html")
    Path("out/page.html").unlink()
    with pytest.raises(FileExistsError, match=r"page-mistakes\.html exists"):
        report.save("out/page.html")
    assert not Path("out/page.html").exists()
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
