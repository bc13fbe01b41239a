"""Held-out labels and probabilities, as NumPy arrays."""

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras.ops import _heads, _values


def checked(y_true: Tensor, y_prob: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Return boolean labels, and the marginals exactly as a decoder will see them."""
    y_true, y_prob = (_values.as_columns(_values.as_float32(x)) for x in (y_true, y_prob))
    num_labels = _heads.count_labels(y_prob.shape, "y_prob")
    if tuple(y_true.shape) != (y_prob.shape[0], num_labels) or not y_prob.shape[0]:
        advice = " Of two class probabilities, pass the second." if num_labels == 2 else ""
        raise ValueError(
            f"`y_true` must be multi-hot, with the rows and labels of `y_prob`, and not empty."
            f"{advice} Received: y_true.shape={tuple(y_true.shape)}, "
            f"y_prob.shape={tuple(y_prob.shape)}"
        )
    _values.check_labels(y_true, "y_true")
    marginals = np.minimum(ops.convert_to_numpy(_heads.marginals_of(y_prob, "y_prob")), 1)
    # Graphs read denormal numbers as 0.
    marginals[marginals < np.finfo("float32").tiny] = 0
    return ops.convert_to_numpy(y_true) > 0, marginals


def deal_folds(y: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Return each row's fold. Rows are dealt by their rarest label, so each fold gets its share."""
    rarity = np.argsort(np.argsort(-y.sum(axis=0), kind="stable")) + 1
    shuffled = np.random.default_rng(seed).permutation(len(y))
    order = shuffled[np.argsort((y * rarity).max(axis=1)[shuffled], kind="stable")]
    return np.argsort(order) % folds
