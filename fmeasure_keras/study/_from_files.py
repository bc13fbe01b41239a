"""The commands that judge a model by its outputs in a file: `select` and `score`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fmeasure_keras._utils.arguments import check_choice
from fmeasure_keras._utils.extras import require_tensorflow
from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.messages import listing, quoted, recording_warnings, stage, tell
from fmeasure_keras.data._doubts import doubt, one_error, typed
from fmeasure_keras.data._readers import options_of
from fmeasure_keras.data.outputs._predictions import read_predicted_labels
from fmeasure_keras.data.outputs._scores import read_scored_labels
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._rows import UNKNOWN, LabelledRows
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
from fmeasure_keras.rules._scorecard import scorecard, scorecard_of_classes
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
        with one_error():
            options = _options(read_options, task, unknown_labels)
            data = read_scored_labels(
                labels, scores, options, score_columns, from_logits, trust_scores
            )
            truth = data.truth
            weights, groups = _weights_of(truth, unknown_labels), truth.groups()
            if task == average == "auto" and not request.floor:
                truth.doubt_two_classes()
        tell(f"{labels}: {truth}\n{scores}: scores in {listing(data.headings, 8)}", verbose)
        y_true, names = truth.dense_y(), truth.names
        request = replace(request, task=request.task_for(y_true, data.scores))
        if request.task == "classes" and len(data.headings) > len(names):
            names = data.headings
        contest, held_out = request.read(y_true, data.scores, weights, groups, names)
        decoder, page = select_rule(contest, held_out, verbose, truth.ids)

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
    skip_unpredicted: bool = False,
    seed: int = 0,
    verbose: bool = True,
) -> str:
    """Return the text that gives the F of a file of predictions."""
    predictions = labels if predictions is None else predictions
    request = Request(
        task=task,
        beta=beta,
        average=average,
        zero_division=zero_division,
        ignore_label=UNKNOWN,
        seed=seed,
    )
    with one_error():
        options = _options(read_options, task, unknown_labels)
        truth, predicted = read_predicted_labels(
            labels, predictions, options, predicted_columns, skip_unpredicted
        )
        weights, groups = _weights_of(truth, unknown_labels), truth.groups()
        are_classes = _are_classes(request, truth, predicted)
    source = predicted.table.name_all(predicted.schema.labels)
    tell(f"{labels}: {truth}\n{predictions}: predictions in {source}", verbose)
    if are_classes:
        contest = request.contest("classes", len(truth.names))
        return scorecard_of_classes(contest, truth.y, predicted.y, weights, groups, truth.names)
    y_true, y_pred = truth.dense_y(), predicted.dense_y() > 0
    contest = request.contest(request.task_for(y_true, y_pred), len(truth.names))
    decided = contest.task.read(y_true, y_pred, False, UNKNOWN, weights, groups, truth.names)
    counts = decided.count(decided.marginals > 0)
    return scorecard(contest, decided, counts, decided.label_names or truth.names)


def _are_classes(request: Request, truth: LabelledRows, predicted: LabelledRows) -> bool:
    """Whether each row has one class, true and predicted. Those are never made a dense matrix."""
    if request.task == "classes":
        predicted.check_one_class()
        return True
    may_be = request.task == "auto" and request.average not in ("samples", "binary")
    if not (may_be and len(truth.names) > 1 and truth.has_one_each and predicted.sizes.max() == 1):
        return False
    if request.average == "auto":
        truth.doubt_two_classes()
    if not predicted.has_one_each and request.average == "auto":
        empty = truth.ids[predicted.sizes.argmin()]
        doubt(
            f"{predicted.table.path} has no class for row {quoted(empty)}. "
            f"To count such rows as misses, give {typed('average', 'macro')}."
        )
    return predicted.has_one_each


def _options(read_options: dict[str, Any], task: str, unknown_labels: str | None) -> Options:
    # A dropped row still has its outputs, so it stays until the two files are matched.
    unknown = "keep" if unknown_labels == "drop" else unknown_labels
    return options_of(**read_options, has_one_class=task == "classes", unknown_labels=unknown)


def _weights_of(truth: LabelledRows, unknown_labels: str | None) -> np.ndarray | None:
    weights = truth.weights()
    if unknown_labels != "drop":
        return weights
    return ~truth.has_unknown * (1 if weights is None else weights)
