"""What the user is told: warnings, the wording of errors, and progress on standard error."""

import inspect
import logging
import re
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import keras
from rich import progress
from rich.console import Console

_NOT_THE_USERS = ("fmeasure_keras.", "contextlib")
_LONGEST_QUOTE = 160
_QUOTED_START = 60
_QUOTED_END = 90
_LONGEST_SUMMARY = 300


_SECONDS_BETWEEN_LOG_LINES = 20


class DataWarning(UserWarning):
    """The user's data may not have been read as they meant."""


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package the doubt arose."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith(_NOT_THE_USERS):
        frame = frame.f_back
        level += 1
    warnings.warn(message, DataWarning, stacklevel=level)


def listing(values: Sequence[str], limit: int = 5) -> str:
    """Quote the first few values, with any control characters escaped."""
    shown = ", ".join(quoted(value) for value in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(value: str) -> str:
    text = str(value)
    if len(text) > _LONGEST_QUOTE:
        text = f"{text[:_QUOTED_START]}…{text[-_QUOTED_END:]}"
    return repr(text)


def printable(text: str) -> str:
    """Escape the characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text)


def spreadsheet_text(cell: str) -> str:
    """Escape what a terminal would obey, and mark what a spreadsheet would run as a formula.

    Many spreadsheets split lines at semicolons, so a cell may start after any of those too.
    """
    cell = printable(cell)
    # An id such as -0DLPz has no brackets, spaces or operators, so it cannot run a function.
    if re.fullmatch(r"[+@-][\w./-]*", cell):
        return cell
    return re.sub(r"""(^|;)(?=[\s"]*[=+@-])""", r"\1'", cell)


def option(name: str) -> str:
    """Name an option for both Python and the command line."""
    return f"`{name}` (--{name.replace('_', '-')})"


def summary_of(error: BaseException) -> str:
    """Return the start of another library's message, on one line."""
    return " ".join(str(error).split())[:_LONGEST_SUMMARY]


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


@contextmanager
def about_model(name: str) -> Iterator[None]:
    """Say in an error which model's scores it is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"For the model {quoted(name)}: {error}") from None
