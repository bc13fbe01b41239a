"""Several devices and machines give what one device gives."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack, nullcontext

import keras
import numpy as np
import pytest
import tensorflow as tf

import fmeasure_keras as fk
from fmeasure_keras import _backend

from support import ON_TENSORFLOW, REPOSITORY, write_images

SETUPS = {
    "adaptive": lambda: (keras.layers.Dense(6, "sigmoid"), fk.losses.AdaptiveBetaBCE()),
    "multinomial": lambda: (fk.layers.GFMMultinomial(6, 4), fk.losses.GFMMultinomialLoss()),
    "ordinal": lambda: (fk.layers.GFMOrdinal(20, 4), fk.losses.GFMOrdinalLoss()),
}


def count_replicas():
    if ON_TENSORFLOW:
        return tf.distribute.get_strategy().num_replicas_in_sync
    distribution = keras.distribution.distribution()
    return distribution.device_mesh.devices.size if distribution else 1


@pytest.mark.backend
@pytest.mark.parametrize(
    "setup", [pytest.param("adaptive", marks=pytest.mark.smoke), "multinomial", "ordinal"]
)
def test_two_devices_train_like_one(setup, rng):
    # With 20 labels, the metric's decoder prunes, and so loops.
    m = 20 if setup == "ordinal" else 6
    x = rng.normal(size=(96, m)).astype("float32")
    y, weights = (x + rng.normal(size=x.shape) > 1).astype("int32"), rng.random(96, "float32")

    def train(scope, replicas):
        keras.utils.set_random_seed(0)
        with scope:
            assert count_replicas() == replicas
            head, loss = SETUPS[setup]()
            model = keras.Sequential([keras.Input((m,)), head])
            metrics, batches = [fk.metrics.FBeta(2)], fk.callbacks.BatchPrecisionRecall()
            if setup == "adaptive":
                metrics += [fk.metrics.FBeta(1, "macro", name="m"), fk.metrics.BatchStatistics()]
            model.compile(keras.optimizers.SGD(0.3), loss, weighted_metrics=metrics)
            callbacks = [batches] if setup == "adaptive" else []
            options = {"epochs": 2, "shuffle": False, "verbose": 0}
            logs = model.fit(x, y, sample_weight=weights, callbacks=callbacks, **options).history
            return [model.get_weights(), logs, batches.history]

    keras.tree.map_structure(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-5, equal_nan=False),
        # MirroredStrategy, or JAX's DataParallel.
        train(_backend.data_parallel(("cpu:0", "cpu:1")), 2),
        train(nullcontext(), 1),
    )


@pytest.mark.slow
@pytest.mark.skipif(not ON_TENSORFLOW, reason="a TensorFlow strategy")
def test_two_processes_train_like_one():
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        hosts = [f"127.0.0.1:{server.getsockname()[1]}" for server in sockets]
    command = [sys.executable, REPOSITORY / "docs/multi_worker.py"]
    results = []
    with ExitStack() as stack:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes = [
            stack.enter_context(subprocess.Popen([*command, *arguments], **pipes))
            for arguments in ([], ["0", *hosts], ["1", *hosts])
        ]
        for process in processes:
            stack.callback(process.kill)
        for process in processes:
            output, errors = process.communicate(timeout=240)
            assert process.returncode == 0, errors
            results.append(json.loads(output))
    alone, *workers = results
    for worker in workers:
        for key in ("kernel", "fbeta", "batch_precision", "batch_recall", "batch_beta_opt"):
            np.testing.assert_allclose(worker[key], alone[key], rtol=1e-3, atol=1e-5)


@pytest.mark.slow
def test_all_devices_share_features_and_fine_tuning(
    few_epochs, fine_tuning_kept, rng, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(_backend, "list_gpus", lambda: ["cpu:0", "cpu:1"])
    # Two devices divide neither count.
    pixels, y = write_images(tmp_path, rng, count=201, side=4)
    paths = sorted((tmp_path / "images").rglob("*.png"), key=lambda path: path.name)
    stack = [keras.layers.Rescaling(1 / 64, -2), keras.layers.Conv2D(8, 3)]
    backbone = keras.Sequential([keras.Input((4, 4, 3)), *stack])
    calls = []

    def recording(method):
        def record(*args, **kwargs):
            calls.append((method.__name__, count_replicas()))
            return method(*args, **kwargs)

        return record

    for name in ("fit", "predict"):
        monkeypatch.setattr(keras.Model, name, recording(getattr(keras.Model, name)))
    model = fk.train_taggers(
        paths,
        y,
        validation_data=(pixels[:33], y[:33]),
        backbone=backbone,
        heads=["br"],
        fine_tune_epochs=1,
        device="all",
    )["br"]
    # The features of both sets of rows, the head on those, the mirror images, the whole network,
    # and its outputs after the epoch.
    features, alone = [("predict", 2)] * 2, ("predict", 1)
    assert calls == [*features, ("fit", 1), alone, ("fit", 2), alone]
    assert "Running on cpu:0, cpu:1" in capsys.readouterr().err
    assert not np.array_equal(model.get_weights()[0], backbone.get_weights()[0])
    assert fk.metrics.FBeta()(y, model(pixels)) > 0.9
