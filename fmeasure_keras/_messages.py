"""Warnings, and quoting users' values, options and other libraries' errors in messages."""

import inspect
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_LONGEST_QUOTE = 160
_QUOTED_START = 60
_QUOTED_END = 90
_LONGEST_SUMMARY = 300

_given_warnings: ContextVar[list[str] | None] = ContextVar("given_warnings", default=None)


class DataWarning(UserWarning):
    """The user's data may not have been read as they meant."""


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package the doubt arose."""
    given = _given_warnings.get()
    if given is not None and message not in given:
        given.append(message)
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, DataWarning, stacklevel=level)


@contextmanager
def recording_warnings() -> Iterator[list[str]]:
    """Yield a list that gets each distinct warning, whether or not the user's filters show it."""
    given: list[str] = []
    token = _given_warnings.set(given)
    try:
        yield given
    finally:
        _given_warnings.reset(token)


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


def option(name: str) -> str:
    """Name an option for both Python and the command line."""
    return f"`{name}` (--{name.replace('_', '-')})"


def summary_of(error: BaseException) -> str:
    """Return the start of another library's message, on one line."""
    return " ".join(str(error).split())[:_LONGEST_SUMMARY]
