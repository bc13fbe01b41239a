"""A model joined to its decision rule."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import keras

from fmeasure_keras._backend import SAVED_MODEL, exporting, saved_model_options
from fmeasure_keras._utils.arguments import check_names
from fmeasure_keras._utils.extras import require_tensorflow_graphs
from fmeasure_keras._utils.frames import (
    as_strings,
    masked_as_missing,
    numbers_as_names,
    only_count,
    stems_of,
    with_columns,
)
from fmeasure_keras._utils.matrices import dense
from fmeasure_keras._utils.messages import about_model, listing
from fmeasure_keras._utils.serialization import for_any_keras, register
from fmeasure_keras.data.formats._records import needs_encoding, read_dataframe
from fmeasure_keras.data.tables._features import features_of
from fmeasure_keras.layers import Decoder
from fmeasure_keras.layers._base import ScoreLayer
from fmeasure_keras.layers._blends import BlendedDecoder
from fmeasure_keras.layers._decoders import check_decoder
from fmeasure_keras.models._graphs import choose_output, graph_of, in_parallel
from fmeasure_keras.models._misreadings import check_reading, loss_of
from fmeasure_keras.models._onnx import add_names
from fmeasure_keras.models._preprocessing import with_preprocessor
from fmeasure_keras.ops._tasks import MULTICLASS_TASKS

# The keys of a decoder's result, and the one that `serve_images` adds.
_OWN_KEYS = ("labels", "marginals", "expected_f", "label_names")


def with_decoder(
    model: keras.Model | Mapping[str, keras.Model],
    decoder: Decoder,
    *,
    output: str | int | None = None,
    label_names: Iterable[str] | None = None,
    feature_names: Iterable[str] | None = None,
) -> keras.Model:
    """Join a model and its decision rule into one model, which predicts labels.

    It shares its weights with `model`. The decoder, its fitted values and the names are saved and
    exported with it, and so is any preprocessing among the layers of `model`, or the preprocessor
    of a keras-hub classifier. A decoder that would misread the model's output is refused.

    Args:
        model: A built model that gives probabilities or logits, `(batch, m)`, or ends in a GFM
            head, or segments, for `layers.MaskDecoder`. Without a `keras.Input`, it is taken to
            read float32 in the shape that built it. For a decoder that was selected for several
            models, pass a dict of them by the same names. They must take the same input.
        decoder: A decoder layer. For logits, it must have `from_logits=True`.
        output: Of several outputs, the name or place of the one to decode. The others pass through
            under their names, unless `model` is a dict.
        label_names: The m names, in the order of the output.
        feature_names: For an input `(batch, d)`, the d names that a table's or a DataFrame's
            columns are matched by in predicting. For strings, `(batch,)`, their column's name.

    Returns:
        A `keras.Model` with the attributes `decoder`, `label_names` and `feature_names`. Its output
        is a dict with `"labels"`, `"marginals"` and, where the rule has them, `"expected_f"` and
        `"classes"`.

    Example:
        >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, "sigmoid")])
        >>> predictor = fk.with_decoder(model, fk.layers.LFPDecoder(), label_names=["cat", "dog"])
        >>> sorted(predictor.predict(np.ones((3, 4)), verbose=0))
        ['expected_f', 'labels', 'marginals']
    """
    if isinstance(decoder, BlendedDecoder):
        graph, decoded = _models_used(model, decoder, output), None
    else:
        graph, decoded = _checked_graph(model, check_decoder(decoder), output)
    predictor = Predictor(graph, decoder, label_names, feature_names, decoded=decoded)
    _check_label_order(predictor.label_names, decoder.label_names)
    return predictor


def _checked_graph(
    model: Any, reader: ScoreLayer, output: str | int | None
) -> tuple[keras.Model, str | None]:
    """Return a model with its preprocessor, and if it has several outputs, the one to decode."""
    if not isinstance(model, keras.Model):
        raise TypeError(
            "`model` must be a `keras.Model`. A dict of models needs the decoder that "
            f"`select_decoder` gives for a dict of their outputs. Received: model={model!r}"
        )
    graph, names = graph_of(model)
    name = choose_output(names, output)
    own_keys = (*_OWN_KEYS, "classes") if reader.task in MULTICLASS_TASKS else _OWN_KEYS
    if taken := [other for other in names if other != name and other in own_keys]:
        raise ValueError(f"The decoder's result needs {listing(taken)}. Rename that output.")

    has_several = len(names) > 1
    branch = keras.Model(graph.input, graph.output[name]) if has_several else graph
    check_reading(branch, reader, loss_of(model, names, name))
    return with_preprocessor(model, graph), name if has_several else None


def _models_used(models: Any, decoder: BlendedDecoder, output: str | int | None) -> keras.Model:
    """Return one model that runs each model which the decoder uses, and gives a dict."""
    decoder.check_keys(models)
    graphs = {}
    for name, reader in decoder.readers.items():
        with about_model(name):
            graphs[name] = _one_output(models[name], reader, output)
    kinds = {
        name: keras.tree.map_structure(lambda x: f"{x.dtype} {tuple(x.shape)}", graph.input)
        for name, graph in graphs.items()
    }
    if len({*map(str, kinds.values())}) > 1:
        raise ValueError(
            f"The models must take the same input, and they take {kinds}. Start each with the "
            "same `keras.Input` and its own preprocessing, or call the decoder on their outputs."
        )
    return in_parallel(graphs)


def _one_output(model: Any, reader: ScoreLayer, output: str | int | None) -> keras.Model:
    has_several = isinstance(model, keras.Model) and len(graph_of(model)[1]) > 1
    graph, decoded = _checked_graph(model, reader, output if has_several else None)
    return graph if decoded is None else keras.Model(graph.input, graph.output[decoded])


def _check_label_order(given: list[str] | None, fitted: list[str] | None) -> None:
    if not (given and fitted) or only_count(fitted):
        return
    in_model = {name: place for place, name in enumerate(given)}
    places = [in_model.get(name, place) for place, name in enumerate(fitted)]
    if set(given) != set(fitted) and sorted(stems_of(given)) == sorted(stems_of(fitted)):
        places = [*map(stems_of(given).index, stems_of(fitted))]
    if moved := [given[x] for place, x in enumerate(places) if x != place]:
        raise ValueError(
            f"The decoder was fitted on labels in another order, {listing(fitted)}, so "
            f"{listing(moved)} would get other labels' values. Fit it on columns in the order "
            "of the model's output, and give `label_names` in that order too."
        )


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
        decoded: str | None = None,
    ) -> None:
        scores = model(model.input)
        others = {} if decoded is None else dict(scores)
        outputs = decoder(scores if decoded is None else others.pop(decoded)) | others
        super().__init__(model.input, outputs, name=name)
        # Keras files weights under these attribute names, so they are part of the saved format.
        self.model = model
        self.decoder = decoder
        self._decoded = decoded
        columns = keras.KerasTensor((None, outputs["labels"].shape[-1]))
        self._label_names = _checked_names("label_names", label_names, columns)
        self._feature_names = _checked_names("feature_names", feature_names, model.input)

    @property
    def label_names(self) -> list[str] | None:
        return None if self._label_names is None else list(self._label_names)

    @property
    def feature_names(self) -> list[str] | None:
        return None if self._feature_names is None else list(self._feature_names)

    # `Resizing` defaults to training=True, and Keras would hand that on to every later layer.
    def call(self, inputs: Any, training: bool = False, mask: Any = None) -> Any:
        return super().call(inputs, training=training, mask=mask)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return super().predict(self._as_input(x), *args, **kwargs)

    def predict_on_batch(self, x: Any) -> Any:
        return super().predict_on_batch(self._as_input(x))

    def export(
        self, filepath: Any, format: str = "tf_saved_model", *args: Any, **kwargs: Any
    ) -> None:
        """Run Keras' own export. For formats without loops, GFM and LFP decode without pruning.

        An ONNX file gets `label_names` and `feature_names` in its metadata, as JSON lists.
        """
        require_tensorflow_graphs("A predictor's `export`")
        defaults = saved_model_options() if format == SAVED_MODEL else {}
        with exporting(format):
            super().export(filepath, format, *args, **(defaults | kwargs))
        if format == "onnx":
            add_names(filepath, label_names=self.label_names, feature_names=self.feature_names)

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "model": keras.saving.serialize_keras_object(self.model),
            "decoder": keras.saving.serialize_keras_object(self.decoder),
            "label_names": self.label_names,
            "feature_names": self.feature_names,
            "decoded": self._decoded,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        model = keras.saving.deserialize_keras_object(for_any_keras(config["model"]))
        decoder = keras.saving.deserialize_keras_object(config["decoder"])
        names = config["label_names"], config["feature_names"]
        return cls(model, decoder, *names, config["name"], config.get("decoded"))

    def _as_input(self, x: Any) -> Any:
        names = self.feature_names
        if getattr(self.input, "dtype", None) == "string":
            return as_strings(x, names[0] if names else None)
        if names and hasattr(x, "columns") and needs_encoding(x, names):
            return dense(features_of(read_dataframe(x), names))
        return with_columns(masked_as_missing(x), names, "The DataFrame", "`feature_names`")


def gives_masks(predictor: Predictor) -> bool:
    return len(predictor.output["labels"].shape) > 2


def names_or_numbers(predictor: Predictor) -> list[str]:
    return predictor.label_names or numbers_as_names(predictor.output["labels"].shape[-1])


def _checked_names(argument: str, given: Iterable[str] | None, columns: Any) -> list[str] | None:
    if given is None:
        return None
    names = check_names(argument, given)
    shape: Any = getattr(columns, "shape", ())
    is_text = getattr(columns, "dtype", None) == "string" and len(shape) == 1
    if ((1,) if is_text else tuple(shape[1:])) != (len(names),):
        raise ValueError(
            f"`{argument}` must have one name for each column, in order, but it has {len(names)} "
            f"and the model has {shape[1] if len(shape) == 2 else 'no input of columns'}."
        )
    return names
