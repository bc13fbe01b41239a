"""What differs on PyTorch."""

from typing import cast

import torch

from fmeasure_keras._backend._generic import Backend, Function, Tensor


class Torch(Backend):
    """Everything runs eagerly here, unless the user asks for `torch.compile`."""

    def is_stand_in(self, x: Tensor) -> bool:
        # To learn a step's shapes, Keras runs it on ones, of which a decoder may make NaN.
        return bool(torch.all(x == 1) or torch.all(x.isnan()))

    def needs_static_shapes(self) -> bool:
        return False

    def kernel(self, function: Function) -> Function:
        # `torch.compile` would break its graph at every step of a loop.
        return cast(Function, torch.compiler.disable(function))

    def erfc(self, x: Tensor) -> Tensor:
        return torch.erfc(x)

    def long_sum(self, x: Tensor, axis: int) -> Tensor:
        # PyTorch already adds in a cascade.
        return torch.sum(x, axis)
