"""keras-hub's preprocessors, which a task applies in `predict`, outside its graph."""

from collections.abc import Mapping
from typing import Any, Self

import keras

from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras._utils.serialization import register

_TOKEN_INPUTS = {"token_ids", "segment_ids", "padding_mask"}
_WITHOUT_IT = "set `model.preprocessor = None` and give the predictor preprocessed inputs"


def is_task(model: keras.Model) -> bool:
    """Recognise one of keras-hub's, without importing it."""
    return hasattr(model, "preprocess_samples")


def with_preprocessor(task: keras.Model, graph: keras.Model) -> keras.Model:
    """Return the task's graph behind its preprocessor, if it has one."""
    # Any other model with an attribute of that name calls it itself.
    preprocessor = task.preprocessor if is_task(task) else None
    if preprocessor is None:
        return graph
    raw = _raw_input(preprocessor, graph.input)
    results = graph.input if isinstance(graph.input, Mapping) else {"": graph.input}
    specs = {name: {"shape": x.shape, "dtype": x.dtype} for name, x in results.items()}
    return keras.Model(raw, graph(Preprocessing(preprocessor, specs)(raw)), name=task.name)


@register
class Preprocessing(keras.layers.Layer):
    """A preprocessor as a step of a graph.

    `specs` has the shape and dtype of each result, under the key "" if it is no dict. They cannot
    be traced while a model loads, since a tokenizer gets its vocabulary only afterwards.
    """

    def __init__(self, preprocessor: keras.Layer, specs: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.preprocessor = preprocessor
        self._specs = {name: (tuple(x["shape"]), x["dtype"]) for name, x in specs.items()}
        # XLA has no strings, and TensorFlow's has few ways to resize.
        self.supports_jit = keras.backend.backend() != "tensorflow"

    def build(self, input_shape: Shape) -> None:
        pass

    def call(self, inputs: Tensor) -> Any:
        is_symbolic = not all(isinstance(side, int | None) for side in inputs.shape[1:])
        if is_symbolic and self._keeps_aspect_ratio():
            raise ValueError(
                "JAX cannot export a preprocessor that crops or pads images of any size. Save the "
                "predictor as a .keras file, and export that under KERAS_BACKEND=tensorflow."
            )
        return self.preprocessor(inputs)

    def compute_output_spec(self, inputs: keras.KerasTensor) -> Any:
        results = {name: keras.KerasTensor(*spec) for name, spec in self._specs.items()}
        return results.get("", results)

    def get_config(self) -> dict[str, Any]:
        specs = {name: {"shape": x[0], "dtype": x[1]} for name, x in self._specs.items()}
        preprocessor = keras.saving.serialize_keras_object(self.preprocessor)
        return {**super().get_config(), "preprocessor": preprocessor, "specs": specs}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))

    def _keeps_aspect_ratio(self) -> bool:
        converter = getattr(self.preprocessor, "image_converter", self.preprocessor)
        return any(getattr(converter, f"{way}_to_aspect_ratio", False) for way in ("crop", "pad"))


def _raw_input(preprocessor: Any, inputs: Any) -> keras.KerasTensor:
    is_layer = isinstance(preprocessor, keras.Layer)
    if is_layer and len(getattr(inputs, "shape", ())) == 4:
        is_channels_first = keras.config.image_data_format() == "channels_first"
        shape = (
            (inputs.shape[1], None, None) if is_channels_first else (None, None, inputs.shape[3])
        )
        return keras.Input(shape, name="images")
    if not (is_layer and isinstance(inputs, Mapping) and set(inputs) <= _TOKEN_INPUTS):
        raise ValueError(
            "Only a preprocessor that is a layer, from one batch of images or of texts, can go in "
            f"a model's graph. For this one, {_WITHOUT_IT}. Received: {preprocessor=}"
        )
    if keras.backend.backend() != "tensorflow":
        raise ValueError(
            "Only TensorFlow's graphs take strings, so this model's tokenizer cannot go in one. "
            f"Use KERAS_BACKEND=tensorflow, or {_WITHOUT_IT}."
        )
    return keras.Input((), dtype="string", name="text")
