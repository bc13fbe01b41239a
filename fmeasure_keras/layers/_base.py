"""What the package's layers share."""

from typing import Any

import keras
import numpy as np


class Float32Layer(keras.layers.Layer):
    """A layer that stays float32 under any dtype policy: half precision would change decisions."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})


class FittedLayer(Float32Layer):
    """A layer whose weights, if it has any, are its arguments of the same names."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._fitted_names: tuple[str, ...] = ()

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in getattr(self, "_fitted_names", ()) or isinstance(value, keras.Variable):
            super().__setattr__(name, value)
            return
        # Compiled graphs hold the variable, so it must stay. The constructor checks the value.
        variable = getattr(self, name)
        arguments = keras.saving.deserialize_keras_object(self.get_config())
        new = getattr(type(self)(**{**arguments, name: value}), name)
        if new.shape not in ((), variable.shape):
            raise ValueError(
                f"`{name}` has the shape {tuple(variable.shape)}. "
                f"For {tuple(new.shape)}, make a new layer."
            )
        variable.assign(np.broadcast_to(new.numpy(), variable.shape))

    def get_config(self) -> dict[str, Any]:
        # Fitted values go in the config too: for a decoder inside a metric, Keras saves no more.
        fitted = {name: getattr(self, name).numpy().tolist() for name in self._fitted_names}
        return {**super().get_config(), **fitted}

    def _add_fitted(self, name: str, value: np.ndarray) -> keras.Variable:
        self._fitted_names += (name,)
        initializer = keras.initializers.Constant(value)
        return self.add_weight(
            name=name, shape=value.shape, initializer=initializer, trainable=False
        )
