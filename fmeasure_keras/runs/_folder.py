"""The folder of a run: claiming one, and filling it without harm to what else is there."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fmeasure_keras._utils.files import (
    StrPath,
    finally_run,
    move_into,
    remove_if_empty,
    writable_folder,
)
from fmeasure_keras._utils.messages import listing

MODEL = "model.keras"
SAVED_MODEL = "saved_model"
ONNX = "model.onnx"
FIGURES = "figures"
REPORT = "report.json"
PAGE = "report.html"
MISTAKES = "mistakes.html"
PREDICTIONS = "test_predictions.csv"

# What a run may be about to write.
_USUAL_FILES = (
    MODEL,
    f"{SAVED_MODEL}/saved_model.pb",
    f"{SAVED_MODEL}/fingerprint.pb",
    f"{SAVED_MODEL}/variables/variables.index",
    f"{SAVED_MODEL}/variables/variables.data-00000-of-00001",
    f"{FIGURES}/methods.png",
    f"{FIGURES}/threshold.png",
    f"{FIGURES}/reliability.png",
    f"{FIGURES}/stacked_thresholds.png",
    f"{FIGURES}/batch_history.png",
    REPORT,
    PAGE,
    MISTAKES,
    PREDICTIONS,
)


class RunFolder(NamedTuple):
    """Where results go, and the report of the one earlier run that they may replace, if any."""

    path: Path
    replaceable_report: bytes | None = None
    has_onnx: bool = False  # Whether the results include that file
    is_numbered: bool = False  # Whether we named it, so that its name says nothing of the user


@contextmanager
def run_folder(out: StrPath | None, overwrite: bool, has_onnx: bool = False) -> Iterator[RunFolder]:
    """Yield where results will go, having proved that they can, before any time is spent."""
    if out is None:
        with new_run_folder(Path()) as folder:
            yield folder._replace(has_onnx=has_onnx, is_numbered=True)
        return
    path = Path(out).expanduser()
    with writable_folder(path):
        has_run = bool(_files_of_earlier_run(path))
        if has_run and not overwrite:
            raise FileExistsError(
                f"{path} holds an earlier run. Choose another --out, or pass --overwrite."
            )
        folder = RunFolder(path, (path / REPORT).read_bytes() if has_run else None, has_onnx)
        _files_to_replace(folder)
        for parent in {(path / name).parent for name in _USUAL_FILES}:
            with writable_folder(parent):
                pass
        yield folder


@contextmanager
def new_run_folder(parent: Path) -> Iterator[RunFolder]:
    """Yield the first free `fmeasure-run-N`. Making it is what keeps another run from taking it."""
    with writable_folder(parent):
        for number in itertools.count(1):
            folder = parent / f"fmeasure-run-{number}"
            with suppress(FileExistsError):
                folder.mkdir()
                break
        with finally_run(partial(remove_if_empty, folder)):
            yield RunFolder(folder)


def digests_of(folder: Path) -> dict[str, str]:
    """Return the SHA-256 of each file, by which a later run knows that it may replace that file."""
    return {name: _digest(folder / name) for name in _files_in(folder, folder)}


def move_run(source: Path, folder: RunFolder, names: list[str]) -> None:
    """Move these files in, and then the report, so that a folder with a report has them all."""
    move_into(folder.path, source, [*names, REPORT], _files_to_replace(folder))


def _files_to_replace(folder: RunFolder) -> list[str]:
    """Return the replaceable run's files, or raise if any others stand in the way."""
    ours = _files_of_earlier_run(folder.path)
    if ours and (folder.path / REPORT).read_bytes() != folder.replaceable_report:
        raise FileExistsError(f"Another run has finished in {folder.path} meanwhile.")
    names = [*_USUAL_FILES, ONNX] if folder.has_onnx else _USUAL_FILES
    in_the_way = [name for name in names if os.path.lexists(folder.path / name)]
    if others := [name for name in in_the_way if name not in ours]:
        raise FileExistsError(
            f"{folder.path} holds {listing(others)}, which no run wrote, or which has changed "
            "since. Such a file is never replaced. Move it, or choose another --out."
        )
    return ours


def _files_of_earlier_run(folder: Path) -> list[str]:
    try:
        report = json.loads((folder / REPORT).read_bytes())
        is_ours = "fmeasure_keras" in report["versions"]
    except (OSError, ValueError, LookupError, TypeError):
        is_ours = False
    if not is_ours:
        return []
    digests = report.get("files") or {}

    def is_unchanged(name: str) -> bool:
        path = folder / name
        if path.is_symlink() or not path.is_file():
            return False
        return name == REPORT or digests.get(name) == _digest(path)

    # Names come from the folder, since a report that was edited could list any path.
    saved = _files_in(folder / SAVED_MODEL, folder)
    names = dict.fromkeys([REPORT, *_USUAL_FILES, ONNX, *saved])
    return [name for name in names if is_unchanged(name)]


def _files_in(folder: Path, root: Path) -> list[str]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path.relative_to(root).as_posix() for path in files)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
