"""A table's own inputs, for a run without images: its features, or its column of text."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fmeasure_keras._matrices import Matrix, dense, is_mostly_zero, is_sparse, stacked
from fmeasure_keras._messages import option
from fmeasure_keras.data import Labels
from fmeasure_keras.inputs import FEATURES, TEXT, InputKind
from fmeasure_keras.study._memory import check_room_for_features

_MOST_DENSE_FEATURES = 8192
_MOST_DENSE_ENTRIES = 2**25


class Inputs(NamedTuple):
    """The rows of the training file and then of the test file, and their columns' names."""

    x: Matrix
    kind: InputKind
    names: list[str] | None


def inputs_of(labels: Labels, test_labels: Labels | None, data: Path, test: Path | None) -> Inputs:
    texts = labels._reading.texts(None)
    if texts is not None:
        cells = list(texts.cells)
        if test_labels is not None:
            test_texts = test_labels._reading.texts(texts.heading)
            if test_texts is None:
                raise ValueError(f"{test} has no column of text, and {data} has.")
            cells += test_texts.cells
        return Inputs(np.array(cells, object), TEXT, [texts.heading])

    if not labels.feature_names:
        raise ValueError(
            f"{data} has labels but no features. Give its image folder with --images, or its "
            f"column of text with {option('text_column')}."
        )
    parts = [labels._features.x]
    if test_labels is not None:
        if test_labels._reading.features is None:
            raise ValueError(f"{test} has no features, and {data} has.")
        parts.append(test_labels._reading.features(labels.feature_names).x)
    stays_sparse = _stays_sparse(parts[0])
    check_room_for_features(parts, stays_sparse)
    x = stacked(parts)
    return Inputs(x if stays_sparse else dense(x), FEATURES, labels.feature_names)


def _stays_sparse(x: Matrix) -> bool:
    """Dense features can be centred, and every kind of model can read all of them."""
    is_large = x.shape[1] > _MOST_DENSE_FEATURES or math.prod(x.shape) > _MOST_DENSE_ENTRIES
    return is_sparse(x) and is_large and is_mostly_zero(x)
