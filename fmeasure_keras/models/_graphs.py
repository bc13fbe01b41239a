"""Looking inside any Keras model: its graph, outputs and images. Running and copying it."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import layers

from fmeasure_keras._utils.matrices import Matrix, dense
from fmeasure_keras._utils.messages import listing

_ID_LAYERS = (
    keras.layers.Embedding,
    keras.layers.Hashing,
    keras.layers.IntegerLookup,
    keras.layers.StringLookup,
)

# ITU-R BT.601, as in Pillow and `tf.image`.
_LUMA = np.array([0.299, 0.587, 0.114], "float32")

_BATCH_SIZE = 512
_MOST_ENTRIES_A_BATCH = 2**23


def graph_of(model: keras.Model) -> tuple[keras.Model, list[str]]:
    """Return the model's layers as a new model, without its optimizer, loss and metrics.

    Also returns the names of its outputs. Several come as a dict.
    """
    outputs: Any
    if isinstance(model, keras.Sequential) and model.built and hasattr(model, "inputs"):
        inputs, outputs = model.inputs[0], model.outputs
    elif hasattr(model, "inputs"):
        inputs, outputs = model.input, model.output
    else:
        inputs = _input_of_subclass(model)
        outputs = model(inputs)
    named = name_outputs(model, outputs)
    outputs = named if len(named) > 1 else next(iter(named.values()))
    return keras.Model(inputs, outputs, name=model.name), list(named)


def name_outputs(model: keras.Model, outputs: Any) -> dict[str, Any]:
    """Return what the model gave, by its keys, or else its layers' names, or else by place."""
    flat = keras.tree.flatten(outputs)
    if isinstance(outputs, Mapping) and not any(map(keras.tree.is_nested, outputs.values())):
        return {str(key): value for key, value in outputs.items()}
    names = getattr(model, "output_names", None) or ()
    if len(set(names)) != len(flat):
        names = [f"output_{index}" for index in range(len(flat))]
    return dict(zip(names, flat, strict=True))


def choose_output(names: list[str], output: str | int | None) -> str:
    if isinstance(output, int) and -len(names) <= output < len(names):
        return names[output]
    if isinstance(output, str) and output in names:
        return output
    if output is None and len(names) == 1:
        return names[0]
    raise ValueError(
        f"`output` must say which of the model's outputs to decode: {listing(names, len(names))}, "
        f"or its place among those, from 0. Received: {output=}"
    )


def _input_of_subclass(model: keras.Model) -> keras.KerasTensor:
    # A subclassed model has no graph, but it remembers the shape that built it.
    shape = (model.get_build_config() or {}).get("input_shape")
    # It does not remember the dtype, and float32 would change large ids.
    takes_ids = any(isinstance(layer, _ID_LAYERS) for layer in all_layers(model))
    if takes_ids or not isinstance(shape, tuple | list) or not isinstance(shape[-1], int):
        raise ValueError(
            "The inputs of `model` are not known. Start it with `keras.Input`, or wrap it: "
            "`inputs = keras.Input(shape, dtype=dtype)`, then "
            "`model = keras.Model(inputs, model(inputs))`."
        )
    return keras.Input(shape[1:])


def in_parallel(graphs: Mapping[str, keras.Model]) -> keras.Model:
    """Return one model that gives each of these the same input, and returns a dict."""
    first, *_ = graphs.values()
    inputs = first.input
    owners = Counter(id(layer) for x in graphs.values() for layer in all_layers(x) if layer.weights)
    outputs = {}
    for place, (name, graph) in enumerate(graphs.items()):
        if max(owners.values(), default=0) <= 1:
            # Models that were loaded from files often have the same names, for their layers too.
            graph.name = f"model_{place}"
            outputs[name] = graph(inputs)
        elif graph.input is inputs:
            outputs[name] = graph.output
        else:
            # Keras cannot load a layer that is in two nested models, so these go in one graph.
            flat = keras.models.clone_model(graph, inputs, clone_function=lambda layer: layer)
            outputs[name] = flat.output
    return keras.Model(inputs, outputs, name="models")


def image_size_of(model: keras.Model) -> tuple[int, int] | None:
    """Return the size that images may be resized to first, or None if the model needs their own."""
    inputs = getattr(model, "inputs", None)
    if inputs and all(inputs[0].shape[1:3]):
        return tuple(inputs[0].shape[1:3])
    operations = getattr(model, "operations", model.layers)
    first = next((x for x in operations if not isinstance(x, layers.InputLayer)), None)
    if isinstance(first, keras.Model):
        return image_size_of(first)
    if not isinstance(first, layers.Resizing):
        return None
    options = (first.crop_to_aspect_ratio, first.pad_to_aspect_ratio, first.antialias)
    is_plain = first.interpolation == "bilinear" and not any(options)
    return (first.height, first.width) if is_plain else None


def in_channels_of(model: keras.Model, images: Any) -> Any:
    """Turn RGB arrays or TensorFlow tensors grey, if the model has one channel."""
    if model.input.shape[3] == 3:
        return images
    return sum(images[..., channel, None] * weight for channel, weight in enumerate(_LUMA))


def outputs_of(model: keras.Model, x: Matrix) -> np.ndarray:
    """Return `model.predict(x)`, without tracing a graph, which takes longer than one pass."""
    size = min(math.ceil(_MOST_ENTRIES_A_BATCH / math.prod(x.shape[1:])), _BATCH_SIZE)
    batches = (dense(x[start : start + size]) for start in range(0, x.shape[0], size))
    return np.concatenate([keras.ops.convert_to_numpy(model(batch)) for batch in batches])


def trainable_copy(model: keras.Model) -> keras.Model:
    """Return a copy with its own weights, all trainable but for batch normalisation."""
    try:
        copy = keras.models.clone_model(model, recursive=True)
        copy.set_weights(model.get_weights())
    except (TypeError, ValueError, NotImplementedError) as error:
        raise ValueError(
            "Fine-tuning copies the backbone, so each of its custom layers and models needs "
            "`get_config` and `from_config`. Add them, or leave the backbone frozen."
        ) from error
    layers = all_layers(copy)
    # Setting it on the copy alone does not reach every layer of a nested model.
    for layer in layers:
        layer.trainable = True
    for layer in layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            # New batch statistics would change every feature under a head that is already trained.
            layer.trainable = False
    return copy


def all_layers(model: keras.Model) -> list[keras.Layer]:
    """Return the model and every layer in it. Keras' `layers` hides those inside other layers."""
    found = []
    visited: dict[int, Any] = {}
    pending: list[Any] = [model]
    while pending:
        item = pending.pop()
        if id(item) in visited:
            continue
        visited[id(item)] = item
        if isinstance(item, keras.Layer):
            found.append(item)
            pending += vars(item).values()
        elif isinstance(item, Mapping):
            pending += item.values()
        elif isinstance(item, list | tuple | set):
            pending += item
    return found
