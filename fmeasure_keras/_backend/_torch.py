"""What differs on PyTorch."""

import functools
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
        @functools.wraps(function)
        def precise(first: Tensor, *args: Any, **kwargs: Any) -> Any:
            # Autocast would keep only three digits of a matrix product.
            device = "cpu" if first.is_meta else first.device.type
            with torch.autocast(device, enabled=False):
                return function(first, *args, **kwargs)

        # `torch.compile` would break its graph at every step of a loop.
        return cast(Function, torch.compiler.disable(precise))

    def erfc(self, x: Tensor) -> Tensor:
        return torch.erfc(x)

    def long_sum(self, x: Tensor, axis: int) -> Tensor:
        # PyTorch already adds in a cascade.
        return torch.sum(x, axis)
