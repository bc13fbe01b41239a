"""What images a model takes."""

from typing import Any

import keras
import numpy as np
from keras import layers

# ITU-R BT.601, as in Pillow and `tf.image`.
_LUMA = np.array([0.299, 0.587, 0.114], "float32")


def image_size_of(model: keras.Model) -> tuple[int, int] | None:
    """Return the size that images may be resized to first, or None if the model needs their own."""
    inputs = getattr(model, "inputs", None)
    if inputs and all(inputs[0].shape[1:3]):
        return tuple(inputs[0].shape[1:3])
    operations = getattr(model, "operations", model.layers)
    first = next((x for x in operations if not isinstance(x, layers.InputLayer)), None)
    if isinstance(first, keras.Model):
        return image_size_of(first)
    if not isinstance(first, layers.Resizing):
        return None
    options = (first.crop_to_aspect_ratio, first.pad_to_aspect_ratio, first.antialias)
    is_plain = first.interpolation == "bilinear" and not any(options)
    return (first.height, first.width) if is_plain else None


def in_channels_of(model: keras.Model, images: Any) -> Any:
    """Turn RGB arrays or TensorFlow tensors grey, if the model has one channel."""
    if model.input.shape[3] == 3:
        return images
    return sum(images[..., channel, None] * weight for channel, weight in enumerate(_LUMA))
