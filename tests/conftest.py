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
    from tensorflow.python import pywrap_tfe

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def has_gpu():
    if keras.backend.backend() == "torch":
        import torch

        return torch.cuda.is_available()
    return _backend._active.count_gpus() > 0


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("there is no GPU")


@pytest.fixture(autouse=True)
def _seeded():
    with pytest.MonkeyPatch.context() as patch:
        if keras.backend.backend() == "tensorflow":
            # Seeding would drop every optimised graph, and the next test would optimise it again.
            patch.setattr(pywrap_tfe, "TFE_ContextClearCaches", lambda _: None)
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
def op_by_op(monkeypatch):
    """Keep eager calls eager. TensorFlow would trace a graph for them, which takes seconds."""
    monkeypatch.setattr(
        "fmeasure_keras.ops._values.replay", lambda function, tensors, _: function(*tensors)
    )


@pytest.fixture
def unoptimised_graphs():
    """TensorFlow takes longer to optimise a graph than a few steps of it take."""
    if keras.backend.backend() != "tensorflow":
        yield
        return
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    yield
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


@pytest.fixture
def few_epochs(unoptimised_graphs, monkeypatch):
    """On separable toy data the loss falls for ever, so early stopping never ends a run."""
    monkeypatch.setattr("fmeasure_keras.study.recipes._training._MAX_EPOCHS", 12)
    monkeypatch.setattr("fmeasure_keras.study.recipes._mlp._MAX_EPOCHS", 3)


@pytest.fixture
def no_saved_model(monkeypatch):
    """Leave a run's SavedModel empty, where another test exports the same kind of model."""
    monkeypatch.setattr(
        "fmeasure_keras.runs._results.export_saved_model", lambda _, path: path.mkdir()
    )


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


@pytest.fixture
def fine_tuning_kept(monkeypatch):
    """Keep the second stage though it gains nothing, as where the frozen network is perfect."""
    monkeypatch.setattr("fmeasure_keras.study.recipes._fine_tuning.optimism_of_best", lambda *_: -1)
