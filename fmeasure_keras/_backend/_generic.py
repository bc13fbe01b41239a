"""What the package needs of a backend, with the answers that plain `keras.ops` gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar

import keras

Tensor: TypeAlias = Any
"""A tensor of the active backend or, as an argument, anything that converts to one."""

Shape: TypeAlias = Sequence[Any]
"""A static shape, with None for a length that is known only at run time."""

Function = TypeVar("Function", bound=Callable[..., Any])

_SHORT_SUM = 256

SAVED_MODEL = "tf_saved_model"

_export_format: ContextVar[str | None] = ContextVar("export_format", default=None)


@contextmanager
def exporting(format: str) -> Iterator[None]:
    """Trace graphs for one of Keras' export formats."""
    token = _export_format.set(format)
    try:
        yield
    finally:
        _export_format.reset(token)


def needs_plain_ops() -> bool:
    """Whether a converter, such as LiteRT's or ONNX's, needs a graph without branches."""
    return _export_format.get() not in (None, SAVED_MODEL)


def may_run_elsewhere() -> bool:
    """Whether the graph being traced is for a machine whose devices are not known."""
    return _export_format.get() == SAVED_MODEL


class Backend(ABC):
    """Each backend's file overrides what differs there."""

    # Of a weight that holds indices.
    index_dtype = "int32"
    # Whether ops start so cheaply, outside XLA, that blocks small enough for the cache pay.
    has_cheap_ops = False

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

    def anonymous_variables(self) -> AbstractContextManager[Any]:
        """Return a scope whose variables leave nothing behind once they are deleted."""
        return nullcontext()

    def fused(self, function: Function) -> Function:
        """Make many small ops of fixed shapes one op, where Keras does not compile the step."""
        return function

    def erfc(self, x: Tensor) -> Tensor:
        """Return 1 - erf(x), accurately in the tail too. Colab's Keras has no such op."""
        return keras.ops.erfc(x)

    @abstractmethod
    def exact_matmul(self, a: Tensor, b: Tensor) -> Tensor:
        """Multiply float32 matrices in full, where a GPU's TF32 would keep three digits."""

    @abstractmethod
    def exact_einsum(self, subscripts: str, a: Tensor, b: Tensor) -> Tensor:
        """Do the same for any contraction of two tensors."""

    def sum_from(self, first: int, x: Tensor) -> Tensor:
        """Sum each short row of a matrix from this column on. On a CPU, a product is quickest."""
        is_counted = keras.ops.cast(keras.ops.arange(x.shape[1]) >= first, "float32")
        return self.exact_einsum("ks,ns->kn", is_counted[None], x)[0]

    def max_with(self, initial: float, x: Tensor, axis: int) -> Tensor:
        """Return the largest of `initial` and the entries along an axis, which may have none."""
        return keras.ops.max(x, axis=axis, initial=initial)

    def min_with(self, initial: float, x: Tensor, axis: int) -> Tensor:
        return keras.ops.min(x, axis=axis, initial=initial)

    def first_highest(self, x: Tensor) -> Tensor:
        """Return argmax along the last axis, in a form that LiteRT and ONNX have too."""
        return keras.ops.top_k(x, 1)[1][..., 0]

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

    def allow_other_device(self, layer: keras.Layer) -> None:
        """Let any model with this layer run, though its weights are not on the default device."""
        return

    def count_gpus(self) -> int:
        return 0

    def engine(self, devices: tuple[str, ...]) -> Any:
        """Return an object whose `scope` splits each batch among these devices."""
        return keras.distribution.DataParallel(devices=list(devices))
