"""The commands that judge a model by its outputs in a file: `select` and `score`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fmeasure_keras._utils.arguments import check_choice
from fmeasure_keras._utils.extras import require_tensorflow
from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.messages import recording_warnings, stage
from fmeasure_keras.data._labels import UNKNOWN, Labels
from fmeasure_keras.data._text import reading_as
from fmeasure_keras.data.outputs._scores import read_scored_labels
from fmeasure_keras.data.outputs._tags import has_predicted_classes, read_predicted_labels
from fmeasure_keras.inputs._features import score_model
from fmeasure_keras.models._onnx import require_onnx
from fmeasure_keras.models._predictor import with_decoder
from fmeasure_keras.ops._objective import ZeroDivision
from fmeasure_keras.ops._tasks import OF_ROWS
from fmeasure_keras.report._results import write_results
from fmeasure_keras.report._run_folder import run_folder
from fmeasure_keras.rules._floors import Floor
from fmeasure_keras.rules._report import Report
from fmeasure_keras.rules._request import Request
from fmeasure_keras.rules._scorecard import scorecard
from fmeasure_keras.rules._selection import select_rule


def select_from_files(
    labels: StrPath,
    scores: StrPath | None = None,
    *,
    score_columns: Sequence[str] = (),
    read_options: dict[str, Any],
    task: str = "auto",
    beta: float = 1.0,
    average: str = "auto",
    zero_division: ZeroDivision = "auto",
    min_precision: float | None = None,
    min_recall: float | None = None,
    confidence: float = 0.9,
    from_logits: bool = False,
    unknown_labels: str | None = None,
    trust_scores: bool = False,
    folds: int = 5,
    seed: int = 0,
    out: StrPath | None = None,
    onnx: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
) -> tuple[Report, str]:
    """Write the best rule as a run's folder, and return its report and that folder."""
    if keras.backend.backend() != "torch":
        require_tensorflow("`fmeasure-keras select`, which exports a SavedModel,")
    if onnx:
        require_onnx()
    scores = labels if scores is None else scores
    request = Request(
        task=check_choice("task", task, ("auto", *OF_ROWS)),
        beta=beta,
        average=average,
        zero_division=zero_division,
        floor=Floor.checked(min_precision, min_recall, confidence),
        from_logits=from_logits,
        ignore_label=UNKNOWN,
        folds=folds,
        seed=seed,
        checks_scores=not trust_scores,
    )
    with run_folder(out, overwrite, onnx) as folder, recording_warnings() as warnings:
        with _reading(read_options, task, unknown_labels) as options:
            data = read_scored_labels(
                labels,
                scores,
                score_columns=score_columns,
                from_logits=from_logits,
                verbose=verbose,
                **options,
            )
        y_true, names = data.labels.y, data.labels.names
        request = replace(request, task=request.task_for(y_true, data.scores))
        if request.task == "classes" and len(data.headings) > len(names):
            names = data.headings
        weights = _weights_of(data.labels, unknown_labels)
        groups = data.labels._others.groups
        contest, held_out = request.read(y_true, data.scores, weights, groups, names)
        decoder, page = select_rule(contest, held_out, verbose, data.labels.ids)

        model = score_model(len(data.inputs), data.places)
        predictor = with_decoder(model, decoder, label_names=names, feature_names=data.inputs)
        report = replace(page.report, notes=tuple(dict.fromkeys([*page.report.notes, *warnings])))
        facts = {"Labels": str(labels), "Model": f"The one whose scores are in {scores}"}
        page = replace(page, report=report, subject=Path(scores).name, facts=facts)
        settings = {
            "labels": str(labels),
            "scores": str(scores),
            "score_columns": list(score_columns),
            "from_logits": from_logits,
            "unknown_labels": unknown_labels,
            "folds": folds,
            "seed": seed,
            **read_options,
            "out": str(folder.path),
        }
        with stage("Saving the rule", verbose):
            fields = {"command": "select", **asdict(report), "settings": settings}
            inputs = np.zeros((len(data.scores), len(data.inputs)), "float32")
            inputs[:, data.places] = data.scores
            write_results(folder, predictor, fields, page, inputs)
    return report, str(folder.path)


def score_files(
    labels: StrPath,
    predictions: StrPath | None = None,
    *,
    predicted_columns: Sequence[str] = (),
    read_options: dict[str, Any],
    task: str = "auto",
    beta: float = 1.0,
    average: str = "auto",
    zero_division: ZeroDivision = "auto",
    unknown_labels: str | None = None,
    seed: int = 0,
    verbose: bool = True,
) -> str:
    """Return the text that gives the F of a file of predictions."""
    predictions = labels if predictions is None else predictions
    may_have_classes = task == "auto" and "positive_label" not in read_options
    if may_have_classes and has_predicted_classes(Path(predictions), read_options.get("encoding")):
        task = "classes"
    request = Request(
        task=task,
        beta=beta,
        average=average,
        zero_division=zero_division,
        ignore_label=UNKNOWN,
        seed=seed,
    )
    with _reading(read_options, task, unknown_labels) as options:
        true, predicted = read_predicted_labels(
            labels, predictions, predicted_columns=predicted_columns, verbose=verbose, **options
        )
    weights = _weights_of(true, unknown_labels)
    contest = request.contest(request.task_for(true.y, predicted), len(true.names))
    groups = true._others.groups
    decided = contest.task.read(true.y, predicted, False, UNKNOWN, weights, groups, true.names)
    return scorecard(contest, decided, decided.label_names or true.names)


@contextmanager
def _reading(
    read_options: dict[str, Any], task: str, unknown_labels: str | None
) -> Iterator[dict[str, Any]]:
    """Yield the options for a file of labels, with their encoding in force."""
    # A dropped row still has its outputs, so it stays until the two files are matched.
    unknown = "keep" if unknown_labels == "drop" else unknown_labels
    options = {**read_options, "has_one_class": task == "classes", "unknown_labels": unknown}
    with reading_as(options.pop("encoding", None)):
        yield options


def _weights_of(labels: Labels, unknown_labels: str | None) -> np.ndarray | None:
    weights = labels._others.weights
    if unknown_labels != "drop":
        return weights
    return (labels.y != UNKNOWN).all(axis=1) * (1 if weights is None else weights)
