"""What a run writes. A part that fails does not take the others with it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import keras

from fmeasure_keras._utils.files import scratch_in, whole_text
from fmeasure_keras._utils.messages import summary_of
from fmeasure_keras._version import __version__
from fmeasure_keras.contest._standings import Standings
from fmeasure_keras.data.outputs._writers import WRITERS, Layout, predictions_of
from fmeasure_keras.export import export_saved_model
from fmeasure_keras.inputs._recognition import kind_taken_by
from fmeasure_keras.models._onnx import write_onnx
from fmeasure_keras.report._mistakes import Predictions
from fmeasure_keras.report._page import Page, Picture, Shipped
from fmeasure_keras.report._report import for_notebook, text_of
from fmeasure_keras.runs import _folder
from fmeasure_keras.runs._figures import Material, draw_figures

_REPORT_FORMAT = 1


class DisplayedReport(dict[str, Any]):
    """A report, which a notebook shows as its page."""

    folder = Path()  # Where it was written
    page = ""
    text = ""  # What the command prints

    def _repr_html_(self) -> str | None:
        return for_notebook(self.page, self.text) if self.page else None


def write_results(
    folder: _folder.RunFolder,
    predictor: keras.Model,
    report: dict[str, Any],
    page: Page,
    held_out_inputs: Any,
    material: Material | None = None,
    flags: Mapping[str, str] | None = None,
) -> DisplayedReport:
    """Write the model and its report, and return the report as it was written.

    An ONNX file is checked on `held_out_inputs`. A comparison has `material` for figures, and its
    predictions are written too. `flags` is for the page's code, as `Shipped` describes it.

    Raises:
        OSError: If a part cannot be written, or `folder` was taken meanwhile. The message says
            where the rest is.
    """
    pictures: list[Picture] = []
    kind = kind_taken_by(predictor)
    writers: dict[str, Callable[[Path], None]] = {_folder.MODEL: predictor.save}
    if has_saved_model := keras.backend.backend() != "torch":
        writers[_folder.SAVED_MODEL] = lambda path: export_saved_model(predictor, path)
    if folder.has_onnx:
        batches = kind.sample(predictor, held_out_inputs)
        writers[_folder.ONNX] = partial(write_onnx, predictor, batches)
    standings = page.standings
    if material is not None:
        draw = partial(draw_figures, report, standings, material)
        writers[_folder.FIGURES] = lambda path: pictures.extend(draw(path))
        writers[_folder.PREDICTIONS] = partial(_write_predictions, material.predictions, standings)
    has_backbone = bool(report["settings"].get("backbone"))
    models = getattr(predictor.decoder, "models_used", ())
    shipped = Shipped(
        kind.name, kind.usage, has_backbone, folder.has_onnx, has_saved_model, flags, models
    )
    page = replace(page, pictures=pictures, shipped=shipped)
    writers |= dict.fromkeys((_folder.PAGE, _folder.MISTAKES), partial(_write_page, page))
    report["settings"]["out"] = folder.path.name if folder.is_numbered else None
    with scratch_in(folder.path) as scratch:
        failures = _write_each(writers, scratch)
        files = _folder.digests_of(scratch)
        versions = {"fmeasure_keras": __version__, "keras": keras.__version__}
        report = {"format": _REPORT_FORMAT, **report, "versions": versions, "files": files}
        text = json.dumps(report, indent=2, ensure_ascii=False, allow_nan=False)
        (scratch / _folder.REPORT).write_text(f"{text}\n", "utf-8", errors="backslashreplace")

        if failures:
            # Part of a run never replaces a whole one.
            folder = folder._replace(replaceable_report=None)
        try:
            _folder.move_run(scratch, folder, list(files))
        except OSError as error:
            with _folder.new_run_folder(folder.path) as spare:
                _folder.move_run(scratch, spare, list(files))
            cause = " ".join(failures) or f"The results cannot go where they should: {error}"
            raise OSError(f"{cause} This run is kept in {spare.path}.") from error
    if failures:
        raise OSError(f"{' '.join(failures)} The rest of this run is kept in {folder.path}.")
    displayed = DisplayedReport(json.loads(text))
    displayed.folder = folder.path
    displayed.text = text_of(page.report, standings)
    displayed.page = (folder.path / _folder.PAGE).read_text("utf-8")
    return displayed


def _write_page(page: Page, path: Path) -> None:
    path.write_text(page.html(path.stem), "utf-8", errors="backslashreplace")


def _write_predictions(predictions: Predictions, standings: Standings, path: Path) -> None:
    layout = Layout(predictions.label_names, standings.objective.is_multiclass)
    with whole_text(path, overwrite=False) as file:
        outputs = (predictions.labels, predictions.marginals, predictions.expected_f)
        WRITERS["csv"](file, predictions_of(layout, list(predictions.ids), *outputs), layout)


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
