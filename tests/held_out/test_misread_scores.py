"""Held-out scores that are not what they would be read as."""

import numpy as np
import pytest
from scipy import special

import fmeasure_keras as fk
from fmeasure_keras.contest._request import Request

from support import segmentations, softmax_outputs


def labelled(rng, n=600, m=5):
    p = special.expit(rng.normal(-1.5, 2.5, (n, m)))
    return rng.random(p.shape) < p, p


@pytest.mark.parametrize("fit", [fk.select_decoder, fk.thresholds.fit_global])
def test_the_other_classs_scores_are_refused(fit, rng):
    y, p = labelled(rng)
    one_inverted = np.where(np.arange(5) == 3, 1 - p, p)
    with pytest.raises(ValueError, match=r"Where '3' is true.*other class's scores"):
        fit(y, one_inverted)
    for scores in (1 - p[:, 0], np.c_[p[:, 0], 1 - p[:, 0]]):
        with pytest.raises(ValueError, match="other class's scores"):
            fit(y[:, 0], scores)
    with pytest.raises(ValueError, match="negated logits"):
        fit(y, -special.logit(p), from_logits=True)


@pytest.mark.parametrize("size", [3, 12, 400])
def test_classes_in_another_order_are_refused(size, rng):
    y = rng.integers(size, size=25 * size + 300)
    p = special.softmax(rng.normal(size=(len(y), size)) + 3 * np.eye(size)[y], axis=1)
    order = [0, 2, 1] if size == 3 else sorted(range(size), key=str)
    with pytest.raises(ValueError, match="another order"):
        fk.select_decoder(y, p[:, order])


def test_two_swapped_labels_are_named_and_can_be_trusted(rng):
    y, p = labelled(rng)
    swapped = p[:, [0, 3, 2, 1, 4]]
    with pytest.raises(ValueError, match=r"those for '3' fit '1'.*trust_scores"):
        fk.select_decoder(y, swapped, average="macro")
    assert fk.select_decoder(y, swapped, average="macro", trust_scores=True).report.rows == 600


def test_unknown_entries_are_no_evidence(rng):
    y, p = labelled(rng, n=3000, m=1)
    assert fk.select_decoder(np.where(p > 0.3, -1, y), p, ignore_label=-1).report.labels["0"].recall


def test_two_softmaxes_side_by_side_are_refused_and_sigmoids_are_not(rng):
    y, p = softmax_outputs(rng, 200)
    with pytest.raises(ValueError, match="sum to 2"):
        fk.select_decoder(y, np.hstack([p, p]))
    assert fk.select_decoder(y, np.sqrt(p)).report.task == "classes"


@pytest.mark.parametrize("from_logits", [False, True])
def test_a_missing_score_is_called_that(from_logits, rng):
    y, p = labelled(rng, m=1)
    p[7] = np.nan
    for scores in (p, np.c_[1 - p, p]):
        with pytest.raises(ValueError, match=r"missing value, NaN.*\[7") as given:
            fk.select_decoder(y, scores, from_logits=from_logits)
        assert "from_logits" not in str(given.value)


@pytest.mark.parametrize("average", ["binary", "samples", "micro", "macro", "classes", "masks"])
def test_other_rows_scores_give_no_gain(average, rng, op_by_op):
    y, p = labelled(rng, m=1 if average == "binary" else 4)
    p = p**2
    options = {"average": average}
    if average == "classes":
        (y, p), options = softmax_outputs(rng, 600), {"average": "micro"}
    if average == "masks":
        y, p = segmentations(rng, 120, shape=(8, 12))
        y, p, options = (y == 1) & (np.arange(120) < 30)[:, None, None], p[..., 1:2] ** 0.3, {}
    report = fk.select_decoder(y, rng.permutation(p), **options).report
    assert report.rules[report.selected].gain_interval[0] > 0
    assert not report.has_gain
    assert "is clear" not in str(report)
    assert "not clearly better than ignoring the scores" in " ".join(str(report).split())
    if average not in ("classes", "masks"):
        assert fk.select_decoder(y, p, **options).report.has_gain


def test_no_real_models_scores_are_refused(real_data):
    paths = sorted(real_data.rglob("*.npz"))
    assert paths
    for path in paths:
        data = np.load(path)
        for part in ("held", "test"):
            y = data[f"y_{part}"]
            models = data[f"models_{part}"] if f"models_{part}" in data else [data[f"p_{part}"]]
            request = Request(
                checks_scores=True, ignore_label=11 if "camvid" in str(path) else None
            )
            for p in models:
                assert len(request.read(y, p)[1]) == len(y), path
