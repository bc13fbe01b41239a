"""Slow, plain float64 versions of the maths, which share no code with the package."""

import itertools

import mpmath
import numpy as np
from scipy import signal, special


def all_sets(m):
    return np.array(list(itertools.product([0.0, 1.0], repeat=m)))


def f_measure(y, h, beta):
    y, h = np.asarray(y, float), np.asarray(h, float)
    denominator = beta**2 * y.sum(-1) + h.sum(-1)
    numerator = (1 + beta**2) * (y * h).sum(-1)
    return np.where(denominator > 0, numerator / np.where(denominator > 0, denominator, 1), 1.0)


def expected_f_of_every_set(distribution, beta):
    """From (n, 2^m) probabilities of `all_sets` to the (n, 2^m) expected F of predicting each."""
    sets = all_sets(int(np.log2(distribution.shape[-1])))
    return distribution @ f_measure(sets[:, None], sets[None], beta)


def index_of(labels):
    labels = np.asarray(labels).astype(int)
    return labels @ 2 ** np.arange(labels.shape[-1])[::-1]


def independent(p):
    sets, p = all_sets(p.shape[-1]), np.asarray(p, float)[:, None]
    return np.prod(sets * p + (1 - sets) * (1 - p), axis=-1)


def joint_of(distribution):
    """Return P(y_i = 1, |y| = s) and P(y = 0)."""
    m = int(np.log2(distribution.shape[-1]))
    sets = all_sets(m)
    has_size = sets.sum(1)[:, None] == np.arange(1, m + 1)
    return np.einsum("ny,yi,ys->nis", distribution, sets, has_size), distribution[:, 0]


def dense_gfm(joint, p_empty, beta):
    """For one row, the best expected F of each size 0..m, and all of Delta."""
    m, largest = joint.shape
    s, k = np.arange(1, largest + 1), np.arange(1, m + 1)
    delta = joint.astype(float) @ ((1 + beta**2) / (beta**2 * s[:, None] + k))
    return np.append(p_empty, np.cumsum(-np.sort(-delta, axis=0), axis=0).diagonal()), delta


def lfp_by_convolution(p, beta, largest=None):
    """For one row, the expected F of the top k, from the distributions of hits and misses."""
    p = -np.sort(-np.asarray(p, float))

    def running_counts(probabilities):
        counts = [np.ones(1)]
        for q in probabilities:
            counts.append(np.convolve(counts[-1], [1 - q, q]))
        return counts

    inside, outside = running_counts(p), running_counts(p[::-1])[::-1]
    values = [np.prod(1 - p)]
    for k in range(1, (largest or len(p)) + 1):
        hits_by_size = np.convolve(inside[k] * np.arange(k + 1), outside[k])
        values.append((1 + beta**2) * np.sum(hits_by_size / (beta**2 * np.arange(len(p) + 1) + k)))
    return np.array(values)


def lfp_by_integral(p, beta):
    """The same for a long row: 1/x is ∫ exp(-x t) dt, by the trapezoid rule in log t."""
    p = -np.sort(-np.asarray(p, float))
    sizes, values, step = np.arange(1, len(p) + 1), np.zeros(len(p)), 0.4
    for t in np.exp(np.arange(-23 - np.log(len(p)), 3.3, step)) / (1 + beta**2):
        u = np.exp(-(beta**2) * t)
        factors = 1 - p + p * u
        product = np.exp(np.log(factors).sum())
        values += step * t * product * np.exp(-sizes * t) * np.cumsum(p * u / factors)
    return np.append(np.prod(1 - p), (1 + beta**2) * values)


def f_cdf(z, p, r, prior, lib=np):
    """Pr(F <= z) by the closed forms, in float64 or, with `lib=mpmath`, in any precision."""
    d = r * (z - p)
    if not hasattr(prior, "rate"):

        def integral(x):
            return np.where(x < 0, 0, np.where(x < 1, x * x / 2, x - 0.5))[()]

        return (integral(d / prior.beta_max + z) - integral(d / prior.beta_max)) / z
    x, c = d / lib.sqrt(prior.variance), prior.rate * lib.sqrt(prior.variance) / z
    if lib is np:
        return special.ndtr(x) + np.exp(c * x + c * c / 2 + special.log_ndtr(-x - c))
    return lib.ncdf(x) + lib.exp(c * x + c * c / 2) * lib.ncdf(-x - c)


def knee(p, r, prior, exact=False):
    """Ramdhani's steps 1 to 6. `exact` takes 60 digits, where even float64 drowns in rounding."""
    if p == r or not (p > 0 and r > 0):
        return 1.0
    b = np.arange(1, 301) * prior.beta_max / 300
    if exact:
        with mpmath.workdps(60):
            p, r, squares = mpmath.mpf(p), mpmath.mpf(r), [mpmath.mpf(x) ** 2 for x in b]
            y = [f_cdf((1 + s) * p * r / (s * p + r), p, r, prior, mpmath) for s in squares]
            y = np.array([float(value - y[0]) for value in y])
    else:
        y = f_cdf((1 + b**2) * p * r / (b**2 * p + r), p, r, prior)
    if r < p:
        y = y.max() - y
    curve = (y - y.min()) / np.ptp(y) - (b - b[0]) / np.ptp(b)
    peaks = curve[signal.argrelmax(curve)]
    return peaks.mean() if len(peaks) else 1.0


def dice_of_masks(true, predicted, beta=1.0, known=True):
    """Return each mask's Dice, `(n, classes)`, for 0 and 1 in `(n, *positions, classes)`."""
    axes = tuple(range(1, np.ndim(true) - 1))
    hits, true_size, size = ((x * known).sum(axes) for x in (true * predicted, true, predicted))
    sizes = beta**2 * true_size + size
    return np.where(sizes > 0, (1 + beta**2) * hits / np.where(sizes > 0, sizes, 1), 1)
