"""Pretrained networks that turn images into features, and loading a file or a keras-hub preset."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

from fmeasure_keras._backend import Tensor
from fmeasure_keras._utils.arguments import check_integer
from fmeasure_keras._utils.extras import import_extra
from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.messages import summary_of
from fmeasure_keras.models._vgg16 import download_vgg16, read_vgg16

_IMAGE_SIZE = 224

_HUGGING_FACE = "hf://"


def load_backbone(
    source: StrPath | keras.Model = "vgg16", *, image_size: int | None = None
) -> keras.Model:
    """Return a model from RGB images in [0, 255], `(batch, height, width, 3)`, to features.

    Resizing and normalisation are layers of the model. VGG16 is max-pooled, as in Decubber et al.
    Any other feature map, or sequence of tokens, is averaged. Weights are never random: if they
    cannot be loaded, this raises.

    Args:
        source: `"vgg16"`, for VGG16 with ImageNet weights, which are Keras' or, if those cannot be
            downloaded, torchvision's; the path of an `.h5` file of VGG16 weights without the top;
            a `keras.Model`, or the path of a `.keras` file, that takes pixels in [0, 255]; or a
            keras-hub preset, such as `"hf://timm/resnet18.a1_in1k"`.
        image_size: The side that images are resized to. `None` means the network's own, or 224.

    Example:
        >>> network = keras.Sequential([keras.Input((None, None, 3)), keras.layers.Conv2D(8, 3)])
        >>> fk.models.load_backbone(network, image_size=32).output_shape
        (None, 8)
    """
    if image_size is not None:
        image_size = check_integer("image_size", image_size, 1)
    network = source if isinstance(source, keras.Model) else _load(os.fspath(source), image_size)
    size = _input_size(network, image_size)

    images = keras.Input((None, None, 3), name="images")
    try:
        resizing = layers.Resizing(*size, name="resizing", dtype="float32")
        # Its default, training=True, would reach the network whenever the model is called directly.
        features = network(resizing(images, training=False))
        # Older versions of Keras notice an empty feature map only when it is computed.
        network(keras.ops.zeros((1, *size, 3), "float32"), training=False)
    # Each backend has its own exceptions.
    except Exception as error:
        raise ValueError(
            f"The backbone cannot take images of {size[0]} x {size[1]} pixels. Try a larger image "
            f"size ({summary_of(error)})."
        ) from error
    return keras.Model(images, _pooled(features), name="backbone")


def _load(source: str, image_size: int | None) -> keras.Model:
    if source.lower() == "vgg16":
        return download_vgg16()
    if source.endswith(".keras"):
        return load_file(source)
    if not source.endswith((".h5", ".hdf5")):
        return load_image_preset(source, image_size)
    check_exists(source)
    return read_vgg16(source)


def _input_size(network: keras.Model, image_size: int | None) -> tuple[int, int]:
    inputs = getattr(network, "inputs", None)
    shape = inputs[0].shape if inputs else (None, None, None, 3)
    if (inputs and len(inputs) > 1) or len(shape) != 4 or shape[3] not in (3, None):
        raise ValueError(
            "A backbone must take one batch of RGB images, with shape (batch, height, width, 3). "
            f"Received: a model with inputs {inputs}"
        )
    sides = shape[1:3]
    first = next((x for x in network.layers if not isinstance(x, layers.InputLayer)), None)
    if isinstance(first, layers.Resizing) and sides == (None, None):
        # Resizing to any other size first would blur the image.
        sides = (first.height, first.width)
    height, width = (side or image_size or _IMAGE_SIZE for side in sides)
    if image_size is not None and (height, width) != (image_size, image_size):
        raise ValueError(
            f"This backbone takes only {height} x {width} images, so leave the image size out. "
            f"Received: {image_size=}"
        )
    return height, width


def _pooled(features: Tensor) -> Tensor:
    shape = getattr(features, "shape", ())
    if len(shape) not in (2, 3, 4):
        raise ValueError(
            "A backbone must give one tensor: a feature map, tokens or a feature vector. "
            f"Received: {features}"
        )
    if len(shape) == 4:
        return layers.GlobalAveragePooling2D()(features)
    return layers.GlobalAveragePooling1D()(features) if len(shape) == 3 else features


def load_image_preset(preset: str, image_size: int | None) -> keras.Model:
    with loading_preset(preset, "a network for images") as keras_hub:
        converter = keras_hub.layers.ImageConverter.from_preset(preset)
        network = keras_hub.models.Backbone.from_preset(preset)
        if converter is None:
            # keras-hub converts the weights of a Transformers model, but not its preprocessing.
            config = read_config(preset, "preprocessor_config.json")
            scale, offset = _scaling_in(config)
            if type(network).__name__ == "DINOV2Backbone":
                # Its default of 518 pixels is five times the work, and it omits the last layer.
                side = image_size or config["crop_size"]["height"]
                options = {"image_shape": (side, side, 3), "apply_layernorm": True}
                network = keras_hub.models.Backbone.from_preset(preset, **options)
        else:
            scale = 1.0 if converter.scale is None else converter.scale
            offset = 0.0 if converter.offset is None else converter.offset

    pixels = keras.Input(network.inputs[0].shape[1:])
    scaled = keras.layers.Rescaling(scale, offset)(pixels)
    if all(type(layer).__module__.startswith("keras.") for layer in network.layers):
        # Without keras-hub's wrapper, the saved model loads without keras-hub.
        network = keras.Model(network.input, network.output, name="network")
    features = network(keras.tree.pack_sequence_as(network.input, [scaled]))
    return keras.Model(pixels, features, name="preset")


def _scaling_in(config: dict[str, Any]) -> tuple[Any, Any]:
    """Return the scale and offset of pixels in [0, 255], with Transformers' defaults."""
    factor = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1.0
    if not config.get("do_normalize", True):
        return factor, 0.0
    mean = np.array(config["image_mean"])
    deviation = np.array(config["image_std"])
    return (factor / deviation).tolist(), (-mean / deviation).tolist()


def check_exists(path: str) -> None:
    if not Path(path).is_file():
        raise FileNotFoundError(f"The backbone file {path} does not exist.")


def load_file(path: str) -> keras.Model:
    check_exists(path)
    return keras.saving.load_model(path, compile=False, safe_mode=True)


@contextmanager
def loading_preset(preset: str, role: str) -> Iterator[Any]:
    """Yield keras-hub, and name the preset in any error."""
    purpose = f"The backbone {preset!r} is not 'vgg16' or an .h5 or .keras file. As a preset, it"
    keras_hub = import_extra("keras_hub", "hub", purpose)
    try:
        # Downloads report on standard output, which is for results.
        with redirect_stdout(sys.stderr):
            yield keras_hub
    except ImportError:
        raise
    # Each model host has its own exceptions.
    except Exception as error:
        raise OSError(
            f"The keras-hub preset {preset!r} could not be loaded as {role} ({summary_of(error)}). "
            "Check its name, or give the path of a downloaded preset or of a .keras model."
        ) from error


def read_config(preset: str, name: str) -> dict[str, Any]:
    """Read one of the JSON files of a Transformers model, which keras-hub converts only in part."""
    path = Path(preset, name)
    if preset.startswith(_HUGGING_FACE):
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(preset.removeprefix(_HUGGING_FACE), name))
    return json.loads(path.read_text("utf-8"))
