"""The published algorithms for F1, written as well as we could. Each returns expected F."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from keras import ops

from fmeasure_keras._backend import exact_einsum


def dense_gfm(joint: Any) -> Any:
    """GFM as in Dembczyński et al. (2011), on a batch: form Δ, and sort each of its m columns."""
    m, sizes = joint.shape[1], np.arange(1, max(joint.shape[1:]) + 1, dtype="float32")
    weights = ops.convert_to_tensor(2 / (sizes[:m, None] + sizes[: joint.shape[2]]))
    delta = exact_einsum("ks,nis->nki", weights, joint)
    in_set = ops.convert_to_tensor(sizes[:m] <= sizes[:m, None], "float32")
    return ops.max(ops.sum(ops.top_k(delta, m)[0] * in_set, axis=2), axis=1)


@numba.njit(fastmath=True)
def quadratic_lfp(marginals: np.ndarray) -> np.ndarray:
    """LFP by the recurrence of Ye et al. (2012), compiled, on one thread."""
    m = marginals.shape[1]
    # reciprocals[k, j] is E[1 / (j + the number of true labels outside the top k)].
    reciprocals = np.zeros((m + 1, 2 * m + 2))
    reciprocals[m, 1:] = 1 / np.arange(1, 2 * m + 2)
    result = np.empty(len(marginals))
    for row in range(len(marginals)):
        p = -np.sort(-marginals[row]).astype(np.float64)
        for k in range(m - 1, 0, -1):
            target, same, more = reciprocals[k], reciprocals[k + 1], reciprocals[k + 1, 1:]
            for j in range(2 * k + 1):
                target[j] = same[j] + p[k] * (more[j] - same[j])
        hits, spare, best = np.zeros(m + 2), np.zeros(m + 2), np.prod(1 - p)
        # hits[h + 1] is the probability of h hits in the top k.
        hits[1] = 1
        for k in range(1, m + 1):
            value, tail, fewer, same, target = 0.0, reciprocals[k, k:], hits, hits[1:], spare[1:]
            for h in range(k + 1):
                chance = same[h] + p[k - 1] * (fewer[h] - same[h])
                # Denormal numbers would slow the loop.
                target[h] = chance if chance > 1e-150 else 0.0
                value += h * chance * tail[h]
            hits, spare, best = spare, hits, max(best, 2 * value)
        result[row] = best
    return result


def packaged_gfm(joint: np.ndarray) -> Callable[[], Any] | None:
    """Return a call of example-wise-f1-maximizer on these rows, if that package is installed."""
    try:
        from example_wise_f1_maximizer import meta_estimator
    except ImportError:
        return None
    m = joint.shape[1]
    squares = np.zeros((len(joint), m, m), joint.dtype)
    squares[:, :, : joint.shape[2]] = joint
    weights = meta_estimator.create_gfm_weight_matrix(m)
    return lambda: [meta_estimator.gfm(square, 0.0, weights) for square in squares]
