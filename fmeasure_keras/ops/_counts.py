"""F itself: the three counts that it is made of, and their ratio."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor, long_sum
from fmeasure_keras._utils.matrices import is_sparse


class Counts(NamedTuple):
    """How many labels are both true and predicted, how many are true, and how many predicted."""

    hits: Tensor
    true_size: Tensor
    predicted_size: Tensor

    @classmethod
    def of_entries(cls, y_true: Tensor, y_pred: Tensor) -> Self:
        """Count each entry of two float multi-hot arrays by itself."""
        return cls(y_true * y_pred, y_true, y_pred)

    def summed(self, axis: int) -> "Counts":
        """Add up along an axis, which stays with a length of 1."""
        if is_sparse(self.hits):
            return Counts(*(np.expand_dims(x.sum(axis, dtype="float32"), axis) for x in self))
        if isinstance(self.hits, np.ndarray):
            return Counts(*(count.sum(axis, keepdims=True) for count in self))
        return Counts(*(ops.expand_dims(long_sum(count, axis), axis) for count in self))

    def pooled_precision_and_recall(self) -> tuple[float | None, float | None]:
        """Return those of all these NumPy counts together. Either is None if it is 0 out of 0."""
        hits, true_size, predicted_size = (float(np.sum(count)) for count in self)
        precision = hits / predicted_size if predicted_size else None
        return precision, hits / true_size if true_size else None

    def fbeta(self, beta: float, zero_division: float) -> Tensor:
        """Return F, which is `zero_division` where nothing is true and nothing is predicted."""
        library = library_of(self.hits)
        hits, true_size, predicted_size = self
        has_hits = library.not_equal(hits, 0.0)
        # Without hits, any sizes that are not 0 give F = 0.
        true_divisor = library.where(has_hits, true_size, 1.0)
        predicted_divisor = library.where(has_hits, predicted_size, 1.0)
        ratio = fbeta_ratio(hits, true_divisor, predicted_divisor, beta)
        # Dividing one rounded sum by another could leave a perfect score just short of 1.
        finds_all = library.equal(hits, true_size)
        is_perfect = library.logical_and(finds_all, library.equal(hits, predicted_size))
        return library.where(is_perfect, library.where(has_hits, 1.0, zero_division), ratio)


def library_of(x: Tensor) -> Any:
    """Return NumPy for its own arrays, which may be float64, and `keras.ops` for tensors."""
    # `torch.compile` cannot trace a union of types.
    return np if isinstance(x, (np.ndarray, np.generic)) else ops


def size_weights(beta: float | Tensor) -> tuple[Tensor, Tensor]:
    """Return β² / (1 + β²) and 1 / (1 + β²), without overflow at any β."""
    if not isinstance(beta, float) and ops.is_tensor(beta):
        return 1 / (1 + 1 / (beta * beta)), 1 / (1 + beta * beta)
    norm = math.hypot(1, beta)
    return (beta / norm) ** 2, (1 / norm) ** 2


def fbeta_ratio(hits: Tensor, true_size: Tensor, predicted_size: Tensor, beta: Tensor) -> Tensor:
    """Return (1 + β²) hits / (β² true_size + predicted_size), where that is not 0/0."""
    true_weight, predicted_weight = size_weights(beta)
    return hits / (true_weight * true_size + predicted_weight * predicted_size)
