"""Held-out masks, as summaries of each image.

A mask is summed up by a histogram of its probabilities, with its true, false and void pixels apart.
That gives the counts of any cut at a bin's edge exactly, and those of LFP closely. Where classes
share out the pixels, a weighted sample of them is kept too, which is all of a small image.

Only the bins that hold a pixel are kept, and a fold refers to its images' summaries without a copy.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fmeasure_keras._utils.floats import highest_floats_where
from fmeasure_keras._utils.matrices import Matrix, row_blocks
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.ops._counts import Counts

# A bin is the leading bits of the odds in float32: eight for each doubling, from 2^-24 to 2^24.
_DROPPED_BITS = 20
_ENDS = np.array([2.0**-24, 2.0**24], "float32").view("int32") >> _DROPPED_BITS
_NUM_EDGES = int(_ENDS[1] - _ENDS[0]) + 1
NUM_STATES = 3
FALSE, TRUE, VOID = range(NUM_STATES)

_TINY = 1e-30


def bins_of(probabilities: np.ndarray) -> np.ndarray:
    odds = np.maximum(1 - probabilities, _TINY)
    bits = np.divide(probabilities, odds, out=odds).view("int32")
    # One less puts a value at an edge, such as 0.5, in the bin below it.
    bits = np.maximum(bits, 0, out=bits)
    bits -= (_ENDS[0] - 1 << _DROPPED_BITS) + 1
    bits >>= _DROPPED_BITS
    return np.clip(bits, 0, _NUM_EDGES, out=bits)


# The highest float32 in each bin. A cut there parts bins exactly.
EDGES = highest_floats_where(lambda p: bins_of(p) <= np.arange(_NUM_EDGES), _NUM_EDGES)
# What stands for each bin's probabilities.
VALUES = np.concatenate([[0], (EDGES[:-1] + EDGES[1:]) / 2, [1]], dtype="float32")


# Of a mask's histogram, whose cells are each bin's FALSE, TRUE and VOID pixels in turn.
CELLS = len(VALUES) * NUM_STATES


class Histogram(NamedTuple):
    """The cells of an image's masks that hold a pixel, class after class."""

    cells: np.ndarray  # Places in `(m, bins, states)`
    counts: np.ndarray
    lengths: np.ndarray  # (m,), how many cells each mask has


class PixelSample(NamedTuple):
    """Some known pixels of an image, weighted to stand for all."""

    probabilities: np.ndarray  # (pixels, m)
    classes: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOutMasks(HeldOut):
    """A row is an image, and a label is that a class is in it. `known` masks are those that count.

    `marginals` has each mask's highest probability.
    """

    histograms: np.ndarray  # (n,), each a `Histogram`
    true_size: np.ndarray  # (n, m)
    known_size: np.ndarray  # (n, m), the pixels that are not void
    # For a class map:
    likeliest: np.ndarray | None = None  # (n, 2, m), the hits and predicted sizes of argmax
    samples: np.ndarray | None = None  # (n,), each a `PixelSample`

    def identities(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        masses = self.sums(VALUES[:, None] * np.eye(NUM_STATES)[:VOID, None, None])
        outputs = np.hstack([self.marginals, *masses, self.true_size])
        return outputs, self.labels, np.ones(len(self), bool)

    def check_enough(self, needed: int) -> None:
        units = np.unique(self.group_numbers).size
        if units < needed or not self.where_known(self.labels).any():
            unit = "images" if self.groups is None else "groups"
            raise ValueError(
                f"To compare rules, `y_true` needs {needed} or more {unit}, and a mask that is not "
                f"empty. Hold out more {unit}, or check that `ignore_label` marks only void pixels."
            )

    def blocks(self) -> Iterator[tuple[slice, Matrix]]:
        """Yield some images, and their histograms as a CSR array with a row for each mask."""
        from scipy import sparse

        longest = max(len(histogram.cells) for histogram in self.histograms)
        for images in row_blocks(np.broadcast_to(0, (len(self), longest))):
            cells, counts, lengths = map(np.concatenate, zip(*self.histograms[images], strict=True))
            starts = np.append(0, lengths).cumsum(dtype="int32")
            shape = (len(lengths), self.num_labels * CELLS)
            yield images, sparse.csr_array((counts.astype("float64"), cells, starts), shape)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Sum what each cell stands for, `(k, m, bins, states)`, over each mask: `(k, n, m)`."""
        shape = (len(values), self.num_labels, len(VALUES), NUM_STATES)
        table = np.broadcast_to(values, shape).reshape(len(values), -1).astype("float64")
        parts = [[masks @ column for column in table] for _, masks in self.blocks()]
        return np.concatenate(parts, axis=1).reshape(len(values), *self.labels.shape)

    def pooled(self, weights: np.ndarray) -> np.ndarray:
        """Add up each class's histograms, with a weight for each mask: `(states, m, bins)`."""
        total = sum(weights[images].ravel() @ masks for images, masks in self.blocks())
        return np.moveaxis(np.reshape(total, (self.num_labels, -1, NUM_STATES)), -1, 0)

    def scored(self, counts: Counts) -> Counts:
        """Return the counts of the masks that are scored, as sparse matrices."""
        from scipy import sparse

        return Counts(*(sparse.csr_array(self.where_known(count)) for count in counts))

    def counts_of_none_and_all(self) -> list[Counts]:
        """Return the sparse counts of drawing no pixel, and of drawing every one."""
        true, known = self.true_size, self.known_size
        return [*map(self.scored, (Counts(0 * true, true, 0 * true), Counts(true, true, known)))]

    def counts_at_cuts(self) -> Counts:
        """Return each class's counts over its scored masks, at each of `EDGES`: `(m, edges)`."""
        pooled = self.pooled(self.weighted(np.ones(self.labels.shape)))
        false, true = above_edges(pooled[:VOID])
        true_size = np.broadcast_to(pooled[TRUE].sum(axis=-1, keepdims=True), true.shape)
        return Counts(true, true_size, false + true)


def above_edges(of_bins: np.ndarray) -> np.ndarray:
    """Map values for each bin, along the last axis, to their sum above each of `EDGES`."""
    return np.cumsum(of_bins[..., :0:-1], axis=-1)[..., ::-1]
