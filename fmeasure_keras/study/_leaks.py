"""Keeping what a model was trained on out of the rows that test it."""

from typing import NamedTuple

import numpy as np

from fmeasure_keras._utils.matrices import Matrix
from fmeasure_keras._utils.messages import listing
from fmeasure_keras.data._doubts import typed
from fmeasure_keras.data._training_files import TrainingFiles
from fmeasure_keras.data.inference._ids import TEST
from fmeasure_keras.rules._related_rows import digests, first_copies, first_equal


class Related(NamedTuple):
    """Which rows must stay together, and which may be used at all."""

    groups: np.ndarray | None
    is_copy: np.ndarray | None  # For each row that is to be split, if any is
    is_used: np.ndarray
    notes: list[str]


def find_related(
    files: TrainingFiles,
    x: Matrix,
    images: np.ndarray | None,
    y: np.ndarray,
    groups: list[str] | None,
    parts: np.ndarray,
    is_usable: np.ndarray,
) -> Related:
    """`images` has a digest of each, and `parts` says where the files themselves put each row."""
    is_test = is_usable & (parts == TEST)
    same_inputs = first_equal(digests(x) if images is None else images)
    _check_test_rows(files, same_inputs, is_test, is_usable & ~is_test)
    if groups is not None:
        _check_groups(np.array(groups), is_test)

    is_tested_on = is_usable & ~is_test & np.isin(same_inputs, same_inputs[is_test])
    # Features and texts may be equal by chance, so they are copies only if many are.
    if images is None and _first_copies(x, y, is_test | is_tested_on) is None:
        is_tested_on[:] = False
    is_used = is_usable & ~is_tested_on
    notes = [f"{is_tested_on.sum():,} training rows are copies of test rows, and were left out."]
    notes = notes if is_tested_on.any() else []

    to_split = is_used & ~is_test
    originals = same_inputs if images is not None else _first_copies(x, y, to_split)
    originals = np.arange(len(y)) if originals is None else originals
    is_copy = first_equal(originals[to_split]) != np.arange(to_split.sum())
    if groups is not None:
        return Related(_joined(first_equal(np.array(groups)), originals), None, is_used, notes)
    if not is_copy.any():
        return Related(None, None, is_used, notes)
    return Related(originals, is_copy, is_used, notes)


def _first_copies(x: Matrix, y: np.ndarray, among: np.ndarray) -> np.ndarray | None:
    """Return each row's first copy among these, or None if they show no sign of copying."""
    rows = np.flatnonzero(among)
    inputs = x if among.all() else x[rows]
    if not len(rows) or (firsts := first_copies(inputs, y[rows], y[rows].any(axis=1))) is None:
        return None
    originals = np.arange(len(y))
    originals[rows] = rows[firsts]
    return originals


def _check_test_rows(
    files: TrainingFiles, same_inputs: np.ndarray, is_test: np.ndarray, is_trained: np.ndarray
) -> None:
    """Refuse test rows that are training rows. Two files may also just count their rows alike."""
    ids = np.array(files.ids, object)
    trained = dict(zip(ids[is_trained], same_inputs[is_trained], strict=True))
    namesakes = [row for row in np.flatnonzero(is_test).tolist() if ids[row] in trained]
    shared = [ids[row] for row in namesakes if trained[ids[row]] == same_inputs[row]]
    if 2 * len(shared) > len(namesakes):
        raise ValueError(
            f"The test file shares rows with the training file, such as {listing(shared, 3)}. "
            "Test rows must not be trained on, so remove them from one of the two."
        )


def _check_groups(groups: np.ndarray, is_test: np.ndarray) -> None:
    if shared := np.intersect1d(groups[is_test], groups[~is_test]).tolist():
        raise ValueError(
            f"The training and test rows share groups: {listing(shared)}. Keep each on one side. "
            f"If the model is to serve groups that it knows, give {typed('group_column', 'none')}."
        )


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Join two groupings, each of which gives every row another row of its group."""
    from scipy import sparse

    rows = np.tile(np.arange(len(first)), 2)
    links = sparse.coo_array((np.ones(len(rows)), (rows, np.r_[first, second])), (len(first),) * 2)
    return sparse.csgraph.connected_components(links, directed=False)[1]
