"""Registration with Keras. Saved models refer to these names, so they never change."""

from typing import Any, TypeVar

import keras

_Class = TypeVar("_Class", bound=type)

# Newer versions of Keras write these options even at their defaults, and Colab's refuses them.
_NEWER_DEFAULTS = (
    ("input_axes", None),
    ("output_axes", None),
    ("renorm", False),
    ("renorm_clipping", None),
    ("renorm_momentum", 0.99),
)


def register(cls: _Class) -> _Class:
    keras.saving.register_keras_serializable(package="fmeasure_keras")(cls)
    return cls


def for_any_keras(config: Any) -> Any:
    """Return a saved config that every supported version of Keras can read."""
    if isinstance(config, list):
        return [for_any_keras(item) for item in config]
    if not isinstance(config, dict):
        return config
    config = {key: for_any_keras(value) for key, value in config.items()}
    if config.get("module") in ("keras.layers", "keras.initializers"):
        options = config["config"].items()
        config["config"] = dict(option for option in options if option not in _NEWER_DEFAULTS)
    return config
