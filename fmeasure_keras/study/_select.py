"""`select_decoder` on files, with a rule that `predict` applies to new scores."""

from dataclasses import asdict, replace
from typing import Any

import keras
import numpy as np

from fmeasure_keras._utils.arguments import check_choice
from fmeasure_keras._utils.extras import require_tensorflow_graphs
from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.messages import option, quoted, recording_warnings, stage
from fmeasure_keras.data._labels import UNKNOWN
from fmeasure_keras.data._scores import ScoredLabels, read_scored_labels
from fmeasure_keras.data._text import reading_as
from fmeasure_keras.models._predictor import with_decoder
from fmeasure_keras.ops._tasks import OF_ROWS
from fmeasure_keras.ops._values import SLACK
from fmeasure_keras.report._page import Predictions
from fmeasure_keras.report._results import write_results
from fmeasure_keras.report._run_folder import run_folder
from fmeasure_keras.rules._floors import Floor
from fmeasure_keras.rules._report import Report
from fmeasure_keras.rules._request import Request
from fmeasure_keras.rules._selection import select_rule


def select_from_files(
    labels: StrPath,
    scores: StrPath,
    *,
    read_options: dict[str, Any],
    task: str = "auto",
    beta: float = 1.0,
    average: str = "auto",
    zero_division: float = 1.0,
    min_precision: float | None = None,
    min_recall: float | None = None,
    confidence: float = 0.9,
    from_logits: bool = False,
    unknown_labels: str | None = None,
    folds: int = 5,
    seed: int = 0,
    out: StrPath | None = None,
    overwrite: bool = False,
    verbose: bool = True,
) -> tuple[Report, str]:
    """Write the best rule as a run's folder, and return its report and that folder."""
    require_tensorflow_graphs("`fmeasure-keras select`, which exports a SavedModel,")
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
    )
    with run_folder(out, overwrite) as folder, recording_warnings() as warnings:
        # A dropped row still has its scores, so it stays until the two files are matched.
        unknown = "keep" if unknown_labels == "drop" else unknown_labels
        options = {**read_options, "has_one_class": task == "classes"}
        with reading_as(options.pop("encoding", None)):
            data = read_scored_labels(
                labels, scores, **options, unknown_labels=unknown, verbose=verbose
            )
        _check_scores(data, from_logits, scores)
        y_true, weights = data.labels.y, data.weights
        if unknown_labels == "drop":
            weights = (y_true != UNKNOWN).all(axis=1) * (1 if weights is None else weights)
        names = data.labels.names
        if len(names) == 1 and request.task_for(y_true, data.scores) == "classes":
            names = data.score_names
        contest, held_out = request.read(y_true, data.scores, weights, data.groups, names)
        contest.warn_of(held_out)
        decoder, report, standings, counts = select_rule(contest, held_out, verbose)
        ids = [data.labels.ids[place] for place in held_out.places]
        decisions = counts.predicted_size.toarray()
        predictions = Predictions(ids, names, held_out, decisions, held_out.marginals)

        inputs = keras.Input(data.scores.shape[1:], name="scores")
        model = keras.Model(inputs, keras.layers.Identity(dtype="float32")(inputs))
        predictor = with_decoder(model, decoder, label_names=names, feature_names=data.score_names)
        report = replace(report, notes=tuple(dict.fromkeys([*report.notes, *warnings])))
        settings = {
            "labels": str(labels),
            "scores": str(scores),
            "from_logits": from_logits,
            "unknown_labels": unknown_labels,
            "folds": folds,
            "seed": seed,
            **read_options,
            "out": str(folder.path),
        }
        with stage("Saving the rule", verbose):
            fields = {"command": "select", **asdict(report), "settings": settings}
            write_results(folder, predictor, fields, standings, predictions)
    return report, str(folder.path)


def _check_scores(data: ScoredLabels, from_logits: bool, path: StrPath) -> None:
    is_wrong = np.isnan(data.scores)
    problem = "Every label needs a score in every row."
    if not from_logits and not is_wrong.any():
        is_wrong = (data.scores < -SLACK) | (data.scores > 1 + SLACK)
        problem = f"A probability is in [0, 1]. For logits, pass {option('from_logits')}."
    if is_wrong.any():
        row, column = np.argwhere(is_wrong)[0]
        raise ValueError(
            f"{path} has {data.scores[row, column]:g} for row {quoted(data.labels.ids[row])}, in "
            f"column {quoted(data.score_names[column])}. {problem}"
        )
