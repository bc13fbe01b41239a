"""The `select` command, which finds the best rule for a file of scores and saves it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fmeasure_keras._utils.arguments import check_choice
from fmeasure_keras._utils.extras import require_tensorflow
from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.messages import listing, recording_warnings, stage, tell
from fmeasure_keras.commands._arguments import read_options_for, weights_of
from fmeasure_keras.contest._request import Request
from fmeasure_keras.data._doubts import one_error
from fmeasure_keras.data.outputs._scores import read_scored_labels
from fmeasure_keras.data.tables._rows import UNKNOWN
from fmeasure_keras.inputs._features import score_model
from fmeasure_keras.models._onnx import require_onnx
from fmeasure_keras.models._predictor import with_decoder
from fmeasure_keras.ops._ignored import Ignored
from fmeasure_keras.ops._objective import ZeroDivision
from fmeasure_keras.ops._tasks import ROW_TASKS
from fmeasure_keras.report._report import Report
from fmeasure_keras.rules._floors import Floor, Minimum
from fmeasure_keras.runs._folder import run_folder
from fmeasure_keras.runs._results import write_results
from fmeasure_keras.selection import select_rule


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
    min_precision: Minimum = None,
    min_recall: Minimum = None,
    confidence: float = 0.9,
    max_labels: int | None = None,
    rules: str = "all",
    ignore_classes: Iterable[int | str] = (),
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
        task=check_choice("task", task, ("auto", *ROW_TASKS)),
        beta=beta,
        average=average,
        zero_division=zero_division,
        floor=Floor.checked(min_precision, min_recall, confidence),
        max_labels=max_labels,
        rules=rules,
        ignored=Ignored.checked(ignore_classes),
        from_logits=from_logits,
        ignore_label=UNKNOWN,
        folds=folds,
        seed=seed,
        checks_scores=not trust_scores,
    )
    with run_folder(out, overwrite, onnx) as folder, recording_warnings() as warnings:
        with one_error():
            options = read_options_for(read_options, task, unknown_labels)
            data = read_scored_labels(
                labels, scores, options, score_columns, from_logits, trust_scores
            )
            truth = data.truth
            weights, groups = weights_of(truth, unknown_labels), truth.groups()
            if request.leaves_f_open:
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
