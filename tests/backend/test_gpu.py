"""A real GPU against the CPU, on any backend."""

import keras
import numpy as np
import pytest

from instances import EVERYTHING, X, exact_parts, model_with
from support import assert_close, to_numpy

pytestmark = pytest.mark.gpu

# Enough labels for every stage of pruning.
M = 70
Y = (np.random.default_rng(0).random((len(X), M)) < 0.05).astype("int32")


def on_each_device(compute):
    results = []
    for device in ("cpu:0", "gpu:0"):
        keras.utils.set_random_seed(0)
        with keras.device(device):
            results.append(compute())
    return results


@pytest.mark.parametrize("name", EVERYTHING)
def test_a_step_gives_what_it_gives_on_the_cpu(name):
    # PyTorch draws other initial weights on each device.
    weights = model_with(name, M).get_weights()

    def step():
        model = model_with(name, M)
        model.set_weights(weights)
        if model.compiled:
            return model.train_on_batch(X, Y, return_dict=True)
        return model.predict_on_batch(X)

    # The products of the model's own Dense layers keep about three digits on a GPU.
    keras.tree.map_structure(
        lambda a, b: np.testing.assert_allclose(a, b, 1e-2, 1e-3), *on_each_device(step)
    )


def test_decisions_lose_no_digits():
    def decide():
        return [to_numpy(layer(x)) for layer, x in exact_parts(np.random.default_rng(0))]

    assert_close(*on_each_device(decide))
