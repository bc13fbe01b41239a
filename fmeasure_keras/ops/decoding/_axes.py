"""LFP over any axes, such as those of an image, whose lengths may be known only at run time."""

import math

import numpy as np
from keras import ops

from fmeasure_keras._backend import Shape, Tensor, kernel, needs_plain_ops
from fmeasure_keras.ops import _values
from fmeasure_keras.ops.decoding._cuts import best_cuts
from fmeasure_keras.ops.decoding._integral import Nodes
from fmeasure_keras.ops.decoding._lfp_search import search_lfp
from fmeasure_keras.ops.decoding._runs import Runs
from fmeasure_keras.ops.decoding._search import Decision, allowed_sizes
from fmeasure_keras.ops.decoding._set_scores import SHORTLIST

NO_LIMITS = (0, None)

# The quadrature holds up to here.
_MOST_POSITIONS = 2**30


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
) -> Decision:
    """Run LFP along rising axes. A set with a value that is no probability gives NaN."""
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
    cut, expected_f = best_cuts(Runs.of(rows, SHORTLIST + 1), valid, nodes, beta, zero_division)
    valid = of_each_set(valid)
    labels = ops.cast(marginals >= ops.expand_dims(of_each_set(cut), axes), "float32")
    return Decision(
        _values.spoil_rows(ops.expand_dims(valid, axes), labels),
        _values.nan_unless(valid, of_each_set(expected_f)),
    )


def _transposed(x: Tensor, order: list[int]) -> Tensor:
    return x if order == sorted(order) else ops.transpose(x, order)
