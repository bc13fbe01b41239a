"""What `select` and `score` make of the arguments that they share."""

from typing import Any

import numpy as np

from fmeasure_keras.data._readers import options_of
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._rows import LabelledRows


def read_options_for(
    read_options: dict[str, Any], task: str, unknown_labels: str | None
) -> Options:
    # A dropped row still has its outputs, so it stays until the two files are matched.
    unknown = "keep" if unknown_labels == "drop" else unknown_labels
    return options_of(**read_options, is_multiclass=task == "classes", unknown_labels=unknown)


def weights_of(truth: LabelledRows, unknown_labels: str | None) -> np.ndarray | None:
    weights = truth.weights()
    if unknown_labels != "drop":
        return weights
    return ~truth.has_unknown * (1 if weights is None else weights)
