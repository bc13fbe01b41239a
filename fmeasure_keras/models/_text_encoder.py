"""Pretrained networks that turn raw strings into feature vectors."""

import importlib
import os
from typing import Any

import keras
from keras import ops

from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.messages import summary_of
from fmeasure_keras._utils.serialization import register
from fmeasure_keras.layers._base import Float32Layer
from fmeasure_keras.layers._sparse_features import check_strings_are_supported
from fmeasure_keras.models._backbones import load_file, loading_preset, read_config

_MOST_TOKENS = 256


def load_text_encoder(source: StrPath | keras.Model) -> keras.Model:
    """Return a model from strings, `(n,)`, to features, given a preset, a model or its file."""
    network = source if isinstance(source, keras.Model) else _load(os.fspath(source))
    try:
        return text_backbone(network)
    # A user's model can raise anything.
    except Exception as error:
        raise ValueError(
            "For text, a backbone must map strings, (batch,), to features, (batch, d). Give a "
            "keras-hub text encoder's preset, or no backbone for TF-IDF. This one failed with: "
            f"{summary_of(error)}"
        ) from error


def text_backbone(network: keras.Layer) -> keras.Model:
    texts = keras.Input((), dtype="string", name="text")
    features = network(texts)
    if len(features.shape) != 2:
        raise ValueError(f"The features have the shape {features.shape}.")
    return keras.Model(texts, features, name="backbone")


def _load(source: str) -> keras.Layer:
    if source.endswith(".keras"):
        return load_file(source)
    with loading_preset(source, "a text encoder") as keras_hub:
        _check_tokenizers_run_in_graphs()
        preprocessor = keras_hub.models.TextClassifierPreprocessor.from_preset(source)
        network = keras_hub.models.Backbone.from_preset(source)
    longest = getattr(network, "max_sequence_length", _MOST_TOKENS)
    preprocessor.sequence_length = min(longest, _MOST_TOKENS)
    tokenizer = preprocessor.tokenizer
    if hasattr(tokenizer, "strip_accents"):
        tokenizer.strip_accents = _strips_accents(source, tokenizer)
    return TextEncoder(preprocessor, network)


def _strips_accents(preset: str, tokenizer: Any) -> bool:
    """Whether the network learnt without accents. keras-hub does not carry that setting over."""
    from huggingface_hub.errors import EntryNotFoundError

    try:
        stated = read_config(preset, "tokenizer_config.json").get("strip_accents")
    # keras-hub's own presets have no such file.
    except (FileNotFoundError, EntryNotFoundError):
        stated = tokenizer.strip_accents or None
    # Unless it is told otherwise, BERT strips accents whenever it lowers the case.
    return tokenizer.lowercase if stated is None else stated


def _check_tokenizers_run_in_graphs() -> None:
    try:
        importlib.import_module("tensorflow_text")
    # A clash with TensorFlow's version can raise anything.
    except Exception as error:
        raise ImportError(
            f"A text encoder needs tensorflow-text, which does not import ({summary_of(error)}). "
            "Install the release that matches TensorFlow. Windows has none, so there use WSL2, or "
            "leave the backbone out for TF-IDF."
        ) from error


@register
class TextEncoder(Float32Layer):
    """A keras-hub preprocessor and backbone, whose vectors of a text's tokens are averaged."""

    _stored = ("preprocessor", "network")

    def __init__(self, preprocessor: keras.Layer, network: keras.Model, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.preprocessor = preprocessor
        self.network = network
        # XLA has no strings.
        self.supports_jit = False

    def build(self, input_shape: Shape) -> None:
        check_strings_are_supported()

    def call(self, inputs: Tensor) -> Tensor:
        tokens = self.preprocessor(inputs)
        # The preprocessor pads to a fixed length, which for short texts is nearly all of the work.
        lengths = ops.sum(ops.cast(tokens["padding_mask"], "int32"), axis=1)
        longest = ops.maximum(ops.max(lengths), 1)
        tokens = {name: x[:, :longest] for name, x in tokens.items()}
        vectors = ops.cast(_of_tokens(self.network(tokens, training=False)), "float32")
        mask = ops.cast(tokens["padding_mask"], "float32")[:, :, None]
        return ops.sum(vectors * mask, axis=1) / ops.maximum(ops.sum(mask, axis=1), 1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], _of_tokens(self.network.output).shape[-1])

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        # Tracing would need the tokenizer's vocabulary, which is loaded only after the graph.
        return keras.KerasTensor(self.compute_output_shape(inputs.shape))


def _of_tokens(output: Any) -> Tensor:
    return output["sequence_output"] if isinstance(output, dict) else output
