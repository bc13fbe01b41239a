"""The `select` command, which finds the best rule for a file of scores and saves it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fmeasure_keras._utils.extras import require_tensorflow
from fmeasure_keras._utils.files import StrPath, without_folders
from fmeasure_keras._utils.messages import listing, quoted, stage, tell
from fmeasure_keras.commands._arguments import read_options_for, request_for, weights_of
from fmeasure_keras.data._doubts import one_error
from fmeasure_keras.data._readers import shareable
from fmeasure_keras.data.formats._choice import read_table
from fmeasure_keras.data.outputs._scores import ScoredLabels, on_the_same_rows, read_scored_labels
from fmeasure_keras.inputs._features import OF_MODEL, score_model
from fmeasure_keras.layers import Decoder
from fmeasure_keras.layers._blends import BlendedDecoder
from fmeasure_keras.models._onnx import require_onnx
from fmeasure_keras.models._predictor import with_decoder
from fmeasure_keras.report._report import Report
from fmeasure_keras.runs._folder import run_folder
from fmeasure_keras.runs._results import write_results
from fmeasure_keras.selection import select_rule


def select_from_files(
    labels: StrPath,
    scores: Sequence[StrPath] = (),
    *,
    score_columns: Sequence[str] = (),
    read_options: dict[str, Any],
    from_logits: bool = False,
    unknown_labels: str | None = None,
    trust_scores: bool = False,
    out: StrPath | None = None,
    onnx: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
    **flags: Any,
) -> tuple[Report, str]:
    """Write the best rule as a run's folder, and return its report and that folder."""
    if keras.backend.backend() != "torch":
        require_tensorflow("`fmeasure-keras select`, which exports a SavedModel,")
    if onnx:
        require_onnx()
    files = _by_model_name(scores or [labels])
    request = request_for(from_logits=from_logits, checks_scores=not trust_scores, **flags)
    with run_folder(out, overwrite, onnx) as folder:
        with one_error():
            options = read_options_for(read_options, request.task, unknown_labels)
            table = read_table(labels, options)
            reading = (options, score_columns, from_logits, trust_scores)
            models = on_the_same_rows(
                {k: read_scored_labels(table, x, *reading) for k, x in files.items()}
            )
            first, *others = models.values()
            truth = first.truth
            weights, groups = weights_of(truth, unknown_labels), truth.groups()
            if request.leaves_f_open:
                truth.doubt_two_classes()
        tell(f"{labels}: {truth}", verbose)
        for name, data in models.items():
            of_model = f", as the model {quoted(name)}" if others else ""
            tell(f"{files[name]}: scores in {listing(data.headings, 8)}{of_model}", verbose)

        y_true, names = truth.dense_y(), truth.names
        if any(request.task_for(y_true, data.scores) == "classes" for data in models.values()):
            request = replace(request, task="classes")
            names = first.headings if len(first.headings) > len(names) else names
        else:
            request = replace(request, task="labels")
        y_prob = {name: data.scores for name, data in models.items()} if others else first.scores
        contest, held_out = request.read(y_true, y_prob, weights, groups, names)
        decoder, page = select_rule(contest, held_out, verbose, truth.ids)
        predictor, inputs = _predictor_for(decoder, models, names)

        note = f"Rows without scores were left out: {first.num_unscored:,}."
        report = replace(
            page.report, notes=(*page.report.notes, *[note] * bool(first.num_unscored))
        )
        sources = [without_folders(file) for file in files.values()]
        facts = {"Labels": without_folders(labels), "Scores": ", ".join(sources)}
        page = replace(page, report=report, subject=facts["Scores"], facts=facts)
        settings = {
            "labels": facts["Labels"],
            "scores": sources if others else sources[0],
            "score_columns": list(score_columns),
            "from_logits": from_logits,
            "unknown_labels": unknown_labels,
            "folds": request.folds,
            "seed": request.seed,
            **shareable(read_options),
        }
        with stage("Saving the rule", verbose):
            fields = {"command": "select", **asdict(report), "settings": settings}
            write_results(folder, predictor, fields, page, inputs)
    return report, str(folder.path)


def _by_model_name(files: Sequence[StrPath]) -> dict[str, StrPath]:
    """Name each model after its file, and number them if two files have one name."""
    names = [Path(file).stem for file in files]
    if len(set(names)) < len(names):
        names = [f"{name}-{number}" for number, name in enumerate(names, start=1)]
    return dict(zip(names, files, strict=True))


def _predictor_for(
    decoder: Decoder, models: Mapping[str, ScoredLabels], label_names: list[str]
) -> tuple[keras.Model, np.ndarray]:
    """Return a predictor that takes the files' columns side by side, and its held-out input."""
    is_of_several = isinstance(decoder, BlendedDecoder)
    used = {name: models[name] for name in getattr(decoder, "models_used", models)}
    feature_names: list[str] = []
    places = {}
    for name, data in used.items():
        places[name] = [len(feature_names) + place for place in data.places]
        feature_names += [f"{name}{OF_MODEL}{x}" if is_of_several else x for x in data.inputs]

    parts = {name: score_model(len(feature_names), x) for name, x in places.items()}
    inputs = np.zeros((len(next(iter(used.values())).scores), len(feature_names)), "float32")
    for name, data in used.items():
        inputs[:, places[name]] = data.scores
    model = parts if is_of_several else next(iter(parts.values()))
    predictor = with_decoder(model, decoder, label_names=label_names, feature_names=feature_names)
    return predictor, inputs
