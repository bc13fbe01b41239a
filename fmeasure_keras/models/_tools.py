"""Running, copying and looking inside Keras models."""

import math
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from fmeasure_keras._matrices import Matrix, dense

_BATCH_SIZE = 512
_MOST_ENTRIES_A_BATCH = 2**23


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
