"""What the `fmeasure-keras` command does. `_fmeasure_keras_command` has its arguments."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from _fmeasure_keras_command import READ, fail, parser
from fmeasure_keras._utils.messages import DataWarning
from fmeasure_keras.commands._predict import predict
from fmeasure_keras.commands._score import score_files
from fmeasure_keras.commands._select import select_from_files
from fmeasure_keras.study import compare

__all__ = ["main"]

# The statuses that a shell gives a command which these signals end.
_AFTER_SIGINT = 130
_AFTER_SIGPIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    return run(**vars(parser().parse_args(argv)))


def run(command: str, **options: Any) -> int:
    commands: dict[str, Any] = {
        "select": _select,
        "compare": _compare,
        "predict": predict,
        "score": _score,
    }
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The locale's encoding may lack a label's letters.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings(action="default", category=DataWarning):
            warnings.showwarning = _show_warning
            commands[command](**options)
    except BrokenPipeError:
        # As after `| head`. Python would report the closed pipe again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _AFTER_SIGPIPE
    except (ValueError, OSError, ImportError, MemoryError) as error:
        return fail(error)
    except KeyboardInterrupt:
        print("fmeasure-keras: interrupted", file=sys.stderr)
        return _AFTER_SIGINT
    return 0


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """A line of the package's source would mean nothing to the command's user."""
    print(f"Warning: {message}", file=sys.stderr, flush=True)


def _select(**options: Any) -> None:
    report, folder = select_from_files(**_with_read_options(options))
    print(report)
    print(f"Wrote the rule, report.html and the other results to {folder}")


def _score(**options: Any) -> None:
    print(score_files(**_with_read_options(options)))


def _compare(**options: Any) -> None:
    report = compare(**_with_read_options(options))
    print(report.text)
    print(f"Wrote the model, report.html and the other results to {report.folder}")


def _with_read_options(options: dict[str, Any]) -> dict[str, Any]:
    keys = [key for key in options if key.startswith(READ)]
    read_options = {key.removeprefix(READ): options.pop(key) for key in keys}
    return {**options, "read_options": read_options}
