"""Progress of long stages, on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
from rich import progress
from rich.console import Console

_SECONDS_BETWEEN_LOG_LINES = 20


@contextmanager
def stage(title: str, verbose: bool) -> Iterator[keras.callbacks.Callback]:
    """Show a stage while it runs, and yield a callback that reports Keras' progress in it."""
    console = Console(stderr=True, quiet=not verbose, markup=False, highlight=False)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    start = time.monotonic()
    bar = progress.Progress(
        *columns, console=console, transient=True, disable=not (verbose and console.is_terminal)
    )
    with bar:
        reporter = _Reporter(title, bar)
        yield reporter
    console.print(f"{reporter.description} ({time.monotonic() - start:.0f} s)")


class _Reporter(keras.callbacks.Callback):
    """Moves the bar on a terminal, and writes a line now and then to a log."""

    def __init__(self, title: str, bar: progress.Progress) -> None:
        super().__init__()
        self.description = self._title = title
        self._bar, self._task = bar, bar.add_task(title, total=None)
        self._last_line = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.description = (
            f"{self._title}: epoch {epoch + 1}, validation loss {logs['val_loss']:.4f}"
        )

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._show(batch)

    def on_predict_batch_end(self, batch: int, logs: Any = None) -> None:
        self._show(batch)

    def _show(self, batch: int) -> None:
        total = self.params["steps"]
        done = min(batch + 1, total)
        # A finished task would stop its clock, and another epoch may follow.
        self._bar.update(self._task, description=self.description, completed=done - 1, total=total)
        if self._bar.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LOG_LINES:
            self._bar.console.print(f"{self.description} (batch {done} of {total})")
            self._last_line = time.monotonic()
