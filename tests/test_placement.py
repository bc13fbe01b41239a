"""Everything in a step can run on a GPU, and runs where it is told to."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

import fmeasure_keras as fk
from fmeasure_keras import _backend

from instances import EVERYTHING, X, model_with
from support import ON_TENSORFLOW, write_arff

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
    signature = [tf.TensorSpec((None, 6), "float32"), tf.TensorSpec((None, M), "int32")]
    step = tf.function(step_of(model_with(name, M)), input_signature=signature)
    nodes = nodes_of(step.get_concrete_function())
    assert len(nodes) > 50
    assert not {
        (node.op, tf.as_dtype(node.attr["T"].type or 1).name)
        for node in nodes
        if not has_gpu_kernel(node)
    }


@on_tensorflow
@each_instance
def test_a_step_compiles_under_xla(name):
    outputs = tf.function(step_of(model_with(name, 12)), jit_compile=True)(X, Y[:, :12])
    assert all(np.isfinite(value).all() for value in keras.tree.flatten(outputs))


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


def test_mixed_precision_keeps_the_decision_in_float32(few_epochs, rng, tmp_path):
    x = rng.normal(size=(300, 3))
    data = write_arff(tmp_path / "toy-train.arff", x, x[:, :2] > 0)
    report = fk.compare(data, device="cpu", mixed_precision=True, out=tmp_path)
    assert report["methods"][report["selected"]]["test"] > 0.85
    assert keras.config.dtype_policy().name == "float32"
    predictor = keras.saving.load_model(tmp_path / "model.keras")
    assert {value.dtype.name for value in predictor.predict(x, verbose=0).values()} == {"float32"}
    assert "bfloat16" in {layer.compute_dtype for layer in predictor.model.layers}


@pytest.mark.gpu
@each_instance
def test_a_gpu_gives_what_the_cpu_gives(name):
    results = []
    for device in ("cpu:0", "gpu:0"):
        keras.utils.set_random_seed(0)
        with keras.device(device):
            model = model_with(name, M)
            if model.compiled:
                results.append(model.train_on_batch(X, Y, return_dict=True))
            else:
                results.append(model.predict_on_batch(X))
    # A GPU's own matrix products keep about three digits.
    keras.tree.map_structure(lambda a, b: np.testing.assert_allclose(a, b, 1e-2, 1e-3), *results)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["auto", "all"])
def test_compare_runs_on_gpus(device, few_epochs, rng, tmp_path):
    x = rng.normal(size=(300, 3))
    data = write_arff(tmp_path / "toy-train.arff", x, x[:, :2] > 0)
    report = fk.compare(data, device=device, mixed_precision=True, out=tmp_path)
    assert report["settings"]["devices"][0] == "gpu:0"
    assert report["settings"]["dtype_policy"] == "mixed_float16"
    assert report["methods"][report["selected"]]["test"] > 0.85
