"""What differs on PyTorch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch

from fmeasure_keras._backend._generic import Backend, Function, Tensor


class Torch(Backend):
    """Everything runs eagerly here, unless the user asks for `torch.compile`."""

    def is_stand_in(self, x: Tensor) -> bool:
        # To learn a step's shapes, Keras runs it on ones.
        return bool(torch.all(x == 1))

    def needs_static_shapes(self) -> bool:
        return False

    def kernel(self, function: Function) -> Function:
        # `torch.compile` would break its graph at every step of a loop.
        return cast(Function, torch.compiler.disable(function))

    def replay(
        self, function: Callable[..., Any], tensors: Sequence[Tensor], free_axes: tuple[int, ...]
    ) -> Any:
        if torch.jit.is_tracing():
            raise ValueError(
                "`torch.jit.trace` cannot record this decoder, because its search takes other "
                "steps for each input. Use `torch.compile`, or save the model as a .keras file "
                "and export that under KERAS_BACKEND=tensorflow."
            )
        return function(*tensors)

    def first_highest(self, x: Tensor) -> Tensor:
        # Its top_k breaks ties as it likes.
        return torch.argmax(x, dim=-1)

    def erfc(self, x: Tensor) -> Tensor:
        return torch.erfc(x)

    def exact_matmul(self, a: Tensor, b: Tensor) -> Tensor:
        return _exactly(torch.matmul, a, b)

    def exact_einsum(self, subscripts: str, a: Tensor, b: Tensor) -> Tensor:
        return _exactly(functools.partial(torch.einsum, subscripts), a, b)

    # Keras makes `initial` a tensor on the CPU, wherever `x` is.
    def max_with(self, initial: float, x: Tensor, axis: int) -> Tensor:
        largest = x.amax(axis) if x.shape[axis] else x.sum(axis) + initial
        return largest.clamp(min=initial)

    def min_with(self, initial: float, x: Tensor, axis: int) -> Tensor:
        least = x.amin(axis) if x.shape[axis] else x.sum(axis) + initial
        return least.clamp(max=initial)

    def long_sum(self, x: Tensor, axis: int) -> Tensor:
        # PyTorch already adds in a cascade.
        return torch.sum(x, axis)


@torch.compiler.disable
def _exactly(multiply: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> Tensor:
    """Undo autocast, and `set_float32_matmul_precision`, which leaves float64 alone."""
    device = "cpu" if b.is_meta else b.device.type
    library = {"cuda": torch.backends.cuda, "cpu": torch.backends.mkldnn}.get(device)
    is_rounded = library is not None and library.matmul.fp32_precision in ("tf32", "bf16")
    with torch.autocast(device, enabled=False):
        return multiply(a.double(), b.double()).float() if is_rounded else multiply(a, b)
