"""Synthetic outputs of a tagger."""

import numpy as np


def marginals(rows: int, labels: int, kind: str) -> np.ndarray:
    """Return `"sparse"` rows, with one to five labels in play, or `"flat"`, with all alike."""
    rng = np.random.default_rng(0)
    if kind == "flat":
        return (0.04 + 0.06 * rng.random((rows, labels), "float32")).astype("float32")
    # The background holds about half a label's worth of probability, whatever m is.
    odds = rng.lognormal(-1, 1.4, (rows, labels)) / (2 * labels)
    for slot in range(5):
        in_play = np.flatnonzero(rng.random(rows) < 1 - slot / 5)
        odds[in_play, rng.integers(labels, size=len(in_play))] = rng.lognormal(0, 2, len(in_play))
    return (odds / (1 + odds)).astype("float32")


def joint(rows: int, labels: int, sizes: int, kind: str) -> np.ndarray:
    """Return P(y_i = 1, |y| = s), where each label has its own idea of the size."""
    p, rng = marginals(rows, labels, kind), np.random.default_rng(1)
    result, s = np.empty((rows, labels, sizes), "float32"), np.arange(1, sizes + 1, dtype="float32")
    for row, target in zip(p, result, strict=True):
        typical = np.minimum(1 + row.sum() - row, sizes) + rng.uniform(-1, 1, labels)
        target[:] = np.exp(-1.5 * np.abs(s - typical[:, None].astype("float32")))
        target *= (row / target.sum(axis=1))[:, None]
    return result


def head_output(joint: np.ndarray) -> np.ndarray:
    """Put a joint in a head's layout, with P(y = 0) = 0."""
    output = np.pad(joint, [(0, 0), (0, 1), (1, 0)])
    output[:, :-1, 0], output[:, -1, 1] = 1 - joint.sum(axis=2), 1
    return output
