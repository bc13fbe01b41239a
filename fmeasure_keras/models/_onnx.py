"""ONNX files that name their labels, and that ONNX Runtime has been seen to run."""

import json
import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fmeasure_keras._utils.extras import import_extra
from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.messages import option, quiet_logger, summary_of

_ONNX = option("onnx")
_PROBE_ROWS = 2
# For an axis of any length.
_PROBE_LENGTH = 64
# The runtime approximates the sigmoid, and a backbone may compute in 16 bits.
_TOLERANCE = 0.02


def require_onnx() -> None:
    if keras.backend.backend() != "tensorflow":
        raise ValueError(f"{_ONNX} needs the TensorFlow backend. Set KERAS_BACKEND=tensorflow.")
    with warnings.catch_warnings(action="ignore"):
        for module in ("tf2onnx", "onnxruntime"):
            import_extra(module, "onnx", _ONNX)


def check_onnx_export(backbone: keras.Model) -> None:
    """Raise before training if a model that starts with this could not be written after it."""
    if backbone.input.dtype == "string":
        raise ValueError(
            f"ONNX lacks the operations that read raw text. Leave {_ONNX} out, and serve the "
            "SavedModel."
        )
    try:
        with tempfile.TemporaryDirectory() as scratch:
            write_onnx(backbone, Path(scratch, "backbone.onnx"))
    # A converter can raise anything.
    except Exception as error:
        raise ValueError(
            f"This backbone cannot be converted to ONNX ({summary_of(error)}). Choose another, or "
            f"leave {_ONNX} out."
        ) from error


def write_onnx(model: keras.Model, path: Path) -> None:
    """Export a model, and try the file. The converter writes one even if it lacks an operation."""
    import onnxruntime

    shape = [length or _PROBE_LENGTH for length in model.input.shape[1:]]
    probe = np.random.default_rng(0).dirichlet(np.ones(shape[-1]), (_PROBE_ROWS, *shape[:-1]))
    probe = probe.astype("float32")
    expected: Any = model(probe, training=False)
    with warnings.catch_warnings(action="ignore"), quiet_logger("tf2onnx"):
        model.export(os.fspath(path), format="onnx", verbose=False)

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = ["marginals"] if isinstance(expected, dict) else None
    (served,) = session.run(names, {session.get_inputs()[0].name: probe})
    values = keras.ops.convert_to_numpy(expected["marginals"] if names else expected)
    if not np.abs(served - values).max() <= _TOLERANCE * max(np.abs(values).max(), 1):
        raise ValueError("ONNX Runtime gives other outputs than Keras does.")


def add_names(path: StrPath, **lists: list[str] | None) -> None:
    import onnx

    model = onnx.load(os.fspath(path))
    for key, names in lists.items():
        if names is not None:
            model.metadata_props.add(key=key, value=json.dumps(names))
    onnx.save(model, os.fspath(path))
