"""Rows that share their errors, as one patient's do, or copies of a row.

Whether the user names them or they are found here, they become groups. Folds, resamples and floors
take a group whole, and every fit counts a row for as little as its group's errors show it is worth.
"""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from fmeasure_keras._utils.matrices import Matrix, is_sparse, row_blocks
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.ops.logit_terms import calibration_features

# Of all rows, or of those with a label. Fewer copies than this change no verdict.
_FEWEST_COPIES = 0.05
# Of the sets of equal rows that have a label. Ties often differ in their labels, and copies never.
_MOST_MIXED = 0.2
# Of all rows. So common a row with no label belongs to the data, as a blank does.
_LARGEST_SET = 0.1
_MOST_CHANCE_TIES = 0.01  # For each distinct row
_FEWEST_ORIGINALS, _FEWEST_SETS = 20, 3

_LABELS_READ, _SCORE_BINS = 32, 16
# How alike rows must be: as a correlation, and in its standard errors.
_LEAST_CORRELATION, _CLEAR = 0.05, 3.5
# A run is long beside the longest such lag, and there are enough runs to resample.
_RUN_LENGTH_IN_LAGS, _FEWEST_RUNS = 8, 40
# A smaller design effect is noise.
_LEAST_EFFECT = 1.2

_GROUPS = "`groups` (--group-column)"
_NOTE_ON_RUNS = (
    "The model makes similar errors on neighbouring rows, as it would on one patient's or "
    "author's. So runs of {} rows were kept together in every split and resample. For better "
    f"groups, give {_GROUPS}."
)

_Rows = TypeVar("_Rows", bound=HeldOut)


def with_related_rows_together(held_out: _Rows) -> _Rows:
    """Find groups, unless the user has given them, and lower the weights by their design effect."""
    if held_out.groups is None:
        inputs, targets, may_be_copy = held_out.identities()
        firsts = first_copies(inputs, targets, held_out.labels.any(axis=1), may_be_copy)
        held_out = _in_runs(with_copies(held_out, firsts))
    if held_out.groups is None:
        return held_out
    effect = _design_effect(held_out, _label_residuals(held_out))
    if held_out.has_runs:
        # A file that is sorted by its labels too would inflate that, so the scores set a limit.
        effect = min(effect, 2 * _design_effect(held_out, _score_residuals(held_out)) - 1)
    if effect < _LEAST_EFFECT:
        return held_out
    # Priors weigh against the number of rows. Related rows that differ also let a calibration in
    # context recognise a group, so what they add to the effect counts twice.
    share = 1 / (effect if held_out.is_copy is not None else 2 * effect - 1)
    return replace(held_out, weights=held_out.row_weights * share)


def with_copies(held_out: _Rows, originals: np.ndarray | None) -> _Rows:
    """Group the rows that have the same one of `originals`, as copies."""
    if originals is None:
        return held_out
    is_copy = first_equal(originals) != np.arange(len(originals))
    return replace(held_out, groups=originals, is_copy=is_copy, notes=(note_on_copies(is_copy),))


def _design_effect(rows: HeldOut, x: np.ndarray) -> float:
    """Return how many times more a total varies than if the rows were independent (Kish, 1965)."""
    return np.square(rows.sum_in_groups(x)).sum() / (np.square(x).sum() or 1)


def _in_runs(held_out: _Rows) -> _Rows:
    """Files keep related rows together, so neighbours' labels and scores have like residuals.

    In a file that is merely sorted, by its labels or by its scores, only one of the two are alike.
    """
    rows = held_out if held_out.is_copy is None else held_out[~held_out.is_copy]
    kinds = digests(rows.labels)
    is_sorted = np.count_nonzero(np.diff(kinds)) < len(np.unique(kinds)) < 0.9 * len(rows)
    longest = 0 if is_sorted else _longest_lag(_label_residuals(rows))
    if not (longest := longest and min(longest, _longest_lag(_score_residuals(rows)))):
        return held_out
    length = max(min(_RUN_LENGTH_IN_LAGS * longest, len(rows) // _FEWEST_RUNS), 2)
    notes = (*held_out.notes, _NOTE_ON_RUNS.format(length))
    return replace(held_out, groups=held_out.group_numbers // length, has_runs=True, notes=notes)


def _longest_lag(x: np.ndarray) -> int:
    """Return the longest distance, as a power of 2, at which rows are still alike, or 0."""
    longest = 0
    while (lag := max(2 * longest, 1)) < len(x) // 2:
        products = np.sum(x * np.roll(x, lag, axis=0), axis=1)
        least = _LEAST_CORRELATION * np.square(x).sum(), _CLEAR * np.linalg.norm(products)
        if products.sum() <= max(least):
            break
        longest = lag
    return longest


def _score_residuals(rows: HeldOut) -> np.ndarray:
    """Return what the common labels' logits hold beyond a linear fit to the truth."""
    labels = rows.commonest_labels(_LABELS_READ)
    logits = np.add(*calibration_features(rows.marginals[:, labels]), dtype="float64")
    truth = np.column_stack([rows.labels[:, labels], np.ones(len(rows))])
    return logits - truth @ np.linalg.lstsq(truth, logits, rcond=None)[0]


def _label_residuals(rows: HeldOut) -> np.ndarray:
    """Return each common label's truth, less its rate among rows with about the same score."""
    columns = []
    for label in rows.commonest_labels(_LABELS_READ):
        y, p = rows.labels[:, label], rows.marginals[:, label]
        known = np.ones(len(y)) if rows.known is None else rows.known[:, label]
        # Half of the edges follow the positives, which may all lie in the top few percent.
        shares = np.linspace(0, 1, min(_SCORE_BINS, len(y) // 50 + 2))[1:-1]
        edges = np.sort([np.quantile(x, shares) for x in (p, p[y] if y.any() else p)], axis=None)
        bins = np.searchsorted(edges, p)
        rates = np.bincount(bins, y) / np.maximum(np.bincount(bins, known), 1)
        columns.append((y - rates[bins]) * known)
    return np.column_stack(columns)


def first_copies(
    inputs: Matrix, targets: np.ndarray, has_label: np.ndarray, may_be_copy: Any = True
) -> np.ndarray | None:
    """Return the place of each row's first copy, or None if there is no sign of copying."""
    places = np.arange(len(targets))
    same_inputs = np.where(may_be_copy, first_equal(digests(inputs)), places)
    is_common = np.bincount(same_inputs)[same_inputs] > _LARGEST_SET * len(places)
    same_inputs = np.where(is_common & ~has_label, places, same_inputs)
    tied = np.intersect1d(same_inputs[same_inputs != places], same_inputs[has_label])
    if len(tied) < _FEWEST_SETS:
        return None

    firsts = first_equal(digests(targets) + same_inputs.astype("uint64"))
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
        return _lie_on_a_grid(columns[0])
    rows = np.flatnonzero(is_distinct & has_label)
    ties_a_row = len(rows) / 2
    for column in columns:
        counts = np.unique(column[rows], return_counts=True)[1]
        # The share of pairs of rows that are equal here, with one more so that it is never 0.
        ties_a_row *= float(counts @ (counts - 1) + 1) / (len(rows) * (len(rows) - 1) + 1)
        if ties_a_row < _MOST_CHANCE_TIES:
            return False
    return True


def _lie_on_a_grid(values: np.ndarray) -> bool:
    """Whether so many values are one step apart that chance explains those which are equal."""
    distinct = np.unique(values)
    # Decimals have even steps, and half-precision numbers have them in their bits.
    scales = (distinct, distinct.astype("float32").view("int32").astype("float64"))
    gaps = (np.abs(np.diff(x)) for x in scales)
    steps = max(np.sum(x < 1.5 * x.min(initial=np.inf)) for x in gaps)
    return bool(steps > max(min(len(distinct), len(values) - len(distinct)) / 4, _FEWEST_SETS))


def note_on_copies(is_copy: np.ndarray) -> str:
    return (
        f"{is_copy.sum():,} of the {len(is_copy):,} rows are exact copies of others. Each set was "
        "kept together in every split and resample. If they come from oversampling, they are "
        "unlike new rows, so hold rows out first. If they are equal only by chance, give each row "
        f"its own id in {_GROUPS}."
    )


def _are_words(x: Matrix) -> bool:
    """Whether these are texts, or the paths of images."""
    return x.dtype.kind in "OU"


def first_equal(values: np.ndarray) -> np.ndarray:
    _, firsts, numbers = np.unique(values, return_index=True, return_inverse=True)
    return firsts[numbers]


def digests(x: Matrix) -> np.ndarray:
    """Return 64 bits for each row. Integers, unlike floats, add up alike in any order."""
    if _are_words(x):
        return first_equal(x).astype("uint64")
    x = x if is_sparse(x) else x.reshape(len(x), -1)
    factors = np.random.default_rng(0).integers(2**64, size=x.shape[1], dtype="uint64") | 1

    def bits(values: np.ndarray) -> np.ndarray:
        return values.astype("float32", copy=False).view("uint32").astype("uint64")

    if is_sparse(x):
        return type(x)((bits(x.data), x.indices, x.indptr), x.shape) @ factors
    return np.concatenate([bits(x[rows]) @ factors for rows in row_blocks(x)])
