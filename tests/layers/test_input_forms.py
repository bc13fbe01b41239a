"""Every form that a fit accepts means the same to the decoder that it gives."""

import keras
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn import metrics
from sklearn.metrics import f1_score

import fmeasure_keras as fk

from support import assert_close, to_numpy

pytestmark = pytest.mark.colab


@pytest.fixture
def rows(rng):
    p = rng.random((300, 3)).astype("float32") ** 2
    return (rng.random(p.shape) < p).astype("int32"), p


def labels_of(decoder, scores):
    return to_numpy(decoder(scores)["labels"])


@pytest.mark.backend
def test_two_classes_are_matched_by_their_headings(rows, tmp_path):
    y, p = (x[:, 0] for x in rows)
    frame = pd.DataFrame({"no": 1 - p, "yes": p})
    selected = fk.select_decoder(y, frame).decoder
    model = keras.Sequential([keras.Input((2,)), keras.layers.Identity()])
    fk.with_decoder(model, selected).save(tmp_path / "rule.keras")
    loaded = keras.saving.load_model(tmp_path / "rule.keras").decoder
    calibration = fk.thresholds.fit_calibration(y, frame)
    calibrated = fk.layers.CalibratedDecoder(calibration, fk.layers.ThresholdDecoder())
    for decoder in (selected, loaded, calibrated):
        expected = labels_of(decoder, frame.to_numpy())
        assert metrics.f1_score(y, expected) > 0.5
        np.testing.assert_array_equal(labels_of(decoder, frame[["yes", "no"]]), expected)
        logged = fk.metrics.FBeta(decoder=decoder)(y, frame[["yes", "no"]])
        assert_close(logged, metrics.f1_score(y, expected))
    with pytest.raises(ValueError, match="same columns"):
        selected(frame[["yes", "no"]].rename(columns={"no": "maybe"}))


@pytest.mark.parametrize("headings", [("Yes", "No"), (1, 0), (True, False), ("p_yes", "p_no")])
def test_classes_that_are_headed_in_reverse_are_read_by_their_headings(headings, rows):
    y, p = (x[:, 0] for x in rows)
    frame = pd.DataFrame(np.column_stack([p, 1 - p]), columns=list(headings))
    by_hand = fk.metrics.FBeta(decoder=fk.layers.ThresholdDecoder(two_class=True))
    for score in (fk.ops.fbeta_score, fk.metrics.FBeta(), by_hand):
        assert_close(score(y, frame), f1_score(y, p > 0.5))
    # A fitted decoder will get arrays too, which have no headings.
    with pytest.raises(ValueError, match="absent and then present"):
        fk.thresholds.fit_global(y, frame)


@pytest.mark.backend
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float64"])
def test_masked_targets_are_unknown(dtype, rows, rng):
    y, p = rows
    hidden = rng.random(y.shape) < 0.3
    masked = np.ma.array(np.where(hidden, 1 - y, y).astype(dtype), mask=hidden)
    expected = metrics.f1_score(y[~hidden], p[~hidden] > 0.5)
    assert_close(fk.ops.fbeta_score(masked, p > 0.5, average="micro"), expected)
    assert_close(fk.metrics.FBeta(average="micro")(masked, p), expected)
    marked = fk.thresholds.fit_global(np.where(hidden, -1, y), p, ignore_label=-1)
    assert fk.thresholds.fit_global(masked, p).threshold.numpy() == marked.threshold.numpy()


@pytest.mark.backend
def test_a_mask_elsewhere_is_refused(rows):
    y, p = rows

    def masked(x):
        return np.ma.array(x, mask=np.arange(x.size).reshape(x.shape) == 1)

    calls = [
        lambda: fk.select_decoder(y, masked(p)),
        lambda: fk.select_decoder(y, p, sample_weight=masked(p[:, 0])),
        lambda: fk.select_decoder(y, p, groups=masked(np.arange(len(y)))),
        lambda: fk.layers.ThresholdDecoder()(masked(p)),
        lambda: fk.losses.AdaptiveBetaBCE()(masked(y), p),
        lambda: fk.losses.GFMOrdinalLoss()(masked(y), np.full((len(y), 4, 4), 0.25)),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="masked entries"):
            call()
    np.testing.assert_array_equal(labels_of(fk.layers.ThresholdDecoder(), np.ma.array(p)), p > 0.5)


@pytest.mark.backend
def test_masked_features_are_missing():
    x = keras.Input((2,))
    model = keras.Model(x, keras.ops.sigmoid(keras.ops.where(keras.ops.isnan(x), 0.0, x)))
    predictor = fk.with_decoder(model, fk.layers.ThresholdDecoder())
    outputs = predictor.predict_on_batch(np.ma.array([[99, 99]], mask=[[True, False]]))
    assert_close(outputs["marginals"], np.array([[0.5, 1]]))


def test_softmax_logits_go_through_a_softmax(rng):
    logits = rng.normal(3, 2, (300, 4)).astype("float32")
    p = special.softmax(logits, axis=1)
    y = rng.random(p.shape) < p
    cut = fk.layers.ThresholdDecoder(0.3, from_logits="softmax")
    np.testing.assert_array_equal(labels_of(cut.from_config(cut.get_config()), logits), p > 0.3)
    decoder, report = fk.select_decoder(y, logits, from_logits="softmax", average="micro")
    plain, expected = fk.select_decoder(y, p, average="micro")
    assert report.selected == expected.selected
    np.testing.assert_array_equal(labels_of(decoder, logits), labels_of(plain, p))
    with pytest.raises(ValueError, match="softmax over one class"):
        cut(logits[:, :1])


@pytest.mark.parametrize(
    "make",
    [
        lambda: fk.layers.LFPDecoder(from_logits="false"),
        lambda: fk.callbacks.RefitDecoder(None, from_logits="no"),
        lambda: fk.losses.AdaptiveBetaBCE(from_logits="softmax"),
        lambda: fk.metrics.BatchStatistics(from_logits="softmax"),
    ],
)
def test_no_other_text_passes_for_true(make):
    with pytest.raises(ValueError, match="`from_logits` must be one of"):
        make()


@pytest.mark.backend
@pytest.mark.parametrize("form", [np.ndarray.tolist, sparse.csr_array, sparse.csr_matrix])
def test_a_decoder_takes_what_it_was_fitted_on(form, rows):
    y, p = rows
    cut = fk.thresholds.fit_global(y, form(p))
    np.testing.assert_array_equal(labels_of(cut, form(p)), p > cut.threshold.numpy())
    calibration = fk.thresholds.fit_calibration(y, form(p))
    assert_close(calibration(form(p)), calibration(p))
    assert_close(fk.layers.LFPDecoder()(form(p)), fk.layers.LFPDecoder()(p))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_torch_tensors_are_read_on_any_backend(dtype, rows):
    torch = pytest.importorskip("torch")
    y, p = rows
    scores = torch.tensor(p, dtype=getattr(torch, dtype), requires_grad=True)
    plain = scores.detach().float().numpy()
    cut = fk.thresholds.fit_global(torch.tensor(y), scores)
    assert cut.threshold.numpy() == fk.thresholds.fit_global(y, plain).threshold.numpy()
    np.testing.assert_array_equal(labels_of(cut, scores), plain > cut.threshold.numpy())
    assert_close(fk.metrics.FBeta()(y, scores), fk.metrics.FBeta()(y, plain))


def test_a_refitted_report_names_its_labels(rows):
    y, p = rows
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3, "sigmoid")])
    model.compile("adam", "binary_crossentropy")
    refit = fk.callbacks.RefitDecoder((p, y), average="micro", label_names=["c", "a", "b"])
    model.fit(p, y, callbacks=[refit], verbose=0)
    supports = {name: score.support for name, score in refit.report.labels.items()}
    assert supports == dict(zip("cab", y.sum(axis=0), strict=True))
