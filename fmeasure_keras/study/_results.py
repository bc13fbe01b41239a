"""The folder that a comparison writes."""

import itertools
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from fmeasure_keras import plots
from fmeasure_keras._files import StrPath, staged
from fmeasure_keras.export import export_saved_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The report moves in last, so a folder that has one is complete.
_NAMES = ("model.keras", "saved_model", "figures", "report.json")
_MODEL, _SAVED_MODEL, _FIGURES, _REPORT = _NAMES


def choose_folder(out: StrPath | None, overwrite: bool) -> Path:
    """Return where results will go, having checked that they can, before any time is spent."""
    if out is None:
        names = (f"fmeasure-run-{number}" for number in itertools.count(1))
        out = next(name for name in names if not os.path.lexists(name))
    folder = Path(out)
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise NotADirectoryError(f"Results cannot go in {folder}: {existing} is a file.")
    if not os.access(existing, os.W_OK):
        raise PermissionError(f"Results cannot go in {folder}: {existing} is not writable.")
    if not overwrite and any(os.path.lexists(folder / name) for name in _NAMES):
        raise FileExistsError(
            f"{folder} holds an earlier run. Choose another --out, or pass --overwrite."
        )
    return folder


def figures_of(
    report: dict[str, Any], y_test: np.ndarray, marginals: np.ndarray, stacked: Any
) -> dict[str, "Figure"]:
    from matplotlib import pyplot

    beta = report["beta"]
    figures = {
        "methods": plots.method_scores(report),
        "threshold": plots.threshold_curve(y_test, marginals, beta=beta, average="samples"),
        "reliability": plots.reliability_diagram(y_test, marginals),
        "stacked_thresholds": plots.stacked_thresholds(y_test, marginals, stacked, beta=beta),
    }
    # They are for files, so pyplot must neither show nor keep them.
    for figure in figures.values():
        pyplot.close(figure)
    return figures


def write_results(
    folder: Path, predictor: keras.Model, report: dict[str, Any], figures: dict[str, "Figure"]
) -> None:
    with staged(folder, _NAMES) as scratch:
        predictor.save(scratch / _MODEL)
        export_saved_model(predictor, scratch / _SAVED_MODEL)
        (scratch / _FIGURES).mkdir()
        for name, figure in figures.items():
            figure.savefig(scratch / _FIGURES / f"{name}.png", dpi=120)
        text = json.dumps(report, indent=2, ensure_ascii=False, allow_nan=False)
        (scratch / _REPORT).write_text(f"{text}\n", "utf-8", errors="backslashreplace")
