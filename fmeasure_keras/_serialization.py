"""Registration with Keras. Saved models refer to these names, so they never change."""

from typing import Any, TypeVar

import keras

_Class = TypeVar("_Class", bound=type)

# Newer versions of Keras write these even when they are unset, and Colab's refuses them.
_NEWER_KEYS = ("input_axes", "output_axes")


def register(cls: _Class) -> _Class:
    keras.saving.register_keras_serializable(package="fmeasure_keras")(cls)
    return cls


def for_any_keras(config: Any) -> Any:
    """Return a saved config that every supported version of Keras can read."""
    if isinstance(config, list):
        return [for_any_keras(item) for item in config]
    if not isinstance(config, dict):
        return config
    return {
        key: for_any_keras(value)
        for key, value in config.items()
        if value is not None or key not in _NEWER_KEYS
    }
