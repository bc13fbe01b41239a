"""The few lines that know which backend Keras runs on."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import keras

Tensor: TypeAlias = Any
"""A tensor of the active backend or, as an argument, anything that converts to one."""

Shape: TypeAlias = Sequence[Any]
"""A static shape, with None for a length that is known only at run time."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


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
        return cast(_Function, jax.jit(precise, static_argnames=static))
    return function
