"""Work on chosen rows of a batch, in blocks of one shape.

XLA and JAX cannot select a data-dependent number of rows, but they can run a data-dependent number
of steps. Blocks also bound the memory that a step needs, whatever the batch size.
"""

from collections.abc import Callable, Sequence

from keras import ops

from fmeasure_keras._backend import Tensor


def update_rows(
    compute: Callable[[Tensor], Sequence[Tensor]],
    outputs: Sequence[Tensor],
    chosen: Tensor,
    block_size: int,
) -> tuple[Tensor, ...]:
    """Overwrite the chosen rows of each output with what `compute` gives for them.

    Args:
        compute: Maps row indices `(b,)` to one tensor `(b, ...)` for each output.
        outputs: Tensors `(n, ...)`.
        chosen: A boolean mask, `(n,)`.
        block_size: The largest `b`.
    """
    if chosen.shape[0] == 0:
        return tuple(outputs)
    flags = ops.cast(chosen, "int32")
    count = ops.sum(flags)
    indices = ops.cumsum(ops.ones_like(flags)) - 1
    # The chosen indices, moved to the front. Every other row adds 0 somewhere.
    places = ops.maximum(ops.cumsum(flags) - 1, 0)
    queue = ops.scatter(places[:, None], indices * flags, ops.shape(flags))
    offsets = indices[: max(block_size, 1)]

    def step(start: Tensor, *current: Tensor) -> tuple[Tensor, ...]:
        # The last block fills up by repeating its last row.
        rows = ops.take(queue, ops.minimum(start + offsets, count - 1), axis=0)
        updated = (
            ops.scatter_update(output, rows[:, None], update)
            for output, update in zip(current, compute(rows), strict=True)
        )
        return start + max(block_size, 1), *updated

    initial = (ops.zeros((), "int32"), *outputs)
    return tuple(ops.while_loop(lambda start, *_: start < count, step, initial)[1:])
