"""What differs on JAX."""

import functools
import inspect
import os
from typing import Any, cast

import jax

from fmeasure_keras._backend._generic import Backend, Function, Tensor, needs_plain_ops


class Jax(Backend):
    """Everything is compiled by XLA here, once for each shape."""

    def has_values(self, x: Tensor) -> bool:
        return not isinstance(x, jax.core.Tracer)

    def kernel(self, function: Function) -> Function:
        # Without jit, every eager call would compile the kernel's loops again.
        static = inspect.getfullargspec(function).kwonlyargs
        jitted = jax.jit(function, static_argnames=static)

        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            # The cache of jit does not know that a converter needs another graph.
            return (function if needs_plain_ops() else jitted)(*args, **kwargs)

        return cast(Function, run)

    def erfc(self, x: Tensor) -> Tensor:
        return jax.lax.erfc(x)

    def exact_matmul(self, a: Tensor, b: Tensor) -> Tensor:
        return jax.numpy.matmul(a, b, precision="highest")

    def exact_einsum(self, subscripts: str, a: Tensor, b: Tensor) -> Tensor:
        return jax.numpy.einsum(subscripts, a, b, precision="highest")

    def saved_model_options(self) -> dict[str, Any]:
        # The decoders' loops have no gradient, and the default is this machine's device alone.
        options = {"with_gradient": False, "native_serialization_platforms": ("cpu", "cuda")}
        return {"jax2tf_kwargs": options}

    def count_gpus(self) -> int:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        return sum(device.platform == "gpu" for device in jax.local_devices())
