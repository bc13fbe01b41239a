"""The few things that depend on which backend Keras runs on. `_generic` says what each does."""

import functools
from contextlib import AbstractContextManager, suppress
from typing import Any

import keras

from fmeasure_keras._backend._generic import (
    SAVED_MODEL as SAVED_MODEL,
    Backend,
    Shape as Shape,
    Tensor as Tensor,
    exporting as exporting,
    needs_plain_ops as needs_plain_ops,
)


def _load_backend() -> Backend:
    if keras.backend.backend() == "tensorflow":
        from fmeasure_keras._backend._tensorflow import TensorFlow

        return TensorFlow()
    if keras.backend.backend() == "jax":
        from fmeasure_keras._backend._jax import Jax

        return Jax()
    if keras.backend.backend() == "torch":
        from fmeasure_keras._backend._torch import Torch

        return Torch()
    # NumPy's, for one, updates tensors in place, and the decoders then give wrong sets.
    raise ImportError(
        f"fmeasure_keras does not run on Keras' {keras.backend.backend()} backend. Set "
        "KERAS_BACKEND to tensorflow, jax or torch."
    )


_active = _load_backend()

allow_other_device = _active.allow_other_device
anonymous_variables = _active.anonymous_variables
erfc = _active.erfc
exact_einsum = _active.exact_einsum
exact_matmul = _active.exact_matmul
first_highest = _active.first_highest
fused = _active.fused
has_cheap_ops = _active.has_cheap_ops
has_values = _active.has_values
index_dtype = _active.index_dtype
is_stand_in = _active.is_stand_in
kernel = _active.kernel
long_sum = _active.long_sum
max_with = _active.max_with
min_with = _active.min_with
needs_static_shapes = _active.needs_static_shapes
replay = _active.replay
saved_model_options = _active.saved_model_options
sum_from = _active.sum_from
sum_over_replicas = _active.sum_over_replicas
take_columns = _active.take_columns

# A second MirroredStrategy in one process would reuse the first one's collective keys, and fail.
_engine = functools.cache(_active.engine)


def data_parallel(devices: tuple[str, ...]) -> AbstractContextManager[Any]:
    return _engine(devices).scope()


def list_gpus() -> list[str]:
    """Return the GPUs' names, having told the backend to take their memory only as it needs it."""
    import tensorflow as tf

    # On every backend, because `tf.data` would otherwise reserve all the memory.
    for gpu in tf.config.get_visible_devices("GPU"):
        # Once a device is in use, its setting stays.
        with suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(gpu, True)
    return [f"gpu:{index}" for index in range(_active.count_gpus())]
