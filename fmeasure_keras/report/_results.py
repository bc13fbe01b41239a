"""What a run writes. A part that fails does not take the others with it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras

from fmeasure_keras._files import scratch_in
from fmeasure_keras._messages import summary_of
from fmeasure_keras._version import __version__
from fmeasure_keras.deploy import export_saved_model
from fmeasure_keras.report import _run_folder

_REPORT_FORMAT = 1


def write_results(
    folder: _run_folder.RunFolder,
    predictor: keras.Model,
    report: dict[str, Any],
    draw: Callable[[Path], None] | None = None,
) -> dict[str, Any]:
    """Write the model, any figures and the report, and return the report as it was written.

    Raises:
        OSError: If a part cannot be written, or `folder` was taken meanwhile. The message says
            where the rest is.
    """
    writers = {
        _run_folder.MODEL: predictor.save,
        _run_folder.SAVED_MODEL: lambda path: export_saved_model(predictor, path),
    }
    if draw is not None:
        writers[_run_folder.FIGURES] = draw
    with scratch_in(folder.path) as scratch:
        failures = _write_each(writers, scratch)
        files = _run_folder.digests_of(scratch)
        versions = {"fmeasure_keras": __version__, "keras": keras.__version__}
        report = {"format": _REPORT_FORMAT, **report, "versions": versions, "files": files}
        text = json.dumps(report, indent=2, ensure_ascii=False, allow_nan=False)
        (scratch / _run_folder.REPORT).write_text(f"{text}\n", "utf-8", errors="backslashreplace")

        if failures:
            # Part of a run never replaces a whole one.
            folder = folder._replace(replaceable_report=None)
        try:
            _run_folder.move_run(scratch, folder, list(files))
        except OSError as error:
            with _run_folder.new_run_folder(folder.path) as spare:
                _run_folder.move_run(scratch, spare, list(files))
            cause = " ".join(failures) or f"The results cannot go where they should: {error}"
            raise OSError(f"{cause} This run is kept in {spare.path}.") from error
    if failures:
        raise OSError(f"{' '.join(failures)} The rest of this run is kept in {folder.path}.")
    return report


def _write_each(writers: dict[str, Callable[[Path], None]], folder: Path) -> list[str]:
    """Write each part whole or not at all, and return a sentence for each that failed."""
    failures = []
    for name, write in writers.items():
        try:
            with scratch_in(folder) as draft:
                write(draft / name)
                (draft / name).rename(folder / name)
        # A user's backbone, or a converter, can raise anything.
        except Exception as error:
            cause = f"{type(error).__name__}: {summary_of(error)}"
            failures.append(f"{name} could not be written ({cause}).")
    return failures
