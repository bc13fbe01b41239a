"""What `select` and `score` make of the arguments that they share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fmeasure_keras.contest._request import Request
from fmeasure_keras.data._readers import options_of
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._rows import UNKNOWN, LabelledRows
from fmeasure_keras.ops._ignored import Ignored
from fmeasure_keras.rules._floors import CONFIDENCE, Floor, Minimum


def request_for(
    *,
    task: str = "auto",
    min_precision: Minimum = None,
    min_recall: Minimum = None,
    confidence: float = CONFIDENCE,
    ignore_classes: Sequence[str] = (),
    **options: Any,
) -> Request:
    """Check the flags that say which F is meant, and what a rule must keep."""
    return Request(
        task="classes" if task == "auto" and ignore_classes else task,
        floor=Floor.checked(min_precision, min_recall, confidence),
        ignored=Ignored.checked(ignore_classes),
        ignore_label=UNKNOWN,
        **options,
    )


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
