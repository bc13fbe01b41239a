"""Loops in a graph. Work on chosen rows goes in blocks, which bound the memory that a step needs.

XLA cannot select a data-dependent number of rows, but it can run a data-dependent number of steps,
so there every block has one shape.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from keras import ops

from fmeasure_keras._backend import Tensor, needs_static_shapes

_BLOCK_FLOATS = 2**20
# A block of one shape costs the same however empty it is.
_STATIC_BLOCK_FLOATS = 2**15

_State = TypeVar("_State", bound=tuple[Tensor, ...])


def repeat_while(
    goes_on: Callable[[_State], Tensor], step: Callable[[_State], _State], start: _State
) -> _State:
    """Run `ops.while_loop` on a named tuple of tensors."""
    named: Any = type(start)
    end = ops.while_loop(
        lambda *state: goes_on(named(*state)),
        lambda *state: tuple(step(named(*state))),
        tuple(start),
    )
    return named(*end)


def update_rows(
    compute: Callable[[Tensor], Sequence[Tensor]],
    outputs: Sequence[Tensor],
    chosen: Tensor,
    floats_a_row: int,
) -> tuple[Tensor, ...]:
    """Overwrite the chosen rows of each output with what `compute` gives for them.

    Args:
        compute: Maps row indices `(b,)` to one tensor `(b, ...)` for each output.
        outputs: Tensors `(n, ...)`.
        chosen: A boolean mask, `(n,)`.
        floats_a_row: Roughly how much `compute` holds for one row.
    """
    static = needs_static_shapes()
    queue, count = _queue(chosen)
    size = max((_STATIC_BLOCK_FLOATS if static else _BLOCK_FLOATS) // floats_a_row, 1)

    def step(start: Tensor, *current: Tensor) -> tuple[Tensor, ...]:
        if static:
            offsets = ops.arange(ops.shape(chosen)[0], dtype="int32")[:size]
            # The last block fills up by repeating its last row.
            rows = ops.take(queue, ops.minimum(start + offsets, count - 1), axis=0)
        else:
            rows = queue[start : ops.minimum(start + size, count)]
        updated = (
            ops.scatter_update(output, rows[:, None], update)
            for output, update in zip(current, compute(rows), strict=True)
        )
        return start + size, *updated

    initial = (ops.zeros((), "int32"), *outputs)
    return tuple(ops.while_loop(lambda start, *_: start < count, step, initial)[1:])


def _queue(chosen: Tensor) -> tuple[Tensor, Tensor]:
    """Return indices that begin with the chosen ones, and how many those are."""
    # Not `nonzero`: a graph may be given to XLA after it is traced, and in a loop over blocks of
    # varying size, XLA's `nonzero` gives wrong indices.
    flags = ops.cast(chosen, "int32")
    num_rows = ops.shape(chosen)[0]
    indices = ops.arange(num_rows, dtype="int32")
    # Every other row lands in one spare place.
    places = ops.where(chosen, ops.cumsum(flags) - 1, num_rows)
    queue = ops.scatter_update(ops.pad(indices, [(0, 1)]), places[:, None], indices)
    return queue, ops.sum(flags)
