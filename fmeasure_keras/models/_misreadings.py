"""Refusing a decoder that would take a model's output for what it is not."""

from collections.abc import Mapping
from typing import Any, Literal

import keras
import numpy as np
from keras import layers

from fmeasure_keras.layers import GFMDecoder, GFMMultinomial, GFMOrdinal
from fmeasure_keras.layers._base import ScoreLayer
from fmeasure_keras.layers._heads import IndependentJoint
from fmeasure_keras.losses import GFMMultinomialLoss, GFMOrdinalLoss
from fmeasure_keras.models._graphs import all_layers
from fmeasure_keras.models._preprocessing import is_task
from fmeasure_keras.ops._misread_masks import check_mask_axes
from fmeasure_keras.ops._values import SUM_SLACK, as_float32
from fmeasure_keras.ops.outputs import OutputKind, output_kind

_Scale = Literal["logits", "probabilities"] | None

_HEADS = (GFMMultinomial, GFMOrdinal, IndependentJoint)
_SQUASHES = ("sigmoid", "softmax")
# After these, logits are still logits and probabilities still probabilities.
_NEUTRAL = (
    layers.Dropout,
    layers.Flatten,
    layers.Identity,
    layers.Permute,
    layers.Reshape,
    layers.GlobalAveragePooling1D,
    layers.GlobalAveragePooling2D,
    layers.GlobalMaxPooling1D,
    layers.GlobalMaxPooling2D,
)
_NEUTRAL_OPS = ("Cast", "GetItem", "Reshape", "Squeeze")
_SOFTMAX_LOSSES = (keras.losses.CategoricalCrossentropy, keras.losses.SparseCategoricalCrossentropy)
_PROBE_ROWS = 8
_LARGEST_PROBE = 1e4
_SATURATED = 1e-6
# For an axis of any length.
_PROBE_LENGTH = 64


def check_reading(graph: keras.Model, decoder: ScoreLayer, loss: Any) -> None:
    """Check a graph with one output, given the loss that it was compiled with."""
    if problem := _wrong_axes(graph, decoder, loss) or _wrong_scale(graph, decoder, loss):
        raise ValueError(problem)
    if decoder.task != "labels":
        check_mask_axes(graph.output.shape)


def loss_of(model: keras.Model, names: list[str], name: str) -> Any:
    # A keras-hub task is compiled for softmax logits whatever it is for.
    loss = None if is_task(model) else getattr(model, "loss", None)
    if isinstance(loss, list | tuple):
        loss = dict(zip(names, loss, strict=False))
    return loss.get(name) if isinstance(loss, Mapping) else loss


def _wrong_axes(graph: keras.Model, decoder: ScoreLayer, loss: Any) -> str | None:
    shape = graph.output.shape
    if output_kind(shape) is not OutputKind.JOINT or (decoder.two_class and shape[2] == 2):
        return None
    has_head = any(isinstance(layer, _HEADS) for layer in all_layers(graph))
    is_joint = has_head or isinstance(loss, GFMMultinomialLoss | GFMOrdinalLoss)
    if decoder.task != "labels":
        name = type(decoder).__name__
        problem = f"`{name}` would read this GFM head's output as sequences. Use `GFMDecoder`."
        return problem if is_joint else None
    if is_joint or isinstance(decoder, GFMDecoder):
        return None
    advice = "To decide for each token or step, use `layers.ClassDecoder` or `MaskDecoder`."
    if shape[2] == 2:
        advice = "If it holds two classes for each label, give the decoder two_class=True."
    return (
        f"The model's output has shape {shape}, which a decoder reads as that of a GFM head, but "
        f"the model has no such head, so the labels would be wrong. {advice} For a head of your "
        "own, use `GFMDecoder`."
    )


def _wrong_scale(graph: keras.Model, decoder: ScoreLayer, loss: Any) -> str | None:
    scale = _scale_of(graph)
    scale = scale or _scale_taken_by(loss) or _probed_scale(graph, bool(decoder.from_logits))
    if scale == "logits" and not decoder.from_logits:
        return (
            "The model seems to give logits, and the decoder reads probabilities, so it would give "
            "NaN or wrong labels. Pass from_logits=True to the decoder, or to what fitted it. If "
            "they are probabilities, end the model with `keras.layers.ReLU(max_value=1)`."
        )
    if scale == "probabilities" and decoder.from_logits:
        return (
            "The model gives probabilities, and the decoder reads logits, so it would give wrong "
            "labels. Make or fit the decoder without from_logits."
        )
    if decoder.from_logits is True and isinstance(loss, _SOFTMAX_LOSSES) and not decoder.two_class:
        return (
            "The model is trained for a softmax, and the decoder puts logits through a sigmoid. "
            "Pass from_logits='softmax' to the decoder, or to what fitted it. To use sigmoids "
            "anyway, end the model with one, and leave from_logits out."
        )
    return None


def _scale_taken_by(loss: Any) -> _Scale:
    if isinstance(loss, str):
        return "probabilities" if loss.endswith("crossentropy") else None
    if not isinstance(loss, keras.losses.Loss) or "from_logits" not in loss.get_config():
        return None
    return "logits" if loss.get_config()["from_logits"] else "probabilities"


def _scale_of(model: keras.Model) -> _Scale:
    """Judge by the last step that changes the scale, where that is plain to see."""
    is_sequential = isinstance(model, keras.Sequential)
    steps = model.layers if is_sequential else getattr(model, "operations", [])
    if len(getattr(model, "outputs", [None])) > 1:
        return None
    for step in reversed(steps):
        kind = type(step).__name__
        activation = getattr(getattr(step, "activation", None), "__name__", None)
        is_cast = isinstance(step, layers.Activation) and activation == "linear"
        if isinstance(step, _NEUTRAL) or kind in _NEUTRAL_OPS or is_cast:
            continue
        if isinstance(step, keras.Model):
            return _scale_of(step)
        if isinstance(step, _HEADS) or kind.lower() in _SQUASHES or activation in _SQUASHES:
            return "probabilities"
        is_builtin = type(step).__module__.startswith("keras.")
        return "logits" if is_builtin and activation == "linear" else None
    return None


def _probed_scale(graph: keras.Model, expects_logits: bool) -> _Scale:
    """Run a model whose layers do not tell on a few random rows."""
    rng = np.random.default_rng(0)

    def rows_like(x: keras.KerasTensor) -> np.ndarray:
        shape = (_PROBE_ROWS, *(length or _PROBE_LENGTH for length in x.shape[1:]))
        if not expects_logits:
            return rng.random(shape).astype(x.dtype)
        # Such inputs drive logits far out of [0, 1], and probabilities to its ends.
        return (rng.normal(size=shape).T * np.geomspace(1, _LARGEST_PROBE, shape[0])).T.astype(
            x.dtype
        )

    try:
        outputs = graph(keras.tree.map_structure(rows_like, graph.input), training=False)
    # It may take strings, or refuse these rows in any way. Then nothing can be seen.
    except Exception:
        return None
    values = keras.ops.convert_to_numpy(as_float32(outputs))
    if values.min() < -SUM_SLACK or values.max() > 1 + SUM_SLACK:
        return "logits"
    is_saturated = np.any(np.minimum(values, 1 - values) < _SATURATED) and np.ptp(values) > 0.25
    return "probabilities" if is_saturated and values.min() >= 0 else None
