"""What LFP would find in each held-out mask, worked out from its histogram."""

from typing import NamedTuple

import numpy as np
from keras import ops

from fmeasure_keras._utils.matrices import Matrix
from fmeasure_keras._utils.once import once
from fmeasure_keras.held_out._masks import NUM_STATES, TRUE, VALUES, VOID, HeldOutMasks
from fmeasure_keras.ops._counts import fbeta_ratio, size_weights
from fmeasure_keras.ops._presence import Evidence
from fmeasure_keras.ops.logit_terms import calibrated_marginals

_TINY = 1e-30
# The bound on a drawn pixel's p holds for a plain ratio, so it is lowered for F's corrections.
_SAFETY = 0.5


class Search(NamedTuple):
    """What LFP finds in each mask, `(n, m)`."""

    evidence: Evidence
    expected_f: np.ndarray
    size: np.ndarray  # With void pixels
    hits: np.ndarray
    known_size: np.ndarray


@once
def plain_search(held_out: HeldOutMasks, beta: float, zero_division: float) -> Search:
    return search(held_out, None, beta, zero_division)


def search(
    held_out: HeldOutMasks, calibration: np.ndarray | None, beta: float, zero_division: float
) -> Search:
    of_bins = corrected_pixels(np.tile(VALUES[:, None], held_out.num_labels), calibration)
    values = of_bins.T.repeat(NUM_STATES).astype("float64")
    of_cells = (values, np.square(values), np.log(np.maximum(1 - values, _TINY)))
    parts = [_search(masks, of_cells, beta, zero_division) for _, masks in held_out.blocks()]
    mass, squares, *found = np.concatenate(parts, axis=1).reshape(-1, *held_out.labels.shape)
    peaks = corrected_pixels(held_out.marginals, calibration)
    return Search(Evidence(peaks, mass, squares), *found)


def corrected_pixels(probabilities: np.ndarray, calibration: np.ndarray | None) -> np.ndarray:
    if calibration is None:
        return probabilities
    return ops.convert_to_numpy(calibrated_marginals(probabilities, *calibration.astype("float32")))


def _search(
    masks: Matrix, of_cells: tuple[np.ndarray, ...], beta: float, zero_division: float
) -> list[np.ndarray]:
    """Return Σ p and Σ p², and then the other fields of a `Search`, for each of these masks."""
    mass, squares, log_of_none = (masks @ x for x in of_cells)
    owners, values, counts, states = _likely_cells(masks, of_cells[0], mass, beta)
    starts = np.searchsorted(owners, np.arange(len(mass)))

    def running(x: np.ndarray) -> np.ndarray:
        totals = np.cumsum(x)
        return totals - (totals - x)[starts][owners]

    sizes, hits, of_squares = (running(counts * values**power) for power in range(3))
    scores = _expected_f(hits, sizes, of_squares, mass[owners], squares[owners], beta)
    # No mask parts pixels of equal value.
    scores[:-1][(values[:-1] == values[1:]) & (owners[:-1] == owners[1:])] = -1
    expected_f = np.maximum.reduceat(scores, starts)
    best = np.flatnonzero(scores == expected_f[owners])
    ends = best[np.searchsorted(best, starts)]

    is_drawn = expected_f > zero_division * np.exp(log_of_none)
    true, void = (running(counts * (states == state)) for state in (TRUE, VOID))
    drawn = (x[ends] * is_drawn for x in (sizes, true, sizes - void))
    return [mass, squares, expected_f, *drawn]


def _likely_cells(
    masks: Matrix, of_cells: np.ndarray, mass: np.ndarray, beta: float
) -> tuple[np.ndarray, ...]:
    """Return the mask, value, count and state of each cell that could be drawn, in rank order.

    A pixel raises F only if its p is above F / (1 + β²), and the peak alone gives a least F.
    """
    values = of_cells.take(masks.indices)
    least_f = fbeta_ratio(np.maximum.reduceat(values, masks.indptr[:-1]), mass + 1, 1, beta)
    lowest = _SAFETY * size_weights(beta)[1] * least_f
    kept = np.flatnonzero(values >= lowest.repeat(np.diff(masks.indptr)))
    owners = np.searchsorted(masks.indptr, kept, side="right") - 1
    kept = kept[np.lexsort((-values[kept], owners))]
    return owners, values[kept], masks.data[kept], masks.indices[kept] % NUM_STATES


def _expected_f(
    hits: np.ndarray,
    sizes: np.ndarray,
    squares: np.ndarray,
    total_mass: np.ndarray,
    total_squares: np.ndarray,
    beta: float,
) -> np.ndarray:
    """Approximate it from Σ p, the size and Σ p² of what is drawn, and the sums of all pixels."""
    # Where a pixel of the mask is true, it counts as 1 in the true size, and not as its p.
    own = np.clip(squares / np.maximum(hits, _TINY), 0, 1)
    reciprocal = fbeta_ratio(1, np.maximum(total_mass + 1 - own, 1), sizes, beta)
    # The true size varies, which for a small mask raises the mean of that reciprocal.
    variance = np.maximum(total_mass - total_squares - own * (1 - own), 0)
    return hits * reciprocal * (1 + variance * np.square(size_weights(beta)[0] * reciprocal))
