"""Held-out masks, as summaries of each image.

A mask is summed up by a histogram of its probabilities, with its true, false and void pixels apart.
That gives the counts of any cut at a bin's edge exactly, and those of LFP closely. Where classes
share out the pixels, a weighted sample of them is kept too, which is all of a small image.
"""

from dataclasses import dataclass

import numpy as np

from fmeasure_keras._utils.floats import highest_floats_where
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.ops._counts import Counts

# A bin is the leading bits of the odds in float32: eight for each doubling, from 2^-24 to 2^24.
_DROPPED_BITS = 20
_ENDS = np.array([2.0**-24, 2.0**24], "float32").view("int32") >> _DROPPED_BITS
_NUM_EDGES = int(_ENDS[1] - _ENDS[0]) + 1
FALSE, TRUE, VOID = range(3)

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


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOutMasks(HeldOut):
    """A row is an image, and a label is that a class is in it. `known` masks are those that count.

    `marginals` has each mask's highest probability.
    """

    histograms: np.ndarray  # (n, 3, m, bins), of FALSE, TRUE and VOID pixels
    # For one class a pixel:
    likeliest: np.ndarray | None = None  # (n, 2, m), the hits and predicted sizes of argmax
    pixels: np.ndarray | None = None  # (n, samples, m)
    pixel_classes: np.ndarray | None = None  # (n, samples)
    pixel_weights: np.ndarray | None = None  # (n, samples), 0 for padding

    @property
    def true_size(self) -> np.ndarray:
        return self.histograms[:, TRUE].sum(axis=-1, dtype="float64")

    def identities(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.histograms, self.labels, np.ones(len(self), bool)

    def check_enough(self, needed: int) -> None:
        units = np.unique(self.group_numbers).size
        if units < needed or not self.where_known(self.labels).any():
            unit = "images" if self.groups is None else "groups"
            raise ValueError(
                f"To compare rules, `y_true` needs {needed} or more {unit}, and a mask that is not "
                f"empty. Hold out more {unit}, or check that `ignore_label` marks only void pixels."
            )

    def scored(self, counts: Counts) -> Counts:
        """Return the counts of the masks that are scored, as sparse matrices."""
        from scipy import sparse

        return Counts(*(sparse.csr_array(self.where_known(count)) for count in counts))

    def counts_of_none_and_all(self) -> list[Counts]:
        """Return the sparse counts of drawing no pixel, and of drawing every one."""
        true, known = self.true_size, self.histograms[:, :VOID].sum(axis=(1, 3), dtype="float64")
        return [*map(self.scored, (Counts(0 * true, true, 0 * true), Counts(true, true, known)))]

    def counts_at_cuts(self) -> Counts:
        """Return the counts of a cut at each of `EDGES`: `(n, m, edges)`."""
        above = np.cumsum(self.histograms[:, :VOID, :, :0:-1], axis=-1, dtype="float64")[..., ::-1]
        true_size = np.broadcast_to(self.true_size[..., None], above[:, TRUE].shape)
        return Counts(above[:, TRUE], true_size, above.sum(axis=1))
