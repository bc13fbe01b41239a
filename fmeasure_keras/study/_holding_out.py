"""Setting a fifth of some rows aside."""

import numpy as np

_PARTS = 5
_FEWEST_GROUPS = 10


def hold_out(
    rows: np.ndarray, y: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to keep and those to hold out, both shuffled."""
    shuffled = rng.permutation(rows)
    if groups is not None:
        is_held = _by_groups(y[shuffled].any(axis=1), groups[shuffled], rng)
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


def _by_groups(has_label: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Hold out about a fifth of the rows, both of the groups that have a label and of the rest."""
    ids, sizes = np.unique(groups, return_counts=True)
    if len(ids) < _FEWEST_GROUPS:
        raise ValueError(
            f"Only {len(ids)} groups are left to train and validate on, and a comparison needs "
            f"{_FEWEST_GROUPS} or more."
        )
    is_labelled = np.isin(ids, groups[has_label])
    held: list[int] = []
    for stratum in (is_labelled, ~is_labelled):
        members = rng.permutation(np.flatnonzero(stratum))
        held += members[_about_a_fifth(sizes[members])].tolist()
    # Rules are cross-validated on what is held out, which one group would not allow.
    smallest_first = (group for group in np.argsort(sizes).tolist() if group not in held)
    while len(held) < 2:
        held.append(next(smallest_first))
    return np.isin(groups, ids[held])


def _about_a_fifth(sizes: np.ndarray) -> np.ndarray:
    """Take each group that brings the total nearer to a fifth, and of several at least one."""
    is_taken = np.zeros(len(sizes), bool)
    wanted = sizes.sum() / _PARTS
    for place, size in enumerate(sizes):
        if size < 2 * wanted:
            is_taken[place] = True
            wanted -= size
    if len(sizes) > 1 and not is_taken.any():
        is_taken[sizes.argmin()] = True
    return is_taken


def _by_class(y: np.ndarray) -> np.ndarray:
    """Binary F rests on the positives, so each part gets its share of them."""
    is_held = np.zeros(len(y), bool)
    for value in (0, 1):
        places = np.flatnonzero(y == value)
        is_held[places[: round(len(places) / _PARTS)]] = True
    return is_held
