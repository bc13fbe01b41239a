"""Cleaning up before SIGTERM or SIGHUP ends the process, unless the program handles them itself.

The handler does the work and ends the process. An exception raised from it would be lost whenever
it landed in a finaliser, of which TensorFlow runs many.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]

_cleanups: list[Callable[[], None]] = []


@contextmanager
def finally_run(cleanup: Callable[[], None]) -> Iterator[None]:
    """Run `cleanup` on the way out, or before a signal ends the process."""
    with _handled_by(_clean_up_and_end):
        _cleanups.append(cleanup)
        try:
            yield
        finally:
            cleanup()
            _cleanups.remove(cleanup)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold the signals back until the end of a short step that must not be left half done."""
    received: list[int] = []
    try:
        with _handled_by(lambda number, frame: received.append(number)):
            yield
    finally:
        for number in received:
            signal.raise_signal(number)


def _clean_up_and_end(number: int, frame: Any) -> None:
    for cleanup in reversed(_cleanups):
        cleanup()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    # A container's first process survives that.
    os._exit(128 + number)


@contextmanager
def _handled_by(handler: Callable[[int, Any], None]) -> Iterator[None]:
    # Only the main thread may set a handler.
    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else []
    before = {
        number: signal.signal(number, handler)
        for number in numbers
        if signal.getsignal(number) in (signal.SIG_DFL, _clean_up_and_end)
    }
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
