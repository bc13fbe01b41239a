"""Selecting a rule for masks and for class maps, from each image's summaries."""

import re
import tracemalloc

import keras
import numpy as np
import pytest

import fmeasure_keras as fk
from fmeasure_keras.contest._request import Request
from fmeasure_keras.contest._resampling import record_of
from fmeasure_keras.held_out._masks import EDGES, bins_of
from fmeasure_keras.rules import _mask_rules

from oracles import dice_of_masks
from support import ON_TORCH, assert_close, segmentations, serve_without_the_package, to_numpy

each_task = pytest.mark.parametrize("task", ["masks", "class_map"])


def dice(y, labels, beta=1.0):
    truth = y[..., None] == np.arange(labels.shape[-1])
    return dice_of_masks(
        truth,
        to_numpy(labels) if keras.ops.is_tensor(labels) else labels,
        beta,
        y[..., None] != 255,
    )


def plain_labels(task, p):
    return p > 0.5 if task == "masks" else np.eye(p.shape[-1])[p.argmax(axis=-1)]


def scores_of(report):
    return {key: rule.fbeta for key, rule in report.rules.items()}


def test_bins_lie_between_their_edges(rng):
    p = np.concatenate(
        [rng.random(5000) ** 9, 1 - rng.random(5000) ** 4, [0, -1e-7, 0.5, 1, 1 + 1e-6]]
    )
    p = np.concatenate([p, EDGES, np.nextafter(EDGES, 1)], dtype="float32")
    np.testing.assert_array_equal(bins_of(p), np.searchsorted(EDGES, p))
    assert 0.5 in EDGES


@each_task
@pytest.mark.parametrize(
    ("shape", "count"), [((16, 20), 60), ((120, 150), 24)], ids=["whole", "sampled"]
)
def test_summaries_score_each_rule_as_its_decoder_does(task, shape, count, rng):
    y, p = segmentations(rng, count, shape)
    y[:, :2] = 255
    contest, held_out = Request(task=task, beta=1.5, ignore_label=255).read(y, p)
    for key, rule in contest.task.rules.items():
        fitted = rule.fit(held_out, contest.objective)
        record = record_of(contest.task, held_out, fitted.counts(held_out), contest.objective)
        is_exact = key in ("half", "global", "argmax") or (key, task) == ("per_class", "masks")
        real = dice(y, fitted.layer()(p)["labels"], 1.5).mean()
        assert record.score == pytest.approx(real, abs=1e-6 if is_exact else 6e-3), key


@pytest.mark.parametrize("average", ["samples", "micro", "macro"])
def test_the_tuned_cut_is_the_best_edge(average, rng):
    y, p = segmentations(rng, 12)
    weights = rng.random(12)
    contest, held_out = Request(task="masks", average=average).read(y, p, weights)
    truth = np.eye(3)[y]

    def score(cut):
        if average == "samples":
            return np.average(dice_of_masks(truth, p > cut).mean(axis=1), weights=weights)
        pooled = (
            x.reshape(1, -1, 3 if average == "macro" else 1)
            for x in (truth, p > cut, truth * 0 + weights[:, None, None, None])
        )
        true, predicted, stakes = pooled
        return dice_of_masks(true, predicted, known=stakes).mean()

    cut = _mask_rules._one_cut(held_out, contest.objective).threshold
    assert score(cut) == pytest.approx(max(map(score, EDGES)))
    report = fk.select_decoder(y, p, task="masks", average=average, sample_weight=weights).report
    assert report.rules["half"].fbeta == pytest.approx(score(0.5))
    assert ("lfp" in report.rules) == (average == "samples")


@each_task
def test_calibration_mends_a_model_that_is_too_sure(task, rng):
    y, p = segmentations(rng, 240, sharpness=4)
    decoder, report = fk.select_decoder(y[:120], p[:120], task=task)
    assert (report.selected, report.has_gain) == ("lfp_present_cal", True)
    labels = to_numpy(decoder(p[120:])["labels"])
    assert dice(y[120:], labels).mean() > dice(y[120:], plain_labels(task, p[120:])).mean() + 0.05
    assert task == "masks" or (labels.sum(axis=-1) == 1).all()


@each_task
def test_the_report_has_each_class(task, rng, monkeypatch):
    rules = _mask_rules.MASK_RULES if task == "masks" else _mask_rules.CLASS_MAP_RULES
    for key in rules:
        monkeypatch.setitem(rules, key, next(iter(rules.values())))
    y, p = segmentations(rng, 50)
    report = fk.select_decoder(y, p, task=task).report
    labels = plain_labels(task, p)
    is_present, is_drawn = np.eye(3)[y].any(axis=(1, 2)), labels.any(axis=(1, 2))
    unions = np.logical_or(np.eye(3)[y], labels).sum(axis=(1, 2))
    ious = np.where(unions, (np.eye(3)[y] * labels).sum(axis=(1, 2)) / np.maximum(unions, 1), 1)
    for k in (1, 2):
        expected = {
            "support": is_present[:, k].sum(),
            "fbeta": dice(y, labels)[:, k].mean(),
            "iou": ious[:, k].mean(),
            "drawn_if_absent": is_drawn[~is_present[:, k], k].mean(),
            "missed_if_present": 1 - is_drawn[is_present[:, k], k].mean(),
        }
        assert {key: getattr(report.labels[str(k)], key) for key in expected} == pytest.approx(
            expected
        )
    assert report.labels["0"].drawn_if_absent is None
    assert str(report).startswith("Mean Dice (%), cross-validated on 50 images")
    assert "drawn if absent" in str(report)


@each_task
def test_ignored_masks_count_nowhere(task, rng):
    y, p = segmentations(rng, 40)
    report = fk.select_decoder(y, p, task=task, ignore_classes=[0], ignore_empty=True).report
    is_present = np.eye(3)[y].any(axis=(1, 2))[:, 1:]
    expected = dice(y, plain_labels(task, p))[:, 1:][is_present].mean()
    assert next(iter(report.rules.values())).fbeta == pytest.approx(expected)
    assert (list(report.labels), report.rows) == (["1", "2"], is_present.any(axis=1).sum())
    assert report.rules["lfp_present"].fbeta >= report.rules["lfp"].fbeta - 0.01


def test_every_form_of_input_gives_the_same_report(rng):
    y, p = segmentations(rng, 30)
    np.save("p.npy", p)
    expected = fk.select_decoder(y, p).report
    assert expected.task == "class_map"
    ends = [7, 8, 20]
    for truth, scores, options in [
        (y[..., None].astype("float32"), np.load("p.npy", mmap_mode="r"), {}),
        (np.split(y, ends), np.split(p, ends), {"sample_weight": np.split(np.ones(30), ends)}),
        (iter(np.split(y, ends)), map(keras.ops.convert_to_tensor, np.split(p, ends)), {}),
        (np.eye(3, dtype=bool)[y], p, {}),
        (y.reshape(30, -1), p.reshape(30, -1, 3), {"task": "class_map"}),
    ]:
        assert scores_of(fk.select_decoder(truth, scores, **options).report) == scores_of(expected)
    decoder, report = fk.select_decoder(y, np.log(p) + 1, from_logits=True)
    assert scores_of(report) == pytest.approx(scores_of(expected), abs=1e-3)
    assert_close(decoder(np.log(p))["classes"], fk.select_decoder(y, p).decoder(p)["classes"])
    assert fk.select_decoder(np.eye(3)[y], 0.9 * p).report.task == "masks"
    assert fk.select_decoder(y == 1, p[..., 1:2]).report.task == "masks"


@each_task
def test_batches_may_differ_in_size(task, rng):
    batches = [segmentations(rng, 6, shape) for shape in [(16, 20), (90, 70), (9, 12)]]
    report = fk.select_decoder(*zip(*batches, strict=True), task=task).report
    expected = np.mean([dice(y, plain_labels(task, p)) for y, p in batches])
    assert next(iter(report.rules.values())).fbeta == pytest.approx(expected)


def test_only_summaries_are_kept(rng):
    y, p = segmentations(rng, 1, (256, 300))
    tracemalloc.start()
    Request().read((y.copy() for _ in range(100)), (p.copy() for _ in range(100)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100 * p.nbytes / 4


def spoiled(x, value):
    x = x.astype("float32")
    x[5, 1, 2] = value
    return x


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y, p: {"y_prob": spoiled(p, np.nan)}, r"In image 5.*y_prob\[1, 2, 0\]=nan"),
        (lambda y, p: {"y_prob": spoiled(p, 3)}, "from_logits"),
        (lambda y, p: {"y_true": spoiled(y, 255)}, r"In image 5.*ignore_label.*\[1, 2\]=255"),
        (lambda y, p: {"y_true": 255 * np.eye(3)[y]}, "only 0 and 1"),
        (lambda y, p: {"y_true": np.ones_like(p) * [1, 1, 0], "task": "class_map"}, "one-hot"),
        (lambda y, p: {"y_true": y[:, 1:]}, r"y_true.shape=\(8, 15, 20\).*\(8, 16, 20, 3\)"),
        (lambda y, p: {"y_true": [y], "y_prob": [p, p]}, "as many batches"),
        (lambda y, p: {"y_true": [y, y], "y_prob": [p, p[..., :2]]}, "earlier batch"),
        (lambda y, p: {"y_true": list(y), "y_prob": list(p)}, r"image\[None\]"),
        (lambda y, p: {"y_prob": [p]}, "same batches"),
        (lambda y, p: {"y_true": [y[:3], y[3:]]}, "same batches"),
        (lambda y, p: {"sample_weight": np.ones(9)}, "9 weights for 8 images"),
        (lambda y, p: {"y_true": iter([]), "y_prob": iter([])}, "no batches"),
        (lambda y, p: {"y_true": y[:3], "y_prob": p[:3]}, "5 or more images"),
        (lambda y, p: {"y_true": 0 * p}, "not empty"),
        (lambda y, p: {"sample_weight": np.ones_like(y)}, r"each image.*shape=\(8, 16, 20\)"),
        (lambda y, p: {"ignore_classes": [3]}, "of the classes '0', '1', '2'"),
        (lambda y, p: {"y_true": y > 0, "y_prob": p[..., :1], "task": "class_map"}, "two or more"),
    ],
)
def test_misuse_is_explained(change, message, rng):
    y, p = segmentations(rng, 8)
    with pytest.raises(ValueError, match=message):
        fk.select_decoder(**{"y_true": y, "y_prob": p} | change(y, p))


def test_likely_misreadings_are_refused(rng):
    y, p = segmentations(rng, 16)
    with pytest.raises(ValueError, match="channels_first"):
        fk.select_decoder(np.moveaxis(np.eye(3)[y], -1, 1), np.moveaxis(p, -1, 1))
    with pytest.raises(ValueError, match=r"every score lies in \[0, 1\]"):
        fk.select_decoder(y, p, from_logits=True)
    with pytest.raises(ValueError, match="softmax"):
        fk.select_decoder(y, np.log(p), from_logits=True, task="masks")
    with pytest.raises(ValueError, match="seems to be one image"):
        fk.select_decoder(iter(y[y.any(axis=(1, 2))]), iter(p[y.any(axis=(1, 2))]), task="masks")
    with pytest.raises(ValueError, match="other class's scores"):
        fk.select_decoder(y > 0, p[..., :1])
    with pytest.raises(ValueError, match="another order"):
        fk.select_decoder(y, p[..., [0, 2, 1]])
    with pytest.raises(ValueError, match="beyond ±16"):
        fk.select_decoder(y == 1, np.log(p[..., 1:2]) + 30, from_logits=True)


def one_hot_crossentropy(y, p):
    return keras.losses.categorical_crossentropy(keras.ops.one_hot(y, 3), p)


@pytest.mark.parametrize(
    "task",
    [
        pytest.param("masks", marks=pytest.mark.smoke),
        pytest.param("class_map", marks=pytest.mark.backend),
    ],
)
def test_a_segmenter_is_refitted_saved_and_served(task, rng, tmp_path):
    y, p = segmentations(rng, 60)
    x, weights = np.log(p), rng.random(60)
    output = keras.layers.Conv2D(3, 1, activation="softmax")
    model = keras.Sequential([keras.Input((None, None, 3)), output])
    output.set_weights([2 * np.eye(3)[None, None], np.zeros(3)])
    # PyTorch cannot differentiate Keras' own sparse loss over an image.
    model.compile("adam", one_hot_crossentropy if ON_TORCH else "sparse_categorical_crossentropy")
    options = {"task": task, "label_names": ["sky", "car", "sign"], "ignore_classes": [0]}
    refit = fk.callbacks.RefitDecoder((x, y, weights), **options)
    batches = [(x[rows], y[rows], weights[rows]) for rows in np.array_split(range(60), 7)]
    of_batches = fk.callbacks.RefitDecoder(dict(enumerate(batches)).values(), **options)
    model.fit(x, y, callbacks=[refit, of_batches], verbose=0)
    expected = fk.select_decoder(
        y, model.predict(x, verbose=0), task=task, sample_weight=weights, ignore_classes=[0]
    )
    for report in (refit.report, of_batches.report):
        assert scores_of(report) == pytest.approx(scores_of(expected.report), abs=1e-3)
        assert (report.selected, list(report.labels)) == ("lfp_present_cal", ["car", "sign"])

    with pytest.raises(ValueError, match=r"differ in length: \[50, 60\]"):
        model.fit(x, y, callbacks=[fk.callbacks.RefitDecoder((x[:50], y))], verbose=0)
    of_pixels = fk.callbacks.RefitDecoder((x, y, np.ones(y.shape)))
    with pytest.raises(ValueError, match=re.escape(f"sample_weight.shape={y.shape}")):
        model.fit(x, y, callbacks=[of_pixels], verbose=0)

    new = x[:5, :12]
    outputs = refit.predictor.predict(new, verbose=0)
    refit.predictor.save("segmenter.keras")
    assert_close(keras.saving.load_model("segmenter.keras").predict(new, verbose=0), outputs)
    if not ON_TORCH:
        fk.export_saved_model(refit.predictor, "saved")
        served = serve_without_the_package("saved", new, tmp_path)
        np.testing.assert_array_equal(served["labels"], outputs["labels"])


@each_task
def test_a_real_network_gains(task, real_data):
    with np.load(real_data / "masks/camvid/masks.npz") as data:
        decoder, _ = fk.select_decoder(data["y_held"], data["p_held"], task=task, ignore_label=11)
        y, p = np.where(data["y_test"] == 11, 255, data["y_test"]), data["p_test"]
    assert dice(y, decoder(p)["labels"]).mean() > dice(y, plain_labels(task, p)).mean() + 0.06
