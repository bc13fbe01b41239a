"""Reading held-out masks in one pass, an image at a time, so that only their summaries stay."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras._utils.arguments import FromLogits, check_label_count
from fmeasure_keras._utils.frames import numbers_as_names
from fmeasure_keras.held_out._mask_summaries import MaskReader, Summary, as_array
from fmeasure_keras.held_out._masks import FALSE, TRUE, VALUES, HeldOutMasks
from fmeasure_keras.held_out._misread_scores import (
    check_are_logits,
    describe_inversion,
    misreading_of,
)
from fmeasure_keras.held_out._reading import group_numbers, rows_that_count
from fmeasure_keras.held_out._rows import Truth
from fmeasure_keras.ops._ignored import Ignored
from fmeasure_keras.ops._misread_masks import (
    check_batch_is_no_image,
    check_logits_of_class_map,
    check_mask_axes,
)
from fmeasure_keras.ops._targets import (
    check_ignore_label,
    checked_weights,
)
from fmeasure_keras.ops._tasks import (
    logits_for,
)
from fmeasure_keras.ops.outputs import Form

# Of true pixels' mean probability, below that of the others.
_INVERTED_GAP = 0.2
_IMAGES_RANKED = 64


def are_batches(x: Any) -> bool:
    """Tell a list, generator or dataset of batches of masks from an array, or nested lists."""
    if isinstance(x, list | tuple):
        return bool(x) and len(getattr(x[0], "shape", ())) >= 3
    return isinstance(x, Iterator) or hasattr(x, "as_numpy_iterator")


def check_both_or_neither_in_batches(y_true: Any, y_prob: Any) -> None:
    pairs = ((y_true, y_prob), (y_prob, y_true))
    if any(are_batches(x) and hasattr(other, "shape") for x, other in pairs):
        raise ValueError("`y_true` and `y_prob` must be two arrays, or be in the same batches.")


def peeked(batches: Iterable[Any]) -> tuple[Any, Iterator[Any]]:
    """Return the first batch, and all of them again."""
    rest = iter(batches)
    first = next(rest, None)
    if first is None:
        raise ValueError("There are no batches. A generator can be read only once.")
    return first, itertools.chain([first], rest)


def read_masks(
    y_true: Any,
    y_prob: Any,
    from_logits: FromLogits = False,
    ignore_label: float | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    label_names: list[str] | None = None,
    *,
    task: str,
    ignored: Ignored,
    checks_scores: bool = False,
) -> HeldOutMasks:
    """Do what `read_held_out` does, for arrays of masks or for batches of them."""
    reader = MaskReader(task, logits_for(task, from_logits), check_ignore_label(ignore_label))
    images: list[Summary] = []
    weights = []
    of_batches = iter(sample_weight) if _are_batched(sample_weight) else None
    for truth, output in _pairs(y_true, y_prob):
        if checks_scores and not images:
            _check_first_batch(truth, output, reader.from_logits, are_batches(y_prob))
        images += reader.summaries(truth, output, first=len(images))
        if of_batches:
            weights.append(_image_weights(next(of_batches, ()), len(output)))
    if not images:
        raise ValueError("`y_prob` has no images.")
    if sample_weight is not None and not of_batches:
        weights.append(_image_weights(sample_weight, len(images)))

    arrays: dict[str, Any] = {
        name: _joined([image[name] for image in images]) for name in images[0]
    }
    true_size, known_size = arrays["true_size"], arrays["known_size"]
    if label_names is not None:
        check_label_count("label_names", len(label_names), "the output", true_size.shape[1])
    held_out = HeldOutMasks(
        **arrays,
        labels=true_size > 0,
        known=ignored.are_scored(true_size, known_size, label_names) > 0,
        weights=np.concatenate(weights) if weights else None,
        groups=None if groups is None else group_numbers(groups, len(images)),
        places=np.arange(len(images)),
        form=Form(reader.from_logits),
        label_names=label_names,
    )
    held_out = rows_that_count(held_out)
    if checks_scores:
        _check_summaries(held_out)
    return held_out


def _check_first_batch(truth: Any, output: Any, from_logits: FromLogits, is_listed: bool) -> None:
    truth, output = (x if hasattr(x, "shape") else np.asarray(x) for x in (truth, output))
    if is_listed:
        check_batch_is_no_image(truth, output)
    check_mask_axes(tuple(output.shape), output, tuple(truth.shape))
    check_logits_of_class_map(from_logits, tuple(truth.shape), tuple(output.shape))
    if from_logits:
        check_are_logits(as_array(output[:1]))


def _check_summaries(held_out: HeldOutMasks) -> None:
    names = held_out.label_names or numbers_as_names(held_out.num_labels)
    if held_out.samples is not None:
        samples = zip(*held_out.samples[:_IMAGES_RANKED], strict=True)
        probabilities, classes, _ = map(np.concatenate, samples)
        truth = Truth(labels=classes[:, None] == np.arange(len(names)))
        if problem := misreading_of(truth, probabilities, names):
            raise ValueError(problem)

    bins = held_out.pooled(np.ones(held_out.labels.shape))
    sizes = bins.sum(axis=-1)
    means = bins @ VALUES / np.maximum(sizes, 1)
    is_inverted = (sizes[TRUE] > 0) & (means[TRUE] < means[FALSE] - _INVERTED_GAP)
    if is_inverted.any():
        raise ValueError(describe_inversion([*itertools.compress(names, is_inverted)]))
    far_errors = bins[TRUE, :, 0].sum() + bins[FALSE, :, -1].sum()
    if held_out.form.from_logits and far_errors > sizes[TRUE].sum() / 2:
        raise ValueError(
            "Many pixels have logits beyond ±16, on the wrong side of 0, where the rules for masks "
            "cannot tell them apart. Shift or scale the logits in the model, so that the boundary "
            "between the classes is near 0."
        )


def _pairs(y_true: Any, y_prob: Any) -> Iterator[tuple[Any, Any]]:
    if not are_batches(y_prob):
        yield y_true, y_prob
        return
    for truth, output in itertools.zip_longest(y_true, y_prob):
        if truth is None or output is None:
            raise ValueError("`y_true` and `y_prob` must have as many batches as each other.")
        yield truth, output


def _are_batched(weights: Any) -> bool:
    is_list = isinstance(weights, list | tuple) and bool(weights)
    return isinstance(weights, Iterator) or (is_list and bool(getattr(weights[0], "shape", ())))


def _image_weights(sample_weight: Tensor, num_images: int) -> np.ndarray:
    shape = tuple(np.shape(sample_weight))
    if shape[1:] not in ((), (1,)):
        raise ValueError(
            "To select a rule, `sample_weight` must have one weight for each image. To leave "
            f"pixels out, mark them with `ignore_label`. Received: sample_weight.shape={shape}"
        )
    if shape and shape[0] != num_images:
        raise ValueError(f"`sample_weight` has {shape[0]} weights for {num_images} images.")
    weights = checked_weights(sample_weight, ops.zeros((num_images, 1)))
    return ops.convert_to_numpy(weights).astype("float64")


def _joined(of_images: list[Any]) -> np.ndarray:
    """Stack arrays, and hold summaries, whose sizes differ, as objects."""
    is_array = isinstance(of_images[0], np.ndarray)
    return np.stack(of_images) if is_array else np.fromiter(of_images, object)
