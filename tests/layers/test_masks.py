"""`MaskDecoder`, `ops.lfp` along axes, and `FBeta` as Dice."""

import math
from contextlib import nullcontext
from functools import partial
from importlib import import_module

import keras
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import special
from sklearn.metrics import fbeta_score

import fmeasure_keras as fk
from fmeasure_keras.ops.decoding import _cuts

import oracles
from support import (
    GRADIENT,
    ON_TENSORFLOW,
    ON_TORCH,
    XLA_CHOICES,
    assert_close,
    compiled,
    encode,
    needs_graphs,
    serve_without_the_package,
    to_numpy,
)

REGRET = 2e-6
# Without a peak, a mask is the best one for independent pixels.
peakless = partial(fk.layers.MaskDecoder, min_peak=0)
needs_export = pytest.mark.skipif(ON_TORCH, reason="PyTorch writes no SavedModel")


def assert_best(rows, labels, expected_f, beta=1.0, zero_division=1.0):
    for p, chosen, value in zip(rows, labels > 0, expected_f, strict=True):
        values = oracles.lfp_by_integral(p, beta)
        values[0] *= zero_division
        assert p[chosen].min(initial=1) >= p[~chosen].max(initial=0)
        np.testing.assert_allclose([values[chosen.sum()], value], values.max(), rtol=REGRET)


def decode_rows(rows, decoder):
    outputs = to_numpy(decoder(rows[:, :, None]))
    return outputs["labels"][..., 0], outputs["expected_f"][:, 0]


def hard_masks(rng, n):
    """Flat, tied, tiny, empty and full masks, and some with two sets that are nearly as good."""

    def spot(size, high, low):
        return np.where(rng.permutation(n) < size, high, low)

    noise = rng.random(n)
    return np.array(
        [
            *(np.full(n, value) for value in (0, 1e-9, 0.5 / n, 3 / n, 0.003, 0.1, 0.5, 1)),
            *(noise**power for power in (0.01, 1, 5, 300, 10 * n)),
            *(noise * scale for scale in (1e-6, 2 / n, 8 / n, 0.01)),
            *(spot(size, 1, 0) for size in (1, 255, 256, 257, n - 1)),
            *(spot(size, 0.6 + 0.4 * noise, noise / n) for size in (1, 3, 40, 250, 280)),
            *(spot(1, high, 20 / n) for high in (0.01, 0.1, 0.3, 0.9)),
            *(spot(n // 4, 0.9, low) for low in np.linspace(0.28, 0.32, 5)),
            rng.uniform(0.05, 0.1, n),
            noise.round(1),
            np.sort(noise),
        ],
        "float32",
    )


def plateau(n, beta, size=300):
    """Return marginals whose top sets score alike, since each label is just worth its place."""
    p = np.where(np.arange(n) < size, 0.9, 0.1)
    for _ in range(30):
        values = oracles.lfp_by_integral(p, beta)
        slopes = np.diff(values)[size:] * (beta**2 * p.sum() + np.arange(size, n)) / (1 + beta**2)
        p[size:] = np.minimum.accumulate(np.clip(p[size:] - slopes / 2, 0, 0.9))
    return p.astype("float32")


def test_the_two_oracles_agree(rng):
    for p in hard_masks(rng, 300):
        expected = oracles.lfp_by_convolution(p, 2)
        np.testing.assert_allclose(oracles.lfp_by_integral(p, 2), expected, rtol=1e-8, atol=1e-30)


@pytest.mark.backend
@pytest.mark.parametrize("beta", [0.25, 1, math.pi, 100])
@pytest.mark.parametrize("n", [300, 5000])
def test_every_kind_of_mask_is_the_best(rng, n, beta):
    rows = hard_masks(rng, n)
    assert_best(rows, *decode_rows(rows, peakless(beta)), beta)


@pytest.mark.backend
def test_large_masks_lose_nothing_to_rounding(rng):
    rows = hard_masks(rng, 300_000)[[2, 5, 7, 9, 24, 28, 33]]
    assert_best(rows, *decode_rows(rows, peakless()))


def test_an_empty_mask_that_scores_0_is_chosen_only_if_nothing_is_possible(rng):
    rows = hard_masks(rng, 300)
    labels, expected_f = decode_rows(rows, peakless(zero_division=0))
    assert_best(rows, labels, expected_f, zero_division=0)
    np.testing.assert_array_equal(labels.any(1), rows.any(1))


@given(
    levels=st.lists(st.tuples(st.integers(1, 400), st.floats(0, 1)), min_size=1, max_size=5),
    power=st.sampled_from([1, 3, 8]),
    beta=st.sampled_from([0.1, 1, 2, 30]),
)
def test_masks_of_a_few_levels(levels, power, beta):
    counts, values = zip(*levels, strict=True)
    rows = np.zeros((1, 2000), "float32")
    rows[0, : sum(counts)] = np.repeat(values, counts).round(3) ** power
    assert_best(rows, *decode_rows(rows, peakless(beta)), beta)


@pytest.mark.parametrize("beta", [0.5, 1, 3, 10])
def test_a_long_plateau_is_proved_well_within_the_limit(beta, op_by_op, monkeypatch):
    rows = plateau(1500, beta)[None]
    values = oracles.lfp_by_integral(rows[0], beta)
    assert np.ptp(values[300:]) < 1e-5
    split, splits = _cuts._Search.split, []
    monkeypatch.setattr(_cuts._Search, "split", lambda *args: splits.append(1) or split(*args))
    # Splits can be counted only where the loop runs in Python.
    with nullcontext() if ON_TENSORFLOW or ON_TORCH else import_module("jax").disable_jit():
        assert_best(rows, *decode_rows(rows, peakless(beta)), beta)
    assert 0 < len(splits) <= _cuts._MOST_SPLITS / 2


@pytest.mark.parametrize(("beta", "size"), [(1e-30, 1), (1e30, 600)])
def test_extreme_beta_is_precision_or_recall(beta, size):
    rows = np.pad(np.linspace(0.9, 0.2, 600, dtype="float32"), (0, 50))[None]
    assert decode_rows(rows, peakless(beta))[0].sum() == size


def test_a_tie_goes_to_the_empty_mask():
    assert not decode_rows(np.eye(1, 600, dtype="float32") / 2, peakless())[0].any()


@pytest.mark.backend
def test_a_small_mask_is_the_best_of_all_sets(rng):
    p = (rng.random((20, 3, 3, 2)) ** 3).astype("float32")
    outputs = to_numpy(peakless(2)(p))
    rows, labels = (np.moveaxis(x, 3, 1).reshape(40, 9) for x in (p, outputs["labels"]))
    values = oracles.expected_f_of_every_set(oracles.independent(rows), 2)
    assert_close(values[np.arange(40), oracles.index_of(labels)], values.max(1))
    assert_close(outputs["expected_f"].ravel(), values.max(1))


@pytest.mark.parametrize("limits", [{}, {"min_labels": 1}, {"max_labels": 5}])
@pytest.mark.parametrize("axis", [0, (1, 2), (-1, 1), (0, 1, 2, 3)])
def test_lfp_takes_any_axes(rng, axis, limits, op_by_op):
    p = (rng.random((2, 20, 15, 3)) ** 4).astype("float32")
    axes = sorted(np.atleast_1d(axis) % 4)
    last = range(-len(axes), 0)
    labels, expected_f = to_numpy(fk.ops.lfp(p, axis=axis, **limits))
    assert expected_f.shape == tuple(np.delete(p.shape, axes))
    rows, labels = (np.moveaxis(x, axes, last).reshape(expected_f.size, -1) for x in (p, labels))
    allowed = slice(limits.get("min_labels"), limits.get("max_labels", p.size) + 1)
    for row, chosen, value in zip(rows, labels > 0, expected_f.ravel(), strict=True):
        values = oracles.lfp_by_integral(row, 1)
        assert row[chosen].min(initial=1) >= row[~chosen].max(initial=0)
        np.testing.assert_allclose([values[chosen.sum()], value], values[allowed].max(), REGRET)


@pytest.mark.parametrize("axis", [3, (), (0, -3), 1.0, None, "1"])
def test_bad_axes(axis):
    with pytest.raises(ValueError, match="distinct axes"):
        fk.ops.lfp(np.zeros((2, 3, 4)), axis=axis)


def test_from_logits_is_a_sigmoid_or_a_softmax(rng):
    logits = rng.normal(0, 2, (2, 20, 20, 3)).astype("float32")
    for form, p in [(True, special.expit(logits)), ("softmax", special.softmax(logits, -1))]:
        config = fk.layers.MaskDecoder(from_logits=form).get_config()
        assert_close(fk.layers.MaskDecoder.from_config(config)(logits), fk.layers.MaskDecoder()(p))
    with pytest.raises(ValueError, match=r"from_logits=True.*Received: inputs\[0, 0, 0, "):
        fk.layers.MaskDecoder()(logits)


@needs_graphs
@pytest.mark.parametrize("xla", XLA_CHOICES)
def test_a_graph_spoils_only_the_invalid_masks(rng, xla):
    p = rng.random((3, 20, 20, 2), "float32")
    decoder = fk.layers.MaskDecoder()
    expected = keras.tree.map_structure(np.copy, to_numpy(decoder(p)))
    for (image, kind), bad in {(0, 1): np.nan, (1, 0): -0.5, (2, 0): np.inf}.items():
        p[image, 7, 7, kind] = bad
        for output in expected.values():
            output[image, ..., kind] = np.nan
    outputs = compiled(lambda x: decoder(x), xla)(p)
    for key, output in expected.items():
        np.testing.assert_allclose(outputs[key], output, atol=1e-6)


def tagger(length=None):
    """Return a model that gives each token two probabilities, and takes token 0 for padding."""
    stack = [keras.layers.Embedding(9, 4, mask_zero=True), keras.layers.Dense(2, "sigmoid")]
    model = keras.Sequential([keras.Input((length,), dtype="int32"), *stack])
    model.set_weights([40 * weight for weight in model.get_weights()[:1]] + model.get_weights()[1:])
    return model


@pytest.mark.backend
@pytest.mark.parametrize("length", [None, 12])
def test_padding_counts_nowhere(rng, length):
    model, tokens = tagger(length), rng.integers(1, 9, (3, 12))
    y, lengths = rng.integers(2, size=(3, 12, 2)), [12, 5, 1]
    tokens[np.arange(12) >= np.c_[lengths]] = 0
    outputs = fk.with_decoder(model, peakless()).predict(tokens, verbose=0)
    scores = []
    for row, (p, end) in enumerate(zip(model.predict(tokens, verbose=0), lengths, strict=True)):
        assert_best(p[:end].T, outputs["labels"][row, :end].T, outputs["expected_f"][row])
        assert not outputs["labels"][row, end:].any()
        scores += [*oracles.f_measure(y[row, :end].T, outputs["labels"][row, :end].T, 1)]
    model.compile(loss="mse", metrics=[fk.metrics.FBeta(decoder=peakless())])
    assert model.evaluate(tokens, y, verbose=0)[1] == pytest.approx(np.mean(scores))


def segmenter(shape, classes=2, activation="sigmoid"):
    convolution = getattr(keras.layers, f"Conv{len(shape) - 1}D")
    stack = [keras.layers.Rescaling(1 / 64, -2), convolution(classes, 1, activation=activation)]
    return keras.Sequential([keras.Input(shape), *stack])


@pytest.mark.backend
@pytest.mark.parametrize("shape", [(None, None, 3), (7, 8, 9, 1)])
def test_a_predictor_is_saved_and_exported(shape, rng, tmp_path):
    model = segmenter(shape)
    predictor = fk.with_decoder(model, fk.layers.MaskDecoder(2), label_names=["polyp", "tool"])
    predictor.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")

    def check(outputs, x):
        assert_close(outputs["marginals"], model(x))
        p, labels = (np.moveaxis(outputs[key], -1, 1) for key in ("marginals", "labels"))
        assert_best(p.reshape(4, -1), labels.reshape(4, -1), outputs["expected_f"].ravel(), 2)

    for side in (3, 30):
        x = rng.uniform(0, 255, (2, *(length or side for length in shape))).astype("float32")
        check(loaded.predict(x, verbose=0), x)
    if not ON_TORCH:
        fk.export_saved_model(loaded, tmp_path / "saved")
        served = serve_without_the_package(tmp_path / "saved", x, tmp_path)
        assert served["label_names"].tolist() == ["polyp", "tool"]
        check(served, x)


@needs_export
def test_a_saved_model_segments_encoded_images_and_names_what_it_found(tmp_path):
    import tensorflow as tf

    model = segmenter(GRADIENT.shape)
    model.set_weights([model.get_weights()[0], np.float32([-30, 0])])
    predictor = fk.with_decoder(model, fk.layers.MaskDecoder(), label_names=["polyp", "tool"])
    fk.export_saved_model(predictor, tmp_path)
    saved = tf.saved_model.load(tmp_path)
    served = saved.signatures["serve_images"](image_bytes=[encode("RGB", "PNG")])
    assert served.pop("label_names").numpy().tolist() == [[b"tool"]]
    assert_close(served, predictor.predict(GRADIENT[None], verbose=0))


@pytest.mark.parametrize("form", ["numbers", "numbers with an axis", "one-hot"])
@pytest.mark.parametrize(
    "average", [pytest.param("auto", marks=pytest.mark.backend), "micro", "macro", "weighted", None]
)
def test_dice_equals_scikit_learns(average, form, rng):
    p = special.softmax(rng.normal([1, 0, -9], 2, (5, 6, 7, 3)), -1).astype("float32")
    classes = rng.integers(2, size=p.shape[:-1])
    classes[0, 0, 0] = 2
    is_known, weights = rng.random(classes.shape) < 0.8, rng.random(5)
    is_known[0, 0, 0], is_known[4] = True, False
    one_hot, numbers = np.eye(3)[classes], np.where(is_known, classes, 255).astype("uint8")
    y = {
        "numbers": numbers,
        "numbers with an axis": numbers[..., None],
        "one-hot": np.where(is_known[..., None], one_hot, 255),
    }[form]
    decoder = fk.layers.MaskDecoder(2)
    metric = fk.metrics.FBeta(2, average, decoder, ignore_label=255)
    for rows in (slice(2), slice(0), slice(2, 5)):
        metric.update_state(y[rows], p[rows], weights[rows])

    labels = to_numpy(decoder(p)["labels"])

    def score(chosen, **options):
        return fbeta_score(one_hot[chosen], labels[chosen], beta=2, zero_division=1, **options)

    if average == "auto":
        scores = [score((row, is_known[row]), average="macro") for row in range(4)]
        expected = np.average(scores, weights=weights[:4])
    else:
        by_pixel = np.broadcast_to(weights[:, None, None], classes.shape)[is_known]
        expected = score(is_known, average=average, sample_weight=by_pixel)
    assert_close(metric.result(), expected)


@pytest.mark.smoke
@pytest.mark.backend
def test_fit_reports_the_mean_dice_and_saves_the_metric(rng, tmp_path):
    x = rng.uniform(0, 255, (6, 20, 20, 1)).astype("float32")
    y = x[..., 0] > 200
    model = segmenter(x.shape[1:], 1, None)
    metric = fk.metrics.FBeta(decoder=fk.layers.MaskDecoder(), from_logits=True)
    model.compile("sgd", keras.losses.BinaryCrossentropy(from_logits=True), metrics=[metric])
    history = model.fit(x, y, batch_size=4, validation_data=(x, y), verbose=0).history
    labels = to_numpy(fk.layers.MaskDecoder(from_logits=True)(model(x))["labels"])
    dice = oracles.f_measure(y.reshape(6, -1), labels.reshape(6, -1), 1).mean()
    assert history["val_fbeta"][0] == pytest.approx(dice)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.evaluate(x, y, verbose=0)[1] == pytest.approx(dice)


@pytest.mark.parametrize(
    ("spoiled", "bad", "message"),
    [(0, 255, "void pixels"), (0, 0.5, "class numbers"), (1, 2.0, "probabilities")],
)
def test_bad_values_raise_at_once_or_with_the_result(spoiled, bad, message):
    args = [np.zeros((2, 4, 4), "float32"), np.full((2, 4, 4, 3), 0.3, "float32")]
    metric = fk.metrics.FBeta(decoder=fk.layers.MaskDecoder())
    metric(*args)
    args[spoiled][1, 2, 3] = bad
    with pytest.raises(ValueError, match=rf"{message}.*\[1, 2, 3"):
        metric(*args)
    if not ON_TORCH:
        blank = [keras.ops.zeros(variable.shape) for variable in metric.variables]
        update = compiled(lambda *x: metric.stateless_update_state(blank, *x))
        variables = update(*args)
        with pytest.raises(ValueError, match="class numbers" if spoiled == 0 else message):
            metric.stateless_result(variables)


def dice(y_shape, shape, **options):
    return fk.metrics.FBeta(decoder=fk.layers.MaskDecoder(), **options)(
        *map(np.zeros, (y_shape, shape))
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fk.layers.MaskDecoder()(np.zeros((2, 3))), "use `LFPDecoder`"),
        (lambda: fk.layers.MaskDecoder()(keras.Input((4, None))), "known number of classes"),
        (lambda: fk.layers.LFPDecoder()(np.zeros((1, 4, 4, 1))), "use `layers.MaskDecoder`"),
        (lambda: fk.layers.MaskDecoder(from_logits="sigmoid"), "from_logits"),
        (lambda: fk.layers.MaskDecoder(from_logits="softmax")(np.zeros((1, 4, 1))), "always 1"),
        (lambda: fk.layers.MaskDecoder()(np.zeros((1, 4, 1)), mask=np.ones((1, 3))), "leading"),
        (lambda: dice((2, 4, 2), (2, 4, 3)), "a class number for each"),
        (lambda: dice((2, 4), (2, 4, 3), average="binary"), "one class"),
        (
            lambda: dice((2, 4), (2, 4, 3), from_logits="softmax"),
            "to a decoder, such as `MaskDecoder`",
        ),
        (lambda: fk.ops.lfp(keras.ops.zeros((0, 3)), axis=0), "above 0"),
        (lambda: fk.predict(fk.with_decoder(tagger(), fk.layers.MaskDecoder()), "."), "masks"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_likely_misreadings_are_refused():
    model = segmenter((4, 4, 3), activation=None)
    model.compile(loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    with pytest.raises(ValueError, match="from_logits='softmax'"):
        fk.with_decoder(model, fk.layers.MaskDecoder(from_logits=True))
    fk.with_decoder(model, fk.layers.MaskDecoder(from_logits="softmax"))
    with pytest.raises(ValueError, match="from_logits='softmax'"):
        dice((2, 4), (2, 4, 3), from_logits=True)
    with pytest.raises(ValueError, match="Add a last axis"):
        fk.layers.MaskDecoder()(np.zeros((2, 64, 64)))
    head = keras.Sequential([keras.Input((4,)), fk.layers.GFMOrdinal(3, 2)])
    with pytest.raises(ValueError, match="Use `GFMDecoder`"):
        fk.with_decoder(head, fk.layers.MaskDecoder())
    keras.config.set_image_data_format("channels_first")
    try:
        with pytest.raises(ValueError, match="Permute"):
            fk.layers.MaskDecoder()(np.zeros((1, 2, 5, 7)))
    finally:
        keras.config.set_image_data_format("channels_last")


def test_a_real_network_gains_over_a_cut_at_half(real_data):
    with np.load(real_data / "masks/kvasir/masks.npz") as data:
        y, p = (np.concatenate([data[f"{x}_held"], data[f"{x}_test"]], dtype="f") for x in "yp")
    rows = p.reshape(len(p), -1)
    assert_best(rows, *decode_rows(rows, peakless()))
    at_half = oracles.f_measure(y.reshape(rows.shape), rows > 0.5, 1).mean()
    assert fk.metrics.FBeta(decoder=peakless())(y, p) > at_half + 0.02
