"""Logits, margins and distances that a float32 sigmoid would tie."""

import keras
import numpy as np
import pytest
from scipy import special
from sklearn.metrics import f1_score, precision_recall_curve

import fmeasure_keras as fk

from support import page_text, softmax_outputs, to_numpy

FAR = {
    "high": lambda z: z + 30,
    "low": lambda z: z - 200,
    "just below the range": lambda z: z - 19,
    "margins": lambda z: 1e4 * (z - 3),
    "far and close together": lambda z: z / 100 + 50,
    "distances": lambda z: 20 * np.exp(z),
    "with stand-ins for infinity": lambda z: np.where(np.arange(len(z)) % 100, z + 30, -1e30),
}


@pytest.fixture
def rows(rng):
    y = rng.random(1000) < 0.15
    return y, rng.normal(size=1000) + 2.5 * y


def labels_of(decoder, scores):
    return to_numpy(decoder(scores)["labels"]).reshape(scores.shape) > 0


def best_f(y, scores):
    precision, recall, _ = precision_recall_curve(y, scores)
    return np.max(2 * precision * recall / (precision + recall + 1e-12))


@pytest.mark.parametrize("kind", FAR)
def test_the_best_cut_is_found_and_reported(kind, rows):
    y, z = rows[0], FAR[kind](rows[1]).astype("float32")
    exact = fk.thresholds.fit_global(y, z, from_logits=True)
    assert f1_score(y, labels_of(exact, z)) == pytest.approx(best_f(y, z))

    decoder, report = fk.select_decoder(y, z, from_logits=True)
    assert f1_score(y, labels_of(decoder, z)) > best_f(y, z) - 0.02
    assert report.rules["half"].fbeta == pytest.approx(f1_score(y, z > 0))
    np.testing.assert_array_equal(labels_of(decoder, z), z > report.logit_thresholds["0"])
    assert report.thresholds is None
    assert "whose logit is above" in " ".join(str(report).split())


def test_the_scale_is_saved_and_shown(rows):
    y, z = rows[0], rows[1][:, None] + 30
    decoder, report = fk.select_decoder(y, z, from_logits=True)
    fk.with_decoder(keras.Sequential([keras.Input((1,)), keras.layers.Identity()]), decoder).save(
        "rule.keras"
    )
    np.testing.assert_array_equal(
        *(labels_of(x, z) for x in (decoder, keras.saving.load_model("rule.keras")))
    )
    assert f"subtracts {decoder.logit_offset:g}" in page_text(report._page("report"))
    with pytest.raises(ValueError, match="need from_logits=True"):
        fk.layers.ThresholdDecoder(logit_offset=30)


def test_a_threshold_stays_the_models_own_probability_where_it_can(rows):
    y, z = rows[0], 20 * (rows[1] - 1.7)
    decoder = fk.thresholds.fit_global(y, z, from_logits=True)
    assert (decoder.logit_offset, decoder.logit_scale) == (0, 1)
    assert f1_score(y, special.expit(z) > decoder.threshold.numpy()) == pytest.approx(best_f(y, z))


def test_a_floor_and_two_classes_logits_give_the_labels_of_near_ones(rows):
    y, z = rows

    def labels(scores):
        decoder, _ = fk.select_decoder(y, scores, from_logits=True, min_precision=0.8)
        return to_numpy(decoder(scores)["labels"])

    for scores in (z + 30, np.c_[-z - 20, z + 20]):
        np.testing.assert_array_equal(labels(scores), labels(z))


@pytest.mark.parametrize("average", ["samples", "macro"])
def test_several_labels_lose_nothing(average, rng, op_by_op):
    z = rng.normal(-1, 2, (800, 4))
    y = rng.random(z.shape) < special.expit(z)

    def score(scores):
        decoder, _ = fk.select_decoder(y, scores, average=average, from_logits=True)
        return f1_score(y, labels_of(decoder, scores), average=average, zero_division=1)

    assert min(score(z + 60), score(z * 1000), score(np.add(z, [0, 0, 0, 30]))) > score(z) - 0.01


def test_a_calibration_keeps_far_logits_apart(rng):
    z = rng.normal(0, 2, (4000, 1))
    y = rng.random(z.shape) < special.expit(z)
    calibration = fk.thresholds.fit_calibration(y, z + 40, from_logits=True)
    decoder = fk.layers.CalibratedDecoder(calibration, fk.layers.ThresholdDecoder())
    assert np.abs(to_numpy(decoder(z + 40)["marginals"]) - special.expit(z)).max() < 0.05


def test_classes_lose_nothing(rng):
    y, p = softmax_outputs(rng, 1500)

    def score(scores):
        decoder, _ = fk.select_decoder(y, scores, from_logits=True)
        return f1_score(y, to_numpy(decoder(scores)["classes"]), average="macro")

    assert score(1000 * np.log(p)) > score(np.log(p)) - 0.01


def test_float64_probabilities_are_refused_only_if_their_ties_cost_something(rows):
    y, z = rows
    with pytest.raises(ValueError, match=r"float32.*from_logits=True"):
        fk.select_decoder(y, special.expit(z + 22))
    with pytest.raises(ValueError, match="float32"):
        fk.thresholds.fit_global(y, special.expit(z + 22).tolist())
    decoder, _ = fk.select_decoder(y, special.expit(30 * (z - 1.7)))
    assert f1_score(y, labels_of(decoder, special.expit(30 * (z - 1.7)))) > best_f(y, z) - 0.02


def test_labels_on_scales_of_their_own_each_get_their_cut(rng):
    y = rng.random((400, 3)) < 0.2
    z = rng.normal(size=y.shape) + 8 * y + np.array([-3, 30, -40])
    np.testing.assert_array_equal(
        labels_of(fk.thresholds.fit_per_label(y, z, from_logits=True), z), y
    )


def test_a_plot_over_probabilities_is_refused_if_it_would_miss_the_best_cut(rows):
    with pytest.raises(ValueError, match="cannot be written as a probability"):
        fk.plots.threshold_curve(rows[0], rows[1] + 30, from_logits=True)
