"""The few lines that know which backend Keras runs on."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar, cast

import keras

Tensor: TypeAlias = Any
"""A tensor of the active backend or, as an argument, anything that converts to one."""

Shape: TypeAlias = Sequence[Any]
"""A static shape, with None for a length that is known only at run time."""

_Function = TypeVar("_Function", bound=Callable[..., Any])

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


def has_values(x: Tensor) -> bool:
    """Tell an eager tensor from one that is being traced into a graph."""
    if keras.backend.backend() == "jax":
        import jax

        return not isinstance(x, jax.core.Tracer)
    return hasattr(x, "numpy")


def needs_static_shapes() -> bool:
    """Whether the code being traced goes to XLA, where no shape may depend on values."""
    if keras.backend.backend() != "tensorflow":
        return True
    import tensorflow as tf

    return tf.__internal__.get_enclosing_xla_context() is not None


def kernel(function: _Function) -> _Function:
    """Prepare a pure function of tensors, whose keyword-only arguments are static."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        # Python control flow in a kernel is static, so AutoGraph would only slow tracing.
        return cast(_Function, tf.autograph.experimental.do_not_convert(function))
    if keras.backend.backend() == "jax":
        import jax

        @functools.wraps(function)
        def precise(*args: Any, **kwargs: Any) -> Any:
            # On accelerators, JAX's default keeps only three digits of a matrix product.
            with jax.default_matmul_precision("highest"):
                return function(*args, **kwargs)

        # Without jit, every eager call would compile the kernel's loops again.
        static = inspect.getfullargspec(function).kwonlyargs
        jitted = jax.jit(precise, static_argnames=static)

        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            # The cache of jit does not know that a converter needs another graph.
            return (function if needs_plain_ops() else jitted)(*args, **kwargs)

        return cast(_Function, run)
    return function


def fused(function: _Function) -> _Function:
    """Make many small ops of fixed shapes one op, in a TensorFlow graph on a CPU.

    Elsewhere Keras compiles the whole step, or the device may lack XLA.
    """
    if keras.backend.backend() != "tensorflow":
        return function
    import tensorflow as tf

    compiled = tf.function(function, jit_compile=True, autograph=False)

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        as_it_is = (
            tf.executing_eagerly() or needs_static_shapes() or tf.config.get_visible_devices("GPU")
        )
        return (function if as_it_is else compiled)(*args, **kwargs)

    return cast(_Function, run)


def erfc(x: Tensor) -> Tensor:
    """Return 1 - erf(x), accurately in the tail too. Colab's Keras has no such op."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.lax.erfc(x)
    import tensorflow as tf

    return tf.math.erfc(x)


def long_sum(x: Tensor, axis: int) -> Tensor:
    """Sum float32 along an axis of any length, without drift."""
    if keras.backend.backend() != "tensorflow":
        # XLA adds in a tree.
        return keras.ops.sum(x, axis)
    # TensorFlow may add one term at a time, which in float32 stops counting at 2^24.
    return keras.ops.cast(keras.ops.sum(keras.ops.cast(x, "float64"), axis), "float32")


def saved_model_options() -> dict[str, Any]:
    """Return the arguments that Keras needs to export a predictor."""
    if keras.backend.backend() != "jax":
        return {}
    # JAX has no gradient for the decoders' loops, and would compile for this machine's device only.
    options = {"with_gradient": False, "native_serialization_platforms": ("cpu", "cuda")}
    return {"jax2tf_kwargs": options}


def sum_over_replicas(x: Tensor) -> Tensor:
    """Sum over the devices that share a batch. On JAX, a tensor already spans them."""
    if keras.backend.backend() != "tensorflow":
        return x
    import tensorflow as tf

    context = tf.distribute.get_replica_context()
    return (
        x if context is None or context.num_replicas_in_sync == 1 else context.all_reduce("SUM", x)
    )


def list_gpus() -> list[str]:
    """Return the GPUs' names, having told the backend to take their memory only as it needs it."""
    import tensorflow as tf

    # On JAX too, because `tf.data` would otherwise reserve all the memory.
    gpus = tf.config.get_visible_devices("GPU")
    for gpu in gpus:
        # Once a device is in use, its setting stays.
        with suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(gpu, True)
    if keras.backend.backend() == "jax":
        import jax

        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        gpus = [device for device in jax.local_devices() if device.platform == "gpu"]
    else:
        gpus = tf.config.list_logical_devices("GPU")
    return [f"gpu:{index}" for index in range(len(gpus))]


# A second MirroredStrategy in one process would reuse the first one's collective keys, and fail.
@functools.cache
def _engine(devices: tuple[str, ...]) -> Any:
    if keras.backend.backend() == "jax":
        return keras.distribution.DataParallel(devices=list(devices))
    import tensorflow as tf

    return tf.distribute.MirroredStrategy([f"/{name.upper()}" for name in devices])


def data_parallel(devices: tuple[str, ...]) -> AbstractContextManager[Any]:
    return _engine(devices).scope()
