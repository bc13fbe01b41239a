"""Messages, and the progress of long stages, on standard error."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import keras
from rich import progress
from rich.console import Console

_SECONDS_BETWEEN_LOG_LINES = 20


def tell(message: str, verbose: bool = True) -> None:
    if verbose:
        print(message, file=sys.stderr, flush=True)


@contextmanager
def quiet_logger(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


class Reporter(keras.callbacks.Callback):
    """Moves the bar on a terminal, and writes a line now and then to a log."""

    def __init__(self, title: str, bar: progress.Progress) -> None:
        super().__init__()
        self.description = self._title = self._stage = title
        self._bar = bar
        self._task = bar.add_task(title, total=None)
        self._last_line = time.monotonic()

    def enter(self, part: str) -> None:
        """Say which part of the stage begins."""
        self.description = self._title = f"{self._stage}, {part}"
        self.show(0, None)

    def show(self, done: int, total: int | None) -> None:
        # A finished task would stop its clock, and another epoch may follow.
        self._bar.update(self._task, description=self.description, completed=done - 1, total=total)
        if self._bar.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LOG_LINES:
            count = f" ({done:,} of {total:,})" if total else f" ({done:,})"
            self._bar.console.print(self.description + (count if done else ""), soft_wrap=True)
            self._last_line = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.description = (
            f"{self._title}: epoch {epoch + 1}, validation loss {logs['val_loss']:.4f}"
        )

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        total = self.params["steps"]
        self.show(min(batch + 1, total or batch + 1), total)

    on_predict_batch_end = on_train_batch_end


@contextmanager
def stage(title: str, verbose: bool) -> Iterator[Reporter]:
    """Show a stage while it runs, and yield a callback that reports progress in it."""
    console = Console(
        stderr=True, quiet=not verbose, markup=False, highlight=False, force_jupyter=False
    )
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    start = time.monotonic()
    is_live = verbose and sys.stderr.isatty()
    bar = progress.Progress(*columns, console=console, transient=True, disable=not is_live)
    # TensorFlow takes several new models for needless retracing, and says so.
    with bar if is_live else nullcontext(), quiet_logger("tensorflow"):
        reporter = Reporter(title, bar)
        yield reporter
    tell(f"{reporter.description} ({time.monotonic() - start:.0f} s)", verbose)
