"""Dealing rows into folds, so that groups stay whole and rare labels are spread."""

import numpy as np

from fmeasure_keras.held_out._rows import HeldOut, Truth

# Where a file is sorted by its labels, each label's positives crowd into one stretch of it. This is
# the most that the fullest stretches may hold, as a multiple of an even share.
_MOST_CROWDED = 2.5


def deal_folds(truth: Truth, folds: int, seed: int) -> np.ndarray:
    """Return each row's fold."""
    if isinstance(truth, HeldOut) and truth.has_runs:
        # One stretch of the file for each fold parts the fewest neighbours.
        runs = truth.group_numbers
        stretches = runs * folds // (runs.max() + 1)
        sizes = np.array([truth.labels[stretches == fold].sum(axis=0) for fold in range(folds)])
        if sizes.max(axis=0).sum() < _MOST_CROWDED * sizes.sum() / folds:
            return stretches
    return _by_rarest_label(truth, folds, seed)


def _by_rarest_label(truth: Truth, folds: int, seed: int) -> np.ndarray:
    """Deal groups in the order of their rarest label, which gives each fold a share of it."""
    y = truth.any_in_group(truth.labels)
    commonest_first = np.argsort(-y.sum(axis=0), kind="stable")
    label_rarity = np.broadcast_to(np.argsort(commonest_first) + 1, y.shape)
    rarity = label_rarity.max(axis=1, where=y, initial=0)
    shuffled = np.random.default_rng(seed).permutation(len(y))
    order = shuffled[np.argsort(rarity[shuffled], kind="stable")]
    return (np.argsort(order) % folds)[truth.group_numbers]
