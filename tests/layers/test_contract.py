"""What every public layer, loss and metric must do. Each is listed in `instances.py`."""

import inspect
import itertools
import json

import keras
import numpy as np
import pytest

import fmeasure_keras as fk

from instances import (
    BATCH_WISE,
    CALIBRATIONS,
    DECODERS,
    EVERYTHING,
    FOR_CLASSES,
    HEADS,
    LAYERS,
    LOSSES,
    MASKS,
    METRICS,
    contents_of,
    run,
    save_models,
)
from processes import run_python
from support import (
    ON_TENSORFLOW,
    ON_TORCH,
    TESTS,
    XLA_CHOICES,
    assert_close,
    compiled,
    head_output,
    to_numpy,
)

# Graphs are tested against these eager calls, and so must not stand in for them.
pytestmark = pytest.mark.usefixtures("op_by_op")

# (n, m, S): m = 1, S = 1, n = m, and enough labels to prune. JAX compiles anew for each.
SHAPES = [(3, 1, 1), (3, 4, 1), (4, 4, 3), pytest.param(5, 20, 4, marks=pytest.mark.backend)]
each_shape = pytest.mark.parametrize(("n", "m", "s"), SHAPES)


def arguments(name, rng, n, m, s):
    if name in HEADS:
        return (rng.normal(size=(n, 6)).astype("float32"),)
    if name in FOR_CLASSES:
        return (rng.dirichlet(np.ones(m + 1), n).astype("float32"),)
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


def test_the_tables_cover_every_public_class():
    public = {*fk.layers.__all__, *fk.losses.__all__, *fk.metrics.__all__} - {"Decoder"}
    # Users get these only by fitting.
    fitted = {"ClassCalibration", "ContextCalibration", "GatedMaskDecoder", "MaskThresholdDecoder"}
    fitted.add("CalibratedMapDecoder")
    assert public | fitted == {name.partition("-")[0] for name in EVERYTHING}


@pytest.mark.smoke
@pytest.mark.parametrize("name", EVERYTHING)
def test_config_round_trip(name, rng):
    original, args = EVERYTHING[name](5, 3), arguments(name, rng, 7, 5, 3)
    expected = original(*args)
    config = json.loads(json.dumps(keras.saving.serialize_keras_object(original)))
    assert config["registered_name"] == f"fmeasure_keras>{name.partition('-')[0]}"
    arguments_taken = inspect.signature(type(original).__init__).parameters.keys()
    assert arguments_taken - {"self", "kwargs"} <= config["config"].keys()
    copy = keras.saving.deserialize_keras_object(config)
    assert json.dumps(copy.get_config()) == json.dumps(original.get_config())
    if name in HEADS:
        copy.set_weights(original.get_weights())
    assert_close(copy(*args), expected)


@pytest.mark.slow
@pytest.mark.backend
def test_keras_files_load_in_a_fresh_process_on_the_other_backend(tmp_path, monkeypatch):
    """`test_promises` runs a loaded file of every class on each backend, so this runs only two."""
    models = save_models(tmp_path)
    script = """
import json, sys
from pathlib import Path
from instances import contents_of, load, run
models = {path.stem: load(path) for path in Path().glob("*.keras")}
contents = {name: contents_of(model) for name, model in models.items()}
print(json.dumps([contents, {name: run(models[name]) for name in sys.argv[1:]}]))
"""
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    monkeypatch.setenv("KERAS_BACKEND", "jax" if ON_TENSORFLOW or ON_TORCH else "tensorflow")
    names = ["CalibratedDecoder-lfp", "FBeta-macro"]
    contents, results = json.loads(run_python(script, *names, cwd=tmp_path))
    assert contents == {name: contents_of(model) for name, model in models.items()}
    assert all(ours for ours, _ in contents.values())
    assert_close(results, {name: run(models[name]) for name in names})


@pytest.mark.parametrize(("n", "m", "s"), [SHAPES[0], SHAPES[-1]] if ON_TENSORFLOW else SHAPES[-1:])
@pytest.mark.parametrize("name", EVERYTHING)
def test_eager_equals_compiled(name, rng, n, m, s):
    args = arguments(name, rng, n, m, s)
    function = as_function(EVERYTHING[name](m, s), args)
    expected = function(*args)
    # XLA is slow to compile, so it gets only the shape that reaches every stage.
    for xla in XLA_CHOICES if m > 1 else [False]:
        assert_close(compiled(function, xla)(*args), expected)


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


@pytest.mark.backend
@pytest.mark.parametrize("name", LOSSES | METRICS)
def test_losses_and_counters_stay_float32(name, rng, mixed_precision):
    instance, (y, output) = EVERYTHING[name](5, 3), arguments(name, rng, 7, 5, 3)
    result = instance(y, keras.ops.cast(output, keras.config.dtype_policy().compute_dtype))
    for tensor in [*keras.tree.flatten(result), *getattr(instance, "variables", [])]:
        assert keras.backend.standardize_dtype(tensor.dtype) == "float32"


@pytest.mark.parametrize(("n", "m", "s"), [SHAPES[0], SHAPES[-1]])
@pytest.mark.parametrize("name", LAYERS)
def test_outputs_are_float32_in_the_declared_shape(name, rng, n, m, s, mixed_precision):
    (x,), layer = arguments(name, rng, n, m, s), LAYERS[name](m, s)
    declared, actual = layer(keras.Input(x.shape[1:], dtype="float16")), layer(x.astype("float16"))
    if isinstance(actual, dict) and "classes" in actual:
        symbol, value = declared.pop("classes"), to_numpy(actual.pop("classes"))
        assert (symbol.shape, symbol.dtype) == ((None, *value.shape[1:]), "int32")
        assert value.dtype == "int32"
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


@pytest.mark.backend
@pytest.mark.parametrize("name", DECODERS | MASKS | FOR_CLASSES | CALIBRATIONS | LOSSES | METRICS)
def test_bad_values_raise_eagerly_and_are_nan_in_a_graph(name, rng):
    args = arguments(name, rng, 7, 5, 3)
    function = as_function(EVERYTHING[name](5, 3), args)
    graph = compiled(function)
    for spoiled, bad in itertools.product(range(len(args)), [np.nan, -2.0, 3.0]):
        copies = [x.copy() for x in args]
        copies[spoiled][2, -1] = bad
        with pytest.raises(ValueError, match=r"Received: \w+\[2"):
            function(*copies)
        # PyTorch has no graph that could not raise.
        for output in () if ON_TORCH else keras.tree.flatten(graph(*copies)):
            is_marked = output == -1 if output.dtype == "int32" else np.isnan(output)
            rows = is_marked.reshape(len(output), -1) if output.ndim else None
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
    *([] if ON_TORCH else [lambda beta: fk.compare(beta=beta)]),
    fk.layers.GFMDecoder,
    fk.layers.LFPDecoder,
    fk.layers.MaskDecoder,
    fk.metrics.FBeta,
    fk.metrics.BatchStatistics,
]


@pytest.mark.parametrize("call", TAKES_BETA)
def test_beta_must_be_positive_and_finite(call):
    for beta in [0, -1, np.inf, np.nan, "2", None, True, [1, 2]]:
        with pytest.raises(ValueError, match="positive, finite"):
            call(beta)
