"""The bases of the layers: in float32, with fitted values, and reading a model's output."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from fmeasure_keras._backend import Shape, Tensor, anonymous_variables
from fmeasure_keras._utils.arguments import (
    FromLogits,
    check_finite,
    check_from_logits,
    check_label_count,
    check_names,
    check_positive,
)
from fmeasure_keras._utils.frames import (
    absent_first,
    column_order,
    headings_of,
    is_list_of_outputs,
    stacked_outputs,
    with_columns,
)
from fmeasure_keras.ops._tasks import logits_for
from fmeasure_keras.ops._values import as_float32, as_tensor
from fmeasure_keras.ops.outputs import Form, Output, count_labels


class Float32Layer(keras.layers.Layer):
    """A layer that stays float32 under any dtype policy: half precision would change decisions."""

    # The arguments that its config stores, from its attributes of the same names.
    _stored: ClassVar[Sequence[str]] = ()

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    def get_config(self) -> dict[str, Any]:
        arguments = {name: getattr(self, name) for name in self._stored}
        return super().get_config() | keras.saving.serialize_keras_object(arguments)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        arguments = {name: config[name] for name in cls._stored if name in config}
        return cls(**config | keras.saving.deserialize_keras_object(arguments))


class FittedLayer(Float32Layer):
    """A layer whose weights, if it has any, are its arguments of the same names."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._fitted_names: tuple[str, ...] = ()

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in getattr(self, "_fitted_names", ()) or isinstance(value, keras.Variable):
            super().__setattr__(name, value)
            return
        # Compiled graphs hold the variable, so it must stay. The constructor checks the value.
        variable = getattr(self, name)
        arguments = keras.saving.deserialize_keras_object(self.get_config())
        new = getattr(type(self)(**{**arguments, name: value}), name)
        if new.shape not in ((), variable.shape):
            raise ValueError(
                f"`{name}` has the shape {tuple(variable.shape)}. "
                f"For {tuple(new.shape)}, make a new layer."
            )
        variable.assign(np.broadcast_to(new.numpy(), variable.shape))

    def get_config(self) -> dict[str, Any]:
        # Fitted values go in the config too: for a decoder inside a metric, Keras saves no more.
        fitted = {name: getattr(self, name).numpy().tolist() for name in self._fitted_names}
        return {**super().get_config(), **fitted}

    def _add_fitted(self, name: str, value: np.ndarray) -> keras.Variable:
        self._fitted_names += (name,)
        initializer = keras.initializers.Constant(value)
        # `add_weight` would open this layer's scope inside the anonymous one, were it not open.
        with keras.name_scope(self.name, caller=self), anonymous_variables():
            return self.add_weight(
                name=name, shape=value.shape, initializer=initializer, trainable=False
            )

    def _add_all_fitted(self, arrays: Mapping[str, np.ndarray], shapes: Sequence[Shape]) -> None:
        for (name, array), shape in zip(arrays.items(), shapes, strict=True):
            if array.shape != shape:
                raise ValueError(f"`{name}` must have shape {shape}. Received: {array.shape}")
            setattr(self, name, self._add_fitted(name, array))


class ScoreLayer(FittedLayer):
    """Brings any model's output to probabilities, and checks them. `Decoder` has the arguments."""

    # Which kind of decision it serves.
    task = "labels"

    def __init__(
        self,
        *,
        from_logits: FromLogits = False,
        two_class: bool | Sequence[str] = False,
        label_names: Iterable[str] | None = None,
        logit_offset: float = 0.0,
        logit_scale: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._label_names = None if label_names is None else check_names("label_names", label_names)
        is_one_label = len(self._label_names or ()) <= 1
        self._form = Form(
            check_from_logits(from_logits),
            bool(two_class),
            is_one_label,
            float(check_finite("logit_offset", logit_offset, ranks=(0,))),
            check_positive("logit_scale", logit_scale),
        )
        if self._form.is_rescaled and not from_logits:
            raise ValueError("`logit_offset` and `logit_scale` need from_logits=True.")
        self._class_names = None
        if isinstance(two_class, list | tuple):
            self._class_names = tuple(check_names("two_class", two_class))

    # These shape the graph, so they cannot change.
    @property
    def from_logits(self) -> FromLogits:
        return self._form.from_logits

    @property
    def two_class(self) -> bool:
        return self._form.two_class

    @property
    def logit_offset(self) -> float:
        return self._form.logit_offset

    @property
    def logit_scale(self) -> float:
        return self._form.logit_scale

    @property
    def label_names(self) -> list[str] | None:
        return None if self._label_names is None else list(self._label_names)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        call = super().__call__
        return self._in_own_order(lambda x: call(x, *args, **kwargs), inputs)

    def build(self, input_shape: Shape) -> None:
        self._count_labels(input_shape)

    def call(self, inputs: Tensor) -> Any:
        return self._apply(self._read(inputs))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **_reading_of(self)}

    def _read(self, inputs: Tensor) -> Output:
        return self._form.read(self._checked(inputs), "inputs")

    def _checked(self, inputs: Tensor) -> Tensor:
        inputs = as_float32(inputs)
        # One layer may serve several models, so `build` alone does not see every shape.
        self._count_labels(inputs.shape)
        return inputs

    def _of_logits(self, logits: Any) -> Any:
        """Call a layer that reads probabilities on logits."""
        form = replace(self._form, from_logits=logits_for(self.task, True))
        return self._in_own_order(lambda x: self(form.probabilities(x, "y_pred")), logits)

    def _in_own_order(self, compute: Callable[[Tensor], Any], inputs: Any) -> Any:
        """Give `compute` an array with this layer's columns, and answer in those of `inputs`."""
        return self._in_order_of(inputs, compute(self._arranged(inputs)))

    def _arranged(self, inputs: Any) -> Tensor:
        if self.two_class and is_list_of_outputs(inputs):
            # A fitted layer has names, and its fitting has judged such outputs by the truth.
            inputs = stacked_outputs(inputs, may_be_always_true=self._label_names is None)
        if not self._form.is_one_label:
            inputs = with_columns(inputs, self.label_names, "The DataFrame", f"`{self.name}`")
        # One label needs no matching, and two columns of scores are its classes.
        elif self._class_names and len(headings_of(inputs) or ()) == 2:
            inputs = with_columns(inputs, self._class_names, "The DataFrame", f"`{self.name}`")
        elif self.two_class:
            inputs = absent_first(inputs)
        # Keras itself would refuse a list or a sparse matrix, and drop a masked array's mask.
        return inputs if isinstance(inputs, keras.KerasTensor) else as_tensor(inputs)

    def _in_order_of(self, inputs: Any, outputs: Any) -> Any:
        names = None if self._form.is_one_label else self.label_names
        order = column_order(headings_of(inputs), names, "The DataFrame", f"`{self.name}`")
        if order is None:
            return outputs

        def in_given_order(x: Tensor) -> Tensor:
            if keras.backend.standardize_dtype(x.dtype) == "int32":
                return ops.take(ops.convert_to_tensor(order, "int32"), x)
            return ops.take(x, np.argsort(order), axis=1) if len(x.shape) == 2 else x

        return keras.tree.map_structure(in_given_order, outputs)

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
        "two_class": list(layer._class_names or ()) or layer.two_class,
        "label_names": layer.label_names,
        **layer._form.rescaling,
    }
