"""What every public layer, loss and metric must do. A new one has to be added to the tables."""

import json

import keras
import numpy as np
import pytest

import fmeasure_keras as fk

from support import compiled, head_output, run_python, to_numpy

# Each entry builds an instance, with arguments that are not the defaults, for m labels and S sizes.
HEADS = {
    "GFMMultinomial": lambda m, s: fk.layers.GFMMultinomial(m, s, kernel_regularizer="l1"),
    "GFMOrdinal": lambda m, s: fk.layers.GFMOrdinal(m, s, kernel_initializer="he_normal"),
    "GFMOrdinal-free": lambda m, s: fk.layers.GFMOrdinal(m, s, cut_points="free"),
}
CALIBRATIONS = {
    "Calibration": lambda m, s: fk.layers.Calibration(*np.linspace(0.5, 1.5, 3 * m).reshape(3, m))
}
DECODERS = {
    "CalibratedDecoder": lambda m, s: fk.layers.CalibratedDecoder(
        CALIBRATIONS["Calibration"](m, s), fk.layers.LFPDecoder(2)
    ),
    "GFMDecoder": lambda m, s: fk.layers.GFMDecoder(2, max_labels=3),
    "LFPDecoder": lambda m, s: fk.layers.LFPDecoder(0.5, min_labels=1),
    "ThresholdDecoder": lambda m, s: fk.layers.ThresholdDecoder(0.3),
    "ThresholdDecoder-each": lambda m, s: fk.layers.ThresholdDecoder(np.linspace(0.2, 0.8, m)),
    "StackedThresholdDecoder": lambda m, s: fk.layers.StackedThresholdDecoder(
        np.linspace(-0.1, 0.2, m), 0.4, np.full(m, 0.3)
    ),
}
PRIOR = fk.ops.GaussianPrior(2, 0.5, beta_max=8)
LOSSES = {
    "AdaptiveBetaBCE": lambda m, s: fk.losses.AdaptiveBetaBCE(PRIOR, reduction="sum"),
    "GFMMultinomialLoss": lambda m, s: fk.losses.GFMMultinomialLoss(label_weights=range(1, m + 1)),
    "GFMOrdinalLoss": lambda m, s: fk.losses.GFMOrdinalLoss(reduction="sum"),
}
METRICS = {
    "BatchStatistics": lambda m, s: fk.metrics.BatchStatistics(2, prior=PRIOR, name="own"),
    "FBeta": lambda m, s: fk.metrics.FBeta(2, zero_division=0),
    "FBeta-macro": lambda m, s: fk.metrics.FBeta(
        0.5, "macro", DECODERS["StackedThresholdDecoder"](m, s), name="macro"
    ),
}
# These take marginals, and depend on the batch by design.
BATCH_WISE = {"AdaptiveBetaBCE", "BatchStatistics"}
LAYERS = HEADS | DECODERS | CALIBRATIONS
EVERYTHING = LAYERS | LOSSES | METRICS
# (n, m, S): ordinary, m = 1, S = 1, n = m, and enough labels to prune.
SHAPES = [(7, 5, 3), (3, 1, 1), (3, 4, 1), (4, 4, 3), (5, 20, 4)]
each_shape = pytest.mark.parametrize(("n", "m", "s"), SHAPES)


def arguments(name, rng, n, m, s):
    if name in HEADS:
        return (rng.normal(size=(n, 6)).astype("float32"),)
    if name in LAYERS:
        return (head_output(rng, n, m, s),)
    y = (rng.random((n, m)) < 0.5).astype("float32")
    y[0], y[1] = 0, 1
    return y, rng.random((n, m), "float32") if name in BATCH_WISE else head_output(rng, n, m, s)


def as_function(instance, example):
    """Return the instance as a pure function: a layer's output, each row's loss, or a result."""
    if isinstance(instance, keras.losses.Loss):
        return lambda *args: instance.call(*map(keras.ops.convert_to_tensor, args))
    instance(*example)
    if isinstance(instance, keras.Layer):
        return lambda x: instance(x)
    blank = [keras.ops.zeros(variable.shape) for variable in instance.variables]
    return lambda *args: instance.stateless_result(instance.stateless_update_state(blank, *args))


def assert_close(first, second):
    keras.tree.map_structure(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6, equal_nan=False),
        to_numpy(first),
        to_numpy(second),
    )


def test_the_tables_cover_every_public_class():
    public = {*fk.layers.__all__, *fk.losses.__all__, *fk.metrics.__all__} - {"Decoder"}
    assert public == {name.partition("-")[0] for name in EVERYTHING}


@pytest.mark.parametrize("name", EVERYTHING)
def test_config_round_trip(name, rng):
    original, args = EVERYTHING[name](5, 3), arguments(name, rng, 7, 5, 3)
    expected = original(*args)
    config = json.loads(json.dumps(keras.saving.serialize_keras_object(original)))
    assert config["registered_name"] == f"fmeasure_keras>{name.partition('-')[0]}"
    copy = keras.saving.deserialize_keras_object(config)
    assert json.dumps(copy.get_config()) == json.dumps(original.get_config())
    if name in HEADS:
        copy.set_weights(original.get_weights())
    assert_close(copy(*args), expected)


def test_keras_files_load_in_a_fresh_process(rng, tmp_path):
    x, y = rng.normal(size=(9, 6)).astype("float32"), (rng.random((9, 5)) < 0.4).astype("int32")
    np.savez(tmp_path / "data.npz", x=x, y=y)
    expected = {}
    for name in EVERYTHING:
        head = HEADS.get(name, HEADS["GFMOrdinal"])(5, 3)
        if name in BATCH_WISE:
            head = keras.layers.Dense(5, "sigmoid")
        model = keras.Sequential([keras.Input((6,)), head])
        if name in CALIBRATIONS:
            model.add(CALIBRATIONS[name](5, 3))
            model = fk.with_decoder(model, fk.layers.ThresholdDecoder())
            expected[name] = model.predict(x, verbose=0)
        elif name in DECODERS:
            model = fk.with_decoder(model, DECODERS[name](5, 3))
            expected[name] = model.predict(x, verbose=0)
        else:
            loss = LOSSES.get(
                "AdaptiveBetaBCE" if name in BATCH_WISE else name, LOSSES["GFMOrdinalLoss"]
            )(5, 3)
            model.compile("adam", loss, metrics=[METRICS[name](5, 3)] if name in METRICS else None)
            model.fit(x, y, verbose=0)
            expected[name] = model.evaluate(x, y, verbose=0, return_dict=True)
        model.save(tmp_path / f"{name}.keras")
    script = """
import json, pathlib, warnings, keras, numpy as np, fmeasure_keras
warnings.simplefilter("error", UserWarning)
data, results = np.load("data.npz"), {}
for path in pathlib.Path().glob("*.keras"):
    model = keras.saving.load_model(path)
    if model.compiled:
        results[path.stem] = model.evaluate(data["x"], data["y"], verbose=0, return_dict=True)
    else:
        results[path.stem] = model.predict(data["x"], verbose=0)
print(json.dumps(results, default=np.ndarray.tolist))
"""
    results = json.loads(run_python(script, cwd=tmp_path))
    assert results.keys() == expected.keys()
    for name, outputs in expected.items():
        assert_close({key: np.array(value) for key, value in results[name].items()}, outputs)


@each_shape
@pytest.mark.parametrize("name", EVERYTHING)
def test_eager_equals_compiled(name, rng, n, m, s):
    args = arguments(name, rng, n, m, s)
    function = as_function(EVERYTHING[name](m, s), args)
    for xla in (False, True):
        assert_close(compiled(function, xla)(*args), function(*args))


@each_shape
@pytest.mark.parametrize("name", sorted({*LAYERS, *LOSSES} - BATCH_WISE))
def test_a_row_does_not_depend_on_its_batch(name, rng, n, m, s):
    args = arguments(name, rng, n, m, s)
    function = as_function(EVERYTHING[name](m, s), args)
    alone = [to_numpy(function(*(x[[row]] for x in args))) for row in range(n)]
    joined = keras.tree.map_structure(lambda *rows: np.concatenate(rows), *alone)
    assert_close(joined, function(*args))


@each_shape
@pytest.mark.parametrize("name", sorted({*METRICS} - BATCH_WISE))
def test_a_metric_does_not_depend_on_batches(name, rng, n, m, s):
    metric, args = METRICS[name](m, s), arguments(name, rng, n, m, s)
    whole = metric(*args)
    metric.reset_state()
    for row in range(n):
        metric.update_state(*(x[[row]] for x in args))
    assert_close(metric.result(), whole)


@each_shape
@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_has_one_value_a_row_and_weights_rows(name, rng, n, m, s):
    config = LOSSES[name](m, s).get_config() | {"reduction": None}
    loss, args = type(LOSSES[name](m, s)).from_config(config), arguments(name, rng, n, m, s)
    # Unequal weights would also change a batch's precision and recall.
    weight = np.full(n, 0.3) if name in BATCH_WISE else rng.random(n)
    assert tuple(loss(*args).shape) == (n,)
    assert_close(loss(*args, sample_weight=weight), to_numpy(loss(*args)) * weight)


@pytest.mark.parametrize("name", LOSSES | METRICS)
def test_losses_and_counters_stay_float32(name, rng, mixed_precision):
    instance, (y, output) = EVERYTHING[name](5, 3), arguments(name, rng, 7, 5, 3)
    result = instance(y, keras.ops.cast(output, keras.config.dtype_policy().compute_dtype))
    for tensor in [*keras.tree.flatten(result), *getattr(instance, "variables", [])]:
        assert keras.backend.standardize_dtype(tensor.dtype) == "float32"


@pytest.mark.parametrize(("n", "m", "s"), SHAPES[:2])
@pytest.mark.parametrize("name", LAYERS)
def test_outputs_are_float32_in_the_declared_shape(name, rng, n, m, s, mixed_precision):
    (x,), layer = arguments(name, rng, n, m, s), LAYERS[name](m, s)
    declared, actual = layer(keras.Input(x.shape[1:], dtype="float16")), layer(x.astype("float16"))
    for symbol, value in zip(*map(keras.tree.flatten, (declared, to_numpy(actual))), strict=True):
        assert (symbol.shape, symbol.dtype) == ((None, *value.shape[1:]), "float32")
        assert value.dtype == "float32"


@each_shape
@pytest.mark.parametrize("name", HEADS)
def test_a_head_gives_distributions(name, rng, n, m, s):
    output = to_numpy(HEADS[name](m, s)(100 * arguments(name, rng, n, m, s)[0]))
    assert output.shape == (n, m + 1, s + 1)
    assert output.min() >= 0
    np.testing.assert_allclose(output.sum(-1), 1, atol=1e-6)


@pytest.mark.parametrize("name", [name for name in DECODERS if name != "GFMDecoder"])
def test_a_decoder_of_marginals_reads_a_head_as_its_marginals(name, rng):
    decoder, output = DECODERS[name](5, 3), head_output(rng, 7, 5, 3)
    assert_close(decoder(output), decoder(1 - output[:, :-1, 0]))


@pytest.mark.parametrize("bad", [np.nan, -2.0, 3.0])
@pytest.mark.parametrize("name", DECODERS | CALIBRATIONS | LOSSES | METRICS)
def test_bad_values_raise_eagerly_and_are_nan_in_a_graph(name, rng, bad):
    args = arguments(name, rng, 7, 5, 3)
    function = as_function(EVERYTHING[name](5, 3), args)
    for spoiled in range(len(args)):
        copies = [x.copy() for x in args]
        copies[spoiled][2, -1] = bad
        with pytest.raises(ValueError, match=r"Received: \w+\[2"):
            function(*copies)
        for output in keras.tree.flatten(compiled(function)(*copies)):
            rows = np.isnan(output).reshape(len(output), -1) if output.ndim else None
            if rows is None:
                assert np.isnan(output)
            else:
                assert rows[2].all()
                assert not np.delete(rows, 2, axis=0).any()


TAKES_BETA = [
    lambda beta: fk.ops.gfm([[0.5]], beta=beta),
    lambda beta: fk.ops.lfp([0.5], beta=beta),
    lambda beta: fk.ops.fbeta_score([[1]], [[1]], beta=beta),
    lambda beta: fk.thresholds.fit_average([[1]], [[0.5]], beta=beta),
    lambda beta: fk.thresholds.fit_global([[1]], [[0.5]], beta=beta),
    lambda beta: fk.thresholds.fit_stacked([[1]], [[0.5]], beta=beta),
    lambda beta: fk.thresholds.fit_per_label([[1]], [[0.5]], beta=beta),
    lambda beta: fk.select_decoder([[1]], [[0.5]], beta=beta),
    lambda beta: fk.callbacks.RefitDecoder(None, beta=beta),
    lambda beta: fk.compare(beta=beta),
    fk.layers.GFMDecoder,
    fk.layers.LFPDecoder,
    fk.metrics.FBeta,
    fk.metrics.BatchStatistics,
]


@pytest.mark.parametrize("call", TAKES_BETA)
def test_beta_must_be_positive_and_finite(call):
    for beta in [0, -1, np.inf, np.nan, "2", None, True, [1, 2]]:
        with pytest.raises(ValueError, match="positive, finite"):
            call(beta)
