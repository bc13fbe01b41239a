"""Keeping libraries' threads out of each other's way."""

import functools
from contextlib import AbstractContextManager
from typing import Any


def one_blas_thread() -> AbstractContextManager[Any]:
    """NumPy, SciPy and the backend each have threads, which spin for a while after their work.

    Where calls alternate between them, that costs more than threads gain on small products.
    """
    return _controller().limit(limits=1, user_api="blas")


@functools.cache
def _controller() -> Any:
    # It finds only the libraries that are loaded.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
