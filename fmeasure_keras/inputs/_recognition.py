"""Which kind of input an array holds, or a model takes. Nothing else picks a kind by a shape."""

from typing import Any

import keras
import numpy as np

from fmeasure_keras._utils.frames import check_unmasked, masked_as_missing
from fmeasure_keras.data.images._image_files import check_images, describe_unreadable
from fmeasure_keras.inputs._features import FEATURES, SCORES, takes_scores
from fmeasure_keras.inputs._images import IMAGES
from fmeasure_keras.inputs._kind import InputKind, Rows
from fmeasure_keras.inputs._text import TEXT
from fmeasure_keras.ops._values import as_float32, check_labels
from fmeasure_keras.ops.heads import NO_UNKNOWN_ADVICE


def kind_taken_by(model: keras.Model) -> InputKind:
    if getattr(model.input, "dtype", None) == "string" and len(model.input.shape) == 1:
        return TEXT
    if takes_scores(model):
        return SCORES
    shape: Any = getattr(model.input, "shape", ())
    return IMAGES if len(shape) == 4 and shape[3] in (1, 3) else FEATURES


def rows_of(x: Any, y: Any) -> Rows:
    """Check a user's arrays."""
    check_unmasked(y)
    x, y = np.asarray(masked_as_missing(x)), np.asarray(y)
    are_paths = x.ndim == 1 and x.dtype.kind in "UO"
    are_pixels = x.ndim == 4 and x.shape[3] == 3
    if not (are_paths or are_pixels or x.ndim == 2):
        raise ValueError(
            "`x` must be image paths (n,), pixels (n, height, width, 3) or features (n, d). "
            f"Received: x.shape={x.shape}, x.dtype={x.dtype}"
        )
    if y.ndim != 2 or len(y) != len(x) or not y.size:
        raise ValueError(
            "`y` must be multi-hot, with a row for each row of `x`. "
            f"Received: x.shape={x.shape}, y.shape={y.shape}"
        )
    check_labels(as_float32(y), "y", NO_UNKNOWN_ADVICE)
    labels = y.astype("int32")
    if are_pixels:
        return Rows(x, labels, IMAGES)
    if not are_paths:
        return Rows(x.astype("float32", copy=False), labels, FEATURES)
    paths = x.astype(str)
    if unreadable := check_images(paths.tolist())[1]:
        raise ValueError("\n".join(describe_unreadable(unreadable)))
    return Rows(paths, labels, IMAGES)


def are_alike(first: Rows, second: Rows) -> bool:
    """Whether one model could take both, and predict the labels of both."""
    if first.kind is not second.kind or first.y.shape[1] != second.y.shape[1]:
        return False
    return first.kind is IMAGES or first.x.shape[1:] == second.x.shape[1:]
