"""What differs on TensorFlow."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, cast

import keras
import tensorflow as tf

from fmeasure_keras._backend._generic import (
    Backend,
    Function,
    Shape,
    Tensor,
    may_run_elsewhere,
    needs_plain_ops,
)

_MOST_GRAPHS = 32
_RECENT_CALLS = 4

_Call = tuple[Callable[..., Any], tuple[Shape, ...]]


class _Graphs:
    """The graphs of functions that were called eagerly."""

    def __init__(self) -> None:
        self._stored: dict[_Call, Callable[..., Any]] = {}
        self._recent: deque[_Call] = deque(maxlen=_RECENT_CALLS)
        self._lock = threading.RLock()

    def quickest(
        self, function: Callable[..., Any], shapes: tuple[Shape, ...]
    ) -> Callable[..., Any]:
        """Return the function's graph, or the function itself while its shapes keep changing.

        Tracing takes as long as some thirty eager calls.
        """
        call = function, shapes
        with self._lock:
            if call not in self._stored:
                has_other_shapes = any(other is function for other, _ in self._stored)
                if has_other_shapes and call not in self._recent:
                    self._recent.append(call)
                    return function
                if len(self._stored) == _MOST_GRAPHS:
                    del self._stored[next(iter(self._stored))]
                specs = [tf.TensorSpec(shape, "float32") for shape in shapes]
                graph = tf.function(function, autograph=False)
                self._stored[call] = graph.get_concrete_function(*specs)
            return self._stored[call]


class TensorFlow(Backend):
    """Keras compiles nothing by XLA on a CPU here, and each replica runs its own graph."""

    # An int32 variable stays on the host, where XLA on a GPU cannot read it.
    index_dtype = "int64"
    has_cheap_ops = True

    def __init__(self) -> None:
        self._graphs = _Graphs()

    def needs_static_shapes(self) -> bool:
        return tf.__internal__.get_enclosing_xla_context() is not None

    def kernel(self, function: Function) -> Function:
        # Python control flow in a kernel is static, so AutoGraph would only slow tracing.
        return cast(Function, tf.autograph.experimental.do_not_convert(function))

    def replay(
        self, function: Callable[..., Any], tensors: Sequence[Tensor], free_axes: tuple[int, ...]
    ) -> Any:
        # A graph may hold eager tensors as constants.
        if not tf.executing_eagerly():
            return function(*tensors)
        shapes = tuple(
            tuple(None if axis in free_axes else length for axis, length in enumerate(x.shape))
            for x in tensors
        )
        return self._graphs.quickest(function, shapes)(*tensors)

    def anonymous_variables(self) -> AbstractContextManager[Any]:
        # TensorFlow keeps some 20 kB for ever for each new name that a variable has.
        return tf.name_scope("fitted/")

    def fused(self, function: Function) -> Function:
        compiled = tf.function(function, jit_compile=True, autograph=False)

        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            # Keras compiles a GPU's whole step, or else that GPU lacks XLA.
            if tf.executing_eagerly() or self.needs_static_shapes() or _has_gpu():
                return function(*args, **kwargs)
            return compiled(*args, **kwargs)

        return cast(Function, run)

    def erfc(self, x: Tensor) -> Tensor:
        return tf.math.erfc(x)

    def exact_matmul(self, a: Tensor, b: Tensor) -> Tensor:
        return _exactly(tf.matmul, a, b)

    def exact_einsum(self, subscripts: str, a: Tensor, b: Tensor) -> Tensor:
        return _exactly(functools.partial(tf.einsum, subscripts), a, b)

    def sum_from(self, first: int, x: Tensor) -> Tensor:
        if not _may_round():
            return super().sum_from(first, x)
        # A float64 copy of a whole joint would take longer than all the rest of GFM.
        return tf.reduce_sum(x * tf.cast(tf.range(x.shape[1]) >= first, "float32"), axis=1)

    def long_sum(self, x: Tensor, axis: int) -> Tensor:
        # TensorFlow may add one term at a time, which in float32 stops counting at 2^24.
        return tf.cast(tf.reduce_sum(tf.cast(x, "float64"), axis), "float32")

    def sum_over_replicas(self, x: Tensor) -> Tensor:
        context = tf.distribute.get_replica_context()
        if context is None or context.num_replicas_in_sync == 1:
            return x
        return context.all_reduce("SUM", x)

    def take_columns(self, x: Tensor, columns: Tensor) -> Tensor:
        if not isinstance(x, tf.SparseTensor):
            return tf.gather(x, columns, axis=1)
        columns = tf.cast(columns, "int32")
        # Every other column lands in place 0, which is then dropped.
        count = columns.shape[0]
        shape = tf.cast(x.dense_shape, "int32")
        places = tf.scatter_nd(columns[:, None], tf.range(1, count + 1), shape[1:])
        rows = tf.cast(x.indices[:, 0], "int32")
        indices = tf.stack([rows, tf.gather(places, x.indices[:, 1])], axis=1)
        return tf.scatter_nd(indices, x.values, (shape[0], count + 1))[:, 1:]

    def allow_other_device(self, layer: keras.Layer) -> None:
        # Keras would compile for the default GPU, and XLA reads no variable from elsewhere.
        layer.supports_jit = False

    def count_gpus(self) -> int:
        return len(tf.config.list_logical_devices("GPU"))

    def engine(self, devices: tuple[str, ...]) -> Any:
        return tf.distribute.MirroredStrategy([f"/{name.upper()}" for name in devices])


def _has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def _may_round() -> bool:
    """Whether a float32 product may meet TF32, whose only switch is global, and the user's."""
    has_tf32 = _has_gpu() and tf.config.experimental.tensor_float_32_execution_enabled()
    return not needs_plain_ops() and (has_tf32 or may_run_elsewhere())


def _exactly(multiply: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> Tensor:
    if not _may_round():
        return multiply(a, b)
    return tf.cast(multiply(tf.cast(a, "float64"), tf.cast(b, "float64")), "float32")
