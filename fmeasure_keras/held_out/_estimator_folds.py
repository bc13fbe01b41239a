"""Splitting a scikit-learn estimator's rows, so that it scores only rows that are new to it."""

import numbers
from typing import Any

import numpy as np

from fmeasure_keras._utils.arguments import check_share
from fmeasure_keras._utils.matrices import Matrix, is_sparse
from fmeasure_keras.held_out._related_rows import first_copies

# A floor gets only one fold, and a fifth of the rows would cost it much recall.
_MOST_FOLDS_FOR_A_FLOOR = 3

Split = tuple[np.ndarray, np.ndarray]


def splitter_for(cv: Any, y: np.ndarray, has_groups: bool, has_floor: bool, seed: Any) -> Any:
    """Return the splitter that a number of folds, or a share of the rows, stands for."""
    from sklearn import model_selection as splitters

    is_stratified = y.ndim == 1
    if isinstance(cv, numbers.Integral):
        plain = splitters.GroupKFold if has_groups else splitters.KFold
        stratified = splitters.StratifiedGroupKFold if has_groups else splitters.StratifiedKFold
        folds = min(int(cv), _MOST_FOLDS_FOR_A_FLOOR) if has_floor else cv
        return (stratified if is_stratified else plain)(folds, shuffle=True, random_state=seed)
    if isinstance(cv, numbers.Real):
        kind = splitters.StratifiedShuffleSplit if is_stratified else splitters.ShuffleSplit
        kind = splitters.GroupShuffleSplit if has_groups else kind
        return kind(1, test_size=check_share("cv", cv, example=0.3), random_state=seed)
    return splitters.check_cv(cv)


def originals_of(x: Any, y: np.ndarray) -> np.ndarray | None:
    """Return each row's first copy, if many rows are copies, as after oversampling."""
    inputs = _comparable(x)
    if not np.prod(inputs.shape):
        return None
    if y.ndim > 1:
        return first_copies(inputs, y, y.any(axis=1))
    return first_copies(
        inputs, np.unique(y, return_inverse=True)[1][:, None], np.ones(len(y), bool)
    )


def _comparable(x: Any) -> Matrix:
    """Return numbers or texts that are equal just where the rows are."""
    import pandas as pd

    if is_sparse(x):
        return x.tocsr()
    if hasattr(x, "columns"):
        table = pd.DataFrame(x)
        # Numbers for the values of each column show how many rows would be equal by chance.
        codes = [
            (column.astype(str) if column.dtype == object else column).factorize()[0]
            for _, column in table.items()
        ]
        return np.transpose(codes) if len(codes) != 1 else _comparable(table.to_numpy().ravel())
    if isinstance(x, np.ndarray) and x.dtype.kind in "biuf":
        return x
    return np.array([str(row) for row in (x if np.iterable(x) else np.asarray(x))], object)


def without_copies_of_held_rows(split: Split, originals: np.ndarray | None) -> Split:
    """A splitter of the user's own knows nothing of copies, so they leave its training rows."""
    train, held = split
    if originals is None:
        return split
    return train[~np.isin(originals[train], originals[held])], held


def mean_of_repeats(rows: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row that was held out, once, with the mean of its scores."""
    distinct, places, repeats = np.unique(rows, return_inverse=True, return_counts=True)
    totals = np.zeros((len(distinct), *scores.shape[1:]))
    np.add.at(totals, places, scores)
    return distinct, (totals.T / repeats).T
