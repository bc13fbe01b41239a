"""ONNX files that name their labels, and that ONNX Runtime has been seen to run."""

import json
import os
import tempfile
import warnings
from collections.abc import Iterable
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
# A backbone may compute in 16 bits.
_TOLERANCE = 0.02
# Rounding may put a score that lies on a threshold on its other side.
_MOST_ROWS_CHANGED = 1e-3
_TIED_F = 1e-5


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
            _try_backbone(backbone, Path(scratch, "backbone.onnx"))
    # A converter can raise anything.
    except Exception as error:
        raise ValueError(
            f"This backbone cannot be converted to ONNX ({summary_of(error)}). Choose another, or "
            f"leave {_ONNX} out."
        ) from error


def write_onnx(predictor: keras.Model, batches: Iterable[np.ndarray], path: Path) -> None:
    """Export a predictor, and check that the file gives its labels for these held-out inputs."""
    # Keras exports only a model that has been called.
    cases = [
        (x, keras.tree.map_structure(keras.ops.convert_to_numpy, predictor(x))) for x in batches
    ]
    session = _exported(predictor, path)
    names = [name for name in ("labels", "expected_f") if name in predictor.output]
    rows = changed = 0
    for x, expected in cases:
        labels, *scores = session.run(names, {session.get_inputs()[0].name: x})
        differs = (labels != expected["labels"]).any(axis=1)
        if scores:
            # Of two sets that expect the same F, either is right.
            differs &= ~np.isclose(scores[0], expected["expected_f"], rtol=_TIED_F, atol=0)
        rows += len(x)
        changed += differs.sum()
    if changed > _MOST_ROWS_CHANGED * rows:
        raise ValueError(
            f"ONNX Runtime gives other labels than Keras for {changed:,} of {rows:,} held-out rows."
        )


def _try_backbone(backbone: keras.Model, path: Path) -> None:
    shape = [length or _PROBE_LENGTH for length in backbone.input.shape[1:]]
    probe = np.random.default_rng(0).random((_PROBE_ROWS, *shape), "float32")
    expected = keras.ops.convert_to_numpy(backbone(probe, training=False))
    session = _exported(backbone, path)
    (served,) = session.run(None, {session.get_inputs()[0].name: probe})
    if not np.abs(served - expected).max() <= _TOLERANCE * max(np.abs(expected).max(), 1):
        raise ValueError("ONNX Runtime gives other outputs than Keras does.")


def _exported(model: keras.Model, path: Path) -> Any:
    """Return a session of the model's file. The converter writes one even if it lacks an op."""
    import onnxruntime

    with warnings.catch_warnings(action="ignore"), quiet_logger("tf2onnx"):
        model.export(os.fspath(path), format="onnx", verbose=False)
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def add_names(path: StrPath, **lists: list[str] | None) -> None:
    import onnx

    model = onnx.load(os.fspath(path))
    for key, names in lists.items():
        if names is not None:
            model.metadata_props.add(key=key, value=json.dumps(names))
    onnx.save(model, os.fspath(path))
