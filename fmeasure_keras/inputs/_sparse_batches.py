"""Sparse features for `fit`, made dense a batch at a time."""

import math

import keras
import numpy as np

from fmeasure_keras._matrices import Matrix


class SparseBatches(keras.utils.PyDataset):
    """The rows in a new order for each epoch."""

    def __init__(self, x: Matrix, y: np.ndarray, batch_size: int) -> None:
        super().__init__()
        self._x = x
        self._y = y
        self._batch_size = batch_size
        self.on_epoch_end()

    def __len__(self) -> int:
        return math.ceil(len(self._y) / self._batch_size)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self._order[index * self._batch_size : (index + 1) * self._batch_size]
        return self._x[rows].toarray(), self._y[rows]

    def on_epoch_end(self) -> None:
        # `keras.utils.set_random_seed` seeds only this generator.
        self._order = np.random.permutation(len(self._y))  # noqa: NPY002
