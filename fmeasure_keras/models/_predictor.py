"""A model joined to its decision rule."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

import keras

from fmeasure_keras._backend import plain_ops, saved_model_options
from fmeasure_keras._serialization import for_any_keras, register
from fmeasure_keras.layers import Decoder, check_decoder
from fmeasure_keras.models._tools import all_layers

_ID_LAYERS = (
    keras.layers.Embedding,
    keras.layers.Hashing,
    keras.layers.IntegerLookup,
    keras.layers.StringLookup,
)


def with_decoder(
    model: keras.Model,
    decoder: Decoder,
    *,
    label_names: Iterable[str] | None = None,
    feature_names: Iterable[str] | None = None,
) -> keras.Model:
    """Join a model and its decision rule into one model, which predicts labels.

    It shares its weights with `model`. The decoder, its fitted values and the names are saved and
    exported with it, and so is any preprocessing among the layers of `model`.

    Args:
        model: A built model with one output: probabilities `(batch, m)`, or that of a GFM head.
            Without a `keras.Input`, it is taken to read float32 in the shape that built it.
        decoder: A decoder layer.
        label_names: The m names, in the order of the output.
        feature_names: For an input `(batch, d)`, the d names that `predict` matches columns by.

    Returns:
        A `keras.Model` with the attributes `decoder`, `label_names` and `feature_names`. Its output
        is a dict with `"labels"`, `"marginals"` and, where the rule has one, `"expected_f"`.

    Example:
        >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, "sigmoid")])
        >>> predictor = fk.with_decoder(model, fk.layers.LFPDecoder(), label_names=["cat", "dog"])
        >>> sorted(predictor.predict(np.ones((3, 4)), verbose=0))
        ['expected_f', 'labels', 'marginals']
    """
    return Predictor(_graph_of(model), check_decoder(decoder), label_names, feature_names)


@register
class Predictor(keras.Model):
    """What `with_decoder` returns."""

    def __init__(
        self,
        model: keras.Model,
        decoder: Decoder,
        label_names: Iterable[str] | None,
        feature_names: Iterable[str] | None,
        name: str = "predictor",
    ) -> None:
        outputs = decoder(model(model.input))
        super().__init__(model.input, outputs, name=name)
        # Keras files weights under these attribute names, so they are part of the saved format.
        self.model = model
        self.decoder = decoder
        self._label_names = _checked_names("label_names", label_names, outputs["labels"])
        self._feature_names = _checked_names("feature_names", feature_names, model.input)

    @property
    def label_names(self) -> list[str] | None:
        return None if self._label_names is None else list(self._label_names)

    @property
    def feature_names(self) -> list[str] | None:
        return None if self._feature_names is None else list(self._feature_names)

    def export(
        self, filepath: Any, format: str = "tf_saved_model", *args: Any, **kwargs: Any
    ) -> None:
        """Run Keras' own export. For formats without loops, GFM and LFP decode without pruning."""
        if format == "tf_saved_model":
            super().export(filepath, format, *args, **(saved_model_options() | kwargs))
            return
        with plain_ops():
            super().export(filepath, format, *args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "model": keras.saving.serialize_keras_object(self.model),
            "decoder": keras.saving.serialize_keras_object(self.decoder),
            "label_names": self.label_names,
            "feature_names": self.feature_names,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        model = keras.saving.deserialize_keras_object(for_any_keras(config["model"]))
        decoder = keras.saving.deserialize_keras_object(config["decoder"])
        return cls(model, decoder, config["label_names"], config["feature_names"], config["name"])


def names_or_numbers(predictor: Predictor) -> list[str]:
    return predictor.label_names or [*map(str, range(predictor.output["labels"].shape[1]))]


def _graph_of(model: keras.Model) -> keras.Model:
    """Return the model's layers as a new model, without its optimizer, loss and metrics."""
    if not isinstance(model, keras.Model):
        raise TypeError(f"`model` must be a `keras.Model`. Received: model={model!r}")
    if isinstance(model, keras.Sequential) and model.built and hasattr(model, "inputs"):
        inputs = model.inputs[0]
        outputs = model.outputs
    elif hasattr(model, "inputs"):
        inputs = model.input
        outputs = model.outputs
    else:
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
        inputs = keras.Input(shape[1:])
        outputs = keras.tree.flatten(model(inputs))
    if len(outputs) != 1:
        raise ValueError(
            "`model` must have one output, its probabilities. Select it with "
            f"`keras.Model(model.input, output)`. Received: {len(outputs)} outputs"
        )
    return keras.Model(inputs, outputs[0], name=model.name)


def _checked_names(argument: str, given: Iterable[str] | None, columns: Any) -> list[str] | None:
    if given is None:
        return None
    names = list(given)
    shape: Any = getattr(columns, "shape", ())
    if isinstance(given, str | set) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"`{argument}` must be a list of strings. Received: {argument}={given!r}")
    if tuple(shape[1:]) != (len(names),):
        raise ValueError(
            f"`{argument}` must have one name for each column, in order, but it has {len(names)} "
            f"and the model has {shape[1] if len(shape) == 2 else 'no input of columns'}."
        )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"`{argument}` must differ from each other. Repeated: {repeated}")
    return [str(name) for name in names]
