"""Holding out a fifth of some rows, with groups kept whole and classes in proportion."""

import numpy as np

_PARTS = 5
_FEWEST_GROUPS = 10


def hold_out(
    rows: np.ndarray,
    y: np.ndarray,
    groups: np.ndarray | None,
    rng: np.random.Generator,
    by_class: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to keep and those to hold out, both shuffled."""
    shuffled = rng.permutation(rows)
    if groups is not None:
        is_held = _by_groups(
            _strata(y[shuffled], groups[shuffled], by_class), groups[shuffled], rng
        )
    elif by_class:
        is_held = _every_fifth(y[shuffled].argmax(axis=1))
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


def _strata(y: np.ndarray, groups: np.ndarray, by_class: bool) -> np.ndarray:
    """Return each row's class if groups have one each, or else whether its group has a label."""
    classes = y.argmax(axis=1)
    if by_class and len(set(zip(groups, classes, strict=True))) == len(set(groups)):
        return classes
    return np.isin(groups, groups[y.any(axis=1)])


def _by_groups(strata: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Hold out about a fifth of each stratum's rows."""
    ids, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    if len(ids) < _FEWEST_GROUPS:
        raise ValueError(
            f"Only {len(ids)} groups are left to train and validate on, and a comparison needs "
            f"{_FEWEST_GROUPS} or more."
        )
    held: list[int] = []
    for stratum in np.unique(strata)[::-1]:
        members = rng.permutation(np.flatnonzero(strata[firsts] == stratum))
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


def _every_fifth(classes: np.ndarray) -> np.ndarray:
    """Give each class its share. One with a single row keeps it, to be trained on."""
    order = np.argsort(classes, kind="stable")
    is_held = np.zeros(len(classes), bool)
    is_held[order[_PARTS - 1 :: _PARTS]] = True
    return is_held & (np.bincount(classes)[classes] > 1)


def _by_class(y: np.ndarray) -> np.ndarray:
    """Binary F rests on the positives, so each part gets its share of them."""
    is_held = np.zeros(len(y), bool)
    for value in (0, 1):
        places = np.flatnonzero(y == value)
        is_held[places[: round(len(places) / _PARTS)]] = True
    return is_held
