"""Setting a fifth of some rows aside."""

import numpy as np

from fmeasure_keras.rules import Truth

_PARTS = 5
# So that test rows, and each fold of the validation rows, have a group of their own.
_FEWEST_GROUPS = 10


def hold_out(
    rows: np.ndarray, y: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to keep and those to hold out, both shuffled."""
    shuffled = rng.permutation(rows)
    if groups is not None:
        is_held = _by_groups(Truth(labels=y[shuffled] > 0, groups=groups[shuffled]), rng)
    elif y.shape[1] == 1:
        is_held = _by_class(y[shuffled, 0])
    else:
        is_held = np.arange(len(rows)) < round(len(rows) / _PARTS)
    return shuffled[~is_held], shuffled[is_held]


def check_positives(parts: dict[str, np.ndarray]) -> None:
    for name, y in parts.items():
        if not y.any():
            raise ValueError(
                f"None of the {len(y):,} {name} rows has the label, so binary F would say nothing. "
                "Add rows that have it."
            )


def _by_groups(truth: Truth, rng: np.random.Generator) -> np.ndarray:
    if (count := truth.group_numbers.max() + 1) < _FEWEST_GROUPS:
        raise ValueError(
            f"Only {count} groups are left to train and validate on, and a comparison needs "
            f"{_FEWEST_GROUPS} or more."
        )
    return truth.deal_folds(_PARTS, int(rng.integers(2**31))) == 0


def _by_class(y: np.ndarray) -> np.ndarray:
    """Binary F rests on the positives, so each part gets its share of them."""
    is_held = np.zeros(len(y), bool)
    for value in (0, 1):
        places = np.flatnonzero(y == value)
        is_held[places[: round(len(places) / _PARTS)]] = True
    return is_held
