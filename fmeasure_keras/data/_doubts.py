"""Where a file has two readings, we go on with the likelier, and one error names each doubt."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fmeasure_keras._utils.messages import printable

_MOST_SHOWN = 8

_doubts: ContextVar[dict[str, str] | None] = ContextVar("doubts", default=None)


def doubt(message: str, topic: str | None = None) -> None:
    """Add a message to `one_error`, once for each topic. Outside that, raise it at once."""
    if (doubts := _doubts.get()) is None:
        raise ValueError(message)
    doubts.setdefault(topic or message, message)


@contextmanager
def one_error() -> Iterator[None]:
    """Raise every doubt of the block at its end, a line for each."""
    doubts: dict[str, str] = {}
    token = _doubts.set(doubts)
    try:
        yield
    except Exception as error:
        if not doubts:
            raise
        # Anything else only follows from reading on.
        if isinstance(error, ValueError):
            doubt(str(error))
    finally:
        _doubts.reset(token)
    if doubts:
        raise ValueError("\n".join(list(doubts.values())[:_MOST_SHOWN]))


def typed(name: str, value: str | list[str]) -> str:
    """Spell an option and its value for both the command line and Python."""
    word = shlex.quote(printable(value if isinstance(value, str) else ",".join(value)))
    return f"--{name.replace('_', '-')}{'=' if word[0] == '-' else ' '}{word} ({name}={value!r})"
