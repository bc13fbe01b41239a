"""Finding rows that are copies of each other, as oversampling makes, and not ties by chance.

A copy on the other side of a split would let a rule be judged on a row that it was fitted on.
"""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from fmeasure_keras._utils.matrices import Matrix, is_sparse
from fmeasure_keras.rules._held_out import HeldOut, row_blocks

# Of all rows, or of those with a label. Fewer copies than this change no verdict.
_FEWEST_COPIES = 0.05
# Of the sets of equal rows. Ties by chance often differ in their labels, and copies never do.
_MOST_MIXED = 0.05
# Of all rows. So common a value belongs to the data, as a blank does.
_LARGEST_SET = 0.1
_FEWEST_ORIGINALS = 20

_Rows = TypeVar("_Rows", bound=HeldOut)


def with_copies_together(held_out: _Rows) -> _Rows:
    """Make a group of each row and its copies, unless the user has given groups."""
    if held_out.groups is not None:
        return held_out
    inputs, targets, may_be_copy = held_out.identities()
    firsts = first_copies(digests(inputs), targets, held_out.labels.any(axis=1), may_be_copy)
    if firsts is None:
        return held_out
    is_copy = firsts != np.arange(len(firsts))
    # Priors weigh against the number of rows, to which copies add nothing.
    weights = held_out.row_weights * (1 - is_copy.mean())
    return replace(held_out, groups=firsts, weights=weights, is_copy=is_copy)


def first_copies(
    inputs: np.ndarray, targets: np.ndarray, has_label: np.ndarray, may_be_copy: Any = True
) -> np.ndarray | None:
    """Map the inputs' digests to the place of each row's first copy, or None if few are copies."""
    places = np.arange(len(targets))
    same_inputs = np.where(may_be_copy, _first_equal(inputs), places)
    is_common = np.bincount(same_inputs)[same_inputs] > _LARGEST_SET * len(places)
    same_inputs = np.where(is_common, places, same_inputs)
    tied = np.unique(same_inputs[same_inputs != places])
    if not len(tied):
        return None

    firsts = _first_equal(digests(targets) + same_inputs.astype("uint64"))
    mixed = np.unique(same_inputs[firsts != same_inputs])
    is_copy = firsts != places
    share = max(is_copy.mean(), is_copy[has_label].sum() / max(has_label.sum(), 1))
    are_ties = len(mixed) > _MOST_MIXED * len(tied) or np.sum(~is_copy) < _FEWEST_ORIGINALS
    return None if are_ties or share < _FEWEST_COPIES else firsts


def note_on_copies(is_copy: np.ndarray) -> str:
    return (
        f"{is_copy.sum():,} of the {len(is_copy):,} rows are exact copies of others. Each set was "
        "kept together in every split and resample, and a floor counts it once. Oversampled rows "
        "are unlike new ones, so hold out rows before you oversample."
    )


def _first_equal(values: np.ndarray) -> np.ndarray:
    _, firsts, numbers = np.unique(values, return_index=True, return_inverse=True)
    return firsts[numbers]


def digests(x: Matrix) -> np.ndarray:
    """Return 64 bits for each row. Integers, unlike floats, add up alike in any order."""
    if x.dtype == object:
        return _first_equal(x).astype("uint64")
    x = x if is_sparse(x) else x.reshape(len(x), -1)
    factors = np.random.default_rng(0).integers(2**64, size=x.shape[1], dtype="uint64") | 1

    def bits(values: np.ndarray) -> np.ndarray:
        return values.astype("float32", copy=False).view("uint32").astype("uint64")

    if is_sparse(x):
        return type(x)((bits(x.data), x.indices, x.indptr), x.shape) @ factors
    return np.concatenate([bits(x[rows]) @ factors for rows in row_blocks(x)])
