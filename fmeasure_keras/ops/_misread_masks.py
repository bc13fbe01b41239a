"""Refusing masks whose shape or values show that they are not as they would be read."""

import keras
import numpy as np
from keras import ops

from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras._utils.arguments import FromLogits
from fmeasure_keras._utils.frames import values_of
from fmeasure_keras.ops._tasks import holds_class_numbers
from fmeasure_keras.ops._values import SUM_SLACK, can_see

# From this length on, an axis is likelier the side of an image than a batch or classes.
_SHORTEST_SIDE = 32
_SHORTEST_SMALL_SIDE = 8
# An image is rarely this many times as wide as it is high.
_MOST_ELONGATED = 4
# Along a side of an image, neighbours differ by less than this share of what distant slices do.
_SMOOTH = 0.4
_SAMPLED_ROWS = 64

# That changes no mask and no score, and no check doubts the shape that it gives.
_IF_MEANT = (
    "If it is as you meant it, give it and its truth one more axis, as in `x[..., None, :]`."
)


def check_mask_axes(
    shape: Shape, values: Tensor | None = None, true_shape: Shape | None = None
) -> None:
    """Judge an output that will be read as `(batch, *positions, classes)`, by its first values."""
    if len(shape) < 3:
        return
    sample = _sample_of(values, _SAMPLED_ROWS if len(shape) == 3 else 1)
    # An unknown length is None, or a symbol while JAX exports.
    lengths = tuple(x if isinstance(x, int) else 0 for x in shape)
    if len(shape) > 3:
        problem = _doubt_about_channels(lengths, sample)
    else:
        # Class numbers show which axis holds the classes.
        is_settled = true_shape is not None and holds_class_numbers(true_shape, shape)
        problem = None if is_settled else _doubt_about_classes(lengths, sample, true_shape)
        problem = problem or _doubt_about_batch(lengths, sample)
    if problem:
        raise ValueError(f"An output of shape {tuple(shape)} {problem} {_IF_MEANT}")


def check_batch_is_no_image(y_true: Tensor, y_prob: Tensor) -> None:
    """Judge the first item of a list or generator, which must be a batch."""
    shape = tuple(np.shape(y_prob))
    if len(shape) != 3:
        return
    samples = (_sample_of(x, shape[0]) for x in (y_true, y_prob))
    is_smooth = any(_is_a_side(x, 0, _SHORTEST_SMALL_SIDE) for x in samples)
    if is_smooth or shape[0] == shape[1] >= _SHORTEST_SMALL_SIDE:
        raise ValueError(
            f"Each item of `y_prob` is read as a batch, but the first, of shape {shape}, seems to "
            f"be one image. Give it and its truth a first axis, as in `image[None]`. {_IF_MEANT}"
        )


def check_logits_of_class_map(from_logits: FromLogits, true_shape: Shape, shape: Shape) -> None:
    if from_logits is True and holds_class_numbers(true_shape, shape):
        raise ValueError(
            "`y_true` gives each position one class, as for a softmax, but the logits would go "
            "through a sigmoid. Give the decoder, or what fits it, from_logits='softmax'. If the "
            "model was trained for sigmoids, give `y_true` as 0 and 1, with task='masks'."
        )


def _sample_of(values: Tensor | None, rows: int) -> np.ndarray | None:
    if values is None or (ops.is_tensor(values) and not can_see(values)):
        return None
    first = values[:rows]
    if ops.is_tensor(first):
        return ops.convert_to_numpy(ops.cast(first, "float32"))
    return np.asarray(first if isinstance(first, np.ndarray) else values_of(first), "float32")


def _doubt_about_classes(
    shape: tuple[int, ...], sample: np.ndarray | None, true_shape: Shape | None
) -> str | None:
    _, length, classes = shape
    shorter, longer = sorted((length, classes))
    # Sequences seldom have a 0 or 1 for each of so many classes. A decoder sees no truth.
    widest = shorter if true_shape is None else 2 * shorter
    is_like_an_image = _SHORTEST_SIDE <= longer <= widest
    if is_like_an_image or _is_a_side(sample, 2, _SHORTEST_SIDE):
        return (
            f"would be read as sequences with {classes} classes, but seems to hold images. Add a "
            "last axis for the class, as in `x[..., None]`."
        )
    return None


def _doubt_about_batch(shape: tuple[int, ...], sample: np.ndarray | None) -> str | None:
    if _is_a_side(sample, 0, _SHORTEST_SIDE):
        return (
            f"would be read as {shape[0]} sequences, but seems to be one image. Add a first axis "
            "for the batch, as in `x[None]`."
        )
    return None


def _doubt_about_channels(shape: tuple[int, ...], sample: np.ndarray | None) -> str | None:
    _, first, *others = shape
    shortest = min(others)
    is_square = others[-1] == others[-2] >= _SHORTEST_SMALL_SIDE
    is_thin = shortest >= _SHORTEST_SIDE // 2 and _MOST_ELONGATED * first <= shortest
    is_usual = keras.config.image_data_format() == "channels_first"
    is_first = 0 < first < shortest and (is_square or is_thin or is_usual)
    if sample is not None and _sums_to_1(sample, axis=1) != _sums_to_1(sample, axis=-1):
        is_first = _sums_to_1(sample, axis=1) and others[-2] > 1
    if not is_first:
        return None
    return (
        f"seems to be channels_first, but its last axis would be read as {shape[-1]} classes. Move "
        "them there, with `np.moveaxis(x, 1, -1)`, or end the model with a `keras.layers.Permute`."
    )


def _sums_to_1(sample: np.ndarray, axis: int) -> bool:
    # One line of pixels shows it as well as all would.
    line = sample.take(0, axis=2)
    return bool(line.size) and bool(np.all(np.abs(line.sum(axis) - 1) < SUM_SLACK))


def _is_a_side(sample: np.ndarray | None, axis: int, shortest: int) -> bool:
    if sample is None or min(sample.shape[1], sample.shape[axis]) < shortest:
        return False
    if not (sample.size and np.isfinite(sample).all()):
        return False
    steps = (1, sample.shape[axis] // 2)
    near, far = (np.abs(sample - np.roll(sample, x, axis)).mean(dtype="float64") for x in steps)
    return bool(near < _SMOOTH * far)
