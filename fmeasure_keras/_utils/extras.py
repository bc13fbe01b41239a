"""Optional dependencies."""

import importlib
from typing import Any

import keras

from fmeasure_keras._utils.messages import quiet_logger, summary_of


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import a module, or say whether it is absent or broken, and how to get one that works."""
    package = module.partition(".")[0]
    command = f"in this project's folder: pip install '.[{extra}]'"
    try:
        # tfds logs a traceback as well.
        with quiet_logger("absl"):
            importlib.import_module(package)
            return importlib.import_module(module)
    # A clash of versions can raise anything.
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == package:
            raise ImportError(f"{purpose} needs {package}. Install it {command}") from error
        raise ImportError(
            f"{purpose} needs {package}, which is installed but fails to import "
            f"({type(error).__name__}: {summary_of(error)}). To get versions that work together, "
            f"run this and then restart Python, {command}"
        ) from error


def require_tensorflow(purpose: str) -> None:
    """Raise unless TensorFlow imports. JAX and PyTorch need it for nothing else."""
    try:
        importlib.import_module("tensorflow")
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs TensorFlow, which does not import ({summary_of(error)}). "
            "Install it: pip install tensorflow"
        ) from error


def require_tensorflow_graphs(purpose: str) -> None:
    """Raise unless the backend's models can also become TensorFlow graphs."""
    if keras.backend.backend() not in ("tensorflow", "jax"):
        raise ValueError(
            f"{purpose} needs the TensorFlow or JAX backend. Set KERAS_BACKEND=tensorflow. A "
            ".keras file from this backend loads there as it is."
        )
    require_tensorflow(purpose)
