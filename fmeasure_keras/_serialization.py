"""Registration with Keras. Saved models refer to these names, so they never change."""

from typing import TypeVar

import keras

_Class = TypeVar("_Class", bound=type)


def register(cls: _Class) -> _Class:
    keras.saving.register_keras_serializable(package="fmeasure_keras")(cls)
    return cls
