"""Warnings for masks whose shape or values show that they are not as they will be read."""

import keras
import numpy as np
from keras import ops

from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras._utils.arguments import FromLogits
from fmeasure_keras._utils.frames import values_of
from fmeasure_keras._utils.messages import warn
from fmeasure_keras.ops._tasks import holds_class_numbers
from fmeasure_keras.ops._values import SUM_SLACK, can_see, warn_if_not_logits

# From this length on, an axis is likelier the side of an image than a batch or classes.
_SHORTEST_SIDE = 32
_SHORTEST_SQUARE_SIDE = 8
# An image is rarely this many times as wide as it is high.
_MOST_ELONGATED = 4
# Along a side of an image, neighbours differ by less than this share of what distant slices do.
_SMOOTH = 0.4
_SAMPLED_ROWS = 64


def warn_of_misread_masks(
    shape: Shape, values: Tensor | None = None, from_logits: FromLogits = False
) -> None:
    """Judge an output that will be read as `(batch, *positions, classes)`, by its first values."""
    if len(shape) < 3:
        return
    sample = None
    if values is not None and (not ops.is_tensor(values) or can_see(values)):
        first = values[: _SAMPLED_ROWS if len(shape) == 3 else 1]
        sample = (
            ops.convert_to_numpy(first) if ops.is_tensor(first) else np.asarray(values_of(first))
        )
        if from_logits:
            warn_if_not_logits(sample)
    doubt = _doubt_about_three_axes if len(shape) == 3 else _doubt_about_channels
    # An unknown length is None, or a symbol while JAX exports.
    lengths = tuple(x if isinstance(x, int) else 0 for x in shape)
    if problem := doubt(lengths, sample):
        warn(f"An output of shape {tuple(shape)} {problem}")


def warn_of_sigmoid_for_classes(from_logits: FromLogits, true_shape: Shape, shape: Shape) -> None:
    if from_logits is True and holds_class_numbers(true_shape, shape):
        warn(
            "`y_true` gives each position one class, as for a softmax, and the logits go through "
            "a sigmoid. For a softmax, give the decoder, or what fits it, from_logits='softmax'."
        )


def _doubt_about_three_axes(shape: tuple[int, ...], sample: np.ndarray | None) -> str | None:
    rows, length, classes = shape
    if length == classes >= _SHORTEST_SIDE or _is_a_side(sample, axis=2):
        return (
            f"is read as sequences with {classes} classes. If it holds images, add a last axis "
            "for the class."
        )
    # Keras' default batch is as large as the smallest image.
    is_square = rows == length >= _SHORTEST_SIDE + (classes > 1)
    if is_square or _is_a_side(sample, axis=0):
        return f"is read as {rows} sequences. If it is one image, add a first axis for the batch."
    return None


def _doubt_about_channels(shape: tuple[int, ...], sample: np.ndarray | None) -> str | None:
    _, first, *others = shape
    shortest = min(others)
    is_square = others[-1] == others[-2] >= _SHORTEST_SQUARE_SIDE and first < shortest
    is_thin = shortest >= _SHORTEST_SIDE // 2 and 0 < _MOST_ELONGATED * first <= shortest
    is_first = is_square or is_thin or keras.config.image_data_format() == "channels_first"
    if sample is not None and _sums_to_1(sample, axis=1) != _sums_to_1(sample, axis=-1):
        is_first = _sums_to_1(sample, axis=1)
    if not is_first:
        return None
    return (
        f"seems to be channels_first, but its last axis is read as {shape[-1]} classes. Move them "
        "there, with `np.moveaxis(x, 1, -1)`, or end the model with a `keras.layers.Permute`."
    )


def _sums_to_1(sample: np.ndarray, axis: int) -> bool:
    # One line of pixels shows it as well as all would.
    line = sample.take(0, axis=2).astype("float32")
    return bool(line.size) and bool(np.all(np.abs(line.sum(axis) - 1) < SUM_SLACK))


def _is_a_side(sample: np.ndarray | None, axis: int) -> bool:
    if sample is None or min(sample.shape[1], sample.shape[axis]) < _SHORTEST_SIDE:
        return False
    if not np.isfinite(sample).all():
        return False
    steps = (1, sample.shape[axis] // 2)
    near, far = (np.abs(sample - np.roll(sample, x, axis)).mean(dtype="float64") for x in steps)
    return bool(near < _SMOOTH * far)
