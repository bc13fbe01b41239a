"""Held-out masks, as summaries of each image, and what a decoder would make of those images.

A mask is summed up by a histogram of its probabilities, with its true, false and void pixels apart.
That gives the counts of any cut at a bin's edge exactly, and those of LFP closely. Where classes
share out the pixels, a weighted sample of them is kept too, which is all of a small image.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from keras import ops

from fmeasure_keras.layers import ClassDecoder, Decoder, MaskDecoder
from fmeasure_keras.layers._masks import GatedMaskDecoder, MaskThresholdDecoder
from fmeasure_keras.ops._objective import Counts, fbeta_ratio, size_weights
from fmeasure_keras.ops._presence import Evidence, exclusive_lines
from fmeasure_keras.ops.logit_terms import calibrated_marginals
from fmeasure_keras.rules._held_out import HeldOut, row_blocks
from fmeasure_keras.rules._scan import highest_floats_where

# A bin is the leading bits of the odds in float32: eight for each doubling, from 2^-24 to 2^24.
_DROPPED_BITS = 20
_ENDS = np.array([2.0**-24, 2.0**24], "float32").view("int32") >> _DROPPED_BITS
_NUM_EDGES = int(_ENDS[1] - _ENDS[0]) + 1
FALSE, TRUE, VOID = range(3)

_ENTRIES_A_BLOCK = 2**19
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


class Search(NamedTuple):
    """What LFP finds in each mask, `(n, m)`."""

    evidence: Evidence
    expected_f: np.ndarray
    size: np.ndarray  # With void pixels
    hits: np.ndarray
    known_size: np.ndarray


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

    def judge(self, decoder: Decoder) -> Counts:
        from scipy import sparse

        if isinstance(decoder, MaskThresholdDecoder):
            counts = self._above(decoder.threshold.numpy())
        elif isinstance(decoder, ClassDecoder):
            counts = self._of_lines(decoder.scales.numpy(), decoder.offsets.numpy())
        else:
            assert isinstance(decoder, MaskDecoder)
            counts = self._of_best_masks(decoder)
        return Counts(*(sparse.csr_array(self.where_known(count)) for count in counts))

    def counts_of_none_and_all(self) -> list[Counts]:
        """Return the sparse counts of drawing no pixel, and of drawing every one."""
        from scipy import sparse

        sizes = (self.true_size, self.histograms[:, :VOID].sum(axis=(1, 3), dtype="float64"))
        true, known = (sparse.csr_array(self.where_known(x)) for x in sizes)
        return [Counts(0 * true, true, 0 * true), Counts(true, true, known)]

    def counts_at_cuts(self) -> Counts:
        """Return the counts of a cut at each of `EDGES`: `(n, m, edges)`."""
        above = np.cumsum(self.histograms[:, :VOID, :, :0:-1], axis=-1, dtype="float64")[..., ::-1]
        true_size = np.broadcast_to(self.true_size[..., None], above[:, TRUE].shape)
        return Counts(above[:, TRUE], true_size, above.sum(axis=1))

    def search(self, calibration: np.ndarray | None, beta: float, zero_division: float) -> Search:
        values = _corrected(np.tile(VALUES[:, None], self.num_labels), calibration).T
        blocks = row_blocks(self.histograms, _ENTRIES_A_BLOCK)
        parts = [_search(self.histograms[rows], values, beta, zero_division) for rows in blocks]
        mass, squares, *found = map(np.concatenate, zip(*parts, strict=True))
        return Search(Evidence(_corrected(self.marginals, calibration), mass, squares), *found)

    def _above(self, thresholds: np.ndarray) -> Counts:
        is_in = np.arange(len(VALUES)) > np.searchsorted(EDGES, thresholds)[..., None]
        is_in = np.broadcast_to(is_in, self.histograms.shape[2:])
        above = np.einsum("nkmb,mb->knm", self.histograms, is_in, dtype="float64")
        return Counts(above[TRUE], self.true_size, above[TRUE] + above[FALSE])

    def _of_best_masks(self, decoder: MaskDecoder) -> Counts:
        beta = float(decoder.beta.numpy())
        calibration = None
        if isinstance(decoder, GatedMaskDecoder):
            calibration = None if decoder.calibration is None else decoder.calibration.numpy()
            found = self.search(calibration, beta, zero_division=0)
            is_drawn = found.evidence.favours_drawing(decoder.gate.numpy())
        else:
            found = self.once(HeldOutMasks.search, None, beta, decoder.zero_division)
            is_drawn = found.evidence.peak > decoder.min_peak
        is_drawn &= found.size > 0
        if not decoder.exclusive:
            return Counts(found.hits * is_drawn, self.true_size, found.known_size * is_drawn)
        lines = exclusive_lines(is_drawn, found.expected_f, found.evidence.mass, found.size, beta)
        return self._of_lines(*lines, calibration)

    def _of_lines(
        self, scales: np.ndarray, offsets: np.ndarray, calibration: np.ndarray | None = None
    ) -> Counts:
        """Give each pixel the class of the highest line. Lines may be for each image."""
        if not scales.ndim and not offsets.ndim:
            assert self.likeliest is not None
            return Counts(self.likeliest[:, 0], self.true_size, self.likeliest[:, 1])
        assert self.pixels is not None
        assert self.pixel_classes is not None
        assert self.pixel_weights is not None
        shape = self.labels.shape
        scales, offsets = (np.broadcast_to(x, shape).astype("float32") for x in (scales, offsets))
        classes = np.empty_like(self.pixel_classes)
        for rows in row_blocks(self.pixels, _ENTRIES_A_BLOCK):
            lines = _corrected(self.pixels[rows], calibration) * scales[rows, None]
            classes[rows] = (lines - offsets[rows, None]).argmax(axis=-1)

        def sizes(classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
            places = classes + self.num_labels * np.arange(len(self))[:, None]
            return np.bincount(places.ravel(), weights.ravel(), self.labels.size).reshape(shape)

        truth, weights = self.pixel_classes, self.pixel_weights
        hits = sizes(classes, weights * (classes == truth))
        return Counts(hits, sizes(truth, weights), sizes(classes, weights))


def _corrected(probabilities: np.ndarray, calibration: np.ndarray | None) -> np.ndarray:
    if calibration is None:
        return probabilities
    arguments = (ops.convert_to_tensor(x, "float32") for x in (probabilities, *calibration))
    return ops.convert_to_numpy(calibrated_marginals(*arguments))


def _search(
    histograms: np.ndarray, values: np.ndarray, beta: float, zero_division: float
) -> tuple[np.ndarray, ...]:
    """Return Σ p and Σ p², and then the other fields of a `Search`, for bins of these values."""
    order = np.argsort(-values, axis=-1, kind="stable")
    values = np.take_along_axis(values, order, axis=-1)
    histograms = histograms[:, :, np.arange(len(order))[:, None], order]
    counts = histograms.sum(axis=1)
    sizes, hits, squares = (np.cumsum(counts * values**power, axis=-1) for power in range(3))
    mass = hits[..., -1:]
    # Where a pixel of the mask is true, it counts as 1 in the true size, and not as its p.
    own = np.minimum(squares / np.maximum(hits, _TINY), 1)
    reciprocal = fbeta_ratio(1, np.maximum(mass + 1 - own, 1), np.maximum(sizes, 1), beta)
    # The true size varies, which for a small mask raises the mean of that reciprocal.
    variance = np.maximum(mass - squares[..., -1:] - own * (1 - own), 0)
    scores = hits * reciprocal * (1 + variance * np.square(size_weights(beta)[0] * reciprocal))

    expected_f = scores.max(axis=-1)
    log_of_none = np.sum(counts * np.log(np.maximum(1 - values, _TINY)), axis=-1)
    is_drawn = expected_f > zero_division * np.exp(log_of_none)
    is_in = is_drawn[..., None] & (np.arange(values.shape[1]) <= scores.argmax(axis=-1)[..., None])
    false, true, void = np.einsum("nkmb,nmb->knm", histograms, is_in, dtype="float64")
    return mass[..., 0], squares[..., -1], expected_f, false + true + void, true, false + true
