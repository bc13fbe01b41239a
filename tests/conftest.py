import importlib.util
import os

import keras
import numpy as np
import pytest
from hypothesis import settings

from fmeasure_keras import _backend

# Two logical devices stand in for two GPUs. Unoptimised machine code is quicker to compile.
os.environ["XLA_FLAGS"] = (
    "--xla_force_host_platform_device_count=2 --xla_backend_optimization_level=0"
)
# Workers inherit this. BLAS threads spin while they wait, on the core of another worker.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
if importlib.util.find_spec("tensorflow"):
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def has_gpu():
    if keras.backend.backend() == "torch":
        import torch

        return torch.cuda.is_available()
    return _backend._active.count_gpus() > 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("there is no GPU")


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def real_data(request):
    folder = os.environ.get("FMEASURE_DATA")
    if not folder or not (path := request.config.invocation_params.dir / folder).is_dir():
        pytest.skip("FMEASURE_DATA does not name a folder of real data sets")
    return path.resolve()


@pytest.fixture(params=["mixed_float16", "mixed_bfloat16"])
def mixed_precision(request):
    keras.config.set_dtype_policy(request.param)
    yield
    keras.config.set_dtype_policy("float32")


@pytest.fixture
def few_epochs(monkeypatch):
    """On separable toy data the loss falls for ever, so early stopping never ends a run."""
    monkeypatch.setattr("fmeasure_keras.study.recipes._training._MAX_EPOCHS", 12)
    monkeypatch.setattr("fmeasure_keras.study.recipes._mlp._MAX_EPOCHS", 3)


@pytest.fixture(scope="session")
def vgg16_weights(tmp_path_factory):
    """Random weights that keep activations near the size that ImageNet's do."""
    network = keras.applications.VGG16(include_top=False, weights=None)
    rng = np.random.default_rng(0)
    weights = [
        rng.normal(0, np.sqrt(2 / np.prod(w.shape[:-1])), w.shape) if w.ndim > 1 else w
        for w in network.get_weights()
    ]
    network.set_weights([weights[0] / 20, *weights[1:]])
    path = tmp_path_factory.mktemp("vgg16") / "vgg16.weights.h5"
    network.save_weights(path)
    return path
