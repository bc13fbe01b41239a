"""Checking one image's truth and output, and summing them up in a histogram and a sample."""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from fmeasure_keras._utils.arguments import FromLogits, check_label_count
from fmeasure_keras._utils.frames import check_unmasked, values_of
from fmeasure_keras.held_out._masks import (
    CELLS,
    FALSE,
    NUM_STATES,
    TRUE,
    VOID,
    Histogram,
    PixelSample,
    bins_of,
)
from fmeasure_keras.ops._dice import check_mask_shape
from fmeasure_keras.ops._targets import (
    check_target_shape,
    class_targets,
    masked_as_unknown,
)
from fmeasure_keras.ops._tasks import (
    MULTICLASS_TASKS,
    check_several_classes,
    holds_class_numbers,
)
from fmeasure_keras.ops._values import SLACK, as_float32, valid_rows
from fmeasure_keras.ops.outputs import squashed

# Work on this many entries at a time stays in the cache.
_ENTRIES_A_STEP = 2**16
_ENTRIES_A_SAMPLE = 2**16
_SAMPLE_SIZES = (1024, 4096)

# Some fields of `HeldOutMasks`, for one image.
Summary = dict[str, Any]


def as_array(x: Any) -> np.ndarray:
    """Leave an array as it is: a memory map is not read, nor a narrow type widened."""
    if isinstance(x, np.ndarray):
        return x
    return ops.convert_to_numpy(x) if ops.is_tensor(x) else np.asarray(values_of(x))


class _Image(NamedTuple):
    """Its positions are one axis, the last."""

    probabilities: np.ndarray  # (m, positions)
    states: np.ndarray  # (m, positions), each FALSE, TRUE or VOID


class MaskReader:
    """Checks batches of one task's masks, and sums up each of their images."""

    def __init__(self, task: str, from_logits: FromLogits, ignore_label: float | None) -> None:
        self.from_logits = from_logits
        self._task = task
        self._is_multiclass = task in MULTICLASS_TASKS
        self._ignore_label = ignore_label
        self._num_classes: int | None = None
        self._rng = np.random.default_rng(0)

    def summaries(self, y_true: Any, y_prob: Any, first: int) -> Iterator[Summary]:
        """Sum up each image of a batch. `first` is the number of the first, for errors."""
        check_unmasked(y_prob)
        y_true, y_prob = (x if hasattr(x, "shape") else np.asarray(x) for x in (y_true, y_prob))
        shape = tuple(y_prob.shape)
        num_classes = check_mask_shape(shape, "For masks, selection")
        if self._num_classes is None and shape[0]:
            self._num_classes = num_classes
        check_label_count(
            "y_prob", num_classes, "an earlier batch", self._num_classes or num_classes
        )
        check_target_shape(tuple(y_true.shape), shape)
        check_several_classes(self._task, shape)

        for row in range(shape[0]):
            try:
                image = self._read(as_array(y_true[row]), as_array(y_prob[row]))
            except ValueError as error:
                raise ValueError(f"In image {first + row}: {error}") from None
            cells = _count_cells(image)
            sizes = np.einsum("mbs->sm", cells).astype("float64")
            summary = {
                "histograms": _without_empty_cells(cells),
                "true_size": sizes[TRUE],
                "known_size": sizes[FALSE] + sizes[TRUE],
                "marginals": image.probabilities.max(axis=1),
            }
            yield summary | self._for_class_map(image) if self._is_multiclass else summary

    def _read(self, truth: np.ndarray, output: np.ndarray) -> _Image:
        num_classes = output.shape[-1]
        if self.from_logits:
            output = ops.convert_to_numpy(squashed(as_float32(output), self.from_logits))
        probabilities = np.ascontiguousarray(output.reshape(-1, num_classes).T, "float32")
        # The checks that name a fault are slower, so they run only once there is one.
        if not (probabilities.min() >= -SLACK and probabilities.max() <= 1 + SLACK):
            valid_rows(as_float32(output), "y_prob")

        truth, ignore_label = masked_as_unknown(truth, self._ignore_label)
        values = np.ascontiguousarray(truth.reshape(probabilities.shape[1], -1).T)
        is_void = np.zeros((1, 1), bool)
        if ignore_label is not None:
            is_void = np.isnan(values) if math.isnan(ignore_label) else values == ignore_label
        if holds_class_numbers(truth.shape, output.shape):
            is_true = np.stack([values[0] == number for number in range(num_classes)])
            is_valid = is_true.any(axis=0) | is_void
        else:
            is_true = values == 1
            is_valid = is_true | (values == 0) | is_void
            if self._is_multiclass:
                is_void = is_void.any(axis=0) & ~is_true.any(axis=0)
                is_valid &= (is_true.sum(axis=0) == 1) | is_void
        if not is_valid.all():
            class_targets(as_float32(truth), output.shape, ignore_label, self._is_multiclass)
        return _Image(probabilities, np.maximum(is_true, is_void * np.uint8(VOID)))

    def _for_class_map(self, image: _Image) -> Summary:
        probabilities, states = image
        num_classes = len(states)
        is_known = states[0] != VOID
        is_true = states == TRUE
        is_likeliest = _first_highest(probabilities) & is_known
        likeliest = [np.count_nonzero(x, axis=1) for x in (is_likeliest & is_true, is_likeliest)]

        size = np.clip(_ENTRIES_A_SAMPLE // num_classes, *_SAMPLE_SIZES)
        if len(is_known) <= size:
            places = np.flatnonzero(is_known)
            weights = np.ones(len(places))
        else:
            places, weights = self._sample(probabilities, is_true, is_known, size)
        sample = PixelSample(
            np.ascontiguousarray(probabilities[:, places].T),
            is_true[:, places].argmax(axis=0).astype("int32"),
            weights.astype("float32"),
        )
        return {"likeliest": np.array(likeliest, "float64"), "samples": sample}

    def _sample(
        self, probabilities: np.ndarray, is_true: np.ndarray, is_known: np.ndarray, size: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw pixels by their share of each class's √p and truth, so that small classes count."""
        shares = np.zeros(len(is_known), "float32")
        for p, flags in zip(probabilities, is_true, strict=True):
            roots = np.sqrt(np.abs(p))
            shares += np.multiply(roots, 1 / max(roots.sum(), SLACK), out=roots)
            shares += flags * np.float32(1 / max(int(np.count_nonzero(flags)), 1))
        shares *= is_known
        chances = np.minimum(shares * np.float32(size / max(shares.sum(), SLACK)), 1)
        # One pixel of an absent class costs its whole mask, and the peak is the likeliest to be it.
        peaks = probabilities.argmax(axis=1)
        chances[peaks] = is_known[peaks]
        # Even steps through the pixels vary less than independent draws.
        totals = np.cumsum(chances, dtype="float64")
        places = np.searchsorted(totals, np.arange(self._rng.random(), totals[-1]), side="right")
        return places, 1 / chances[places]


def _first_highest(probabilities: np.ndarray) -> np.ndarray:
    """Return argmax along the first axis as one-hot. NumPy's own is slow on a short axis."""
    is_highest = probabilities == probabilities.max(axis=0)
    is_taken = np.zeros(probabilities.shape[1], bool)
    for flags in is_highest:
        flags &= ~is_taken
        is_taken |= flags
    return is_highest


def _count_cells(image: _Image) -> np.ndarray:
    """Return the pixels in each cell: `(m, bins, states)`."""
    num_classes, num_positions = image.states.shape
    firsts = np.arange(0, num_classes * CELLS, CELLS, dtype="int32")[:, None]

    def counts_in(part: tuple[slice, slice]) -> np.ndarray:
        places = bins_of(image.probabilities[part])
        places *= NUM_STATES
        places += image.states[part] + firsts
        return np.bincount(places.ravel(), minlength=num_classes * CELLS)

    # With many classes, a longer step makes up for the many cells that each one adds to.
    step = max(_ENTRIES_A_STEP // num_classes, 4 * CELLS)
    parts = (np.s_[:, start : start + step] for start in range(0, num_positions, step))
    return reduce(np.add, map(counts_in, parts)).reshape(num_classes, -1, NUM_STATES)


def _without_empty_cells(counts: np.ndarray) -> Histogram:
    cells = np.flatnonzero(counts > 0)
    kept = counts.take(cells)
    lengths = np.diff(np.searchsorted(cells, CELLS * np.arange(len(counts) + 1)))
    return Histogram(cells.astype("int32"), kept.astype(np.min_scalar_type(kept.max())), lengths)
