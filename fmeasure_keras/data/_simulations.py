"""The two simulations of Ramdhani (2022), as imbalanced binary problems.

The designs and dimensions are the paper's. The equations are the textbook ones, and the noise, the
number of readings in a row and the share of positives are our assumptions.
"""

import math

import numpy as np

from fmeasure_keras._utils.arguments import check_integer, check_non_negative, check_positive

# Shell and head thickness of the baseline design, and the shell thickness of the altered one.
_SHELL = 1.8048
_HEAD = 0.0939
_ALTERED_SHELL = 1.7887
_VESSEL_RADIUS = 13.836
_VESSEL_LENGTH = 123.2019

# The caps are as deep as the radius, and keep that depth in a deformed tank.
_TANK_RADIUS = 4.0
_TANK_LENGTH = 32.0


def simulate_pressure_vessels(
    num_rows: int,
    *,
    head_thickness: float = 0.0313,
    positive_share: float = 0.1,
    readings: int = 10,
    spread: float = 0.01,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Make a rare-positive problem: tell an altered vessel design from the usual one, by cost.

    Cost = 0.6224 Ts R L + 1.7781 Th R² + 3.1661 Ts² L + 19.84 Ts² R. Label 0 has Ts = 1.8048 and
    Th = 0.0939; label 1 has Ts = 1.7887. R and L are normal around 13.836 and 123.2019.

    Args:
        num_rows: The number of rows, n.
        head_thickness: Th of label 1. The paper uses 0.0313 and 0.2817.
        positive_share: The share of rows with label 1.
        readings: The number of vessels in a row, k.
        spread: The standard deviation of R and L, as a share of their means.
        seed: Seeds everything.

    Returns:
        Float32 `x`, `(n, 3k)`: the costs, then R, then L. And int32 `y`, `(n,)`.

    Example:
        >>> x, y = fk.data.simulate_pressure_vessels(200)
        >>> x.shape, int(y.sum())
        ((200, 30), 20)
    """
    head_thickness = check_positive("head_thickness", head_thickness)
    spread = check_non_negative("spread", spread)
    rng, y, shape = _start(num_rows, positive_share, readings, seed)
    shell = np.where(y, _ALTERED_SHELL, _SHELL)[:, None]
    head = np.where(y, head_thickness, _HEAD)[:, None]
    radius = _VESSEL_RADIUS * rng.normal(1, spread, shape)
    length = _VESSEL_LENGTH * rng.normal(1, spread, shape)
    cost = (
        0.6224 * shell * radius * length
        + 1.7781 * head * radius**2
        + shell**2 * (3.1661 * length + 19.84 * radius)
    )
    return np.hstack([cost, radius, length], dtype="float32"), y


def simulate_tanks(
    num_rows: int,
    *,
    semi_axes: tuple[float, float] = (3.8, 4.2105),
    positive_share: float = 0.1,
    readings: int = 10,
    height_error: float = 0.5,
    volume_error: float = 20.0,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Make a rare-positive problem: tell a deformed tank from a round one, by noisy readings.

    Filled to h, with v = 1 - h/a, V = L a b (arccos v - v √(1 - v²)) + π b c h² (3a - h) / (3a²).
    L is 32, c is 4, and label 0 has a = b = 4. Each reading's true height is uniform up to the
    top of the lower kind of tank, so heights alone say nothing about the label.

    Args:
        num_rows: The number of rows, n.
        semi_axes: Vertical a and horizontal b of label 1. The paper uses (3.2, 5.0) and
            (3.8, 4.2105).
        positive_share: The share of rows with label 1.
        readings: The number of readings in a row, k.
        height_error: Each height is off by a uniform error of at most this.
        volume_error: Each volume is off by a uniform error of at most this.
        seed: Seeds everything.

    Returns:
        Float32 `x`, `(n, 2k)`: the volumes, then the heights, both from the emptiest reading to the
        fullest. And int32 `y`, `(n,)`.

    Example:
        >>> x, y = fk.data.simulate_tanks(200, positive_share=0.05)
        >>> x.shape, int(y.sum())
        ((200, 20), 10)
    """
    if np.shape(semi_axes) != (2,):
        raise ValueError(f"`semi_axes` must be a pair, (a, b). Received: {semi_axes=}")
    axes = [check_positive("semi_axes", axis) for axis in semi_axes]
    height_error = check_non_negative("height_error", height_error)
    volume_error = check_non_negative("volume_error", volume_error)
    rng, y, shape = _start(num_rows, positive_share, readings, seed)
    a, b = (np.where(y, axis, _TANK_RADIUS)[:, None] for axis in axes)
    h = np.sort(rng.uniform(0, 2 * min(axes[0], _TANK_RADIUS), shape))
    v = 1 - h / a
    body = _TANK_LENGTH * a * b * (np.arccos(v) - v * np.sqrt(1 - v**2))
    caps = math.pi * b * _TANK_RADIUS * h**2 * (3 * a - h) / (3 * a**2)
    volumes = body + caps + rng.uniform(-volume_error, volume_error, shape)
    heights = h + rng.uniform(-height_error, height_error, shape)
    return np.hstack([volumes, heights], dtype="float32"), y


def _start(
    num_rows: int, positive_share: float, readings: int, seed: int
) -> tuple[np.random.Generator, np.ndarray, tuple[int, int]]:
    """Return a generator, shuffled labels with that share of positives, and the readings' shape."""
    shape = check_integer("num_rows", num_rows, 1), check_integer("readings", readings, 1)
    if check_positive("positive_share", positive_share) >= 1:
        raise ValueError(f"`positive_share` must be below 1. Received: {positive_share=}")
    rng = np.random.default_rng(check_integer("seed", seed, 0))
    y = rng.permutation(num_rows) < round(positive_share * num_rows)
    return rng, y.astype("int32"), shape
