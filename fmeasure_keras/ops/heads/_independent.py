"""The joint distribution of independent labels, in a head's layout."""

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor, exact_matmul
from fmeasure_keras.ops._values import as_float32

# Sets this many times larger than the largest modelled are taken to be impossible.
_HEADROOM = 8


def independent_joint(marginals: Tensor, max_cardinality: int) -> Tensor:
    """Map `(n, m)` to `(n, m + 1, S + 1)`, to about 1e-6.

    The number of true labels has the generating function Π (1 - p + p z). On the unit circle, one
    division takes a label out of it, and a discrete Fourier transform reads off the coefficients.
    """
    # An odd number of points avoids z = -1, where a factor can be 0. Half are conjugates.
    points = (min(marginals.shape[1], _HEADROOM * max_cardinality) + 1) | 1
    angles = 2 * np.pi * np.arange(points // 2 + 1) / points
    phases = np.outer(angles, np.arange(max_cardinality))
    weights = np.where(angles > 0, 2, 1)[:, None] / points

    def coefficients(real: Tensor, imaginary: Tensor) -> Tensor:
        cosines, sines = (as_float32(weights * f(phases)) for f in (np.cos, np.sin))
        return ops.relu(exact_matmul(real, cosines) + exact_matmul(imaginary, sines))

    def with_the_rest(sizes: Tensor) -> Tensor:
        return ops.concatenate([sizes, ops.relu(1 - ops.sum(sizes, axis=2, keepdims=True))], axis=2)

    p = marginals[:, :, None]
    real = 1 + p * as_float32(np.cos(angles) - 1)
    imaginary = p * as_float32(np.sin(angles))
    squares = real * real + imaginary * imaginary
    length = ops.exp(ops.sum(ops.log(squares), axis=1, keepdims=True) / 2)
    turn = ops.sum(ops.arctan2(imaginary, real), axis=1, keepdims=True)
    x = length * ops.cos(turn)
    y = length * ops.sin(turn)

    others = coefficients(
        (x * real + y * imaginary) / squares, (y * real - x * imaginary) / squares
    )
    labels = ops.concatenate([1 - p, p * with_the_rest(others[:, :, :-1])], axis=2)
    return ops.concatenate([labels, with_the_rest(coefficients(x, y))], axis=1)
