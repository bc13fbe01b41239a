"""Which columns of sparse features a network reads. A weight for each would take hours to train."""

from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np

from fmeasure_keras._utils.matrices import Matrix, is_sparse
from fmeasure_keras.layers._sparse_features import ColumnSelection
from fmeasure_keras.study.recipes._regression import label_blocks

_COLUMNS_A_LABEL = 8
_FEWEST_COLUMNS = 2048
MOST_COLUMNS = 8192


class View(NamedTuple):
    """From all the features to a network's, and from that network to a model of all of them."""

    narrowed: Callable[[Matrix], Matrix]
    widened: Callable[[keras.Sequential], keras.Sequential]


def network_width(x: Matrix, num_labels: int) -> int:
    """Return the inputs of each of an ensemble's many networks."""
    if not is_sparse(x):
        return x.shape[1]
    return min(max(_COLUMNS_A_LABEL * num_labels, _FEWEST_COLUMNS), MOST_COLUMNS, x.shape[1])


def network_view(x: Matrix, y: np.ndarray, width: int) -> View:
    """Choose from these rows, which must not be the ones that then validate the network."""
    if not is_sparse(x):
        return View(lambda features: features, lambda network: network)
    ranked = np.argsort(-_relevance(x, y), kind="stable")
    columns = np.sort(ranked[:width])

    def widened(network: keras.Sequential) -> keras.Sequential:
        inputs = keras.Input(x.shape[1:], sparse=True)
        selection = ColumnSelection(len(columns))
        model = keras.Sequential([inputs, selection, *network.layers], name=network.name)
        selection.columns.assign(columns)
        return model

    return View(lambda features: features[:, columns], widened)


def _relevance(x: Matrix, y: np.ndarray) -> np.ndarray:
    """Return each column's squared cosines with the centred labels, summed."""
    total = np.zeros(x.shape[1])
    for block in label_blocks(x, y):
        labels = block.astype("float32")
        labels -= labels.mean(axis=0)
        norms = np.linalg.norm(labels, axis=0)
        total += np.square(x.T @ (labels[:, norms > 0] / norms[norms > 0])).sum(axis=1)
    squares = (x * x).sum(axis=0)
    return np.divide(total, squares, out=np.zeros_like(total), where=squares > 0)
