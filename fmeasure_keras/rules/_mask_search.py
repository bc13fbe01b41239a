"""What LFP would find in each held-out mask, worked out from its histogram."""

from typing import NamedTuple

import numpy as np
from keras import ops

from fmeasure_keras._utils.matrices import row_blocks
from fmeasure_keras._utils.once import once
from fmeasure_keras.held_out._masks import VALUES, HeldOutMasks
from fmeasure_keras.ops._counts import fbeta_ratio, size_weights
from fmeasure_keras.ops._presence import Evidence
from fmeasure_keras.ops.logit_terms import calibrated_marginals

_TINY = 1e-30


class Search(NamedTuple):
    """What LFP finds in each mask, `(n, m)`."""

    evidence: Evidence
    expected_f: np.ndarray
    size: np.ndarray  # With void pixels
    hits: np.ndarray
    known_size: np.ndarray


_ENTRIES_A_BLOCK = 2**19


def corrected_pixels(probabilities: np.ndarray, calibration: np.ndarray | None) -> np.ndarray:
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


@once
def plain_search(held_out: HeldOutMasks, beta: float, zero_division: float) -> Search:
    return search(held_out, None, beta, zero_division)


def search(
    held_out: HeldOutMasks, calibration: np.ndarray | None, beta: float, zero_division: float
) -> Search:
    values = corrected_pixels(np.tile(VALUES[:, None], held_out.num_labels), calibration).T
    blocks = row_blocks(held_out.histograms, _ENTRIES_A_BLOCK)
    parts = [_search(held_out.histograms[rows], values, beta, zero_division) for rows in blocks]
    mass, squares, *found = map(np.concatenate, zip(*parts, strict=True))
    return Search(
        Evidence(corrected_pixels(held_out.marginals, calibration), mass, squares), *found
    )
