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
# Of the sets of equal rows that have a label. Ties often differ in their labels, and copies never.
_MOST_MIXED = 0.2
# Of all rows. So common a row with no label belongs to the data, as a blank does.
_LARGEST_SET = 0.1
# For each distinct row.
_MOST_CHANCE_TIES = 0.01
_FEWEST_ORIGINALS = 20
_FEWEST_SETS = 3
# In standard errors.
_CLEAR_CLUMPING = 4
# In variances, so that one odd pair of scores makes no pattern.
_MOST_OF_A_PAIR = 9

_GROUPS = "`groups` (--group-column)"
_NOTE_ON_CLUMPS = (
    "Positive rows share their scores more than chance allows, as copies from oversampling do. The "
    "scores are too coarse to tell copies from ties, so all equal rows were kept together, which "
    f"makes intervals and floors cautious. To say which are copies, give {_GROUPS}."
)

_Rows = TypeVar("_Rows", bound=HeldOut)


def with_copies_together(held_out: _Rows) -> _Rows:
    """Make a group of each row and its copies, unless the user has given groups."""
    if held_out.groups is not None:
        return held_out
    inputs, targets, may_be_copy = held_out.identities()
    firsts = first_copies(inputs, targets, held_out.labels.any(axis=1), may_be_copy)
    if firsts is not None:
        is_copy = firsts != np.arange(len(firsts))
        # Priors weigh against the number of rows, to which copies add nothing.
        weights = held_out.row_weights * (1 - is_copy.mean())
        note = note_on_copies(is_copy)
        return replace(held_out, groups=firsts, weights=weights, is_copy=is_copy, notes=(note,))
    if inputs.shape[1:] == (1,) and _positives_clump(inputs[:, 0], targets[:, 0]):
        equals = _first_equal(_digests(np.hstack([inputs, targets])))
        groups = np.where(may_be_copy, equals, np.arange(len(equals)))
        return replace(held_out, groups=groups, notes=(_NOTE_ON_CLUMPS,))
    return held_out


def first_copies(
    inputs: Matrix, targets: np.ndarray, has_label: np.ndarray, may_be_copy: Any = True
) -> np.ndarray | None:
    """Return the place of each row's first copy, or None if there is no sign of copying."""
    places = np.arange(len(targets))
    same_inputs = np.where(may_be_copy, _first_equal(_digests(inputs)), places)
    is_common = np.bincount(same_inputs)[same_inputs] > _LARGEST_SET * len(places)
    same_inputs = np.where(is_common & ~has_label, places, same_inputs)
    tied = np.intersect1d(same_inputs[same_inputs != places], same_inputs[has_label])
    if len(tied) < _FEWEST_SETS:
        return None

    firsts = _first_equal(_digests(targets) + same_inputs.astype("uint64"))
    mixed = np.unique(same_inputs[firsts != same_inputs])
    is_copy = firsts != places
    share = max(is_copy.mean(), is_copy[has_label].mean())
    if share < _FEWEST_COPIES or len(mixed) > _MOST_MIXED * len(tied):
        return None
    is_distinct = (same_inputs == places) & may_be_copy
    if is_distinct.sum() < _FEWEST_ORIGINALS or _could_tie(inputs, is_distinct, has_label):
        return None
    return firsts


def _could_tie(x: Matrix, is_distinct: np.ndarray, has_label: np.ndarray) -> bool:
    """Whether the rows take so few values that some would be equal by chance."""
    if is_sparse(x) or _are_words(x):
        return False
    columns = x.reshape(len(x), -1).T
    if len(columns) == 1:
        return _lie_on_a_grid(np.unique(columns[0]))
    rows = np.flatnonzero(is_distinct & has_label)
    ties_a_row = len(rows) / 2
    for column in columns:
        counts = np.unique(column[rows], return_counts=True)[1]
        # The share of pairs of rows that are equal here, with one more so that it is never 0.
        ties_a_row *= float(counts @ (counts - 1) + 1) / (len(rows) * (len(rows) - 1) + 1)
        if ties_a_row < _MOST_CHANCE_TIES:
            return False
    return True


def _lie_on_a_grid(distinct: np.ndarray) -> bool:
    """Whether many sorted values are one step apart, as about as many must then be equal."""
    # Decimals have even steps, and half-precision numbers have them in their bits.
    scales = (distinct, distinct.astype("float32").view("int32").astype("float64"))
    gaps = (np.abs(np.diff(x)) for x in scales)
    steps = max(np.sum(x < 1.5 * x.min(initial=np.inf)) for x in gaps)
    return bool(steps > _FEWEST_SETS + _MOST_CHANCE_TIES * len(distinct))


def _positives_clump(scores: np.ndarray, is_positive: np.ndarray) -> bool:
    """Whether positives fall among neighbouring scores far less evenly than single rows would."""
    distinct, numbers, sizes = np.unique(scores, return_inverse=True, return_counts=True)
    if len(distinct) < _FEWEST_ORIGINALS or not _lie_on_a_grid(distinct):
        return False
    positives = np.bincount(numbers, is_positive)
    pairs = len(sizes) // 2
    (n1, n2), (k1, k2) = (x[: 2 * pairs].reshape(-1, 2).T for x in (sizes, positives))
    n, k = n1 + n2, k1 + k2
    # The hypergeometric variance, of the positives at the first score of each pair.
    variances = n1 * n2 * k * (n - k) / (n**2.0 * (n - 1))
    # Large sets differ because their scores do, which is no clumping.
    is_telling = (variances > 0) & (n < _LARGEST_SET * len(scores))
    squares = (k1 - k * n1 / n)[is_telling] ** 2 / variances[is_telling]
    excess = np.sum(np.minimum(squares, _MOST_OF_A_PAIR) - 1)
    return bool(excess > max(_CLEAR_CLUMPING * np.sqrt(2 * len(squares)), len(squares)))


def note_on_copies(is_copy: np.ndarray) -> str:
    return (
        f"{is_copy.sum():,} of the {len(is_copy):,} rows are exact copies of others. Each set was "
        "kept together in every split and resample. Oversampled rows are unlike new ones, so hold "
        f"rows out first. If these are not copies, give each its own id in {_GROUPS}."
    )


def _are_words(x: Matrix) -> bool:
    """Whether these are texts, or the paths of images."""
    return x.dtype.kind in "OU"


def _first_equal(values: np.ndarray) -> np.ndarray:
    _, firsts, numbers = np.unique(values, return_index=True, return_inverse=True)
    return firsts[numbers]


def _digests(x: Matrix) -> np.ndarray:
    """Return 64 bits for each row. Integers, unlike floats, add up alike in any order."""
    if _are_words(x):
        return _first_equal(x).astype("uint64")
    x = x if is_sparse(x) else x.reshape(len(x), -1)
    factors = np.random.default_rng(0).integers(2**64, size=x.shape[1], dtype="uint64") | 1

    def bits(values: np.ndarray) -> np.ndarray:
        return values.astype("float32", copy=False).view("uint32").astype("uint64")

    if is_sparse(x):
        return type(x)((bits(x.data), x.indices, x.indptr), x.shape) @ factors
    return np.concatenate([bits(x[rows]) @ factors for rows in row_blocks(x)])
