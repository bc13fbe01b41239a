"""Keeping what a model was trained on out of the rows that test it."""

from typing import NamedTuple

import numpy as np

from fmeasure_keras._utils.matrices import Matrix
from fmeasure_keras._utils.messages import listing
from fmeasure_keras.data._doubts import typed
from fmeasure_keras.data._training_files import TrainingFiles
from fmeasure_keras.data.inference._ids import TEST
from fmeasure_keras.data.tables._headings import names_a_person
from fmeasure_keras.held_out._related_rows import digests, first_copies, first_equal


class Related(NamedTuple):
    """Which rows must stay together, and which may be used at all."""

    groups: np.ndarray | None
    is_copy: np.ndarray | None  # For each row that is to be split, if any is
    is_used: np.ndarray
    same_images: np.ndarray  # For each row, the first with its pixels, or else itself

    def without_copies_of(self, held: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """A few copies of images are not worth groups, and are only kept out of training."""
        return rows[~np.isin(self.same_images[rows], self.same_images[held])]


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
    elif files.test is not None and files.train.schema.options.group_column is None:
        # A person may be in both files, and only once in each.
        train, test = files.train.table, files.test.table
        for column in train.headed(files.train.schema.unused, names_a_person):
            if (heading := train.headings[column]) in test.headings:
                people = [*train.cells(column), *test.cells(test.headings.index(heading))]
                _check_groups(np.array(people), is_test)

    is_tested_on = is_usable & ~is_test & np.isin(same_inputs, same_inputs[is_test])
    # Features and texts may be equal by chance, so they are copies only if many are.
    if images is None and _first_copies(x, y, is_test | is_tested_on) is None:
        is_tested_on[:] = False
    is_used = is_usable & ~is_tested_on
    same_images = np.arange(len(y)) if images is None else same_inputs
    if groups is not None:
        return Related(np.unique(groups, return_inverse=True)[1], None, is_used, same_images)
    to_split = is_used & ~is_test
    originals = _first_copies(x if images is None else images, y, to_split)
    is_copy = None if originals is None else (originals != np.arange(len(y)))[to_split]
    return Related(originals, is_copy, is_used, same_images)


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
