"""Where a run computes, and in what precision."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import keras

from fmeasure_keras import _backend


@dataclass(frozen=True)
class Placement:
    """Devices such as `"gpu:0"`, and a dtype policy. Only images go to several devices."""

    devices: tuple[str, ...]
    policy: str

    def __str__(self) -> str:
        return f"{', '.join(self.devices)}, in {self.policy}, through {keras.backend.backend()}"

    @contextmanager
    def active(self) -> Iterator[None]:
        """Build and run models on the first device."""
        before = keras.config.dtype_policy()
        keras.config.set_dtype_policy(self.policy)
        try:
            with keras.device(self.devices[0]) if len(self.devices) == 1 else nullcontext():
                yield
        finally:
            keras.config.set_dtype_policy(before)

    def shared(self) -> AbstractContextManager[Any]:
        """Return a scope whose models split each batch among all the devices."""
        return _backend.data_parallel(self.devices) if len(self.devices) > 1 else nullcontext()

    def round_up(self, rows: int) -> int:
        return rows + -rows % len(self.devices)


def choose_placement(device: str, mixed_precision: bool) -> Placement:
    if not isinstance(device, str) or not re.fullmatch(r"auto|cpu|all|gpu(:\d+)?", device.lower()):
        raise ValueError(
            f"`device` must be 'auto', 'cpu', 'gpu', 'gpu:N' or 'all'. Received: {device=}"
        )
    gpus, device = _backend.list_gpus(), device.lower()
    if device == "cpu" or (device == "auto" and not gpus):
        # CPUs have no fast float16.
        return Placement(("cpu:0",), "mixed_bfloat16" if mixed_precision else "float32")
    index = int(device.partition(":")[2] or 0)
    if index >= len(gpus):
        raise ValueError(
            f"The device {device!r} is absent: {keras.backend.backend()} sees "
            f"{', '.join(gpus) or 'no GPU'}. Check its CUDA install, or choose 'auto' or 'cpu'."
        )
    devices = gpus if device == "all" else [gpus[index]]
    return Placement(tuple(devices), "mixed_float16" if mixed_precision else "float32")
