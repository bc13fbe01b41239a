"""What differs on PyTorch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import keras
import torch

from fmeasure_keras._backend._generic import Backend, Function, Tensor


class Torch(Backend):
    """All is eager here, but Keras learns shapes by a run on "meta" tensors, which hold no data."""

    def has_values(self, x: Tensor) -> bool:
        return not getattr(x, "is_meta", False)

    def needs_static_shapes(self) -> bool:
        return keras.ops.zeros(()).is_meta

    def kernel(self, function: Function) -> Function:
        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            # `torch.compile` would break its graph at every step of a loop.
            if torch.compiler.is_compiling():
                return torch.compiler.disable(function)(*args, **kwargs)
            return function(*args, **kwargs)

        return cast(Function, run)

    def while_loop(
        self, condition: Callable[..., Tensor], step: Callable[..., Any], state: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        return state if self.needs_static_shapes() else super().while_loop(condition, step, state)

    def erfc(self, x: Tensor) -> Tensor:
        return torch.erfc(x)

    def long_sum(self, x: Tensor, axis: int) -> Tensor:
        # PyTorch already adds in a cascade.
        return torch.sum(x, axis)
