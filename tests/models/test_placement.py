"""Everything in a step can run on a GPU, and runs where it is told to."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework import kernels

import fmeasure_keras as fk
from fmeasure_keras import _backend
from fmeasure_keras.layers._heads import IndependentJoint
from fmeasure_keras.layers._sparse_features import ColumnSelection, TfIdf
from fmeasure_keras.models._graphs import all_layers
from fmeasure_keras.models._placement import Placement
from fmeasure_keras.models._preprocessing import Preprocessing
from fmeasure_keras.models._text_encoder import TextEncoder
from fmeasure_keras.study.recipes import _recipes

from instances import EVERYTHING, HEADS, LOSSES, METRICS, X, blend_of_two, exact_parts, model_with
from support import ON_TENSORFLOW, assert_close, write_arff

# Enough labels for every stage of pruning.
M = 70
Y = (np.random.default_rng(0).random((len(X), M)) < 0.05).astype("int32")
on_tensorflow = pytest.mark.skipif(not ON_TENSORFLOW, reason="reads TensorFlow graphs")
# The other instances' models contain these.
COVERED = {"GFMOrdinal", "GFMOrdinalLoss", "AdaptiveBetaBCE", "Calibration", "ThresholdDecoder"}
each_instance = pytest.mark.parametrize("name", sorted({*EVERYTHING} - COVERED))


def step_of(model):
    """Return the model's train or predict step, as a function of `(x, y)`."""
    if not model.compiled:
        return lambda x, y: model.predict_step((x,))
    model.optimizer.build(model.trainable_variables)
    return lambda x, y: model.train_step((x, y))


def nodes_of(function):
    graph = function.graph.as_graph_def()
    return [*graph.node, *(node for body in graph.library.function for node in body.node_def)]


def has_gpu_kernel(node):
    def accepts(constraint):
        allowed = constraint.allowed_values.list.type
        return constraint.name not in node.attr or node.attr[constraint.name].type in allowed

    # A DEFAULT kernel runs on any device.
    return any(
        kernel.device_type in ("GPU", "DEFAULT") and all(map(accepts, kernel.constraint))
        for kernel in kernels.get_registered_kernels_for_op(node.op).kernel
    )


@on_tensorflow
@each_instance
def test_every_op_has_a_gpu_kernel(name):
    if not tf.test.is_built_with_cuda():
        pytest.skip("this build of TensorFlow registers no GPU kernels")
    # The other instances that prune do so through these two.
    m = M if name in ("GFMDecoder", "LFPDecoder") else 5
    signature = [tf.TensorSpec((None, 6), "float32"), tf.TensorSpec((None, m), "int32")]
    step = tf.function(step_of(model_with(name, m)), input_signature=signature)
    nodes = nodes_of(step.get_concrete_function())
    assert len(nodes) > 50
    assert not {
        (node.op, tf.as_dtype(node.attr["T"].type or 1).name)
        for node in nodes
        if not has_gpu_kernel(node)
    }


@on_tensorflow
# The contract has each decoder under XLA. These add the gradients, and a predictor's own step.
@pytest.mark.parametrize("name", sorted({*HEADS, *LOSSES, *METRICS, "MaskDecoder"} - COVERED))
def test_a_step_compiles_under_xla(name):
    outputs = tf.function(step_of(model_with(name)), jit_compile=True)(X, Y[:, :5])
    assert all(np.isfinite(value).all() for value in keras.tree.flatten(outputs))


def inner_models():
    """Return a model with each registered layer that users do not make themselves."""
    selection = ColumnSelection(3)
    selection.columns.assign([0, 2, 5])
    specs = {"": {"shape": (None, 6), "dtype": "float32"}}
    stacks = {
        "ColumnSelection": [selection],
        "IndependentJoint": [keras.layers.Activation("sigmoid"), IndependentJoint(3)],
        "Preprocessing": [Preprocessing(keras.layers.Rescaling(2), specs)],
    }
    models = {name: keras.Sequential([keras.Input((6,)), *x]) for name, x in stacks.items()}
    return models | {"Blend": blend_of_two()}


@on_tensorflow
def test_every_registered_class_suits_a_gpu():
    models = [*inner_models().values(), *map(model_with, EVERYTHING)]
    layers = [layer for model in models for layer in all_layers(model)]
    # XLA on a GPU cannot read an int32 variable, which TensorFlow keeps on the host.
    assert not [w.path for layer in layers for w in layer.weights if w.dtype == "int32"]
    for model in inner_models().values():
        tf.function(model, jit_compile=True)(X)
        nodes = nodes_of(tf.function(model).get_concrete_function(X))
        assert not tf.test.is_built_with_cuda() or all(map(has_gpu_kernel, nodes))

    # Strings stay on the CPU, so these two must turn XLA off. The priors hold no tensors.
    of_strings = [TfIdf(2), TextEncoder(keras.layers.Identity(), keras.layers.Identity())]
    assert not any(layer.supports_jit for layer in of_strings)
    seen = {type(x).__name__ for x in layers + of_strings} | {*EVERYTHING}
    registered = [x.split(">") for x in keras.saving.get_custom_objects()]
    ours = {name for package, name in registered if package == "fmeasure_keras"}
    assert ours - seen == {"GaussianPrior", "UniformPrior"}


def float32_products(nodes):
    products = [node for node in nodes if "MatMul" in node.op or node.op == "Einsum"]
    return [node.name for node in products if node.attr["T"].type == tf.float32.as_datatype_enum]


@on_tensorflow
def test_tf32_finds_no_product_to_round(rng, op_by_op, monkeypatch):
    parts = exact_parts(rng)
    expected = [layer(x) for layer, x in parts]
    monkeypatch.setattr("fmeasure_keras._backend._tensorflow._has_gpu", lambda: True)
    for (layer, x), on_cpu in zip(parts, expected, strict=True):
        graph = tf.function(layer).get_concrete_function(x)
        assert not float32_products(nodes_of(graph))
        assert_close(graph(x), on_cpu)
    assert tf.config.experimental.tensor_float_32_execution_enabled()


@on_tensorflow
def test_a_saved_model_is_exact_on_whatever_serves_it(tmp_path):
    model = keras.Sequential([keras.Input((M,)), keras.layers.Identity()])
    fk.export_saved_model(fk.with_decoder(model, fk.layers.LFPDecoder()), tmp_path / "1")
    (saved,) = SavedModel.FromString((tmp_path / "1/saved_model.pb").read_bytes()).meta_graphs
    nodes = [node for body in saved.graph_def.library.function for node in body.node_def]
    assert any(node.op == "MatMul" for node in nodes)
    assert not float32_products(nodes)


@on_tensorflow
def test_a_model_from_another_device_predicts_on_the_default_one(few_epochs, monkeypatch):
    monkeypatch.setattr(_backend, "list_gpus", lambda: ["cpu:0", "cpu:1"])
    # Keras turns XLA on if it sees this.
    gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda *kind: [gpu])
    for device, uses_xla in (("gpu:0", True), ("gpu:1", False)):
        rows = (X, Y[:, :3])
        model = fk.train_taggers(*rows, validation_data=rows, heads=["br"], device=device)["br"]
        predictor = fk.with_decoder(model, fk.layers.ThresholdDecoder())
        assert_close(predictor.predict(X, verbose=0)["marginals"], model.predict(X, verbose=0))
        assert predictor.jit_compile == uses_xla


@pytest.mark.parametrize("recipe", ["paper", "tuned"])
def test_a_far_outlier_does_not_overflow_float16(recipe, few_epochs, rng, tmp_path, monkeypatch):
    placement = Placement(("cpu:0",), "mixed_float16")
    monkeypatch.setattr("fmeasure_keras.study._compare.choose_placement", lambda *_: placement)
    x = rng.normal(size=(200, 3))
    data = write_arff(tmp_path / "toy-train.arff", x, x[:, :2] > 0)
    # Only the network computes in float16, and a blend would give it no weight here.
    monkeypatch.setattr(_recipes, "blend", lambda members, y: members["mlp"])
    fk.compare(data, recipe=recipe, average="micro", out=tmp_path)
    predictor = keras.saving.load_model(tmp_path / "model.keras")
    assert "float16" in {layer.compute_dtype for layer in all_layers(predictor)}
    outputs = predictor.predict(np.array([[1e9, 0, 0], [0, -1e6, 1e7]]), verbose=0)
    assert np.isfinite(outputs["labels"]).all()


def device_of(tensor):
    return tensor.device[-5:].lower() if ON_TENSORFLOW else f"cpu:{tensor.device.id}"


def test_training_obeys_the_device(few_epochs, monkeypatch, capsys):
    monkeypatch.setattr(_backend, "list_gpus", lambda: ["cpu:0", "cpu:1"])
    fit, placed = keras.Model.fit, set()

    def recording(self, *args, **kwargs):
        history = fit(self, *args, **kwargs)
        placed.update(
            device_of(variable.value) for variable in self.variables + self.optimizer.variables
        )
        placed.add(device_of(fk.layers.GFMDecoder()(self(X))["labels"]))
        return history

    monkeypatch.setattr(keras.Model, "fit", recording)
    fk.train_taggers(X, Y[:, :3], validation_data=(X, Y[:, :3]), heads=["gfm_or"], device="gpu:1")
    assert placed == {"cpu:1"}
    assert "Running on cpu:1, in float32" in capsys.readouterr().err


def test_mixed_precision_keeps_the_decision_in_float32(few_epochs, no_saved_model, rng, tmp_path):
    x = rng.normal(size=(300, 3))
    data = write_arff(tmp_path / "toy-train.arff", x, x[:, :2] > 0)
    report = fk.compare(data, device="cpu", mixed_precision=True, out=tmp_path)
    assert report["methods"][report["selected"]]["test"] > 0.85
    assert keras.config.dtype_policy().name == "float32"
    predictor = keras.saving.load_model(tmp_path / "model.keras")
    assert {value.dtype.name for value in predictor.predict(x, verbose=0).values()} == {"float32"}
    assert predictor.model.layers[-1].compute_dtype == "float32"
    assert "bfloat16" in {layer.compute_dtype for layer in predictor.model.layers}


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["auto", "all"])
def test_compare_runs_on_gpus(device, few_epochs, rng, tmp_path):
    x = rng.normal(size=(300, 3))
    data = write_arff(tmp_path / "toy-train.arff", x, x[:, :2] > 0)
    report = fk.compare(data, device=device, mixed_precision=True, out=tmp_path)
    assert report["settings"]["devices"][0] == "gpu:0"
    assert report["settings"]["dtype_policy"] == "mixed_float16"
    assert report["methods"][report["selected"]]["test"] > 0.85
