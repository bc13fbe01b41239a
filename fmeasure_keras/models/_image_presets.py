"""keras-hub's image networks, each behind the scaling of pixels that it was trained with."""

from typing import Any

import keras
import numpy as np

from fmeasure_keras.models._sources import loading_preset, read_config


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
