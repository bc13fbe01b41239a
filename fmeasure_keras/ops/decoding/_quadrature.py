"""1/x as a short sum of exponentials."""

import functools
import math

import numpy as np

_TOLERANCE = 1e-7
_STEP = 0.25


@functools.cache
def reciprocal_rule(largest: int) -> tuple[np.ndarray, np.ndarray]:
    """Return positive t and w with Σ w exp(-x t) = 1/x, to a relative 1e-7, for x in [1, largest].

    A fine double-exponential rule for 1/x = ∫ exp(-x t) dt is the squared length of the vector
    √w exp(-x t / 2). Projecting t on that vector's leading singular directions, over the range of
    x, keeps the accuracy with far fewer nodes, as Gauss's rule does for polynomials.
    """
    grid = np.arange(-3.5, math.log(25 * largest), _STEP)
    t = np.exp(grid - np.exp(-grid)) / largest
    # The vector at x = 1.
    roots = np.sqrt(_STEP * t * (1 + np.exp(-grid)) * np.exp(-t))
    x = np.geomspace(1, largest, 400)[:, None]
    basis = np.linalg.svd(np.sqrt(x) * roots * np.exp((1 - x) * t / 2), full_matrices=False)[2]
    for rank in range(1, len(t) + 1):
        nodes, rotation = np.linalg.eigh(basis[:rank] * t @ basis[:rank].T)
        weights = (basis[:rank] @ roots @ rotation) ** 2 * np.exp(nodes)
        if np.abs(x * np.exp(-x * nodes) @ weights - 1).max() < _TOLERANCE:
            break
    return nodes, weights
