"""Images of several handwritten digits, with labels that depend on each other.

The digits are scikit-learn's copy of the UCI optical digits (Alpaydin and Kaynak, 1998).
"""

from collections.abc import Sequence

import numpy as np

DIGIT_NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
COMPOSED_SIDE = 24

_DIGIT_SIDE = 8
_NOISE = 0.5
# An image shows each digit of one theme with that theme's probability, and no other digit.
_THEMES = [
    ((0, 2, 4, 6, 8), 0.8),
    ((1, 3, 5, 7, 9), 0.3),
    ((2, 3, 5, 7), 0.9),
    ((0, 1, 4, 9), 0.4),
]


def compose_digits(counts: Sequence[int], seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return one `(images, y)` for each count. No handwritten digit appears in two of them."""
    from sklearn.datasets import load_digits

    rng = np.random.default_rng(seed)
    digits = load_digits()
    ends = np.cumsum(counts)[:-1] * len(digits.target) // sum(counts)
    pools = np.split(rng.permutation(len(digits.target)), ends)
    return [
        _compose(count, digits.images[pool] / 16, digits.target[pool], rng)
        for count, pool in zip(counts, pools, strict=True)
    ]


def _compose(
    count: int, glyphs: np.ndarray, values: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    rates = np.zeros((len(_THEMES), len(DIGIT_NAMES)))
    for theme, (members, rate) in enumerate(_THEMES):
        rates[theme, list(members)] = rate
    y = rng.random((count, len(DIGIT_NAMES))) < rates[rng.integers(len(_THEMES), size=count)]

    examples = [glyphs[values == digit] for digit in range(len(DIGIT_NAMES))]
    across = COMPOSED_SIDE // _DIGIT_SIDE
    cells = np.zeros((count, across**2, _DIGIT_SIDE, _DIGIT_SIDE))
    for image, present in zip(cells, y, strict=True):
        for digit, cell in zip(np.flatnonzero(present), rng.permutation(across**2), strict=False):
            image[cell] = rng.choice(examples[digit])
    grid = cells.reshape(count, across, across, _DIGIT_SIDE, _DIGIT_SIDE).swapaxes(2, 3)
    grey = grid.reshape(count, COMPOSED_SIDE, COMPOSED_SIDE, 1) + rng.normal(
        0, _NOISE, (count, COMPOSED_SIDE, COMPOSED_SIDE, 1)
    )
    return (255 * grey.clip(0, 1)).astype("uint8").repeat(3, axis=3), y.astype("int32")
