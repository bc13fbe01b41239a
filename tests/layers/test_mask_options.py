"""`min_peak` and `exclusive`, Dice under any decoder, and masks that would be misread."""

import itertools

import keras
import numpy as np
import pytest
from scipy import ndimage

import fmeasure_keras as fk

from oracles import dice_of_masks
from support import assert_close, segmentations, to_numpy


@pytest.mark.backend
def test_a_peak_empties_just_the_masks_that_a_cut_would(rng):
    _, p = segmentations(rng, 40)
    plain, safe = (to_numpy(fk.layers.MaskDecoder(min_peak=x)(p)) for x in (0, 0.5))
    peaks = p.max(axis=(1, 2))
    assert (plain["labels"].any(axis=(1, 2)) & (peaks <= 0.5)).any()
    np.testing.assert_array_equal(safe["labels"], plain["labels"] * (peaks > 0.5)[:, None, None])
    np.testing.assert_array_equal(safe["labels"].any(axis=(1, 2)), peaks > 0.5)
    assert_close(safe["expected_f"], np.where(peaks > 0.5, plain["expected_f"], 1 - peaks))
    assert not to_numpy(
        fk.layers.MaskDecoder(min_peak=0.5)(np.full((1, 9, 1), 0.5))["labels"]
    ).any()


@pytest.mark.parametrize("min_peak", [0.5, 1])
def test_long_masks_that_are_not_searched_leave_the_others_as_they_are(min_peak, rng, op_by_op):
    p = rng.random((1, 2000, 5), "float32") ** 4 * np.float32([0, 0.01, 0.5, 0.6, 1])
    p[0, :900, -1] = 1
    plain, safe = (to_numpy(fk.layers.MaskDecoder(min_peak=x)(p)) for x in (0, min_peak))
    peaks = p.max(axis=1)
    assert plain["labels"].any(axis=1).tolist() == [[False, True, True, True, True]]
    np.testing.assert_array_equal(safe["labels"], plain["labels"] * (peaks > min_peak))
    assert_close(safe["expected_f"], np.where(peaks > min_peak, plain["expected_f"], 1 - peaks))


@pytest.mark.parametrize("options", [{"min_peak": 2}, {"min_peak": [0.5]}, {"exclusive": "yes"}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fk.layers.MaskDecoder(**options)


@pytest.mark.backend
def test_exclusive_masks_share_out_every_pixel(rng):
    y, p = segmentations(rng, 60)
    # No class of this image passes the peak.
    p[0] = [0.3, 0.4, 0.3]
    outputs = to_numpy(fk.layers.MaskDecoder(min_peak=0.5, exclusive=True)(p))
    np.testing.assert_array_equal(outputs["labels"], np.eye(3)[outputs["classes"]])
    assert (outputs["classes"][0] == 1).all()
    assert (outputs["labels"].any(axis=(1, 2)) <= (p.max(axis=(1, 2)) > 0.5))[1:].all()
    ours, plain = (
        dice_of_masks(np.eye(3)[y], np.eye(3)[x]) for x in (outputs["classes"], p.argmax(-1))
    )
    assert ours.mean() > plain.mean() + 0.02
    of_logits = fk.layers.MaskDecoder(min_peak=0.5, exclusive=True, from_logits=True)(np.log(p) + 1)
    assert np.mean(to_numpy(of_logits["classes"]) == outputs["classes"]) > 0.999
    with pytest.raises(ValueError, match="two or more"):
        fk.layers.MaskDecoder(exclusive=True)(p[..., :1])


def test_classes_that_tie_under_the_peak_share_a_long_mask_by_their_own_masks(rng, op_by_op):
    # These sums are exact, so the two classes have just the same total probability.
    first = rng.integers(32, size=1024) ** 2 / 2048
    p = np.stack([first, (rng.permutation(first) + rng.permutation(first)) / 2], axis=-1)[None]
    plain, safe = (
        to_numpy(fk.layers.MaskDecoder(min_peak=x, exclusive=True)(p))["classes"] for x in (0, 0.5)
    )
    assert 0 < plain.mean() < 1
    np.testing.assert_array_equal(safe, plain)


@pytest.mark.parametrize("beta", [0.5, 2])
def test_no_other_lines_expect_much_more_than_exclusive_masks(beta, rng):
    p = rng.dirichlet([4, 1, 0.4], 4000)
    truths = np.eye(3)[(np.log(p) + rng.gumbel(size=(50, *p.shape))).argmax(axis=-1)]

    def expected(classes):
        return dice_of_masks(truths, np.broadcast_to(np.eye(3)[classes], truths.shape), beta).mean()

    ours = expected(to_numpy(fk.layers.MaskDecoder(beta, exclusive=True)(p[None])["classes"])[0])
    grid = itertools.product(np.geomspace(1, 12, 7), repeat=2)
    assert ours > max(expected((p * [1, *scales]).argmax(axis=1)) for scales in grid) - 2e-3


@pytest.mark.backend
@pytest.mark.parametrize(
    ("options", "decide"),
    [
        ({}, lambda p: np.eye(3)[p.argmax(axis=-1)]),
        ({"decoder": fk.layers.ClassDecoder}, lambda p: np.eye(3)[p.argmax(axis=-1)]),
        ({"task": "masks"}, lambda p: p > 0.5),
        (
            {"decoder": lambda: fk.layers.ThresholdDecoder([0.7, 0.2, 0.3])},
            lambda p: p > [0.7, 0.2, 0.3],
        ),
    ],
)
def test_dice_under_any_decoder(options, decide, rng):
    y, p = segmentations(rng, 9)
    options = {key: x() if callable(x) else x for key, x in options.items()}
    each = dice_of_masks(np.eye(3)[y], decide(p))
    is_present = np.eye(3)[y].any(axis=(1, 2))
    for ignored, expected in [
        ({}, each.mean()),
        ({"ignore_classes": [0]}, each[:, 1:].mean()),
        ({"ignore_empty": True}, each[is_present].mean()),
    ]:
        assert_close(fk.metrics.FBeta(**options, **ignored)(y, p), expected)
        assert_close(fk.ops.fbeta_score(y, decide(p), **ignored), expected)
    pooled = dice_of_masks(np.eye(3)[y][None], decide(p)[None])[0]
    assert_close(
        fk.metrics.FBeta(average="macro", ignore_classes=0, **options)(y, p), pooled[1:].mean()
    )


def test_masks_of_0_and_1_are_cut_at_half_and_logits_are_read(rng):
    y, p = segmentations(rng, 9)
    truth, logits = np.eye(3)[y], np.log(p / (1 - p))
    expected = dice_of_masks(truth, p > 0.5).mean()
    assert_close(fk.metrics.FBeta(task="masks")(truth, p), expected)
    assert_close(fk.metrics.FBeta(task="masks", from_logits=True)(truth, logits), expected)
    assert_close(fk.metrics.FBeta(from_logits=True)(y, np.log(p)), fk.metrics.FBeta()(y, p))
    assert_close(fk.ops.fbeta_score(y, np.log(p)), fk.metrics.FBeta()(y, p))


@pytest.mark.backend
def test_fit_logs_dice_with_a_weight_for_each_pixel(rng):
    y, p = segmentations(rng, 12)
    weights = rng.random(y.shape).astype("float32")
    options = {"ignore_classes": [0], "ignore_empty": True}
    model = keras.Sequential([keras.Input(p.shape[1:]), keras.layers.Identity()])
    model.compile(
        loss="sparse_categorical_crossentropy", weighted_metrics=[fk.metrics.FBeta(**options)]
    )
    truth = np.eye(3)[y]
    each = dice_of_masks(truth, np.eye(3)[p.argmax(axis=-1)], known=weights[..., None])
    expected = each[:, 1:][truth.any(axis=(1, 2))[:, 1:]].mean()
    model.save("model.keras")
    for copy in (model, keras.saving.load_model("model.keras")):
        assert_close(
            copy.evaluate(p, y, sample_weight=weights, batch_size=5, verbose=0)[1], expected
        )
    with pytest.raises(ValueError, match=r"shape=\(12, 16\), y_pred.shape=\(12, 16, 20, 3\)"):
        fk.metrics.FBeta()(y, p, weights[..., 0])
    with pytest.raises(ValueError, match="not negative"):
        fk.metrics.FBeta()(y, p, -weights)


def smooth(rng, shape, sigma):
    x = ndimage.gaussian_filter(rng.random(shape), sigma)
    return ((x - x.min()) / np.ptp(x)).astype("float32")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda rng: rng.random((2, 1, 24, 24)), "channels_first"),
        (lambda rng: rng.random((2, 3, 24, 40)), "channels_first"),
        (lambda rng: np.moveaxis(rng.dirichlet(np.ones(19), (2, 20, 30)), -1, 1), "channels_first"),
        (lambda rng: smooth(rng, (40, 40, 1), (3, 3, 0)), "one image"),
        (lambda rng: smooth(rng, (36, 50, 2), (3, 3, 0)), "one image"),
        (lambda rng: smooth(rng, (2, 36, 50), (0, 3, 3)), "last axis for the class"),
    ],
)
def test_misshapen_masks_are_refused(make, message, rng, op_by_op):
    p = make(rng)
    for call in (
        fk.layers.MaskDecoder(),
        lambda p: fk.metrics.FBeta(task="masks")(p > 0.5, p),
        lambda p: fk.metrics.FBeta(decoder=fk.layers.MaskDecoder())(p > 0.5, p),
    ):
        with pytest.raises(ValueError, match=message):
            call(p)
    assert fk.layers.MaskDecoder()(p[..., None, :])["labels"].shape == p[..., None, :].shape


def test_a_channels_first_model_and_false_logits_are_refused(rng):
    model = keras.Sequential([keras.Input((2, 24, 24)), keras.layers.Activation("sigmoid")])
    with pytest.raises(ValueError, match="channels_first"):
        fk.with_decoder(model, fk.layers.MaskDecoder())
    y, p = segmentations(rng, 2)
    with pytest.raises(ValueError, match=r"every score lies in \[0, 1\]"):
        fk.metrics.FBeta(from_logits=True)(y, p)


@pytest.mark.parametrize(
    "shape", [(2, 16, 16, 21), (2, 4, 40, 40, 3), (1, 5, 20, 20), (64, 50, 9), (32, 32, 5)]
)
def test_ordinary_shapes_pass_in_silence(shape, rng, op_by_op):
    p = rng.dirichlet(np.ones(shape[-1]), shape[:-1])
    assert tuple(fk.layers.MaskDecoder(min_peak=0.5)(p)["labels"].shape) == shape


def test_outputs_without_classes_to_choose_from_are_refused(rng):
    y, p = segmentations(rng, 4)
    for maps in (y, y > 0):
        with pytest.raises(ValueError, match=r"np.eye\(classes\)"):
            fk.ops.fbeta_score(maps, maps, task="class_map")
    with pytest.raises(ValueError, match="two or more"):
        fk.metrics.FBeta(task="class_map")(y > 0, p[..., :1])
    with pytest.raises(ValueError, match=r"For tokens.*y_pred.shape=\(4, 16, 3\)"):
        fk.metrics.FBeta()(y[:, :, 0], p[:, :, 0])
