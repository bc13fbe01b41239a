"""What every layer of the package shares."""

from typing import Any

import keras


class Float32Layer(keras.layers.Layer):
    """A layer that stays float32 under any dtype policy: half precision would change decisions."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
