"""VGG16 as Decubber et al. use it: its convolutions, and then each feature's maximum."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import keras
import numpy as np

from fmeasure_keras._utils.messages import summary_of, tell

_KERAS_FILE = "vgg16_weights_tf_dim_ordering_tf_kernels_notop.h5"
_ADVICE = f"Get Keras' {_KERAS_FILE} and give its path as the backbone, or use another backbone."

_MOST_SILENT_SECONDS = 20

_REPOSITORY = "timm/vgg16.tv_in1k"
# A branch could move, and the same command would then train on other weights.
_REVISION = "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
# torchvision numbers its layers, with the activations and poolings among them.
_CONVOLUTIONS = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)
_MEAN = np.array([0.485, 0.456, 0.406])
_DEVIATION = np.array([0.229, 0.224, 0.225])

# By the network's name, which is saved with it.
_WEIGHTS = {
    "vgg16_keras": "Keras' ImageNet weights",
    "vgg16_torchvision": f"torchvision's ImageNet weights, from Hugging Face's {_REPOSITORY}",
}


def download_vgg16() -> keras.Model:
    """Return VGG16 with Keras' ImageNet weights or, if those are out of reach, torchvision's."""
    try:
        with _socket_timeout(_MOST_SILENT_SECONDS):
            return _with_keras_weights("imagenet", name="vgg16_keras")
    # Keras reports a failed download as a bare Exception.
    except Exception as error:
        keras_failure = summary_of(error)
    try:
        network = _with_torchvision_weights()
    # The exceptions are those of whichever HTTP library the client uses.
    except Exception as error:
        raise OSError(
            f"VGG16's weights could not be downloaded from Keras ({keras_failure}), nor from "
            f"Hugging Face ({summary_of(error)}). {_ADVICE}"
        ) from error
    tell(f"Keras' own weights could not be downloaded, so VGG16 has {_WEIGHTS[network.name]}.")
    return network


def read_vgg16(path: str) -> keras.Model:
    try:
        return _with_keras_weights(path, name="vgg16")
    # Each layout of weights fails in its own way.
    except Exception as error:
        raise OSError(
            f"VGG16's weights could not be read from {path} ({summary_of(error)}). {_ADVICE}"
        ) from error


def downloaded_weights_of(backbone: keras.Model) -> str | None:
    """Say which of its two sources gave a backbone its VGG16, if either did."""
    return next((_WEIGHTS[x.name] for x in backbone.layers if x.name in _WEIGHTS), None)


@contextmanager
def _socket_timeout(seconds: float) -> Iterator[None]:
    """Keras sets no timeout of its own, so a stalled download would never end."""
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(before or seconds)
    try:
        yield
    finally:
        socket.setdefaulttimeout(before)


def _with_keras_weights(weights: str, name: str) -> keras.Model:
    # The download reports on standard output, which is for results.
    with redirect_stdout(sys.stderr):
        network = keras.applications.VGG16(include_top=False, weights=weights, pooling="max")
    pixels = keras.Input((None, None, 3))
    features = network(keras.applications.vgg16.preprocess_input(pixels))
    return keras.Model(pixels, features, name=name)


def _with_torchvision_weights() -> keras.Model:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    weights = []
    path = hf_hub_download(_REPOSITORY, "model.safetensors", revision=_REVISION)
    with safe_open(path, "numpy") as file:
        for number in _CONVOLUTIONS:
            # A kernel is (out, in, height, width) there, and (height, width, in, out) in Keras.
            weights.append(file.get_tensor(f"features.{number}.weight").transpose(2, 3, 1, 0))
            weights.append(file.get_tensor(f"features.{number}.bias"))
    network = keras.applications.VGG16(include_top=False, weights=None, pooling="max")
    network.set_weights(weights)

    scale = 1 / (255 * _DEVIATION)
    offset = -_MEAN / _DEVIATION
    pixels = keras.Input((None, None, 3))
    scaled = keras.layers.Rescaling(scale.tolist(), offset.tolist())(pixels)
    return keras.Model(pixels, network(scaled), name="vgg16_torchvision")
