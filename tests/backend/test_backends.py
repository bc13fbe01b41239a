"""JAX and PyTorch need no TensorFlow for the core, and whatever does need it says so at once."""

import contextlib
import importlib.util
import io
import json
import os
import re
import traceback
from pathlib import Path

import keras
import numpy as np
import pytest

import fmeasure_keras as fk
from fmeasure_keras import cli

from instances import EVERYTHING, exact_parts, model_with, run
from processes import run_python
from support import (
    ON_TENSORFLOW,
    ON_TORCH,
    TESTS,
    assert_close,
    head_output,
)

OTHERS = [name for name in ("jax", "torch") if importlib.util.find_spec(name)]
SELECT = ["select", "oof.csv", "--quiet"]


def use_the_core(folder):
    """Train, select a rule, save and tag, from the same weights and rows on any backend."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 6)).astype("float32")
    y = x[:, :3] + rng.normal(size=(200, 3)) > 1
    refit, recorder = fk.callbacks.RefitDecoder((x, y)), fk.callbacks.BatchPrecisionRecall()
    runs = [
        (fk.layers.GFMOrdinal(3, 3), fk.losses.GFMOrdinalLoss(), fk.metrics.FBeta(), [refit]),
        (fk.layers.GFMMultinomial(3, 3), fk.losses.GFMMultinomialLoss(), fk.metrics.FBeta(), []),
        (
            keras.layers.Dense(3, "sigmoid"),
            fk.losses.AdaptiveBetaBCE(fk.ops.GaussianPrior(2, 0.5)),
            fk.metrics.BatchStatistics(prior=fk.ops.GaussianPrior(2, 0.5)),
            [recorder],
        ),
    ]
    results = []
    for head, loss, metric, callbacks in runs:
        model = keras.Sequential([keras.Input((6,)), head])
        model.set_weights([rng.normal(0, 0.1, weight.shape) for weight in model.get_weights()])
        model.compile(keras.optimizers.SGD(0.3), loss, metrics=[metric])
        model.fit(x, y, batch_size=50, epochs=2, shuffle=False, callbacks=callbacks, verbose=0)
        results.append(model.evaluate(x, y, verbose=0, return_dict=True))
    decoder, report = fk.select_decoder(y, model(x), average="macro")
    path = Path(folder, "model.keras")
    fk.with_decoder(model, decoder, feature_names=list("abcdef")).save(path)
    np.savetxt(Path(folder, "x.csv"), x, delimiter=",", header="a,b,c,d,e,f", comments="")
    fk.predict(path, Path(folder, "x.csv"), out=Path(folder, "tags.csv"), overwrite=True)
    return {
        "logs": results,
        "beta_opt": recorder.history["beta_opt"],
        "refitted": refit.predictor.predict(x, verbose=0)["labels"].tolist(),
        "rules": {name: rule.fbeta for name, rule in report.rules.items()},
        "tags": list(Path(folder, "tags.csv").read_bytes()),
    }


def refusals():
    predictor = fk.with_decoder(
        keras.Sequential([keras.Input((4, 4, 3)), keras.layers.GlobalMaxPooling2D()]),
        fk.layers.ThresholdDecoder(from_logits=True),
    )
    x = np.zeros((4, 2))
    calls = {
        "export_saved_model": lambda: fk.export_saved_model(predictor, "saved"),
        "export": lambda: predictor.export("model.onnx", "onnx"),
        "compare": fk.compare,
        "train_taggers": lambda: fk.train_taggers(x, x, validation_data=(x, x)),
        "image_dataset": lambda: fk.data.image_dataset(fk.data.Labels(["a"], ["b"], [[1]]), "."),
        "load_tfds": lambda: fk.data.load_tfds("voc/2007"),
        "folder of images": lambda: fk.predict(predictor, "."),
    }
    for name, call in calls.items():
        with pytest.raises((ImportError, ValueError), match=f"{name}.* needs .*TensorFlow"):
            call()
    if ON_TORCH:
        return
    with contextlib.redirect_stderr(io.StringIO()) as said:
        assert cli.main([*SELECT, "--out", "rule"]) == 1
    assert re.search("select.* needs .*TensorFlow", said.getvalue())


@pytest.mark.slow
@pytest.mark.parametrize("backend", OTHERS)
def test_the_core_gives_the_same_without_tensorflow(backend, tmp_path, monkeypatch):
    expected = use_the_core(tmp_path)
    Path("oof.csv").write_text("churn,p\n" + "".join(f"{i % 2},{i / 40}\n" for i in range(40)))
    script = """
import json, sys
sys.modules["tensorflow"] = None
import test_backends
print(json.dumps(test_backends.use_the_core(".")))
test_backends.refusals()
"""
    monkeypatch.setenv(
        "PYTHONPATH", f"{TESTS}{os.pathsep}{Path(__file__).parent}", prepend=os.pathsep
    )
    monkeypatch.setenv("KERAS_BACKEND", backend)
    assert_close(json.loads(run_python(script, cwd=tmp_path)), expected)
    written = {path.name for path in tmp_path.iterdir()}
    assert written == {"model.keras", "oof.csv", "tags.csv", "x.csv"}
    # Nothing but TensorFlow was missing for the command that was refused.
    assert cli.main(SELECT) == 0


@pytest.mark.skipif(not ON_TORCH, reason="the other backends write a SavedModel too")
def test_select_on_pytorch_writes_all_but_a_saved_model():
    Path("oof.csv").write_text("churn,p\n" + "".join(f"{i % 2},{i / 40}\n" for i in range(40)))
    assert cli.main([*SELECT, "--out", "rule"]) == 0
    written = {x.name for x in Path("rule").iterdir()}
    assert written == {"mistakes.html", "model.keras", "report.html", "report.json"}
    assert "tf.saved_model" not in Path("rule/report.html").read_text("utf-8")
    assert fk.predict("rule", "oof.csv", out="tags.csv") == 40


@pytest.mark.skipif(not ON_TORCH, reason="only PyTorch has this tracer")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["LFPDecoder", "GFMDecoder", "MaskDecoder"])
def test_tracing_a_search_is_refused(name, rng):
    import torch

    decoder, x = getattr(fk.layers, name)(), torch.tensor(head_output(rng, 4, 5, 3))
    with pytest.raises(ValueError, match=r"torch\.jit\.trace.*torch\.compile"):
        torch.jit.trace(lambda x: decoder(x)["labels"], x)


@pytest.mark.skipif(not ON_TORCH, reason="PyTorch's own tensors and modes")
def test_what_only_torch_does(rng):
    import torch

    output = head_output(rng, 9, 20, 4)
    for decoder in (fk.layers.GFMDecoder(), fk.layers.LFPDecoder(), fk.layers.MaskDecoder()):
        expected = decoder(output)
        with torch.autocast("cpu"):
            assert_close(decoder(output), expected)
        with pytest.raises(ValueError, match="NaN"):
            decoder(output * np.nan)
    cuts = torch.nn.Parameter(torch.full((3,), 0.4))
    assert_close(fk.layers.ThresholdDecoder(cuts).threshold.numpy(), 0.4)


@pytest.mark.skipif(not ON_TORCH, reason="PyTorch's compiler")
def test_no_operator_mixes_a_tensor_and_a_variable(monkeypatch):
    """`torch.compile` can reuse the graph of `x * variable` for `x + variable`."""
    convert, places = keras.Variable.__torch_function__, set()

    def recording(cls, *args, **kwargs):
        caller = traceback.extract_stack()[-2]
        if caller.filename.startswith(fk.__path__[0]):
            places.add(f"{caller.filename}:{caller.lineno}")
        return convert(*args, **kwargs)

    monkeypatch.setattr(keras.Variable, "__torch_function__", classmethod(recording))
    for name in EVERYTHING:
        run(model_with(name))
    assert not places


@pytest.mark.skipif(not ON_TORCH, reason="PyTorch's devices")
def test_no_tensor_is_made_without_a_device(rng, tmp_path):
    """Such a tensor is on the CPU, and cannot meet one on CUDA or MPS."""
    import torch

    makers = {"arange", "as_tensor", "empty", "eye", "full", "linspace", "ones", "tensor", "zeros"}
    strays = set()

    class Recording(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if getattr(function, "__name__", "") in makers and not (kwargs or {}).get("device"):
                stack = traceback.extract_stack()
                ours = [x for x in stack if x.filename.startswith(fk.__path__[0])]
                # PyTorch's loader of batches draws its seed on the CPU.
                if ours and not stack[-2].filename.endswith("dataloader.py"):
                    strays.add(f"{ours[-1].filename}:{ours[-1].lineno}")
            return function(*args, **(kwargs or {}))

    with Recording():
        use_the_core(tmp_path)
        for layer, x in exact_parts(rng):
            layer(x)
        for name in EVERYTHING:
            run(model_with(name))
        fk.ops.gfm(head_output(rng, 2, 3, 3)[:, :-1, 1:], np.zeros(2))
        fk.metrics.FBeta(decoder=fk.layers.MaskDecoder())(*np.ones((2, 1, 9, 2)))
    assert not strays


@pytest.mark.skipif(not ON_TORCH, reason="PyTorch's precision")
def test_a_lower_precision_of_products_changes_no_decision(rng):
    import torch

    def as_tf32(x):
        is_float32 = torch.is_tensor(x) and x.dtype == torch.float32
        return (x.contiguous().view(torch.int32) & -(2**13)).view(x.dtype) if is_float32 else x

    class Rounding(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            is_product = getattr(function, "__name__", "") in ("matmul", "einsum")
            return function(*(map(as_tf32, args) if is_product else args), **(kwargs or {}))

    parts = exact_parts(rng)
    expected = [layer(x) for layer, x in parts]
    torch.set_float32_matmul_precision("high")
    try:
        with Rounding():
            found = [layer(x) for layer, x in parts]
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert_close(found, expected)


def test_a_backend_that_no_test_runs_is_refused(monkeypatch):
    script = """
import pytest
with pytest.raises(ImportError, match="numpy backend.*tensorflow, jax or torch"):
    import fmeasure_keras
"""
    monkeypatch.setenv("KERAS_BACKEND", "numpy")
    run_python(script)


@pytest.mark.skipif(not ON_TENSORFLOW, reason="only TensorFlow replays eager calls as graphs")
def test_gradients_pass_through_an_eager_decoder_to_its_marginals():
    import tensorflow as tf

    logits = tf.zeros((2, 3))
    with tf.GradientTape() as tape:
        tape.watch(logits)
        marginals = fk.layers.LFPDecoder(from_logits=True)(logits)["marginals"]
    assert_close(tape.gradient(marginals, logits), 0.25)
