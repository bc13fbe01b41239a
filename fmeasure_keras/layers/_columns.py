"""Picking some columns of features."""

from typing import Any

import keras

from fmeasure_keras._backend import Shape, Tensor, index_dtype, take_columns
from fmeasure_keras._serialization import register
from fmeasure_keras.layers._base import Float32Layer


@register
class ColumnSelection(Float32Layer):
    """Gives, as a dense tensor, those columns of its input that the weight `columns` lists."""

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = count
        self.columns = self.add_weight(
            name="columns", shape=(count,), dtype=index_dtype, initializer="zeros", trainable=False
        )

    def call(self, inputs: Tensor) -> Tensor:
        return take_columns(inputs, keras.ops.convert_to_tensor(self.columns))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.count)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "count": self.count}
