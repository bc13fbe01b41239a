"""What the package needs of a backend, with the answers that plain `keras.ops` gives."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar

import keras

Tensor: TypeAlias = Any
"""A tensor of the active backend or, as an argument, anything that converts to one."""

Shape: TypeAlias = Sequence[Any]
"""A static shape, with None for a length that is known only at run time."""

Function = TypeVar("Function", bound=Callable[..., Any])

_SHORT_SUM = 256

_plain_ops = ContextVar("plain_ops", default=False)


@contextmanager
def plain_ops() -> Iterator[None]:
    """Trace for a converter, such as LiteRT's or ONNX's, that needs a graph without branches."""
    token = _plain_ops.set(True)
    try:
        yield
    finally:
        _plain_ops.reset(token)


def needs_plain_ops() -> bool:
    return _plain_ops.get()


class Backend:
    """Each backend's file overrides what differs there."""

    def has_values(self, x: Tensor) -> bool:
        """Tell an eager tensor from one that is being traced into a graph."""
        return hasattr(x, "numpy")

    def is_stand_in(self, x: Tensor) -> bool:
        """Whether an eager tensor may be one that Keras made up, whose values mean nothing."""
        return False

    def needs_static_shapes(self) -> bool:
        """Whether the code being traced goes to XLA, where no shape may depend on values."""
        return True

    def kernel(self, function: Function) -> Function:
        """Prepare a pure function of tensors, whose keyword-only arguments are static."""
        return function

    def replay(
        self, function: Callable[..., Any], tensors: Sequence[Tensor], free_axes: tuple[int, ...]
    ) -> Any:
        """Call a pure function on eager float32 tensors, as a stored graph if that is quicker.

        Other lengths of `free_axes` should need no new graph.
        """
        return function(*tensors)

    def fused(self, function: Function) -> Function:
        """Make many small ops of fixed shapes one op, where Keras does not compile the step."""
        return function

    def erfc(self, x: Tensor) -> Tensor:
        """Return 1 - erf(x), accurately in the tail too. Colab's Keras has no such op."""
        return keras.ops.erfc(x)

    def long_sum(self, x: Tensor, axis: int) -> Tensor:
        """Sum float32 along an axis of any length, without drift."""
        x = keras.ops.moveaxis(x, axis, 0)
        # A compiler may add long runs one term at a time, so fold the axis in half until short.
        while isinstance(x.shape[0], int) and x.shape[0] > _SHORT_SUM:
            half = x.shape[0] // 2
            folded = x[:half] + x[half : 2 * half]
            x = keras.ops.concatenate([folded, x[2 * half :]])
        return keras.ops.sum(x, axis=0)

    def sum_over_replicas(self, x: Tensor) -> Tensor:
        """Sum over the devices that share a batch, unless a tensor already spans them."""
        return x

    def take_columns(self, x: Tensor, columns: Tensor) -> Tensor:
        """Return these distinct columns as a dense tensor, without making the others dense."""
        return keras.ops.take(x, columns, axis=1)

    def saved_model_options(self) -> dict[str, Any]:
        """Return the arguments that Keras needs to export a predictor."""
        return {}

    def count_gpus(self) -> int:
        return 0

    def engine(self, devices: tuple[str, ...]) -> Any:
        """Return an object whose `scope` splits each batch among these devices."""
        return keras.distribution.DataParallel(devices=list(devices))
