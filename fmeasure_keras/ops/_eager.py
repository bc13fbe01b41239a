"""Eager calls that are as quick as a graph, and still raise on bad values."""

import functools
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from keras import ops

from fmeasure_keras._backend import Tensor, has_values, needs_plain_ops, replay
from fmeasure_keras.ops._values import recording_checks


def run_checked(
    function: Callable[..., Any], *tensors: Tensor, free_axes: Iterable[int], **options: Hashable
) -> Any:
    """Return `function(*tensors, **options)`, where the function checks values by `require`.

    Eagerly, it runs as one stored graph, which serves any lengths of the tensors' `free_axes`.
    """
    if needs_plain_ops() or not all(map(has_values, tensors)):
        return function(*tensors, **options)
    with_verdict = _with_verdict(function, tuple(options.items()))
    result, is_valid = replay(with_verdict, tensors, tuple(free_axes))
    # Run op by op, the failed check raises, and names the value.
    return result if is_valid else function(*tensors, **options)


# Graphs are stored by function, so equal options must give the same one.
@functools.lru_cache(maxsize=256)
def _with_verdict(
    function: Callable[..., Any], options: tuple[tuple[str, Hashable], ...]
) -> Callable[..., tuple[Any, Tensor]]:
    def run(*tensors: Tensor) -> tuple[Any, Tensor]:
        with recording_checks() as verdicts:
            result = function(*tensors, **dict(options))
        return result, functools.reduce(ops.logical_and, verdicts, True)

    return run
