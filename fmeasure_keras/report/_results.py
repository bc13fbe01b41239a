"""What a run writes. A part that fails does not take the others with it."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras

from fmeasure_keras._utils.files import scratch_in, whole_text
from fmeasure_keras._utils.messages import summary_of
from fmeasure_keras._version import __version__
from fmeasure_keras.export import export_saved_model
from fmeasure_keras.inputs._recognition import kind_taken_by
from fmeasure_keras.prediction import WRITERS
from fmeasure_keras.report import _run_folder
from fmeasure_keras.report._figures import Material, draw_figures
from fmeasure_keras.report._page import DisplayedReport, Picture, Predictions, write_page
from fmeasure_keras.rules._standings import Standings

_REPORT_FORMAT = 1


def write_results(
    folder: _run_folder.RunFolder,
    predictor: keras.Model,
    report: dict[str, Any],
    standings: Standings,
    predictions: Predictions,
    material: Material | None = None,
) -> DisplayedReport:
    """Write the model and its report, and return the report as it was written.

    A comparison has `material` for figures, and its predictions are written too.

    Raises:
        OSError: If a part cannot be written, or `folder` was taken meanwhile. The message says
            where the rest is.
    """
    pictures: list[Picture] = []
    writers = {
        _run_folder.MODEL: predictor.save,
        _run_folder.SAVED_MODEL: lambda path: export_saved_model(predictor, path),
    }
    if material is not None:
        draw = partial(draw_figures, report, standings, predictions, material)
        writers[_run_folder.FIGURES] = lambda path: pictures.extend(draw(path))
        writers[_run_folder.PREDICTIONS] = partial(_write_predictions, predictions, standings)
    usage = kind_taken_by(predictor).usage
    writers[_run_folder.PAGE] = partial(write_page, report, standings, predictions, usage, pictures)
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
    displayed = DisplayedReport(report)
    displayed.standings = standings
    displayed.page = (folder.path / _run_folder.PAGE).read_text("utf-8")
    return displayed


def _write_predictions(predictions: Predictions, standings: Standings, path: Path) -> None:
    with whole_text(path, overwrite=False) as file:
        writer = WRITERS["csv"](
            file, predictions.label_names, False, standings.objective.has_one_class
        )
        writer.write(predictions.ids, predictions.labels, predictions.expected_f)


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
