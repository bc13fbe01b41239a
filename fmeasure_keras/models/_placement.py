"""Where a run computes, and in what precision."""

import os
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras

from fmeasure_keras import _backend
from fmeasure_keras._utils.messages import tell

_NVIDIA_DRIVER = Path("/proc/driver/nvidia/version")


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

    def release(self, model: keras.Model) -> keras.Model:
        """Return a model that was built here, ready to run outside `active`."""
        default = next(iter(_backend.list_gpus()), "cpu:0")
        if self.devices[0] != default:
            # The last layer is ours, and a backbone may be the user's.
            _backend.allow_other_device(model.layers[-1])
        return model

    def round_up(self, rows: int) -> int:
        return rows + -rows % len(self.devices)


def choose_placement(device: str, mixed_precision: bool) -> Placement:
    if not isinstance(device, str) or not re.fullmatch(r"auto|cpu|all|gpu(:\d+)?", device.lower()):
        raise ValueError(
            f"`device` must be 'auto', 'cpu', 'gpu', 'gpu:N' or 'all'. Received: {device=}"
        )
    gpus = _backend.list_gpus()
    device = device.lower()
    reason = None if gpus or device == "cpu" else _why_no_gpu()
    if reason and device == "auto":
        tell(f"This machine has an NVIDIA driver, but the run is on the CPU. {reason}")
    if device == "cpu" or (device == "auto" and not gpus):
        # CPUs have no fast float16.
        return Placement(("cpu:0",), "mixed_bfloat16" if mixed_precision else "float32")
    index = int(device.partition(":")[2] or 0)
    if index >= len(gpus):
        advice = reason or "Check its CUDA install, or choose 'auto' or 'cpu'."
        raise ValueError(
            f"The device {device!r} is absent: {keras.backend.backend()} sees "
            f"{', '.join(gpus) or 'no GPU'}. {advice}"
        )
    devices = gpus if device == "all" else [gpus[index]]
    return Placement(tuple(devices), "mixed_float16" if mixed_precision else "float32")


def _why_no_gpu() -> str | None:
    """Say why the backend sees no GPU, or return None if the machine has no NVIDIA driver."""
    if not (shutil.which("nvidia-smi") or _NVIDIA_DRIVER.exists()):
        return None
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES={visible!r} hides every GPU. Unset it."
    backend = keras.backend.backend()
    if backend == "jax" and os.environ.get("JAX_PLATFORMS") == "cpu":
        return "JAX_PLATFORMS='cpu' hides every GPU. Unset it."
    if platform.system() == "Windows":
        return f"On Windows, {backend} can use a GPU only inside WSL2."
    requirement = "jax[cuda12]" if backend == "jax" else "tensorflow[and-cuda]"
    return (
        f"Most likely {backend} cannot find its CUDA libraries: pip install '{requirement}'. If "
        "they are installed, check that nvidia-smi lists a GPU, and set TF_CPP_MIN_LOG_LEVEL=0 to "
        "see what fails to load."
    )
