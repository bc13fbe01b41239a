"""The base of the layers that read a model's output: decoders and calibrations."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
from keras import ops

from fmeasure_keras._arguments import check_label_count, check_names
from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras._frames import (
    column_names,
    column_order,
    is_list_of_outputs,
    stacked_outputs,
    values_of,
)
from fmeasure_keras.layers._base import FittedLayer
from fmeasure_keras.ops import as_float32
from fmeasure_keras.ops.heads import Form, Output, count_labels


class ScoreLayer(FittedLayer):
    """Brings any model's output to probabilities, and checks them. `Decoder` has the arguments."""

    def __init__(
        self,
        *,
        from_logits: bool = False,
        two_class: bool = False,
        label_names: Iterable[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._form = Form(bool(from_logits), bool(two_class))
        self._label_names = None if label_names is None else check_names("label_names", label_names)

    # These shape the graph, so they cannot change.
    @property
    def from_logits(self) -> bool:
        return self._form.from_logits

    @property
    def two_class(self) -> bool:
        return self._form.two_class

    @property
    def label_names(self) -> list[str] | None:
        return None if self._label_names is None else list(self._label_names)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if self.two_class and is_list_of_outputs(inputs):
            inputs = stacked_outputs(inputs)
        names = column_names(inputs)
        order = column_order(names, self.label_names, "The DataFrame", f"`{self.name}`")
        if order is None:
            return super().__call__(values_of(inputs), *args, **kwargs)

        def in_given_order(x: Tensor) -> Tensor:
            return ops.take(x, np.argsort(order), axis=1) if len(x.shape) == 2 else x

        outputs = super().__call__(np.asarray(values_of(inputs))[:, order], *args, **kwargs)
        return keras.tree.map_structure(in_given_order, outputs)

    def build(self, input_shape: Shape) -> None:
        self._count_labels(input_shape)

    def call(self, inputs: Tensor) -> Any:
        inputs = as_float32(inputs)
        # One layer may serve several models, so `build` alone does not see every shape.
        self._count_labels(inputs.shape)
        return self._apply(self._form.read(inputs, "inputs"))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **_reading_of(self)}

    def _count_labels(self, input_shape: Shape) -> int:
        num_labels = self._check_input(self._form.shape_of(input_shape))
        if self._label_names is not None:
            check_label_count("label_names", len(self._label_names), "the input", num_labels)
        return num_labels

    def _check_input(self, input_shape: Shape) -> int:
        """Raise if probabilities of this shape will not do, and return the number of labels."""
        return count_labels(input_shape, "inputs")

    def _apply(self, output: Output) -> Any:
        raise NotImplementedError


def reading_like(inner: ScoreLayer, **arguments: Any) -> dict[str, Any]:
    """Return the arguments of a layer that reads a model's output on behalf of an inner one."""
    return arguments | {name: value for name, value in _reading_of(inner).items() if value}


def _reading_of(layer: ScoreLayer) -> dict[str, Any]:
    return {
        "from_logits": layer.from_logits,
        "two_class": layer.two_class,
        "label_names": layer.label_names,
    }
