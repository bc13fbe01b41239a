"""Writing files so that a failure leaves nothing half-written, and replaces nothing unasked.

That holds for SIGTERM and SIGHUP too, unless the program handles them itself. Our handler cleans up
and ends the process. An exception from it would be lost in any of TensorFlow's many finalisers.
"""

import os
import secrets
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO, TypeAlias

StrPath: TypeAlias = str | os.PathLike[str]

_TEXT: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]

_cleanups: list[Callable[[], None]] = []


@contextmanager
def writable_folder(folder: Path) -> Iterator[None]:
    """Make `folder` and prove that it takes files. Folders that were made go again if empty."""
    real = Path(os.path.realpath(folder))
    ancestry = [real, *real.parents]
    missing = [path for path in ancestry if not os.path.lexists(path)]
    nearest = ancestry[len(missing)]
    if not nearest.is_dir():
        raise NotADirectoryError(f"Nothing can be written in {folder}: {nearest} is a file.")
    with ExitStack() as cleanups:
        for path in reversed(missing):
            cleanups.enter_context(finally_run(partial(remove_if_empty, path)))
        try:
            real.mkdir(parents=True, exist_ok=True)
            _make_scratch(real).rmdir()
        except OSError as error:
            raise type(error)(f"Nothing can be written in {folder}: {error.strerror}.") from error
        yield


def _make_scratch(folder: Path) -> Path:
    """On Windows, `tempfile` would try a folder that denies it 2³¹ times (cpython#66305)."""
    scratch = folder / f".staging-{secrets.token_hex(8)}"
    scratch.mkdir()
    return scratch


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder from which files move into `folder` at no cost."""
    with writable_folder(folder):
        scratch = _make_scratch(folder)
        with finally_run(partial(shutil.rmtree, scratch, ignore_errors=True)):
            yield scratch


def move_into(folder: Path, source: Path, names: Iterable[str], replaced: Iterable[str]) -> None:
    """Move these paths from `source` into `folder`, and delete the `replaced` ones: all, or none.

    Raises:
        FileExistsError: If anything else has one of the names.
    """
    with scratch_in(folder) as retired, uninterrupted(), ExitStack() as undo:
        for name in replaced:
            _move(folder / name, retired / name, undo)
        for name in names:
            _move(source / name, folder / name, undo)
        undo.pop_all()


@contextmanager
def whole_text(target: Path | None, overwrite: bool) -> Iterator[TextIO]:
    """Yield a file whose text reaches `target`, or standard output, only if all goes well."""
    if target is None or _is_standard_output(target):
        with _spooled(sys.stdout) as spool:
            yield spool
    elif target.exists() and not target.is_file():
        # A pipe or a device.
        with target.open("w", **_TEXT) as stream, _spooled(stream) as spool:
            yield spool
    else:
        with _replacing(target, overwrite) as file:
            yield file


def _is_standard_output(path: Path) -> bool:
    """Recognise /dev/stdout, behind which may be a file that the shell appends to."""
    try:
        return os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    # A stand-in for `sys.stdout` may have no file behind it.
    except (OSError, AttributeError):
        return False


@contextmanager
def _spooled(stream: TextIO) -> Iterator[TextIO]:
    with tempfile.TemporaryFile("w+", **_TEXT) as spool:
        yield spool
        spool.seek(0)
        shutil.copyfileobj(spool, stream)


@contextmanager
def _replacing(target: Path, overwrite: bool) -> Iterator[TextIO]:
    if target.exists() and not overwrite:
        raise FileExistsError(f"{target} exists. Choose another --out, or pass --overwrite.")
    # A link stays, and the file behind it is written.
    real = Path(os.path.realpath(target))
    with scratch_in(real.parent) as scratch:
        draft = scratch / real.name
        with draft.open("w", **_TEXT) as file:
            yield file
        if overwrite and real.exists():
            shutil.copymode(real, draft)
            draft.replace(real)
        else:
            move_into(real.parent, scratch, [real.name], replaced=[])


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    if not target.parent.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        undo.callback(remove_if_empty, target.parent)
    if source.is_dir():
        source.rename(target)
    else:
        # Of two processes, only one can create it. A rename alone would replace the other's file.
        target.touch(exist_ok=False)
        undo.callback(target.unlink, missing_ok=True)
        shutil.move(source, target)
    undo.callback(shutil.move, target, source)


@contextmanager
def finally_run(cleanup: Callable[[], None]) -> Iterator[None]:
    """Run `cleanup` on the way out, or before a signal ends the process."""
    unhandled = [number for number in _SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    with _handled_by(_clean_up_and_end, unhandled):
        _cleanups.append(cleanup)
        try:
            yield
        finally:
            cleanup()
            _cleanups.remove(cleanup)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold the signals, Ctrl-C too, back until the end of a step that must not be half done."""
    received: list[int] = []
    # None stands for a handler from outside Python, which could not be put back.
    numbers = [x for x in (*_SIGNALS, signal.SIGINT) if signal.getsignal(x) is not None]
    try:
        with _handled_by(lambda number, frame: received.append(number), numbers):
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
def _handled_by(
    handler: Callable[[int, Any], None], numbers: Iterable[signal.Signals]
) -> Iterator[None]:
    # Only the main thread may set a handler.
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def without_folders(value: Any) -> Any:
    """Return a path as a report may name it, and all else as it is. Folders may name people."""
    if not isinstance(value, str | os.PathLike):
        return value
    path = Path(value).expanduser()
    if path.is_dir():
        return "<folder>"
    # A preset's name is no path.
    return path.name if path.exists() else os.fspath(value)
