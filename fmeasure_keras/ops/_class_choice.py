"""Giving each row or position one class, so that the classes' F add up to the most.

A class's expected F is about H / (a T + b K), for H expected hits, T expected true rows and K
predicted ones, with a = β² / (1 + β²) and b = 1 - a. One more row, of probability q, adds
(q - b F) / (a T + b K) to it. That is a line in q, and a row goes to the class whose line is
highest.
"""

from keras import ops

from fmeasure_keras._backend import Tensor, first_highest
from fmeasure_keras.ops._counts import size_weights
from fmeasure_keras.ops._values import spoil_rows


def gain_lines(
    fbeta: Tensor, true_size: Tensor, predicted_size: Tensor, beta: float | Tensor
) -> tuple[Tensor, Tensor]:
    """Return each class's scale and offset: a row adds `scale * q - offset` to its F."""
    true_weight, predicted_weight = size_weights(beta)
    # The new row counts too, which keeps the line finite for a class that has none.
    scales = 1 / (true_weight * true_size + predicted_weight * predicted_size + 1)
    return scales, scales * predicted_weight * fbeta


def best_classes(scores: Tensor, valid: Tensor) -> dict[str, Tensor]:
    """Return the first highest along the last axis, as one-hot `labels` and as int32 `classes`.

    Where the leading axes are not `valid`, those are NaN and -1.
    """
    classes = ops.cast(first_highest(scores), "int32")
    labels = ops.one_hot(classes, scores.shape[-1], dtype="float32")
    return {"labels": spoil_rows(valid, labels), "classes": spoil_rows(valid, classes, mark=-1)}
