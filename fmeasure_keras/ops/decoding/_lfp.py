"""The F-measure maximiser for independent labels. `_integral` says how a set is scored."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from fmeasure_keras._backend import Shape, Tensor, kernel, needs_plain_ops
from fmeasure_keras._utils.arguments import check_beta, check_size_limits
from fmeasure_keras.ops import _values
from fmeasure_keras.ops._objective import check_zero_division
from fmeasure_keras.ops._values import run_checked
from fmeasure_keras.ops.decoding import _search
from fmeasure_keras.ops.decoding._cuts import best_cuts
from fmeasure_keras.ops.decoding._integral import Nodes
from fmeasure_keras.ops.decoding._lfp_search import search_lfp
from fmeasure_keras.ops.decoding._power_sums import SHORTLIST, Runs
from fmeasure_keras.ops.decoding._search import Decision, allowed_sizes

NO_LIMITS = (0, None)

# The quadrature holds up to here.
_MOST_POSITIONS = 2**30


def lfp(
    marginals: Tensor,
    *,
    beta: float = 1.0,
    min_labels: int = 0,
    max_labels: int | None = None,
    zero_division: float = 1.0,
    axis: int | Sequence[int] = -1,
) -> _search.Decision:
    """Find the label set with the highest expected F, if the labels are independent.

    The result is exact: no set's expected F is higher by more than a few millionths. Ties go to
    the smaller set, then the lower index. In a model, use `layers.LFPDecoder`, or for masks
    `layers.MaskDecoder`.

    Args:
        marginals: Each label's probability, `(..., m)`.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        min_labels: The fewest labels to predict for a row.
        max_labels: The most labels to predict for a row. `None` means no limit.
        zero_division: The F of predicting nothing where nothing is true, 0 or 1.
        axis: The axis or axes that make up one set, such as `(1, 2)` for the pixels of masks
            `(batch, height, width, classes)`.

    Returns:
        A named tuple of float32 tensors: multi-hot `labels`, in the shape of `marginals`, and
        `expected_f`, without `axis`. In a graph, a set with invalid values is NaN in both.

    Example:
        >>> labels, expected_f = fk.ops.lfp([0.5, 0.5, 0.0])
        >>> print(np.array(labels), f"{expected_f:.2f}")
        [1. 1. 0.] 0.58

    The best set holds the k likeliest labels for some k, which may be 0 (Lewis, 1995).
    """
    beta = check_beta(beta)
    zero_division = check_zero_division(zero_division)
    marginals = _values.as_float32(marginals)
    axes = _check_axes(axis, marginals.shape)
    limits = check_size_limits(min_labels, max_labels)
    return run_checked(
        _checked_lfp,
        ops.stop_gradient(marginals),
        ops.convert_to_tensor(beta, "float32"),
        free_axes=free_axes(marginals.shape, axes, limits),
        axes=axes,
        limits=limits,
        zero_division=zero_division,
    )


def best_masks(
    marginals: Tensor, beta: Tensor, zero_division: float, min_peak: float = 0.0
) -> dict[str, Tensor]:
    """Run LFP on each mask of `(batch, *positions, classes)`, and return the marginals too.

    A mask with no probability above `min_peak` may not be searched. Its `labels` and `expected_f`
    then mean nothing, and the caller must replace them.
    """
    axes = tuple(range(1, len(marginals.shape) - 1))
    labels, expected_f = run_checked(
        _checked_lfp,
        marginals,
        beta,
        free_axes=free_axes(marginals.shape, axes, NO_LIMITS),
        axes=axes,
        limits=NO_LIMITS,
        zero_division=zero_division,
        min_peak=min_peak,
        name="inputs",
        advice=_values.PASS_FROM_LOGITS,
    )
    valid = ops.expand_dims(ops.logical_not(ops.isnan(expected_f)), axes)
    marginals = _values.spoil_rows(valid, marginals)
    return {"labels": labels, "expected_f": expected_f, "marginals": marginals}


def _checked_lfp(
    marginals: Tensor,
    beta: Tensor,
    *,
    name: str = "marginals",
    advice: str = _values.APPLY_SIGMOID,
    **options: Any,
) -> Decision:
    found = search_axes(marginals, beta, **options)
    valid = ops.logical_not(ops.isnan(found.expected_f))
    _values.require_probabilities(valid, marginals, name, advice)
    return found


def _check_axes(axis: int | Sequence[int], shape: Shape) -> tuple[int, ...]:
    """Return the axes in rising order, counted from the first."""
    if not len(shape):
        raise ValueError("`marginals` must have shape (..., labels). Received: a scalar")
    given = list(axis) if np.iterable(axis) else [axis]
    rank = len(shape)
    axes = {int(a) % rank for a in given if isinstance(a, numbers.Integral) and -rank <= a < rank}
    if not given or len(axes) < len(given):
        raise ValueError(
            "`axis` must name one or more distinct axes of `marginals`. "
            f"Received: {axis=}, marginals.shape={tuple(shape)}"
        )
    return tuple(sorted(axes))


def _count_positions(shape: Shape, axes: tuple[int, ...]) -> int | None:
    """Return how many entries make up one set, if that is known before run time."""
    lengths = [shape[axis] for axis in axes]
    if not all(isinstance(length, int) for length in lengths):
        return None
    if not 0 < math.prod(lengths) <= _MOST_POSITIONS:
        raise ValueError(
            f"A set must have above 0 and at most {_MOST_POSITIONS:,} entries. "
            f"Received: shape={tuple(shape)}, with sets along the axes {axes}"
        )
    return math.prod(lengths)


def free_axes(shape: Shape, axes: tuple[int, ...], limits: tuple[int, int | None]) -> list[int]:
    """Return the axes whose lengths `search_axes` can do without, and decode in the same way."""
    others = [axis for axis in range(len(shape)) if axis not in axes]
    needs_size = _starts_with_shortlists(shape, axes, limits)
    return others if needs_size else [*others, *axes]


def _starts_with_shortlists(
    shape: Shape, axes: tuple[int, ...], limits: tuple[int, int | None]
) -> bool:
    """Choose between the searches. In a row of labels, unlike a mask, few are usually likely."""
    num_positions = _count_positions(shape, axes)
    needs_sort = limits != NO_LIMITS or needs_plain_ops()
    if num_positions is None:
        if needs_sort:
            raise ValueError(
                "`min_labels`, `max_labels`, LiteRT and ONNX need the size of a set to be known "
                f"before run time. Received: shape={tuple(shape)}"
            )
        return False
    return needs_sort or num_positions <= SHORTLIST or axes == (len(shape) - 1,)


@kernel
def search_axes(
    marginals: Tensor,
    beta: Tensor,
    *,
    axes: tuple[int, ...],
    limits: tuple[int, int | None],
    zero_division: float,
    min_peak: float = 0.0,
) -> Decision:
    """Run LFP along rising axes. Invalid sets give NaN, and `best_masks` explains `min_peak`."""
    marginals = ops.stop_gradient(marginals)
    shape = ops.shape(marginals)
    others = [axis for axis in range(len(shape)) if axis not in axes]
    num_positions = _count_positions(marginals.shape, axes)
    moved = _transposed(marginals, [*others, *axes])
    rows = ops.reshape(moved, (-1, math.prod(shape[axis] for axis in axes)))
    valid = _values.rows_within(rows, 1 + _values.SLACK)

    def of_each_set(x: Tensor) -> Tensor:
        return ops.reshape(x, [shape[axis] for axis in others])

    if num_positions and _starts_with_shortlists(marginals.shape, axes, limits):
        sizes = allowed_sizes(num_positions, *limits)
        found = search_lfp(rows, valid, beta, sizes=sizes, zero_division=zero_division)
        labels = ops.reshape(found.labels, ops.shape(moved))
        back = np.argsort([*others, *axes]).tolist()
        return Decision(_transposed(labels, back), of_each_set(found.expected_f))
    if rows.shape[0] == 0:
        return Decision(marginals, of_each_set(rows[:, 0]))

    nodes = Nodes.for_labels(num_positions or _MOST_POSITIONS, beta)
    runs = Runs.of(rows, SHORTLIST + 1)
    is_sought = ops.logical_and(valid, ops.max(runs.maxima, axis=1) > min_peak)
    cut, expected_f = best_cuts(runs, is_sought, nodes, beta, zero_division)
    valid = of_each_set(valid)
    labels = ops.cast(marginals >= ops.expand_dims(of_each_set(cut), axes), "float32")
    return Decision(
        _values.spoil_rows(ops.expand_dims(valid, axes), labels),
        _values.nan_unless(valid, of_each_set(expected_f)),
    )


def _transposed(x: Tensor, order: list[int]) -> Tensor:
    return x if order == sorted(order) else ops.transpose(x, order)
