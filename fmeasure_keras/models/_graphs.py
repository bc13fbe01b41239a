"""Any model as a plain graph, with named outputs."""

from collections.abc import Mapping
from typing import Any

import keras

from fmeasure_keras._messages import listing
from fmeasure_keras.models._tools import all_layers

_ID_LAYERS = (
    keras.layers.Embedding,
    keras.layers.Hashing,
    keras.layers.IntegerLookup,
    keras.layers.StringLookup,
)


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
